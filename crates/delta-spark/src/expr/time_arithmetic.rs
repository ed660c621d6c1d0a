//! `+` and `-` on dates, timestamps and intervals.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};

use crate::expr::builtins::times::{ADD_CALENDAR_INTERVAL, ADD_INTERVAL, DAYS_BETWEEN};
use crate::expr::casts::cast_to;
use crate::expr::coercion::unify;
use crate::types::timestamp;

/// Rewrites `expr` in place by Spark's rules if it is a `+` or `-` whose left operand is a date,
/// timestamp or interval.
pub(crate) fn plan(expr: &mut Expr, schema: &DFSchema, time_zone: &str) -> Result<()> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return Ok(()) };
    let left = &mut **left;
    let op = *op;
    let right = &mut **right;
    if !left.get_type(schema)?.is_temporal() {
        return Ok(());
    }
    promote_date(left, right, schema, time_zone)?;
    promote_date(right, left, schema, time_zone)?;
    // Cast both operands to a common type. If their date or timestamp types differed, DataFusion
    // would subtract them in nanoseconds.
    unify([&mut *left, &mut *right], schema, time_zone)?;
    *expr = match (&left.get_type(schema)?, op, &right.get_type(schema)?) {
        (DataType::Date32, Operator::Minus, DataType::Date32) => {
            DAYS_BETWEEN.call([left, right].map(std::mem::take))
        }
        // As in Spark, subtract the wall-clock times, so that `b + (a - b)` is `a` across a clock
        // change.
        (time, Operator::Minus, DataType::Timestamp(..)) if may_change_clocks(time) => {
            for operand in [left, right] {
                let to = DataType::Timestamp(TimeUnit::Microsecond, None);
                *operand = cast_to(std::mem::take(operand), &to, schema)?;
            }
            return Ok(());
        }
        (time, _, span) if may_change_clocks(time) && is_interval(span) => {
            add(left, right, if op == Operator::Plus { 1 } else { -1 })
        }
        (span, Operator::Plus, time) if may_change_clocks(time) && is_interval(span) => {
            add(right, left, 1)
        }
        _ => return Ok(()),
    };
    Ok(())
}

fn add(time: &mut Expr, span: &mut Expr, sign: i32) -> Expr {
    let is_calendar = matches!(span, Expr::ScalarFunction(call) if call.name() == "make_interval");
    let builtin = if is_calendar { ADD_CALENDAR_INTERVAL } else { ADD_INTERVAL };
    builtin.call([std::mem::take(time), std::mem::take(span), lit(sign)])
}

fn may_change_clocks(time: &DataType) -> bool {
    matches!(time, DataType::Timestamp(_, Some(zone)) if **zone != *"UTC")
}

fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

/// When a date is combined with an interval, casts `date` to a timestamp, because DataFusion would
/// add only the interval's whole days. A literal of whole days or months needs no cast.
fn promote_date(
    date: &mut Expr,
    interval: &Expr,
    schema: &DFSchema,
    time_zone: &str,
) -> Result<()> {
    let is_whole_days = matches!(
        interval,
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(span)), _) if span.nanoseconds == 0
    );
    if !is_whole_days
        && date.get_type(schema)? == DataType::Date32
        && is_interval(&interval.get_type(schema)?)
    {
        *date = cast_to(std::mem::take(date), &timestamp(time_zone), schema)?;
    }
    Ok(())
}
