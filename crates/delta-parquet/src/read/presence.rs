//! Says which rows have a value, and where among the stored values it is. Parquet stores no NULLs.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{BooleanBuffer, Buffer};
use bytes::Buf;

use super::hybrid::{Cursor, load, varint};
use super::selection::Wanted;

/// A bitmap that can count the set bits before any row in constant time.
pub(super) struct Presence {
    /// The bits, with room for one more after the last row.
    words: Vec<u64>,
    /// The number of set bits before each word.
    ranks: Vec<u32>,
}

impl Presence {
    pub(super) fn of(bits: &BooleanBuffer) -> Self {
        Self::new(bits.bit_chunks().iter_padded().collect())
    }

    fn new(words: Vec<u64>) -> Self {
        let mut total = 0_u32;
        let ranks = words.iter().map(|word| {
            let before = total;
            total = total.wrapping_add(word.count_ones());
            before
        });
        Self { ranks: ranks.collect(), words }
    }

    /// Decodes the definition levels of `rows` rows. Returns which rows reach each level from 1 to
    /// `max_level`, which is empty if all reach the last. Returns `None` if the levels are corrupt.
    pub(super) fn decode(levels: &[u8], max_level: usize, rows: usize) -> Option<Vec<Self>> {
        let mut cursor = Cursor::for_levels(max_level);
        if max_level == 0 || cursor.starts_with(levels, max_level as u32, rows) {
            return Some(Vec::new());
        }
        let all = if max_level == 1 {
            vec![Self::decode_bits(levels, rows)?]
        } else {
            let mut decoded = Vec::new();
            cursor.read(levels, &Wanted::All(0..rows), &mut decoded)?;
            if decoded.iter().any(|level| *level as usize > max_level) {
                return None;
            }
            let reaches =
                |level| BooleanBuffer::collect_bool(rows, |row| decoded[row] as usize >= level);
            (1..=max_level).map(|level| Self::of(&reaches(level))).collect()
        };
        Some(if all.last()?.rank(rows) < rows { all } else { Vec::new() })
    }

    fn decode_bits(mut levels: &[u8], rows: usize) -> Option<Self> {
        // Most values are present, so start from that and clear the bits of the NULLs.
        let mut words = vec![u64::MAX; rows / 64 + 2];
        let mut clear = |row: usize, bits: u64, count: usize| {
            let bits = u128::from(bits & (u64::MAX >> (64 - count))) << (row % 64);
            words[row / 64] ^= bits as u64;
            words[row / 64 + 1] ^= (bits >> 64) as u64;
        };
        let mut row = 0;
        while row < rows {
            let header = varint(&mut levels)?;
            let is_packed = header & 1 == 1;
            let count = (header >> 1).saturating_mul(if is_packed { 8 } else { 1 });
            let end = row + count.min(rows - row);
            if is_packed {
                let packed = levels;
                levels = levels.get((end - row).div_ceil(8)..)?;
                let mut offset = 0;
                while row < end {
                    clear(row, !load(packed, offset), (end - row).min(64));
                    (row, offset) = (row + 64, offset + 8);
                }
            } else if levels.try_get_u8().ok().filter(|level| *level <= 1)? == 0 {
                (row..end).step_by(64).for_each(|row| clear(row, u64::MAX, (end - row).min(64)));
            }
            row = end;
        }
        Some(Self::new(words))
    }

    /// Returns the number of values before `row`.
    #[inline]
    pub(super) fn rank(&self, row: usize) -> usize {
        let below = self.words[row / 64] & ((1 << (row % 64)) - 1);
        (self.ranks[row / 64] + below.count_ones()) as usize
    }

    /// Returns the positions of the values of `rows`, and appends the rows' bits to `validity`.
    pub(super) fn values_of<'a>(
        &self,
        rows: &Wanted,
        validity: &mut BooleanBufferBuilder,
        buffer: &'a mut Vec<u32>,
    ) -> Wanted<'a> {
        match rows {
            Wanted::All(rows) => {
                let words = self.words[rows.start / 64..=rows.end / 64].iter();
                let bytes: Buffer = words.map(|word| word.to_le()).collect::<Vec<_>>().into();
                validity.append_buffer(&BooleanBuffer::new(bytes, rows.start % 64, rows.len()));
                Wanted::All(self.rank(rows.start)..self.rank(rows.end))
            }
            Wanted::At(rows) => {
                buffer.resize(rows.len(), 0);
                let mut count = 0;
                for rows in rows.chunks(64) {
                    let mut word = 0;
                    for (index, row) in rows.iter().map(|row| *row as usize).enumerate() {
                        let bit = (self.words[row / 64] >> (row % 64)) & 1;
                        word |= bit << index;
                        buffer[count] = self.rank(row) as u32;
                        count += bit as usize;
                    }
                    validity.append_word(word, rows.len());
                }
                Wanted::At(&buffer[..count])
            }
        }
    }
}

/// Returns one number for each bit of `validity`: the next of `numbers` for a set bit, and `null`
/// for the others.
pub(super) fn spread(mut numbers: Vec<u32>, validity: &BooleanBuffer, null: u32) -> Vec<u32> {
    numbers.resize(numbers.len() + 64, null);
    let mut spread = vec![0; validity.len().next_multiple_of(64)];
    let mut rest = numbers.as_slice();
    for (rows, word) in
        spread.as_chunks_mut::<64>().0.iter_mut().zip(validity.bit_chunks().iter_padded())
    {
        let Some(next) = rest.first_chunk::<64>() else { break };
        if word == u64::MAX {
            *rows = *next;
        } else {
            let mut taken = 0;
            for (index, row) in rows.iter_mut().enumerate() {
                *row = next[taken % 64];
                taken += (word >> index) as usize & 1;
            }
            let mut nulls = !word;
            while nulls != 0 {
                rows[nulls.trailing_zeros() as usize] = null;
                nulls &= nulls - 1;
            }
        }
        rest = &rest[word.count_ones() as usize..];
    }
    spread.truncate(validity.len());
    spread
}
