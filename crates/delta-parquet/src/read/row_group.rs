//! Reads a row group, using this crate's decoder for flat columns and the `parquet` crate's for all
//! other columns.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{FieldRef, Schema};
use delta_storage::Result;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;

use super::chunk::{self, Chunk};
use super::flat_column::{FlatColumn, Rows};
use super::lz4::Lz4RowGroup;
use super::pages::{Pages, invalid};
use super::values::{self, Values};
use super::{ParquetFile, decoding, fetch};
use crate::switch::uses_parquet_crate;

impl ParquetFile {
    /// Fetches the given leaf columns of a row group, and returns an iterator that decodes the
    /// selected rows.
    ///
    /// # Errors
    ///
    /// Fails if the column chunks cannot be fetched, their metadata is corrupt, or the work was
    /// cancelled.
    pub async fn read(
        &self,
        row_group: usize,
        leaves: &[usize],
        selection: Option<RowSelection>,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let mut leaves = leaves.to_vec();
        let mut flat = Vec::new();
        let mut values = Vec::new();
        leaves.sort_unstable();
        leaves.dedup();
        leaves.retain(|&leaf| {
            let Some(own) = self.flat_values(row_group, leaf) else { return true };
            values.push(own);
            flat.push(leaf);
            false
        });
        let selection = selection.as_ref();
        let location = self.location().clone();
        let wanted = if flat.is_empty() {
            BooleanBuffer::new_unset(0)
        } else {
            decoding(&location, || {
                mask(selection, self.metadata().row_group(row_group).num_rows())
            })?
        };
        let has_others = !leaves.is_empty() || flat.is_empty();
        let others = async {
            if has_others {
                self.read_with_crate(row_group, &leaves, selection, batch_size).await
            } else {
                Ok(None)
            }
        };
        let (others, pages) =
            futures::try_join!(others, self.open_pages(row_group, &flat, selection, &wanted))?;

        // A batch has its columns in the file's order, so work out where each flat column goes
        // among the columns that the `parquet` crate decodes.
        let root = |leaf: &usize| self.metadata.parquet_schema().get_column_root_idx(*leaf);
        let mut other_roots: Vec<_> = leaves.iter().map(root).collect();
        other_roots.dedup();
        let columns = flat.iter().map(root).zip(pages.into_iter().zip(values)).enumerate();
        let columns = columns.map(|(before, (root, (pages, values)))| OutputColumn {
            index: before + other_roots.partition_point(|other| *other < root),
            field: Arc::clone(&self.schema().fields()[root]),
            column: FlatColumn::new(pages, values),
        });
        let mut batches =
            Batches { others, flat: columns.collect(), wanted, next_row: 0, batch_size };
        Ok(std::iter::from_fn(move || {
            location
                .progress()
                .check()
                .and_then(|()| decoding(&location, || batches.next()))
                .transpose()
        }))
    }

    /// Returns the array builder for a leaf column, or `None` if the `parquet` crate must decode
    /// it.
    pub(super) fn flat_values(&self, row_group: usize, leaf: usize) -> Option<Box<dyn Values>> {
        if uses_parquet_crate() {
            return None;
        }
        let group = self.metadata().row_groups().get(row_group)?;
        let column = group
            .columns()
            .get(leaf)
            .filter(|column| column.num_values() == group.num_rows() && group.num_rows() > 0)?;
        let field =
            self.schema().fields().get(self.metadata.parquet_schema().get_column_root_idx(leaf))?;
        values::for_type(column.column_type(), field.data_type())
            .filter(|_| FlatColumn::can_decode(column))
    }

    async fn open_pages(
        &self,
        row_group: usize,
        leaves: &[usize],
        selection: Option<&RowSelection>,
        wanted: &BooleanBuffer,
    ) -> Result<Vec<Pages>> {
        let column = |leaf: usize| self.metadata().row_group(row_group).column(leaf);
        let locations = |leaf: usize| {
            let index = self.metadata().offset_index()?.get(row_group)?.get(leaf)?;
            Some(index.page_locations()).filter(|pages| !pages.is_empty() && selection.is_some())
        };
        let ranges = |&leaf: &usize| match locations(leaf) {
            Some(pages) => needed_ranges(column(leaf).byte_range().0, pages, wanted),
            None => Ok(whole_chunk(column(leaf))),
        };
        let ranges: Vec<_> = decoding(self.location(), || leaves.iter().map(ranges).collect())?;
        let chunks = self.fetch_chunks(&ranges).await?;
        let open = |(&leaf, chunk)| {
            Pages::new(chunk, column(leaf), locations(leaf).cloned(), wanted.clone())
        };
        decoding(self.location(), || leaves.iter().zip(chunks).map(open).collect())
    }

