//! Collects the file actions from the writers, and adds the actions that remove overwritten rows.

use std::fmt;
use std::sync::Arc;

use datafusion::common::runtime::JoinSet;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;
use futures::TryStreamExt;
use futures::future::BoxFuture;

use super::job::{FileCounts, Job};
use super::plan::{Plan, Stage};
use super::removal::{self, Removal};
use super::staged::StagedWrite;
use super::write_exec::{WriteExec, decode_actions};
use crate::error::{Error, Result};

/// Stages an append, an overwrite or a new table. Its input yields the writers' actions.
#[derive(Debug)]
pub(super) struct NewRows {
    pub job: Arc<Job>,
}

impl NewRows {
    async fn gather(&self, input: &Plan, context: &Arc<TaskContext>) -> Result<StagedWrite> {
        let job = &self.job;
        let mut writers = JoinSet::new();
        for partition in 0..input.output_partitioning().partition_count() {
            let mut actions = input.execute(partition, Arc::clone(context))?;
            let job = Arc::clone(job);
            let is_local = input.is::<WriteExec>();
            writers.spawn(async move {
                let mut batches = Vec::new();
                while let Some(batch) = actions.try_next().await? {
                    // Take ownership of a worker's files immediately, so that they are deleted if
                    // another writer fails.
                    if !is_local {
                        job.transaction.take_over(&decode_actions([&batch].into_iter())?.0)?;
                    }
                    batches.push(batch);
                }
                Ok::<_, Error>((partition, batches))
            });
        }
        let mut outputs = Vec::new();
        while let Some(output) = writers.join_next().await {
            outputs.push(output??);
        }
        outputs.sort_unstable_by_key(|(partition, _)| *partition);
        let (written, rows) = decode_actions(outputs.iter().flat_map(|(_, batches)| batches))?;

        let mut edits = removal::resolve(job, &written, context).await?;
        edits.actions.extend(written);
        let files = FileCounts::of(&edits);
        let mut metrics = Vec::new();
        if job.has_rows {
            metrics.extend([
                ("numFiles", files.added),
                ("numOutputRows", rows + edits.rows_copied),
                ("numOutputBytes", files.added_bytes),
            ]);
        }
        if !matches!(job.removal, Removal::None) {
            metrics.extend([
                ("numRemovedFiles", files.removed),
                ("numRemovedBytes", files.removed_bytes),
            ]);
        }
        if matches!(job.removal, Removal::Partitions(_) | Removal::Rows(_)) {
            metrics.extend([
                ("numDeletedRows", edits.rows_deleted),
                ("numCopiedRows", edits.rows_copied),
                ("numAddedChangeFiles", files.change_files),
            ]);
        }
        job.staged(job.operation.clone().with_metrics(metrics), edits, rows)
    }
}

impl Stage for NewRows {
    fn job(&self) -> &Job {
        &self.job
    }

    fn name(&self) -> &'static str {
        "DeltaCommitExec"
    }

    fn describe(&self, _: &Plan, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.job.removal {
            Removal::None if self.job.transaction.base().is_none() => write!(f, "create"),
            Removal::None => write!(f, "append"),
            Removal::All => write!(f, "overwrite"),
            Removal::WrittenPartitions => write!(f, "overwrite the partitions written"),
            Removal::Partitions(condition) | Removal::Rows(condition) => {
                write!(f, "replace where {condition}")
            }
        }
    }

    fn run<'a>(
        &'a self,
        input: &'a Plan,
        context: &'a Arc<TaskContext>,
    ) -> BoxFuture<'a, Result<StagedWrite>> {
        Box::pin(self.gather(input, context))
    }
}
