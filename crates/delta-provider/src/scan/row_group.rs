//! Decodes one row group: the filter columns first, and the others for the matching rows only.
//!
//! Matching rows are collected until they fill a batch. A remote or nested column must be told its
//! rows when it is opened, so for such columns the filters first run ahead as far as memory allows.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use delta_parquet::Selection;
use parquet::file::metadata::ColumnChunkMetaData;

use super::candidates::Candidates;
use super::context::ScanContext;
use super::row_filter::RowFilter;
use super::table_column::{Source, TableColumn};
use crate::error::Result;

/// The filters run ahead only while at most one in this many rows matches.
const SELECTIVE: usize = 4;

/// The filters stop running ahead once the matching rows are as large as this many batches may be.
const MAX_BATCHES_AHEAD: usize = 4;

/// A batch may have this many bytes for each leaf column, however many there are. Smaller arrays
/// would be slow.
const MIN_LEAF_BYTES: u64 = 16 * 1024;

/// A row group whose columns are not open yet.
pub(super) struct RowGroup {
    source: Source,
    wanted: BooleanBuffer,
    /// The columns of [`ScanContext::tested`] and of [`ScanContext::rest`], with their leaves.
    columns: Vec<(usize, Vec<usize>)>,
}

impl RowGroup {
    /// At least one row must be `wanted`.
    pub(super) fn new(source: Source, wanted: BooleanBuffer, context: &ScanContext) -> Self {
        let columns = context.tested.iter().chain(&context.rest);
        let columns = columns.map(|&column| (column, source.leaves(column, context))).collect();
        Self { source, wanted, columns }
    }

    /// Returns the size in the file of the columns that are read.
    pub(super) fn stored_bytes(&self) -> usize {
        let size = self.chunks().map(|chunk| u32::try_from(chunk.compressed_size()).unwrap_or(0));
        size.map(|size| size as usize).sum()
    }

    fn chunks(&self) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let chunks = self.source.file.metadata().row_group(self.source.row_group).columns();
        self.columns.iter().flat_map(|(_, leaves)| leaves).filter_map(|&leaf| chunks.get(leaf))
    }

    /// Returns how many rows of average size make a batch.
    fn batch_rows(&self, context: &ScanContext) -> usize {
        let sizes = self.chunks().map(|chunk| {
            let bytes =
                chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0));
            u64::try_from(bytes.saturating_add(chunk.num_values().saturating_mul(8))).unwrap_or(0)
        });
        let row_bytes = sizes.fold(0, u64::saturating_add) / self.wanted.len() as u64;
        let batch_bytes =
            (context.batch_bytes as u64).max(self.chunks().count() as u64 * MIN_LEAF_BYTES);
        (batch_bytes / row_bytes.max(1)).min(context.batch_rows as u64).max(1) as usize
    }

    /// Opens the filter columns. The other columns are opened too if few rows are expected to be
    /// dropped, or if waiting would save nothing.
    pub(super) async fn open(
        self,
        is_selective: bool,
        context: Arc<ScanContext>,
    ) -> Result<RowGroupReader> {
        let batch_rows = self.batch_rows(&context);
        let Self { source, wanted, mut columns } = self;
        let is_cheap = |(_, leaves): &(_, Vec<usize>)| {
            leaves.is_empty() || source.file.skips_cheaply(source.row_group, leaves)
        };
        let first = context.tested.len();
        let waits = is_selective && !columns[first..].iter().all(is_cheap);
        let unopened = if waits { columns.split_off(first) } else { Vec::new() };
        let mut tested = source.open(&columns, &wanted, batch_rows, &context).await?;
        context.metrics.bytes_read.add(source.file.take_bytes_read() as usize);
        Ok(RowGroupReader {
            rest: tested.split_off(first),
            tested,
            unopened,
            rows_left: wanted.count_set_bits(),
            source,
            wanted,
            batch_rows,
            next_row: 0,
            matches: VecDeque::new(),
            waiting_rows: 0,
            waiting_bytes: 0,
            tested_rows: 0,
            passed_rows: 0,
            context,
        })
    }
}

pub(super) struct RowGroupReader {
    context: Arc<ScanContext>,
    source: Source,
    wanted: BooleanBuffer,
    batch_rows: usize,
    tested: Vec<TableColumn>,
    rest: Vec<TableColumn>,
    /// The columns that will be in `rest` once the filters have run ahead.
    unopened: Vec<(usize, Vec<usize>)>,
    /// The first row that the filters have not seen, and the number of wanted rows from there on.
    next_row: usize,
    rows_left: usize,
    /// The matching rows that have not been returned yet, with their number and size.
    matches: VecDeque<Matches>,
    waiting_rows: usize,
    waiting_bytes: usize,
    tested_rows: usize,
    passed_rows: usize,
}

