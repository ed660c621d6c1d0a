//! Plans arithmetic on dates, times and intervals.

use delta_error::{Error, ErrorClass, Result};

use super::{operations, scaling};
use crate::expression::{Context, Kernel, Typed};
use crate::types::{IntervalField, Type, tightest_common_type};

/// The kernel of each operator, followed by the one that gives NULL where it would fail.
pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("datetime_add", operations::add),
    Kernel::new("try_datetime_add", operations::add),
    Kernel::new("datetime_subtract", operations::subtract),
    Kernel::new("try_datetime_subtract", operations::subtract),
    Kernel::new("interval_multiply", scaling::multiply),
    Kernel::new("try_interval_multiply", scaling::multiply),
    Kernel::new("interval_divide", scaling::divide),
    Kernel::new("try_interval_divide", scaling::divide),
    Kernel::new("interval_div", scaling::quotient),
    Kernel::new("try_interval_div", scaling::quotient),
];

/// The operators in the order of [`KERNELS`].
const OPERATORS: [&str; 5] = ["+", "-", "*", "/", "div"];

const DAYS: Type = Type::DayTime(IntervalField::Day, IntervalField::Day);

/// The types that the two operands are cast to, and the type of the kernel's result.
type Form = [Type; 3];

/// Plans `left operator right` for `+`, `-`, `*`, `/` or `div`, where an operand is a date, a time,
/// a timestamp or an interval. With `or_null`, it gives NULL where it would fail, as `try_add` does.
pub(crate) fn plan_arithmetic(
    cx: &Context,
    operator: &str,
    operands: [Typed; 2],
    or_null: bool,
) -> Result<Typed> {
    let [mut left, mut right] = operands;
    let form_of = |left: &Type, right: &Type| match operator {
        "+" => sum(left, right),
        "-" => difference(left, right).or_else(|| sum(left, right)),
        "*" | "/" => scaled(left, right),
        _ => common_interval(left, right)
            .filter(Type::is_ansi_interval)
            .map(|common| [common.clone(), common, Type::BigInt]),
    };
    let mut form = form_of(&left.ty, &right.ty);
    if form.is_none() && matches!(operator, "+" | "*") {
        form = form_of(&right.ty, &left.ty);
        if form.is_some() {
            std::mem::swap(&mut left, &mut right);
        }
    }
    let position = OPERATORS.iter().position(|own| *own == operator);
    let Some(([left_type, right_type, result], position)) = form.zip(position) else {
        let message = format!("`{operator}` does not take ({}, {})", left.ty, right.ty);
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    };

    let stays_string = left.ty.is_string() && result == Type::Timestamp;
    let cast = |value, to| if or_null { cx.try_cast(value, to) } else { cx.cast(value, to) };
    let operands = [cast(left, &left_type)?, cast(right, &right_type)?];
    let value = cx.kernel(KERNELS[2 * position + usize::from(or_null)], operands, result);
    if stays_string { cx.cast(value, &Type::String) } else { Ok(value) }
}

/// Returns the type of two intervals of one kind, of which one may be NULL.
fn common_interval(left: &Type, right: &Type) -> Option<Type> {
    tightest_common_type(left, right).filter(Type::is_interval)
}

/// Returns the form for adding the amount `right` to `left`, or subtracting it.
fn sum(left: &Type, right: &Type) -> Option<Form> {
    use Type::{CalendarInterval, Date, DayTime, Null, Time, Timestamp, TimestampNtz, YearMonth};
    if let Some(common) = common_interval(left, right) {
        return Some([common.clone(), common.clone(), common]);
    }
    let result = match (left, right) {
        (Date | Time(_) | Timestamp | TimestampNtz, Null) => {
            return sum(left, &Type::DAY_TO_SECOND);
        }
        (Date, _) if right.is_integral() => return Some([Date, Type::Int, Date]),
        (Date, &DAYS | YearMonth(..) | CalendarInterval) => Date,
        (Date | Type::String, DayTime(..) | CalendarInterval) => Timestamp,
        (Timestamp | TimestampNtz, _) if right.is_interval() => left.clone(),
        (Time(_), DayTime(_, IntervalField::Second)) => Time(6),
        (Time(_), DayTime(..)) => left.clone(),
        _ => return None,
    };
    Some([result.clone(), right.clone(), result])
}

/// Returns the form for the interval between two dates, times or timestamps.
fn difference(left: &Type, right: &Type) -> Option<Form> {
    use Type::{Date, Null, Time, Timestamp, TimestampNtz};
    let common = match (left, right) {
        (Null | Type::String, other) | (other, Null | Type::String) => other.clone(),
        (Timestamp, TimestampNtz) | (TimestampNtz, Timestamp) => TimestampNtz,
        _ => tightest_common_type(left, right)?,
    };
    let result = match common {
        Date => DAYS,
        Time(_) => Type::DayTime(IntervalField::Hour, IntervalField::Second),
        Timestamp | TimestampNtz => Type::DAY_TO_SECOND,
        _ => return None,
    };
    Some([common.clone(), common, result])
}

/// Returns the form for multiplying or dividing an interval by a number.
fn scaled(interval: &Type, number: &Type) -> Option<Form> {
    let result = match interval {
        Type::YearMonth(..) => Type::YEAR_TO_MONTH,
        Type::DayTime(..) => Type::DAY_TO_SECOND,
        Type::CalendarInterval => Type::CalendarInterval,
        _ => return None,
    };
    let number = match number {
        Type::Decimal(..) if result.is_ansi_interval() => number.clone(),
        _ if number.is_integral() && result.is_ansi_interval() => Type::BigInt,
        _ if number.is_numeric() || matches!(number, Type::Null | Type::String) => Type::Double,
        _ => return None,
    };
    Some([interval.clone(), number, result])
}
