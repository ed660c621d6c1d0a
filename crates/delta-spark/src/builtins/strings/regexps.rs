//! Functions that take a regular expression in Java's syntax.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, MapBuilder, StringBuilder};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::rows::{Ints, Output, Reader, Row, Texts, check_size, read};
use super::sequence::at_least_zero;
use super::split::{COUNT_PARTS, ONE_PART, SPLIT};
use crate::expression::{Batch, Kernel, Typed};
use crate::java_regex::{JavaRegex, Match, Replacement, to_rust_syntax};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Patterns",
    kind: Kind::Scalar,
    kernels: &[IS_MATCH, COUNT, POSITION, REPLACE, RUST_SYNTAX, SPLIT, COUNT_PARTS, ONE_PART],
    functions: &[
        Function {
            names: &["rlike", "regexp", "regexp_like"],
            signatures: &[
                "rlike(str STRING, regexp STRING)",
                "rlike(str STRING, regexp STRING, flags STRING)",
            ],
            doc: "Returns whether a part of `str` matches `regexp`, which has Java's syntax. The \
                  form with `flags` is DataFusion's.",
            examples: &[
                (r"'order 66' RLIKE r'\d{2}$'", "true"),
                (r"'noon' RLIKE r'^(.)(.)\2\1$'", "true"),
                ("'aa' RLIKE 'a++a'", "false"),
                ("regexp_like('A', 'a', 'i')", "true"),
            ],
            body: Body::Build(plan_rlike),
        },
        Function {
            names: &["regexp_count"],
            signatures: &[
                "regexp_count(str STRING, regexp STRING)",
                "regexp_count(str STRING, regexp STRING, start BIGINT, flags STRING = '')",
            ],
            doc: "Returns the number of matches. The form with `start` is DataFusion's.",
            examples: &[
                ("regexp_count('a1b22', '[0-9]+')", "2"),
                ("regexp_count('aAa', 'a', 2, 'i')", "2"),
            ],
            body: Body::Build(|call| match call.signature {
                0 => Ok(call.cx.kernel(COUNT, call.args, Type::Int)),
                _ => plan_datafusion(call, "regexp_count", 3, Type::BigInt),
            }),
        },
        Function {
            names: &["regexp_instr"],
            signatures: &[
                "regexp_instr(str STRING, regexp STRING, idx INT = 0)",
                "regexp_instr(str STRING, regexp STRING, start BIGINT, n BIGINT, \
                 flags STRING = '', subexpr BIGINT = 0)",
            ],
            doc: "Returns the position of the first match, counted from 1, or 0 if there is none. \
                  As in Spark, `idx` does not change it. The form with `start` is DataFusion's.",
            examples: &[
                ("regexp_instr('äb12', '[0-9]')", "3"),
                ("regexp_instr('a1b2', '[0-9]', 1, 2)", "4"),
            ],
            body: Body::Build(|call| match call.signature {
                0 => Ok(call.cx.kernel(POSITION, call.args, Type::Int)),
                _ => plan_datafusion(call, "regexp_instr", 4, Type::BigInt),
            }),
        },
        Function {
            names: &["regexp_extract"],
            signatures: &["regexp_extract(str STRING, regexp STRING, idx INT = 1) -> STRING"],
            doc: "Returns the group `idx` of the first match, or the empty string if there is no \
                  match. Group 0 is the whole match.",
            examples: &[
                ("regexp_extract('k=v', '(.)=(.)', 2)", "v"),
                ("regexp_extract('a1 b2', '(?<=b)[0-9]', 0)", "2"),
            ],
            body: Body::Kernel(|batch| {
                let mut patterns = batch.parsed(1, JavaRegex::new)?;
                read::<(Texts, Row, Ints)>(batch)?.try_map(|(text, row, index)| {
                    let Some(regex) = patterns.get(row)? else { return Ok(None) };
                    let Some(found) = regex.first(text, index != 0)? else { return Ok(Some("")) };
                    group(regex, &found, text, index).map(Some)
                })
            }),
        },
        Function {
            names: &["regexp_extract_all"],
            signatures: &[
                "regexp_extract_all(str STRING, regexp STRING, idx INT = 1) -> ARRAY<STRING>",
            ],
            doc: "Returns the group `idx` of each match.",
            examples: &[("regexp_extract_all('a=1,b=2', '(.)=')", "[a, b]")],
            body: Body::Kernel(|batch| {
                let mut patterns = batch.parsed(1, JavaRegex::new)?;
                read::<(Texts, Row, Ints)>(batch)?.try_map(|(text, row, index)| {
                    let Some(regex) = patterns.get(row)? else { return Ok(None) };
                    let matches = regex.matches(text, index != 0);
                    let groups = matches.map(|found| group(regex, &found?, text, index));
                    groups.collect::<Result<Vec<_>>>().map(Some)
                })
            }),
        },
        Function {
            names: &["regexp_substr"],
            signatures: &["regexp_substr(str STRING, regexp STRING) -> STRING"],
            doc: "Returns the first match, or NULL if there is none or it is empty.",
            examples: &[
                ("regexp_substr('a12b', '[0-9]+')", "12"),
                ("regexp_substr('a', 'b')", "NULL"),
            ],
            body: Body::Kernel(|batch| {
                let mut patterns = batch.parsed(1, JavaRegex::new)?;
                read::<(Texts, Row)>(batch)?.try_map(|(text, row)| {
                    let Some(regex) = patterns.get(row)? else { return Ok(None) };
                    let found = regex.first(text, false)?.map(|found| &text[found.range]);
                    Ok(found.filter(|found| !found.is_empty()))
                })
            }),
        },
        Function {
            names: &["regexp_replace"],
            signatures: &[
                "regexp_replace(str STRING, regexp STRING, rep STRING, position INT = 1)",
                "regexp_replace(str STRING, regexp STRING, rep STRING, flags STRING)",
            ],
            doc: "Replaces each match from `position` on by `rep`, in which `$1` and `${name}` stand \
                  for groups. The form with `flags` is DataFusion's.",
            examples: &[
                ("regexp_replace('a-b c-d', '(.)-(.)', '$2$1')", "ba dc"),
                ("regexp_replace('aaa', 'a', 'b', 2)", "abb"),
                (r"regexp_replace('1234567', r'(?<=\d)(?=(\d{3})+$)', ',')", "1,234,567"),
            ],
            body: Body::Build(plan_replace),
        },
        Function {
            names: &["regexp_match"],
            signatures: &["regexp_match(str STRING, regexp STRING, flags STRING = '')"],
            doc: "Returns the groups of the first match, or the whole match if there are no groups. \
                  Spark lacks this function of DataFusion.",
            examples: &[("regexp_match('k=v', '(.)=(.)')", "[k, v]")],
            body: Body::Build(|call| {
                plan_datafusion(call, "regexp_match", 2, Type::array(Type::String))
            }),
        },
        Function {
            names: &["split"],
            signatures: &["split(str STRING, regex STRING, limit INT = -1) -> ARRAY<STRING>"],
            doc: "Splits `str` at the matches of `regex`, into at most `limit` parts if that is \
                  positive.",
            examples: &[
                ("split('a1b22c', '[0-9]+')", "[a, b, c]"),
                ("split('a,b,c', ',', 2)", "[a, b,c]"),
                ("split('oneTwo', '(?=[A-Z])')", "[one, Two]"),
            ],
            body: Body::Build(|call| {
                Ok(call.cx.kernel(SPLIT, call.args, Type::array(Type::String)))
            }),
        },
        Function {
            names: &["str_to_map"],
            signatures: &["str_to_map(text STRING, pairDelim STRING = ',', \
                           keyValueDelim STRING = ':') -> MAP<STRING, STRING>"],
            doc: "Splits `text` into entries, and each into a key and a value. Both delimiters are \
                  regular expressions.",
            examples: &[("str_to_map('a=1;b', ';', '=')", "{a -> 1, b -> null}")],
            body: Body::Kernel(str_to_map),
        },
    ],
};

