//! Drops the padding of an outer join if an inner join above it has a padded column as a key. NULL
//! matches nothing there, and an inner join can be ordered more freely.
//!
//! DataFusion's `EliminateOuterJoin` does the same for the conditions of a filter.

use std::sync::Arc;

use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::OptimizerConfig;

pub(super) fn rewrite(mut plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    if let LogicalPlan::Join(join) = &mut plan
        && join.join_type == JoinType::Inner
        && join.null_equality == NullEquality::NullEqualsNothing
    {
        for (left, right) in &join.on {
            for (key, side) in [(left, &mut join.left), (right, &mut join.right)] {
                if let Some(changed) = key.try_as_col().and_then(|key| without_padding(side, key)) {
                    *side = changed;
                }
            }
        }
    }
    Ok(plan)
}

/// Returns `plan` without the rows in which a join has padded `column`, if any join does.
#[recursive::recursive]
fn without_padding(plan: &LogicalPlan, column: &Column) -> Option<Arc<LogicalPlan>> {
    use JoinType::{Full, Inner, Left, Right};
    let LogicalPlan::Join(join) = plan else { return None };
    let is_left = join.left.schema().has_column(column);
    let kind = match (join.join_type, is_left) {
        (Inner, _) | (Left, false) | (Right, true) => Inner,
        (Left | Full, true) => Left,
        (Right | Full, false) => Right,
        _ => return None,
    };
    let below = without_padding(if is_left { &join.left } else { &join.right }, column);
    if kind == join.join_type && below.is_none() {
        return None;
    }
    let mut join = join.clone();
    join.join_type = kind;
    if let Some(below) = below {
        *(if is_left { &mut join.left } else { &mut join.right }) = below;
    }
    Some(Arc::new(LogicalPlan::Join(join)))
}
