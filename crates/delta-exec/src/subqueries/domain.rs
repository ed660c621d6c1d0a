//! Computes the domain of a subquery: the distinct values that its outer references take.
//!
//! The values come from a second run of the outer query, which must not miss a value of the first
//! run. If two runs may differ, as with a filter on `rand()`, the second run leaves that operator
//! out, and so yields a superset. Where no small superset is known, the outer rows are computed once
//! and shared.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, JoinType, ScalarValue};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, Union, WindowFrameUnits,
    lit,
};

use super::operators::with_names;
use super::unnest::{Parameters, join};
use super::{outer_references, unsupported};
use crate::exprs::{any_part, columns_of, inline, project, reads_only};
use crate::subplans::{is_shared, is_volatile};

/// Asks for the outer rows as a table that is computed once.
#[derive(Debug, thiserror::Error)]
#[error("the outer query of a subquery cannot be run twice")]
pub(super) struct NeedsSharedRows;

/// Returns a plan for a superset of the distinct values of `parameters` in `outer`, as columns
/// called `names`.
pub(super) fn of(
    outer: &LogicalPlan,
    parameters: &Parameters,
    names: &[Column],
) -> Result<LogicalPlan> {
    let values = parameters.iter().cloned().map(Expr::Column).collect();
    // Rows that depend on a query further out cannot be computed on their own.
    let can_share = outer_references(outer).is_empty();
    distinct(possible_values(outer, values, names, can_share)?)
}

fn distinct(plan: LogicalPlan) -> Result<LogicalPlan> {
    LogicalPlanBuilder::from(plan).distinct()?.build()
}

/// Returns a plan that yields at least every result that `values` can have in any run of `plan`.
#[recursive::recursive]
fn possible_values(
    plan: &LogicalPlan,
    values: Vec<Expr>,
    names: &[Column],
    can_share: bool,
) -> Result<LogicalPlan> {
    let refuse = || {
        if can_share {
            return Err(DataFusionError::External(Box::new(NeedsSharedRows)));
        }
        unsupported(
            "inside of a correlated subquery, this correlation with a value that may differ \
             between two runs, such as a random number or a sum of doubles,",
        )
    };
    if values.iter().any(Expr::is_volatile) {
        return refuse();
    }
    if is_repeatable(plan)? || has_repeatable_columns(plan, &values)? {
        return project(plan.clone(), with_names(values, names));
    }
    let below = |input: &LogicalPlan, inner: &[Expr]| {
        let values = values.iter().map(|value| inline(value.clone(), plan.schema(), inner));
        possible_values(input, values.collect::<Result<_>>()?, names, can_share)
    };
    let reads_first =
        |count: usize| read_columns(plan.schema(), &values).all(|index| index < count);
    match (plan, plan.inputs().as_slice()) {
        // The values below a limit may be far more than those above it.
        (LogicalPlan::Limit(_), _) if can_share => refuse(),
        (LogicalPlan::Projection(projection), [input]) => below(input, &projection.expr),
        (
            LogicalPlan::Filter(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Distinct(Distinct::All(_)),
            [input],
        ) if reads_first(input.schema().fields().len()) => below(input, &columns_of(input)),
        (LogicalPlan::Aggregate(aggregate), [input])
            if reads_first(aggregate.group_expr.len())
                && !aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) =>
        {
            below(input, &aggregate.group_expr)
        }
        (LogicalPlan::Union(_), inputs) => {
            let branches =
                inputs.iter().map(|input| below(input, &columns_of(input)).map(Arc::new));
            Union::try_new_with_loose_types(branches.collect::<Result<_>>()?)
                .map(LogicalPlan::Union)
        }
        // The pairs of values from both sides of a join may be far more than its rows.
        (LogicalPlan::Join(sides), _)
            if can_share
                && [&sides.left, &sides.right]
                    .iter()
                    .all(|side| !values.iter().all(|value| reads_only(value, side.schema()))) =>
        {
            refuse()
        }
        (LogicalPlan::Join(sides), _) => match all_pairs(sides, &values, can_share)? {
            Some(pairs) if values.iter().all(|value| reads_only(value, pairs.schema())) => {
                project(pairs, with_names(values, names))
            }
            _ => refuse(),
        },
        _ => refuse(),
    }
}

