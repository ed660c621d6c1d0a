//! Rows as JSON.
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

/// Each row as one JSON object. Decimals keep all digits, NaN and infinity are strings, times are
/// ISO 8601, bytes are base64, and the keys of maps are strings.
pub fn to_json(batch: &RecordBatch) -> Result<Vec<String>> {
    let rows: ArrayRef = Arc::new(StructArray::from(batch.clone()));
    to_json_values(&rows, &Field::new("", rows.data_type().clone(), true))
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// The text of each value, before any quotes.
pub(crate) fn json_contents(values: &ArrayRef, field: &Field) -> Result<StringArray> {
    if !values.data_type().is_binary() {
        return to_text(values, field);
    }
    let bytes = arrow::compute::cast(values, &DataType::Binary)?;
    Ok(bytes.as_binary::<i32>().iter().map(|bytes| Some(BASE64_STANDARD.encode(bytes?))).collect())
}

/// The JSON text of each value.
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
            let (keys, items) =
                (json_contents(map.keys(), key)?, to_json_values(map.values(), value)?);
            each(&|row| {
                object(
                    range(map.value_offsets(), row)
                        .map(|entry| format!("{}:{}", quoted(keys.value(entry)), items[entry]))
                        .collect(),
                )
            })
        }
        DataType::Timestamp(..) => {
            // ISO 8601, with the offset of an instant.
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

/// The same, with NULL in place of `null` for a value that is NULL as a whole.
pub(crate) fn to_json_or_null(values: &ArrayRef, field: &Field) -> Result<StringArray> {
    let (texts, nulls) = (to_json_values(values, field)?, values.logical_nulls());
    Ok(texts
        .iter()
        .enumerate()
        .map(|(row, text)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(text))
        .collect())
}
