//! Remembers which rows have found a match.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// One bit for each row, which any partition may set.
#[derive(Debug)]
pub(super) struct Marks(Vec<AtomicU64>);

impl Marks {
    pub(super) fn new(rows: usize) -> Self {
        Self((0..rows.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> bool {
        self.0[row / 64].load(Relaxed) >> (row % 64) & 1 == 1
    }

    /// Marks a row, and returns whether this call was the first to do so.
    #[inline]
    pub(super) fn set(&self, row: usize) -> bool {
        let bit = 1 << (row % 64);
        !self.get(row) && self.0[row / 64].fetch_or(bit, Relaxed) & bit == 0
    }
}

/// Lets a search jump over the runs of marked rows in a table, so that it passes each about once.
///
/// The entry for a place is a later place, and all rows between the two are marked. That stays true
/// in whatever order partitions write.
#[derive(Debug)]
pub(super) struct Shortcuts(Vec<AtomicU32>);

impl Shortcuts {
    pub(super) fn new(places: usize) -> Self {
        Self((1..=places as u32).map(AtomicU32::new).collect())
    }

    /// Returns the first place from `start` on that is not marked, or else one from `end` on.
    pub(super) fn skip(&self, start: u32, end: u32, is_marked: impl Fn(u32) -> bool) -> u32 {
        let mut found = start;
        while found < end && is_marked(found) {
            found = self.0[found as usize].load(Relaxed);
        }
        let mut place = start;
        while place < found {
            let entry = &self.0[place as usize];
            place = entry.load(Relaxed);
            if place < found {
                entry.store(found, Relaxed);
            }
        }
        found
    }
}
