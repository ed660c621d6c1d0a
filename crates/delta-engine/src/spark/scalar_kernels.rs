//! Scalar functions that neither DataFusion nor its Spark crate computes as Spark does.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListBuilder, StringBuilder};
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};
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
