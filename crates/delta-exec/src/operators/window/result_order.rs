//! Keeps the order of a window without PARTITION BY in the result of a query, as Spark does.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;

use super::exec::HashWindowExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Removes the operators that deal out such a window's batches on their way to the result.
pub(crate) fn keep_window_order(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    Ok(in_order(&plan)?.unwrap_or(plan))
}

#[recursive::recursive]
fn in_order(node: &Plan) -> Result<Option<Plan>> {
    if let Some(window) = node.downcast_ref::<HashWindowExec>() {
        return Ok(window.partition_by.is_empty().then(|| Arc::clone(node)));
    }
    if let Some(shuffle) = node.downcast_ref::<RepartitionExec>() {
        let deals_out = matches!(shuffle.partitioning(), Partitioning::RoundRobinBatch(_));
        return if deals_out { in_order(shuffle.input()) } else { Ok(None) };
    }
    let passes_rows_on = node.is::<ProjectionExec>()
        || node.is::<FilterExec>()
        || node.is::<CoalescePartitionsExec>()
        || node.is::<GlobalLimitExec>()
        || node.is::<LocalLimitExec>()
        || node.is::<ScalarSubqueryExec>()
        || node.name() == "Opaque";
    if !passes_rows_on {
        return Ok(None);
    }
    let mut children: Vec<_> = node.children().into_iter().cloned().collect();
    let Some(input) = in_order(&children[0])? else { return Ok(None) };
    children[0] = input;
    replace_children_if_necessary(Arc::clone(node), children).map(Some)
}
