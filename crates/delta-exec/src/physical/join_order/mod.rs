//! Chooses the order of joins, and the side that each builds its hash table on, from estimates.
//!
//! This is a physical rule because a scan's size is known only after file skipping.

mod build;
mod early_groups;
mod graph;
mod join;
mod late_keys;
mod search;
mod sizes;
mod split_aggregate;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;

use super::Plan;
use crate::estimates::{Estimate, of_operator};
use crate::stock::keeps_stock_operators;
use crate::subplans::{SharedScanExec, report_estimate};
use graph::Graph;
use join::Join;
use sizes::Sizes;

/// An aggregate of fewer rows is not worth splitting.
const MIN_ROWS_TO_SPLIT: f64 = 50_000.0;

pub(super) fn order_joins(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    // Only DataFusion's rule knows the joins that can run on endless streams.
    if plan.boundedness().is_unbounded() {
        return JoinSelection::new().optimize(plan, options);
    }
    let (plan, estimate) = ordered(plan, options)?;
    report_estimate(estimate, options);
    Ok(plan)
}

#[recursive::recursive]
fn ordered(node: Plan, options: &ConfigOptions) -> Result<(Plan, Estimate)> {
    if let Some(estimate) = node.downcast_ref().and_then(SharedScanExec::estimate) {
        return Ok((node, estimate));
    }
    let all_ordered = |inputs: Vec<&Plan>| -> Result<(Vec<_>, Vec<_>)> {
        inputs.into_iter().map(|input| ordered(Arc::clone(input), options)).collect()
    };
    if options.optimizer.join_reordering
        && let Some(mut graph) = Graph::of(&node)?
    {
        let (plans, estimates) = all_ordered(graph.inputs.iter().map(|own| &own.plan).collect())?;
        graph.inputs.iter_mut().zip(plans).for_each(|(input, plan)| input.plan = plan);
        let sizes = Sizes::new(&graph, estimates);
        let tree = search::best_tree(&graph, &sizes);
        return Ok((build::plan(&graph, &sizes, &tree, &node.schema(), options)?, sizes.output()));
    }
    let (inputs, estimates) = all_ordered(node.children())?;
    if let Some(join) = Join::of(&node)
        && let ([left, right], [left_rows, right_rows]) = (&inputs[..], &estimates[..])
    {
        let join = Join { left: Arc::clone(left), right: Arc::clone(right), ..join };
        let estimate = join.estimate(left_rows, right_rows);
        return Ok((join.with_best_sides(left_rows, right_rows, options)?, estimate));
    }
    let node = replace_children_if_necessary(node, inputs)?;
    let input_rows = estimates.first().map_or(0.0, |input| input.rows);
    let estimate = of_operator(node.as_ref(), estimates);
    // Workers do not know the functions of an aggregate that is split.
    let may_split = options.optimizer.join_reordering
        && !keeps_stock_operators(options)
        && input_rows >= MIN_ROWS_TO_SPLIT;
    let Some(aggregate) = node.downcast_ref().filter(|_| may_split) else {
        return Ok((node, estimate));
    };
    let split = match early_groups::with_early_groups(aggregate, input_rows, estimated, options)? {
        None => late_keys::with_late_keys(aggregate, estimated)?,
        split => split,
    };
    Ok((split.unwrap_or(node), estimate))
}

/// Estimates a plan as it is.
#[recursive::recursive]
fn estimated(node: &Plan) -> Result<Estimate> {
    if let Some(estimate) = node.downcast_ref().and_then(SharedScanExec::estimate) {
        return Ok(estimate);
    }
    if let Some(graph) = Graph::of(node)? {
        let inputs = graph.inputs.iter().map(|input| estimated(&input.plan));
        return Ok(Sizes::new(&graph, inputs.collect::<Result<_>>()?).output());
    }
    let inputs = node.children().into_iter().map(estimated).collect::<Result<Vec<_>>>()?;
    Ok(match (Join::of(node), inputs.as_slice()) {
        (Some(join), [left, right]) => join.estimate(left, right),
        _ => of_operator(node.as_ref(), inputs),
    })
}
