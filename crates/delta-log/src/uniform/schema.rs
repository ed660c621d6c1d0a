//! A Delta schema as an Iceberg schema and partition spec. The ids are those of column mapping.

use serde_json::{Value, json};

use crate::schema::{DataType, Field, Leaf, Schema};

/// Where Iceberg starts to number partition fields.
pub(super) const FIRST_PARTITION_ID: i64 = 1000;

/// Converts Delta fields to Iceberg fields. Returns `None` if a field has no id, or has a type that
/// Iceberg lacks.
pub(super) fn fields(fields: &[Field]) -> Option<Value> {
    let member = |field: &Field| {
        let mut member = json!({"id": field.id()?, "name": field.name(), "required": !field.is_nullable(), "type": data_type(field.data_type())?});
        if let Some(comment) = field.comment() {
            member["doc"] = comment.into();
        }
        Some(member)
    };
    fields.iter().map(member).collect()
}

fn data_type(delta: &DataType) -> Option<Value> {
    Some(match delta {
        DataType::Boolean => json!("boolean"),
        DataType::Byte | DataType::Short | DataType::Integer => json!("int"),
        DataType::Long => json!("long"),
        DataType::Float => json!("float"),
        DataType::Double => json!("double"),
        DataType::Decimal(precision, scale) => json!(format!("decimal({precision}, {scale})")),
        DataType::String => json!("string"),
        DataType::Binary => json!("binary"),
        DataType::Date => json!("date"),
        DataType::Timestamp => json!("timestamptz"),
        DataType::TimestampNtz => json!("timestamp"),
        DataType::Struct(members) => json!({"type": "struct", "fields": fields(members)?}),
        DataType::Array(element) => json!({
            "type": "list", "element-id": element.id()?, "element": data_type(element.data_type())?, "element-required": !element.is_nullable(),
        }),
        DataType::Map(key, value) => json!({
            "type": "map", "key-id": key.id()?, "key": data_type(key.data_type())?,
            "value-id": value.id()?, "value": data_type(value.data_type())?, "value-required": !value.is_nullable(),
        }),
        _ => return None,
    })
}

pub(super) fn last_id<'a>(fields: impl IntoIterator<Item = &'a Field>) -> i64 {
    fields
        .into_iter()
        .map(|field| field.id().unwrap_or(0).max(last_id(field.data_type().children())))
        .max()
        .unwrap_or(0)
}

pub(super) fn partition_spec(schema: &Schema) -> Value {
    let fields = schema.partition_fields().zip(FIRST_PARTITION_ID..);
    fields.map(|(field, id)| json!({"name": field.name(), "transform": "identity", "source-id": field.id(), "field-id": id})).collect()
}

/// The columns and struct fields that can have bounds, each with its id.
pub(super) fn leaves(schema: &Schema) -> Vec<(i64, Leaf)> {
    let mut pending: Vec<_> =
        schema.fields().iter().rev().map(|field| (field, vec![field.name()])).collect();
    let mut leaves = Vec::new();
    while let Some((field, path)) = pending.pop() {
        match field.data_type() {
            DataType::Struct(members) => pending.extend(
                members.iter().rev().map(|member| (member, [&path[..], &[member.name()]].concat())),
            ),
            _ => leaves.extend(field.id().zip(schema.leaf(&path))),
        }
    }
    leaves
}
