//! Reads Hive-style `key=value` folder names as partition columns.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::datatypes::DataType;
use delta_error::Result;
use delta_log::same_name;
use delta_spark::name_of;

use crate::inferred_type::{InferredType, NameMap};
use crate::listing::InputFile;
use crate::rejects::quoted;
use crate::values::{DecimalMark, Digits, Number, Style, parse_column};

/// Infers the types of the files' partition columns. Only integers, dates and timestamps are
/// recognized. Other values stay strings, because `1.10` or `007` may be a name.
pub(crate) fn inferred_types<'a>(
    files: impl IntoIterator<Item = &'a InputFile>,
) -> NameMap<InferredType> {
    let mut inferred_types = NameMap::<InferredType>::default();
    for (position, (key, value)) in files.into_iter().flat_map(|file| file.partition().enumerate())
    {
        let inferred_type =
            value.as_deref().map_or(InferredType::Unknown, |text| match text.parse::<i64>() {
                Ok(whole)
                    if whole.to_string() == text
                        && let Some(number) = Number::parse(text, DecimalMark::Point) =>
                {
                    InferredType::Number(Digits::of(&number))
                }
                _ => InferredType::of_string(text),
            });
        // This merge cannot fail: only types from Parquet schemas can conflict.
        let _ = inferred_types.entry(&key, position).merge(&inferred_type);
    }
    inferred_types
}

/// Returns the file's value for the partition column `name`, repeated `rows` times, or `None` if
/// the file's path has no such folder.
pub(crate) fn column(
    file: &InputFile,
    name: &str,
    to: &DataType,
    rows: usize,
) -> Result<Option<ArrayRef>> {
    let Some((_, value)) = file.partition().filter(|(key, _)| same_name(key, name)).last() else {
        return Ok(None);
    };
    let mut fits = true;
    let one =
        parse_column([value.as_deref()].into_iter(), to, Style::default(), &mut |_| fits = false)?;
    if !fits {
        let value = quoted(&value.unwrap_or_default());
        let to = name_of(to);
        return Err(
            file.error(format!("its folder gives `{name}` the value {value}, which is no {to}"))
        );
    }
    Ok(Some(arrow::compute::take(&one, &UInt32Array::from(vec![0; rows]), None)?))
}
