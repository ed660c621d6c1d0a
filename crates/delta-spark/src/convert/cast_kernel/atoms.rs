//! Converts between types that are not nested. A value that cannot be converted becomes NULL.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, Int64Array, NullBufferBuilder,
    PrimitiveArray, StringViewArray, make_array,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType,
};
use chrono::Utc;
use delta_error::Result;

use super::{no_such_cast, numbers};
use crate::convert::parse;
use crate::types::{IntervalField, Type};
use crate::zones::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone};

/// Converts `values` from `from` to `to`, whose Arrow type is `encoding`.
pub(super) fn convert(
    values: &ArrayRef,
    from: &Type,
    to: &Type,
    encoding: &DataType,
) -> Result<ArrayRef> {
    use Type::{DayTime, Time, YearMonth};
    let is_number = |ty: &Type| ty.is_numeric() || *ty == Type::Boolean;
    if from.is_string() {
        return from_text(cast(values, &DataType::Utf8View)?.as_string_view(), to, encoding);
    }
    if is_number(from) && is_number(to) {
        return numbers::convert(values, from, to, encoding);
    }
    if from.is_numeric() {
        let counts = match to {
            YearMonth(_, last) | DayTime(_, last) => numbers::times(values, from, last.size())?,
            _ => numbers::micros_of_seconds(values, from)?,
        };
        return from_counts(&counts, encoding);
    }
    let counts = to_counts(values)?;
    let truncated = |unit: i64| counts.unary(|count| count - count % unit);
    let counts = match (from, to) {
        _ if to.is_numeric() => return to_number(&counts, from, to, encoding),
        (_, YearMonth(_, IntervalField::Month) | DayTime(_, IntervalField::Second)) => counts,
        (_, YearMonth(_, last) | DayTime(_, last)) => truncated(last.size()),
        (_, Time(precision)) => truncated(time_step(*precision)),
        _ => {
            let source = Zone::of(values.data_type())?;
            let target = Zone::of(encoding)?;
            let unit = |ty: &Type| if *ty == Type::Date { MICROS_PER_DAY } else { 1 };
            let [from_unit, to_unit] = [from, to].map(unit);
            counts.unary_opt(|count| {
                let wall_clock = source.wall_clock(count.checked_mul(from_unit)?)?;
                Some(target.instant(wall_clock)?.div_euclid(to_unit))
            })
        }
    };
    from_counts(&counts, encoding)
}

/// Returns the nanoseconds between two neighboring values of `TIME(precision)`.
fn time_step(precision: u8) -> i64 {
    10_i64.pow(9_u32.saturating_sub(precision.into()))
}

fn relabel(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(make_array(values.to_data().into_builder().data_type(to.clone()).build()?))
}

fn integer_as_wide_as(temporal: &DataType) -> DataType {
    if temporal.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 }
}

/// Returns the days, months, microseconds or nanoseconds that hold dates, times or intervals.
fn to_counts(values: &ArrayRef) -> Result<Int64Array> {
    let integers = relabel(values, &integer_as_wide_as(values.data_type()))?;
    Ok(cast(&integers, &DataType::Int64)?.as_primitive().clone())
}

/// Reverses [`to_counts`], with NULL for a count that does not fit.
fn from_counts(counts: &Int64Array, encoding: &DataType) -> Result<ArrayRef> {
    relabel(&cast(counts, &integer_as_wide_as(encoding))?, encoding)
}

/// Converts timestamps and times to seconds, and intervals to the unit of their last field.
fn to_number(counts: &Int64Array, from: &Type, to: &Type, encoding: &DataType) -> Result<ArrayRef> {
    let decimals = |scale: u8| -> (ArrayRef, _) {
        let digits = counts.unary::<_, Decimal128Type>(i128::from);
        let data_type = DataType::Decimal128(19, scale.cast_signed());
        (Arc::new(digits.with_data_type(data_type)), Type::Decimal(19, scale))
    };
    let (numbers, ty) = match from {
        Type::Time(_) => decimals(9),
        Type::DayTime(_, IntervalField::Second) => decimals(6),
        Type::YearMonth(_, last) | Type::DayTime(_, last) => {
            (Arc::new(counts.unary::<_, Int64Type>(|count| count / last.size())) as _, Type::BigInt)
        }
        _ if to.is_integral() => {
            let seconds =
                counts.unary::<_, Int64Type>(|micros| micros.div_euclid(MICROS_PER_SECOND));
            (Arc::new(seconds) as _, Type::BigInt)
        }
        // Spark goes through a double even on the way to a decimal.
        _ => (
            Arc::new(counts.unary::<_, Float64Type>(|micros| micros as f64 / 1e6)) as _,
            Type::Double,
        ),
    };
    numbers::convert(&numbers, &ty, to, encoding)
}

fn each<T: ArrowPrimitiveType>(
    texts: &StringViewArray,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> PrimitiveArray<T> {
    let mut nulls = NullBufferBuilder::new(texts.len());
    let values = texts.iter().map(|text| {
        let value = text.and_then(&parse);
        nulls.append(value.is_some());
        value.unwrap_or_default()
    });
    PrimitiveArray::new(values.collect::<Vec<_>>().into(), nulls.finish())
}

fn integers<T: ArrowPrimitiveType<Native: FromStr>>(texts: &StringViewArray) -> ArrayRef {
    Arc::new(each::<T>(texts, |text| text.parse().or_else(|_| parse::trim(text).parse()).ok()))
}

fn from_text(texts: &StringViewArray, to: &Type, encoding: &DataType) -> Result<ArrayRef> {
    let counts = |parse: &dyn Fn(&str) -> Option<i64>| from_counts(&each(texts, parse), encoding);
    Ok(match to {
        Type::Binary => cast(texts, encoding)?,
        Type::Boolean => {
            Arc::new(texts.iter().map(|text| parse::boolean(text?)).collect::<BooleanArray>())
        }
        Type::TinyInt => integers::<Int8Type>(texts),
        Type::SmallInt => integers::<Int16Type>(texts),
        Type::Int => integers::<Int32Type>(texts),
        Type::BigInt => integers::<Int64Type>(texts),
        Type::Float => Arc::new(each::<Float32Type>(texts, parse::float)),
        Type::Double => Arc::new(each::<Float64Type>(texts, parse::float)),
        Type::Decimal(precision, scale) => {
            let digits =
                each::<Decimal128Type>(texts, |text| parse::decimal(text, *precision, *scale));
            Arc::new(digits.with_data_type(encoding.clone()))
        }
        Type::Date => Arc::new(each::<Date32Type>(texts, parse::date)),
        // Spark keeps the microseconds of a string at any precision.
        Type::Time(_) => counts(&parse::time)?,
        Type::Timestamp => {
            let zone = Zone::of(encoding)?;
            counts(&|text| parse::timestamp(text, zone, || Utc::now().timestamp_micros()))?
        }
        Type::TimestampNtz => counts(&parse::timestamp_ntz)?,
        Type::YearMonth(first, last) | Type::DayTime(first, last) => {
            counts(&|text| parse::ansi_interval(text, *first, *last))?
        }
        Type::CalendarInterval => Arc::new(each::<IntervalMonthDayNanoType>(texts, |text| {
            parse::calendar_interval(text)?
        })),
        _ => return Err(no_such_cast(&Type::String, to)),
    })
}
