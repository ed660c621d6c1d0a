//! Makes order-sensitive aggregates, such as `collect_list` and `first`, follow the ORDER BY of the
//! subquery that they read.
//!
//! DataFusion would drop the subquery's sort, or spread its rows over several partitions. So the
//! rows are numbered in sort order, and each such aggregate is ordered by the row number.

use std::sync::Arc;

use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, SortExpr, ident,
};
use delta_error::Result;

use super::fold::Aggregator;
use super::lists::{JOINED, LIST};
use super::picks::{FIRST, LAST};
use crate::expression::Typed;

/// The second argument of each is the key that orders its rows, or the literal NULL.
const ORDER_SENSITIVE: [Aggregator; 4] = [LIST, JOINED, FIRST, LAST];
const POSITION: &str = "__position";

/// Orders the order-sensitive calls of `aggregate` by the sort keys of its input, if the input is
/// sorted. The result has the same columns.
///
/// # Errors
/// If DataFusion refuses the new plan.
pub fn follow_input_order(aggregate: Aggregate) -> Result<Aggregate> {
    let sorted = if aggregate.aggr_expr.iter().any(|call| unordered_call(call).is_some()) {
        with_keys(&aggregate.input)?
    } else {
        None
    };
    let Some((input, keys)) = sorted else { return Ok(aggregate) };
    let position = row_number().order_by(keys).build()?.alias(POSITION);
    let input = LogicalPlanBuilder::from(input).window([position])?.build()?;
    let calls = aggregate.aggr_expr.into_iter().map(|call| match unordered_call(&call) {
        Some(unordered) => {
            NamePreserver::new_for_projection().save(&call).restore(ordered(unordered.clone()))
        }
        None => call,
    });
    Ok(Aggregate::try_new(Arc::new(input), aggregate.group_expr, calls.collect())?)
}

/// Returns the aggregate call in `expr` if it is order-sensitive and has no ORDER BY or DISTINCT.
fn unordered_call(expr: &Expr) -> Option<&AggregateFunction> {
    match expr {
        Expr::Alias(alias) => unordered_call(&alias.expr),
        Expr::AggregateFunction(call @ AggregateFunction { func, params })
            if ORDER_SENSITIVE.iter().any(|own| own.name == func.name())
                && params.args.get(1) == Some(&Typed::null().expr)
                && !params.distinct =>
        {
            Some(call)
        }
        _ => None,
    }
}

fn ordered(mut call: AggregateFunction) -> Expr {
    call.params.args[1] = ident(POSITION);
    Expr::AggregateFunction(call)
}

/// If a plan's rows come from a sort, returns the plan with the sort keys appended as columns, and
/// the sort expressions over those columns.
fn with_keys(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let name = |index| format!("__order{index}");
    let (keyed, keys) = match plan {
        LogicalPlan::Sort(sort) => {
            let columns = plan.schema().columns().into_iter().map(Expr::Column);
            let keys =
                sort.expr.iter().enumerate().map(|(at, key)| key.expr.clone().alias(name(at)));
            let keyed = LogicalPlanBuilder::from(plan.clone()).project(columns.chain(keys))?;
            (keyed.build()?, sort.expr.clone())
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::SubqueryAlias(_) => {
            let Some((input, keys)) = with_keys(plan.inputs()[0])? else { return Ok(None) };
            let mut exprs = plan.expressions();
            if matches!(plan, LogicalPlan::Projection(_)) {
                exprs.extend(keys.iter().map(|key| key.expr.clone()));
            }
            (plan.with_new_exprs(exprs, vec![input])?, keys)
        }
        _ => return Ok(None),
    };
    let columns = keyed.schema().columns().split_off(plan.schema().fields().len());
    let keys = keys.iter().zip(columns).map(|(key, column)| key.with_expr(Expr::Column(column)));
    let keys = keys.collect();
    Ok(Some((keyed, keys)))
}
