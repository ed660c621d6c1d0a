//! Adds the shuffles and sorts that operators need.
//!
//! These are the first steps of DataFusion's rule. It goes on to move sorts down the plan, which takes
//! them below limits and offsets that then keep other rows.

use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::ensure_requirements::enforce_distribution::{
    DistributionContext, PlanWithKeyRequirements, adjust_input_keys_ordering, ensure_distribution,
};
use datafusion::physical_optimizer::ensure_requirements::enforce_sorting::{
    PlanWithCorrespondingCoalescePartitions, PlanWithCorrespondingSort, ensure_sorting,
    parallelize_sorts,
};

use super::Plan;

pub(super) fn meet(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let keyed =
        PlanWithKeyRequirements::new_default(plan).transform_down(adjust_input_keys_ordering)?;
    let divided = DistributionContext::new_default(keyed.data.plan)
        .transform_up(|node| ensure_distribution(node, options))?;
    let sorted =
        PlanWithCorrespondingSort::new_default(divided.data.plan).transform_up(ensure_sorting)?;
    if !options.optimizer.repartition_sorts {
        return Ok(sorted.data.plan);
    }
    let parallel = PlanWithCorrespondingCoalescePartitions::new_default(sorted.data.plan)
        .transform_up(parallelize_sorts)?;
    Ok(parallel.data.plan)
}
