//! Formats rows and values as JSON.
//!
//! Arrow's writer is not used: it turns NaN and infinity into null, and refuses maps whose keys
//! are not strings.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{DataType, Field};
use base64::prelude::{BASE64_STANDARD, Engine};
use delta_error::Result;
use serde_json::Value;

use super::{is_variant, to_text};

/// Formats each row of a batch as one JSON object.
///
/// Decimals keep all their digits, NaN and infinity are strings, timestamps are ISO 8601, binary
/// values are base64, and map keys are strings.
///
/// # Errors
///
/// Fails if a value cannot be formatted, such as a malformed variant.
pub fn to_json(batch: &RecordBatch) -> Result<Vec<String>> {
    let rows: ArrayRef = Arc::new(StructArray::from(batch.clone()));
    to_json_values(&rows, &Field::new("", rows.data_type().clone(), true))
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Returns each value's text before JSON quoting: base64 for binary values, and [`to_text`] for
/// others.
fn json_contents(values: &ArrayRef, field: &Field) -> Result<StringArray> {
    if !values.data_type().is_binary() {
        return to_text(values, field);
    }
    let bytes = arrow::compute::cast(values, &DataType::Binary)?;
    Ok(bytes.as_binary::<i32>().iter().map(|bytes| Some(BASE64_STANDARD.encode(bytes?))).collect())
}

/// Formats each value of an array as JSON, by the rules of [`to_json`]. NULL becomes `null`.
///
/// # Errors
///
/// Fails if a value cannot be formatted, such as a malformed variant.
pub fn to_json_values(values: &ArrayRef, field: &Field) -> Result<Vec<String>> {
    let each = |json: &dyn Fn(usize) -> String| {
        (0..values.len())
            .map(|row| if values.is_null(row) { "null".to_owned() } else { json(row) })
            .collect()
    };
    let range = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    let object = |members: Vec<String>| format!("{{{}}}", members.join(","));
    Ok(match values.data_type() {
        DataType::Struct(fields) if !is_variant(field) => {
            let columns = values.as_struct().columns().iter().zip(fields);
            let columns = columns
                .map(|(column, field)| Ok((quoted(field.name()), to_json_values(column, field)?)))
                .collect::<Result<Vec<_>>>()?;
            each(&|row| {
                object(
                    columns
                        .iter()
                        .map(|(name, values)| format!("{name}:{}", values[row]))
                        .collect(),
                )
            })
        }
        DataType::List(element) => {
            let list = values.as_list::<i32>();
            let elements = to_json_values(list.values(), element)?;
            each(&|row| format!("[{}]", elements[range(list.value_offsets(), row)].join(",")))
        }
        DataType::Map(..) => {
            let map = values.as_map();
            let (key, value) = map.entries_fields();
            let keys = json_contents(map.keys(), key)?;
            let items = to_json_values(map.values(), value)?;
            each(&|row| {
                object(
                    range(map.value_offsets(), row)
                        .map(|entry| format!("{}:{}", quoted(keys.value(entry)), items[entry]))
                        .collect(),
                )
            })
        }
        DataType::Timestamp(..) => {
            // Arrow writes ISO 8601, and includes the UTC offset if the type has a time zone.
            let texts = arrow::compute::cast(values, &DataType::Utf8)?;
            each(&|row| quoted(texts.as_string::<i32>().value(row)))
        }
        data_type => {
            let is_bare = |text: &str| {
                is_variant(field)
                    || *data_type == DataType::Boolean
                    || (data_type.is_numeric()
                        && text.ends_with(|last: char| last.is_ascii_digit()))
            };
            let texts = json_contents(values, field)?;
            texts
                .iter()
                .map(|text| {
                    text.map_or_else(
                        || "null".to_owned(),
                        |text| if is_bare(text) { text.to_owned() } else { quoted(text) },
                    )
                })
                .collect()
        }
    })
}
