//! Finds the filters that keep only the first rows of each partition, and tells the window.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, Literal,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::calls::{Function, Top};
use super::exec::HashWindowExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Returns the input of `filter` with a window that may leave rows out, if the filter allows that.
pub(super) fn with_top(filter: &FilterExec) -> Result<Option<Plan>> {
    let condition = filter.predicate();
    let mut below = filter.input();
    while let Some(input) = passes_rows_of(below) {
        below = input;
    }
    if !below.is::<HashWindowExec>() || is_volatile(condition) {
        return Ok(None);
    }
    let mut columns: Vec<_> = collect_columns(condition).iter().map(Column::index).collect();
    columns.sort_unstable();
    for column in columns {
        if let Some(count) = largest(condition, column)
            && let Some(input) = limited(filter.input(), column, count.max(1))?
        {
            return Ok(Some(input));
        }
    }
    Ok(None)
}

/// Returns the input of an operator that treats each row on its own.
fn passes_rows_of(node: &Plan) -> Option<&Plan> {
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        return projection
            .expr()
            .iter()
            .all(|own| !is_volatile(&own.expr))
            .then(|| projection.input());
    }
    let filter = node.downcast_ref::<FilterExec>()?;
    (filter.fetch().is_none() && !is_volatile(filter.predicate())).then(|| filter.input())
}

/// Tells the window in `node` that only rows with at most `count` in `column` are wanted.
#[recursive::recursive]
fn limited(node: &Plan, column: usize, count: usize) -> Result<Option<Plan>> {
    if let Some(operator) = node.downcast_ref::<HashWindowExec>() {
        let mut windows = operator.windows.clone();
        let Some(last) = windows.last_mut() else { return Ok(None) };
        let call = column.checked_sub(last.rows_schema.fields().len());
        let Some(Function::Rank(rank)) = call.map(|call| &last.calls[call].function) else {
            return Ok(None);
        };
        // Other functions may depend on later rows.
        if !last.calls.iter().all(|call| matches!(call.function, Function::Rank(_))) {
            return Ok(None);
        }
        last.top = Some(Top { rank: *rank, count });
        return Ok(Some(Arc::new(operator.with(Arc::clone(&operator.input), windows))));
    }
    let source = if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        column_of(&projection.expr()[column].expr)
    } else {
        let projection =
            node.downcast_ref::<FilterExec>().and_then(|own| own.projection().as_ref());
        Some(projection.map_or(column, |columns| columns[column]))
    };
    let Some((input, column)) = passes_rows_of(node).zip(source) else { return Ok(None) };
    let input = limited(input, column, count)?;
    input.map(|input| replace_children_if_necessary(Arc::clone(node), vec![input])).transpose()
}

/// Returns the column that `value` is, also under casts that keep a whole number as it is.
fn column_of(mut value: &PhysicalExprRef) -> Option<usize> {
    while let Some(cast) =
        value.downcast_ref::<CastExpr>().filter(|own| own.cast_type().is_integer())
    {
        value = cast.expr();
    }
    value.downcast_ref().map(Column::index)
}

fn number(value: &PhysicalExprRef) -> Option<usize> {
    let value = value.downcast_ref::<Literal>()?.value();
    let wide = value.cast_to(&arrow::datatypes::DataType::UInt64).ok();
    match wide.filter(|_| value.data_type().is_integer())? {
        ScalarValue::UInt64(number) => number?.try_into().ok(),
        _ => None,
    }
}

/// Returns a number that `column` does not exceed in any row for which `condition` is true.
#[recursive::recursive]
fn largest(condition: &PhysicalExprRef, column: usize) -> Option<usize> {
    let is_column = |value| column_of(value) == Some(column);
    if let Some(list) = condition.downcast_ref::<InListExpr>() {
        let numbers = list.list().iter().map(number).collect::<Option<Vec<_>>>()?;
        return numbers.into_iter().max().filter(|_| is_column(list.expr()) && !list.negated());
    }
    if let Some(case) = condition.downcast_ref::<CaseExpr>() {
        // This is how an AND is guarded.
        let is_false = |value: &PhysicalExprRef| {
            value.downcast_ref::<Literal>().is_some_and(|own| *own.value() == false.into())
        };
        return match (case.expr(), case.when_then_expr()) {
            (None, [(when, then)]) if case.else_expr().is_none_or(is_false) => {
                largest(when, column).into_iter().chain(largest(then, column)).min()
            }
            _ => None,
        };
    }
    let binary = condition.downcast_ref::<BinaryExpr>()?;
    let (left, right) = (binary.left(), binary.right());
    let (operator, bound) = match binary.op() {
        Operator::And => {
            return largest(left, column).into_iter().chain(largest(right, column)).min();
        }
        Operator::Or => return Some(largest(left, column)?.max(largest(right, column)?)),
        operator if is_column(left) => (*operator, number(right)?),
        operator if is_column(right) => (operator.swap()?, number(left)?),
        _ => return None,
    };
    match operator {
        Operator::Eq | Operator::LtEq => Some(bound),
        Operator::Lt => Some(bound.saturating_sub(1)),
        _ => None,
    }
}
