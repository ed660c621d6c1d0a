//! Computes window functions, and puts that operator in the place of DataFusion's.
//!
//! Rows are divided into jobs by the hash of PARTITION BY. Each job is sorted on its own, mostly in
//! the cache, and its functions are computed for all of its partitions in one pass.

mod arrange;
mod calls;
mod exec;
mod frames;
mod functions;
mod jobs;
mod marks;
mod ordinals;
mod prefixes;
mod rank_filters;
mod result_order;
mod table;
mod task;
mod top;
mod totals;

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::sort::can_sort_by;
use calls::Window;
use exec::HashWindowExec;
pub(crate) use result_order::keep_window_order;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) fn replace_windows(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let replace = |node: Plan| {
        let replaced = match node.downcast_ref::<FilterExec>() {
            Some(filter) => rank_filters::with_top(filter)?
                .map(|input| replace_children_if_necessary(Arc::clone(&node), vec![input]))
                .transpose()?,
            None => own_operator(&node, options.execution.target_partitions)?,
        };
        Ok(replaced.map_or(Transformed::no(node), Transformed::yes))
    };
    plan.transform_up(replace).data()
}

fn own_operator(node: &Plan, threads: usize) -> Result<Option<Plan>> {
    let (exprs, input) = if let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() {
        (window.window_expr(), window.input())
    } else if let Some(window) = node.downcast_ref::<WindowAggExec>() {
        (window.window_expr(), window.input())
    } else {
        return Ok(None);
    };
    let Some(first) = exprs.first() else { return Ok(None) };
    // DataFusion's operator needs no sort for this, and streams, so it can stop at a LIMIT.
    let streams = node.is::<BoundedWindowAggExec>()
        && first.partition_by().is_empty()
        && first.order_by().is_empty();
    let keys = first.partition_by().iter().filter(|key| !key.is::<Literal>());
    let partition_by: Vec<_> =
        keys.map(|key| PhysicalSortExpr::new(Arc::clone(key), SortOptions::default())).collect();
    if streams
        || input.boundedness().is_unbounded()
        || exprs.iter().any(|expr| expr.partition_by() != first.partition_by())
        || !can_sort_by(&[&partition_by, first.order_by()].concat(), &input.schema())?
    {
        return Ok(None);
    }
    let Some(window) = Window::new(exprs, input.schema(), node.schema()) else { return Ok(None) };
    let has_all = |keys: &[_], others: &[_]| others.iter().all(|key| keys.contains(key));
    Ok(Some(Arc::new(match input.downcast_ref::<HashWindowExec>() {
        Some(lower)
            if has_all(&lower.partition_by, &partition_by)
                && has_all(&partition_by, &lower.partition_by) =>
        {
            lower.with(Arc::clone(&lower.input), [&lower.windows[..], &[window]].concat())
        }
        _ => HashWindowExec::new(Arc::clone(input), partition_by, vec![window], threads),
    })))
}
