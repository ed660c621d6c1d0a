//! Finds the values that can fail, which one run must not compute for the rows of another reader.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::exprs::{INFALLIBLE_AGGREGATES, any_part, can_fail, input_schema};

/// Counts the columns that `plan` computes on its way and that can raise an error.
pub(super) fn fallible_values(plan: &LogicalPlan) -> Result<usize> {
    use LogicalPlan::{Aggregate, Projection, Window};
    let may_refuse = |part: &Expr| match part {
        Expr::AggregateFunction(call) => !INFALLIBLE_AGGREGATES.contains(&call.func.name()),
        _ => false,
    };
    let mut count = 0;
    plan.apply_with_subqueries(|node| {
        if matches!(node, Aggregate(_) | Projection(_) | Window(_)) {
            let schema = input_schema(node)?;
            let is_fallible = |own: &&Expr| can_fail(own, &schema) || any_part(own, may_refuse);
            count += node.expressions().iter().filter(is_fallible).count();
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(count)
}
