//! Minima, maxima and sums of floats, from which a row that leaves the frame cannot be subtracted.
//!
//! The frame is a queue made of two stacks, so each row costs the same whatever the frame's length.

use std::ops::Range;

use arrow::array::{ArrayRef, ArrowNativeTypeOp};
use arrow::datatypes::DataType;
use datafusion::error::Result;

use super::sums::{Sums, counts, values_or};
use super::{Evaluator, Setup, array_of};
use crate::operators::window::frames::{Bound, Chunk, Frames};
use crate::operators::window::table::Values;

/// Up to this many floats are added from first to last, so that they round as they do in Spark.
const MAX_ADDED_IN_ORDER: usize = 64;

pub(super) fn total(setup: Setup, is_mean: bool) -> Box<dyn Evaluator> {
    let mut folds = Folds::new(setup, 0.0, |left: f64, right| left + right);
    folds.max_refolded = MAX_ADDED_IN_ORDER;
    if is_mean {
        folds.finish = |sums, counts| {
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum /= *count as f64);
        };
    }
    Box::new(folds)
}

pub(super) fn extreme<T: ArrowNativeTypeOp + Ord>(
    setup: Setup,
    is_max: bool,
) -> Box<dyn Evaluator> {
    if is_max {
        Box::new(Folds::new(setup, T::MIN_TOTAL_ORDER, Ord::max))
    } else {
        Box::new(Folds::new(setup, T::MAX_TOTAL_ORDER, Ord::min))
    }
}

struct Folds<T, F> {
    frames: Frames,
    counts: Sums<i64>,
    values: Values<T>,
    result: DataType,
    identity: T,
    combine: F,
    finish: fn(&mut [T], &[i64]),
    /// Up to this many rows are folded anew when one leaves.
    max_refolded: usize,
    /// Whether rows ever leave the frame within a partition. If not, none are kept.
    slides: bool,
    frame: Range<usize>,
    /// For each older row, the fold from it to the last older row. The oldest row's is last.
    older: Vec<T>,
    /// The values of the other rows, and their fold.
    newer: Vec<T>,
    newer_fold: T,
}

impl<T: ArrowNativeTypeOp, F: Fn(T, T) -> T + Copy> Folds<T, F> {
    fn new(setup: Setup, identity: T, combine: F) -> Self {
        Self {
            frames: setup.frames(),
            counts: counts(setup),
            values: Values::new(setup.arguments(), move |arrays| {
                Ok(values_or(&arrays[0], identity))
            }),
            result: setup.result_type(),
            identity,
            combine,
            finish: |_, _| {},
            max_refolded: 0,
            slides: setup.call.frame[0] != Bound::PartitionStart,
            frame: 0..0,
            older: Vec::new(),
            newer: Vec::new(),
            newer_fold: identity,
        }
    }

    #[inline]
    fn move_to(&mut self, frame: &Range<usize>) -> Result<T> {
        if frame.start >= self.frame.end {
            self.older.clear();
            self.newer.clear();
            self.newer_fold = self.identity;
            self.frame = frame.start..frame.start;
        }
        for row in self.frame.end..frame.end {
            let value = self.values.get(row)?;
            self.newer_fold = (self.combine)(self.newer_fold, value);
            if self.slides {
                self.newer.push(value);
            }
        }
        let leaving = frame.start - self.frame.start;
        self.frame = frame.clone();
        match self.older.len().checked_sub(leaving) {
            Some(staying) => self.older.truncate(staying),
            None => self.drop_newer(leaving - self.older.len()),
        }
        Ok(self
            .older
            .last()
            .map_or(self.newer_fold, |older| (self.combine)(*older, self.newer_fold)))
    }

    /// Drops all older rows, and the first `count` newer ones.
    #[inline]
    fn drop_newer(&mut self, count: usize) {
        self.older.clear();
        self.newer.drain(..count);
        if self.newer.len() <= self.max_refolded {
            self.newer_fold = self.newer.iter().copied().fold(self.identity, self.combine);
            return;
        }
        std::mem::swap(&mut self.older, &mut self.newer);
        self.newer_fold = self.identity;
        self.older.reverse();
        let mut fold = self.identity;
        for value in &mut self.older {
            fold = (self.combine)(*value, fold);
            *value = fold;
        }
    }
}

impl<T: ArrowNativeTypeOp, F: Fn(T, T) -> T + Copy + Send> Evaluator for Folds<T, F> {
    fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef> {
        let frames = self.frames.of(chunk)?;
        let mut folds = Vec::with_capacity(frames.len());
        for frame in &frames {
            folds.push(self.move_to(frame)?);
        }
        let counts = self.counts.of(&frames)?;
        (self.finish)(&mut folds, &counts);
        array_of(&self.result, folds, &counts)
    }

    fn size(&self) -> usize {
        (self.older.len() + self.newer.len()) * size_of::<T>()
    }
}
