//! Reads a Parquet file one row group at a time. Used for both checkpoints and data files.

mod chunk;
mod column_reader;
mod crate_column;
mod flat_column;
mod hadoop_blocks;
mod hybrid;
mod lz4;
mod pages;
mod presence;
mod row_group;
mod selection;
mod snappy;
mod strings;
mod struct_column;
#[cfg(test)]
mod tests;
mod types;
mod values;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use delta_storage::{DetachedReader, FileLocation, RangeReader, Result};
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{LogicalType, SortOrder, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};

use crate::calendar::Calendar;

pub use column_reader::ColumnReader;
pub use flat_column::Decoded;
pub use hadoop_blocks::HadoopBlocks;
pub use selection::Selection;
pub use types::leaf_count;

/// How many bytes at the end of a file are fetched first. Most footers fit, which saves a request.
const FOOTER_PREFETCH_BYTES: u64 = 64 * 1024;

/// An open Parquet file. Its errors name the file and its table.
#[derive(Debug, Clone)]
pub struct ParquetFile {
    reader: Arc<RangeReader>,
    metadata: ArrowReaderMetadata,
    bytes_read: Arc<AtomicU64>,
}

/// The footer and the fetched bytes of a [`ParquetFile`], without its store or credentials.
#[derive(Debug, Clone)]
pub struct DetachedFile {
    reader: DetachedReader,
    metadata: ArrowReaderMetadata,
}

impl DetachedFile {
    /// Returns a file that reads from `location`, which must be the file that was originally
    /// opened.
    pub fn attach(&self, location: FileLocation) -> ParquetFile {
        ParquetFile {
            reader: Arc::new(self.reader.attach(location)),
            metadata: self.metadata.clone(),
            bytes_read: Arc::default(),
        }
    }

    /// Returns how many fetched bytes are kept in memory.
    pub fn cached_bytes(&self) -> u64 {
        self.reader.cached_bytes()
    }
}

impl ParquetFile {
    /// The extension name of a field with Parquet's INTERVAL: months, days and milliseconds, in
    /// four little-endian bytes each.
    pub const INTERVAL: &str = "parquet.interval";
    /// The extension name of a field with the 16 bytes of a UUID.
    pub const UUID: &str = "arrow.uuid";
    /// The extension name of a struct that holds a variant. The struct may be shredded, with parts
    /// of the variant in a `typed_value` field.
    pub const VARIANT: &str = "arrow.parquet.variant";

    /// Opens a file and reads its footer. Passing the file's `size` saves a request to a remote
    /// store.
    ///
    /// # Errors
    ///
    /// Fails if the file is missing, cannot be read, or has no valid Parquet footer.
    pub async fn open(location: &FileLocation, size: Option<u64>) -> Result<Self> {
        let reader = RangeReader::open(location, size).await?;
        let bytes_read = Arc::default();
        let mut decoder = decoding(location, || ParquetMetaDataPushDecoder::try_new(reader.size))?
            .with_page_index_policy(PageIndexPolicy::Skip);
        let tail = reader.size.saturating_sub(FOOTER_PREFETCH_BYTES)..reader.size;
        let tail = Vec::from([tail]);
        let bytes = fetch(&reader, &tail, &bytes_read).await?;
        decoding(location, || decoder.push_ranges(tail, bytes))?;
        let footer = finish_footer(decoder, &reader, &bytes_read).await?;
        let metadata = decoding(location, || types::with_arrow_types(footer))?;
        Ok(Self { reader: Arc::new(reader), metadata, bytes_read })
    }

    /// Loads the page index, if the file has one. Reads then fetch only the pages that they need.
    ///
    /// # Errors
    ///
    /// Fails if the page index cannot be read or is corrupt.
    pub async fn load_page_index(&mut self) -> Result<()> {
        let footer = ParquetMetaData::clone(self.metadata());
        let decoder = decoding(self.location(), || {
            ParquetMetaDataPushDecoder::try_new_with_metadata(self.reader.size, footer)
        })?;
        let decoder = decoder.with_page_index_policy(PageIndexPolicy::Optional);
        let footer = finish_footer(decoder, &self.reader, &self.bytes_read).await?;
        let options = ArrowReaderOptions::new().with_schema(Arc::clone(self.schema()));
        self.metadata =
            decoding(self.location(), || ArrowReaderMetadata::try_new(Arc::new(footer), options))?;
        Ok(())
    }

