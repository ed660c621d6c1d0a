//! Replaces DataFusion's joins, and connects each to the scans that can use its keys as a filter.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::conjunction_opt;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;
use super::exec::{JoinExec, Links};
use super::keys::Key;
use super::offers::{self, Offer, Takers};
use super::spec::Spec;

pub(crate) fn replace_joins(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    replace(plan, Vec::new(), options)
}

/// Rewrites the subtree of `node`, for whose output the joins above have these `offers`.
#[recursive::recursive]
fn replace(node: Plan, offers: Vec<Offer>, options: &ConfigOptions) -> Result<Plan> {
    let inputs: Vec<_> = node.children().into_iter().cloned().collect();
    if inputs.is_empty() {
        return offers::to_scan(node, offers, options);
    }
    let (Some(spec), [build, probe]) = (spec_of(&node)?, inputs.as_slice()) else {
        let mut offers = offers::through(&node, offers);
        let conditions = offers::for_whole_groups(&node, &mut offers);
        let inputs = inputs.into_iter().map(|input| {
            let input = replace(input, offers.clone(), options)?;
            let Some(condition) = conjunction_opt(conditions.clone()) else { return Ok(input) };
            Ok(Arc::new(FilterExec::try_new(condition, input)?) as Plan)
        });
        return replace_children_if_necessary(node, inputs.collect::<Result<_>>()?);
    };
    let [to_build, mut to_probe] = offers::through_join(&spec, offers);
    let takers = Takers::default();
    if options.optimizer.enable_join_dynamic_filter_pushdown {
        offers::add_keys(&spec, &takers, &mut to_probe);
    }
    let is_unfiltered = to_build.is_empty();
    let build = replace(Arc::clone(build), to_build, options)?;
    let probe = replace(Arc::clone(probe), to_probe, options)?;
    let may_start_early = is_unfiltered && !build.exists(|node| Ok(!is_light(node)))?;
    let links = Links { filters: takers.take().into(), may_start_early };
    Ok(Arc::new(JoinExec::new(Arc::new(spec), build, probe, links)))
}

/// Whether an operator may run beside the other builds. An aggregate or a sort could take their memory.
fn is_light(node: &Plan) -> bool {
    node.is::<DataSourceExec>()
        || node.is::<ProjectionExec>()
        || node.is::<FilterExec>()
        || node.is::<JoinExec>()
}

/// Describes `node` if it is a join that can be replaced.
fn spec_of(node: &Plan) -> Result<Option<Spec>> {
    let inputs = node.children();
    let [left, right] = inputs.as_slice() else { return Ok(None) };
    if right.output_partitioning().partition_count() == 0 || node.boundedness().is_unbounded() {
        return Ok(None);
    }
    let new = |kind, keys, filter| Spec::new(kind, keys, filter, left.schema(), right.schema());
    let (spec, projection) = if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        // Only rules that this crate does not run make such joins.
        if join.null_aware || node.fetch().is_some() {
            return Ok(None);
        }
        let matches_null = join.null_equality() == NullEquality::NullEqualsNull;
        let keys =
            join.on().iter().cloned().map(|(build, probe)| Key { build, probe, matches_null });
        (new(*join.join_type(), keys.collect(), join.filter()), join.projection.as_ref())
    } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
        (new(*join.join_type(), Vec::new(), join.filter()), join.projection().as_ref())
    } else if node.is::<CrossJoinExec>() {
        (new(JoinType::Inner, Vec::new(), None), None)
    } else {
        return Ok(None);
    };
    let spec = match projection {
        Some(positions) => spec.project(positions)?,
        None => spec,
    };
    Ok(Some(Spec { schema: node.schema(), ..spec }))
}
