//! Decodes the wanted rows of a top-level column of numbers, times or text.
//!
//! The Parquet crate decodes all values, converts them and then filters them, in a pass each. This
//! makes only the wanted values, and each of them once.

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

/// This many keys stay in the fastest cache.
const STEP: usize = 4096;

/// Spark lists it for the levels that a column does not have. The earliest writers used it for NULLs.
#[expect(deprecated, reason = "files have it")]
const PACKED_LEVELS: Encoding = Encoding::BIT_PACKED;

/// Rows of a row group.
pub(super) struct Rows {
    pub span: Range<usize>,
    /// Those of the span that are wanted, in order, unless all are.
    pub picks: Option<Vec<u32>>,
}

impl Rows {
    /// The next `count` wanted rows from `start` on, or as many as there are.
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

pub(super) struct FlatColumn {
    pages: Pages,
    /// Its `values` are those from `next_row` on.
    page: DataPage,
    next_row: usize,
    keys: Keys,
    values: Box<dyn Values>,
    /// For the array that is being built.
    present: BooleanBufferBuilder,
    positions: Vec<u32>,
    picked_keys: Vec<u32>,
}

impl FlatColumn {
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
        let (leaf, listed) = (column.column_descr(), column.encodings_mask());
        // Parquet.Net and parquet-go list the same three encodings whatever they use, and count no pages.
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

    /// The rows follow those of the last call.
    pub(super) fn read(&mut self, rows: &Rows) -> Result<ArrayRef> {
        self.values.reserve(rows.len());
        let mut picks = rows.picks.as_deref();
        while self.next_row < rows.span.end {
            let next_pick = picks.and_then(<[u32]>::first).map(|row| *row as usize);
            if next_pick.unwrap_or(self.next_row.max(rows.span.start)) >= self.page.rows.end {
                self.turn_page()?;
                continue;
            }
            let end = self.page.rows.end.min(self.next_row + STEP).min(rows.span.end);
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
        let (values, present) = (self.values.finish()?, self.present.finish());
        if present.len() != rows.len() {
            return Err(invalid("its pages do not hold the rows that its footer says"));
        }
        if values.len() == present.len() {
            return Ok(values);
        }
        let places = ranks(&present).collect::<Vec<_>>();
        Ok(take(&values, &UInt32Array::new(places.into(), Some(present.into())), None)?)
    }

    fn turn_page(&mut self) -> Result<()> {
        match self.pages.next()? {
            Page::Dictionary { values, count } => self.values.set_dictionary(&values, count)?,
            Page::Data(page) => {
                self.keys.restart(page.values.clone());
                (self.next_row, self.page) = (page.rows.start, page);
            }
        }
        Ok(())
    }

    /// Goes on to the row `end` of the current page, and keeps all rows on the way or only `picks`.
    fn step(&mut self, end: usize, picks: Option<&[u32]>) -> Result<()> {
        let start = std::mem::replace(&mut self.next_row, end);
        let (page, positions) = (&mut self.page, &mut self.positions);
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

/// For each row, how many before it have a value.
fn ranks(present: &BooleanBuffer) -> impl Iterator<Item = u32> {
    let mut rank = 0;
    present.iter().map(move |is_present| {
        let before = rank;
        rank += u32::from(is_present);
        before
    })
}
