//! Pushes filter conditions down towards the table scans, one plan node at a time.
//!
//! A condition is not moved if it is volatile or reads a volatile column. Conditions keep their
//! order, except that a cheap one that cannot fail may move to the front.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Distinct, Expr, Filter, LogicalPlan, TableProviderFilterPushDown, TableScan,
};
use datafusion::optimizer::OptimizerConfig;

use super::join_conditions;
use crate::exprs::{
    any_part, can_fail, columns_of, conjuncts, filtered, inline, without_duplicates,
};

/// The [`size`] up to which a condition may grow as the values of its columns are put into it. In a
/// chain of projections that each read a column twice, it would double at each step.
const MAX_INLINED_SIZE: usize = 40;

/// The number of conditions up to which those of stacked filters travel together. In a long chain
/// of filters, each would otherwise pass all operators below it.
const MAX_MERGED_CONDITIONS: usize = 64;

pub(super) fn rewrite(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let mut conditions = Vec::new();
    let mut staying = Vec::new();
    let mut input = plan;
    while let LogicalPlan::Filter(Filter { predicate, input: below, .. }) = input {
        let lower = conjuncts(predicate);
        let room = MAX_MERGED_CONDITIONS.saturating_sub(lower.len()).min(conditions.len());
        staying.splice(0..0, conditions.split_off(room));
        conditions.splice(0..0, lower);
        input = Arc::unwrap_or_clone(below);
    }
    filtered(push(conditions, input)?, staying)
}

fn push(conditions: Vec<Expr>, input: LogicalPlan) -> Result<LogicalPlan> {
    let mut conditions = without_duplicates(conditions);
    conditions.sort_by_cached_key(|condition| !is_cheap(condition, input.schema()));
    match input {
        LogicalPlan::Join(join) => join_conditions::distribute(join, conditions),
        _ if conditions.is_empty() => Ok(input),
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => into_scan(scan, conditions),
        _ => push_through(input, conditions),
    }
}

fn is_cheap(condition: &Expr, schema: &DFSchema) -> bool {
    !can_fail(condition, schema)
        && !any_part(condition, |part| matches!(part, Expr::Like(_) | Expr::ScalarFunction(_)))
}

/// Pushes each condition below `plan` if that is safe, and keeps the rest in a filter above it.
fn push_through(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    let schema = Arc::clone(plan.schema());
    let Some(is_pushable) = pushable_columns(&plan) else { return filtered(plan, conditions) };
    let passes = |column: &Column| {
        schema
            .maybe_index_of_column(column)
            .is_some_and(|index| is_pushable.get(index) == Some(&true))
    };
    let values = match &plan {
        LogicalPlan::Projection(projection) => Some(projection.expr.clone()),
        LogicalPlan::Aggregate(aggregate) => Some(aggregate.group_expr.clone()),
        // Unnesting a struct shifts column positions, so match the other columns by name.
        LogicalPlan::Unnest(_) => Some(columns_of(&plan)),
        _ => None,
    };
    let stays_small = |condition: &Expr| {
        let inlined = size(condition, &|column| {
            let value = values.as_ref().zip(schema.maybe_index_of_column(column));
            value.and_then(|(values, index)| values.get(index)).map_or(1, |own| size(own, &|_| 1))
        });
        inlined <= MAX_INLINED_SIZE.max(size(condition, &|_| 1))
    };
    let (moving, staying): (Vec<_>, Vec<_>) = conditions.into_iter().partition(|condition| {
        !condition.is_volatile()
            && condition.column_refs().into_iter().all(passes)
            && stays_small(condition)
    });
    let plan = plan.map_children(|input| {
        let values = values.clone().unwrap_or_else(|| columns_of(&input));
        let own = moving.iter().map(|condition| inline(condition.clone(), &schema, &values));
        filtered(input, own.collect::<Result<_>>()?).map(Transformed::yes)
    })?;
    filtered(plan.data, staying)
}

/// Counts the parts of an expression, but not its literals and aliases. `of_column` says how much
/// a column counts.
fn size(expr: &Expr, of_column: &dyn Fn(&Column) -> usize) -> usize {
    let mut total = 0;
    any_part(expr, |part| {
        total += match part {
            Expr::Column(column) => of_column(column),
            Expr::Literal(..) | Expr::Alias(_) => 0,
            _ => 1,
        };
        false
    });
    total
}

/// Returns, by output column, whether a condition on that column can be pushed below the node.
/// Columns past the end of the list cannot be pushed, and `None` means that no condition can.
pub(super) fn pushable_columns(plan: &LogicalPlan) -> Option<Vec<bool>> {
    let columns = plan.schema().columns();
    let repeatable = |values: &[Expr]| values.iter().map(|value| !value.is_volatile()).collect();
    match plan {
        LogicalPlan::Sort(sort) if sort.fetch.is_some() => None,
        LogicalPlan::Sort(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Repartition(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => Some(vec![true; columns.len()]),
        LogicalPlan::Projection(projection) => Some(repeatable(&projection.expr)),
        // Only conditions on plain GROUP BY keys can be pushed. Without GROUP BY, or with grouping
        // sets, an aggregate can return a row even for empty input.
        LogicalPlan::Aggregate(aggregate) => {
            let keys = &aggregate.group_expr;
            let has_plain_keys = !keys.is_empty()
                && !keys.iter().any(|key| matches!(key, Expr::GroupingSet(_)))
                && keys.len() + aggregate.aggr_expr.len() == columns.len();
            has_plain_keys.then(|| repeatable(keys))
        }
        LogicalPlan::Window(window) => {
            let partitions_by = |function: &Expr, column: &Column| {
                any_part(function, |part| {
                    matches!(part, Expr::WindowFunction(call)
                        if call.params.partition_by.iter()
                            .any(|key| key.try_as_col() == Some(column)))
                })
            };
            let is_key = |column| window.window_expr.iter().all(|call| partitions_by(call, column));
            Some(columns.iter().map(is_key).collect())
        }
        LogicalPlan::Unnest(unnest) => {
            let lists = unnest.list_type_columns.iter().map(|(index, _)| index);
            let unnested: Vec<_> = lists.chain(&unnest.struct_type_columns).collect();
            Some(unnest.dependency_indices.iter().map(|from| !unnested.contains(&from)).collect())
        }
        _ => None,
    }
}

fn into_scan(mut scan: TableScan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    let is_known_early =
        |condition: &Expr| !condition.is_volatile() && !condition.contains_scalar_subquery();
    let offered: Vec<_> = conditions.iter().filter(|condition| is_known_early(condition)).collect();
    let mut answers = scan.source.supports_filters_pushdown(&offered)?.into_iter();
    let mut staying = Vec::new();
    for condition in conditions {
        match is_known_early(&condition).then(|| answers.next()).flatten() {
            Some(TableProviderFilterPushDown::Exact) => scan.filters.push(condition),
            Some(TableProviderFilterPushDown::Inexact) => {
                scan.filters.push(condition.clone());
                staying.push(condition);
            }
            Some(TableProviderFilterPushDown::Unsupported) | None => staying.push(condition),
        }
    }
    scan.filters = without_duplicates(scan.filters);
    filtered(LogicalPlan::TableScan(scan), staying)
}
