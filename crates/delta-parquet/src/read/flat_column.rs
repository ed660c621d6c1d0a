//! Decodes the selected rows of a leaf column of numbers, dates, timestamps or strings.
//!
//! The `parquet` crate decodes, converts and filters all values in three separate passes. This
//! decoder materializes only the selected values, in a single pass.

use arrow::array::{ArrayRef, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, take};
use parquet::basic::Encoding;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;

use super::hybrid::Cursor;
use super::pages::{DataPage, Page, Pages, invalid};
use super::presence::spread;
use super::selection::Selection;
use super::values::Values;

/// The deprecated `BIT_PACKED` level encoding, which this decoder cannot read. A footer that lists
/// it may not use it: Spark lists it for levels that a column does not have, such as a flat
/// column's repetition levels. The earliest writers did use it for definition levels.
#[expect(deprecated, reason = "files have it")]
const PACKED_LEVELS: Encoding = Encoding::BIT_PACKED;

/// The selected rows of one column.
#[derive(Debug)]
pub enum Decoded {
    /// The value of each row.
    Values(ArrayRef),
    /// The position of each row's value in [`crate::ColumnReader::dictionary`].
    Keys(Vec<u32>),
}

/// The decoder of one column chunk.
pub(super) struct FlatColumn {
    pages: Pages,
    page: DataPage,
    cursor: Cursor,
    values: Box<dyn Values>,
    /// The number of values in the dictionary, which is also the key of NULL.
    null_key: u32,
    has_seen_nulls: bool,
    /// For each definition level from 1 on, which rows of the last read have reached it. Only a leaf
    /// of a struct keeps them.
    levels: Vec<BooleanBufferBuilder>,
    /// Buffers for the positions of the selected rows in a page, and of their values.
    row_positions: Vec<u32>,
    value_positions: Vec<u32>,
}

impl FlatColumn {
    /// Returns whether a column chunk is outside of lists and maps, and uses only encodings that this decoder
    /// supports.
    pub(super) fn can_decode(column: &ColumnChunkMetaData) -> bool {
        let is_known = |encoding| {
            matches!(
                encoding,
                Encoding::PLAIN
                    | Encoding::PLAIN_DICTIONARY
                    | Encoding::RLE_DICTIONARY
                    | Encoding::RLE
                    | PACKED_LEVELS
            )
        };
        let leaf = column.column_descr();
        let listed = column.encodings_mask();
        // Parquet.Net and parquet-go list PLAIN, RLE and BIT_PACKED whatever they really use, and
        // write no page encoding statistics. So a list with BIT_PACKED is trusted only if the chunk
        // has those statistics.
        let counts_pages =
            column.page_encoding_stats_mask().is_some() || column.page_encoding_stats().is_some();
        let has_known_levels = leaf.max_def_level() == 0 || listed.is_set(Encoding::RLE);
        leaf.max_rep_level() == 0
            && column.encodings().all(is_known)
            && column.encodings().next().is_some()
            && (!listed.is_set(PACKED_LEVELS) || (counts_pages && has_known_levels))
    }

    pub(super) fn new(pages: Pages, values: Box<dyn Values>, is_nested: bool) -> Self {
        let levels = if is_nested { pages.max_level } else { 0 };
        Self {
            levels: (0..levels).map(|_| BooleanBufferBuilder::new(0)).collect(),
            pages,
            page: DataPage::default(),
            cursor: Cursor::default(),
            values,
            null_key: 0,
            has_seen_nulls: false,
            row_positions: Vec::new(),
            value_positions: Vec::new(),
        }
    }

    /// Decodes `rows`, which must come after the rows of the previous call.
    pub(super) fn decode(&mut self, rows: &Selection) -> Result<Decoded> {
        self.levels.iter_mut().for_each(|level| level.truncate(0));
        let mut validity = BooleanBufferBuilder::new(rows.len());
        // The values that are not NULL are those in `parts`, followed by those that the current
        // kind of page has added to either `keys` or `self.values`.
        let mut parts = Vec::new();
        let mut keys = Vec::new();
        let mut next_row = 0;
        while let Some(row) = rows.first_from(next_row) {
            if row >= self.page.rows.end {
                let had_keys = self.page.has_keys;
                self.turn_to(row)?;
                if had_keys != self.page.has_keys && !validity.is_empty() {
                    parts.push(self.finish_part(had_keys, std::mem::take(&mut keys))?);
                }
            }
            self.read_page(rows, &mut validity, &mut keys)?;
            next_row = self.page.rows.end;
        }
        let validity = validity.finish();
        if validity.len() != rows.len() {
            return Err(invalid("its pages do not hold the rows that its footer says"));
        }
        if self.page.has_keys && parts.is_empty() {
            let has_nulls = keys.len() < rows.len();
            self.has_seen_nulls |= has_nulls;
            return Ok(Decoded::Keys(if has_nulls {
                spread(keys, &validity, self.null_key)
            } else {
                keys
            }));
        }
        parts.push(self.finish_part(self.page.has_keys, keys)?);
        let values = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        if values.len() == rows.len() {
            return Ok(Decoded::Values(values));
        }
        let places = spread((0..values.len() as u32).collect(), &validity, 0);
        let places = UInt32Array::new(places.into(), Some(validity.into()));
        Ok(Decoded::Values(take(&values, &places, None)?))
    }

