//! Makes EXCEPT ALL and INTERSECT ALL respect the number of duplicates of each row.
//!
//! DataFusion plans them as joins, in which one row on the right matches all its duplicates on the
//! left. Numbering the duplicates on both sides pairs them one to one.

use std::sync::Arc;

use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder};

/// Adds the duplicates' row numbers to the keys of a join that implements EXCEPT ALL or INTERSECT
/// ALL. Returns any other join unchanged.
pub(crate) fn pair_duplicates(join: Join) -> Result<LogicalPlan> {
    // Before optimization, only set operations are joins on which NULLs match.
    let is_set_operation = join.null_equality == NullEquality::NullEqualsNull
        && matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti);
    if !is_set_operation || is_distinct(&join.left) {
        return Ok(LogicalPlan::Join(join));
    }
    let Join {
        left,
        right,
        mut on,
        filter,
        join_type,
        join_constraint,
        schema,
        null_equality,
        null_aware,
    } = join;
    let (left_keys, right_keys) = on.iter().cloned().unzip();
    let numbered = |side: Arc<LogicalPlan>, keys, name: &str| {
        let number = row_number().partition_by(keys).build()?.alias(name);
        LogicalPlanBuilder::from(side).window([number])?.build().map(Arc::new)
    };
    let left = numbered(left, left_keys, "__left_copy")?;
    let right = numbered(right, right_keys, "__right_copy")?;
    on.push((
        Column::new_unqualified("__left_copy").into(),
        Column::new_unqualified("__right_copy").into(),
    ));
    let paired = Join::try_new(
        left,
        right,
        on,
        filter,
        join_type,
        join_constraint,
        null_equality,
        null_aware,
    )?;
    LogicalPlanBuilder::from(LogicalPlan::Join(paired))
        .project(schema.columns().into_iter().map(Expr::Column))?
        .build()
}

fn is_distinct(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => is_distinct(&alias.input),
        plan => matches!(plan, LogicalPlan::Distinct(_)),
    }
}
