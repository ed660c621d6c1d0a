//! Reads a kernel's arguments and computes its result row by row.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanBufferBuilder, PrimitiveArray,
};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::logical_expr::ColumnarValue;
use delta_error::{Error, ErrorClass, Result};

use crate::expression::Batch;
use crate::types::Type;
use crate::zones::Zone;

/// The values of an argument. A constant is not expanded.
pub(super) struct Values<T: ArrowPrimitiveType> {
    values: ScalarBuffer<T::Native>,
    /// Zero for a constant, so that each row reads its one value.
    mask: usize,
}

impl<T: ArrowPrimitiveType> Values<T> {
    pub(super) fn of(batch: &Batch, index: usize) -> Result<Self> {
        let (array, mask) = match batch.value(index) {
            ColumnarValue::Array(array) => (Arc::clone(array), usize::MAX),
            ColumnarValue::Scalar(value) => (value.to_array()?, 0),
        };
        let array = array.as_primitive_opt::<T>().ok_or_else(|| unexpected_types(batch))?;
        Ok(Self { values: array.values().clone(), mask })
    }

    #[inline]
    pub(super) fn at(&self, row: usize) -> T::Native {
        self.values[row & self.mask]
    }
}

/// Returns the rows in which any argument is NULL.
pub(super) fn nulls(batch: &Batch) -> Option<NullBuffer> {
    (0..batch.arity()).fold(None, |nulls, index| match batch.value(index) {
        ColumnarValue::Array(array) => {
            NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref())
        }
        ColumnarValue::Scalar(value) if value.is_null() => Some(NullBuffer::new_null(batch.rows())),
        ColumnarValue::Scalar(_) => nulls,
    })
}

/// Calls `compute` for each row in which no argument is NULL. Other rows are NULL.
pub(super) fn by_row<T: ArrowPrimitiveType>(
    batch: &Batch,
    mut compute: impl FnMut(usize) -> Result<Option<T::Native>>,
) -> Result<ArrayRef> {
    let nulls = nulls(batch);
    let mut values = vec![T::Native::default(); batch.rows()];
    let mut has_result = BooleanBufferBuilder::new(batch.rows());
    has_result.append_n(batch.rows(), true);
    for (row, value) in values.iter_mut().enumerate() {
        let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        match if is_valid { compute(row)? } else { None } {
            Some(result) => *value = result,
            None => has_result.set_bit(row, false),
        }
    }
    let nulls = Some(NullBuffer::new(has_result.finish())).filter(|own| own.null_count() > 0);
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls)))
}

/// Like [`by_row`], where `None` is a failure. The row is then NULL if the kernel's name starts
/// with `try_`. Otherwise the result is the row's `error`.
pub(super) fn checked<T: ArrowPrimitiveType>(
    batch: &Batch,
    compute: impl Fn(usize) -> Option<T::Native>,
    error: impl Fn(usize) -> Error,
) -> Result<ArrayRef> {
    let or_null = is_try(batch.name());
    by_row::<T>(batch, |row| match compute(row) {
        None if !or_null => Err(error(row)),
        result => Ok(result),
    })
}

/// Applies a function that cannot fail to the first argument.
pub(super) fn map<I: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    batch: &Batch,
    compute: impl Fn(I::Native) -> O::Native,
) -> Result<ArrayRef> {
    Ok(Arc::new(batch.primitives::<I>(0)?.unary::<_, O>(compute)))
}

/// Returns whether the function with this name gives NULL for bad data.
pub(super) fn is_try(name: &str) -> bool {
    name.starts_with("try_")
}

/// Returns the zone in which values of the type `ty` have their date and time.
pub(super) fn zone_for(batch: &Batch, ty: &Type) -> Result<Zone> {
    if *ty == Type::Timestamp { Zone::named(batch.time_zone()) } else { Ok(Zone::UTC) }
}

pub(super) fn out_of_range() -> Error {
    Error::new(ErrorClass::DatetimeOverflow, "the date or timestamp is out of range")
}

/// Wraps a date or timestamp for [`by_row`], where `None` means that it is out of range.
pub(super) fn in_range<T>(time: Option<T>) -> Result<Option<T>> {
    time.ok_or_else(out_of_range).map(Some)
}

pub(super) fn unexpected_types(batch: &Batch) -> Error {
    Error::internal(format!("`{}` was planned with the wrong types", batch.name()))
}