/// Calls `compute` with each row's text and regex, which are the first two arguments.
fn with_regex<T: Output>(
    batch: &Batch,
    mut compute: impl FnMut(&str, &JavaRegex, usize) -> Result<T>,
) -> Result<ArrayRef> {
    let mut patterns = batch.parsed(1, JavaRegex::new)?;
    read::<(Texts, Row)>(batch)?.try_map(|(text, row)| {
        patterns.get(row)?.map(|regex| compute(text, regex, row)).transpose()
    })
}

const IS_MATCH: Kernel =
    Kernel::new("rlike", |batch| with_regex(batch, |text, regex, _| regex.is_match(text)));

const COUNT: Kernel = Kernel::new("regexp_count_matches", |batch| {
    with_regex(batch, |text, regex, _| {
        regex.matches(text, false).map(|found| found.map(|_| 1)).sum::<Result<i32>>()
    })
});

/// Counts in UTF-16 code units, as Spark does here.
const POSITION: Kernel = Kernel::new("regexp_position", |batch| {
    let indices = Ints::new(batch, 2)?;
    with_regex(batch, |text, regex, row| {
        let before = regex.first(text, false)?.map(|found| &text[..found.range.start]);
        let position = before.map_or(0, |before| before.encode_utf16().count() as i32 + 1);
        Ok(indices.get(row).map(|_| position))
    })
});

const REPLACE: Kernel = Kernel::new("regexp_replace_matches", |batch| {
    // As in Java, a replacement that is not valid fails only where something matches.
    let mut replacements = batch.parsed(2, |text| Ok(Replacement::new(text).ok()))?;
    let options = <(Texts, Ints)>::new(batch, 2)?;
    with_regex(batch, |text, regex, row| {
        let Some((source, start)) = options.get(row) else { return Ok(None) };
        match replacements.get(row)? {
            Some(Some(replacement)) => replace(text, regex, replacement, start).map(Some),
            _ if regex.is_match(text)? => Replacement::new(source).map(|_| None),
            _ => Ok(Some(text.to_owned())),
        }
    })
});

