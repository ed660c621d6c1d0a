//! Consumes the query results of a DELETE, UPDATE or MERGE: marks old rows for removal, and writes
//! new rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{filter_record_batch, is_null, take_record_batch};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use delta_log::{FileKind, LocalTimes};
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use super::clauses::When;
use super::target::Target;
use super::values::{CLAUSE_COLUMN, FIRST_VALUE_COLUMN, ROW_ID_COLUMN, Values};
use crate::error::{Error, Result};
use crate::scan::split_row_id;
use crate::write::job::Job;
use crate::write::lineage::as_updated;
use crate::write::rewrite::{self, Edits, Touched};
use crate::write::rules::shown;
use crate::write::table_writer::{ChangeType, TableWriter};

/// Whether to track the target rows that a query matches.
#[derive(Clone, Copy)]
pub(super) enum Matches<'a> {
    Ignored,
    /// Matched rows are recorded, for WHEN NOT MATCHED BY SOURCE.
    Recorded,
    /// Matched rows are recorded, and a second match is an error. The error shows the query's
    /// trailing key columns under these names.
    Unique(&'a [String]),
}

/// The state of a running DELETE, UPDATE or MERGE: its open writers and the rows marked so far.
pub(super) struct Progress<'a> {
    job: &'a Arc<Job>,
    target: &'a Target,
    values: &'a Values,
    context: &'a Arc<TaskContext>,
    data: TableWriter,
    feed: Option<TableWriter>,
    /// The deleted and updated rows, by canonical file number.
    touched: BTreeMap<usize, Touched>,
    /// The file numbers that have occurred in row ids.
    numbers: HashSet<usize>,
    /// The target rows that a source row has matched, by canonical file number.
    pub matched: HashMap<usize, RoaringTreemap>,
    /// The number of rows that each clause has applied to.
    pub counts: Vec<u64>,
}

impl<'a> Progress<'a> {
    pub(super) fn new(
        job: &'a Arc<Job>,
        target: &'a Target,
        values: &'a Values,
        context: &'a Arc<TaskContext>,
    ) -> Self {
        let writer = |kind| TableWriter::new(job, kind, context);
        // An insert-only commit needs no change files, since readers use its added data files.
        let only_inserts = values.clauses.iter().all(|clause| clause.when == When::NotMatched);
        Self {
            job,
            target,
            values,
            context,
            data: writer(FileKind::Data).keeping_row_ids().recording_origins(job),
            feed: (job.transaction.state().records_changes() && !only_inserts)
                .then(|| writer(FileKind::Changes)),
            touched: BTreeMap::new(),
            numbers: HashSet::new(),
            matched: HashMap::new(),
            counts: vec![0; values.clauses.len()],
        }
    }

    pub(super) async fn consume(
        &mut self,
        query: &Arc<dyn ExecutionPlan>,
        matches: Matches<'_>,
    ) -> Result<()> {
        self.job.reads.record_scans(query);
        let mut batches = execute_stream(Arc::clone(query), Arc::clone(self.context))?;
        while let Some(batch) = batches.try_next().await? {
            self.mark(&batch, matches)?;
            if self.values.writes_rows() {
                for (times, rows) in self.by_local_times(batch)? {
                    self.data.keep_local_times(&times);
                    if let Some(feed) = &mut self.feed {
                        feed.keep_local_times(&times);
                    }
                    self.write(&rows).await?;
                }
            }
        }
        Ok(())
    }

    /// Groups rows by the zoneless timestamp partition values of the files that they come from, so
    /// that the writer can keep the original text of those values.
    fn by_local_times(&self, batch: RecordBatch) -> Result<Vec<(LocalTimes, RecordBatch)>> {
        let mut partitions = self.target.snapshot().schema().partition_fields();
        if !partitions.any(|field| *field.data_type() == delta_log::DataType::Timestamp) {
            return Ok(vec![(LocalTimes::default(), batch)]);
        }
        let mut by_file = BTreeMap::<_, Vec<u32>>::new();
        for (row, id) in (0..).zip(batch.column(ROW_ID_COLUMN).as_primitive::<Int64Type>()) {
            by_file.entry(id.map(|id| split_row_id(id).0)).or_default().push(row);
        }
        let mut by_times = BTreeMap::<_, Vec<u32>>::new();
        for (number, rows) in by_file {
            let times = match number {
                Some(number) => self.target.local_times(number)?,
                None => LocalTimes::default(),
            };
            by_times.entry(times).or_default().extend(rows);
        }
        if by_times.len() == 1 {
            return Ok(by_times.into_keys().zip([batch]).collect());
        }
        let parts = by_times
            .into_iter()
            .map(|(times, rows)| Ok((times, take_record_batch(&batch, &UInt32Array::from(rows))?)));
        parts.collect()
    }

