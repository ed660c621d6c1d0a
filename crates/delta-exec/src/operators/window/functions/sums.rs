//! Counts and exact sums. That of a frame is the difference of two running totals.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::error::Result;

use super::{Evaluator, Setup, array_of};
use crate::operators::sort::codes::natives;
use crate::operators::window::frames::{Chunk, Frames};
use crate::operators::window::table::Values;

/// Returns the values of a primitive array, with `null` in the place of NULL.
pub(super) fn values_or<T: ArrowNativeTypeOp>(array: &ArrayRef, null: T) -> Vec<T> {
    let mut values = natives::<T>(array).to_vec();
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| values[row] = null);
    }
    values
}

/// Sums the terms of frames. The running totals may wrap around without harm.
pub(super) struct Sums<T> {
    at_start: Values<T>,
    at_end: Values<T>,
}

impl<T: ArrowNativeTypeOp> Sums<T> {
    fn new(setup: Setup, terms: fn(&[ArrayRef]) -> Vec<T>) -> Self {
        let totals = || {
            let mut total = T::ZERO;
            Values::new(setup.arguments(), move |arguments| {
                let mut values = terms(arguments);
                for value in &mut values {
                    total = total.add_wrapping(*value);
                    *value = total;
                }
                Ok(values)
            })
        };
        Self { at_start: totals(), at_end: totals() }
    }

    pub(super) fn of(&mut self, frames: &[Range<usize>]) -> Result<Vec<T>> {
        let before = |totals: &mut Values<T>, row: usize| match row.checked_sub(1) {
            Some(last) => totals.get(last),
            None => Ok(T::ZERO),
        };
        let mut sums = Vec::with_capacity(frames.len());
        for frame in frames {
            let earlier = before(&mut self.at_start, frame.start)?;
            sums.push(before(&mut self.at_end, frame.end)?.sub_wrapping(earlier));
        }
        Ok(sums)
    }
}

/// Counts the rows in which no argument is NULL.
pub(super) fn counts(setup: Setup) -> Sums<i64> {
    Sums::new(setup, |arguments| {
        let nulls = arguments.iter().fold(None, |nulls: Option<NullBuffer>, argument| {
            NullBuffer::union(nulls.as_ref(), argument.logical_nulls().as_ref())
        });
        nulls.map_or_else(
            || vec![1; arguments[0].len()],
            |nulls| nulls.iter().map(i64::from).collect(),
        )
    })
}

pub(super) struct Counts {
    frames: Frames,
    counts: Sums<i64>,
}

impl Counts {
    pub(super) fn new(setup: Setup) -> Self {
        Self { frames: setup.frames(), counts: counts(setup) }
    }
}

impl Evaluator for Counts {
    fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(self.counts.of(&self.frames.of(chunk)?)?)))
    }
}

struct ExactSums<T> {
    frames: Frames,
    counts: Sums<i64>,
    sums: Sums<T>,
    result: DataType,
}

pub(super) fn exact<T: ArrowNativeTypeOp>(setup: Setup) -> Box<dyn Evaluator> {
    Box::new(ExactSums {
        frames: setup.frames(),
        counts: counts(setup),
        sums: Sums::new(setup, |arguments| values_or(&arguments[0], T::ZERO)),
        result: setup.result_type(),
    })
}

impl<T: ArrowNativeTypeOp> Evaluator for ExactSums<T> {
    fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef> {
        let frames = self.frames.of(chunk)?;
        array_of(&self.result, self.sums.of(&frames)?, &self.counts.of(&frames)?)
    }
}
