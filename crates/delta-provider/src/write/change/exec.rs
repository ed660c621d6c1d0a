//! The operator that runs a DELETE, UPDATE or MERGE and commits it.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use delta_log::FileList;

use super::clauses::When;
use super::merge::Joins;
use super::target::Target;
use super::touched::{Matches, Progress};
use super::values::Values;
use crate::column_path::ExprRef;
use crate::error::Result;
use crate::scan::as_scan;
use crate::write::WriteReport;
use crate::write::job::{FileCounts, Job};
use crate::write::rewrite::Edits;
use crate::write::write_exec::final_output;

/// How the rows to change are found.
#[derive(Debug)]
pub(super) enum Search {
    /// The input is the query that yields them.
    Filtered(Box<Values>),
    /// The input is the source.
    Merge(Box<Joins>),
}

#[derive(Debug, Clone)]
pub(super) struct ChangeExec {
    input: Arc<dyn ExecutionPlan>,
    job: Arc<Job>,
    target: Arc<Target>,
    search: Arc<Search>,
    properties: Arc<PlanProperties>,
}

impl ChangeExec {
    pub(super) fn new(
        input: Arc<dyn ExecutionPlan>,
        job: Arc<Job>,
        target: Arc<Target>,
        search: Search,
    ) -> Self {
        Self {
            input,
            job,
            target,
            search: Arc::new(search),
            properties: final_output(WriteReport::fields(), 1),
        }
    }

    fn values(&self) -> &Values {
        match &*self.search {
            Search::Filtered(values) => values,
            Search::Merge(joins) => &joins.values,
        }
    }

    /// The files of a DELETE that leaves no row in any of them, as one by partitions does.
    fn whole_files(&self) -> Option<&FileList> {
        let mut node = &self.input;
        while node.is::<ProjectionExec>()
            || node.is::<RepartitionExec>()
            || node.is::<CoalescePartitionsExec>()
        {
            node = node.children().pop().filter(|_| node.fetch().is_none())?;
        }
        let is_delete = matches!(&*self.search, Search::Filtered(values) if !values.writes_rows());
        as_scan(node.as_ref())
            .filter(|scan| is_delete && scan.reads_whole_files())
            .map(|scan| scan.file_list())
    }

    async fn run(&self, context: Arc<TaskContext>) -> Result<WriteReport> {
        let (started, values) = (Instant::now(), self.values());
        let mut progress = Progress::new(&self.job, &self.target, values, &context);
        let mut source_rows = None;
        match &*self.search {
            Search::Filtered(_) if self.whole_files().is_some() => {}
            Search::Filtered(_) => progress.consume(&self.input, Matches::Ignored).await?,
            Search::Merge(joins) => {
                self.job.reads.record_scans(&self.input);
                source_rows =
                    Some(joins.run(&self.input, &self.target, &mut progress, &context).await?);
            }
        }
        let (scan_time, counts) = (started.elapsed(), std::mem::take(&mut progress.counts));
        let edits = match self.whole_files() {
            Some(files) => Edits::removing(files).await?,
            None => progress.finish().await?,
        };
        let count = |kinds: &[When], has_row: bool| {
            let clauses = values.clauses.iter().zip(&counts);
            clauses
                .filter(|(clause, _)| {
                    kinds.contains(&clause.when) && clause.row.is_some() == has_row
                })
                .map(|(_, count)| count)
                .sum::<u64>()
        };
        let inserted = count(&[When::NotMatched], true);
        let updated = count(&[When::Selected, When::Matched, When::NotMatchedBySource], true);

        // Spark's names: those of a DELETE or UPDATE, and those of a MERGE.
        let (files, vectors) = (FileCounts::of(&edits), edits.vector_actions.len() as u64 / 2);
        let shared = [
            ("numAddedFiles", "numTargetFilesAdded", files.added),
            ("numAddedBytes", "numTargetBytesAdded", files.added_bytes),
            ("numRemovedFiles", "numTargetFilesRemoved", files.removed),
            ("numRemovedBytes", "numTargetBytesRemoved", files.removed_bytes),
            ("numCopiedRows", "numTargetRowsCopied", edits.rows_copied),
            ("numAddedChangeFiles", "numTargetChangeFilesAdded", files.change_files),
            ("numDeletionVectorsAdded", "numTargetDeletionVectorsAdded", vectors),
            ("numDeletionVectorsRemoved", "numTargetDeletionVectorsRemoved", edits.vectors_removed),
            ("numDeletionVectorsUpdated", "numTargetDeletionVectorsUpdated", edits.vectors_updated),
        ];
        let mut metrics: Vec<_> = shared
            .iter()
            .map(|&(plain, of_merge, value)| {
                (if source_rows.is_some() { of_merge } else { plain }, value)
            })
            .collect();
        match source_rows {
            None if values.writes_rows() => metrics.push(("numUpdatedRows", updated)),
            None => metrics.push(("numDeletedRows", edits.rows_deleted)),
            Some(source_rows) => metrics.extend([
                ("numSourceRows", source_rows),
                ("numOutputRows", inserted + updated + edits.rows_copied),
                ("numTargetRowsInserted", inserted),
                ("numTargetRowsUpdated", updated),
                ("numTargetRowsDeleted", edits.rows_deleted),
                ("numTargetRowsMatchedUpdated", count(&[When::Matched], true)),
                ("numTargetRowsMatchedDeleted", count(&[When::Matched], false)),
                (
                    "numTargetRowsNotMatchedBySourceUpdated",
                    count(&[When::NotMatchedBySource], true),
                ),
                (
                    "numTargetRowsNotMatchedBySourceDeleted",
                    count(&[When::NotMatchedBySource], false),
                ),
            ]),
        }
        let times = [
            ("executionTimeMs", started.elapsed()),
            ("scanTimeMs", scan_time),
            ("rewriteTimeMs", started.elapsed() - scan_time),
        ];
        metrics.extend(times.map(|(name, time)| (name, time.as_millis() as u64)));
        let operation = self.job.operation.clone().with_metrics(metrics);
        Ok(WriteReport {
            rows_updated: updated,
            ..self.job.commit(&operation, edits, inserted).await?
        })
    }
}

impl DisplayAs for ChangeExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let (transaction, state) = (&self.job.transaction, self.job.transaction.state());
        let method = match self.whole_files() {
            Some(_) => "removing whole files",
            None if state.allows_deletion_vectors() => "deletion vectors",
            None => "rewriting files",
        };
        write!(f, "{}: delta={}, by={method}", self.name(), transaction.table())?;
        match &*self.search {
            Search::Merge(joins) => write!(f, ", {}", joins.describe()),
            Search::Filtered(_) => Ok(()),
        }
    }
}

impl ExecutionPlan for ChangeExec {
    fn name(&self) -> &'static str {
        match &*self.search {
            Search::Merge(_) => "DeltaMergeExec",
            Search::Filtered(values) if values.writes_rows() => "DeltaUpdateExec",
            Search::Filtered(_) => "DeltaDeleteExec",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&ExprRef) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self { input, ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        _: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let this = self.clone();
        let report = async move {
            let report = this.job.run_and_compact(this.run(Arc::clone(&context)), context).await?;
            Ok(report.to_batch(report.rows_inserted + report.rows_updated + report.rows_deleted)?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(report))))
    }
}
