//! Extracts the value at a path, such as `$.a[0]['b c']`, from variants and JSON text.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use delta_error::{Error, ErrorClass};
use delta_log::same_name;
use serde::Deserializer;
use serde_json::value::RawValue;

use super::json::Members;
use super::{Result, decode, encode_all};

enum Step<'a> {
    Key(&'a str),
    /// A key that the SQL wrote as an identifier after `:` or `.`, which a path encodes as
    /// `[~'a']`. It matches case-insensitively in JSON text.
    Name(&'a str),
    Index(usize),
}

fn parse(path: &str) -> Option<Vec<Step<'_>>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let quoted = |open, close| rest.strip_prefix(open)?.split_once(close);
        let (step, after) = if let Some((key, after)) =
            quoted("['", "']").or_else(|| quoted("[\"", "\"]"))
        {
            (Step::Key(key), after)
        } else if let Some((key, after)) = quoted("[~'", "']").or_else(|| quoted("[~\"", "\"]")) {
            (Step::Name(key), after)
        } else if let Some((index, after)) = quoted("[", "]") {
            (Step::Index(index.parse().ok()?), after)
        } else {
            let keys = rest.strip_prefix('.')?;
            let (key, after) = keys.split_at(keys.find(['.', '[']).unwrap_or(keys.len()));
            ((!key.is_empty()).then_some(Step::Key(key))?, after)
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// Follows each row's path from the row's value, calling `step` for each key or index.
fn follow<T>(
    values: impl IntoIterator<Item = Option<T>>,
    paths: &ArrayRef,
    step: impl Fn(T, &Step) -> Option<T>,
) -> Result<Vec<Option<T>>> {
    let paths = cast(paths, &DataType::Utf8View)?;
    let mut last = ("$", Vec::new());
    let found = values.into_iter().zip(paths.as_string_view()).map(|(value, path)| {
        let Some(path) = path else { return Ok(None) };
        if path != last.0 {
            let invalid = || {
                ArrowError::from(Error::new(
                    ErrorClass::InvalidVariantGetPath,
                    format!("'{path}' is not a path into a variant. Write one like '$.a[0].b'"),
                ))
            };
            last = (path, parse(path).ok_or_else(invalid)?);
        }
        Ok(value.and_then(|value| last.1.iter().try_fold(value, &step)))
    });
    found.collect()
}

/// Returns the variant at each row's path, or NULL if the path does not exist.
pub(crate) fn get(values: &ArrayRef, paths: &ArrayRef) -> Result<ArrayRef> {
    encode_all(&follow(decode(values)?, paths, |value, step| match step {
        Step::Key(key) | Step::Name(key) => value.get_object_field(key),
        Step::Index(index) => value.get_list_element(*index),
    })?)
}

/// Returns the text at each row's path in a JSON string. Numbers and the order of keys are
/// preserved.
pub(crate) fn get_in_text(texts: &ArrayRef, paths: &ArrayRef) -> Result<ArrayRef> {
    let texts = cast(texts, &DataType::Utf8View)?;
    let documents = texts.as_string_view().iter().map(|text| serde_json::from_str(text?).ok());
    let found = follow(documents, paths, json_part)?.into_iter().map(|json| match json?.get() {
        "null" => None,
        text if text.starts_with('"') => serde_json::from_str(text).ok(),
        other => Some(without_white_space(other)),
    });
    Ok(Arc::new(found.collect::<StringArray>()))
}

fn json_part<'a>(json: &'a RawValue, step: &Step) -> Option<&'a RawValue> {
    let (key, ignores_case) = match *step {
        Step::Key(key) => (key, false),
        Step::Name(key) => (key, true),
        Step::Index(index) => {
            return serde_json::from_str::<Vec<&RawValue>>(json.get()).ok()?.get(index).copied();
        }
    };
    let members = serde_json::Deserializer::from_str(json.get()).deserialize_map(Members).ok()?;
    let exact = members.iter().find(|(name, _)| name == key);
    let similar = || members.iter().find(|(name, _)| ignores_case && same_name(name, key));
    Some(exact.or_else(similar)?.1)
}

fn without_white_space(json: &str) -> String {
    let mut is_in_string = false;
    let mut is_escaped = false;
    let kept = json.chars().filter(|&character| {
        is_in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_in_string || !character.is_ascii_whitespace()
    });
    kept.collect()
}
