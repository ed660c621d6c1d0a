//! The keys of a build side as a bitmap.
//!
//! Each key has a *slot*. For one integer key of a narrow range that is its distance from the least
//! key, and the set is exact. Otherwise it comes from a hash, and the set is a Bloom filter.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::BooleanBuffer;
use datafusion::error::Result;

use super::keys::{extent, integers};
use super::parallel::{Threads, each_within};
use crate::operators::hashing::hash_keys;

/// With this many slots for each row, at most one in as many other keys shares a slot with a row.
const HASHED_SLOTS_PER_ROW: u64 = 16;
const MIN_HASHED_SLOTS: u64 = 1 << 14;
const MAX_SLOTS: u64 = 1 << 31;

/// How many rows are converted at a time, so that the values in between stay in the cache.
const CHUNK_ROWS: usize = 8192;

/// How keys map to slots.
#[derive(Debug, Clone, Copy)]
pub(super) enum Layout {
    /// There is no key, so all rows are in slot 0.
    Single,
    /// The integers from `min` on have the first `len` slots, and NULL has the next but one.
    Dense {
        min: i64,
        len: u32,
    },
    Hashed {
        bits: u32,
    },
}

impl Layout {
    /// Chooses the layout for the `rows` rows of a build side.
    pub(super) fn choose(keys: &[ArrayRef], rows: usize) -> Self {
        let rows = rows as u64;
        // A wider range is worth its memory while its bitmap fits in the cache.
        let max_len = (rows * 128).max((rows * 4096).clamp(1 << 17, 1 << 23)).min(MAX_SLOTS);
        match keys {
            [] => Self::Single,
            [key]
                if let Some((min, max)) = integers(key).and_then(|all| extent(key, &all))
                    && max.abs_diff(min) < max_len =>
            {
                Self::Dense { min, len: max.abs_diff(min) as u32 + 1 }
            }
            _ => {
                let slots = (rows * HASHED_SLOTS_PER_ROW).clamp(MIN_HASHED_SLOTS, MAX_SLOTS);
                Self::Hashed { bits: slots.next_power_of_two().ilog2() }
            }
        }
    }

    /// Whether only equal keys share a slot.
    pub(super) fn is_exact(self) -> bool {
        !matches!(self, Self::Hashed { .. })
    }

    /// Returns the slot that is never in a set. It is for the rows that cannot match.
    pub(super) fn nowhere(self) -> u32 {
        match self {
            Self::Single => 1,
            Self::Dense { len, .. } => len,
            Self::Hashed { bits } => 1 << bits,
        }
    }

    /// Returns the slot of each of the `rows` rows. A NULL is a value like any other.
    pub(super) fn slots(
        self,
        keys: &[ArrayRef],
        rows: usize,
        threads: Threads,
    ) -> Result<Vec<u32>> {
        let mut slots = vec![0; rows];
        let chunks = slots.chunks_mut(CHUNK_ROWS).enumerate();
        let outcomes = threads.map(chunks, |(number, slots)| {
            if slots.len() == rows {
                return self.fill(keys, slots);
            }
            let keys = keys.iter().map(|key| key.slice(number * CHUNK_ROWS, slots.len()));
            self.fill(&keys.collect::<Vec<_>>(), slots)
        });
        outcomes.into_iter().collect::<Result<()>>()?;
        Ok(slots)
    }

    fn fill(self, keys: &[ArrayRef], slots: &mut [u32]) -> Result<()> {
        match self {
            Self::Single => {}
            Self::Dense { min, len } => {
                let Some(values) = integers(&keys[0]) else {
                    return datafusion::common::internal_err!("join keys differ in type");
                };
                for (slot, value) in slots.iter_mut().zip(values.iter()) {
                    *slot = (value.wrapping_sub(min) as u64).min(len.into()) as u32;
                }
                if let Some(nulls) = keys[0].nulls() {
                    move_others(slots, nulls.inner(), len + 1);
                }
            }
            Self::Hashed { bits } => {
                let mut hashes = Vec::new();
                hash_keys(keys, slots.len(), &mut hashes)?;
                for (slot, hash) in slots.iter_mut().zip(hashes) {
                    *slot = (hash.wrapping_mul(0xd6e8_feb8_6659_fd93) >> (64 - bits)) as u32;
                }
            }
        }
        Ok(())
    }
}

/// Moves the rows that are not among those that `stay` to `slot`.
pub(super) fn move_others(slots: &mut [u32], stay: &BooleanBuffer, slot: u32) {
    (!stay).set_indices().for_each(|row| slots[row] = slot);
}

/// The slots that hold at least one row.
#[derive(Debug)]
pub(super) struct KeySet {
    pub layout: Layout,
    pub words: Vec<u64>,
}

impl KeySet {
    pub(super) fn new(layout: Layout, slots: &[u32], threads: Threads) -> Self {
        let nowhere = layout.nowhere() as usize;
        let mut words = vec![0_u64; (nowhere + 2).div_ceil(64)];
        threads.fill(&mut words, |first, words| {
            let own = first * 64..(first + words.len()) * 64;
            each_within(slots, own, |_, slot| words[slot / 64] |= 1 << (slot % 64));
        });
        words[nowhere / 64] &= !(1 << (nowhere % 64));
        Self { layout, words }
    }

    #[inline]
    pub(super) fn has(&self, slot: u32) -> bool {
        self.words[slot as usize / 64] >> (slot % 64) & 1 == 1
    }

    /// Returns for each of `slots` whether it is in the set.
    pub(super) fn has_each(&self, slots: &[u32]) -> BooleanBuffer {
        let pack = |slots: &[u32]| {
            slots.iter().rev().fold(0, |word, &slot| word << 1 | u64::from(self.has(slot)))
        };
        BooleanBuffer::new(slots.chunks(64).map(pack).collect::<Vec<u64>>().into(), 0, slots.len())
    }
}
