//! Aggregates from statistics, projection pushdown and limit pushdown, each restricted to the plans
//! in which it cannot change a result.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::{
    ProjectionExec, remove_unnecessary_projections, try_embed_projection,
};

use datafusion::physical_plan::union::UnionExec;

use super::{Plan, has_lambda};
use crate::column_path::column_path;
use crate::exprs::MAX_MERGED_PROJECTIONS;
use crate::operators::join::JoinExec;

/// Answers an aggregate over a whole table from the table's statistics. Only a direct scan
/// qualifies, because the statistics that DataFusion derives for joins, filters, casts and limits
/// can be wrongly marked as exact.
pub(super) fn count_from_statistics(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    let answer = |node: Plan| {
        let partial = node.downcast_ref::<AggregateExec>().map(AggregateExec::input);
        let rows = partial.and_then(|partial| partial.downcast_ref::<AggregateExec>());
        let derives =
            |below: &Plan| Ok(!(below.children().is_empty() || only_picks_columns(below)));
        match rows {
            Some(rows) if !rows.input().exists(derives)? => {
                AggregateStatistics::new().optimize(node, options).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        }
    };
    plan.transform_down(answer).data()
}

fn only_picks_columns(node: &Plan) -> bool {
    node.downcast_ref::<ProjectionExec>()
        .is_some_and(|projection| projection.expr().iter().all(|column| column.expr.is::<Column>()))
}

/// Lets each scan return the struct fields that are picked right above it, so that it need not read
/// the others. Later rules would merge that projection with others, or put a shuffle below it.
pub(super) fn fields_into_scans(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let push = |node: Plan| {
        let scan = match node.downcast_ref::<ProjectionExec>() {
            Some(projection) if projection.input().children().is_empty() => {
                let schema = projection.input().schema();
                let paths =
                    projection.expr().iter().map(|column| column_path(&column.expr, &schema));
                match paths.collect::<Option<Vec<_>>>() {
                    Some(paths) if paths.iter().any(|path| path.len() > 1) => {
                        projection.input().try_swapping_with_projection(projection)?
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        Ok(scan.map_or(Transformed::no(node), Transformed::yes))
    };
    plan.transform_up(push).data()
}

/// Pushes projections down to drop unused columns early. A computed expression is not moved below a
/// filter, a limit or a join, where it would be evaluated for rows that those operators remove.
pub(super) fn push_projections(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let push = |node: Plan| {
        let Some(projection) = node.downcast_ref::<ProjectionExec>() else {
            return Ok(Transformed::no(node));
        };
        // DataFusion merges a whole chain of projections at once.
        let mut chain = std::iter::successors(Some(projection), |own| own.input().downcast_ref());
        if chain.clone().nth(MAX_MERGED_PROJECTIONS).is_some()
            || chain.any(|own| own.expr().iter().any(|column| has_lambda(&column.expr)))
        {
            return Ok(Transformed::no(node));
        }
        let input = projection.input();
        let embedded = if let Some(filter) = input.downcast_ref::<FilterExec>() {
            try_embed_projection(projection, filter)?
        } else if let Some(join) = input.downcast_ref::<JoinExec>() {
            try_embed_projection(projection, join)?
        } else if let Some(join) = input.downcast_ref::<HashJoinExec>() {
            try_embed_projection(projection, join)?
        } else if input.children().is_empty()
            || input.is::<ProjectionExec>()
            || (input.is::<UnionExec>() && only_picks_columns(&node))
        {
            return remove_unnecessary_projections(node);
        } else {
            None
        };
        Ok(embedded.map_or(Transformed::no(node), Transformed::yes))
    };
    plan.transform_down(push).data()
}

/// Tells the filter or scan below a limit how many rows are wanted. The limit itself stays.
pub(super) fn stop_at_limits(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let push_fetch = |node: Plan| {
        let skip = node.downcast_ref().map(GlobalLimitExec::skip);
        let skip = skip.or(node.is::<LocalLimitExec>().then_some(0));
        match skip.zip(node.fetch()) {
            Some((skip, fetch)) => {
                push_fetch_into_inputs(node, skip.saturating_add(fetch)).map(Transformed::yes)
            }
            None => Ok(Transformed::no(node)),
        }
    };
    plan.transform_down(push_fetch).data()
}

fn push_fetch_into_inputs(node: Plan, rows: usize) -> Result<Plan> {
    let with_limit = |input: &Plan| {
        let input = Arc::clone(input);
        if input.is::<ProjectionExec>() {
            push_fetch_into_inputs(input, rows)
        } else if input.fetch().is_none()
            && (input.is::<FilterExec>() || input.children().is_empty())
        {
            Ok(input.with_fetch(Some(rows)).unwrap_or(input))
        } else {
            Ok(input)
        }
    };
    let inputs = node.children().into_iter().map(with_limit).collect::<Result<_>>()?;
    replace_children_if_necessary(node, inputs)
}
