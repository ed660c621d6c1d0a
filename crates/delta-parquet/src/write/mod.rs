//! Encodes the most common kind of Parquet column chunk: top-level integers, decimals, dates,
//! timestamps or strings, compressed with Snappy.
//!
//! The `parquet` crate encodes value by value. This module encodes a page at a time, which takes
//! about half as long. The `parquet` crate still writes page headers, the footer and all other
//! columns.

mod hybrid;
mod integers;
mod strings;
#[cfg(test)]
mod tests;

use arrow::array::{Array, NullBufferBuilder};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::switch::uses_parquet_crate;
use integers::Integers;
use strings::Strings;

/// The maximum number of rows in a page, close to Parquet's usual default.
const PAGE_ROWS: usize = 20 * 1024;
/// The size in bytes at which a page is ended and a dictionary stops growing, as is usual for
/// Parquet. The last values may take either past this size.
const PAGE_BYTES: usize = 1024 * 1024;

/// Returns whether to keep dictionary encoding, given the first page's numbers of distinct values
/// and of all non-null values. If nearly all are distinct, the dictionary would soon be full.
fn is_worth_a_dictionary(distinct: usize, values: usize) -> bool {
    distinct * 100 <= values * 93
}

/// Estimates the bit-packed size in bytes of `indices` indices into a dictionary with `entries`
/// entries.
fn packed_size(indices: usize, entries: usize) -> usize {
    indices * entries.next_power_of_two().ilog2() as usize / 8
}

/// Merges two optional `(min, max)` pairs.
fn merge_bounds<T: Ord>(bounds: Option<(T, T)>, more: Option<(T, T)>) -> Option<(T, T)> {
    bounds.into_iter().chain(more).reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)))
}

/// The encoded minimum and maximum value.
type Bounds = (Vec<u8>, Vec<u8>);

enum PageValues {
    Plain(Vec<u8>),
    Indices(Vec<u32>),
}

/// An encoder for the non-null values of a column chunk.
trait Values: Send {
    /// Appends rows until the page is full, and returns how many rows were consumed.
    fn push(&mut self, array: &dyn Array) -> usize;

    /// Finishes the current page. Returns its values, and its bounds as the column index encodes
    /// them.
    fn end_page(&mut self) -> (PageValues, Option<Bounds>);

    /// Returns the PLAIN-encoded dictionary and its number of entries.
    fn dictionary(&mut self) -> (Vec<u8>, usize);

    fn statistics(&self, nulls: u64) -> Statistics;

    /// Returns the estimated size on disk and in memory of the dictionary and the current page.
    fn size(&self) -> (usize, usize);
}

/// The encoder of one column chunk.
pub struct FlatColumn {
    column: ColumnDescPtr,
    values: Box<dyn Values>,
    /// The validity bits of the current page.
    validity: NullBufferBuilder,
    pages: Vec<CompressedPage>,
    page_bytes: usize,
    index: ColumnIndexBuilder,
    nulls: u64,
}

fn compress(bytes: &[u8]) -> Result<Bytes> {
    if i32::try_from(snap::raw::max_compress_len(bytes.len())).is_err() {
        return Err(ParquetError::General("a value is too large for a page".to_owned()));
    }
    thread_local! {
        /// A reused encoder and output buffer. The worst-case output is far larger than the usual
        /// result, and a new buffer would have to be zeroed each time.
        static SCRATCH: std::cell::RefCell<(snap::raw::Encoder, Vec<u8>)> = (snap::raw::Encoder::new(), Vec::new()).into();
    }
    SCRATCH.with_borrow_mut(|(encoder, room)| {
        room.resize(room.len().max(snap::raw::max_compress_len(bytes.len())), 0);
        let length =
            encoder.compress(bytes, room).map_err(|error| ParquetError::External(error.into()))?;
        let compressed = Bytes::copy_from_slice(&room[..length]);
        if room.len() > 2 * PAGE_BYTES {
            *room = Vec::new();
        }
        Ok(compressed)
    })
}

impl FlatColumn {
    /// Starts a column chunk, or returns `None` if the `parquet` crate must encode this column.
    pub fn new(
        column: ColumnDescPtr,
        data_type: &DataType,
        compression: Compression,
        uses_dictionary: bool,
    ) -> Option<Self> {
        let values: Box<dyn Values> = match column.physical_type() {
            _ if compression != Compression::SNAPPY || uses_parquet_crate() => return None,
            Type::BYTE_ARRAY if *data_type == DataType::Utf8View => {
                Box::new(Strings::new(uses_dictionary))
            }
            Type::INT32 => Box::new(Integers::new(data_type, false, uses_dictionary)?),
            Type::INT64 => Box::new(Integers::new(data_type, true, uses_dictionary)?),
            _ => return None,
        };
        Some(Self {
            index: ColumnIndexBuilder::new(column.physical_type()),
            column,
            values,
            validity: NullBufferBuilder::new(0),
            pages: Vec::new(),
            page_bytes: 0,
            nulls: 0,
        })
    }

