//! Finds and removes the existing rows that an overwrite replaces.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{binary, col, lit};
use datafusion::physical_expr::utils::{collect_columns, conjunction, split_conjunction};
use delta_log::{
    ColumnStats, FileAction, FileFilter, FileStats, Leaf, Schema, Snapshot, format_partition_value,
};

use super::data_file::PartitionValues;
use super::job::Job;
use super::rewrite::{self, Edits, Touched, in_parallel};
use crate::column_path::ExprRef;
use crate::error::Result;
use crate::scan::{self, FileScan, split_row_id, with_row_id};

/// Which existing rows a write removes.
#[derive(Debug)]
pub(super) enum Removal {
    None,
    All,
    /// The partitions that receive a new row.
    WrittenPartitions,
    /// The partitions that match a predicate on partition columns only.
    Partitions(ExprRef),
    /// The rows that match a predicate.
    Rows(ExprRef),
}

impl Removal {
    /// Removes the partitions in which each of the named partition columns has its value.
    pub(super) fn with_values(
        values: &[(String, ScalarValue)],
        columns: &SchemaRef,
    ) -> Result<Self> {
        let mut tests = Vec::new();
        for (name, value) in values {
            let column = col(name, columns)?;
            let value = lit(value.cast_to(&column.data_type(columns)?)?);
            tests.push(binary(column, Operator::IsNotDistinctFrom, value, columns)?);
        }
        Ok(Self::Partitions(conjunction(tests)))
    }

    pub(super) fn matching(condition: ExprRef, table: &Schema) -> Self {
        let columns = collect_columns(&condition);
        if !columns.is_empty()
            && columns.iter().all(|column| table.partition_columns().contains(&column.index()))
        {
            Self::Partitions(condition)
        } else {
            Self::Rows(condition)
        }
    }
}

/// Returns the edits that carry out the job's [`Removal`]. `written` holds the actions of the newly
/// written files.
pub(super) async fn resolve(
    job: &Arc<Job>,
    written: &[FileAction],
    context: &Arc<TaskContext>,
) -> Result<Edits> {
    let Some(base) = job.transaction.base() else { return Ok(Edits::default()) };
    let files = match &job.removal {
        Removal::None => return Ok(Edits::default()),
        Removal::All => base.files(None).await?,
        Removal::WrittenPartitions => {
            let filter = Arc::new(InPartitions::of(written, base.schema(), job.rules.time_zone()));
            let files = base.files(Some(Arc::clone(&filter) as _)).await?;
            // File skipping keeps a file whose partition values cannot be parsed. Filter again, so
            // that such a file causes an error instead of being removed.
            let keep = filter.may_match(&files.stats(filter.columns())?);
            files.retain(&keep)?
        }
        Removal::Partitions(condition) => {
            scan::matching_files(base, job.rules.schema(), std::slice::from_ref(condition), &[])
                .await?
        }
        Removal::Rows(condition) => return matching_rows(job, base, condition, context).await,
    };
    job.reads.record(&files);
    Edits::removing(&files).await
}

async fn matching_rows(
    job: &Arc<Job>,
    base: &Snapshot,
    condition: &ExprRef,
    context: &Arc<TaskContext>,
) -> Result<Edits> {
    let schema = with_row_id(job.rules.schema());
    let filters: Vec<_> = split_conjunction(condition).into_iter().cloned().collect();
    let files = scan::matching_files(base, &schema, &[], &filters).await?;
    job.reads.record(&files);
    let scan = FileScan::new(
        (base, &schema, &files),
        &[schema.fields().len() - 1],
        filters,
        HashMap::new(),
        context,
    )?;
    let searches = (0..files.len()).map(|file| {
        let scan = scan.clone();
        async move {
            let mut rows = scan.read(&[file])?;
            let mut touched = Touched::default();
            while let Some(batch) = rows.next().await? {
                let ids = batch.column(0).as_primitive::<Int64Type>().values();
                touched.deleted.extend(ids.iter().map(|id| split_row_id(*id).1));
            }
            Ok((file, touched))
        }
    });
    let touched = in_parallel(searches.collect(), context)
        .await?
        .into_iter()
        .filter(|(_, touched)| !touched.deleted.is_empty());
    rewrite::apply(job, &files, touched.collect(), &mut None, context).await
}

/// Selects the files in a set of partitions. It compares parsed values, because different writers
/// format the same partition value differently.
struct InPartitions {
    columns: Vec<Leaf>,
    partitions: HashSet<PartitionValues>,
}

impl InPartitions {
    fn of(written: &[FileAction], table: &Schema, time_zone: &str) -> Self {
        let partitions = written.iter().map(|action| {
            let values = table
                .partition_fields()
                .map(|field| action.file().partition_value(field.physical_name(table.mapping())));
            values.map(|value| value.map(str::to_owned)).collect()
        });
        let columns = table.partition_leaves().into_iter().map(|leaf| leaf.in_time_zone(time_zone));
        Self { columns: columns.collect(), partitions: partitions.collect() }
    }
}

impl FileFilter for InPartitions {
    fn columns(&self) -> &[Leaf] {
        &self.columns
    }

    fn may_match(&self, stats: &FileStats) -> BooleanBuffer {
        BooleanBuffer::collect_bool(stats.num_records().len(), |file| {
            let values = stats.columns().iter().map(|column| match column {
                ColumnStats::Value(values) => format_partition_value("", values, file).ok(),
                _ => None,
            });
            values
                .collect::<Option<Vec<_>>>()
                .is_some_and(|values| self.partitions.contains(&values))
        })
    }
}
