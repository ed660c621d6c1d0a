//! Adds the shuffles and sorts that operators need.
//!
//! This runs only the first steps of DataFusion's `EnsureRequirements`. The later steps push sorts
//! below limits and offsets, which changes the rows that those return.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::ensure_requirements::enforce_distribution::{
    DistributionContext, PlanWithKeyRequirements, adjust_input_keys_ordering, ensure_distribution,
};
use datafusion::physical_optimizer::ensure_requirements::enforce_sorting::{
    PlanWithCorrespondingCoalescePartitions, PlanWithCorrespondingSort, ensure_sorting,
    parallelize_sorts,
};

use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::Plan;
use super::fences::with_statistics_kept;

/// Marks the ordering of the query result, and of each limit's input, as required. DataFusion would
/// drop the sort below a LIMIT or OFFSET if no later operator reads the sort keys.
pub(super) fn pin_orders(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let pin = |input| OutputRequirements::new_add_mode().optimize(input, options);
    let pin_below_limit = |node: Plan| match node.downcast_ref::<GlobalLimitExec>() {
        Some(limit) if limit.skip() > 0 || is_sorted_without_limit(limit.input()) => {
            node.map_children(|input| pin(input).map(Transformed::yes))
        }
        _ => Ok(Transformed::no(node)),
    };
    pin(plan)?.transform_up(pin_below_limit).data()
}

/// Whether the order of `rows` comes from a sort without a `fetch`. A sort with a `fetch` needs no
/// protection, because DataFusion never drops it.
fn is_sorted_without_limit(rows: &Plan) -> bool {
    match (rows.downcast_ref::<SortExec>(), rows.children().as_slice()) {
        (Some(sort), _) => sort.fetch().is_none(),
        (None, [input]) => rows.maintains_input_order() == [true] && is_sorted_without_limit(input),
        (None, _) => false,
    }
}

/// Adds the required shuffles and sorts, and repeats that once if the plan is still invalid.
pub(super) fn enforce(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let plan = distribute_and_sort(plan, options)?;
    // Removing a redundant sort also removes its merge, which can leave an operator with more input
    // partitions than it was planned for.
    SanityCheckPlan::new()
        .optimize(Arc::clone(&plan), options)
        .or_else(|_| distribute_and_sort(plan, options))
}

fn distribute_and_sort(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let keyed =
        PlanWithKeyRequirements::new_default(plan).transform_down(adjust_input_keys_ordering)?;
    let distributed = with_statistics_kept(keyed.data.plan, |plan| {
        let distribute = |node| ensure_distribution(node, options);
        Ok(DistributionContext::new_default(plan).transform_up(distribute)?.data.plan)
    })?;
    let sorted =
        PlanWithCorrespondingSort::new_default(distributed).transform_up(ensure_sorting)?;
    if !options.optimizer.repartition_sorts {
        return Ok(sorted.data.plan);
    }
    let parallel = PlanWithCorrespondingCoalescePartitions::new_default(sorted.data.plan)
        .transform_up(parallelize_sorts)?;
    Ok(parallel.data.plan)
}
