//! EXCEPT ALL and INTERSECT ALL, which count copies of a row.
//!
//! DataFusion plans them as joins, in which one copy on the right matches every copy on the left.
//! Numbering the copies on both sides pairs them one to one.

use std::sync::Arc;

use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder};

pub(crate) fn count_copies(join: Join) -> Result<LogicalPlan> {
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
    let (left, right) =
        (numbered(left, left_keys, "__left_copy")?, numbered(right, right_keys, "__right_copy")?);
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
