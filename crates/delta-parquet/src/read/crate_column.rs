//! Reads a column that is not flat, with the decoders of the `parquet` crate.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, UInt32Array, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use delta_storage::Result as StorageResult;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Compression;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::offset_index::PageLocation;

use super::chunk::Chunk;
use super::lz4::page_reader;
use super::pages::invalid;
use super::presence::Presence;
use super::selection::{Selection, Wanted};
use super::{ParquetFile, decoding, fetch};

/// The `parquet` crate must be told beforehand which rows to decode. This takes from those rows the
/// ones that each read asks for.
pub(super) struct CrateColumn {
    batches: ParquetRecordBatchReader,
    /// The rows that `batches` decodes, or `None` if it decodes all.
    decoded: Option<Presence>,
    batch: ArrayRef,
    /// How many rows were decoded before `batch`.
    first: usize,
}

impl CrateColumn {
    pub(super) fn new(batches: ParquetRecordBatchReader, wanted: &BooleanBuffer) -> Self {
        let decoded = wanted.has_false().then(|| Presence::of(wanted));
        Self { batches, decoded, batch: new_empty_array(&DataType::Null), first: 0 }
    }

    /// Decodes `rows`, which must be wanted and come after the rows of the previous call.
    pub(super) fn read(&mut self, rows: &Selection) -> Result<ArrayRef> {
        let rows = match &self.decoded {
            Some(decoded) => {
                &Selection::of(rows.iter().map(|row| decoded.rank(row) as u32).collect())
            }
            None => rows,
        };
        let mut parts = Vec::new();
        let mut positions = Vec::new();
        let mut next_row = 0;
        while let Some(row) = rows.first_from(next_row) {
            while row >= self.first + self.batch.len() {
                let too_few = || invalid("it has fewer rows than its footer says");
                let batch = self.batches.next().ok_or_else(too_few)??;
                self.first += self.batch.len();
                self.batch = batch.columns().first().cloned().ok_or_else(too_few)?;
            }
            next_row = self.first + self.batch.len();
            parts.push(match rows.within(&(self.first..next_row), &mut positions) {
                Wanted::All(range) => self.batch.slice(range.start, range.len()),
                Wanted::At(positions) => {
                    take(&self.batch, &UInt32Array::from(positions.to_vec()), None)?
                }
            });
        }
        Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    /// Returns the size of the decoded rows that are held.
    pub(super) fn memory_size(&self) -> usize {
        self.batch.get_buffer_memory_size()
    }
}

impl ParquetFile {
    /// Starts the `parquet` crate's decoders for the `wanted` rows of some leaf columns. Also
    /// returns about how many bytes of pages they hold.
    pub(super) async fn read_with_crate(
        &self,
        row_group: usize,
        leaves: &[usize],
        wanted: &BooleanBuffer,
        batch_size: usize,
    ) -> StorageResult<(ParquetRecordBatchReader, usize)> {
        let location = self.location();
        let group = self.metadata().row_group(row_group);
        let mask = ProjectionMask::leaves(self.metadata.parquet_schema(), leaves.iter().copied());
        let selection = wanted.has_false().then(|| runs_or_mask(wanted));
        let page_bytes =
            |&leaf: &usize| group.column(leaf).uncompressed_size().clamp(0, PAGE_BYTES) as usize;
        let mut size: usize = leaves.iter().map(page_bytes).sum();
        let has_lz4 =
            leaves.iter().any(|&leaf| group.column(leaf).compression() == Compression::LZ4);
        if self.reader.is_local() || has_lz4 {
            // The crate's decoders may read through pages that have no wanted row, so none must be
            // missing from a remote file.
            let sparse = selection.is_some() && self.reader.is_local();
            let chunks = self.open_chunks(row_group, leaves, sparse.then_some(wanted)).await?;
            size += chunks.iter().map(|(chunk, _)| chunk.memory_size()).sum::<usize>();
            let chunks = leaves.iter().copied().zip(chunks).collect();
            let pages = ChunkPages { footer: self.metadata(), group, chunks };
            return decoding(location, || {
                let types = Some(self.schema().fields());
                let levels =
                    parquet_to_arrow_field_levels(self.metadata.parquet_schema(), mask, types)?;
                let batches = ParquetRecordBatchReader::try_new_with_row_groups(
                    &levels, &pages, batch_size, selection,
                )?;
                Ok((batches, size))
            });
        }
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(self.metadata.clone())
            .with_row_groups(vec![row_group])
            .with_projection(mask)
            .with_batch_size(batch_size);
        if let Some(selection) = selection {
            builder = builder.with_row_selection(selection);
        }
        let mut decoder = decoding(location, || builder.build())?;
        loop {
            match decoding(location, || decoder.try_next_reader())? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = fetch(&self.reader, &ranges, &self.bytes_read).await?;
                    size += bytes.iter().map(|range| range.len()).sum::<usize>();
                    decoding(location, || decoder.push_ranges(ranges, bytes))?;
                }
                DecodeResult::Data(batches) => return Ok((batches, size)),
                DecodeResult::Finished => return Err(location.damaged("a row group has no rows")),
            }
        }
    }
}

/// The usual size of a decompressed page.
const PAGE_BYTES: i64 = 1024 * 1024;

fn runs_or_mask(rows: &BooleanBuffer) -> RowSelection {
    // A few long runs are cheapest as ranges, and many short ones as a mask.
    if rows.set_slices().nth(rows.len() / 256).is_none() {
        let runs = rows.set_slices().map(|(start, end)| start..end);
        RowSelection::from_consecutive_ranges(runs, rows.len())
    } else {
        RowSelection::from_boolean_buffer(rows.clone())
    }
}

/// Supplies the `parquet` crate's decoders with one row group's pages from [`page_reader`].
struct ChunkPages<'a> {
    footer: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
    /// The column chunks and the locations of their pages, keyed by leaf column index.
    chunks: HashMap<usize, (Chunk, Option<Vec<PageLocation>>)>,
}

impl RowGroups for ChunkPages<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows().try_into().unwrap_or(0)
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (chunk, locations) =
            self.chunks.get(&leaf).ok_or_else(|| invalid("a column was not fetched"))?;
        let pages = page_reader(
            chunk.clone(),
            self.group.column(leaf),
            self.num_rows(),
            locations.clone(),
        )?;
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
