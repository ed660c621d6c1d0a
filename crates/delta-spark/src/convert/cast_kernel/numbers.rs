//! Converts between numbers and booleans. A value that does not fit becomes NULL.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type, i256};
use delta_error::Result;

use crate::convert::parse;
use crate::digits::quotient;
use crate::float_digits::scientific;
use crate::types::Type;
use crate::zones::MICROS_PER_SECOND;

/// Converts `values` from `from` to `to`, whose Arrow type is `encoding`.
pub(super) fn convert(
    values: &ArrayRef,
    from: &Type,
    to: &Type,
    encoding: &DataType,
) -> Result<ArrayRef> {
    Ok(match (from, to) {
        (Type::Decimal(_, scale), _) => from_decimal(values.as_primitive(), *scale, to, encoding)?,
        (Type::Boolean, Type::Decimal(..)) => cast(&cast(values, &DataType::Int32)?, encoding)?,
        (Type::Double, Type::Float) => {
            Arc::new(doubles(values)?.unary::<_, Float32Type>(|value| value as f32))
        }
        // The decimal text is rounded rather than the binary value. So 1.005, which is
        // stored as 1.00499.., becomes 1.01 at scale 2.
        (Type::Float | Type::Double, Type::Decimal(precision, scale)) => {
            let one = power_of_ten(*scale) as f64;
            let limit = (power_of_ten(*precision) as f64).min(1e13);
            let round = |value: f64| {
                // The product's error is under 0.01, so far from a half it rounds as the text does.
                let scaled = value * one;
                let nearest = scaled.round_ties_even();
                if nearest.abs() < limit && (scaled - nearest).abs() < 0.49 {
                    return Some(i128::from(nearest as i64));
                }
                parse::decimal(&scientific(value), *precision, *scale)
            };
            let digits = doubles(values)?.unary_opt::<_, Decimal128Type>(round);
            Arc::new(digits.with_data_type(encoding.clone()))
        }
        _ if from.is_floating() && to.is_integral() => {
            cast(&doubles(values)?.unary_opt::<_, Int64Type>(truncate), encoding)?
        }
        _ => cast(values, encoding)?,
    })
}

fn doubles(values: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(values, &DataType::Float64)?.as_primitive().clone())
}

/// Drops a double's fraction. As in Spark, 2^63 stands for the largest BIGINT, which rounds to it.
fn truncate(value: f64) -> Option<i64> {
    (value.abs() <= i64::MAX as f64).then_some(value as i64)
}

fn power_of_ten(exponent: u8) -> i128 {
    10_i128.pow(exponent.into())
}

fn from_decimal(
    digits: &Decimal128Array,
    scale: u8,
    to: &Type,
    encoding: &DataType,
) -> Result<ArrayRef> {
    fn nearest<T: FromStr>(digits: i128, scale: u8) -> Option<T> {
        format!("{digits}e-{scale}").parse().ok()
    }
    let one = power_of_ten(scale);
    Ok(match to {
        Type::Boolean => Arc::new(BooleanArray::from_unary(digits, |value| value != 0)),
        Type::Float => Arc::new(digits.unary_opt::<_, Float32Type>(|value| nearest(value, scale))),
        Type::Double => {
            let divisor = one as f64;
            Arc::new(digits.unary_opt::<_, Float64Type>(|value| {
                // The division rounds correctly if a double holds both of its operands.
                let is_exact = scale <= 22 && value.unsigned_abs() < 1 << 53;
                if is_exact { Some(value as i64 as f64 / divisor) } else { nearest(value, scale) }
            }))
        }
        Type::Decimal(precision, to_scale) => {
            let factor = power_of_ten(scale.abs_diff(*to_scale));
            let limit = power_of_ten(*precision).unsigned_abs();
            let rescaled = digits.unary_opt::<_, Decimal128Type>(|value| {
                let value = if *to_scale >= scale {
                    value.checked_mul(factor)?
                } else {
                    quotient(value.checked_add(value.signum() * (factor / 2))?, factor)
                };
                (value.unsigned_abs() < limit).then_some(value)
            });
            Arc::new(rescaled.with_data_type(encoding.clone()))
        }
        _ => cast(
            &digits.unary_opt::<_, Int64Type>(|value| quotient(value, one).try_into().ok()),
            encoding,
        )?,
    })
}

/// Multiplies integers or decimals by `factor`, and makes the products whole. `bias` gives what is
/// added to the size of a product before its fraction is dropped, from the unscaled value of 1.
fn scaled(values: &ArrayRef, ty: &Type, factor: i64, bias: fn(i128) -> i128) -> Result<Int64Array> {
    let (precision, scale) = ty.digits().unwrap_or_default();
    let digits = cast(values, &DataType::Decimal128(precision, scale.cast_signed()))?;
    let one = power_of_ten(scale);
    Ok(digits.as_primitive::<Decimal128Type>().unary_opt(|value| {
        let product = i256::from_i128(value).checked_mul(factor.into())?;
        let product = product.checked_add(i256::from_i128(value.signum() * bias(one)))?;
        product.checked_div(i256::from_i128(one))?.to_i128()?.try_into().ok()
    }))
}

/// Multiplies integers or decimals by `factor`, and rounds half up.
pub(super) fn times(values: &ArrayRef, ty: &Type, factor: i64) -> Result<Int64Array> {
    scaled(values, ty, factor, |one| one / 2)
}

/// Converts seconds to microseconds, and drops any finer fraction.
pub(super) fn micros_of_seconds(seconds: &ArrayRef, ty: &Type) -> Result<Int64Array> {
    if ty.is_floating() {
        return Ok(doubles(seconds)?.unary_opt(|value| truncate(value * 1e6)));
    }
    if ty.is_integral() {
        // Spark takes the first or last timestamp for a whole number beyond them.
        let seconds = cast(seconds, &DataType::Int64)?;
        let seconds = seconds.as_primitive::<Int64Type>();
        return Ok(seconds.unary(|value| value.saturating_mul(MICROS_PER_SECOND)));
    }
    scaled(seconds, ty, MICROS_PER_SECOND, |_| 0)
}
