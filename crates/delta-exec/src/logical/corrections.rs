//! Wrappers around DataFusion's optimizer rules that avoid the cases those rules get wrong.

use std::sync::Arc;

use datafusion::common::FunctionalDependencies;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Aggregate, Distinct, EmptyRelation, Expr, Limit, LogicalPlan, Projection, Union,
};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::struct_fields::picks_fields;
use crate::exprs::MAX_MERGED_PROJECTIONS;
use crate::exprs::{columns_of, renamed, without_duplicates};

/// Rewrites DISTINCT to an aggregate, and removes duplicate GROUP BY keys, which the physical
/// planner cannot handle. DataFusion's rule drops a DISTINCT if functional dependencies say that
/// the rows are unique, which may be false after an unnest or an outer join.
pub(super) fn distinct_as_groups(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<LogicalPlan> {
    let grouped = |input, keys, calls| Aggregate::try_new(input, keys, calls);
    match plan {
        LogicalPlan::Distinct(Distinct::All(input)) if !input.schema().fields().is_empty() => {
            let keys = columns_of(&input);
            grouped(input, keys, Vec::new()).map(LogicalPlan::Aggregate)
        }
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) => {
            grouped(input, without_duplicates(group_expr), aggr_expr).map(LogicalPlan::Aggregate)
        }
        other => ReplaceDistinctWithAggregate::new().rewrite(other, config).data(),
    }
}

/// Propagates empty relations, and flattens nested unions. Each branch of a union is renamed to the
/// union's column names, because DataFusion looks up a branch's columns by those names.
pub(super) fn propagate_empty(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<LogicalPlan> {
    let LogicalPlan::Union(Union { inputs, schema }) = plan else {
        return PropagateEmptyRelation::new().rewrite(plan, config).data();
    };
    let has_rows = |input: &Arc<LogicalPlan>| match input.as_ref() {
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        _ => true,
    };
    let inputs = inputs.into_iter().flat_map(branches).filter(has_rows);
    let inputs = inputs.map(|input| match Arc::unwrap_or_clone(input) {
        // The planner gives this projection the union's schema, though its expressions have other
        // names. Recompute the schema, so that `renamed` sees the real names.
        branch @ LogicalPlan::Projection(_) => renamed(branch.recompute_schema()?, &schema),
        branch => renamed(branch, &schema),
    });
    let mut inputs = inputs.map(|input| input.map(Arc::new)).collect::<Result<Vec<_>>>()?;
    if inputs.len() > 1 {
        return Ok(LogicalPlan::Union(Union { inputs, schema }));
    }
    let nothing = || LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema });
    Ok(inputs.pop().map_or_else(nothing, Arc::unwrap_or_clone))
}

/// Returns the inputs of `plan` if it is a union, possibly below projections that only rename
/// columns. Otherwise returns `plan` itself.
fn branches(plan: Arc<LogicalPlan>) -> Vec<Arc<LogicalPlan>> {
    let mut below = plan.as_ref();
    while let LogicalPlan::Projection(Projection { expr, input, .. }) = below
        && expr.iter().map(|value| value.clone().unalias()).eq(columns_of(input))
    {
        below = input;
    }
    match below {
        LogicalPlan::Union(union) => union.inputs.clone(),
        _ => vec![plan],
    }
}

/// Runs `PushDownLimit`, and also pushes an OFFSET without a LIMIT down towards its sort. Otherwise
/// the physical plan may repartition the rows between the sort and the OFFSET.
pub(super) fn push_down_limit(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<LogicalPlan> {
    match PushDownLimit::new().rewrite(plan, config)?.data {
        LogicalPlan::Limit(Limit { skip, fetch: None, input })
            if matches!(*input, LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)) =>
        {
            let skipping =
                |input| Limit { skip: skip.clone(), fetch: None, input: Arc::new(input) };
            Arc::unwrap_or_clone(input)
                .map_children(|input| Ok(Transformed::yes(LogicalPlan::Limit(skipping(input)))))
                .data()
        }
        other => Ok(other),
    }
}

