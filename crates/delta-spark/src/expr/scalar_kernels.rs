//! Scalar functions that neither DataFusion nor its Spark crate computes as Spark does.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringArray};
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};
use datafusion::error::Result;

fn doubles(values: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(values, &DataType::Float64)?.as_primitive().clone())
}

/// Computes square roots. A negative number gives NaN as in Spark, where DataFusion fails.
pub(crate) fn square_root(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(doubles(values)?.unary::<_, Float64Type>(f64::sqrt)))
}

/// Raises each base to its exponent. Zero to a negative power gives infinity as in Spark, where
/// DataFusion fails.
pub(crate) fn power(bases: &ArrayRef, exponents: &ArrayRef) -> Result<ArrayRef> {
    // For 1 or -1 to the power of NaN or infinity, Java returns NaN, where `powf` can return 1.
    let power = |base: f64, exponent: f64| {
        if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) }
    };
    Ok(Arc::new(binary::<_, _, _, Float64Type>(&doubles(bases)?, &doubles(exponents)?, power)?))
}

/// Flips all bits but the sign of a negative float, so that floats sort correctly as signed
/// integers. The function is its own inverse.
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

pub(crate) fn to_order_key(floats: &ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(
        doubles(floats)?.unary::<_, Int64Type>(|value| flip(value.to_bits().cast_signed())),
    ))
}

pub(crate) fn from_order_key(keys: &ArrayRef) -> ArrayRef {
    Arc::new(
        keys.as_primitive::<Int64Type>()
            .unary::<_, Float64Type>(|key| f64::from_bits(flip(key).cast_unsigned())),
    )
}

/// Rounds floats half up by their decimal representation rather than their binary value, so that
/// 1.005 becomes 1.01.
pub(crate) fn round(values: &ArrayRef, places: &ArrayRef) -> Result<ArrayRef> {
    let shifted = |digits: &str, places: i64| {
        format!("{digits}e{places}").parse::<f64>().ok().filter(|value| value.is_finite())
    };
    let texts = cast(values, &DataType::Utf8)?;
    let places = cast(places, &DataType::Int32)?;
    let rounded = texts.as_string::<i32>().iter().zip(places.as_primitive::<Int32Type>()).map(
        |(text, places)| {
            let value = text?.parse::<f64>().ok()?;
            let places = i64::from(places?);
            let whole = shifted(&value.to_string(), places).map(f64::round);
            // Adding zero turns -0.0 into 0.0.
            Some(
                whole.and_then(|whole| shifted(&whole.to_string(), -places)).unwrap_or(value) + 0.0,
            )
        },
    );
    Ok(cast(&rounded.collect::<Float64Array>(), values.data_type())?)
}

/// Capitalizes each word and lowercases the rest of it. Only a space starts a new word.
pub(crate) fn initcap(texts: &ArrayRef) -> Result<ArrayRef> {
    let capitalized = |word: &str| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        // A letter's upper case can be several letters. Only the first stays a capital: `ß` becomes
        // `Ss`.
        let upper = first.to_uppercase();
        let (capital, more) = upper.split_at(upper.ceil_char_boundary(1));
        [capital, &more.to_lowercase(), &rest.to_lowercase()].concat()
    };
    let texts = cast(texts, &DataType::Utf8)?;
    let changed = texts
        .as_string::<i32>()
        .iter()
        .map(|text| Some(text?.split(' ').map(capitalized).collect::<Vec<_>>().join(" ")));
    Ok(Arc::new(changed.collect::<StringArray>()))
}
