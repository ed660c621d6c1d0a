//! Formats values as text, for display and for casts to STRING.

mod delimited;
mod json;

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use delta_error::Result;

pub use delimited::Delimited;
pub use json::to_json;
pub use json::to_json_values;
pub(crate) use json::{json_contents, to_json_or_null};

const TIME_FORMAT: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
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
    Ok(format(values, field, Style::Display)?)
}

/// Returns whether a field holds VARIANT values, judging by its struct type or its extension type.
pub fn is_variant(field: &Field) -> bool {
    crate::convert::variant::is_variant(field.data_type())
        || (field.extension_type_name().is_some()
            && delta_log::Field::from_arrow(field)
                .is_ok_and(|field| *field.data_type() == delta_log::DataType::Variant))
}

pub(crate) fn format(
    values: &ArrayRef,
    field: &Field,
    style: Style,
) -> Result<StringArray, ArrowError> {
    if is_variant(field) {
        return crate::convert::variant::to_json(values);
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
        DataType::Float32 => {
            values.as_primitive::<Float32Type>().iter().map(|value| value.map(float)).collect()
        }
        DataType::Float64 => {
            values.as_primitive::<Float64Type>().iter().map(|value| value.map(float)).collect()
        }
        DataType::Binary if style == Style::Cast => values
            .as_binary::<i32>()
            .iter()
            .map(|bytes| bytes.map(String::from_utf8_lossy))
            .collect(),
        DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
            format(&cast(values, &DataType::List(Arc::clone(element)))?, field, style)?
        }
        DataType::List(element) => {
            let list = values.as_list::<i32>();
            let texts = format(list.values(), element, style)?;
            each(&|row| {
                enclose('[', range(list.value_offsets(), row).map(|index| item(&texts, index)), ']')
            })
        }
        DataType::Map(..) => {
            let map = values.as_map();
            let (key, value) = map.entries_fields();
            let keys = format(map.keys(), key, style)?;
            let items = format(map.values(), value, style)?;
            let entry = |index| format!("{} -> {}", item(&keys, index), item(&items, index));
            each(&|row| enclose('{', range(map.value_offsets(), row).map(entry), '}'))
        }
        DataType::Struct(fields) => {
            let columns = values.as_struct().columns().iter().zip(fields);
            let columns = columns
                .map(|(column, field)| Ok((field.name(), format(column, field, style)?)))
                .collect::<Result<Vec<_>, ArrowError>>()?;
            let member = |(name, texts): &(_, StringArray), row| match style {
                Style::Display => format!("{name}: {}", item(texts, row)),
                Style::Cast => item(texts, row),
            };
            each(&|row| enclose('{', columns.iter().map(|column| member(column, row)), '}'))
        }
        _ => primitives(values)?,
    })
}

fn enclose(open: char, parts: impl Iterator<Item = String>, close: char) -> String {
    format!("{open}{}{close}", parts.collect::<Vec<_>>().join(", "))
}

fn primitives(values: &ArrayRef) -> Result<StringArray, ArrowError> {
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

/// Formats a float as Java does: `1.0`, `1.0E10`, `Infinity`.
fn float<T: Into<f64> + Copy + std::fmt::Debug + std::fmt::UpperExp>(value: T) -> String {
    let size = value.into().abs();
    let mut text = String::new();
    if size.is_infinite() {
        text.push_str(if value.into() < 0.0 { "-Infinity" } else { "Infinity" });
    } else if size == 0.0 || size.is_nan() || (1e-3..1e7).contains(&size) {
        let _ = write!(text, "{value:?}");
    } else {
        let _ = write!(text, "{value:E}");
        if !text.contains('.') {
            text = text.replace('E', ".0E");
        }
    }
    text
}
