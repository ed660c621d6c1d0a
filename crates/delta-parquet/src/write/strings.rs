//! Encodes the values of a string column.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::{Array, AsArray};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::{
    Bounds, PAGE_BYTES, PageValues, Values, is_worth_a_dictionary, merge_bounds, packed_size,
};

/// The length in bytes to which min/max statistics are truncated, as in the `parquet` crate.
const MAX_BOUND: usize = 64;

/// The maximum length of a string that is stored inline in its view. Two inline views are equal
/// exactly if their strings are equal.
const INLINE: u32 = 12;

/// A list of PLAIN-encoded strings, each preceded by its length.
#[derive(Default)]
struct PlainStrings {
    bytes: Vec<u8>,
    ranges: Vec<Range<usize>>,
}

impl PlainStrings {
    fn push(&mut self, text: &[u8]) -> u32 {
        self.bytes.extend_from_slice(&(text.len() as u32).to_le_bytes());
        self.ranges.push(self.bytes.len()..self.bytes.len() + text.len());
        self.bytes.extend_from_slice(text);
        self.ranges.len() as u32 - 1
    }

    fn get(&self, index: u32) -> &[u8] {
        &self.bytes[self.ranges[index as usize].clone()]
    }

    /// Returns the minimum and maximum of the strings at `indices`.
    fn bounds(&self, indices: impl Iterator<Item = u32>) -> Option<Bounds> {
        // Compare the first eight bytes as one integer, which nearly always decides the order.
        let mut keys = indices.map(|index| {
            let text = self.get(index);
            let padded = || std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
            (u64::from_be_bytes(text.first_chunk().copied().unwrap_or_else(padded)), text)
        });
        let first = keys.next()?;
        let (min, max) = keys.fold((first, first), |(min, max), key| {
            if key.0 > min.0 && key.0 < max.0 { (min, max) } else { (min.min(key), max.max(key)) }
        });
        Some((min.1.to_vec(), max.1.to_vec()))
    }

    fn memory(&self) -> usize {
        self.bytes.capacity() + self.ranges.capacity() * size_of::<Range<usize>>()
    }
}

/// Maps strings to dictionary indices: inline strings by their view, and longer strings by hash.
#[derive(Default)]
struct Lookup {
    short: foldhash::HashMap<u128, u32>,
    long: HashTable<u32>,
    hasher: RandomState,
}

impl Lookup {
    fn long(&mut self, text: &[u8], entries: &mut PlainStrings) -> u32 {
        let hash = self.hasher.hash_one(text);
        if let Some(index) = self.long.find(hash, |index| entries.get(*index) == text) {
            return *index;
        }
        let index = entries.push(text);
        self.long.insert_unique(hash, index, |index| self.hasher.hash_one(entries.get(*index)));
        index
    }
}

#[derive(Default)]
pub(super) struct Strings {
    /// `None` if no dictionary is in use. The current page's values are in `indices` while a
    /// dictionary is in use, and in `plain` otherwise.
    lookup: Option<Lookup>,
    entries: PlainStrings,
    indices: Vec<u32>,
    plain: PlainStrings,
    bounds: Option<Bounds>,
}

impl Strings {
    pub(super) fn new(uses_dictionary: bool) -> Self {
        Self { lookup: uses_dictionary.then(Lookup::default), ..Self::default() }
    }
}

impl Values for Strings {
    fn push(&mut self, array: &dyn Array) -> usize {
        let array = array.as_string_view();
        for (row, &view) in array.views().iter().enumerate().filter(|(row, _)| array.is_valid(*row))
        {
            let text = || array.value(row).as_bytes();
            let target = if self.lookup.is_some() { &mut self.entries } else { &mut self.plain };
            if target.bytes.len() >= PAGE_BYTES {
                return row;
            }
            match &mut self.lookup {
                Some(lookup) if view as u32 <= INLINE => {
                    self.indices
                        .push(*lookup.short.entry(view).or_insert_with(|| target.push(text())));
                }
                Some(lookup) => self.indices.push(lookup.long(text(), target)),
                None => drop(target.push(text())),
            }
        }
        array.len()
    }

    fn end_page(&mut self) -> (PageValues, Option<Bounds>) {
        let count = self.entries.ranges.len();
        let is_first = self.bounds.is_none();
        if is_first && count > 0 && !is_worth_a_dictionary(count, self.indices.len()) {
            let entries = std::mem::take(&mut self.entries);
            for index in self.indices.drain(..) {
                self.plain.push(entries.get(index));
            }
            self.lookup = None;
        }
        let (values, bounds) = if self.indices.is_empty() {
            let bounds = self.plain.bounds(0..self.plain.ranges.len() as u32);
            self.plain.ranges.clear();
            let next = Vec::with_capacity(self.plain.bytes.len().min(PAGE_BYTES));
            (PageValues::Plain(std::mem::replace(&mut self.plain.bytes, next)), bounds)
        } else {
            let mut is_used = vec![false; count];
            for index in &self.indices {
                is_used[*index as usize] = true;
            }
            let bounds =
                self.entries.bounds((0..count as u32).filter(|index| is_used[*index as usize]));
            (PageValues::Indices(std::mem::take(&mut self.indices)), bounds)
        };
        self.lookup.take_if(|_| self.entries.bytes.len() >= PAGE_BYTES);
        let truncated = bounds.as_ref().map(|(min, max)| (truncate_min(min), truncate_max(max)));
        self.bounds = merge_bounds(self.bounds.take(), bounds);
        (values, truncated)
    }

    fn dictionary(&mut self) -> (Vec<u8>, usize) {
        let entries = std::mem::take(&mut self.entries);
        (entries.bytes, entries.ranges.len())
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let (min, max) = self.bounds.as_ref().map(|(min, max)| (min, max)).unzip();
        let is_exact = |bound: Option<&Vec<u8>>| bound.is_some_and(|text| text.len() <= MAX_BOUND);
        let low = min.map(|text| truncate_min(text).into());
        let high = max.map(|text| truncate_max(text).into());
        Statistics::ByteArray(
            ValueStatistics::new(low, high, None, Some(nulls), false)
                .with_min_is_exact(is_exact(min))
                .with_max_is_exact(is_exact(max)),
        )
    }

    fn size(&self) -> (usize, usize) {
        let lookup = self
            .lookup
            .as_ref()
            .map_or(0, |lookup| 33 * lookup.short.capacity() + 5 * lookup.long.capacity());
        let memory =
            self.entries.memory() + self.plain.memory() + 4 * self.indices.capacity() + lookup;
        (
            self.entries.bytes.len()
                + self.plain.bytes.len()
                + packed_size(self.indices.len(), self.entries.ranges.len()),
            memory,
        )
    }
}

/// Returns the longest prefix of whole characters that fits into [`MAX_BOUND`] bytes.
fn truncated_prefix(text: &[u8]) -> &str {
    text[..text.len().min(MAX_BOUND)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// Truncates a minimum value. A prefix is still a lower bound.
fn truncate_min(text: &[u8]) -> Vec<u8> {
    truncated_prefix(text).into()
}

/// Truncates a maximum value, and increments its last character so that it stays an upper bound.
/// Returns the whole string if it is short enough or no character can be incremented.
fn truncate_max(text: &[u8]) -> Vec<u8> {
    let start = truncated_prefix(text);
    let raised = start.char_indices().rev().find_map(|(at, last)| {
        Some(format!("{}{}", &start[..at], char::from_u32(u32::from(last) + 1)?))
    });
    raised.filter(|_| start.len() < text.len()).map_or_else(|| text.to_vec(), String::into_bytes)
}
