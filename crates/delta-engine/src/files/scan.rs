//! The second pass, which turns files into rows.
//!
//! Text is one stream in the order of the files, whose chunks are decoded side by side. Parquet's row
//! groups are shared out among the partitions.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, StringArray, StructArray,
    TimestampMicrosecondArray, new_null_array,
};
use arrow::datatypes::{DataType, Fields, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source::DataSource;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use delta_error::{Error, Result};
use futures::stream::{BoxStream, iter};
use futures::{StreamExt, TryStreamExt};

use super::chunks::in_parallel;
use super::listing::InputFile;
use super::shape::Members;
use super::survey::{Layout, OPEN_FILES, Surveyor};
use super::table::FileTable;
use super::{ReadOptions, json, parquet, partitions};
use crate::syntax::FileFormat;

/// What a query wants of each file.
pub(super) struct Request {
    /// The columns to decode.
    pub fields: Fields,
    /// All of the table's columns. What a file has besides is rescued.
    pub known: Members<()>,
    pub options: Arc<ReadOptions>,
    pub output: SchemaRef,
    /// What a filter refers to.
    pub table: SchemaRef,
}

pub(super) struct Decoded {
    /// One for each of the request's fields, unless the file lacks it.
    pub columns: Vec<Option<ArrayRef>>,
    pub rows: usize,
    pub rescued: Option<ArrayRef>,
}

impl Request {
    fn batch(
        &self,
        file: &InputFile,
        Decoded { mut columns, rows, rescued }: Decoded,
    ) -> Result<RecordBatch> {
        let mut guess = 0;
        let columns = self.output.fields().iter().map(|field| {
            let (name, to) = (field.name(), field.data_type());
            let position = self.fields.get(guess).filter(|next| next.name() == name).map(|_| guess);
            guess += 1;
            Ok(match (position.or_else(|| Some(self.fields.find(name)?.0)), &rescued) {
                (Some(position), _) => match columns[position].take() {
                    Some(values) if values.null_count() < rows => values,
                    _ => partitions::column(file, name, to, rows)?
                        .unwrap_or_else(|| new_null_array(to, rows)),
                },
                (None, Some(rescued)) if to.is_string() => Arc::clone(rescued),
                (None, _) => metadata(file, to, rows)?,
            })
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.output),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

fn metadata(file: &InputFile, to: &DataType, rows: usize) -> Result<ArrayRef> {
    let DataType::Struct(fields) = to else { return Ok(new_null_array(to, rows)) };
    let times = TimestampMicrosecondArray::from_value(file.modified_micros, rows);
    let parts: Vec<ArrayRef> = vec![
        Arc::new(StringArray::new_repeated(file.url(), rows)),
        Arc::new(StringArray::new_repeated(file.name(), rows)),
        Arc::new(Int64Array::from_value(file.size.cast_signed(), rows)),
        Arc::new(times.with_data_type(fields[3].data_type().clone())),
    ];
    Ok(Arc::new(StructArray::try_new(fields.clone(), parts, None)?))
}

/// A file's position, and some of its row groups. A text file counts as one.
pub(super) type Share = Vec<(usize, Range<usize>)>;

#[derive(Clone)]
pub(crate) struct FileScan {
    pub(super) format: FileFormat,
    pub(super) files: Arc<[(InputFile, Arc<Layout>)]>,
    pub(super) rows: u64,
    pub(super) request: Arc<Request>,
    pub(super) filter: Option<Arc<PruningPredicate>>,
    pub(super) threads: usize,
    /// One for each partition.
    pub(super) shares: Vec<Share>,
}

/// Marks a session whose partitions may run on several machines, so that text files are shared out too.
#[derive(Debug)]
pub(crate) struct SpreadsText;

/// Below this many rows, their order is worth more than a second thread.
const MIN_SHARE: u64 = 100_000;

impl FileScan {
    pub(super) fn new(
        table: &FileTable,
        request: Request,
        filter: Option<Arc<PruningPredicate>>,
        config: &SessionConfig,
        limit: Option<usize>,
    ) -> Self {
        let threads = config.target_partitions();
        let rows_each = if limit.is_some() {
            u64::MAX
        } else {
            table.rows.div_ceil(threads as u64).max(MIN_SHARE)
        };
        let (mut shares, mut before) = (vec![Share::new()], 0);
        for (position, (_, layout)) in table.files.iter().enumerate() {
            let Layout::Parquet(groups) = &**layout else { continue };
            for (group, rows) in groups.iter().enumerate() {
                let partition = (((before + rows / 2) / rows_each) as usize).min(threads - 1);
                shares.resize(partition + 1, Share::new());
                match shares[partition].last_mut().filter(|(file, _)| *file == position) {
                    Some((_, groups)) => groups.end = group + 1,
                    None => shares[partition].push((position, group..group + 1)),
                }
                before += rows;
            }
        }
        if table.format != FileFormat::Parquet {
            let spreads = config.get_extension::<SpreadsText>().is_some() && rows_each < table.rows;
            let (files, each) = (
                (0..table.files.len()).map(|file| (file, 0..1)).collect::<Vec<_>>(),
                table.files.len().div_ceil(threads),
            );
            shares = if spreads {
                files.chunks(each.max(1)).map(<[_]>::to_vec).collect()
            } else {
                vec![files]
            };
        }
        Self {
            format: table.format,
            files: Arc::clone(&table.files),
            rows: table.rows,
            request: Arc::new(request),
            filter,
            threads,
            shares,
        }
    }

    fn text(&self, partition: usize) -> BoxStream<'static, Result<RecordBatch>> {
        let (files, options, request) =
            (Arc::clone(&self.files), Arc::clone(&self.request.options), Arc::clone(&self.request));
        let surveyor = Surveyor {
            format: self.format,
            options: Arc::clone(&options),
            threads: self.threads,
            most_chunks: usize::MAX,
            memory: Default::default(),
        };
        let surveyed = iter(self.shares[partition].clone()).then(move |(position, _)| {
            let ((file, layout), surveyor) = (files[position].clone(), surveyor.clone());
            async move {
                Ok((
                    file.clone(),
                    if *layout == Layout::Unknown {
                        Arc::clone(&surveyor.one(&file).await?.layout)
                    } else {
                        layout
                    },
                ))
            }
        });
        let opened = in_parallel(
            surveyed.boxed(),
            OPEN_FILES,
            move |(file, layout): (InputFile, Arc<Layout>)| {
                file.folder.store.progress().add_opened(file.url());
                let chunks = match &*layout {
                    Layout::Csv(csv) => csv.chunks(&file, &options)?.boxed(),
                    _ => json::chunks(&file, &options)?.boxed(),
                };
                Ok(chunks.map_ok(move |chunk| (chunk, Arc::clone(&layout))))
            },
        );
        let batches = in_parallel(opened.try_flatten(), self.threads, move |(chunk, layout)| {
            let decoded = match &*layout {
                Layout::Csv(csv) => vec![csv.decode(&chunk, &request)?],
                _ => json::decode(&chunk, &request)?,
            };
            Ok(iter(
                decoded
                    .into_iter()
                    .map(|decoded| request.batch(&chunk.file, decoded))
                    .collect::<Vec<_>>(),
            ))
        });
        batches.try_flatten().boxed()
    }

    fn parquet(
        &self,
        partition: usize,
        batch_size: usize,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let scan = self.clone();
        let files = iter(self.shares[partition].clone()).map(move |(position, groups)| {
            let (file, request, filter) =
                (scan.files[position].0.clone(), Arc::clone(&scan.request), scan.filter.clone());
            async move {
                let decoded =
                    parquet::read(file.clone(), groups, Arc::clone(&request), filter, batch_size)
                        .await?;
                Ok::<_, Error>(decoded.map(move |decoded| request.batch(&file, decoded?)))
            }
        });
        files.buffered(OPEN_FILES).try_flatten().boxed()
    }
}

impl fmt::Debug for FileScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DataSource for FileScan {
    fn open(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        if let Some((first, _)) = self.files.first().filter(|_| partition == 0) {
            first
                .folder
                .store
                .progress()
                .expect(self.files.iter().map(|(file, _)| file.size).sum());
        }
        let batches = match self.format {
            FileFormat::Parquet => self.parquet(partition, context.session_config().batch_size()),
            _ => self.text(partition),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.request.output),
            batches.err_into(),
        )))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let columns: Vec<_> =
            self.request.output.fields().iter().map(|field| field.name().as_str()).collect();
        write!(
            f,
            "format={}, files={}, rows={}, columns=[{}]",
            self.format,
            self.files.len(),
            self.rows,
            columns.join(", ")
        )
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.shares.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.request.output))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> DataFusionResult<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.request.output);
        if partition.is_none() || self.shares.len() == 1 {
            statistics.num_rows = Precision::Exact(self.rows as usize);
        }
        Ok(Arc::new(if self.filter.is_some() { statistics.to_inexact() } else { statistics }))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> DataFusionResult<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
