//! Functions that take a regular expression in Java's syntax.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int32Array, ListBuilder, MapBuilder, StringArray, StringBuilder,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int32Type};
use datafusion::error::{DataFusionError, Result};
use delta_error::{Error, ErrorClass};

use super::Parameter::{Int, Text};
use super::{Builtin, Call, fixed};
use crate::java_regex::{JavaRegex, Replacement, to_rust_syntax};

pub(super) const ALL: &[Builtin] = &[
    LIKE,
    Builtin {
        name: "__regexp_count",
        types: |given| fixed(given, &[Text, Text], 0, DataType::Int32),
        compute: |call| {
            collect::<_, Int32Array>(call, |_, text, regex| {
                Ok(Some(regex.matches(text, false).count() as i32))
            })
        },
    },
    Builtin {
        name: "__regexp_instr",
        types: |given| fixed(given, &[Text, Text, Int], 1, DataType::Int32),
        compute: instr,
    },
    Builtin {
        name: "__regexp_replace",
        types: |given| fixed(given, &[Text, Text, Text, Int], 1, DataType::Utf8),
        compute: replace,
    },
    Builtin {
        name: "regexp_extract",
        types: |given| fixed(given, &[Text, Text, Int], 1, DataType::Utf8),
        compute: extract,
    },
    Builtin {
        name: "split",
        types: |given| {
            fixed(given, &[Text, Text, Int], 1, DataType::new_list(DataType::Utf8, true))
        },
        compute: split,
    },
    Builtin {
        name: "__str_to_map",
        types: |given| fixed(given, &[Text; 3], 0, text_map()),
        compute: str_to_map,
    },
    Builtin {
        name: "__rust_regex",
        types: |given| fixed(given, &[Text, Text], 0, DataType::Utf8),
        compute: rust_regex,
    },
];

pub(crate) const LIKE: Builtin = Builtin {
    name: "__regexp_like",
    types: |given| fixed(given, &[Text, Text], 0, DataType::Boolean),
    compute: |call| {
        collect::<_, BooleanArray>(call, |_, text, regex| Ok(Some(regex.is_match(text))))
    },
};

/// Builds a result array by calling `each` with every row's index, text (argument 0) and regex
/// (argument 1). A row whose text or regex is NULL gives NULL.
fn collect<T, A: Array + FromIterator<Option<T>> + 'static>(
    call: &Call,
    mut each: impl FnMut(usize, &str, &JavaRegex) -> Result<Option<T>>,
) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let mut patterns = call.parsed(1, JavaRegex::new)?;
    let results = texts.iter().enumerate().map(|(row, text)| {
        let Some(text) = text else { return Ok(None) };
        patterns.get(row)?.map_or(Ok(None), |regex| each(row, text, regex))
    });
    Ok(Arc::new(results.collect::<Result<A>>()?))
}

/// Returns a function from a row to the integer argument at `index`, or to `default` if the call
/// omits that argument.
fn numbers(call: &Call, index: usize, default: i32) -> Result<impl Fn(usize) -> Option<i32>> {
    let given = (index < call.arity()).then(|| call.primitives::<Int32Type>(index)).transpose()?;
    Ok(move |row| match &given {
        Some(numbers) => numbers.is_valid(row).then(|| numbers.value(row)),
        None => Some(default),
    })
}

/// Evaluates `regexp_instr`: the position of the first match, counted from 1, or 0 if there is
/// none. As in Spark, the group index in the third argument does not affect the position.
fn instr(call: &Call) -> Result<ArrayRef> {
    let groups = numbers(call, 2, 0)?;
    collect::<_, Int32Array>(call, |row, text, regex| {
        let first = regex.matches(text, false).next();
        let position = first.map_or(0, |found| text[..found.range.start].chars().count() + 1);
        Ok(groups(row).map(|_| position as i32))
    })
}

/// Evaluates `regexp_extract`, which returns the empty string if the pattern does not match.
fn extract(call: &Call) -> Result<ArrayRef> {
    let groups = numbers(call, 2, 1)?;
    collect::<_, StringArray>(call, |row, text, regex| {
        let Some(group) = groups(row) else { return Ok(None) };
        let Some(found) = regex.matches(text, true).next() else {
            return Ok(Some(String::new()));
        };
        match usize::try_from(group).ok().and_then(|group| found.group(text, group)) {
            Some(part) => Ok(Some(part.to_owned())),
            None => Err(Error::new(
                ErrorClass::InvalidParameterValue,
                format!("the pattern '{regex}' has no group {group}"),
            )
            .into()),
        }
    })
}

