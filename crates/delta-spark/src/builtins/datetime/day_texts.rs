//! Remembers the text of each day in a range, since a column of dates has few distinct values.

use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use arrow::array::{ArrayRef, Date32Array, StringViewArray, StringViewBuilder};
use arrow::compute::{max, min, take};
use arrow::datatypes::Int32Type;
use delta_error::Result;

/// The range grows by whole blocks of this many days, so that it is seldom written again.
const BLOCK: i32 = 1024;
/// About 180 years.
const MAX_DAYS: u32 = 64 * BLOCK.unsigned_abs();
const MAX_TEXT_LENGTH: usize = 64;
/// Fewer rows are faster to write one by one.
const MIN_ROWS: usize = 256;

#[derive(Default)]
enum State {
    #[default]
    Empty,
    Known(RangeInclusive<i32>, StringViewArray),
    /// Some day could not be written, or its text was long.
    Unsuitable,
}

#[derive(Default)]
pub(super) struct DayTexts(Mutex<State>);

impl DayTexts {
    /// Returns the texts of `days`, or `None` if they are better written row by row.
    pub(super) fn texts(
        &self,
        days: &Date32Array,
        write: impl Fn(i32, &mut String) -> Result<()>,
    ) -> Option<ArrayRef> {
        let (first, texts) = self.covering(min(days)?..=max(days)?, days.len(), write)?;
        take(&texts, &days.unary::<_, Int32Type>(|day| day.wrapping_sub(first)), None).ok()
    }

    /// Returns a first day and the texts from it on, among which are those of `needed`.
    fn covering(
        &self,
        needed: RangeInclusive<i32>,
        rows: usize,
        write: impl Fn(i32, &mut String) -> Result<()>,
    ) -> Option<(i32, StringViewArray)> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut first = needed.start() & !(BLOCK - 1);
        let mut last = needed.end() | (BLOCK - 1);
        match &*state {
            State::Empty => {}
            State::Known(known, texts) if known.contains(&first) && known.contains(&last) => {
                return Some((*known.start(), texts.clone()));
            }
            State::Known(known, _) => {
                first = first.min(*known.start());
                last = last.max(*known.end());
            }
            State::Unsuitable => return None,
        }
        if rows < MIN_ROWS || last.abs_diff(first) >= MAX_DAYS {
            return None;
        }
        *state = State::Unsuitable;
        let mut texts = StringViewBuilder::new();
        let mut text = String::new();
        for day in first..=last {
            text.clear();
            write(day, &mut text).ok().filter(|()| text.len() <= MAX_TEXT_LENGTH)?;
            texts.append_value(&text);
        }
        let texts = texts.finish();
        *state = State::Known(first..=last, texts.clone());
        Some((first, texts))
    }
}
