//! Decides whether a query can run incrementally, giving the same rows on chunks of its input as on
//! the whole input.

use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use delta_exec::{Recursion, subplans_of};

use crate::scan::stream_name;

/// Returns whether the rows of `plan` come from a stream.
///
/// # Errors
/// If a stream feeds an operation that needs all rows at once; the error describes the first such
/// operation.
#[recursive::recursive]
pub fn is_stream(plan: &LogicalPlan) -> Result<bool, &'static str> {
    let mut in_subquery = Ok(false);
    // The closure never fails.
    let _ = plan.apply_subqueries(|subquery| {
        if in_subquery == Ok(false) {
            in_subquery = is_stream(subquery);
        }
        Ok(TreeNodeRecursion::Continue)
    });
    if in_subquery? {
        return Err("a stream in a subquery of an expression");
    }
    if let LogicalPlan::TableScan(scan) = plan {
        for inner in subplans_of(plan) {
            if is_stream(&inner)? {
                let is_recursion =
                    source_as_provider(&scan.source).is_ok_and(|table| table.is::<Recursion>());
                return if is_recursion { Err("a stream in a recursive CTE") } else { Ok(true) };
            }
        }
        return Ok(scan.table_name == stream_name());
    }
    let streams = plan.inputs().into_iter().map(is_stream).collect::<Result<Vec<_>, _>>()?;
    if !streams.contains(&true) {
        return Ok(false);
    }
    use JoinType::{
        Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
    };
    match (plan, streams.as_slice()) {
        (
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Subquery(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::Sort(_),
            _,
        ) => Ok(true),
        (LogicalPlan::Union(_), _) if streams.contains(&false) => {
            Err("a UNION of a stream with rows that are not streamed")
        }
        (LogicalPlan::Union(_), _) => Ok(true),
        (LogicalPlan::Join(_), [true, true]) => Err("a join of two streams"),
        (LogicalPlan::Join(join), [is_left, _]) => match (join.join_type, is_left) {
            (Inner, _)
            | (Left | LeftSemi | LeftAnti | LeftMark, true)
            | (Right | RightSemi | RightAnti | RightMark, false) => Ok(true),
            _ => Err("a join that keeps the rows of the side that is not streamed"),
        },
        (LogicalPlan::Aggregate(_), _) => Err("an aggregate"),
        (LogicalPlan::Distinct(_), _) => Err("DISTINCT, or a set operation without ALL"),
        (LogicalPlan::Window(_), _) => Err("a window function"),
        (LogicalPlan::Limit(_), _) => Err("LIMIT"),
        _ => Err("an operation on all rows at once"),
    }
}
