//! Any aggregate over short frames, as if each frame were a group of a GROUP BY.
//!
//! A row is added once for each frame that has it, but in a tight loop. That is faster than a call
//! of the accumulator for each row.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{concat, interleave, take_arrays};
use datafusion::error::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use crate::operators::window::table::Reader;

/// How many rows are added at a time.
const STEP_ROWS: usize = 1 << 14;

pub(super) struct ShortFrames {
    reader: Reader,
    /// The arguments for `rows`, some of which the next frames may have too.
    arguments: Vec<ArrayRef>,
    rows: Range<usize>,
}

impl ShortFrames {
    pub(super) fn new(reader: Reader) -> Self {
        Self { reader, arguments: Vec::new(), rows: 0..0 }
    }

    /// Returns the result for each of `frames`, which lie within `span`.
    pub(super) fn evaluate(
        &mut self,
        function: &AggregateFunctionExpr,
        frames: &[Range<usize>],
        span: Range<usize>,
    ) -> Result<ArrayRef> {
        self.move_to(span)?;
        let mut results = vec![function.default_value(function.field().data_type())?.to_array()?];
        let mut places = Vec::with_capacity(frames.len());
        while places.len() < frames.len() {
            let mut rows = Vec::new();
            let mut groups = Vec::new();
            let mut count = 0;
            while let Some(frame) = frames.get(places.len()).filter(|_| rows.len() < STEP_ROWS) {
                places.push(if frame.is_empty() { (0, 0) } else { (results.len(), count) });
                rows.extend(frame.clone().map(|row| (row - self.rows.start) as u32));
                groups.resize(rows.len(), count);
                count += usize::from(!frame.is_empty());
            }
            if count > 0 {
                let arguments = take_arrays(&self.arguments, &UInt32Array::from(rows), None)?;
                let mut accumulator = function.create_groups_accumulator()?;
                accumulator.update_batch(&arguments, &groups, None, count)?;
                results.push(accumulator.evaluate(EmitTo::All)?);
            }
        }
        let results: Vec<&dyn Array> = results.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&results, &places)?)
    }

    fn move_to(&mut self, span: Range<usize>) -> Result<()> {
        let mut parts: Vec<Vec<ArrayRef>> = Vec::new();
        if span.start < self.rows.end {
            // A copy, so that the strings of earlier batches are let go.
            let staying = (span.start..self.rows.end).map(|row| (0, row - self.rows.start));
            let staying: Vec<_> = staying.collect();
            let copy = |column: &ArrayRef| interleave(&[column], &staying);
            parts.push(self.arguments.iter().map(copy).collect::<Result<_, _>>()?);
        }
        self.reader.each_slice(span.start.max(self.rows.end)..span.end, |columns| {
            parts.push(columns.to_vec());
            Ok(())
        })?;
        let column = |index: usize| {
            concat(&parts.iter().map(|part| part[index].as_ref()).collect::<Vec<_>>())
        };
        let width = parts.first().map_or(0, Vec::len);
        self.arguments = (0..width).map(column).collect::<Result<_, _>>()?;
        self.rows = span;
        Ok(())
    }
}
