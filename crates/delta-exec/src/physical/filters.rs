//! Pushes static and dynamic filters into scans.
//!
//! DataFusion's physical pushdown matches columns by name. If two columns share a name, or a name
//! refers to another value lower in the plan, the filter is applied to the wrong column.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;

use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;

use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode, SortMergeJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;

use super::fences::with_filters_stopped;
use super::{Plan, has_lambda};

/// Offers each filter to the scans below it, through projections and unions only. The logical
/// optimizer has already pushed each filter down as far as is safe.
pub(super) fn into_scans(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let stops_filters = |node: &Plan| {
        Ok(!(node.children().is_empty() || node.is::<ProjectionExec>() || node.is::<UnionExec>()))
    };
    let offer = |node: Plan| match node.downcast_ref::<FilterExec>() {
        Some(filter)
            if !has_lambda(filter.predicate()) && !filter.input().exists(stops_filters)? =>
        {
            let offered = fenced(node, &FilterPushdown::new(), options)?;
            Ok(Transformed::new(offered, true, TreeNodeRecursion::Jump))
        }
        _ => Ok(Transformed::no(node)),
    };
    plan.transform_down(offer).data()
}

/// Adds dynamic filters, by which joins and top-k sorts tell running scans which rows to skip.
pub(super) fn dynamic(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    // A dynamic filter would keep its last value from one iteration of a recursive query to the
    // next.
    if plan.exists(|node| Ok(node.is::<RecursiveQueryExec>()))? {
        return Ok(plan);
    }
    let mut options = options.clone();
    // If an aggregate has a `min` that gets a dynamic filter and a `max` that gets none, the scan
    // would skip rows that the `max` needs.
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // A top-k filter compares rows with the current sort bound, but comparisons and sorts disagree
    // on the order of NULLs inside arrays and structs. So disable it for such keys.
    options.optimizer.enable_topk_dynamic_filter_pushdown &= !plan.exists(sorts_nested_values)?;
    remove_blocking_filters(
        fenced(plan, &FilterPushdown::new_post_optimization(), &options)?,
        false,
    )
}

/// Removes the dynamic filters that could make a query hang.
///
/// A `CollectLeft` hash join with a dynamic filter waits until all of its partitions are polled.
/// `may_go_unpolled` says that some partition of `node` may never be polled: it feeds a sort-merge
/// join, or the probe side of a partitioned join, which is skipped if the build partition is empty.
#[recursive::recursive]
fn remove_blocking_filters(node: Plan, may_go_unpolled: bool) -> Result<Plan> {
    let join = node.downcast_ref::<HashJoinExec>();
    let is_exchange = node.is::<RepartitionExec>()
        || node.is::<CoalescePartitionsExec>()
        || node.is::<SortPreservingMergeExec>();
    let skips_probe = join.is_some_and(|join| {
        *join.partition_mode() == PartitionMode::Partitioned
            && join.join_type().empty_build_side_produces_empty_result()
    });
    let inputs = node.children().into_iter().enumerate().map(|(index, input)| {
        let is_skipped = (skips_probe && index == 1) || node.is::<SortMergeJoinExec>();
        remove_blocking_filters(Arc::clone(input), is_skipped || (may_go_unpolled && !is_exchange))
    });
    let inputs = inputs.collect::<Result<_>>()?;
    let would_wait = may_go_unpolled
        && join.is_some_and(|join| *join.partition_mode() == PartitionMode::CollectLeft);
    let node = replace_children_if_necessary(node, inputs)?;
    if would_wait { node.reset_state() } else { Ok(node) }
}

fn sorts_nested_values(node: &Plan) -> Result<bool> {
    let Some(sort) = node.downcast_ref::<SortExec>() else { return Ok(false) };
    let schema = node.schema();
    Ok(sort.expr().iter().any(|key| key.expr.data_type(&schema).is_ok_and(|key| key.is_nested())))
}

/// Runs a pushdown rule, but keeps each filter out of the operators into which DataFusion would
/// push it wrongly.
fn fenced(plan: Plan, rule: &FilterPushdown, options: &ConfigOptions) -> Result<Plan> {
    with_filters_stopped(plan, open_columns, |plan| rule.optimize(plan, options))
}

/// Returns the output columns on which a filter may be pushed into `node`, unless that is all.
fn open_columns(node: &Plan) -> Option<HashSet<usize>> {
    let schema = node.schema();
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let mut counts = HashMap::<_, usize>::new();
    names.clone().for_each(|name| *counts.entry(name).or_default() += 1);
    let grows = LazyCell::new(|| node.children().into_iter().any(keeps_growing));
    let is_open = |(index, name): &(usize, &str)| {
        counts[name] == 1 && may_enter(node, *index, name, || *grows)
    };
    let open: HashSet<_> = names.enumerate().filter(is_open).map(|(index, _)| index).collect();
    (open.len() < schema.fields().len()).then_some(open)
}

/// Whether a filter on the output column `index`, whose `name` is unique, may be pushed into `node`.
fn may_enter(node: &Plan, index: usize, name: &str, grows: impl Fn() -> bool) -> bool {
    let has_name = |expr: &PhysicalExprRef| {
        expr.downcast_ref::<Column>().is_some_and(|column| column.name() == name)
    };
    if node.fetch().is_some() {
        false
    } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        let value = &projection.expr()[index].expr;
        value.is::<Column>() || !(is_volatile(value) || has_lambda(value) || grows())
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        aggregate.group_expr().expr().get(index).is_some_and(|(key, _)| has_name(key))
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        // DataFusion also pushes a filter on a semi join's key to the column of the same name on
        // the side that the join does not output. That is safe only if there is no such column, or
        // the join equates the two.
        let hidden = match join.join_type() {
            JoinType::LeftSemi => join.right(),
            JoinType::RightSemi => join.left(),
            _ => return true,
        };
        hidden.schema().index_of(name).is_err()
            || join.on().iter().any(|(left, right)| has_name(left) && has_name(right))
    } else {
        true
    }
}

/// Whether a filter would grow again and again on its way down, because several projections of
/// `input` compute values. It doubles at each one that reads a column twice.
fn keeps_growing(input: &Plan) -> bool {
    const MAX_PROJECTIONS: usize = 3;
    let mut count = 0;
    let is_too_many = |node: &Plan| {
        let values = node.downcast_ref().map(ProjectionExec::expr).unwrap_or_default();
        count += usize::from(values.iter().any(|own| !own.expr.is::<Column>()));
        Ok(count >= MAX_PROJECTIONS)
    };
    input.exists(is_too_many).unwrap_or(true)
}
