//! Gives rows to a seeded function, or to `monotonically_increasing_id`, in the same order in
//! every run.
//!
//! The value of such a call depends on the rows before it. So the operator with the call, and all
//! below it, runs on one thread, and no condition from above may remove rows from its input.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Plan, local_state_of, scan, stream_of, table_schema, with_schema};
use crate::exprs::{any_part, columns_of, project};

/// The start of the name of a function whose values continue a seeded sequence from row to row.
pub const SEEDED_PREFIX: &str = "seeded_";

/// The analyzer rule that turns an operator with such a call into a table.
pub(crate) fn isolate(node: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let needs_order = |part: &Expr| match part {
        Expr::ScalarFunction(call) if call.name() == "monotonically_increasing_id" => {
            node.inputs().into_iter().all(has_order)
        }
        Expr::ScalarFunction(call) => call.name().starts_with(SEEDED_PREFIX),
        _ => false,
    };
    if !node.expressions().iter().any(|expr| any_part(expr, needs_order)) {
        return Ok(Transformed::no(node));
    }
    let columns = Arc::clone(node.schema());
    scan("in_order", Arc::new(InOrder { plan: node }), &columns).map(Transformed::yes)
}

/// Whether the rows of `plan` have an order that a user can know: that of a sort or of a table.
/// Others may be numbered in parallel.
#[recursive::recursive]
fn has_order(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Sort(_) => true,
        LogicalPlan::Join(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_) => false,
        _ => plan.inputs().into_iter().all(has_order),
    }
}

/// A plan that runs on one thread, as a table.
#[derive(Debug)]
pub(super) struct InOrder {
    /// It has been through the analyzer, which must not isolate its top a second time.
    pub plan: LogicalPlan,
}

#[async_trait]
impl TableProvider for InOrder {
    fn schema(&self) -> SchemaRef {
        table_schema(self.plan.schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let mut state = local_state_of(session)?;
        state.config_mut().options_mut().execution.target_partitions = 1;
        let columns = columns_of(&self.plan);
        let wanted = projection.cloned().unwrap_or_else(|| (0..columns.len()).collect());
        let plan = project(self.plan.clone(), wanted.iter().map(|index| columns[*index].clone()))?;
        let plan = state.optimizer().optimize(plan, &state, |_, _| {})?;
        let plan = state.query_planner().create_physical_plan(&plan, &state).await?;
        stream_of(
            Partitions { plan, schema: Arc::new(self.schema().project(&wanted)?) },
            None,
            limit,
        )
    }
}

/// Reads the partitions of a plan, such as the branches of a union, one after the other.
#[derive(Debug)]
struct Partitions {
    plan: Plan,
    schema: SchemaRef,
}

impl PartitionStream for Partitions {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let plan = Arc::clone(&self.plan);
        let schema = Arc::clone(&self.schema);
        let batches = stream::iter(0..plan.output_partitioning().partition_count())
            .map(move |partition| plan.execute(partition, Arc::clone(&context)))
            .try_flatten()
            .map(move |batch| with_schema(&batch?, &schema));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
