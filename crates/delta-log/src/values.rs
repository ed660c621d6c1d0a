//! Converts between Arrow values and the text of partition values and statistics.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array,
    PrimitiveArray, StringViewArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType as Arrow, Date32Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, NaiveDateTime, Utc};

use crate::error::{Error, Result};
use crate::schema::DataType;

/// How to parse a decimal that has more fractional digits than its type's scale.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    Down,
    Up,
    Refuse,
}

/// Parses strings into an array of `data_type`. A string that cannot be parsed becomes NULL, and a
/// timestamp without a zone is read as UTC.
pub(crate) fn parse_column<T: AsRef<str>>(
    texts: impl Iterator<Item = Option<T>>,
    data_type: &DataType,
    rounding: Rounding,
) -> ArrayRef {
    fn numbers<P: ArrowPrimitiveType, T: AsRef<str>>(
        texts: impl Iterator<Item = Option<T>>,
    ) -> ArrayRef
    where
        P::Native: std::str::FromStr,
    {
        Arc::new(
            texts
                .map(|text| text?.as_ref().parse::<P::Native>().ok())
                .collect::<PrimitiveArray<P>>(),
        )
    }
    let arrow_type = data_type.to_arrow("UTC");
    match data_type {
        DataType::Byte => numbers::<Int8Type, _>(texts),
        DataType::Short => numbers::<Int16Type, _>(texts),
        DataType::Integer => numbers::<Int32Type, _>(texts),
        DataType::Long => numbers::<Int64Type, _>(texts),
        DataType::Float => numbers::<Float32Type, _>(texts),
        DataType::Double => numbers::<Float64Type, _>(texts),
        DataType::Boolean => Arc::new(
            texts
                .map(|text| text?.as_ref().to_ascii_lowercase().parse::<bool>().ok())
                .collect::<BooleanArray>(),
        ),
        DataType::Decimal(precision, scale) => {
            let fits = |value: &i128| value.unsigned_abs() < 10_u128.pow((*precision).into());
            let values =
                texts.map(|text| parse_decimal(text?.as_ref(), *scale, rounding).filter(fits));
            Arc::new(values.collect::<Decimal128Array>().with_data_type(arrow_type))
        }
        DataType::String => Arc::new(texts.collect::<StringViewArray>()),
        DataType::Binary => Arc::new(
            texts.map(|text| Some(text?.as_ref().as_bytes().to_vec())).collect::<BinaryArray>(),
        ),
        DataType::Date => {
            Arc::new(texts.map(|text| Date32Type::parse(text?.as_ref())).collect::<Date32Array>())
        }
        DataType::Timestamp | DataType::TimestampNtz => {
            let values = texts.map(|text| parse_timestamp(text?.as_ref()));
            Arc::new(values.collect::<TimestampMicrosecondArray>().with_data_type(arrow_type))
        }
        _ => new_null_array(&arrow_type, texts.count()),
    }
}

pub(crate) fn parse_timestamp(text: &str) -> Option<i64> {
    if let Ok(time) = string_to_datetime(&Utc, text) {
        return Some(time.timestamp_micros());
    }
    // Fall back to chrono for years outside of 0000 to 9999, whose sign Arrow's parser rejects.
    let text = text.trim_end_matches('Z').replacen('T', " ", 1);
    Some(
        NaiveDateTime::parse_from_str(&text, "%Y-%m-%d %H:%M:%S%.f")
            .ok()?
            .and_utc()
            .timestamp_micros(),
    )
}

