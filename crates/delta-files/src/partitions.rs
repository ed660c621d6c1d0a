//! Hive's `key=value` folders as columns.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::datatypes::DataType;
use delta_error::Result;
use delta_log::same_name;
use delta_spark::name_of;

use crate::inferred_type::{Members, Shape};
use crate::listing::InputFile;
use crate::rejects::quoted;
use crate::values::{Digits, Mark, Number, Style, parse_column};

/// Whole numbers, dates and times get their types. Anything else may be a name, such as `1.10` or `007`.
pub(crate) fn shapes<'a>(files: impl IntoIterator<Item = &'a InputFile>) -> Members<Shape> {
    let mut shapes = Members::<Shape>::default();
    for (position, (key, value)) in files.into_iter().flat_map(|file| file.partition().enumerate())
    {
        let shape = value.as_deref().map_or(Shape::Unknown, |text| match text.parse::<i64>() {
            Ok(whole)
                if whole.to_string() == text
                    && let Some(number) = Number::parse(text, Mark::Point) =>
            {
                Shape::Number(Digits::of(&number))
            }
            _ => Shape::of_string(text),
        });
        // Only stated types clash.
        let _ = shapes.entry(&key, position).merge(&shape);
    }
    shapes
}

/// The value of a file's folder, repeated, if it has such a folder.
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
        let (value, to) = (quoted(&value.unwrap_or_default()), name_of(to));
        return Err(
            file.error(format!("its folder gives `{name}` the value {value}, which is no {to}"))
        );
    }
    Ok(Some(arrow::compute::take(&one, &UInt32Array::from(vec![0; rows]), None)?))
}
