//! Parses and serializes the JSON in the `schemaString` of a table's metadata.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::{DataType, Field};
use crate::error::{Access, Cause, Error, Result};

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

const FIELD_KEYS: [&str; 4] = ["name", "type", "nullable", "metadata"];
const TYPE_KEYS: [&str; 7] =
    ["type", "fields", "elementType", "containsNull", "keyType", "valueType", "valueContainsNull"];

/// The parts of a field's JSON that do not affect reading, but must survive a schema change.
#[derive(Debug)]
pub(super) struct ExtraJson {
    field_keys: Map<String, Value>,
    type_keys: Map<String, Value>,
    /// The logged JSON of a user-defined type or a non-canonical type name, and the type that it
    /// was parsed as.
    alias: Option<(Value, DataType)>,
}

fn unknown_keys(object: &Value, known: &[&str]) -> Map<String, Value> {
    let members = object.as_object().into_iter().flatten();
    let unknown = members.filter(|(key, _)| !known.contains(&key.as_str()));
    unknown.map(|(key, value)| (key.clone(), value.clone())).collect()
}

impl Field {
    /// Creates a nullable field whose type is parsed from `logged`, the type's JSON in the log.
    fn of_json(name: &str, logged: &Value, field_keys: Map<String, Value>) -> Result<Self> {
        let data_type = parse_type(logged)?;
        let is_alias = logged["type"] == "udt"
            || logged.as_str().is_some_and(|name| name != primitive_name(&data_type));
        let alias = is_alias.then(|| (logged.clone(), data_type.clone()));
        let type_keys = if is_alias { Map::new() } else { unknown_keys(logged, &TYPE_KEYS) };
        let has_extra_json = is_alias || !field_keys.is_empty() || !type_keys.is_empty();
        let extra_json =
            has_extra_json.then(|| Arc::new(ExtraJson { field_keys, type_keys, alias }));
        Ok(Self { extra_json, ..Self::new(name, data_type) })
    }

    fn alias(&self) -> Option<&(Value, DataType)> {
        self.extra_json.as_ref()?.alias.as_ref()
    }

    /// Returns whether the field has one of Spark's user-defined types, such as an ML vector.
    pub(crate) fn is_user_defined(&self) -> bool {
        self.alias().is_some_and(|(logged, _)| logged.is_object())
    }

    /// Returns false if the field was logged with a user-defined type and its type has since been
    /// changed.
    pub(crate) fn keeps_user_defined_type(&self) -> bool {
        self.alias().is_none_or(|(logged, read)| !logged.is_object() || *read == self.data_type)
    }

    fn type_to_json(&self) -> Value {
        if let Some((logged, _)) = self.alias().filter(|(_, read)| *read == self.data_type) {
            return logged.clone();
        }
        let keys = self.extra_json.as_ref().map(|extra_json| &extra_json.type_keys);
        with_keys(type_to_json(&self.data_type), keys)
    }
}

fn with_keys(mut value: Value, keys: Option<&Map<String, Value>>) -> Value {
    if let Some((object, keys)) = value.as_object_mut().zip(keys) {
        object.extend(keys.clone());
    }
    value
}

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
            let name = field["name"].as_str().ok_or_else(|| malformed(field))?;
            Ok(Field {
                nullable: field["nullable"].as_bool().unwrap_or(true),
                metadata: field["metadata"].as_object().cloned().unwrap_or_default(),
                ..Field::of_json(name, &field["type"], unknown_keys(field, &FIELD_KEYS))?
            })
        })
        .collect()
}

fn parse_type(value: &Value) -> Result<DataType> {
    if let Some(name) = value.as_str() {
        let unknown =
            || Cause::Unsupported { action: Access::Reading, what: format!("the type `{name}`") };
        return Ok(primitive(name).ok_or_else(unknown)?);
    }
    let part = |name: &str, type_key: &str, nullable: Option<&str>| -> Result<Box<Field>> {
        let nullable = nullable.is_some_and(|key| value[key].as_bool().unwrap_or(true));
        Ok(Box::new(Field::of_json(name, &value[type_key], Map::new())?.with_nullable(nullable)))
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
        let known = json!({
            "name": field.name,
            "type": field.type_to_json(),
            "nullable": field.nullable,
            "metadata": field.metadata,
        });
        with_keys(known, field.extra_json.as_ref().map(|extra_json| &extra_json.field_keys))
    });
    json!({"type": "struct", "fields": fields.collect::<Vec<_>>()})
}

fn type_to_json(data_type: &DataType) -> Value {
    match data_type {
        DataType::Struct(fields) => struct_to_json(fields),
        DataType::Array(element) => json!({
            "type": "array",
            "elementType": element.type_to_json(),
            "containsNull": element.nullable,
        }),
        DataType::Map(key, value) => json!({
            "type": "map",
            "keyType": key.type_to_json(),
            "valueType": value.type_to_json(),
            "valueContainsNull": value.nullable,
        }),
        primitive => primitive_name(primitive).into(),
    }
}

/// Serializes a field in the JSON format of the Delta protocol.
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
