//! `bar(value, min, max [, width])`: a bar of block characters, for charts in a result.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use delta_error::{Error, ErrorClass};

const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
const MAX_WIDTH: f64 = 1000.0;

pub(crate) fn draw(arguments: [&ArrayRef; 4]) -> Result<ArrayRef> {
    let [values, lows, highs, widths] =
        arguments.map(|argument| cast(argument, &DataType::Float64));
    let arguments = [values?, lows?, highs?, widths?];
    let bar = |row| {
        let number = |numbers: &ArrayRef| {
            numbers.is_valid(row).then(|| numbers.as_primitive::<Float64Type>().value(row))
        };
        let [Some(value), Some(low), Some(high), Some(width)] = arguments.each_ref().map(number)
        else {
            return Ok(None);
        };
        if !(1.0..=MAX_WIDTH).contains(&width) {
            return Err(Error::new(
                ErrorClass::InvalidParameterValue,
                format!("the width of a bar must be from 1 to {MAX_WIDTH}, not {width}"),
            )
            .into());
        }
        let share = if value >= high && value > low { 1.0 } else { (value - low) / (high - low) };
        // A NaN share is cast to 0, which draws no bar.
        let eighths = (share.clamp(0.0, 1.0) * width * 8.0) as usize;
        Ok(Some("█".repeat(eighths / 8) + EIGHTHS[eighths % 8]))
    };
    Ok(Arc::new((0..arguments[0].len()).map(bar).collect::<Result<StringArray>>()?))
}