    /// Reads leaf columns with the `parquet` crate's decoders. May return `None` if no row is
    /// selected.
    pub(super) async fn read_with_crate(
        &self,
        row_group: usize,
        leaves: &[usize],
        selection: Option<&RowSelection>,
        batch_size: usize,
    ) -> Result<Option<ParquetRecordBatchReader>> {
        let location = self.location();
        let mask = ProjectionMask::leaves(self.metadata.parquet_schema(), leaves.iter().copied());
        let columns = self.metadata().row_groups().get(row_group).map(|group| group.columns());
        if columns.unwrap_or_default().iter().any(|column| column.compression() == Compression::LZ4)
        {
            return self.read_lz4(row_group, leaves, mask, selection, batch_size).await.map(Some);
        }
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(self.metadata.clone())
            .with_row_groups(vec![row_group])
            .with_projection(mask)
            .with_batch_size(batch_size);
        if let Some(selection) = selection {
            builder = builder.with_row_selection(selection.clone());
        }
        let mut decoder = decoding(location, || builder.build())?;
        loop {
            match decoding(location, || decoder.try_next_reader())? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = fetch(&self.reader, &ranges, &self.bytes_read).await?;
                    decoding(location, || decoder.push_ranges(ranges, bytes))?;
                }
                DecodeResult::Data(batches) => return Ok(Some(batches)),
                DecodeResult::Finished => return Ok(None),
            }
        }
    }

    /// Reads leaf columns with the `parquet` crate's decoders, but with this crate's LZ4
    /// decompression.
    async fn read_lz4(
        &self,
        row_group: usize,
        leaves: &[usize],
        mask: ProjectionMask,
        selection: Option<&RowSelection>,
        batch_size: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let group = self.metadata().row_group(row_group);
        let whole = |&leaf: &usize| Ok(whole_chunk(group.column(leaf)));
        let ranges: Vec<_> = decoding(self.location(), || leaves.iter().map(whole).collect())?;
        let chunks = leaves.iter().copied().zip(self.fetch_chunks(&ranges).await?).collect();
        let pages = Lz4RowGroup { footer: self.metadata(), group, chunks };
        decoding(self.location(), || {
            let types = Some(self.schema().fields());
            let levels =
                parquet_to_arrow_field_levels(self.metadata.parquet_schema(), mask, types)?;
            ParquetRecordBatchReader::try_new_with_row_groups(
                &levels,
                &pages,
                batch_size,
                selection.cloned(),
            )
        })
    }

    async fn fetch_chunks(&self, ranges: &[Vec<Range<u64>>]) -> Result<Vec<Chunk>> {
        let chunks = Chunk::fetch(&self.reader, ranges).await?;
        self.bytes_read.fetch_add(chunk::size(&ranges.concat()), Ordering::Relaxed);
        Ok(chunks)
    }
}

fn whole_chunk(column: &ColumnChunkMetaData) -> Vec<Range<u64>> {
    let (start, size) = column.byte_range();
    std::iter::once(start..start.saturating_add(size)).collect()
}

/// Converts a row selection to a bitmap with one bit for each row of the row group.
fn mask(selection: Option<&RowSelection>, rows: i64) -> Result<BooleanBuffer, ParquetError> {
    let rows = u32::try_from(rows).map_err(|_| invalid("a row count is out of range"))? as usize;
    let Some(selection) = selection else { return Ok(BooleanBuffer::new_set(rows)) };
    let mut mask = BooleanBufferBuilder::new(rows);
    match selection.as_mask() {
        Some(bits) => mask.append_buffer(bits),
        None => selection.iter().for_each(|run| mask.append_n(run.row_count, !run.skip)),
    }
    mask.resize(rows);
    Ok(mask.finish())
}

/// Returns the byte ranges of the dictionary page and of the pages with selected rows, for a column
/// chunk that begins at the offset `start`.
fn needed_ranges(
    start: u64,
    pages: &[PageLocation],
    wanted: &BooleanBuffer,
) -> Result<Vec<Range<u64>>, ParquetError> {
    let mut ranges = Vec::new();
    let mut next_row = 0;
    let ends = pages
        .iter()
        .skip(1)
        .map(|next| usize::try_from(next.first_row_index).unwrap_or(usize::MAX));
    for (page, end) in pages.iter().zip(ends.chain([wanted.len()])) {
        let offset = u64::try_from(page.offset)?;
        let size = u64::try_from(page.compressed_page_size)?;
        if ranges.is_empty() {
            ranges.push(start..offset);
        }
        if page.first_row_index != next_row as i64 || !(next_row..=wanted.len()).contains(&end) {
            return Err(invalid("its page index does not fit its pages"));
        }
        if wanted.slice(next_row, end - next_row).has_true() {
            match ranges.last_mut() {
                Some(last) if last.end == offset => last.end += size,
                _ => ranges.push(offset..offset + size),
            }
        }
        next_row = end;
    }
    ranges.retain(|range| !range.is_empty());
    Ok(ranges)
}

/// The decoder of a flat column, with the column's index in the output batch.
struct OutputColumn {
    index: usize,
    field: FieldRef,
    column: FlatColumn,
}

/// Combines the flat columns with the `parquet` crate's batches of the other columns.
struct Batches {
    others: Option<ParquetRecordBatchReader>,
    flat: Vec<OutputColumn>,
    wanted: BooleanBuffer,
    next_row: usize,
    batch_size: usize,
}

impl Batches {
    fn next(&mut self) -> Result<Option<RecordBatch>, ParquetError> {
        let others = self.others.as_mut().map(|others| others.next().transpose()).transpose()?;
        let (mut fields, mut columns, count) = match others {
            Some(batch) if self.flat.is_empty() => return Ok(batch),
            Some(Some(batch)) => {
                (batch.schema().fields().to_vec(), batch.columns().to_vec(), batch.num_rows())
            }
            Some(None)
                if self
                    .wanted
                    .slice(self.next_row, self.wanted.len() - self.next_row)
                    .has_true() =>
            {
                return Err(invalid("it has fewer rows than its footer says"));
            }
            Some(None) | None => (Vec::new(), Vec::new(), self.batch_size),
        };
        let rows = Rows::next(&self.wanted, self.next_row, count);
        if rows.len() == 0 && columns.is_empty() {
            return Ok(None);
        }
        self.next_row = rows.span.end;
        for OutputColumn { index, field, column } in &mut self.flat {
            fields.insert(*index, Arc::clone(field));
            columns.insert(*index, column.read(&rows)?);
        }
        Ok(Some(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?))
    }
}
