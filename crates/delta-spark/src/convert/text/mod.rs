//! Formats values as text, for display and for casts to STRING.

mod delimited;
mod json;
pub(crate) mod scalars;

use std::fmt::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, StringArray, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Field, Float32Type, Float64Type,
    Int32Type, Int64Type, IntervalMonthDayNanoType, IntervalUnit, IntervalYearMonthType,
    Time64NanosecondType, TimeUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use delta_error::Result;

pub use delimited::Delimited;
pub use json::to_json;
pub use json::to_json_values;

use crate::types::{IntervalField, Type};
use crate::zones::Zone;

const TIME_FORMAT: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// For display: structs show their field names, and binary values are hexadecimal.
    Display,
    /// Spark's result of `CAST(.. AS STRING)`.
    Cast,
}

/// Formats an array for display. NULL stays NULL, and a variant becomes JSON.
///
/// # Errors
///
/// Fails if a value cannot be formatted, such as a malformed variant.
pub fn to_text(values: &ArrayRef, field: &Field) -> Result<StringArray> {
    Ok(format(values, field, crate::types::recorded_type(field).as_ref(), Style::Display)?)
}

/// Like [`to_text`], for values of the type `ty`, which says what fields an interval has.
///
/// # Errors
///
/// Fails if a value cannot be formatted, such as a malformed variant.
pub fn format_as(values: &ArrayRef, ty: &Type) -> Result<StringArray> {
    Ok(format(values, &Field::new("", values.data_type().clone(), true), Some(ty), Style::Display)?)
}

/// Evaluates `CAST(values AS STRING)` for values of the type `ty`.
pub(crate) fn to_strings(values: &ArrayRef, ty: &Type) -> Result<StringArray> {
    Ok(format(values, &Field::new("", values.data_type().clone(), true), Some(ty), Style::Cast)?)
}

/// Reads bytes as a string. Spark keeps invalid bytes in one, which Arrow cannot, and replacing them
/// would make different values equal.
fn as_utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        delta_error::Error::new(
            delta_error::ErrorClass::InvalidUtf8String,
            "a BINARY value is not valid UTF-8, so it cannot be a STRING. Use make_valid_utf8, try_validate_utf8, hex or base64",
        )
    })
}

/// Returns the type of a nested type's child at `index`.
fn child_type(ty: Option<&Type>, index: usize) -> Option<&Type> {
    match ty? {
        Type::Array(element) => Some(element),
        Type::Map(key, value) => Some(if index == 0 { key } else { value }),
        Type::Struct(fields) => fields.get(index).map(|field| &field.ty),
        _ => None,
    }
}

/// Returns whether a field holds VARIANT values, judging by its struct type or its extension type.
pub fn is_variant(field: &Field) -> bool {
    crate::convert::variant::is_variant(field.data_type())
        || (field.extension_type_name().is_some()
            && delta_log::Field::from_arrow(field)
                .is_ok_and(|field| *field.data_type() == delta_log::DataType::Variant))
}

fn format(
    values: &ArrayRef,
    field: &Field,
    ty: Option<&Type>,
    style: Style,
) -> Result<StringArray, ArrowError> {
    if is_variant(field) {
        return crate::convert::variant::to_json(values, Zone::UTC);
    }
    let null = if style == Style::Cast { "null" } else { "NULL" };
    let item = |texts: &StringArray, index| match texts.is_valid(index).then(|| texts.value(index))
    {
        Some("NULL") if style == Style::Display => "'NULL'".to_owned(),
        text => text.unwrap_or(null).to_owned(),
    };
    let each = |text: &dyn Fn(usize) -> String| {
        (0..values.len()).map(|row| values.is_valid(row).then(|| text(row))).collect()
    };
    let range = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    Ok(match values.data_type() {
        DataType::Null => StringArray::new_null(values.len()),
        DataType::Binary if style == Style::Cast => values
            .as_binary::<i32>()
            .iter()
            .map(|bytes| bytes.map(as_utf8).transpose())
            .collect::<Result<_>>()?,
        DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
            format(&cast(values, &DataType::List(Arc::clone(element)))?, field, ty, style)?
        }
        DataType::List(element) => {
            let list = values.as_list::<i32>();
            let texts = format(list.values(), element, child_type(ty, 0), style)?;
            each(&|row| {
                enclose('[', range(list.value_offsets(), row).map(|index| item(&texts, index)), ']')
            })
        }
        DataType::Map(..) => {
            let map = values.as_map();
            let (key, value) = map.entries_fields();
            let keys = format(map.keys(), key, child_type(ty, 0), style)?;
            let items = format(map.values(), value, child_type(ty, 1), style)?;
            let entry = |index| format!("{} -> {}", item(&keys, index), item(&items, index));
            each(&|row| enclose('{', range(map.value_offsets(), row).map(entry), '}'))
        }
        DataType::Struct(fields) => {
            let columns = values.as_struct().columns().iter().zip(fields).enumerate();
            let columns = columns
                .map(|(index, (column, field))| {
                    Ok((field.name(), format(column, field, child_type(ty, index), style)?))
                })
                .collect::<Result<Vec<_>, ArrowError>>()?;
            let member = |(name, texts): &(_, StringArray), row| match style {
                Style::Display => format!("{name}: {}", item(texts, row)),
                Style::Cast => item(texts, row),
            };
            each(&|row| enclose('{', columns.iter().map(|column| member(column, row)), '}'))
        }
        _ => primitives(values, ty)?,
    })
}

