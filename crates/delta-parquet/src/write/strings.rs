//! The values of a text column.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::{Array, AsArray};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::{Bounds, PAGE_BYTES, PageValues, Values, is_worth_a_dictionary, packed_size, widened};

/// Longer bounds are cut, as the Parquet crate cuts them.
const MAX_BOUND: usize = 64;

/// A view holds a text of up to so many bytes itself, and is then equal only for equal texts.
const INLINE: u32 = 12;

/// Texts as PLAIN stores them, each after its length.
#[derive(Default)]
struct Texts {
    bytes: Vec<u8>,
    places: Vec<Range<usize>>,
}

impl Texts {
    fn push(&mut self, text: &[u8]) -> u32 {
        self.bytes.extend_from_slice(&(text.len() as u32).to_le_bytes());
        self.places.push(self.bytes.len()..self.bytes.len() + text.len());
        self.bytes.extend_from_slice(text);
        self.places.len() as u32 - 1
    }

    fn get(&self, index: u32) -> &[u8] {
        &self.bytes[self.places[index as usize].clone()]
    }

    /// The least and the greatest of some.
    fn bounds(&self, indices: impl Iterator<Item = u32>) -> Option<Bounds> {
        // The first bytes nearly always decide, and compare at once.
        let mut keys = indices.map(|index| {
            let text = self.get(index);
            let padded = || std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
            (u64::from_be_bytes(text.first_chunk().copied().unwrap_or_else(padded)), text)
        });
        let first = keys.next()?;
        let (least, most) = keys.fold((first, first), |(least, most), key| {
            if key.0 > least.0 && key.0 < most.0 {
                (least, most)
            } else {
                (least.min(key), most.max(key))
            }
        });
        Some((least.1.to_vec(), most.1.to_vec()))
    }

    fn memory(&self) -> usize {
        self.bytes.capacity() + self.places.capacity() * size_of::<Range<usize>>()
    }
}

#[derive(Default)]
struct Lookup {
    short: foldhash::HashMap<u128, u32>,
    long: HashTable<u32>,
    hasher: RandomState,
}

impl Lookup {
    fn long(&mut self, text: &[u8], entries: &mut Texts) -> u32 {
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
    /// While there is one, the page's values are in `indices`, and afterwards in `plain`.
    lookup: Option<Lookup>,
    entries: Texts,
    indices: Vec<u32>,
    plain: Texts,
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
        let (count, is_first) = (self.entries.places.len(), self.bounds.is_none());
        if is_first && count > 0 && !is_worth_a_dictionary(count, self.indices.len()) {
            let entries = std::mem::take(&mut self.entries);
            for index in self.indices.drain(..) {
                self.plain.push(entries.get(index));
            }
            self.lookup = None;
        }
        let (values, bounds) = if self.indices.is_empty() {
            let bounds = self.plain.bounds(0..self.plain.places.len() as u32);
            self.plain.places.clear();
            let next = Vec::with_capacity(self.plain.bytes.len().min(PAGE_BYTES));
            (PageValues::Plain(std::mem::replace(&mut self.plain.bytes, next)), bounds)
        } else {
            let mut is_used = vec![false; count];
            self.indices.iter().for_each(|index| is_used[*index as usize] = true);
            let bounds =
                self.entries.bounds((0..count as u32).filter(|index| is_used[*index as usize]));
            (PageValues::Indices(std::mem::take(&mut self.indices)), bounds)
        };
        self.lookup.take_if(|_| self.entries.bytes.len() >= PAGE_BYTES);
        let cut = bounds.as_ref().map(|(least, most)| (cut_down(least), cut_up(most)));
        self.bounds = widened(self.bounds.take(), bounds);
        (values, cut)
    }

    fn dictionary(&mut self) -> (Vec<u8>, usize) {
        let entries = std::mem::take(&mut self.entries);
        (entries.bytes, entries.places.len())
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let (least, most) = self.bounds.as_ref().map(|(least, most)| (least, most)).unzip();
        let is_exact = |bound: Option<&Vec<u8>>| bound.is_some_and(|text| text.len() <= MAX_BOUND);
        let (low, high) =
            (least.map(|text| cut_down(text).into()), most.map(|text| cut_up(text).into()));
        Statistics::ByteArray(
            ValueStatistics::new(low, high, None, Some(nulls), false)
                .with_min_is_exact(is_exact(least))
                .with_max_is_exact(is_exact(most)),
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
                + packed_size(self.indices.len(), self.entries.places.len()),
            memory,
        )
    }
}

/// The whole characters within the limit.
fn start_of(text: &[u8]) -> &str {
    text[..text.len().min(MAX_BOUND)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

fn cut_down(text: &[u8]) -> Vec<u8> {
    start_of(text).into()
}

fn cut_up(text: &[u8]) -> Vec<u8> {
    let start = start_of(text);
    let raised = start.char_indices().rev().find_map(|(at, last)| {
        Some(format!("{}{}", &start[..at], char::from_u32(u32::from(last) + 1)?))
    });
    raised.filter(|_| start.len() < text.len()).map_or_else(|| text.to_vec(), String::into_bytes)
}
