//! Numbers the distinct strings of one column.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// With more bytes than this, a table over whole keys does better than one for each column.
const MAX_BYTES: usize = 16 << 20;

const RECENT_VIEWS: usize = 512;
/// No string is this long, so no row has this view.
const NO_VIEW: u128 = u128::MAX;

#[derive(Default)]
pub(super) struct Dictionary {
    bytes: Vec<u8>,
    /// Where each string ends in `bytes`.
    ends: Vec<usize>,
    /// The upper half of each string's hash, and its number.
    numbers: HashTable<(u32, u32)>,
    hasher: RandomState,
    /// Views of the current batch, with their numbers. Short strings that are equal have equal
    /// views, and so have long ones that come from one entry of a Parquet dictionary or one row of
    /// a join. Finding a view here saves reading and hashing its string.
    recent: Vec<(u128, u32)>,
}

impl Dictionary {
    pub(super) fn takes(data_type: &DataType) -> bool {
        use DataType::{Binary, BinaryView, Utf8, Utf8View};
        matches!(data_type, Binary | BinaryView | Utf8 | Utf8View)
    }

    /// Appends the number of each string to `values`, with any number for a NULL. Returns false if
    /// the dictionary has grown too large.
    pub(super) fn encode(&mut self, column: &ArrayRef, values: &mut Vec<i64>) -> Result<bool> {
        let strings = if column.data_type().is_string() {
            cast(column, &DataType::Utf8View)?.as_string_view().clone().to_binary_view()
        } else {
            cast(column, &DataType::BinaryView)?.as_binary_view().clone()
        };
        let mut recent = std::mem::take(&mut self.recent);
        recent.clear();
        recent.resize(RECENT_VIEWS, (NO_VIEW, 0));
        values.extend(strings.views().iter().enumerate().map(|(row, &view)| {
            let folded = (view as u64) ^ ((view >> 64) as u64).rotate_left(7);
            let place = folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_VIEWS.ilog2());
            let known = &mut recent[place as usize];
            if known.0 != view && strings.is_valid(row) {
                *known = (view, self.number_of(strings.value(row)));
            }
            i64::from(known.1)
        }));
        self.recent = recent;
        Ok(self.bytes.len() <= MAX_BYTES)
    }

    #[inline(never)]
    fn number_of(&mut self, string: &[u8]) -> u32 {
        let tag = (self.hasher.hash_one(string) >> 32) as u32;
        let hash = |tag: u32| u64::from(tag) << 32 | u64::from(tag);
        let is_same = |&(own, number): &(u32, u32)| own == tag && self.string(number) == string;
        if let Some(&(_, number)) = self.numbers.find(hash(tag), is_same) {
            return number;
        }
        let number = self.ends.len() as u32;
        self.bytes.extend_from_slice(string);
        self.ends.push(self.bytes.len());
        self.numbers.insert_unique(hash(tag), (tag, number), |&(tag, _)| hash(tag));
        number
    }

    fn string(&self, number: u32) -> &[u8] {
        let number = number as usize;
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[number]]
    }

    /// The inverse of [`Self::encode`].
    pub(super) fn decode(
        &self,
        numbers: Vec<i64>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let strings = (0..self.ends.len() as u32).map(|number| self.string(number));
        // The empty string is there for the NULLs of a column that has nothing else.
        let strings = BinaryViewArray::from_iter_values(strings.chain([&[][..]]));
        let numbers = Int64Array::new(numbers.into(), nulls);
        let rows = if data_type.is_string() {
            take(&strings.to_string_view()?, &numbers, None)?
        } else {
            take(&strings, &numbers, None)?
        };
        Ok(cast(&rows, data_type)?)
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.capacity()
            + self.ends.capacity() * size_of::<usize>()
            + self.numbers.allocation_size()
    }
}