fn replace(call: &Call) -> Result<ArrayRef> {
    let mut replacements = call.parsed(2, Replacement::new)?;
    let starts = numbers(call, 3, 1)?;
    collect::<_, StringArray>(call, |row, text, regex| {
        let Some((replacement, start)) = replacements.get(row)?.zip(starts(row)) else {
            return Ok(None);
        };
        let skipped = usize::try_from(start.saturating_sub(1)).map_err(|_| {
            DataFusionError::from(Error::new(
                ErrorClass::InvalidParameterValue,
                format!("the position of `regexp_replace` counts from 1, and is {start}"),
            ))
        })?;
        let from = text.char_indices().nth(skipped).map(|(at, _)| at);
        let Some(from) = from.or((skipped == 0).then_some(0)) else {
            return Ok(Some(text.to_owned()));
        };
        // Search only the text from the start position on, so that `^` matches there, as in Java.
        let (before, text) = text.split_at(from);
        let mut result = before.to_owned();
        let mut copied = 0;
        for found in regex.matches(text, replacement.has_groups()) {
            result.push_str(&text[copied..found.range.start]);
            replacement.write(regex, &found, text, &mut result)?;
            copied = found.range.end;
        }
        Ok(Some(result + &text[copied..]))
    })
}

fn split(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0)?;
    let limits = numbers(call, 2, -1)?;
    let mut patterns = call.parsed(1, JavaRegex::new)?;
    let mut lists = ListBuilder::with_capacity(StringBuilder::new(), call.rows());
    for (row, text) in texts.iter().enumerate() {
        if let Some((text, limit)) = text.zip(limits(row))
            && let Some(regex) = patterns.get(row)?
        {
            let limit = usize::try_from(limit).ok().filter(|limit| *limit > 0);
            lists.append_value(regex.split(text, limit.unwrap_or(usize::MAX)).map(Some));
        } else {
            lists.append_null();
        }
    }
    Ok(Arc::new(lists.finish()))
}

fn text_map() -> DataType {
    let key = Field::new("key", DataType::Utf8, false);
    let value = Field::new("value", DataType::Utf8, true);
    Field::new_map("", "entries", key, value, false, true).data_type().clone()
}

fn str_to_map(call: &Call) -> Result<ArrayRef> {
    let mut outer = call.parsed(1, JavaRegex::new)?;
    let mut inner = call.parsed(2, JavaRegex::new)?;
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for (row, text) in call.texts(0)?.iter().enumerate() {
        let (Some(text), Some(outer), Some(inner)) = (text, outer.get(row)?, inner.get(row)?)
        else {
            maps.append(false)?;
            continue;
        };
        let mut keys = HashSet::new();
        for pair in outer.split(text, usize::MAX) {
            let mut parts = inner.split(pair, 2);
            let key = parts.next().unwrap_or_default();
            if !keys.insert(key) {
                return Err(Error::new(
                    ErrorClass::DuplicatedMapKey,
                    format!("the key '{key}' is there twice in a text for `str_to_map`"),
                )
                .into());
            }
            maps.keys().append_value(key);
            maps.values().append_option(parts.next());
        }
        maps.append(true)?;
    }
    Ok(cast(&maps.finish(), call.result_type())?)
}

/// Translates Java patterns to Rust's syntax, for the `regexp_*` signatures that only DataFusion
/// has. The second argument holds the flags of the DataFusion call.
fn rust_regex(call: &Call) -> Result<ArrayRef> {
    let patterns = call.texts(0)?;
    let flags = call.texts(1)?;
    let translated = patterns.iter().zip(&flags).map(|(pattern, flags)| {
        let flags = flags.unwrap_or_default().replace(|flag| !"imsx".contains(flag), "");
        pattern.map(|pattern| to_rust_syntax(&format!("(?{flags}){pattern}"))).transpose()
    });
    Ok(Arc::new(translated.collect::<Result<StringArray>>()?))
}
