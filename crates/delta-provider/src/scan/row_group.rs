//! Decodes one row group, filter columns first.
//!
//! The first batch shows how selective the filters are. If few rows pass, the filter columns are
//! read to the end and the others are decoded for the matching rows only. If many pass, skipping
//! costs more than it saves, so all columns are decoded side by side and then filtered.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch, RecordBatchOptions,
    UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{concat_batches, filter_record_batch, is_null, take};
use arrow::datatypes::{Schema, SchemaRef};
use delta_log::Field;
use delta_parquet::ParquetFile;
use parquet::arrow::arrow_reader::RowSelection;

use super::columns::{Stored, find};
use super::conform::{Conventions, conform};
use super::partition_reader::ScanContext;
use super::row_ids::{ROW_ID, RowIds, with_row_id};
use crate::error::Result;

/// If at most this fraction of the first batch passes the filters, the non-filter columns are
/// decoded for the matching rows only (late materialization).
const SELECTIVE: f64 = 0.25;

pub(super) struct RowGroupReader {
    /// The columns that are decoded first: the filter columns, or all output columns if no filter
    /// is active.
    first: Batches,
    /// The remaining output columns, for the same rows as `first`.
    rest: Option<Batches>,
    /// Whether `next_batch` must filter the rows. This is false if no filter is active, or if
    /// `open` has already filtered the whole row group.
    filters: bool,
    /// The filter result for the first batch, kept so that the batch is not evaluated twice.
    sample: Option<BooleanBuffer>,
}

impl RowGroupReader {
    pub(super) async fn open(
        source: Source<'_>,
        wanted: BooleanBuffer,
        context: &mut ScanContext,
    ) -> Result<Self> {
        let filtered: Option<Vec<String>> =
            context.filter.refresh().map(|names| names.into_iter().map(str::to_owned).collect());

        let rows = select(wanted);
        let is_output =
            |context: &ScanContext, name: &str| context.output.column_with_name(name).is_some();
        let Some(filtered) = filtered else {
            let first = source.read(|name| is_output(context, name), &rows, context).await?;
            return Ok(Self { first, rest: None, filters: false, sample: None });
        };
        let is_filtered = |name: &str| filtered.iter().any(|filtered| filtered == name);
        let mut first = source.read(is_filtered, &rows, context).await?;

        let compute = context.metrics.baseline.elapsed_compute().clone();
        let timer = compute.timer();
        let batch = first.take(context.batch_size)?;
        let sample = context.filter.select(&batch)?;
        let is_selective = sample.count_set_bits() as f64 <= sample.len() as f64 * SELECTIVE;
        let (reader, rows) = if is_selective {
            let (first, matches) = matching_rows(first, batch, sample, context)?;
            let rows = if rows.skipped_row_count() == 0 {
                select(matches)
            } else {
                rows.and_then(&select(matches))
            };
            (Self { first, rest: None, filters: false, sample: None }, rows)
        } else {
            first.put_back(batch);
            (Self { first, rest: None, filters: true, sample: Some(sample) }, rows)
        };
        timer.done();
        let rest = source
            .read(|name| is_output(context, name) && !is_filtered(name), &rows, context)
            .await?;
        Ok(Self { rest: Some(rest), ..reader })
    }

    /// Returns the next batch of matching rows, with the columns of [`ScanContext::output`].
    pub(super) fn next_batch(&mut self, context: &mut ScanContext) -> Result<Option<RecordBatch>> {
        while self.first.rows_left > 0 {
            let first = self.first.take(context.batch_size)?;
            let rest = self.rest.as_mut().map(|rest| rest.take(first.num_rows())).transpose()?;
            let column = |name: &str| {
                first.column_by_name(name).or_else(|| rest.as_ref()?.column_by_name(name)).cloned()
            };
            let columns = context.output.fields().iter().filter_map(|field| column(field.name()));
            let output = batch_of(&context.output, columns.collect(), first.num_rows())?;
            if !self.filters {
                return Ok(Some(output));
            }
            let matches = self.sample.take().map_or_else(|| context.filter.select(&first), Ok)?;
            let output = keep(&output, matches, context)?;
            if output.num_rows() > 0 {
                return Ok(Some(output));
            }
        }
        Ok(None)
    }
}

/// Converts a mask of rows to a Parquet row selection.
fn select(rows: BooleanBuffer) -> RowSelection {
    // A few long runs are cheapest as ranges, and many short ones as a mask.
    if rows.set_slices().nth(rows.len() / 256).is_none() {
        RowSelection::from_consecutive_ranges(
            rows.set_slices().map(|(start, end)| start..end),
            rows.len(),
        )
    } else {
        RowSelection::from_boolean_buffer(rows)
    }
}

fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

fn keep(batch: &RecordBatch, matches: BooleanBuffer, context: &ScanContext) -> Result<RecordBatch> {
    let kept = filter_record_batch(batch, &BooleanArray::new(matches, None))?;
    context.metrics.rows_filtered.add(batch.num_rows() - kept.num_rows());
    Ok(kept)
}

/// Filters `batch`, whose `matches` are known, and all remaining batches of `columns`. Returns the
/// matching rows, with only the columns that the output needs, and a mask of their positions.
fn matching_rows(
    mut columns: Batches,
    mut batch: RecordBatch,
    mut matches: BooleanBuffer,
    context: &mut ScanContext,
) -> Result<(Batches, BooleanBuffer)> {
    let fields = columns.schema.fields().iter().enumerate();
    let output: Vec<_> = fields
        .filter(|(_, field)| context.output.column_with_name(field.name()).is_some())
        .map(|(index, _)| index)
        .collect();
    let mut all_matches = BooleanBufferBuilder::new(batch.num_rows() + columns.rows_left);
    let mut kept = Vec::new();
    loop {
        all_matches.append_buffer(&matches);
        kept.push(keep(&batch.project(&output)?, matches, context)?);
        if columns.rows_left == 0 {
            break;
        }
        batch = columns.take(context.batch_size)?;
        matches = context.filter.select(&batch)?;
    }
    let all_matches = all_matches.finish();
    let schema = Arc::new(columns.schema.project(&output)?);
    let kept = Batches {
        schema,
        rows_left: all_matches.count_set_bits(),
        ready: kept.into(),
        more: Box::new(std::iter::empty()),
        file: columns.file,
    };
    Ok((kept, all_matches))
}

/// Regroups a known number of decoded rows into batches of any requested size. This aligns the
/// columns, since the decoder ends its batches at skipped pages, which differ between columns.
struct Batches {
    schema: SchemaRef,
    rows_left: usize,
    ready: VecDeque<RecordBatch>,
    more: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    file: ParquetFile,
}

impl Batches {
    fn take(&mut self, at_most: usize) -> Result<RecordBatch> {
        let mut missing = at_most.min(self.rows_left);
        self.rows_left -= missing;
        let mut parts = Vec::new();
        while missing > 0 {
            let too_few = || self.file.location().damaged("it has fewer rows than its footer says");
            let mut batch = self
                .ready
                .pop_front()
                .map(Ok)
                .or_else(|| self.more.next())
                .ok_or_else(too_few)??;
            if batch.num_rows() > missing {
                self.ready.push_front(batch.slice(missing, batch.num_rows() - missing));
                batch = batch.slice(0, missing);
            }
            missing -= batch.num_rows();
            parts.push(batch);
        }
        match <[_; 1]>::try_from(parts) {
            Ok([whole]) => Ok(whole),
            Err(parts) => Ok(concat_batches(&self.schema, &parts)?),
        }
    }

    fn put_back(&mut self, batch: RecordBatch) {
        self.rows_left += batch.num_rows();
        self.ready.push_front(batch);
    }
}

/// The row group to decode, and the per-file values that are added to its rows.
pub(super) struct Source<'a> {
    pub file: &'a ParquetFile,
    pub row_group: usize,
    /// One row with the file's partition values.
    pub partition: &'a RecordBatch,
    /// The [`ROW_ID`] of the row group's first row.
    pub first_id: i64,
    /// Under row tracking, the default id of the row group's first row and the default commit
    /// version. They apply to rows that store no values of their own.
    pub tracking: Option<(i64, i64)>,
}

/// Where the values of one of the table's columns come from.
enum Origin {
    /// The decoded column of this name.
    File { name: String, field: Field },
    /// A partition value, which is repeated for all rows.
    Partition(ArrayRef),
    /// The file lacks the column, so all values are NULL.
    Missing,
}

