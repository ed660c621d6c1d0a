//! Rewrites the join keys that the optimizer has extracted so that DataFusion compares them
//! correctly.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{ExprSchemable, LogicalPlan, cast};
use datafusion::optimizer::OptimizerConfig;

use crate::functions::keys::normalize_float_key;

pub(super) fn rewrite(mut plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let LogicalPlan::Join(join) = &mut plan else { return Ok(plan) };
    let may_merge = !config.options().optimizer.prefer_hash_join;
    for (left, right) in &mut join.on {
        for (key, side) in [(left, &join.left), (right, &join.right)] {
            let data_type = key.get_type(side.schema())?;
            // Normalize float keys, because a dynamic filter tests one side against an IN list of
            // the other side's keys, and an IN list distinguishes -0.0 from 0.0.
            normalize_float_key(key, &data_type);
            // A sort-merge join cannot compare timestamps that have a time zone.
            if may_merge && matches!(data_type, DataType::Timestamp(_, Some(_))) {
                *key = cast(std::mem::take(key), DataType::Int64);
            }
        }
    }
    Ok(plan)
}
