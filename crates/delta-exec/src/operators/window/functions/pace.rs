//! Keeps batches short where each row gets its own copy of a long array.

use std::ops::Range;

/// The work of the first batch, which is small enough for any result.
const FIRST_WORK: usize = 1 << 16;

/// Learns how much work fills a batch. A row's work is the length of its partition, since that
/// bounds its result.
pub(super) struct Pace {
    max_bytes: usize,
    max_work: usize,
}

impl Pace {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, max_work: FIRST_WORK }
    }

    /// Returns how many rows to compute next, given the partition of each row that waits.
    pub(super) fn rows(&self, partitions: &[Range<usize>]) -> usize {
        let mut work = 0;
        let fits = |partition: &&Range<usize>| {
            work += partition.len();
            work <= self.max_work
        };
        partitions.iter().take_while(fits).count().max(1)
    }

    /// Notes that the results of rows in these partitions took `bytes`.
    pub(super) fn observe(&mut self, partitions: &[Range<usize>], bytes: usize) {
        let work: usize = partitions.iter().map(Range::len).sum();
        let filling = work.saturating_mul(self.max_bytes) / bytes.max(1);
        self.max_work = filling.min(work.max(self.max_work / 2).saturating_mul(2));
    }
}