/// Parses a number such as `-1.50` or `1.2e+19` into an unscaled decimal value, without passing
/// through a float.
fn parse_decimal(text: &str, scale: u8, rounding: Rounding) -> Option<i128> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let negative = mantissa.starts_with('-');
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut places_left = i64::try_from(whole.len()).ok()? + i64::from(exponent) + i64::from(scale);
    let mut value = 0_i128;
    let mut inexact = false;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = digit.to_digit(10)?;
        if places_left > 0 {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
            places_left -= 1;
        } else {
            inexact |= digit != 0;
        }
    }
    if value != 0 && places_left > 0 {
        value = value.checked_mul(10_i128.checked_pow(u32::try_from(places_left).ok()?)?)?;
    }
    match (inexact, rounding, negative) {
        (true, Rounding::Refuse, _) => return None,
        (true, Rounding::Up, false) | (true, Rounding::Down, true) => {
            value = value.checked_add(1)?
        }
        _ => {}
    }
    Some(if negative { -value } else { value })
}

/// Formats the value at `row` as it is logged in `partitionValues`. NULL and the empty string give
/// `None`.
///
/// # Errors
///
/// Fails for a date or timestamp that is out of range, or for binary data that is not UTF-8.
pub fn format_partition_value(
    column: &str,
    values: &dyn Array,
    row: usize,
) -> Result<Option<String>> {
    if values.is_null(row) {
        return Ok(None);
    }
    let invalid = |problem: &str| {
        Error::invalid_input(format!("the partition column `{column}` cannot hold {problem}"))
            .about(column)
    };
    let text = match values.data_type() {
        Arrow::Timestamp(_, zone) => {
            let micros =
                values.as_primitive_opt::<TimestampMicrosecondType>().map(|times| times.value(row));
            let time = micros
                .and_then(DateTime::from_timestamp_micros)
                .ok_or_else(|| invalid("a time this far from today"))?;
            time.format(if zone.is_some() {
                "%Y-%m-%dT%H:%M:%S%.6fZ"
            } else {
                "%Y-%m-%d %H:%M:%S%.6f"
            })
            .to_string()
        }
        Arrow::Date32 => {
            let date = values.as_primitive::<Date32Type>().value_as_date(row);
            date.ok_or_else(|| invalid("a date this far from today"))?.to_string()
        }
        Arrow::Binary => String::from_utf8(values.as_binary::<i32>().value(row).to_vec())
            .map_err(|_| invalid("bytes that are not UTF-8. Partition by their hex() instead"))?,
        Arrow::Float32 | Arrow::Float64 => array_value_to_string(values, row)
            .map_err(|error| invalid(&error.to_string()))?
            .replace("inf", "Infinity"),
        _ => array_value_to_string(values, row).map_err(|error| invalid(&error.to_string()))?,
    };
    Ok(Some(text).filter(|text| !text.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_exact_and_round_outwards() {
        for (text, scale, down, up) in [
            ("9007199254740993", 0, 9_007_199_254_740_993, 9_007_199_254_740_993),
            ("-0.50", 2, -50, -50),
            ("1.2e+19", 1, 120_000_000_000_000_000_000, 120_000_000_000_000_000_000),
            ("0.30000000000000004", 2, 30, 31),
            ("-1E-7", 2, -1, 0),
            ("0E-18", 18, 0, 0),
        ] {
            assert_eq!(parse_decimal(text, scale, Rounding::Down), Some(down), "{text}");
            assert_eq!(parse_decimal(text, scale, Rounding::Up), Some(up), "{text}");
        }
        for text in ["", "-", "NaN", "1e", "1e999", "0.001"] {
            assert_eq!(parse_decimal(text, 2, Rounding::Refuse), None, "{text}");
        }
    }

    #[test]
    fn partition_timestamps_survive_the_log() {
        let micros = [-500_000, 0, 253_402_300_800_000_000];
        let times = TimestampMicrosecondArray::from(micros.to_vec()).with_timezone("UTC");
        let texts: Vec<_> =
            (0..3).map(|row| format_partition_value("p", &times, row).unwrap()).collect();
        assert_eq!(texts[0].as_deref(), Some("1969-12-31T23:59:59.500000Z"));
        let parsed = parse_column(texts.into_iter(), &DataType::Timestamp, Rounding::Refuse);
        assert_eq!(parsed.as_primitive::<TimestampMicrosecondType>(), &times);
    }
}
