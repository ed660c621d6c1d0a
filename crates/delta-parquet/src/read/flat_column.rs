//! Decodes the selected rows of a top-level column of numbers, dates, timestamps or strings.
//!
//! The `parquet` crate decodes, converts and filters all values in three separate passes. This
//! decoder materializes only the selected values, in a single pass.

use std::convert::identity;
use std::ops::Range;

use arrow::array::{ArrayRef, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use bytes::Buf;
use parquet::basic::Encoding;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;

use super::hybrid::Keys;
use super::pages::{DataPage, Page, Pages, invalid};
use super::values::{Values, gather};

/// The maximum number of rows to decode at a time, so that their dictionary keys fit in L1 cache.
const MAX_STEP_ROWS: usize = 4096;

/// The deprecated `BIT_PACKED` level encoding, which this decoder cannot read. A footer that lists
/// it may not use it: Spark lists it for levels that a column does not have, such as a flat
/// column's repetition levels. The earliest writers did use it for definition levels.
#[expect(deprecated, reason = "files have it")]
const PACKED_LEVELS: Encoding = Encoding::BIT_PACKED;

/// The rows of a row group that make up one output batch.
pub(super) struct Rows {
    pub span: Range<usize>,
    /// The selected rows within `span`, in order, or `None` if all of them are selected.
    pub picks: Option<Vec<u32>>,
}

impl Rows {
    /// Returns the next `count` rows from `start` on that are set in `wanted`, or fewer at its end.
    pub(super) fn next(wanted: &BooleanBuffer, start: usize, count: usize) -> Self {
        let rest = wanted.slice(start, wanted.len() - start);
        if rest.slice(0, count.min(rest.len())).count_set_bits() == count {
            return Self { span: start..start + count, picks: None };
        }
        let mut picks = Vec::with_capacity(count);
        picks.extend(rest.set_indices_u32().take(count).map(|row| row + start as u32));
        let span = picks
            .first()
            .zip(picks.last())
            .map_or(start..start, |(first, last)| *first as usize..*last as usize + 1);
        Self { picks: (picks.len() < span.len()).then_some(picks), span }
    }

    pub(super) fn len(&self) -> usize {
        self.picks.as_ref().map_or(self.span.len(), Vec::len)
    }
}

/// The decoder of one column chunk.
pub(super) struct FlatColumn {
    pages: Pages,
    /// The current page. Its plain `values` are advanced as they are read, so they start at
    /// `next_row`.
    page: DataPage,
    next_row: usize,
    keys: Keys,
    values: Box<dyn Values>,
    /// The validity bits of the array that is being built.
    present: BooleanBufferBuilder,
    positions: Vec<u32>,
    picked_keys: Vec<u32>,
}

impl FlatColumn {
    /// Returns whether a column chunk is top-level and uses only encodings that this decoder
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
        leaf.path().parts().len() == 1
            && leaf.max_rep_level() == 0
            && column.encodings().all(is_known)
            && column.encodings().next().is_some()
            && (!listed.is_set(PACKED_LEVELS) || (counts_pages && has_known_levels))
    }

    pub(super) fn new(pages: Pages, values: Box<dyn Values>) -> Self {
        Self {
            pages,
            page: DataPage::default(),
            next_row: 0,
            keys: Keys::default(),
            values,
            present: BooleanBufferBuilder::new(0),
            positions: Vec::new(),
            picked_keys: Vec::new(),
        }
    }

    /// Decodes `rows`, which must come after the rows of the previous call.
    pub(super) fn read(&mut self, rows: &Rows) -> Result<ArrayRef> {
        self.values.reserve(rows.len());
        let mut picks = rows.picks.as_deref();
        while self.next_row < rows.span.end {
            let next_pick = picks.and_then(<[u32]>::first).map(|row| *row as usize);
            if next_pick.unwrap_or(self.next_row.max(rows.span.start)) >= self.page.rows.end {
                self.next_page()?;
                continue;
            }
            let end = self.page.rows.end.min(self.next_row + MAX_STEP_ROWS).min(rows.span.end);
            match &mut picks {
                _ if self.next_row < rows.span.start => {
                    self.step(end.min(rows.span.start), Some(&[]))?
                }
                Some(picks) => {
                    let own = picks.partition_point(|row| (*row as usize) < end);
                    self.step(end, picks.split_off(..own))?;
                }
                None => self.step(end, None)?,
            }
        }
        let values = self.values.finish()?;
        let present = self.present.finish();
        if present.len() != rows.len() {
            return Err(invalid("its pages do not hold the rows that its footer says"));
        }
        if values.len() == present.len() {
            return Ok(values);
        }
        let places = ranks(&present).collect::<Vec<_>>();
        Ok(take(&values, &UInt32Array::new(places.into(), Some(present.into())), None)?)
    }

    fn next_page(&mut self) -> Result<()> {
        match self.pages.next()? {
            Page::Dictionary { values, count } => self.values.set_dictionary(&values, count)?,
            Page::Data(page) => {
                self.keys.restart(page.values.clone());
                (self.next_row, self.page) = (page.rows.start, page);
            }
        }
        Ok(())
    }

    /// Advances to row `end` within the current page. Decodes the rows in `picks`, or every row
    /// from `next_row` up to `end` if `picks` is `None`.
    fn step(&mut self, end: usize, picks: Option<&[u32]>) -> Result<()> {
        let start = std::mem::replace(&mut self.next_row, end);
        let page = &mut self.page;
        let positions = &mut self.positions;
        let present =
            page.present.as_ref().map(|all| all.slice(start - page.rows.start, end - start));
        let offsets = picks.unwrap_or_default().iter().map(|row| row - start as u32);
        positions.clear();
        match (&present, picks) {
            (None, _) => {
                self.present.append_n(picks.map_or(end - start, <[u32]>::len), true);
                positions.extend(offsets);
            }
            (Some(present), None) => self.present.append_buffer(present),
            (Some(_), Some([])) => {}
            (Some(present), Some(_)) => {
                let ranks: Vec<_> = ranks(present).collect();
                for row in offsets.map(|row| row as usize) {
                    self.present.append(present.value(row));
                    positions.extend(present.value(row).then_some(ranks[row]));
                }
            }
        }

        let count = present.map_or(end - start, |present| present.count_set_bits());
        let positions = picks.map(|_| positions.as_slice());
        if !page.has_keys {
            let size = self.values.push_plain(&page.values, count, positions)?;
            page.values.advance(size);
            return Ok(());
        }
        let too_few = || invalid("a page has fewer keys than it says");
        let keys = self.keys.take(count).ok_or_else(too_few)?;
        let Some(positions) = positions else { return self.values.push_keys(keys) };
        self.picked_keys.clear();
        gather(keys, positions, identity, &mut self.picked_keys)
            .then_some(())
            .ok_or_else(too_few)?;
        self.values.push_keys(&self.picked_keys)
    }
}

/// Returns, for each row, the number of non-null rows before it.
fn ranks(present: &BooleanBuffer) -> impl Iterator<Item = u32> {
    let mut rank = 0;
    present.iter().map(move |is_present| {
        let before = rank;
        rank += u32::from(is_present);
        before
    })
}