struct Matches {
    rows: Selection,
    /// The values of the columns [`ScanContext::kept`].
    columns: Vec<ArrayRef>,
    bytes: usize,
}

impl RowGroupReader {
    /// Returns the next batch of matching rows, with the columns of [`ScanContext::output`].
    pub(super) async fn next_batch(
        &mut self,
        filter: &mut RowFilter,
    ) -> Result<Option<RecordBatch>> {
        let compute = self.context.metrics.baseline.elapsed_compute().clone();
        let mut timer = compute.timer();
        while self.rows_left > 0 && (self.waiting_rows <= self.batch_rows / 2 || self.runs_ahead())
        {
            self.test_next_rows(filter)?;
        }
        if !self.unopened.is_empty() && self.waiting_rows > 0 {
            timer.stop();
            let columns = std::mem::take(&mut self.unopened);
            let wanted = self.still_wanted();
            self.rest = self.source.open(&columns, &wanted, self.batch_rows, &self.context).await?;
            timer.restart();
        }
        let batch = self.take_batch();
        self.context.metrics.bytes_read.add(self.source.file.take_bytes_read() as usize);
        batch
    }

    /// Returns whether the filters have dropped most rows so far.
    pub(super) fn is_selective(&self) -> bool {
        self.passed_rows * SELECTIVE <= self.tested_rows
    }

    /// Returns about how many bytes of pages and rows are held.
    pub(super) fn memory_size(&self) -> usize {
        let columns = self.tested.iter().chain(&self.rest).map(TableColumn::memory_size);
        columns.sum::<usize>() + self.waiting_bytes + self.wanted.len() / 8
    }

    fn runs_ahead(&self) -> bool {
        !self.unopened.is_empty()
            && self.is_selective()
            && self.waiting_bytes < MAX_BATCHES_AHEAD * self.context.batch_bytes
    }

    fn test_next_rows(&mut self, filter: &mut RowFilter) -> Result<()> {
        self.source.file.location().progress().check()?;
        let rows = Selection::next(&self.wanted, self.next_row, self.batch_rows);
        let count = rows.len();
        self.next_row = rows.end();
        let mut candidates = Candidates::new(&mut self.tested, rows);
        filter.apply(&mut candidates, self.rows_left.div_ceil(self.batch_rows))?;
        let passed = candidates.len();
        self.rows_left -= count;
        self.tested_rows += count;
        self.passed_rows += passed;
        self.context.metrics.rows_filtered.add(count - passed);
        if passed > 0 {
            let (rows, columns) = candidates.finish(&self.context.kept)?;
            let bytes = size_of::<u32>() * passed + columns.iter().map(size_of_rows).sum::<usize>();
            self.waiting_rows += passed;
            self.waiting_bytes += bytes;
            self.matches.push_back(Matches { rows, columns, bytes });
        }
        Ok(())
    }

    /// Returns a mask of the rows that have matched, and of those that are yet to be tested.
    fn still_wanted(&self) -> BooleanBuffer {
        let mut wanted = BooleanBufferBuilder::new(self.wanted.len());
        wanted.append_n(self.next_row, false);
        wanted.append_buffer(&self.wanted.slice(self.next_row, self.wanted.len() - self.next_row));
        for row in self.matches.iter().flat_map(|matches| matches.rows.iter()) {
            wanted.set_bit(row, true);
        }
        wanted.finish()
    }

    /// Completes as many of the waiting matches as fit into a batch.
    fn take_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut selections = Vec::new();
        let mut parts = Vec::new();
        let mut count = 0;
        while let Some(matches) =
            self.matches.pop_front_if(|next| count + next.rows.len() <= self.batch_rows)
        {
            count += matches.rows.len();
            self.waiting_bytes -= matches.bytes;
            selections.push(matches.rows);
            parts.push(matches.columns);
        }
        if count == 0 {
            return Ok(None);
        }
        self.waiting_rows -= count;
        let mut columns = Vec::with_capacity(self.context.output.fields().len());
        for column in 0..self.context.kept.len() {
            columns
                .push(concat(&parts.iter().map(|part| part[column].as_ref()).collect::<Vec<_>>())?);
        }
        let rows = Selection::concat(&selections);
        for column in &mut self.rest {
            columns.push(column.read(&rows)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(Some(RecordBatch::try_new_with_options(
            Arc::clone(&self.context.output),
            columns,
            &options,
        )?))
    }
}

/// Returns the size of an array. Strings count only in part, as they may share a dictionary.
fn size_of_rows(array: &ArrayRef) -> usize {
    const MAX_STRING_BYTES: usize = 256;
    let size = array.get_buffer_memory_size();
    if array.data_type().is_string() { size.min(array.len() * MAX_STRING_BYTES) } else { size }
}
