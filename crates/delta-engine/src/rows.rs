//! Builds the small result sets of DESCRIBE and SHOW.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::json::ReaderBuilder;
use delta_error::Result;
use delta_log::{DataType, Field};
use delta_syntax::parse_columns;
use serde_json::Value;

/// Builds a record batch from JSON rows. `columns` is a field list such as `a INT, b STRING`. Each
/// row is an array of values by position, or an object of values by name. Timestamps are given in
/// milliseconds since the Unix epoch.
pub(crate) fn table(
    columns: &str,
    rows: impl IntoIterator<Item = Value>,
    time_zone: &str,
) -> Result<RecordBatch> {
    let row_type = DataType::Struct(parse_columns(columns)?);
    let fields: Vec<_> =
        row_type.children().iter().map(|field| field.to_arrow(time_zone)).collect();
    let rows: Vec<_> = rows.into_iter().map(|row| coerce_json(&row, &row_type)).collect();
    let schema = Arc::new(Schema::new(fields));
    let mut decoder =
        ReaderBuilder::new(Arc::clone(&schema)).with_batch_size(rows.len() + 1).build_decoder()?;
    decoder.serialize(&rows)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}

/// Coerces a JSON value to `data_type`, because other writers put arbitrary JSON into `commitInfo`.
/// A value of the wrong type becomes text in a string column, and NULL in any other.
fn coerce_json(value: &Value, data_type: &DataType) -> Value {
    let member = |index: usize, field: &Field| {
        if value.is_array() { &value[index] } else { &value[field.name()] }
    };
    match (data_type, value) {
        (_, Value::Null) => Value::Null,
        (DataType::String, Value::String(_))
        | (DataType::Boolean, Value::Bool(_))
        | (DataType::Double, Value::Number(_))
        | (DataType::Decimal(..), Value::String(_)) => value.clone(),
        (DataType::String, _) => value.to_string().into(),
        (DataType::Integer, _) => {
            value.as_i64().and_then(|number| i32::try_from(number).ok()).into()
        }
        (DataType::Long, _) => value.as_i64().into(),
        (DataType::Timestamp, _) => {
            value.as_i64().and_then(|millis| millis.checked_mul(1_000)).into()
        }
        (DataType::Array(element), Value::Array(items)) => {
            items.iter().map(|item| coerce_json(item, element.data_type())).collect()
        }
        (DataType::Map(_, item), Value::Object(entries)) => {
            entries.iter().map(|(key, value)| (key, coerce_json(value, item.data_type()))).collect()
        }
        (DataType::Struct(fields), Value::Array(_) | Value::Object(_)) => fields
            .iter()
            .enumerate()
            .map(|(index, field)| {
                (field.name(), coerce_json(member(index, field), field.data_type()))
            })
            .collect(),
        _ => Value::Null,
    }
}
