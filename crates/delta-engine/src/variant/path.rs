//! Paths into variants, such as `$.a[0]['b c']`.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use parquet_variant::Variant;

use super::{Result, decode, encode_all};

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

fn parse(path: &str) -> Option<Vec<Step<'_>>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let quoted = |open, close| rest.strip_prefix(open)?.split_once(close);
        let (step, after) =
            if let Some((key, after)) = quoted("['", "']").or_else(|| quoted("[\"", "\"]")) {
                (Step::Key(key), after)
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

/// The variant at each row's path, or NULL where there is none.
pub(crate) fn get(values: &ArrayRef, paths: &ArrayRef) -> Result<ArrayRef> {
    let paths = cast(paths, &DataType::Utf8View)?;
    let mut last = ("$", Vec::new());
    let found = decode(values)?.into_iter().zip(paths.as_string_view()).map(|(value, path)| {
        let Some(path) = path else { return Ok(None) };
        if path != last.0 {
            let invalid = || {
                ArrowError::InvalidArgumentError(format!(
                    "'{path}' is not a path into a variant. Write one like '$.a[0].b'"
                ))
            };
            last = (path, parse(path).ok_or_else(invalid)?);
        }
        Ok(last.1.iter().fold(value, |value: Option<Variant>, step| match step {
            Step::Key(key) => value?.get_object_field(key),
            Step::Index(index) => value?.get_list_element(*index),
        }))
    });
    encode_all(&found.collect::<Result<Vec<_>>>()?)
}
