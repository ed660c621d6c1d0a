//! Converts between JSON text and variants. As in Spark, a number without an exponent is parsed as
//! an exact integer or decimal if it fits one.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use delta_error::{Error, ErrorClass};
use parquet_variant::{
    ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4,
    VariantDecimal8, VariantDecimal16,
};
use parquet_variant_compute::VariantArrayBuilder;
use parquet_variant_json::VariantToJson;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Result, decode, encode};

const MAX_DEPTH: usize = 100;

pub(crate) fn to_json(values: &ArrayRef) -> Result<StringArray> {
    decode(values)?
        .iter()
        .map(|value| value.as_ref().map(VariantToJson::to_json_string).transpose())
        .collect()
}

/// Parses JSON strings into variants. Invalid JSON is an error, or becomes NULL with `or_null`.
pub(crate) fn parse(texts: &ArrayRef, or_null: bool) -> Result<ArrayRef> {
    if !texts.data_type().is_string() && !texts.data_type().is_null() {
        return Err(ArrowError::from(Error::new(
            ErrorClass::DatatypeMismatch,
            format!("parse_json takes text, not {}", crate::types::name_of(texts.data_type())),
        )));
    }
    let texts = cast(texts, &DataType::Utf8View)?;
    let mut all = VariantArrayBuilder::new(texts.len());
    for text in texts.as_string_view() {
        let mut builder = VariantBuilder::new();
        match text.map(|text| {
            serde_json::from_str(text)
                .map_err(|error| error.to_string())
                .and_then(|json| append(json, &mut builder, 0))
        }) {
            Some(Ok(())) => {
                let (metadata, value) = builder.finish();
                all.append_variant(Variant::new(&metadata, &value));
            }
            Some(Err(problem)) if !or_null => {
                let start: String = text.unwrap_or_default().chars().take(100).collect();
                return Err(ArrowError::from(Error::new(
                    ErrorClass::MalformedRecordInParsing,
                    format!(
                        "'{start}' cannot be parsed as JSON: {problem}. \
                         Use try_parse_json to get NULL instead"
                    ),
                )));
            }
            _ => all.append_null(),
        }
    }
    encode(all.build())
}

/// A serde visitor that collects a JSON object's members in order, including duplicate keys.
pub(super) struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

fn append(
    json: &RawValue,
    builder: &mut impl VariantBuilderExt,
    depth: usize,
) -> std::result::Result<(), String> {
    fn message(error: impl ToString) -> String {
        error.to_string()
    }
    let text = json.get();
    match text.as_bytes().first() {
        Some(b'{' | b'[') if depth == MAX_DEPTH => {
            return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
        }
        Some(b'{') => {
            let members = serde_json::Deserializer::from_str(text)
                .deserialize_map(Members)
                .map_err(message)?;
            let mut object = builder.try_new_object().map_err(message)?;
            let mut seen = HashSet::new();
            for (key, value) in &members {
                if !seen.insert(key) {
                    return Err(format!("the key \"{key}\" is there twice"));
                }
                append(value, &mut ObjectFieldBuilder::new(key, &mut object), depth + 1)?;
            }
            object.finish();
        }
        Some(b'[') => {
            let mut list = builder.try_new_list().map_err(message)?;
            serde_json::from_str::<Vec<&RawValue>>(text)
                .map_err(message)?
                .into_iter()
                .try_for_each(|value| append(value, &mut list, depth + 1))?;
            list.finish();
        }
        Some(b'"') => {
            builder.append_value(serde_json::from_str::<String>(text).map_err(message)?.as_str())
        }
        Some(b'n') => builder.append_value(Variant::Null),
        Some(first @ (b't' | b'f')) => builder.append_value(*first == b't'),
        _ => builder.append_value(
            number(text).ok_or_else(|| format!("the number {text} is out of range"))?,
        ),
    }
    Ok(())
}

/// Parses a JSON number as the narrowest integer that holds it, or else as a decimal or a double.
fn number(text: &str) -> Option<Variant<'static, 'static>> {
    let whole = || {
        let number = text.parse::<i64>().ok()?;
        let small = i8::try_from(number)
            .map(Variant::from)
            .or_else(|_| i16::try_from(number).map(Variant::from));
        Some(small.or_else(|_| i32::try_from(number).map(Variant::from)).unwrap_or(number.into()))
    };
    let decimal = || {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = format!("{whole}{fraction}").parse::<i128>().ok()?;
        let scale = u8::try_from(fraction.len()).ok()?;
        let short = || Some(VariantDecimal4::try_new(digits.try_into().ok()?, scale).ok()?.into());
        let medium = || Some(VariantDecimal8::try_new(digits.try_into().ok()?, scale).ok()?.into());
        short()
            .or_else(medium)
            .or_else(|| Some(VariantDecimal16::try_new(digits, scale).ok()?.into()))
    };
    whole()
        .or_else(decimal)
        .or_else(|| text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Variant::from))
}
