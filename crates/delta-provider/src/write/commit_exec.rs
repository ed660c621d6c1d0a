//! The operator that gathers the writers' actions and commits them.

use std::fmt;
use std::sync::Arc;

use datafusion::common::runtime::JoinSet;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};

use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};

use futures::TryStreamExt;

use super::job::{FileCounts, Job};
use super::removal::{self, Removal};
use super::write_exec::{decode_actions, final_output};
use super::{WriteExec, WriteReport};
use crate::column_path::ExprRef;
use crate::error::Result;

#[derive(Debug, Clone)]
pub(super) struct CommitExec {
    input: Arc<dyn ExecutionPlan>,
    job: Arc<Job>,
    properties: Arc<PlanProperties>,
}

impl CommitExec {
    pub(super) fn new(input: Arc<dyn ExecutionPlan>, job: Arc<Job>) -> Self {
        Self { input, job, properties: final_output(WriteReport::fields(), 1) }
    }

    async fn run(&self, context: Arc<TaskContext>) -> Result<WriteReport> {
        let job = &self.job;

        let mut writers = JoinSet::new();
        for partition in 0..self.input.output_partitioning().partition_count() {
            let (mut actions, job) =
                (self.input.execute(partition, Arc::clone(&context))?, Arc::clone(job));
            let are_own = self.input.is::<WriteExec>();
            writers.spawn(async move {
                let mut batches = Vec::new();
                while let Some(batch) = actions.try_next().await? {
                    // At once, so that they are deleted if another writer fails.
                    if !are_own {
                        job.transaction.take_over(&decode_actions([&batch].into_iter())?.0)?;
                    }
                    batches.push(batch);
                }
                Ok::<_, crate::Error>((partition, batches))
            });
        }
        let mut outputs = Vec::new();
        while let Some(output) = writers.join_next().await {
            outputs.push(output??);
        }
        outputs.sort_unstable_by_key(|(partition, _)| *partition);
        let (written, rows) = decode_actions(outputs.iter().flat_map(|(_, batches)| batches))?;

        let mut edits = removal::resolve(job, &written, &context).await?;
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
        job.commit(&job.operation.clone().with_metrics(metrics), edits, rows).await
    }
}

impl DisplayAs for CommitExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.job.removal {
            Removal::None if self.job.transaction.base().is_none() => {
                write!(f, "DeltaCommitExec: create")
            }
            Removal::None => write!(f, "DeltaCommitExec: append"),
            Removal::All => write!(f, "DeltaCommitExec: overwrite"),
            Removal::WrittenPartitions => {
                write!(f, "DeltaCommitExec: overwrite the partitions written")
            }
            Removal::Partitions(condition) | Removal::Rows(condition) => {
                write!(f, "DeltaCommitExec: replace where {condition}")
            }
        }
    }
}

impl ExecutionPlan for CommitExec {
    fn name(&self) -> &'static str {
        "DeltaCommitExec"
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
            Ok(report.to_batch(report.rows_inserted)?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(report))))
    }
}