impl Source<'_> {
    /// Starts to decode the selected rows of the columns whose names are `wanted`.
    async fn read(
        &self,
        wanted: impl Fn(&str) -> bool,
        rows: &RowSelection,
        context: &ScanContext,
    ) -> Result<Batches> {
        let table = &context.files.table;
        let mapping = table.mapping();
        let stored = self.file.schema().fields();
        let mut fields = Vec::new();
        let mut origins = Vec::new();
        let mut leaves = Vec::new();
        for (field, target) in table
            .fields()
            .iter()
            .zip(context.files.schema.fields())
            .filter(|(field, _)| wanted(field.name()))
        {
            fields.push(Arc::clone(target));
            origins.push(
                match (self.partition.column_by_name(field.name()), find(field, stored, mapping)) {
                    (Some(value), _) => Origin::Partition(Arc::clone(value)),
                    (None, None) => Origin::Missing,
                    (None, Some(index)) => {
                        let below = context
                            .paths
                            .iter()
                            .filter(|path| path[0] == field.name())
                            .map(|path| &path[1..]);
                        Stored::at(stored, index, 0).collect_leaves(
                            field,
                            &below.collect::<Vec<_>>(),
                            mapping,
                            &mut leaves,
                        );
                        Origin::File {
                            name: stored[index].name().clone(),
                            field: field.with_lengths_on_strings(),
                        }
                    }
                },
            );
        }
        let stored_schema = Schema::new(fields);
        let has_ids = context.files.schema.fields().len() > table.fields().len() && wanted(ROW_ID);
        let schema =
            if has_ids { with_row_id(&stored_schema) } else { Arc::new(stored_schema.clone()) };
        let rows_left = rows.row_count();
        let batch_size = context.batch_size;
        let assembler = BatchAssembler {
            schema: Arc::new(stored_schema),
            origins,
            writer: Conventions::of(self.file, table),
            file: self.file.clone(),
        };
        let mut more: Box<dyn Iterator<Item = Result<RecordBatch>> + Send> = if leaves.is_empty()
            || rows_left == 0
        {
            let rows = batch_of(&Arc::new(Schema::empty()), Vec::new(), batch_size.min(rows_left))?;
            let constant = assembler.apply(&rows)?;
            Box::new(std::iter::repeat_with(move || Ok(constant.clone())))
        } else {
            let rows = (rows.skipped_row_count() > 0).then(|| rows.clone());
            let decoded = self.file.read(self.row_group, &leaves, rows, batch_size).await?;
            Box::new(decoded.map(move |batch| assembler.apply(&batch?)))
        };
        let tracked =
            table.tracking_columns().into_iter().flat_map(|first| &table.fields()[first..]);
        for (field, is_id) in tracked.zip([true, false]) {
            let Some((column, _)) = schema.column_with_name(field.name()) else { continue };
            // Uncommitted files get their row ids at commit. Until then the tracking columns are
            // NULL, also when the rows are copied to another file.
            if self.tracking.is_none() && context.files.is_preview {
                continue;
            }
            let (first_id, version) = self.tracking.ok_or_else(|| {
                self.file
                    .location()
                    .damaged("the table tracks rows, and the log has no ids for this file")
            })?;
            let mut ids = RowIds::new(first_id, rows);
            more = Box::new(more.map(move |batch| {
                let (schema, mut columns, rows) = batch?.into_parts();
                let defaults = if is_id {
                    ids.take(rows)
                } else {
                    Arc::new(Int64Array::from_value(version, rows))
                };
                columns[column] = zip(&is_null(&columns[column])?, &defaults, &columns[column])?;
                batch_of(&schema, columns, rows)
            }));
        }
        if has_ids {
            let mut ids = RowIds::new(self.first_id, rows);
            let schema = Arc::clone(&schema);
            more = Box::new(more.map(move |batch| {
                let (_, mut columns, rows) = batch?.into_parts();
                columns.push(ids.take(rows));
                batch_of(&schema, columns, rows)
            }));
        }
        Ok(Batches { schema, rows_left, ready: VecDeque::new(), more, file: self.file.clone() })
    }
}

/// Builds the table's columns from decoded columns, partition values and NULLs.
struct BatchAssembler {
    schema: SchemaRef,
    origins: Vec<Origin>,
    writer: Conventions,
    file: ParquetFile,
}

impl BatchAssembler {
    fn apply(&self, decoded: &RecordBatch) -> Result<RecordBatch> {
        let rows = decoded.num_rows();
        let columns =
            self.origins.iter().zip(self.schema.fields()).map(|(origin, target)| match origin {
                Origin::File { name, field } if let Some(stored) = decoded.column_by_name(name) => {
                    Ok(conform(stored, field, target.data_type(), self.writer)
                        .map_err(|error| self.file.location().damaged(error))?)
                }
                Origin::Partition(value) => {
                    Ok(take(value, &UInt32Array::from_value(0, rows), None)?)
                }
                Origin::File { .. } | Origin::Missing => {
                    Ok(new_null_array(target.data_type(), rows))
                }
            });
        batch_of(&self.schema, columns.collect::<Result<_>>()?, rows)
    }
}