    /// Records which target rows `batch` matches, updates and deletes, and counts rows by clause.
    fn mark(&mut self, batch: &RecordBatch, matches: Matches) -> Result<()> {
        let ids = batch.column(ROW_ID_COLUMN).as_primitive::<Int64Type>();
        let clauses = batch.column(CLAUSE_COLUMN).as_primitive::<Int32Type>();
        let mut last_file = None;
        for (index, (id, clause)) in ids.iter().zip(clauses).enumerate() {
            let clause = clause.map(|clause| clause as usize);
            let Some((number, row)) = id.map(split_row_id) else {
                if let Some(clause) = clause {
                    self.counts[clause] += 1;
                }
                continue;
            };
            let file = match last_file {
                Some((known, file)) if known == number => file,
                _ => {
                    if let Some(origins) = &self.job.origins
                        && self.numbers.insert(number)
                    {
                        origins.name(true, number, &self.target.path(number)?);
                    }
                    last_file.insert((number, self.target.canonical_number(number)?)).1
                }
            };
            let is_first_match = matches!(matches, Matches::Ignored)
                || self.matched.entry(file).or_default().insert(row);
            if let (false, Matches::Unique(keys)) = (is_first_match, matches) {
                return Err(matched_twice(batch, index, keys));
            }
            let Some(clause) = clause else { continue };
            let touched = self.touched.entry(file).or_default();
            let is_update = self.values.clauses[clause].row.is_some();
            let is_new =
                if is_update { touched.updated.insert(row) } else { touched.deleted.insert(row) };
            if is_update && !is_new {
                return Err(matched_twice(batch, index, &[]));
            }
            self.counts[clause] += u64::from(is_new);
        }
        Ok(())
    }

    async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let values = self.values;
        let clauses = batch.column(CLAUSE_COLUMN).as_primitive::<Int32Type>();
        let has_row: BooleanArray = clauses
            .iter()
            .map(|clause| {
                Some(clause.is_some_and(|clause| values.clauses[clause as usize].row.is_some()))
            })
            .collect();
        let batch = filter_record_batch(batch, &has_row)?;
        let columns = &batch.columns()[FIRST_VALUE_COLUMN..][..values.schema.fields().len()];
        let rules = &self.job.rules;
        let is_new = is_null(batch.column(ROW_ID_COLUMN))?;
        let rows = rules.apply(
            &RecordBatch::try_new(Arc::clone(&values.schema), columns.to_vec())?,
            is_new.values(),
        )?;
        // An updated row keeps its row id. Its commit version is left NULL, like that of an
        // inserted row, so that it gets this commit's version.
        let mut stored = rows.columns().to_vec();
        stored.extend(
            values
                .tracked_id
                .iter()
                .map(|_| Arc::clone(batch.column(FIRST_VALUE_COLUMN + columns.len()))),
        );
        stored.resize_with(rules.stored_schema().fields().len(), || {
            new_null_array(&DataType::Int64, rows.num_rows())
        });
        let stored = RecordBatch::try_new(Arc::clone(rules.stored_schema()), stored)?;
        let origins = self.job.origins.as_ref().map(|_| as_updated(batch.column(ROW_ID_COLUMN)));
        self.data.write_from(&stored, None, origins).await?;
        if let Some(feed) = &mut self.feed {
            let ids = batch.column(ROW_ID_COLUMN);
            for (change, has_id) in
                [(ChangeType::UpdatePostimage, true), (ChangeType::Insert, false)]
            {
                let wanted: BooleanArray =
                    (0..ids.len()).map(|row| Some(ids.is_valid(row) == has_id)).collect();
                feed.write(&filter_record_batch(&rows, &wanted)?, Some(change)).await?;
            }
        }
        Ok(())
    }

    /// Removes the marked rows from their files, and finishes the new files.
    pub(super) async fn finish(self) -> Result<Edits> {
        let Self { job, target, context, data, feed, touched, .. } = self;
        let mut written = match feed {
            Some(feed) => feed.finish().await?,
            None => Vec::new(),
        };
        let mut open = Some(data);
        if let Some(large) = open.take_if(|data| !data.is_small()) {
            written.extend(large.finish().await?);
        }
        let mut edits = match target.files(&touched)? {
            Some(files) => {
                rewrite::apply(
                    job,
                    &files,
                    touched.into_values().enumerate().collect(),
                    &mut open,
                    context,
                )
                .await?
            }
            None => Edits::default(),
        };
        if let Some(data) = open {
            written.extend(data.finish().await?);
        }
        edits.actions.extend(written.into_iter().map(|(action, _)| action));
        Ok(edits)
    }
}

fn matched_twice(batch: &RecordBatch, row: usize, keys: &[String]) -> Error {
    let values = &batch.columns()[batch.num_columns() - keys.len()..];
    let key: Vec<_> = keys
        .iter()
        .zip(values)
        .map(|(name, values)| format!("{name} = {}", shown(values, row)))
        .collect();
    Error::MatchedTwice {
        row: if key.is_empty() {
            "a row".to_owned()
        } else {
            format!("the row with {}", key.join(", "))
        },
    }
}
