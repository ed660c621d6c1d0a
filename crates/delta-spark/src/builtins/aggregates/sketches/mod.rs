//! Sketches, which summarize many values in a few bytes that can be stored and merged.

pub(super) mod count_min;
pub(super) mod hll;
pub(super) mod kll;
mod kll_summary;
pub(super) mod theta;
pub(super) mod top_k;

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, LargeBinaryArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};
use delta_error::{Error, ErrorClass, Result};

use super::doubles::plain_nan;
use super::fold::Aggregator;
use crate::expression::Typed;
use crate::registry::Call;
use crate::types::Type;

/// Plans a call of the one of `aggregators` that has the function's name, and gives BINARY.
pub(super) fn plan_by_name(mut call: Call, aggregators: &[Aggregator]) -> Result<Typed> {
    let arguments = std::mem::take(&mut call.args);
    Aggregator::named(aggregators, call.name)?.plan(&call, arguments, Type::Binary)
}

pub(super) fn binaries(values: impl Iterator<Item = Result<Option<Vec<u8>>>>) -> Result<ArrayRef> {
    Ok(Arc::new(values.collect::<Result<LargeBinaryArray>>()?))
}

/// Returns `size` if it is in `range`. `what` names it in an error of the class `class`.
fn checked_size(
    size: Option<i32>,
    range: RangeInclusive<i32>,
    what: &str,
    class: ErrorClass,
) -> Result<i32> {
    size.filter(|size| range.contains(size)).ok_or_else(|| {
        let given = size.map_or("NULL".to_owned(), |size| size.to_string());
        let (least, most) = range.into_inner();
        Error::new(class, format!("{what} must be from {least} to {most}, and is {given}"))
    })
}

/// Evaluates the argument at `index`, which must be a constant INT.
fn constant_size(call: &mut Call, index: usize) -> Result<Option<i32>> {
    Ok(call.constant(index)?.try_into().ok())
}

/// Reports an error of the library that the checks of the arguments should have ruled out.
fn unexpected(error: datasketches::error::Error) -> Error {
    Error::internal(error)
}

/// Returns the bytes that DataSketches hashes for each value. It skips a value without any.
fn hashed_bytes(values: &ArrayRef) -> Result<BinaryArray> {
    Ok(match values.data_type() {
        DataType::Int32 | DataType::Int64 => {
            let values = cast(values, &DataType::Int64)?;
            let values = values.as_primitive::<Int64Type>().values().iter();
            BinaryArray::from_iter_values(values.map(|value| value.to_le_bytes()))
        }
        DataType::Float32 | DataType::Float64 => {
            let values = cast(values, &DataType::Float64)?;
            let values = values.as_primitive::<Float64Type>().values().iter();
            // Adding zero turns -0.0 into 0.0.
            BinaryArray::from_iter_values(values.map(|value| plain_nan(value + 0.0).to_le_bytes()))
        }
        // A NULL element counts as 0.
        DataType::List(_) => {
            let bytes = |list: ArrayRef| -> Vec<u8> {
                match list.as_primitive_opt::<Int32Type>() {
                    Some(own) => {
                        own.iter().flat_map(|own| own.unwrap_or(0).to_le_bytes()).collect()
                    }
                    None => {
                        let own = list.as_primitive::<Int64Type>().iter();
                        own.flat_map(|own| own.unwrap_or(0).to_le_bytes()).collect()
                    }
                }
            };
            values.as_list::<i32>().iter().map(|list| list.map(bytes)).collect()
        }
        _ => cast(values, &DataType::Binary)?.as_binary().clone(),
    })
}
