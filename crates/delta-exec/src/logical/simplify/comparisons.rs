//! Brings comparisons to the form `column op literal`, which statistics can answer.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions::datetime::date_part;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Operator, binary_expr, lit, not};

use crate::exprs::{is_infallible_operator, is_null_literal, widens};
use crate::once::with_reusable_value;

/// IN lists of at most this length are expanded to equalities, which are faster than a set lookup.
pub(super) const SHORT_LIST: usize = 3;

pub(super) fn binary(binary: BinaryExpr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let BinaryExpr { left, op, right } = &binary;
    let op = *op;
    if op.returns_null_on_null() && (is_null_literal(left) || is_null_literal(right)) {
        let result = context.get_data_type(&Expr::BinaryExpr(binary))?;
        return Ok(Transformed::yes(lit(ScalarValue::try_new_null(&result)?)));
    }
    let simpler = match (left.as_literal(), right.as_literal()) {
        _ if !is_infallible_operator(op) => None,
        (Some(_), None) => {
            op.swap().map(|op| binary_expr(right.as_ref().clone(), op, left.as_ref().clone()))
        }
        (None, Some(value)) => match without_cast(left, &[value], context) {
            Some((operand, mut values)) => {
                values.pop().map(|value| binary_expr(operand, op, value))
            }
            None => year_as_range(left, op, right, context)?,
        },
        _ => None,
    };
    Ok(simpler.map_or(Transformed::no(Expr::BinaryExpr(binary)), Transformed::yes))
}

pub(super) fn between(between: Between, context: &SimplifyContext) -> Result<Expr> {
    let Between { expr, negated, low, high } = between;
    with_reusable_value(*expr, context.schema(), |value| {
        let is_within = value.clone().gt_eq(*low).and(value.lt_eq(*high));
        Ok(if negated { not(is_within) } else { is_within })
    })
}

pub(super) fn in_list(test: InList, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let InList { expr: needle, list, negated } = test;
    let values: Option<Vec<_>> = list.iter().map(Expr::as_literal).collect();
    if let Some((needle, list)) =
        values.as_ref().and_then(|values| without_cast(&needle, values, context))
    {
        return Ok(Transformed::yes(needle.in_list(list, negated)));
    }
    let is_short = list.len() <= 1 || (list.len() <= SHORT_LIST && needle.try_as_col().is_some());
    if values.is_some() && !is_short {
        return Ok(Transformed::no(Expr::InList(InList::new(needle, list, negated))));
    }
    // Expand non-literal items to equalities. DataFusion treats a list as constant if it can be
    // evaluated on an empty batch, which is wrong for a CASE.
    let (mut constants, mut others): (Vec<_>, Vec<_>) =
        list.into_iter().partition(|item| item.as_literal().is_some());
    if constants.len() <= SHORT_LIST {
        others.splice(0..0, constants.drain(..));
    }
    let expanded = with_reusable_value(*needle, context.schema(), |needle| {
        let lookup = (!constants.is_empty()).then(|| needle.clone().in_list(constants, false));
        let tests =
            lookup.into_iter().chain(others.into_iter().map(|item| needle.clone().eq(item)));
        let is_found = tests.reduce(Expr::or).unwrap_or(lit(false));
        Ok(if negated { not(is_found) } else { is_found })
    });
    expanded.map(Transformed::yes)
}

/// Unwraps an order-preserving cast that is compared with `values`. Returns the cast's operand and
/// the values in the operand's type, or `None` if a value does not convert exactly.
fn without_cast(
    expr: &Expr,
    values: &[&ScalarValue],
    context: &SimplifyContext,
) -> Option<(Expr, Vec<Expr>)> {
    let Expr::Cast(cast) = expr else { return None };
    let from = context.get_data_type(&cast.expr).ok()?;
    let to = cast.field.data_type();
    let keeps_order = match (&from, to) {
        (DataType::Date32, DataType::Timestamp(_, zone)) => is_utc(zone.as_deref()),
        (DataType::Timestamp(coarse, from), DataType::Timestamp(fine, to)) => {
            coarse <= fine && from.is_some() == to.is_some()
        }
        _ => widens(&from, to),
    };
    if !keeps_order {
        return None;
    }
    let narrowed = values.iter().map(|value| {
        let narrow = value.cast_to(&from).ok()?;
        (narrow.cast_to(&value.data_type()).ok()? == **value).then(|| lit(narrow))
    });
    Some((cast.expr.as_ref().clone(), narrowed.collect::<Option<_>>()?))
}

fn is_utc(zone: Option<&str>) -> bool {
    zone.is_none_or(|zone| zone == "UTC" || zone == "+00:00")
}

/// Rewrites a comparison such as `year(day) = 2024` to a range condition on `day`.
fn year_as_range(
    call: &Expr,
    op: Operator,
    year: &Expr,
    context: &SimplifyContext,
) -> Result<Option<Expr>> {
    let Expr::ScalarFunction(call) = call else { return Ok(None) };
    let (part, time) = match (call.name(), call.args.as_slice()) {
        ("date_part", [part, time]) => (part.clone(), time),
        ("year", [time]) => (lit("year"), time),
        _ => return Ok(None),
    };
    let has_plain_years = match context.get_data_type(time)? {
        DataType::Timestamp(_, zone) => is_utc(zone.as_deref()),
        other => other == DataType::Date32,
    };
    if !has_plain_years || time.is_volatile() {
        return Ok(None);
    }
    let Ok(PreimageResult::Range { expr, interval }) =
        date_part().preimage(&[part, time.clone()], year, context)
    else {
        return Ok(None);
    };
    let (start, end) = interval.into_bounds();
    if start.is_null() || end.is_null() {
        return Ok(None);
    }
    Ok(match op {
        Operator::Eq => Some(expr.clone().gt_eq(lit(start)).and(expr.lt(lit(end)))),
        Operator::NotEq => Some(expr.clone().lt(lit(start)).or(expr.gt_eq(lit(end)))),
        Operator::Lt => Some(expr.lt(lit(start))),
        Operator::LtEq => Some(expr.lt(lit(end))),
        Operator::Gt => Some(expr.gt_eq(lit(end))),
        Operator::GtEq => Some(expr.gt_eq(lit(start))),
        _ => None,
    })
}
