//! Scalar functions that neither DataFusion nor its Spark crate computes as Spark does.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, ListBuilder, StringArray, StringBuilder,
};
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};
use chrono::NaiveDate;
use chrono::format::{Parsed, StrftimeItems};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use regex::Regex;

fn doubles(values: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(values, &DataType::Float64)?.as_primitive().clone())
}

/// Where DataFusion fails, Spark gives NaN.
pub(super) fn square_root(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(doubles(values)?.unary::<_, Float64Type>(f64::sqrt)))
}

/// Where DataFusion fails, Spark gives infinity.
pub(super) fn power(bases: &ArrayRef, exponents: &ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(binary::<_, _, _, Float64Type>(&doubles(bases)?, &doubles(exponents)?, f64::powf)?))
}

/// Flips the bits of negative floats, so that they order as integers. It is its own inverse.
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

pub(super) fn to_order_key(floats: &ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(
        doubles(floats)?.unary::<_, Int64Type>(|value| flip(value.to_bits().cast_signed())),
    ))
}

pub(super) fn from_order_key(keys: &ArrayRef) -> ArrayRef {
    Arc::new(
        keys.as_primitive::<Int64Type>()
            .unary::<_, Float64Type>(|key| f64::from_bits(flip(key).cast_unsigned())),
    )
}

/// Calls `each` with every row's text, pattern and number, or with `None` if one of them is NULL.
fn for_each_row(
    arguments: [&ArrayRef; 3],
    mut each: impl FnMut(Option<(&str, &Regex, i32)>) -> Result<()>,
) -> Result<()> {
    let [texts, patterns, numbers] = arguments;
    let (texts, patterns, numbers) = (
        cast(texts, &DataType::Utf8View)?,
        cast(patterns, &DataType::Utf8View)?,
        cast(numbers, &DataType::Int32)?,
    );
    let mut compiled: Option<Regex> = None;
    for ((text, pattern), number) in texts
        .as_string_view()
        .iter()
        .zip(patterns.as_string_view())
        .zip(numbers.as_primitive::<Int32Type>())
    {
        let (Some(text), Some(pattern), Some(number)) = (text, pattern, number) else {
            each(None)?;
            continue;
        };
        let regex = match compiled.take().filter(|regex| regex.as_str() == pattern) {
            Some(regex) => regex,
            None => Regex::new(pattern).map_err(|error| {
                exec_datafusion_err!("'{pattern}' is not a regular expression: {error}")
            })?,
        };
        each(Some((text, compiled.insert(regex), number)))?;
    }
    Ok(())
}

/// `split(text, pattern, limit)`
pub(super) fn split(arguments: [&ArrayRef; 3]) -> Result<ArrayRef> {
    let mut lists = ListBuilder::with_capacity(StringBuilder::new(), arguments[0].len());
    for_each_row(arguments, |row| {
        if let Some((text, regex, limit)) = row {
            // As in Java, an empty match at either end makes no empty part.
            let cuts = regex
                .find_iter(text)
                .filter(|cut| !cut.is_empty() || (1..text.len()).contains(&cut.start()));
            let mut start = 0;
            for cut in cuts.take(usize::try_from(limit.saturating_sub(1)).unwrap_or(usize::MAX)) {
                lists.values().append_value(&text[start..cut.start()]);
                start = cut.end();
            }
            lists.values().append_value(&text[start..]);
        }
        lists.append(row.is_some());
        Ok(())
    })?;
    Ok(Arc::new(lists.finish()))
}

/// `regexp_extract(text, pattern, group)`, which is empty where nothing matches.
pub(super) fn extract(arguments: [&ArrayRef; 3]) -> Result<ArrayRef> {
    let mut found = StringBuilder::new();
    for_each_row(arguments, |row| {
        match row {
            Some((text, regex, group)) => {
                let Some(group) =
                    usize::try_from(group).ok().filter(|group| *group < regex.captures_len())
                else {
                    return exec_err!("the pattern '{regex}' has no group {group}");
                };
                found.append_value(
                    regex
                        .captures(text)
                        .and_then(|groups| groups.get(group))
                        .map_or("", |part| part.as_str()),
                );
            }
            None => found.append_null(),
        }
        Ok(())
    })?;
    Ok(Arc::new(found.finish()))
}