fn enclose(open: char, parts: impl Iterator<Item = String>, close: char) -> String {
    format!("{open}{}{close}", parts.collect::<Vec<_>>().join(", "))
}

fn primitives(values: &ArrayRef, ty: Option<&Type>) -> Result<StringArray, ArrowError> {
    let fields = |default| match ty {
        Some(Type::YearMonth(first, last) | Type::DayTime(first, last)) => (*first, *last),
        _ => default,
    };
    match values.data_type() {
        DataType::Int32 => write_each::<Int32Type>(values, scalars::integer),
        DataType::Int64 => write_each::<Int64Type>(values, scalars::integer),
        DataType::Float32 => write_each::<Float32Type>(values, scalars::write_float),
        DataType::Float64 => write_each::<Float64Type>(values, scalars::write_float),
        DataType::Decimal128(_, scale @ 0..) => {
            write_each::<Decimal128Type>(values, |out, digits| {
                scalars::decimal(out, digits, scale.unsigned_abs())
            })
        }
        DataType::Date32 => write_each::<Date32Type>(values, scalars::date),
        DataType::Time64(TimeUnit::Nanosecond) => {
            write_each::<Time64NanosecondType>(values, scalars::time)
        }
        timestamps @ DataType::Timestamp(TimeUnit::Microsecond, _) => {
            let zone = Zone::of(timestamps)?;
            write_each::<TimestampMicrosecondType>(values, |out, instant| {
                let (day, micros) = zone.day_and_time(instant);
                scalars::date(out, day)?;
                out.write_char(' ')?;
                scalars::time(out, micros * 1000)
            })
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            let (first, last) = fields((IntervalField::Year, IntervalField::Month));
            write_each::<IntervalYearMonthType>(values, |out, months| {
                scalars::ansi_interval(out, months.into(), first, last)
            })
        }
        DataType::Duration(TimeUnit::Microsecond) => {
            let (first, last) = fields((IntervalField::Day, IntervalField::Second));
            write_each::<DurationMicrosecondType>(values, |out, micros| {
                scalars::ansi_interval(out, micros, first, last)
            })
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            write_each::<IntervalMonthDayNanoType>(values, scalars::calendar_interval)
        }
        _ => as_arrow_does(values),
    }
}

fn write_each<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    write: impl Fn(&mut StringBuilder, T::Native) -> fmt::Result,
) -> Result<StringArray, ArrowError> {
    let mut texts = StringBuilder::with_capacity(values.len(), 12 * values.len());
    for value in values.as_primitive::<T>() {
        if let Some(value) = value {
            write(&mut texts, value)
                .map_err(|_| ArrowError::CastError(format!("{value:?} is out of range")))?;
        }
        texts.append_option(value.map(|_| ""));
    }
    Ok(texts.finish())
}

fn as_arrow_does(values: &ArrayRef) -> Result<StringArray, ArrowError> {
    let options = FormatOptions::new()
        .with_timestamp_format(TIME_FORMAT)
        .with_timestamp_tz_format(TIME_FORMAT);
    let formatter = ArrayFormatter::try_new(values, &options)?;
    let is_time = matches!(values.data_type(), DataType::Timestamp(..));
    let nulls = values.logical_nulls();
    let mut texts = StringBuilder::new();
    let mut text = String::new();
    for row in 0..values.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
            continue;
        }
        text.clear();
        formatter.value(row).write(&mut text)?;
        texts.append_value(if is_time && text.contains('.') {
            text.trim_end_matches('0')
        } else {
            &text
        });
    }
    Ok(texts.finish())
}