/// Translates a pattern, given the flags of a function of DataFusion.
const RUST_SYNTAX: Kernel = Kernel::new("regexp_rust_syntax", |batch| {
    read::<(Texts, Texts)>(batch)?.try_map(|(pattern, flags)| {
        let flags = flags.replace(|flag| !"imsx".contains(flag), "");
        to_rust_syntax(&format!("(?{flags}){pattern}"))
    })
});

/// Plans a form that only DataFusion's function `name` has, whose flags are at `flags_index`.
fn plan_datafusion(mut call: Call, name: &str, flags_index: usize, result: Type) -> Result<Typed> {
    let flags = call.constant_text(flags_index)?.unwrap_or_default();
    // DataFusion takes no empty flags, and `u` is always on.
    call.args[flags_index] = if flags.is_empty() { "u" } else { flags.as_str() }.into();
    let pattern = std::mem::replace(&mut call.args[1], Typed::null());
    call.args[1] = call.cx.kernel(RUST_SYNTAX, [pattern, flags.into()], Type::String);
    call.cx.datafusion(name, call.args, result)
}

fn plan_rlike(mut call: Call) -> Result<Typed> {
    if call.signature == 1 {
        return plan_datafusion(call, "regexp_like", 2, Type::Boolean);
    }
    let [text, pattern] = call.take()?;
    let prefix = pattern.as_literal().and_then(|own| own.try_as_str()??.strip_prefix('^'));
    match prefix.filter(|prefix| prefix.chars().all(char::is_alphanumeric)) {
        // File skipping can use a LIKE.
        Some(prefix) => call.cx.call("like", [text, format!("{prefix}%").into()]),
        None => Ok(call.cx.kernel(IS_MATCH, [text, pattern], Type::Boolean)),
    }
}

fn plan_replace(mut call: Call) -> Result<Typed> {
    if call.signature == 1 {
        if call.constant_text(3)?.is_some_and(|flags| flags.trim().parse::<i32>().is_err()) {
            return plan_datafusion(call, "regexp_replace", 3, Type::String);
        }
        call.cast(3, &Type::Int)?;
    }
    if let Some(ScalarValue::Int32(Some(start @ ..1))) = call.args[3].as_literal() {
        let message = format!("the position of `regexp_replace` counts from 1, and is {start}");
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    }
    Ok(call.cx.kernel(REPLACE, call.args, Type::String))
}

fn group<'a>(regex: &JavaRegex, found: &Match, text: &'a str, index: i32) -> Result<&'a str> {
    usize::try_from(index).ok().and_then(|index| found.group(text, index)).ok_or_else(|| {
        let message = format!("the pattern '{regex}' has no group {index}");
        Error::new(ErrorClass::InvalidParameterValue, message)
    })
}

/// Replaces the matches from the position `start` on, which counts UTF-16 code units from 1.
fn replace(text: &str, regex: &JavaRegex, replacement: &Replacement, start: i32) -> Result<String> {
    if start < 1 {
        let message = format!("the position of `regexp_replace` counts from 1, and is {start}");
        return Err(Error::new(ErrorClass::InvalidParameterValue, message));
    }
    let mut position = 1;
    let from = text.find(|character: char| {
        let is_reached = position >= at_least_zero(start);
        position += character.len_utf16();
        is_reached
    });
    let Some(from) = from.or((start == 1).then_some(0)) else { return Ok(text.to_owned()) };
    // Only the rest is searched, so that `^` matches at its start, as in Java.
    let (before, text) = text.split_at(from);
    let mut result = before.to_owned();
    let mut copied = 0;
    for found in regex.matches(text, replacement.has_groups()) {
        let found = found?;
        result.push_str(&text[copied..found.range.start]);
        replacement.write(regex, &found, text, &mut result)?;
        check_size(result.len())?;
        copied = found.range.end;
    }
    Ok(result + &text[copied..])
}

fn str_to_map(batch: &Batch) -> Result<ArrayRef> {
    let texts = Texts::new(batch, 0)?;
    let mut outer = batch.parsed(1, JavaRegex::new)?;
    let mut inner = batch.parsed(2, JavaRegex::new)?;
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for row in 0..batch.rows() {
        let (Some(text), Some(outer), Some(inner)) =
            (texts.get(row), outer.get(row)?, inner.get(row)?)
        else {
            maps.append(false)?;
            continue;
        };
        let mut keys = HashSet::new();
        for entry in outer.split(text, usize::MAX)? {
            let mut parts = inner.split(entry, 2)?.into_iter();
            let key = parts.next().unwrap_or_default();
            if !keys.insert(key) {
                let message = format!("the key '{key}' is there twice in a text for `str_to_map`");
                return Err(Error::new(ErrorClass::DuplicatedMapKey, message));
            }
            maps.keys().append_value(key);
            maps.values().append_option(parts.next());
        }
        maps.append(true)?;
    }
    Ok(Arc::new(maps.finish()))
}