    /// Appends an array, which must have the data type that was passed to [`Self::new`].
    ///
    /// # Errors
    ///
    /// Fails for a NULL in a required column, or a value that is too large for a page.
    pub fn write(&mut self, array: &dyn Array) -> Result<()> {
        let mut done = 0;
        while done < array.len() {
            let rows = array.slice(done, (PAGE_ROWS - self.validity.len()).min(array.len() - done));
            let taken = self.values.push(&rows);
            match rows.nulls() {
                Some(nulls) => self.validity.append_buffer(&nulls.slice(0, taken)),
                None => self.validity.append_n_non_nulls(taken),
            }
            done += taken;
            if taken < rows.len() || self.validity.len() == PAGE_ROWS {
                self.end_page()?;
            }
        }
        Ok(())
    }

    fn end_page(&mut self) -> Result<()> {
        let rows = self.validity.len();
        let validity = self.validity.finish().filter(|validity| validity.null_count() > 0);
        let nulls = validity.as_ref().map_or(0, |validity| validity.null_count());
        let mut bytes = Vec::new();
        if self.column.max_def_level() > 0 {
            let mut levels = Vec::new();
            match validity {
                Some(validity) => hybrid::encode(
                    &validity.iter().map(u32::from).collect::<Vec<_>>(),
                    1,
                    &mut levels,
                ),
                None => hybrid::run(1, rows, 1, &mut levels),
            }
            bytes.extend((levels.len() as u32).to_le_bytes().into_iter().chain(levels));
        } else if nulls > 0 {
            return Err(ParquetError::General(format!("{} cannot be NULL", self.column.path())));
        }
        let (values, bounds) = self.values.end_page();
        let encoding = match values {
            PageValues::Plain(values) => {
                bytes.extend_from_slice(&values);
                Encoding::PLAIN
            }
            PageValues::Indices(indices) => {
                let width = indices.iter().fold(1, |all, index| all | index).ilog2() + 1;
                bytes.push(width as u8);
                hybrid::encode(&indices, width, &mut bytes);
                Encoding::RLE_DICTIONARY
            }
        };
        let (min, max) = bounds.unwrap_or_default();
        self.index.append(nulls == rows, min, max, nulls as i64);
        let page = Page::DataPage {
            buf: compress(&bytes)?,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.nulls += nulls as u64;
        self.page_bytes += page.buffer().len();
        self.pages.push(CompressedPage::new(page, bytes.len()));
        Ok(())
    }

    /// Returns the chunk's estimated size in bytes on disk and in memory, in that order.
    pub fn size(&self) -> (usize, usize) {
        let (disk, memory) = self.values.size();
        (self.page_bytes + disk, self.page_bytes + memory)
    }

    /// Finishes the chunk, and returns its bytes and metadata for
    /// [`parquet::file::writer::SerializedRowGroupWriter::append_column`].
    ///
    /// # Errors
    ///
    /// Fails for a NULL in a required column, or a value that is too large for a page.
    pub fn close(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        if !self.validity.is_empty() {
            self.end_page()?;
        }
        let (entries, count) = self.values.dictionary();
        if count > 0 {
            let page = Page::DictionaryPage {
                buf: compress(&entries)?,
                num_values: count as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            self.pages.insert(0, CompressedPage::new(page, entries.len()));
        }
        let kind = |page: &CompressedPage| (page.page_type(), page.encoding());
        let kinds: Vec<_> = self
            .pages
            .chunk_by(|one, next| kind(one) == kind(next))
            .map(|pages| PageEncodingStats {
                page_type: pages[0].page_type(),
                encoding: pages[0].encoding(),
                count: pages.len() as i32,
            })
            .collect();

        let room = self.pages.iter().map(|page| page.compressed_size() + 32).sum();
        let mut output = TrackedWrite::new(Vec::with_capacity(room));
        let mut offsets = OffsetIndexBuilder::new();
        let mut rows = 0;
        let mut uncompressed = 0;
        for page in self.pages {
            let is_data = page.compressed_page().is_data_page();
            let written = SerializedPageWriter::new(&mut output).write_page(page)?;
            uncompressed += written.uncompressed_size;
            if is_data {
                rows += i64::from(written.num_values);
                offsets.append_row_count(written.num_values.into());
                offsets
                    .append_offset_and_size(written.offset as i64, written.compressed_size as i32);
            }
        }
        let bytes = Bytes::from(output.into_inner()?);
        let offsets = offsets.build();
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(Compression::SNAPPY)
            .set_encodings(kinds.iter().map(|kind| kind.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .set_num_values(rows)
            .set_dictionary_page_offset((count > 0).then_some(0))
            .set_data_page_offset(offsets.page_locations().first().map_or(0, |page| page.offset))
            .set_statistics(self.values.statistics(self.nulls))
            .build()?;
        let description = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows.cast_unsigned(),
            metadata,
            bloom_filter: None,
            column_index: Some(self.index.build()?),
            offset_index: Some(offsets),
        };
        Ok((bytes, description))
    }
}
