//! Applies functions on doubles to a batch.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, DurationMicrosecondType, Float64Type, IntervalYearMonthType};
use delta_error::Result;

use crate::expression::Batch;
use crate::types::Type;

/// Returns a numeric argument as doubles, or an interval as its months or microseconds.
pub(super) fn doubles(batch: &Batch, index: usize) -> Result<Float64Array> {
    Ok(match batch.ty(index) {
        Type::YearMonth(..) => batch.primitives::<IntervalYearMonthType>(index)?.unary(f64::from),
        Type::DayTime(..) => {
            batch.primitives::<DurationMicrosecondType>(index)?.unary(|micros| micros as f64)
        }
        _ => cast(&batch.array(index)?, &DataType::Float64)?.as_primitive().clone(),
    })
}

pub(super) fn unary(batch: &Batch, compute: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    Ok(Arc::new(doubles(batch, 0)?.unary::<_, Float64Type>(compute)))
}

pub(super) fn binary(batch: &Batch, compute: impl Fn(f64, f64) -> f64) -> Result<ArrayRef> {
    let results: Float64Array =
        arrow::compute::binary(&doubles(batch, 0)?, &doubles(batch, 1)?, compute)?;
    Ok(Arc::new(results))
}
