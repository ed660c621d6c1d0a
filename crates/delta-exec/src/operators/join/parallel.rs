//! Shares the work on a large build side among threads.
//!
//! The threads are scoped, so that each can fill its own part of one array. The partitions of the
//! join wait meanwhile, which leaves the cores free.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::thread;

/// Fewer rows than this are not worth a thread.
const MIN_ROWS_PER_THREAD: usize = 1 << 16;

/// How many threads work on one build side.
#[derive(Debug, Clone, Copy)]
pub(super) struct Threads(usize);

impl Threads {
    pub(super) const ONE: Self = Self(1);

    pub(super) fn new(rows: usize, available: usize) -> Self {
        Self((rows / MIN_ROWS_PER_THREAD).min(available).max(1))
    }

    /// Returns the length of the parts into which `len` elements are divided, one for each thread.
    pub(super) fn part_len(self, len: usize) -> usize {
        len.div_ceil(self.0).max(1)
    }

    /// Applies `work` to each part, and returns the results in order.
    pub(super) fn map<T: Send, R: Send>(
        self,
        parts: impl Iterator<Item = T> + Send,
        work: impl Fn(T) -> R + Sync,
    ) -> Vec<R> {
        if self.0 == 1 {
            return parts.map(work).collect();
        }
        let parts = Mutex::new(parts.enumerate());
        let results = Mutex::new(Vec::new());
        let next = || parts.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain = || {
            while let Some((number, part)) = next() {
                let result = (number, work(part));
                results.lock().unwrap_or_else(PoisonError::into_inner).push(result);
            }
        };
        thread::scope(|scope| {
            for _ in 1..self.0 {
                // If a thread cannot be started, the others do its work.
                _ = thread::Builder::new().spawn_scoped(scope, drain);
            }
            drain();
        });
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_by_key(|(number, _)| *number);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Divides `array` among the threads. `work` is given each part and the index of its start.
    pub(super) fn fill<T: Send>(self, array: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
        let len = self.part_len(array.len());
        self.map(array.chunks_mut(len).enumerate(), |(number, part)| work(number * len, part));
    }
}

/// Calls `visit` in order with the index of each value in `range`, and its distance from the start.
#[inline]
pub(super) fn each_within(values: &[u32], range: Range<usize>, mut visit: impl FnMut(u32, usize)) {
    const BLOCK: usize = 1024;
    let distance = |value: u32| (value as usize).wrapping_sub(range.start);
    let mut chosen = [0_u16; BLOCK];
    for (number, block) in values.chunks(BLOCK).enumerate() {
        // Choosing the values first avoids a branch that would often be mispredicted.
        let mut count = 0;
        for (at, &value) in block.iter().enumerate() {
            chosen[count % BLOCK] = at as u16;
            count += usize::from(distance(value) < range.len());
        }
        for &at in &chosen[..count] {
            visit((number * BLOCK) as u32 + u32::from(at), distance(block[usize::from(at)]));
        }
    }
}
