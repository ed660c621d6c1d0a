//! Paths into variants and JSON text: `value:a.b[0]`, and `$.a.b[0]` for `variant_get`.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewBuilder};
use delta_error::{Error, ErrorClass, Result};
use delta_log::same_name;
use delta_syntax::ast::PathStep;
use parquet_variant::Variant;

use super::options::constant_text;
use crate::convert::json::{Found, Reader, Step, Syntax, Token, find};
use crate::convert::variant;
use crate::expression::{Batch, Context, Kernel, Typed};
use crate::types::Type;

pub(super) const VARIANT_PATH: Kernel = Kernel::new("variant_path", in_variants);
pub(super) const JSON_PATH: Kernel = Kernel::new("json_path", in_texts);

impl Context<'_> {
    /// Plans `value:path`, for a variant or a string of JSON.
    ///
    /// # Errors
    /// If the value is neither.
    pub fn path(&self, value: Typed, path: &[PathStep]) -> Result<Typed> {
        let (kernel, ty) = match &value.ty {
            Type::Variant | Type::Null => (VARIANT_PATH, Type::Variant),
            ty if ty.is_string() => (JSON_PATH, Type::String),
            other => {
                let message = format!("a path after `:` needs a variant or JSON text, not {other}");
                return Err(Error::new(ErrorClass::DatatypeMismatch, message));
            }
        };
        let steps = path.iter().map(|step| match step {
            PathStep::Name(name) => Step::Name(name.clone()),
            PathStep::Key(key) => Step::Key(key.clone()),
            PathStep::Index(index) => Step::Index(*index),
        });
        let steps = serde_json::to_string(&steps.collect::<Vec<_>>()).map_err(Error::internal)?;
        Ok(self.kernel(kernel, [value, steps.into()], ty))
    }
}

fn steps(batch: &Batch) -> Result<Vec<Step>> {
    serde_json::from_str(&constant_text(batch, 1)?).map_err(Error::internal)
}

/// Parses a path such as `$.a[0]['b c']`.
pub(super) fn parse(path: &str) -> Result<Vec<Step>> {
    try_parse(path).ok_or_else(|| {
        let message =
            format!("'{path:.100}' is not a path into a variant. Write one like '$.a[0].b'");
        Error::new(ErrorClass::InvalidVariantGetPath, message)
    })
}

fn try_parse(path: &str) -> Option<Vec<Step>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let quoted = |quote| {
            let (key, after) = rest.strip_prefix('[')?.strip_prefix(quote)?.split_once(quote)?;
            Some((key, after.strip_prefix(']')?))
        };
        let (step, after) = if let Some((key, after)) = quoted('\'').or_else(|| quoted('"')) {
            (Step::Key(key.to_owned()), after)
        } else if let Some(keys) = rest.strip_prefix('.') {
            let (key, after) = keys.split_at(keys.find(['.', '[']).unwrap_or(keys.len()));
            ((!key.is_empty()).then(|| Step::Key(key.to_owned()))?, after)
        } else {
            let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
            (Step::Index(index.parse().ok().filter(|_| !index.starts_with('+'))?), after)
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// Returns the part of a variant at a path.
pub(super) fn follow<'m, 'v>(value: Variant<'m, 'v>, path: &[Step]) -> Option<Variant<'m, 'v>> {
    path.iter().try_fold(value, |value, step| match (value, step) {
        (Variant::Object(object), Step::Key(key) | Step::Name(key)) => object.get(key),
        (Variant::List(list), Step::Index(index)) => list.get(*index as usize),
        _ => None,
    })
}

fn in_variants(batch: &Batch) -> Result<ArrayRef> {
    let path = steps(batch)?;
    let values = batch.array(0)?;
    let parts = variant::decode(&values)?.into_iter().map(|value| follow(value?, &path));
    Ok(variant::encode_all(&parts.collect::<Vec<_>>())?)
}

/// Returns the text at a path in JSON strings. Numbers and the order of keys stay as they are.
fn in_texts(batch: &Batch) -> Result<ArrayRef> {
    let path = steps(batch)?;
    let texts = batch.texts(0)?;
    let mut reader = Reader::new(Syntax::default());
    let mut parts = StringViewBuilder::with_capacity(batch.rows());
    for text in &texts {
        let step = |json, step| part(&mut reader, json, step);
        let json = match text.filter(|_| !path.is_empty()).and_then(|text| find(text, &path)) {
            Some(Found::Plain(text)) => {
                parts.append_value(text);
                continue;
            }
            Some(Found::Json(json)) => Some(json),
            Some(Found::Nothing) => None,
            None => text.and_then(|text| path.iter().try_fold(text, step)),
        };
        parts.append_option(json.and_then(|json| match reader.start(json).ok()? {
            Token::Null => None,
            Token::String(text) => Some(text.text()),
            Token::StartObject | Token::StartArray => Some(without_white_space(json).into()),
            _ => Some(json.into()),
        }));
    }
    Ok(Arc::new(parts.finish()))
}

/// Takes one step into `json`, all of which must be valid.
fn part<'a>(reader: &mut Reader<'a>, json: &'a str, step: &Step) -> Option<&'a str> {
    let mut exact = None;
    let mut similar = None;
    match (reader.start(json).ok()?, step) {
        (Token::StartObject, Step::Key(name) | Step::Name(name)) => {
            while let Some((key, first)) = reader.member().ok()? {
                let value = reader.source(first).ok()?;
                let key = key.text();
                if key == *name {
                    exact.get_or_insert(value);
                } else if exact.is_none() && matches!(step, Step::Name(_)) && same_name(&key, name)
                {
                    similar.get_or_insert(value);
                }
            }
        }
        (Token::StartArray, Step::Index(index)) => {
            let mut position = 0;
            while let Some(first) = reader.element().ok()? {
                let value = reader.source(first).ok()?;
                exact = exact.or((position == *index).then_some(value));
                position += 1;
            }
        }
        _ => {}
    }
    exact.or(similar)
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
