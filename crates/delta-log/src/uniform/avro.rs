//! Reads and writes Avro files. The header is written by hand, so that it keeps Iceberg's field ids
//! and logical types exactly as given.

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{AvroResult, Codec, DeflateSettings, Reader, Schema, Writer};
use delta_storage::FileLocation;
use serde_json::{Value as Json, json};

use crate::error::Result;

pub(super) fn required(id: i64, name: &str, data_type: Json) -> Json {
    json!({"name": name, "type": data_type, "field-id": id})
}

pub(super) fn optional(id: i64, name: &str, data_type: Json) -> Json {
    json!({"name": name, "type": ["null", data_type], "default": null, "field-id": id})
}

pub(super) fn record_type(name: &str, fields: Vec<Json>) -> Json {
    json!({"type": "record", "name": name, "fields": fields})
}

pub(super) fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// The value of an [`optional`] field.
pub(super) fn maybe(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), Box::new(value.unwrap_or(Value::Null)))
}

pub(super) fn field<'a>(record: &'a Value, name: &str) -> Option<&'a Value> {
    let Value::Record(fields) = record else { return None };
    fields.iter().find(|(own, _)| own == name).map(|(_, value)| value)
}

pub(super) fn text<'a>(record: &'a Value, name: &str) -> Option<&'a str> {
    if let Value::String(text) = field(record, name)? { Some(text) } else { None }
}

/// Returns `schema` without logical types. Values are passed to the encoder in their physical form.
fn physical(schema: &Json) -> Json {
    match schema {
        Json::Array(parts) => parts.iter().map(physical).collect(),
        Json::Object(members) => members
            .iter()
            .filter(|(key, _)| *key != "logicalType")
            .map(|(key, part)| (key.clone(), physical(part)))
            .collect(),
        other => other.clone(),
    }
}

fn encode(
    schema: &Json,
    about: &[(&str, String)],
    records: Vec<Value>,
    marker: [u8; 16],
) -> AvroResult<Vec<u8>> {
    let own = [
        ("avro.schema", schema.to_string()),
        ("avro.codec", "deflate".to_owned()),
        ("format-version", "2".to_owned()),
    ];
    let header = own
        .iter()
        .chain(about)
        .map(|(key, value)| ((*key).to_owned(), Value::Bytes(value.clone().into())));
    let mut bytes = b"Obj\x01".to_vec();
    let map = Schema::map(Schema::Bytes).build();
    GenericDatumWriter::builder(&map)
        .build()?
        .write_value(&mut bytes, Value::Map(header.collect()))?;
    bytes.extend(marker);
    let schema = Schema::parse(physical(schema))?;
    let mut writer = Writer::append_to_with_codec(
        &schema,
        bytes,
        Codec::Deflate(DeflateSettings::default()),
        marker,
    )?;
    writer.extend(records)?;
    writer.into_inner()
}

/// Writes an Avro file and returns its size. `about` is extra header metadata, and `random` becomes
/// the sync marker between blocks.
pub(super) async fn write(
    file: &FileLocation,
    schema: &Json,
    about: &[(&str, String)],
    records: Vec<Value>,
    random: u128,
) -> Result<usize> {
    let bytes = encode(schema, about, records, random.to_le_bytes())
        .map_err(|error| file.write_failed(error.to_string()))?;
    let size = bytes.len();
    // Ignore "already exists". The name is random, so such a file comes from an earlier attempt of
    // this request.
    file.create_new(bytes.into()).await?;
    Ok(size)
}

/// Reads the records of an Avro file. A missing or damaged file gives `None` instead of an error,
/// since all Iceberg metadata can be regenerated.
pub(super) async fn read(file: &FileLocation) -> Result<Option<Vec<Value>>> {
    Ok(file
        .read_if_present()
        .await?
        .and_then(|bytes| Reader::new(&bytes[..]).and_then(Iterator::collect).ok()))
}
