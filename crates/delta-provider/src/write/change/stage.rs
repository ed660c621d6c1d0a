//! Runs a DELETE, UPDATE or MERGE and stages it.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use delta_log::FileList;
use futures::future::BoxFuture;

use super::clauses::When;
use super::merge::Joins;
use super::target::Target;
use super::touched::{Matches, Progress};
use super::values::Values;
use crate::error::Result;
use crate::scan::as_scan;
use crate::write::job::{FileCounts, Job};
use crate::write::plan::{Plan, Stage};
use crate::write::rewrite::Edits;
use crate::write::staged::StagedWrite;

/// How the rows to change are found.
#[derive(Debug)]
pub(super) enum Search {
    /// DELETE or UPDATE: the input plan yields the rows to change.
    Filtered(Box<Values>),
    /// MERGE: the input plan is the source, which is joined with the target at run time.
    Merge(Box<Joins>),
}

/// Stages a DELETE, UPDATE or MERGE.
#[derive(Debug)]
pub(super) struct Change {
    pub job: Arc<Job>,
    pub target: Arc<Target>,
    pub search: Search,
}

impl Change {
    fn values(&self) -> &Values {
        match &self.search {
            Search::Filtered(values) => values,
            Search::Merge(joins) => &joins.values,
        }
    }

    /// Returns the scanned files if this is a DELETE of all their rows, such as a DELETE with only
    /// a partition filter. Those files can be removed without being read.
    fn whole_files<'a>(&self, input: &'a Plan) -> Option<&'a FileList> {
        let mut node = input;
        while node.is::<ProjectionExec>()
            || node.is::<RepartitionExec>()
            || node.is::<CoalescePartitionsExec>()
        {
            node = node.children().pop().filter(|_| node.fetch().is_none())?;
        }
        let is_delete = matches!(&self.search, Search::Filtered(values) if !values.writes_rows());
        as_scan(node.as_ref())
            .filter(|scan| is_delete && scan.reads_whole_files())
            .map(|scan| scan.file_list())
    }

    async fn apply(&self, input: &Plan, context: &Arc<TaskContext>) -> Result<StagedWrite> {
        let started = Instant::now();
        let values = self.values();
        let mut progress = Progress::new(&self.job, &self.target, values, context);
        let mut source_rows = None;
        match &self.search {
            Search::Filtered(_) if self.whole_files(input).is_some() => {}
            Search::Filtered(_) => progress.consume(input, Matches::Ignored).await?,
            Search::Merge(joins) => {
                self.job.reads.record_scans(input);
                source_rows = Some(joins.run(input, &self.target, &mut progress, context).await?);
            }
        }
        let scan_time = started.elapsed();
        let counts = std::mem::take(&mut progress.counts);
        let edits = match self.whole_files(input) {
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

        // Each entry of `shared` has a metric's name in Spark for a DELETE or UPDATE, its name for
        // a MERGE, and its value.
        let files = FileCounts::of(&edits);
        let vectors = edits.vector_actions.len() as u64 / 2;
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
        let mut staged = self.job.staged(operation, edits, inserted)?;
        staged.report_mut().rows_updated = updated;
        Ok(staged.with_keys(self.target.take_keys()))
    }
}

impl Stage for Change {
    fn job(&self) -> &Job {
        &self.job
    }

    fn name(&self) -> &'static str {
        match &self.search {
            Search::Merge(_) => "DeltaMergeExec",
            Search::Filtered(values) if values.writes_rows() => "DeltaUpdateExec",
            Search::Filtered(_) => "DeltaDeleteExec",
        }
    }

    fn describe(&self, input: &Plan, f: &mut fmt::Formatter) -> fmt::Result {
        let transaction = &self.job.transaction;
        let method = match self.whole_files(input) {
            Some(_) => "removing whole files",
            None if transaction.state().allows_deletion_vectors() => "deletion vectors",
            None => "rewriting files",
        };
        write!(f, "delta={}, by={method}", transaction.table())?;
        match &self.search {
            Search::Merge(joins) => write!(f, ", {}", joins.describe()),
            Search::Filtered(_) => Ok(()),
        }
    }

    fn run<'a>(
        &'a self,
        input: &'a Plan,
        context: &'a Arc<TaskContext>,
    ) -> BoxFuture<'a, Result<StagedWrite>> {
        Box::pin(self.apply(input, context))
    }
}
