//! The functions that return the value of another row: `lag`, `lead`, `first_value` and their kin.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder};
use arrow::compute::interleave;
use datafusion::error::Result;

use super::{Evaluator, Setup};
use crate::operators::window::calls::Pick;
use crate::operators::window::frames::{Chunk, Frames};
use crate::operators::window::marks::Marks;
use crate::operators::window::table::Reader;

pub(super) struct Picks {
    frames: Frames,
    values: Reader,
    skip: usize,
    is_from_end: bool,
    default: ArrayRef,
    /// If NULLs are ignored, the other rows: once to count them, and once to find one by its number.
    candidates: Option<(Marks, Marks)>,
}

impl Picks {
    pub(super) fn new(setup: Setup, pick: &Pick) -> Result<Self> {
        let mut candidates = None;
        if pick.ignores_nulls {
            let mut is_valid = BooleanBufferBuilder::new(0);
            for batch in setup.arranged.inputs.batches() {
                let batch = batch?;
                match batch.column(setup.call.arguments.start).logical_nulls() {
                    Some(nulls) => is_valid.append_buffer(nulls.inner()),
                    None => is_valid.append_n(batch.num_rows(), true),
                }
            }
            let marks = Marks::new(&is_valid.finish());
            candidates = Some((marks.clone(), marks));
        }
        Ok(Self {
            frames: setup.frames(),
            values: setup.arguments(),
            skip: pick.skip,
            is_from_end: pick.is_from_end,
            default: pick.default.to_array()?,
            candidates,
        })
    }

    #[inline]
    fn row_in(&mut self, frame: &Range<usize>) -> Option<usize> {
        let row = match (&mut self.candidates, self.is_from_end) {
            (None, false) => frame.start.checked_add(self.skip)?,
            (None, true) => frame.end.checked_sub(self.skip + 1)?,
            (Some((counted, found)), false) => {
                found.row_of(counted.count_before(frame.start).checked_add(self.skip)?)
            }
            (Some((counted, found)), true) => {
                found.row_of(counted.count_before(frame.end).checked_sub(self.skip + 1)?)
            }
        };
        frame.contains(&row).then_some(row)
    }
}

impl Evaluator for Picks {
    fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef> {
        let mut sources = vec![Arc::clone(&self.default)];
        let mut places = Vec::with_capacity(chunk.rows.len());
        for frame in self.frames.of(chunk)? {
            let Some(row) = self.row_in(&frame) else {
                places.push((0, 0));
                continue;
            };
            if sources.len() == 1 || row >= self.values.rows.end {
                self.values.seek(row)?;
                sources.push(Arc::clone(&self.values.arrays[0]));
            }
            places.push((sources.len() - 1, row - self.values.rows.start));
        }
        let sources: Vec<&dyn Array> = sources.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&sources, &places)?)
    }
}