/// Rounds the digits that a float is shown with, so that 1.005 becomes 1.01.
pub(super) fn round(values: &ArrayRef, places: &ArrayRef) -> Result<ArrayRef> {
    let shifted = |digits: &str, places: i64| {
        format!("{digits}e{places}").parse::<f64>().ok().filter(|value| value.is_finite())
    };
    let (texts, places) = (cast(values, &DataType::Utf8)?, cast(places, &DataType::Int32)?);
    let rounded = texts.as_string::<i32>().iter().zip(places.as_primitive::<Int32Type>()).map(
        |(text, places)| {
            let (value, places) = (text?.parse::<f64>().ok()?, i64::from(places?));
            let whole = shifted(&value.to_string(), places).map(f64::round);
            Some(whole.and_then(|whole| shifted(&whole.to_string(), -places)).unwrap_or(value))
        },
    );
    Ok(cast(&rounded.collect::<Float64Array>(), values.data_type())?)
}

fn map_texts(texts: &ArrayRef, change: impl Fn(&str) -> String) -> Result<ArrayRef> {
    let texts = cast(texts, &DataType::Utf8)?;
    Ok(Arc::new(
        texts.as_string::<i32>().iter().map(|text| text.map(&change)).collect::<StringArray>(),
    ))
}

/// Only a space starts a new word.
pub(super) fn initcap(texts: &ArrayRef) -> Result<ArrayRef> {
    map_texts(texts, |text| {
        let words = text.split(' ').map(|word| {
            let (first, rest) = word.split_at(word.ceil_char_boundary(1));
            first.to_uppercase() + &rest.to_lowercase()
        });
        words.collect::<Vec<_>>().join(" ")
    })
}

/// Translates the replacement of `regexp_replace` from Java's syntax, in which `$1x` is a group and
/// an x, and a backslash escapes.
pub(super) fn replacement(texts: &ArrayRef) -> Result<ArrayRef> {
    map_texts(texts, |text| {
        let (mut translated, mut characters) = (String::new(), text.chars().peekable());
        while let Some(character) = characters.next() {
            match (
                character,
                characters.next_if(|next| {
                    character == '\\' || (character == '$' && next.is_ascii_digit())
                }),
            ) {
                ('$', Some(group)) => translated.push_str(&format!("${{{group}}}")),
                ('\\', Some('$')) => translated.push_str("$$"),
                // DataFusion takes a backslash before a digit for a group, so an empty one parts them.
                ('\\', Some('\\')) => translated.push_str("\\${none}"),
                (plain, None) | (_, Some(plain)) => translated.push(plain),
            }
        }
        translated
    })
}

/// Parses times by a `strftime` format, and gives them in ISO 8601 for a cast to finish. Missing
/// fields are those of 1970-01-01 00:00:00, and a two-digit year is after 2000.
pub(super) fn parse_time(texts: &ArrayRef, formats: &ArrayRef) -> Result<ArrayRef> {
    let parse = |text: &str, format: &str| {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        let year = parsed.year().or(parsed.year_mod_100().map(|year| 2000 + year)).unwrap_or(1970);
        let date = match parsed.ordinal() {
            Some(day) => NaiveDate::from_yo_opt(year, day),
            None => NaiveDate::from_ymd_opt(
                year,
                parsed.month().unwrap_or(1),
                parsed.day().unwrap_or(1),
            ),
        };
        let hour = 12 * parsed.hour_div_12().unwrap_or(0) + parsed.hour_mod_12().unwrap_or(0);
        let time = date?.and_hms_nano_opt(
            hour,
            parsed.minute().unwrap_or(0),
            parsed.second().unwrap_or(0),
            parsed.nanosecond().unwrap_or(0),
        )?;
        Some(format!(
            "{time}{}",
            parsed.to_fixed_offset().map(|offset| offset.to_string()).unwrap_or_default()
        ))
    };
    let (texts, formats) = (cast(texts, &DataType::Utf8)?, cast(formats, &DataType::Utf8)?);
    let times =
        texts.as_string::<i32>().iter().zip(formats.as_string::<i32>()).map(|(text, format)| {
            match text.zip(format) {
                Some((text, format)) => parse(text, format)
                    .map(Some)
                    .ok_or_else(|| exec_datafusion_err!("'{text}' does not fit the date pattern")),
                None => Ok(None),
            }
        });
    Ok(Arc::new(times.collect::<Result<StringArray>>()?))
}
