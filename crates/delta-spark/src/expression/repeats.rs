//! Finds the repeated strings of a batch, so that a kernel computes each result once.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use datafusion::logical_expr::ColumnarValue;
use delta_error::Result;
use foldhash::fast::FixedState;

/// The search ends after this many rows unless some of them are repeats.
const SAMPLE: usize = 512;
const MIN_REPEATS_IN_SAMPLE: usize = 32;
/// No result may have more bytes, since Arrow's offsets could not address them.
const MAX_RESULT_SIZE: usize = i32::MAX as usize;

pub(super) struct Repeats {
    /// The arguments, with one row for each distinct string in the order in which they occur.
    pub arguments: Vec<ColumnarValue>,
    pub rows: usize,
    /// For each original row, its row among those.
    places: UInt32Array,
}

impl Repeats {
    /// Returns `None` unless a string with many repeats is the only argument that is not constant.
    pub(super) fn find(arguments: &[ColumnarValue]) -> Result<Option<Self>> {
        let mut columns = arguments.iter().enumerate().filter_map(|(index, own)| match own {
            ColumnarValue::Array(column) => Some((index, column)),
            ColumnarValue::Scalar(_) => None,
        });
        let (Some((index, column)), None) = (columns.next(), columns.next()) else {
            return Ok(None);
        };
        let Some((firsts, places)) = column.as_string_view_opt().and_then(distinct_views) else {
            return Ok(None);
        };
        let rows = firsts.len();
        let mut arguments = arguments.to_vec();
        arguments[index] = take(column, &UInt32Array::from(firsts), None)?.into();
        Ok(Some(Self { arguments, rows, places: places.into() }))
    }

    /// Returns the result of each original row, or `None` if those may be too large. The kernel then
    /// has to see all rows, to apply its limits.
    pub(super) fn spread(&self, results: &ArrayRef) -> Result<Option<ArrayRef>> {
        let fits = |copies: usize| results.get_buffer_memory_size() <= MAX_RESULT_SIZE / copies;
        let most_copies = || {
            let mut counts = vec![0; self.rows];
            self.places.values().iter().for_each(|place| counts[*place as usize] += 1);
            counts.into_iter().fold(1, usize::max)
        };
        if fits(self.places.len()) || fits(most_copies()) {
            return Ok(Some(take(results, &self.places, None)?));
        }
        Ok(None)
    }
}

/// Returns the first row with each view, and each row's place among those, if at most half of the
/// views are distinct. Equal strings have equal views if they are short or come from a dictionary.
fn distinct_views(texts: &StringViewArray) -> Option<(Vec<u32>, Vec<u32>)> {
    /// No string is as long as this view says.
    const NULL: u128 = u128::MAX;
    const FREE: u32 = u32::MAX;
    if !(SAMPLE..FREE as usize).contains(&texts.len()) {
        return None;
    }
    let mut slots = vec![FREE; (2 * texts.len()).next_power_of_two()];
    let mask = slots.len() - 1;
    let mut views = Vec::new();
    let mut firsts = Vec::new();
    let mut places = Vec::with_capacity(texts.len());
    for (row, view) in texts.views().iter().enumerate() {
        let view = if texts.is_valid(row) { *view } else { NULL };
        let mut slot = FixedState::default().hash_one(view) as usize & mask;
        while views.get(slots[slot] as usize).is_some_and(|known| *known != view) {
            slot = (slot + 1) & mask;
        }
        if slots[slot] == FREE {
            let is_rare = row >= SAMPLE && row - views.len() < MIN_REPEATS_IN_SAMPLE;
            if is_rare || 2 * views.len() >= texts.len() {
                return None;
            }
            slots[slot] = views.len() as u32;
            views.push(view);
            firsts.push(row as u32);
        }
        places.push(slots[slot]);
    }
    Some((firsts, places))
}
