//! A stable sort of rows in memory.
//!
//! It works in rounds. Each packs the next bits of the keys into one word with the row's number,
//! and sorts only the rows that still tie. So a key that decides nothing is never read.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{SortColumn, SortOptions, take_arrays};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalSortExpr;

use super::codes::{bytes_of, leading_bytes};
use super::digits::{Digit, null_digit, value_digits};
use super::radix::sort_words;

/// About how much memory the sort takes for each row, beside the row itself.
pub(crate) const BYTES_PER_ROW: usize = 48;

/// How many bytes of a string one word holds, beside their count and the row's number.
const WORD_BYTES: usize = 11;

/// The order of some rows.
pub(crate) struct Sorted {
    /// The number of the row at each place.
    pub(crate) order: Vec<u32>,
    /// For each place but the first, how many leading keys equal those of the place before.
    pub(crate) shared: Vec<u16>,
}

pub(crate) fn sort_columns(
    keys: &[PhysicalSortExpr],
    batch: &RecordBatch,
) -> Result<Vec<SortColumn>> {
    keys.iter().map(|key| key.evaluate_to_sort_column(batch)).collect()
}

/// Returns the `rows` of `batch`, and does not copy them if they follow one another.
pub(crate) fn take_rows(batch: &RecordBatch, rows: &[u32]) -> Result<RecordBatch> {
    if rows.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
        return Ok(batch.slice(rows.first().map_or(0, |first| *first as usize), rows.len()));
    }
    let columns = take_arrays(batch.columns(), &UInt32Array::from(rows.to_vec()), None)?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &options)?)
}

/// Sorts `rows` rows by `keys`, in the order of Arrow's row format.
pub(crate) fn sort(keys: &[SortColumn], rows: usize) -> Result<Sorted> {
    let mut rounds = Rounds {
        sorted: Sorted { order: (0..rows as u32).collect(), shared: vec![keys.len() as u16; rows] },
        ties: (rows > 1).then_some(0..rows).into_iter().collect(),
        row_bits: usize::BITS - rows.leading_zeros(),
        digits: VecDeque::new(),
    };
    for (key, SortColumn { values, options }) in (0..).zip(keys) {
        while rounds.pending_bits() + rounds.row_bits >= u64::BITS {
            rounds.by_digits(true);
        }
        if rounds.ties.is_empty() {
            return Ok(rounds.sorted);
        }
        let options = options.unwrap_or_default();
        let nulls = values.logical_nulls().and_then(|nulls| null_digit(&nulls, options));
        rounds.digits.extend(nulls.map(|digit| (key, digit)));
        if let Some(digits) = value_digits(values, options) {
            rounds.digits.extend(digits.into_iter().map(|digit| (key, digit)));
            continue;
        }
        rounds.by_all_digits(true);
        if rounds.ties.is_empty() {
            return Ok(rounds.sorted);
        } else if let Some(bytes) = bytes_of(values) {
            rounds.by_bytes(key, &bytes, options);
        } else {
            let field = SortField::new_with_options(values.data_type().clone(), options);
            let encoded = RowConverter::new(vec![field])?.convert_columns(&[Arc::clone(values)])?;
            let bytes: Vec<_> = encoded.iter().map(|row| row.data()).collect();
            rounds.by_bytes(key, &bytes, SortOptions::default());
        }
    }
    rounds.by_all_digits(false);
    Ok(rounds.sorted)
}

struct Rounds {
    sorted: Sorted,
    /// The runs of two or more places whose rows are equal so far.
    ties: Vec<Range<usize>>,
    row_bits: u32,
    /// What is to be sorted by next, each with the number of its key.
    digits: VecDeque<(u16, Digit)>,
}

impl Rounds {
    fn pending_bits(&self) -> u32 {
        self.digits.iter().map(|(_, digit)| digit.bits).sum()
    }

    fn by_all_digits(&mut self, has_more_keys: bool) {
        while !self.digits.is_empty() {
            self.by_digits(has_more_keys);
        }
    }

