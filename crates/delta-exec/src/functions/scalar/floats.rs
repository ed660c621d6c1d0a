//! SQL's equality of floats. Arrow compares their bits, so it tells -0.0 from 0.0, and one NaN from
//! another.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use datafusion::physical_expr_common::datum::compare_with_eq;

use super::{change_value, compact_lists};

/// Whether a type is a float, or has one at any depth.
pub fn holds_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Float32 | DataType::Float64 => true,
        DataType::List(part)
        | DataType::LargeList(part)
        | DataType::FixedSizeList(part, _)
        | DataType::Map(part, _) => holds_floats(part.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| holds_floats(field.data_type())),
        _ => false,
    }
}

/// Gives floats that are equal in SQL the same bits, at any depth.
///
/// # Errors
///
/// Fails if a nested array is not valid.
pub fn normalize_floats(values: &ArrayRef) -> Result<ArrayRef> {
    // Adding zero turns -0.0 into 0.0.
    Ok(match values.data_type() {
        DataType::Float32 => Arc::new(
            values
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
        ),
        DataType::Float64 => Arc::new(
            values
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
        ),
        nested if holds_floats(nested) => {
            let data = compact_lists(values)?.to_data();
            let children = data.child_data().iter().map(|child| {
                normalize_floats(&make_array(child.clone())).map(|child| child.to_data())
            });
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(values),
    })
}

/// Calls `original` with the floats in its arguments normalized. This corrects functions that
/// search an array or treat it as a set.
pub(super) fn on_normalized_floats(
    original: &ScalarUDF,
    mut call: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    for value in call.args.iter_mut().filter(|value| holds_floats(&value.data_type())) {
        change_value(value, normalize_floats)?;
    }
    original.invoke_with_args(call)
}

/// Evaluates `nullif` with SQL's equality of floats.
pub(super) fn null_if(original: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let data_type = call.return_type();
    if !holds_floats(data_type) {
        return original.invoke_with_args(call);
    }
    let [left, right] = take_function_args(original.name(), &call.args)?;
    let left = left.to_array(call.number_rows)?;
    let right = right.to_array(call.number_rows)?;
    let equal = compare_with_eq(
        &normalize_floats(&left)?,
        &normalize_floats(&right)?,
        data_type.is_nested(),
    )?;
    Ok(nullif(&left, &equal)?.into())
}
