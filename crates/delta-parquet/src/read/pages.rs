//! Reads and decompresses the pages of a flat column that contain selected rows.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page as RawPage, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunk::Chunk;
use super::presence::Presence;
use super::{lz4, snappy};

pub(super) enum Page {
    Dictionary { values: Bytes, count: usize },
    Data(DataPage),
}

#[derive(Default)]
pub(super) struct DataPage {
    /// The page's rows, counted from the start of the row group.
    pub rows: Range<usize>,
    /// Which rows reach each definition level from 1 on. Those that reach the last have a value.
    /// It is empty if all rows have one.
    pub present: Vec<Presence>,
    /// Whether `values` holds dictionary keys rather than plain values.
    pub has_keys: bool,
    pub values: Bytes,
}

pub(super) struct Pages {
    reader: Box<dyn PageReader>,
    /// Whether the codec is Snappy, in which case `reader` returns compressed pages and
    /// [`Self::next`] decompresses them.
    is_snappy: bool,
    pub max_level: usize,
    rows: usize,
    next_row: usize,
    /// The dictionary page, until a data page needs it. Writers stop using a dictionary once it is
    /// full, so it is of no use to a read of a chunk's later rows.
    dictionary: Option<RawPage>,
    /// The data page that follows once the dictionary has been returned.
    postponed: Option<(RawPage, Range<usize>)>,
}

pub(super) fn invalid(problem: &str) -> ParquetError {
    ParquetError::General(problem.to_owned())
}

/// Returns a page reader that verifies checksums but does not decompress.
pub(super) fn compressed_pages(
    chunk: Chunk,
    column: &ColumnChunkMetaData,
    rows: usize,
    locations: Option<Vec<PageLocation>>,
) -> Result<SerializedPageReader<Chunk>> {
    let column =
        column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    SerializedPageReader::new(Arc::new(chunk), &column, rows, locations)
}

impl Pages {
    pub(super) fn new(
        chunk: Chunk,
        column: &ColumnChunkMetaData,
        locations: Option<Vec<PageLocation>>,
        rows: usize,
    ) -> Result<Self> {
        let is_snappy = column.compression() == Compression::SNAPPY;
        let reader: Box<dyn PageReader> = if is_snappy {
            Box::new(compressed_pages(chunk, column, rows, locations)?)
        } else {
            lz4::page_reader(chunk, column, rows, locations)?
        };
        Ok(Self {
            reader,
            is_snappy,
            max_level: column.column_descr().max_def_level().try_into()?,
            rows,
            next_row: 0,
            dictionary: None,
            postponed: None,
        })
    }

    /// Returns the data page that holds `row`, or first the dictionary if that page needs it.
    pub(super) fn next(&mut self, row: usize) -> Result<Page> {
        let (page, rows) = match self.postponed.take() {
            Some(page) => page,
            None => self.find(row)?,
        };
        if let Some(dictionary) = self.dictionary.take_if(|_| page.encoding() != Encoding::PLAIN) {
            self.postponed = Some((page, rows));
            return self.decode(&dictionary, 0..0);
        }
        self.decode(&page, rows)
    }

    fn decode(&self, page: &RawPage, rows: Range<usize>) -> Result<Page> {
        if !self.is_snappy || matches!(page, RawPage::DataPageV2 { is_compressed: false, .. }) {
            return self.split_page(page, rows, None);
        }
        let stream = page.buffer().get(outer_levels(page).end..).unwrap_or_default();
        let body =
            snappy::decompress(stream).ok_or_else(|| invalid("a page is not valid Snappy"))?;
        self.split_page(page, rows, Some(body.into()))
    }

    /// Skips to the data page that holds `row`, and returns it with its rows.
    fn find(&mut self, row: usize) -> Result<(RawPage, Range<usize>)> {
        while let Some(header) = self.reader.peek_next_page()? {
            let count =
                if header.is_dict { 0 } else { header.num_rows.or(header.num_levels).unwrap_or(0) };
            if count > self.rows - self.next_row {
                return Err(invalid("it has more rows than its footer says"));
            }
            let rows = self.next_row..self.next_row + count;
            self.next_row = rows.end;
            if !header.is_dict && rows.end <= row {
                self.reader.skip_next_page()?;
                continue;
            }
            let Some(page) = self.reader.get_next_page()? else { break };
            let is_first = rows.start == 0 && self.dictionary.is_none();
            match (header.is_dict, page.is_dictionary_page()) {
                (false, false) => return Ok((page, rows)),
                (true, true) if is_first => self.dictionary = Some(page),
                _ => return Err(invalid("a dictionary is not the first page of its column")),
            }
        }
        Err(invalid("it has fewer rows than its footer says"))
    }

    /// Splits a page into its validity bitmap and its encoded values.
    fn split_page(
        &self,
        page: &RawPage,
        rows: Range<usize>,
        decompressed: Option<Bytes>,
    ) -> Result<Page> {
        let bad_levels = || invalid("a page does not say which of its values are NULL");
        let outer = outer_levels(page);
        let mut levels =
            page.buffer().slice_ref(page.buffer().get(outer.clone()).ok_or_else(bad_levels)?);
        let mut values = decompressed.unwrap_or_else(|| page.buffer().slice(outer.end..));
        let count = page.num_values() as usize;
        let has_keys = match page.encoding() {
            Encoding::PLAIN => false,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => true,
            _ => return Err(invalid("a page has an encoding that its footer does not list")),
        };
        match page {
            RawPage::DictionaryPage { .. } => return Ok(Page::Dictionary { values, count }),
            _ if count != rows.len() => {
                return Err(invalid("a page and its index differ in their rows"));
            }
            RawPage::DataPage { def_level_encoding, .. } if self.max_level > 0 => {
                let size = values.try_get_u32_le().ok().map(|size| size as usize);
                let size = size
                    .filter(|size| *size <= values.len() && *def_level_encoding == Encoding::RLE);
                levels = values.split_to(size.ok_or_else(bad_levels)?);
            }
            _ => {}
        }
        let present = Presence::decode(&levels, self.max_level, count).ok_or_else(bad_levels)?;
        Ok(Page::Data(DataPage { rows, present, has_keys, values }))
    }
}

/// Returns the byte range of the definition levels in a version 2 data page, where they are never
/// compressed. The range is empty for other pages.
pub(super) fn outer_levels(page: &RawPage) -> Range<usize> {
    match page {
        RawPage::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            let start = *rep_levels_byte_len as usize;
            start..start + *def_levels_byte_len as usize
        }
        _ => 0..0,
    }
}