/// Over-approximates the join columns that `values` read, as the cross product of each side's
/// possible values and NULL. Returns `None` if `values` read neither side.
fn all_pairs(sides: &Join, values: &[Expr], can_share: bool) -> Result<Option<LogicalPlan>> {
    let mut pairs: Option<LogicalPlan> = None;
    for side in [&sides.left, &sides.right] {
        let read: BTreeSet<_> = values.iter().flat_map(Expr::column_refs).collect();
        let names: Vec<_> =
            read.into_iter().filter(|column| side.schema().has_column(column)).cloned().collect();
        if names.is_empty() {
            continue;
        }
        let temporary: Vec<_> = (0..names.len())
            .map(|index| Column::new_unqualified(format!("__side{index}")))
            .collect();
        let own = possible_values(
            side,
            names.iter().cloned().map(Expr::Column).collect(),
            &temporary,
            can_share,
        )?;
        let nulls = own.schema().fields().iter();
        let nulls = nulls.map(|field| ScalarValue::try_new_null(field.data_type()).map(lit));
        let padding = project(
            LogicalPlanBuilder::empty(true).build()?,
            with_names(nulls.collect::<Result<_>>()?, &temporary),
        )?;
        let own = distinct(LogicalPlanBuilder::from(own).union(padding)?.build()?)?;
        let columns = with_names(columns_of(&own), &names);
        let own = project(own, columns)?;
        pairs = Some(match pairs {
            Some(left) => join(left, own, JoinType::Inner, Vec::new())?,
            None => own,
        });
    }
    Ok(pairs)
}

fn read_columns<'a>(schema: &'a DFSchema, values: &'a [Expr]) -> impl Iterator<Item = usize> + 'a {
    let columns = values.iter().flat_map(Expr::column_refs);
    columns.map(|column| schema.maybe_index_of_column(column).unwrap_or(usize::MAX))
}

/// Whether two runs of a plan give the same rows.
fn is_repeatable(plan: &LogicalPlan) -> Result<bool> {
    let may_vary = |node: &LogicalPlan| {
        let picks_rows = match node {
            LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::On(_)) => true,
            LogicalPlan::Sort(sort) => sort.fetch.is_some(),
            LogicalPlan::TableScan(scan) => {
                scan.fetch.is_some() || (!is_shared(node) && is_volatile(node)?)
            }
            _ => false,
        };
        Ok(picks_rows || node.expressions().iter().any(|expr| varies(expr, node)))
    };
    Ok(!plan.exists(may_vary)?)
}

/// Whether `plan` is an aggregate or window over a repeatable input, and `values` read none of its
/// results that may differ between runs.
fn has_repeatable_columns(plan: &LogicalPlan, values: &[Expr]) -> Result<bool> {
    let (input, calls) = match plan {
        LogicalPlan::Aggregate(node) if !node.group_expr.iter().any(Expr::is_volatile) => {
            (&node.input, &node.aggr_expr)
        }
        LogicalPlan::Window(node) => (&node.input, &node.window_expr),
        _ => return Ok(false),
    };
    let first_call = plan.schema().fields().len() - calls.len();
    let mut read = read_columns(plan.schema(), values).map(|index| index.checked_sub(first_call));
    let is_varying = |index| calls.get(index).is_none_or(|call| varies(call, plan));
    Ok(is_repeatable(input)? && !read.any(|index| index.is_some_and(is_varying)))
}

/// Whether `expr`, an expression of `node`, is volatile or depends on the order of the input rows.
fn varies(expr: &Expr, node: &LogicalPlan) -> bool {
    let is_order_independent = |name: &str, call: &Expr| match name {
        "count" | "min" | "max" | "bool_and" | "bool_or" | "median" => true,
        "__percentile_cont" | "__percentile_disc" | "__wide_sum" => true,
        "sum" | "avg" => node
            .inputs()
            .iter()
            .all(|input| call.get_type(input.schema()).is_ok_and(|sum| !sum.is_floating())),
        _ => false,
    };
    any_part(expr, |part| match part {
        Expr::AggregateFunction(call) => !is_order_independent(call.func.name(), part),
        Expr::WindowFunction(call) => {
            let frame = &call.params.window_frame;
            let sees_all_peers = frame.units != WindowFrameUnits::Rows
                || (frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded());
            !(matches!(call.fun.name(), "rank" | "dense_rank" | "percent_rank" | "cume_dist")
                || (sees_all_peers && is_order_independent(call.fun.name(), part)))
        }
        _ => part.is_volatile_node(),
    })
}
