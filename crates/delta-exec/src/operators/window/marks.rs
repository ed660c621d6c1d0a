//! One bit for each row, such as whether it starts a partition.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

/// Walks forward over the marked rows. The arguments of its methods must never decrease.
#[derive(Debug, Clone)]
pub(super) struct Marks {
    words: Arc<[u64]>,
    rows: usize,
    /// How many marks are passed.
    passed: usize,
    /// The last mark that is passed.
    previous: usize,
    /// The first mark that is not passed, or `rows` if there is none.
    next: usize,
}

impl Marks {
    pub(super) fn new(bits: &BooleanBuffer) -> Self {
        let words = bits.bit_chunks().iter_padded().collect();
        let mut marks = Self { words, rows: bits.len(), passed: 0, previous: 0, next: 0 };
        marks.next = marks.first_from(0);
        marks
    }

    #[inline]
    fn first_from(&self, row: usize) -> usize {
        let mut index = row / 64;
        let mut word = self.words.get(index).map_or(0, |word| word & (u64::MAX << (row % 64)));
        while word == 0 {
            index += 1;
            let Some(next) = self.words.get(index) else { return self.rows };
            word = *next;
        }
        index * 64 + word.trailing_zeros() as usize
    }

    #[inline]
    fn pass(&mut self) {
        self.previous = self.next;
        self.next = self.first_from(self.next + 1);
        self.passed += 1;
    }

    /// Returns how many rows before `row` are marked. `row` is at most the number of rows.
    #[inline]
    pub(super) fn count_before(&mut self, row: usize) -> usize {
        while self.next < row {
            self.pass();
        }
        self.passed
    }

    /// Returns the row of mark number `index`, or the number of rows if there are fewer marks.
    #[inline]
    pub(super) fn row_of(&mut self, index: usize) -> usize {
        while self.passed < index && self.next < self.rows {
            self.pass();
        }
        self.next
    }

    /// Returns the rows from the last mark that is not after `row`, up to the next mark.
    #[inline]
    pub(super) fn run_of(&mut self, row: usize) -> Range<usize> {
        self.count_before(row + 1);
        self.previous..self.next
    }
}