    /// Sorts each tie by as many pending bits as fit in a word.
    fn by_digits(&mut self, has_more_keys: bool) {
        let Sorted { order, shared } = &mut self.sorted;
        let row_mask = (1 << self.row_bits) - 1;
        let mut words = Vec::with_capacity(self.ties.iter().map(Range::len).sum());
        for tie in &self.ties {
            words.extend(order[tie.clone()].iter().map(|row| u64::from(*row)));
        }
        // The key that each bit of a word belongs to, from the highest bit down.
        let mut keys = [0; u64::BITS as usize];
        let mut used = 0;
        while let Some((key, digit)) = self.digits.front_mut() {
            let bits = digit.bits.min(u64::BITS - self.row_bits - used);
            keys[used as usize..][..bits as usize].fill(*key);
            used += bits;
            digit.bits -= bits;
            // Bits that an earlier round has sorted by are shifted out at the top.
            let top = u64::BITS - bits;
            for word in words.iter_mut().filter(|_| bits > 0) {
                let value = digit.values[(*word & row_mask) as usize] >> digit.bits;
                *word |= value << top >> (used - bits);
            }
            if digit.bits > 0 {
                break;
            }
            self.digits.pop_front();
        }
        let needs_ties = has_more_keys || !self.digits.is_empty();
        let mut scratch = vec![0; self.ties.iter().map(Range::len).max().unwrap_or(0)];
        let mut rest = &mut words[..];
        for tie in std::mem::take(&mut self.ties) {
            let words;
            (words, rest) = rest.split_at_mut(tie.len());
            sort_words(words, &mut scratch, self.row_bits);
            for (row, word) in order[tie.clone()].iter_mut().zip(&*words) {
                *row = (word & row_mask) as u32;
            }
            for (shared, pair) in shared[tie.start + 1..].iter_mut().zip(words.windows(2)) {
                let differing = (pair[0] ^ pair[1]) & !row_mask;
                *shared = *keys.get(differing.leading_zeros() as usize).unwrap_or(shared);
            }
            if needs_ties {
                let mut start = tie.start;
                for equal in words.chunk_by(|left, right| left ^ right <= row_mask) {
                    if equal.len() > 1 {
                        self.ties.push(start..start + equal.len());
                    }
                    start += equal.len();
                }
            }
        }
    }

    /// Sorts each tie by the byte strings `values`, a few bytes at a time.
    fn by_bytes(&mut self, key: u16, values: &[&[u8]], options: SortOptions) {
        let Sorted { order, shared } = &mut self.sorted;
        let flip = if options.descending { u128::MAX << u32::BITS } else { 0 };
        let mut open: Vec<_> = self.ties.drain(..).map(|tie| (tie, 0)).collect();
        let mut words = Vec::new();
        while let Some((tie, depth)) = open.pop() {
            let rows = &mut order[tie.clone()];
            let rest = |row: u32, depth: usize| &values[row as usize][depth..];
            let depth = depth + common_length(rows.iter().map(|row| rest(*row, depth)));
            words.clear();
            words.extend(rows.iter().map(|&row| {
                let rest = rest(row, depth);
                let bytes = leading_bytes(rest) >> 40 << 8;
                let word = (bytes | rest.len().min(WORD_BYTES + 1) as u128) << u32::BITS;
                (word ^ flip) | u128::from(row)
            }));
            words.sort_by_key(|word| word >> u32::BITS);
            rows.iter_mut().zip(&words).for_each(|(row, word)| *row = *word as u32);
            let mut start = tie.start;
            for equal in words.chunk_by(|left, right| (left ^ right) >> u32::BITS == 0) {
                if start > tie.start {
                    shared[start] = key;
                }
                let places = start..start + equal.len();
                start = places.end;
                let length = usize::from(((equal[0] ^ flip) >> u32::BITS) as u8);
                if equal.len() > 1 && length > WORD_BYTES {
                    open.push((places, depth + WORD_BYTES));
                } else if equal.len() > 1 {
                    self.ties.push(places);
                }
            }
        }
    }
}

/// Returns the length of the prefix that all `values` have.
fn common_length<'a>(mut values: impl Iterator<Item = &'a [u8]>) -> usize {
    let mut prefix = values.next().unwrap_or_default();
    for value in values {
        if prefix.is_empty() {
            break;
        } else if !value.starts_with(prefix) {
            prefix = &prefix[..prefix.iter().zip(value).take_while(|(a, b)| a == b).count()];
        }
    }
    prefix.len()
}