    /// Returns the footer and the cached bytes, so that the file can be reopened with another
    /// client.
    pub fn detach(&self) -> DetachedFile {
        DetachedFile { reader: self.reader.detach(), metadata: self.metadata.clone() }
    }

    /// Returns the location of the file.
    #[inline]
    pub fn location(&self) -> &FileLocation {
        &self.reader.location
    }

    /// Returns the Parquet metadata from the footer.
    #[inline]
    pub fn metadata(&self) -> &Arc<ParquetMetaData> {
        self.metadata.metadata()
    }

    /// Returns the Arrow schema that the file is decoded to. INT96 becomes a UTC timestamp in
    /// microseconds, and a top-level string becomes `Utf8View`. Intervals, UUIDs and variants have
    /// extension names.
    #[inline]
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// Returns the calendar in which the file's writer stored dates and timestamps.
    pub fn calendar(&self) -> Calendar {
        Calendar::of(self.metadata().file_metadata())
    }

    /// Returns whether the min/max statistics of a leaf column can be trusted to bound all of its
    /// values in SQL order. They cannot for floats (NaN is omitted), for INT96, for deprecated
    /// statistics (old writers compared bytes and unsigned integers as signed), or in a file with
    /// the legacy calendar (rebasing changes the values).
    pub fn has_sound_bounds(&self, leaf: usize) -> bool {
        let footer = self.metadata().file_metadata();
        let column = footer.schema_descr().column(leaf);
        let is_signed = column.sort_order() == SortOrder::SIGNED;
        let mut statistics =
            self.metadata().row_groups().iter().filter_map(|group| group.column(leaf).statistics());
        self.calendar().is_modern()
            && column.logical_type_ref() != Some(&LogicalType::Float16)
            && match column.physical_type() {
                PhysicalType::FLOAT | PhysicalType::DOUBLE | PhysicalType::INT96 => false,
                PhysicalType::INT32 | PhysicalType::INT64 if is_signed => true,
                _ => statistics.all(|statistics| !statistics.is_min_max_deprecated()),
            }
    }

    /// Returns how many bytes this file and its clones have fetched since the last call.
    pub fn take_bytes_read(&self) -> u64 {
        self.bytes_read.swap(0, Ordering::Relaxed)
    }
}

/// Runs a decoding step, and converts its error or panic to an error that names the file. The
/// `parquet` crate panics on some corrupt files.
fn decoding<T>(file: &FileLocation, step: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(ParquetError::External(error))) => {
            Err(error.downcast().map_or_else(|other| file.damaged(other), |own| *own))
        }
        Ok(Err(error)) => Err(file.damaged(error)),
        Err(_) => Err(file.damaged("it is not valid Parquet")),
    }
}

async fn fetch(
    reader: &RangeReader,
    ranges: &[Range<u64>],
    total: &AtomicU64,
) -> Result<Vec<Bytes>> {
    let bytes = reader.read(ranges).await?;
    total.fetch_add(bytes.iter().map(|range| range.len() as u64).sum(), Ordering::Relaxed);
    Ok(bytes)
}

async fn finish_footer(
    mut decoder: ParquetMetaDataPushDecoder,
    reader: &RangeReader,
    bytes_read: &AtomicU64,
) -> Result<ParquetMetaData> {
    let location = &reader.location;
    loop {
        match decoding(location, || decoder.try_decode())? {
            DecodeResult::NeedsData(ranges) => {
                let bytes = fetch(reader, &ranges, bytes_read).await?;
                decoding(location, || decoder.push_ranges(ranges, bytes))?;
            }
            DecodeResult::Data(footer) => return Ok(footer),
            DecodeResult::Finished => return Err(location.damaged("it has no footer")),
        }
    }
}