    pub(super) fn read(&mut self, rows: &Selection) -> Result<ArrayRef> {
        match self.decode(rows)? {
            Decoded::Values(values) => Ok(values),
            Decoded::Keys(keys) => self.look_up(keys),
        }
    }

    /// Returns in which rows of the last read the struct with this definition level is NULL.
    pub(super) fn nulls_at(&self, level: usize) -> Option<NullBuffer> {
        let nulls = NullBuffer::new(self.levels.get(level.checked_sub(1)?)?.finish_cloned());
        (nulls.null_count() > 0).then_some(nulls)
    }

    /// Returns the values for keys that [`Self::decode`] has returned.
    pub(super) fn look_up(&self, keys: Vec<u32>) -> Result<ArrayRef> {
        self.values_of(keys, self.has_seen_nulls)
    }

    /// Returns the values of the dictionary, followed by a NULL.
    pub(super) fn dictionary(&self) -> Result<ArrayRef> {
        self.values_of((0..=self.null_key).collect(), true)
    }

    pub(super) fn dictionary_len(&self) -> usize {
        self.null_key as usize + 1
    }

    /// Returns the size of the dictionary and the current page.
    pub(super) fn memory_size(&self) -> usize {
        self.values.dictionary_bytes() + self.page.values.len()
    }

    fn values_of(&self, keys: Vec<u32>, may_have_nulls: bool) -> Result<ArrayRef> {
        let nulls = may_have_nulls.then(|| NullBuffer::new(differs(&keys, self.null_key)));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        self.values.look_up(&UInt32Array::new(keys.into(), nulls))
    }

    fn finish_part(&mut self, has_keys: bool, keys: Vec<u32>) -> Result<ArrayRef> {
        if has_keys { self.values_of(keys, false) } else { self.values.finish() }
    }

    /// Makes the page that holds `row` the current one.
    fn turn_to(&mut self, row: usize) -> Result<()> {
        // Free the old page first, so that the new one can take its place in the cache.
        self.page = DataPage::default();
        loop {
            match self.pages.next(row)? {
                Page::Dictionary { values, count } => {
                    self.values.set_dictionary(&values, count)?;
                    self.null_key = count.try_into()?;
                }
                Page::Data(page) => {
                    self.cursor = Cursor::new(&page.values);
                    self.values.start_page();
                    self.page = page;
                    return Ok(());
                }
            }
        }
    }

    /// Decodes those of `rows` that are in the current page.
    fn read_page(
        &mut self,
        rows: &Selection,
        validity: &mut BooleanBufferBuilder,
        keys: &mut Vec<u32>,
    ) -> Result<()> {
        let page = &self.page;
        let mut wanted = rows.within(&page.rows, &mut self.row_positions);
        for (level, reached) in self.levels.iter_mut().enumerate() {
            match page.present.get(level) {
                Some(present) => _ = present.values_of(&wanted, reached, &mut self.value_positions),
                None => reached.append_n(wanted.len(), true),
            }
        }
        match page.present.last() {
            Some(present) => {
                wanted = present.values_of(&wanted, validity, &mut self.value_positions);
            }
            None => validity.append_n(wanted.len(), true),
        }
        if !page.has_keys {
            return self.values.push(&page.values, &wanted, rows.len());
        }
        let before = keys.len();
        keys.reserve((rows.len() + SLACK).saturating_sub(before));
        let read = self.cursor.read(&page.values, &wanted, keys);
        read.ok_or_else(|| invalid("a page has fewer keys than it says"))?;
        let largest = keys[before..].iter().fold(0, |largest, key| largest.max(*key));
        if largest >= self.null_key && keys.len() > before {
            return Err(invalid("a page has a key that its dictionary lacks"));
        }
        Ok(())
    }
}

/// The room after the last key that unpacking and spreading use.
const SLACK: usize = 64;

/// Returns a mask of the keys that are not `other`.
fn differs(keys: &[u32], other: u32) -> BooleanBuffer {
    let word = |keys: &[u32]| {
        let bits = keys.iter().enumerate().map(|(index, key)| u32::from(*key != other) << index);
        bits.fold(0, |word, bit| word | bit).to_le()
    };
    let (whole, rest) = keys.as_chunks::<32>();
    let words: Vec<_> = whole.iter().map(|keys| word(keys)).chain([word(rest)]).collect();
    BooleanBuffer::new(words.into(), 0, keys.len())
}
