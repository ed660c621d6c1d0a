//! The `schemaString` format.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::{DataType, Field};
use crate::error::{Cause, Error, Result};

const PRIMITIVES: [(&str, DataType); 14] = [
    ("void", DataType::Void),
    ("boolean", DataType::Boolean),
    ("byte", DataType::Byte),
    ("short", DataType::Short),
    ("integer", DataType::Integer),
    ("long", DataType::Long),
    ("float", DataType::Float),
    ("double", DataType::Double),
    ("string", DataType::String),
    ("binary", DataType::Binary),
    ("date", DataType::Date),
    ("timestamp", DataType::Timestamp),
    ("timestamp_ntz", DataType::TimestampNtz),
    ("variant", DataType::Variant),
];

pub(super) fn parse(text: &str) -> Result<Vec<Field>> {
    let schema: Value = serde_json::from_str(text)
        .map_err(|error| Error::invalid_log(format!("the schema is not JSON ({error})")))?;
    parse_fields(&schema)
}

fn parse_fields(parent: &Value) -> Result<Vec<Field>> {
    let fields = parent["fields"].as_array().ok_or_else(|| malformed(parent))?;
    fields
        .iter()
        .map(|field| {
            Ok(Field {
                name: field["name"].as_str().ok_or_else(|| malformed(field))?.to_owned(),
                data_type: parse_type(&field["type"])?,
                nullable: field["nullable"].as_bool().unwrap_or(true),
                metadata: field["metadata"].as_object().cloned().unwrap_or_default(),
            })
        })
        .collect()
}

fn parse_type(value: &Value) -> Result<DataType> {
    if let Some(name) = value.as_str() {
        let unknown =
            || Cause::Unsupported { action: "reading", what: format!("the type `{name}`") };
        return Ok(primitive(name).ok_or_else(unknown)?);
    }
    let part = |name: &str, type_key: &str, nullable: Option<&str>| -> Result<Box<Field>> {
        let nullable = nullable.is_some_and(|key| value[key].as_bool().unwrap_or(true));
        Ok(Box::new(Field::new(name, parse_type(&value[type_key])?).with_nullable(nullable)))
    };
    match value["type"].as_str() {
        Some("struct") => parse_fields(value).map(DataType::Struct),
        Some("array") => part("element", "elementType", Some("containsNull")).map(DataType::Array),
        Some("map") => Ok(DataType::Map(
            part("key", "keyType", None)?,
            part("value", "valueType", Some("valueContainsNull"))?,
        )),
        // Spark's user-defined types, such as ML vectors, are stored as their SQL type.
        Some("udt") => parse_type(&value["sqlType"]),
        _ => Err(malformed(value)),
    }
}

fn malformed(part: &Value) -> Error {
    Error::invalid_log(format!("the schema is malformed at {part}"))
}

pub(super) fn primitive(name: &str) -> Option<DataType> {
    if let Some((_, data_type)) = PRIMITIVES.iter().find(|(known, _)| *known == name) {
        return Some(data_type.clone());
    }
    match name.strip_suffix(')').and_then(|name| name.split_once('(')) {
        Some(("decimal", numbers)) => {
            let (precision, scale) = numbers.split_once(',')?;
            DataType::decimal(precision.trim().parse().ok()?, scale.trim().parse().ok()?)
        }
        Some(("char" | "varchar", _)) => Some(DataType::String),
        None if name == "decimal" => Some(DataType::Decimal(10, 0)),
        None if name == "null" => Some(DataType::Void),
        _ => None,
    }
}

pub(super) fn primitive_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Decimal(precision, scale) => format!("decimal({precision},{scale})"),
        _ => PRIMITIVES
            .iter()
            .find(|(_, known)| known == data_type)
            .map_or("", |(name, _)| name)
            .to_owned(),
    }
}

pub(super) fn struct_to_json(fields: &[Field]) -> Value {
    let fields = fields.iter().map(|field| {
        json!({
            "name": field.name,
            "type": type_to_json(&field.data_type),
            "nullable": field.nullable,
            "metadata": field.metadata,
        })
    });
    json!({"type": "struct", "fields": fields.collect::<Vec<_>>()})
}

fn type_to_json(data_type: &DataType) -> Value {
    match data_type {
        DataType::Struct(fields) => struct_to_json(fields),
        DataType::Array(element) => json!({
            "type": "array",
            "elementType": type_to_json(&element.data_type),
            "containsNull": element.nullable,
        }),
        DataType::Map(key, value) => json!({
            "type": "map",
            "keyType": type_to_json(&key.data_type),
            "valueType": type_to_json(&value.data_type),
            "valueContainsNull": value.nullable,
        }),
        primitive => primitive_name(primitive).into(),
    }
}

/// As the protocol spells a field.
impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct_to_json(std::slice::from_ref(self))["fields"][0].serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = parse_fields(&json!({"fields": [Value::deserialize(deserializer)?]}));
        fields
            .ok()
            .and_then(|mut fields| fields.pop())
            .ok_or_else(|| serde::de::Error::custom("the field is malformed"))
    }
}