/// Runs `SingleDistinctToGroupBy`, which computes DISTINCT aggregates of one value by grouping
/// twice, where that is safe. DataFusion would also apply it to calls with two arguments, and to
/// non-distinct sums, whose type widens in the second aggregation.
pub(super) fn single_distinct(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<LogicalPlan> {
    let fits = |call: &Expr| {
        matches!(call, Expr::AggregateFunction(call)
            if matches!(call.params.args.as_slice(), [value] if !value.is_volatile())
                && (call.params.distinct || matches!(call.func.name(), "min" | "max")))
    };
    let is_taken = |name: &str| name.starts_with("alias") || name.starts_with("group_alias");
    match &plan {
        LogicalPlan::Aggregate(Aggregate { aggr_expr, input, .. })
            if aggr_expr.iter().all(fits)
                && !input.schema().fields().iter().any(|field| is_taken(field.name())) =>
        {
            SingleDistinctToGroupBy::new().rewrite(plan, config).data()
        }
        // DataFusion's rule skips a call with an alias. It is applied to the new node next.
        LogicalPlan::Aggregate(aggregate)
            if aggregate.aggr_expr.iter().any(|call| matches!(call, Expr::Alias(_))) =>
        {
            let calls: Vec<_> = aggregate.aggr_expr.iter().cloned().map(Expr::unalias).collect();
            let is_distinct =
                |call: &Expr| matches!(call, Expr::AggregateFunction(call) if call.params.distinct);
            if !calls.iter().all(fits) || !calls.iter().any(is_distinct) {
                return Ok(plan);
            }
            let input = Arc::clone(&aggregate.input);
            // Two calls may have the same name without their aliases.
            let Ok(plain) = Aggregate::try_new(input, aggregate.group_expr.clone(), calls) else {
                return Ok(plan);
            };
            let columns = plain.schema.columns().into_iter().zip(aggregate.schema.columns());
            let columns = columns.map(|(own, name)| crate::exprs::named(Expr::Column(own), &name));
            crate::exprs::project(LogicalPlan::Aggregate(plain), columns.collect::<Vec<_>>())
        }
        _ => Ok(plan),
    }
}

/// Unites a wide aggregate without GROUP BY with an empty relation, which hides that its columns
/// are constant. DataFusion would compare each constant with each expression above it.
pub(super) fn hide_many_totals(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    const MAX_VISIBLE_TOTALS: usize = 32;
    match &plan {
        LogicalPlan::Aggregate(Aggregate { group_expr, aggr_expr, schema, .. })
            if group_expr.is_empty() && aggr_expr.len() > MAX_VISIBLE_TOTALS =>
        {
            let schema = Arc::clone(schema);
            let nothing = EmptyRelation { produce_one_row: false, schema: Arc::clone(&schema) };
            let inputs = [plan, LogicalPlan::EmptyRelation(nothing)].map(Arc::new).into();
            Ok(LogicalPlan::Union(Union { inputs, schema }))
        }
        _ => Ok(plan),
    }
}

/// Drops unused columns and merges projections, for a whole plan.
pub(super) fn prune_columns(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|node| shield(node).map(Transformed::yes))?.data;
    let plan = OptimizeProjections::new().rewrite(plan, config)?.data;
    plan.transform_up_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::Limit(Limit { skip: None, fetch: None, input }) => {
                Transformed::yes(Arc::unwrap_or_clone(input))
            }
            other => Transformed::no(other),
        })
    })
    .data()
}

/// Rewrites a node so that `OptimizeProjections` cannot apply an incorrect optimization to it.
fn shield(node: LogicalPlan) -> Result<LogicalPlan> {
    Ok(match node {
        // DataFusion collapses two identical projections into one, though `n * 2 AS n` applied
        // twice is `n * 4`. It does not merge across a limit, so insert a no-op limit.
        LogicalPlan::Projection(mut upper) if matches!(upper.input.as_ref(), LogicalPlan::Projection(lower) if redefines(lower) || is_long_chain(lower) || picks_fields(lower)) =>
        {
            upper.input =
                Arc::new(LogicalPlan::Limit(Limit { skip: None, fetch: None, input: upper.input }));
            LogicalPlan::Projection(upper)
        }
        // DataFusion drops GROUP BY keys by functional dependencies, which may not hold after an
        // unnest or an outer join. So hide the dependencies.
        LogicalPlan::Aggregate(mut aggregate)
            if !aggregate.input.schema().functional_dependencies().is_empty() =>
        {
            let schema = aggregate.input.schema().as_ref().clone();
            let schema = schema.with_functional_dependencies(FunctionalDependencies::empty())?;
            aggregate.input = Arc::new(LogicalPlan::Projection(Projection::try_new_with_schema(
                columns_of(&aggregate.input),
                aggregate.input,
                Arc::new(schema),
            )?));
            shield_input(aggregate)?
        }
        other => other,
    })
}

fn shield_input(aggregate: Aggregate) -> Result<LogicalPlan> {
    LogicalPlan::Aggregate(aggregate)
        .map_children(|input| shield(input).map(Transformed::yes))
        .data()
}

/// Whether `top` and the projections directly below it are as many as may be merged.
fn is_long_chain(top: &Projection) -> bool {
    let chain = std::iter::successors(Some(top), |own| match own.input.as_ref() {
        LogicalPlan::Projection(below) => Some(below),
        _ => None,
    });
    chain.take(MAX_MERGED_PROJECTIONS).count() == MAX_MERGED_PROJECTIONS
}

/// Whether a projection gives the name of one of its input's columns to another value.
fn redefines(projection: &Projection) -> bool {
    let mut columns = projection.schema.columns().into_iter().zip(&projection.expr);
    columns.any(|(name, value)| {
        value.try_as_col() != Some(&name) && projection.input.schema().has_column(&name)
    })
}
