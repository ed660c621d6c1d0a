//! Corrects numeric, string and time functions that are wrong for particular values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{Float64Type, Int64Type};
use arrow::util::display::array_value_to_string;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use delta_error::{Error, ErrorClass};

use super::change_value;

/// Calls `original` with the argument at `INDEX` expanded to an array. This corrects functions that
/// are wrong if that argument is a scalar.
pub(super) fn on_column<const INDEX: usize>(
    original: &ScalarUDF,
    mut call: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    if let Some(value) = call.args.get_mut(INDEX) {
        *value = value.to_array(call.number_rows)?.into();
    }
    original.invoke_with_args(call)
}

/// Applies `change` to each value of `argument`, if the argument is present and has the type `T`.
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

/// Corrects `lpad` and `rpad`, which panic on a negative length, by treating such a length as zero.
pub(super) fn pad(original: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    change_numbers::<Int64Type>(call.args.get_mut(1), |length| length.max(0))?;
    original.invoke_with_args(call)
}

/// Corrects `width_bucket`, which finds no bucket for an infinite value, by clamping the value.
pub(super) fn width_bucket(
    original: &ScalarUDF,
    mut call: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    change_numbers::<Float64Type>(call.args.first_mut(), |value| value.clamp(f64::MIN, f64::MAX))?;
    original.invoke_with_args(call)
}

/// In ANSI mode, fails if `original` returns NULL for arguments that are not NULL. This corrects
/// the Spark functions that return NULL for invalid arguments even in ANSI mode.
pub(super) fn fail_on_null_result(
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
