//! Opens the columns of a row group, with this crate's decoder for flat columns and the `parquet`
//! crate's for all others.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Field, Schema};
use delta_storage::Result;
use futures::future::try_join_all;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;

use super::chunk::Chunk;
use super::column_reader::{ColumnReader, Decoder};
use super::crate_column::CrateColumn;
use super::flat_column::FlatColumn;
use super::pages::{Pages, invalid};
use super::selection::Selection;
use super::struct_column::{Shape, StructColumn};
use super::types::leaf_count;
use super::values::{self, Values};
use super::{ParquetFile, decoding};
use crate::switch::uses_parquet_crate;

/// Leaf columns, each with its array builder.
type Builders = Vec<(usize, Box<dyn Values>)>;

impl ParquetFile {
    /// Fetches the given leaf columns of a row group, and returns an iterator that decodes the
    /// selected rows. A batch has its columns in the file's order.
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
        let location = self.location().clone();
        let wanted = decoding(&location, || {
            mask(selection.as_ref(), self.metadata().row_group(row_group).num_rows())
        })?;
        let mut leaves = if wanted.has_true() { leaves.to_vec() } else { Vec::new() };
        leaves.sort_unstable();
        leaves.dedup();
        let (stored, columns): (Vec<_>, Vec<_>) = self
            .roots()
            .filter_map(|(field, own)| {
                let before = |end: usize| leaves.partition_point(|leaf| *leaf < end);
                let own = &leaves[before(own.start)..before(own.end)];
                (!own.is_empty()).then(|| (field.clone(), own))
            })
            .unzip();
        let mut columns = self.open_columns(row_group, &columns, &wanted, batch_size).await?;
        let mut next_row = 0;
        let mut next_batch = move || {
            location.progress().check()?;
            let rows = Selection::next(&wanted, next_row, batch_size);
            if rows.is_empty() {
                return Ok(None);
            }
            next_row = rows.end();
            let arrays = columns.iter_mut().map(|column| column.read(&rows));
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            // A struct has only those fields whose leaves were read.
            let fields = stored.iter().zip(&arrays);
            let fields = fields
                .map(|(field, array)| field.clone().with_data_type(array.data_type().clone()));
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            decoding(&location, || {
                Ok(Some(RecordBatch::try_new_with_options(schema, arrays, &options)?))
            })
        };
        Ok(std::iter::from_fn(move || next_batch().transpose()))
    }

    /// Returns a reader for each of `columns`, which lists the leaves to read of one top-level
    /// column. The readers can decode the `wanted` rows, of which there must be at least one.
    ///
    /// # Errors
    ///
    /// Fails if the column chunks cannot be fetched, their metadata is corrupt, or the work was
    /// cancelled.
    pub async fn open_columns(
        &self,
        row_group: usize,
        columns: &[&[usize]],
        wanted: &BooleanBuffer,
        batch_size: usize,
    ) -> Result<Vec<ColumnReader>> {
        let mut own = Vec::new();
        let mut others = Vec::new();
        for (position, leaves) in columns.iter().enumerate() {
            match self.own_builders(row_group, leaves) {
                Some((shape, builders)) => own.push((position, shape, builders)),
                None => others.push(async move {
                    let (batches, size) =
                        self.read_with_crate(row_group, leaves, wanted, batch_size).await?;
                    Ok((position, Decoder::Crate(CrateColumn::new(batches, wanted)), size))
                }),
            }
        }
        let leaves: Vec<_> =
            own.iter().flat_map(|(.., builders)| builders).map(|(leaf, _)| *leaf).collect();
        let sparse = wanted.has_false().then_some(wanted);
        let (mut decoders, chunks) =
            futures::try_join!(try_join_all(others), self.open_chunks(row_group, &leaves, sparse))?;
        let mut chunks = chunks.into_iter();
        for (position, shape, builders) in own {
            let is_nested = !matches!(shape, Shape::Leaf);
            let mut size = 0;
            let mut leaves = Vec::new();
            for ((leaf, values), (chunk, locations)) in builders.into_iter().zip(&mut chunks) {
                size += chunk.memory_size();
                let column = self.metadata().row_group(row_group).column(leaf);
                let pages = decoding(self.location(), || {
                    Pages::new(chunk, column, locations, wanted.len())
                })?;
                leaves.push(FlatColumn::new(pages, values, is_nested));
            }
            let decoder = match leaves.pop_if(|_| !is_nested) {
                Some(column) => Decoder::Flat(Box::new(column)),
                None => Decoder::Struct(StructColumn { shape, leaves }),
            };
            decoders.push((position, decoder, size));
        }
        decoders.sort_by_key(|(position, ..)| *position);
        let location = Arc::new(self.location().clone());
        let reader = |(_, decoder, size)| ColumnReader::new(Arc::clone(&location), decoder, size);
        Ok(decoders.into_iter().map(reader).collect())
    }

    /// Returns whether rows of these leaves of a column cost next to nothing if they are wanted but never
    /// read. Otherwise it pays to find out which rows are needed before the columns are opened.
    pub fn skips_cheaply(&self, row_group: usize, leaves: &[usize]) -> bool {
        self.reader.is_local() && self.own_builders(row_group, leaves).is_some()
    }

    /// Returns the shape of one column with only `leaves`, and an array builder for each of them.
    /// Returns `None` if the `parquet` crate must decode the column.
    pub(super) fn own_builders(
        &self,
        row_group: usize,
        leaves: &[usize],
    ) -> Option<(Shape, Builders)> {
        let group =
            self.metadata().row_groups().get(row_group).filter(|_| !uses_parquet_crate())?;
        let leaf = leaves.first()?;
        let (field, own) = self.roots().find(|(_, own)| own.contains(leaf))?;
        let mut types = Vec::new();
        let shape = Shape::of(field, own.start, 0, leaves, &mut types);
        let builders = types.into_iter().map(|(leaf, data_type)| {
            let column = group.columns().get(leaf)?;
            let is_flat = column.num_values() == group.num_rows() && FlatColumn::can_decode(column);
            Some((leaf, values::for_type(column.column_descr(), data_type).filter(|_| is_flat)?))
        });
        Some((shape, builders.collect::<Option<_>>()?))
    }

    /// Returns each top-level field with its leaf columns. Parquet's own numbering of these fields
    /// differs, because the Arrow schema leaves out a group without fields.
    fn roots(&self) -> impl Iterator<Item = (&Field, Range<usize>)> {
        self.schema().fields().iter().scan(0, |next, field| {
            let first = std::mem::replace(next, *next + leaf_count(field.data_type()));
            Some((field.as_ref(), first..*next))
        })
    }

    /// Opens the chunks of `leaves`. If `wanted` is given and the page index is loaded, only the
    /// pages with those rows are fetched, and each chunk comes with the locations of its pages.
    pub(super) async fn open_chunks(
        &self,
        row_group: usize,
        leaves: &[usize],
        wanted: Option<&BooleanBuffer>,
    ) -> Result<Vec<(Chunk, Option<Vec<PageLocation>>)>> {
        let column = |leaf: usize| self.metadata().row_group(row_group).column(leaf);
        let locations = |leaf: usize| {
            let index = self.metadata().offset_index()?.get(row_group)?.get(leaf)?;
            Some(index.page_locations()).filter(|pages| !pages.is_empty()).zip(wanted)
        };
        let ranges = |&leaf: &usize| match locations(leaf) {
            Some((pages, wanted)) => needed_ranges(column(leaf).byte_range().0, pages, wanted),
            None => Ok(whole_chunk(column(leaf))),
        };
        let ranges: Vec<_> = decoding(self.location(), || leaves.iter().map(ranges).collect())?;
        let chunks = Chunk::fetch(&self.reader, &ranges, &self.bytes_read).await?;
        let locations = leaves.iter().map(|&leaf| locations(leaf).map(|(pages, _)| pages.clone()));
        Ok(chunks.into_iter().zip(locations).collect())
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
