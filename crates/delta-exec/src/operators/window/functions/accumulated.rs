//! Any aggregate, through its accumulator.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::short_frames::ShortFrames;
use super::{Evaluator, Setup};
use crate::operators::window::frames::{Bound, Chunk, Frames};
use crate::operators::window::table::Reader;

/// Up to these mean lengths, frames are computed each on its own. An accumulator takes longer to
/// retract rows than to add them.
const MAX_SHORT_SLIDING: usize = 128;
const MAX_SHORT_GROWING: usize = 32;

pub(super) struct Accumulated {
    function: Arc<AggregateFunctionExpr>,
    frames: Frames,
    slides: bool,
    entering: Reader,
    leaving: Reader,
    short: Option<ShortFrames>,
    /// The accumulator and the rows that it holds.
    state: Option<(Box<dyn Accumulator>, Range<usize>)>,
    /// The latest frame and its result, which all peers share.
    latest: Option<(Range<usize>, ScalarValue)>,
}

impl Accumulated {
    pub(super) fn new(setup: Setup, function: Arc<AggregateFunctionExpr>) -> Self {
        Self {
            short: function
                .groups_accumulator_supported()
                .then(|| ShortFrames::new(setup.arguments())),
            function,
            frames: setup.frames(),
            slides: setup.call.frame[0] != Bound::PartitionStart,
            entering: setup.arguments(),
            leaving: setup.arguments(),
            state: None,
            latest: None,
        }
    }

    fn results_of(&mut self, frames: &[Range<usize>]) -> Result<ArrayRef> {
        let span = frames[0].start..frames[frames.len() - 1].end;
        let rows: usize = frames.iter().map(Range::len).sum();
        let max_length = if self.slides { MAX_SHORT_SLIDING } else { MAX_SHORT_GROWING };
        if let Some(short) = &mut self.short
            && rows.max(span.len()) <= max_length * frames.len()
        {
            return short.evaluate(&self.function, frames, span);
        }
        let mut results = Vec::with_capacity(frames.len());
        for frame in frames {
            results.push(match self.latest.take() {
                Some((latest, result)) if latest == *frame => result,
                _ => self.result_of(frame)?,
            });
        }
        self.latest = frames.last().cloned().zip(results.last().cloned());
        ScalarValue::iter_to_array(results)
    }

    fn result_of(&mut self, frame: &Range<usize>) -> Result<ScalarValue> {
        if frame.is_empty() {
            return self.function.default_value(self.function.field().data_type());
        }
        let (mut accumulator, held) = match self.state.take() {
            Some((accumulator, held)) if frame.start < held.end => (accumulator, held),
            _ if self.slides => {
                (self.function.create_sliding_accumulator()?, frame.start..frame.start)
            }
            _ => (self.function.create_accumulator()?, frame.start..frame.start),
        };
        self.entering.each_slice(held.end..frame.end, |rows| accumulator.update_batch(rows))?;
        self.leaving.each_slice(held.start..frame.start, |rows| accumulator.retract_batch(rows))?;
        self.state.insert((accumulator, frame.clone())).0.evaluate()
    }
}

impl Evaluator for Accumulated {
    fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef> {
        let mut frames = self.frames.of(chunk)?;
        let mut places = Vec::with_capacity(frames.len());
        for (place, equal) in (0..).zip(frames.chunk_by(|left, right| left == right)) {
            places.resize(places.len() + equal.len(), place);
        }
        frames.dedup();
        let results = self.results_of(&frames)?;
        if results.len() == places.len() {
            return Ok(results);
        }
        Ok(take(&results, &UInt32Array::from(places), None)?)
    }

    fn size(&self) -> usize {
        self.state.as_ref().map_or(0, |(accumulator, _)| accumulator.size())
    }
}
