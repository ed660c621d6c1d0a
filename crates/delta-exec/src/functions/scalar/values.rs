//! Functions on numbers, text and times that go wrong for particular values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{Float64Type, Int64Type};
use arrow::util::display::array_value_to_string;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use delta_error::{Error, ErrorClass};

use super::change_value;

/// For functions that are right only if the argument at `INDEX` is a column.
pub(super) fn on_column<const INDEX: usize>(
    original: &ScalarUDF,
    mut call: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    if let Some(value) = call.args.get_mut(INDEX) {
        *value = value.to_array(call.number_rows)?.into();
    }
    original.invoke_with_args(call)
}

/// Changes the numbers of an argument, if it is there and has the type `T`.
fn change_numbers<T: ArrowPrimitiveType>(
    argument: Option<&mut ColumnarValue>,
    change: fn(T::Native) -> T::Native,
) -> Result<()> {
    let Some(argument) = argument else { return Ok(()) };
    change_value(argument, |values| {
        let changed = values.as_primitive_opt::<T>().map(|numbers| numbers.unary::<_, T>(change));
        Ok(changed.map_or_else(|| Arc::clone(values), |numbers| Arc::new(numbers) as ArrayRef))
    })
}

/// The originals panic on a negative length.
pub(super) fn pad(original: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    change_numbers::<Int64Type>(call.args.get_mut(1), |length| length.max(0))?;
    original.invoke_with_args(call)
}

/// The original finds no bucket for an infinite value.
pub(super) fn width_bucket(
    original: &ScalarUDF,
    mut call: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    change_numbers::<Float64Type>(call.args.first_mut(), |value| value.clamp(f64::MIN, f64::MAX))?;
    original.invoke_with_args(call)
}

/// For Spark's functions that give NULL for invalid arguments even in ANSI mode.
pub(super) fn fail_without_result(
    original: &ScalarUDF,
    call: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    if !call.config_options.execution.enable_ansi_mode {
        return original.invoke_with_args(call);
    }
    let rows = call.number_rows;
    let arguments = call.args.iter().map(|argument| argument.to_array(rows));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    let result = original.invoke_with_args(call)?.into_array(rows)?;
    let is_known =
        |row| arguments.iter().all(|own| !own.data_type().is_null() && own.is_valid(row));
    let Some(row) = (0..rows).find(|&row| result.is_null(row) && is_known(row)) else {
        return Ok(result.into());
    };
    let texts = arguments.iter().map(|argument| array_value_to_string(argument, row));
    Err(Error::new(
        ErrorClass::InvalidParameterValue,
        format!(
            "an argument of {}({}) is not valid, or the result is out of range",
            original.name(),
            texts.collect::<Result<Vec<_>, _>>()?.join(", ")
        ),
    )
    .into())
}
