//! Gives the keys that the optimizer has found for a join a form that DataFusion compares rightly.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{ExprSchemable, LogicalPlan, cast};
use datafusion::optimizer::OptimizerConfig;

use crate::functions::keys::{Key, has_floats};

pub(super) fn rewrite(mut plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let LogicalPlan::Join(join) = &mut plan else { return Ok(plan) };
    let may_merge = !config.options().optimizer.prefer_hash_join;
    for (left, right) in &mut join.on {
        for (key, side) in [(left, &join.left), (right, &join.right)] {
            match key.get_type(side.schema())? {
                // One side is filtered by a list of the other's keys, in which -0.0 is not 0.0.
                floats if has_floats(&floats) => *key = Key::PlainFloats.of(std::mem::take(key)),
                // A sort-merge join cannot compare times that have a zone.
                DataType::Timestamp(_, Some(_)) if may_merge => {
                    *key = cast(std::mem::take(key), DataType::Int64);
                }
                _ => {}
            }
        }
    }
    Ok(plan)
}
