//! [`WritePlan`], the root operator of a write, which runs its input and stages the result.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field};
use datafusion::common::exec_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::future::BoxFuture;

use super::job::Job;
use super::report::WriteReport;
use super::staged::StagedWrite;
use super::write_exec::final_output;
use crate::column_path::ExprRef;
use crate::error::{Error, Result};

pub(super) type Plan = Arc<dyn ExecutionPlan>;

/// The part of a write that runs its input and yields the staged write.
pub(super) trait Stage: fmt::Debug + Send + Sync {
    fn job(&self) -> &Job;

    /// Returns the operator's name in EXPLAIN.
    fn name(&self) -> &'static str;

    /// Writes what EXPLAIN shows after the name.
    fn describe(&self, input: &Plan, f: &mut fmt::Formatter) -> fmt::Result;

    fn run<'a>(
        &'a self,
        input: &'a Plan,
        context: &'a Arc<TaskContext>,
    ) -> BoxFuture<'a, Result<StagedWrite>>;
}

/// A write that has been planned and has changed nothing yet.
///
/// It is an `ExecutionPlan` so that it can be displayed and its inputs can be rewritten. Run it
/// with [`Self::stage`], since a stream of rows cannot carry a [`StagedWrite`].
#[derive(Debug, Clone)]
#[must_use]
pub struct WritePlan {
    input: Plan,
    stage: Arc<dyn Stage>,
    /// If set, `execute` commits and yields the count that this function takes from the report, as
    /// DataFusion's DML statements expect.
    count: Option<fn(&WriteReport) -> u64>,
    properties: Arc<PlanProperties>,
}

impl WritePlan {
    pub(super) fn new(input: Plan, stage: Arc<dyn Stage>) -> Self {
        let properties = final_output(vec![Field::new("count", DataType::UInt64, false)], 1);
        Self { input, stage, count: None, properties }
    }

    /// Recovers the write from a rewritten plan, such as one whose inputs were moved to workers.
    ///
    /// # Errors
    ///
    /// Fails if the root of `plan` is not a write.
    pub fn from_root(plan: &dyn ExecutionPlan) -> Result<Self> {
        let write = plan.downcast_ref::<Self>().cloned();
        write.ok_or_else(|| Error::InvalidInput(format!("{} is not a write", plan.name())))
    }

    /// Writes the files without committing. The context provides the parallelism and memory pool.
    ///
    /// # Errors
    ///
    /// Fails, and deletes the new files, if the input fails, a row violates a constraint of the
    /// table, or a clone of this plan has already run.
    pub async fn stage(self, context: Arc<TaskContext>) -> Result<StagedWrite> {
        let write = self.stage.run(&self.input, &context);
        let staged = self.stage.job().stage(write).await?;
        Ok(staged.with_context(context).with_compaction())
    }

    /// Stages the write and commits it.
    ///
    /// # Errors
    ///
    /// Fails if [`Self::stage`] or [`StagedWrite::commit`] fails.
    pub async fn commit(self, context: Arc<TaskContext>) -> Result<WriteReport> {
        self.stage(context).await?.commit().await
    }

    /// Returns a plan that commits while it runs and yields one count, as DataFusion's SQL expects.
    pub(crate) fn into_committing(self, count: fn(&WriteReport) -> u64) -> Plan {
        Arc::new(Self { count: Some(count), ..self })
    }
}

impl DisplayAs for WritePlan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: ", self.stage.name())?;
        self.stage.describe(&self.input, f)
    }
}

impl ExecutionPlan for WritePlan {
    fn name(&self) -> &'static str {
        self.stage.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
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

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> DataFusionResult<Plan> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self { input, ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        _: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let Some(count) = self.count else {
            return exec_err!("a write is not run as a query. Call WritePlan::stage or commit");
        };
        let write = self.clone();
        let row = async move {
            let schema = write.schema();
            let counts = UInt64Array::from(vec![count(&write.commit(context).await?)]);
            Ok(RecordBatch::try_new(schema, vec![Arc::new(counts)])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::once(row))))
    }
}
