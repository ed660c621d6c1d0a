//! Converts single values to the forms that manifests use for partition values and bounds.

use apache_avro::types::Value;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType as Arrow, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType,
};
use serde_json::{Value as Json, json};

use crate::schema::DataType;

/// The fewest bytes that hold every decimal of a precision.
fn decimal_size(precision: u8) -> usize {
    (1..16).find(|bytes| 10_u128.pow(precision.into()) <= 1 << (8 * bytes - 1)).unwrap_or(16)
}

/// Returns the Avro type of a partition field. `id` makes the name of a decimal type unique.
pub(super) fn avro_type(data_type: &DataType, id: i64) -> Json {
    match data_type {
        DataType::Boolean => json!("boolean"),
        DataType::Byte | DataType::Short | DataType::Integer => json!("int"),
        DataType::Long => json!("long"),
        DataType::Float => json!("float"),
        DataType::Double => json!("double"),
        DataType::Date => json!({"type": "int", "logicalType": "date"}),
        DataType::Timestamp | DataType::TimestampNtz => {
            json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": *data_type == DataType::Timestamp})
        }
        DataType::Decimal(precision, scale) => json!({
            "type": "fixed", "name": format!("decimal_{id}"), "size": decimal_size(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        DataType::Binary => json!("bytes"),
        _ => json!("string"),
    }
}

/// Returns the value at `row` as an Avro value, or `None` for NULL or an unsupported type.
pub(super) fn at(values: &ArrayRef, row: usize) -> Option<Value> {
    Some(match values.data_type() {
        _ if values.is_null(row) => return None,
        Arrow::Boolean => Value::Boolean(values.as_boolean().value(row)),
        Arrow::Int8 => Value::Int(values.as_primitive::<Int8Type>().value(row).into()),
        Arrow::Int16 => Value::Int(values.as_primitive::<Int16Type>().value(row).into()),
        Arrow::Int32 => Value::Int(values.as_primitive::<Int32Type>().value(row)),
        Arrow::Date32 => Value::Int(values.as_primitive::<Date32Type>().value(row)),
        Arrow::Int64 => Value::Long(values.as_primitive::<Int64Type>().value(row)),
        Arrow::Timestamp(..) => {
            Value::Long(values.as_primitive_opt::<TimestampMicrosecondType>()?.value(row))
        }
        Arrow::Float32 => Value::Float(values.as_primitive::<Float32Type>().value(row)),
        Arrow::Float64 => Value::Double(values.as_primitive::<Float64Type>().value(row)),
        Arrow::Decimal128(precision, _) => {
            let bytes = values.as_primitive::<Decimal128Type>().value(row).to_be_bytes();
            let size = decimal_size(*precision);
            Value::Fixed(size, bytes[16 - size..].to_vec())
        }
        Arrow::Utf8View => Value::String(values.as_string_view().value(row).to_owned()),
        Arrow::Binary => Value::Bytes(values.as_binary::<i32>().value(row).to_vec()),
        _ => return None,
    })
}

pub(super) fn is_nan(value: &Value) -> bool {
    matches!(value, Value::Float(number) if number.is_nan())
        || matches!(value, Value::Double(number) if number.is_nan())
}

/// Encodes a lower or upper bound in Iceberg's binary form. A zero gets the sign that widens the
/// bound, because Iceberg orders -0.0 before 0.0 and the Delta log does not.
pub(super) fn bound(value: Value, is_upper: bool) -> Option<Value> {
    let zero = if is_upper { 0.0 } else { -0.0 };
    Some(Value::Bytes(match value {
        _ if is_nan(&value) => return None,
        Value::Boolean(truth) => vec![truth.into()],
        Value::Int(number) => number.to_le_bytes().into(),
        Value::Long(number) => number.to_le_bytes().into(),
        Value::Float(number) => {
            if number == 0.0 { zero as f32 } else { number }.to_le_bytes().into()
        }
        Value::Double(number) => if number == 0.0 { zero } else { number }.to_le_bytes().into(),
        Value::Fixed(_, bytes) => {
            let only_repeats_sign =
                |pair: &&[u8]| matches!(pair, [0, 0..=0x7f] | [0xff, 0x80..=0xff]);
            bytes[bytes.windows(2).take_while(only_repeats_sign).count()..].to_vec()
        }
        Value::String(text) => text.into(),
        Value::Bytes(bytes) => bytes,
        _ => return None,
    }))
}

/// Turns a string maximum, which the log may have truncated, into a string above all strings with
/// that prefix. Values of other types are unchanged.
pub(super) fn above_prefix(value: Value) -> Option<Value> {
    let Value::String(mut text) = value else { return Some(value) };
    loop {
        if let Some(next) = (text.pop()?..=char::MAX).nth(1) {
            text.push(next);
            return Some(Value::String(text));
        }
    }
}
