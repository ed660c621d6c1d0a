//! The spill buffer: rows that wait for their partition's file, in memory and then on disk.
//!
//! An open Parquet file costs far more memory than a few rows do. With the rows kept here, any
//! number of partitions can be written one after another, each to one file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::Schema;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::error::DataFusionError;
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use datafusion::execution::{DiskManager, TaskContext};

use super::data_file::size_of_values;
use crate::error::{Error, Result};

/// One chunk of each spilled run is in memory while they are merged.
const CHUNK_BYTES: usize = 128 * 1024;

/// Each waiting row has a partition number, and an entry in the sorted order.
const OVERHEAD_PER_ROW: usize = 24;

/// Rows in arrival order, each with the number of its partition.
#[derive(Default)]
pub(super) struct Waiting {
    batches: Vec<RecordBatch>,
    /// Partition, batch and row.
    rows: Vec<(u32, u32, u32)>,
    bytes: usize,
}

impl Waiting {
    pub(super) fn push(&mut self, batch: RecordBatch, partitions: &[u32]) -> Result<()> {
        let position = self.batches.len() as u32;
        self.rows
            .extend(partitions.iter().zip(0..).map(|(partition, row)| (*partition, position, row)));
        self.bytes += size_of_values(&batch);
        self.batches.push(compact(batch)?);
        Ok(())
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes + self.rows.len() * OVERHEAD_PER_ROW
    }

    pub(super) fn bytes_per_row(&self) -> usize {
        self.bytes.div_ceil(self.rows.len().max(1)).max(1)
    }

    /// Takes all rows out, ordered by partition.
    pub(super) fn take_sorted(&mut self) -> Self {
        // They are in arrival order, which counting keeps.
        let partitions = self.rows.iter().map(|row| row.0 as usize + 1).max().unwrap_or(0);
        let mut next = vec![0; partitions];
        self.rows.iter().for_each(|row| next[row.0 as usize] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut sorted = vec![(0, 0, 0); self.rows.len()];
        for row in &self.rows {
            sorted[next[row.0 as usize]] = *row;
            next[row.0 as usize] += 1;
        }
        self.rows = sorted;
        std::mem::take(self)
    }

    /// Of sorted rows: each partition with its rows.
    pub(super) fn partitions(&self) -> impl Iterator<Item = (u32, &[(u32, u32, u32)])> {
        self.rows.chunk_by(|left, right| left.0 == right.0).map(|rows| (rows[0].0, rows))
    }

    pub(super) fn gather(&self, rows: &[(u32, u32, u32)]) -> Result<RecordBatch> {
        // Only the batches in use: the kernel's work grows with their number.
        let (mut batches, mut places) = (Vec::new(), vec![None; self.batches.len()]);
        let place = |&(_, batch, row): &(u32, u32, u32)| {
            let place = places[batch as usize].get_or_insert_with(|| {
                batches.push(&self.batches[batch as usize]);
                batches.len() - 1
            });
            (*place, row as usize)
        };
        let indices: Vec<_> = rows.iter().map(place).collect();
        compact(interleave_record_batch(&batches, &indices)?)
    }
}

/// A few string views would otherwise keep all the text of their batch alive.
pub(super) fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, columns, rows) = batch.into_parts();
    let columns = columns.into_iter().map(|column| {
        column.as_string_view_opt().map(|views| Arc::new(views.gc()) as ArrayRef).unwrap_or(column)
    });
    Ok(RecordBatch::try_new_with_options(
        schema,
        columns.collect(),
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// Runs of rows, each ordered by partition, in one spill file of the session's `DiskManager`.
///
/// `SpillManager` does not fit. It reads a file only from its start, so each of thousands of runs
/// would keep a file open, and it makes several system calls for each column of a small chunk.
pub(super) struct Spilled {
    disk: Arc<DiskManager>,
    file: Option<ChunkFile>,
    runs: Vec<Run>,
}

/// One Arrow stream, whose batches are read by their offsets.
struct ChunkFile {
    writer: StreamWriter<BufWriter<Box<dyn SpillWriter>>>,
    reader: StreamReader<File>,
    /// Counts the file against the session's limit, and deletes it when dropped.
    file: Arc<dyn SpillFile>,
}

impl ChunkFile {
    fn create(disk: &Arc<DiskManager>, schema: &Schema) -> Result<Self> {
        let file = disk.create_tmp_file("sorting rows for a Delta table").map_err(failed)?;
        let path = file.path().ok_or_else(|| failed("the session's spill files are not local"))?;
        let sink = BufWriter::with_capacity(CHUNK_BYTES, file.open_writer().map_err(failed)?);
        let mut writer = StreamWriter::try_new(sink, schema).map_err(failed)?;
        writer.flush().map_err(failed)?;
        let reader = StreamReader::try_new(File::open(path).map_err(failed)?, None);
        Ok(Self { writer, reader: reader.map_err(failed)?, file })
    }

    /// Appends a chunk, and returns its offset.
    fn write(&mut self, chunk: &RecordBatch) -> Result<u64> {
        let offset = self.file.size().ok_or_else(|| failed("its size is unknown"))?;
        self.writer.write(chunk).and_then(|()| self.writer.flush()).map_err(failed)?;
        Ok(offset)
    }

    fn read(&mut self, offset: u64) -> Result<RecordBatch> {
        self.reader.get_mut().seek(SeekFrom::Start(offset)).map_err(failed)?;
        self.reader.next().ok_or_else(|| failed("rows are missing"))?.map_err(failed)
    }
}

#[derive(Default)]
struct Run {
    /// How many rows each partition has, in order.
    partitions: VecDeque<(u32, usize)>,
    chunk_offsets: VecDeque<u64>,
    /// What is left of the chunk that was read last.
    chunk: Option<RecordBatch>,
}

fn failed(error: impl std::fmt::Display) -> Error {
    DataFusionError::Execution(format!(
        "cannot keep rows in a temporary file ({error}). Free some space in the folder for those, or set TMPDIR"
    ))
    .into()
}

impl Spilled {
    pub(super) fn new(context: &TaskContext) -> Self {
        Self { disk: Arc::clone(&context.runtime_env().disk_manager), file: None, runs: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn add_all(&mut self, sorted: &Waiting) -> Result<()> {
        self.add_run(sorted, &sorted.rows)
    }

    /// `rows` are some of the sorted rows of `waiting`.
    pub(super) fn add_run(&mut self, waiting: &Waiting, rows: &[(u32, u32, u32)]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let counts =
            rows.chunk_by(|left, right| left.0 == right.0).map(|rows| (rows[0].0, rows.len()));
        let mut run = Run { partitions: counts.collect(), ..Run::default() };
        for rows in rows.chunks((CHUNK_BYTES / waiting.bytes_per_row()).max(1)) {
            let chunk = waiting.gather(rows)?;
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(ChunkFile::create(&self.disk, chunk.schema_ref())?),
            };
            run.chunk_offsets.push_back(file.write(&chunk)?);
        }
        self.runs.push(run);
        Ok(())
    }

    /// More rows of a partition, or `None` after its last. Partitions must be taken in order.
    pub(super) fn next_rows(&mut self, partition: u32) -> Result<Option<RecordBatch>> {
        let has_rows =
            |run: &&mut Run| run.partitions.front().is_some_and(|(next, _)| *next == partition);
        let Some((run, file)) = self.runs.iter_mut().find(has_rows).zip(self.file.as_mut()) else {
            return Ok(None);
        };
        let chunk = match run.chunk.take() {
            Some(chunk) => chunk,
            None => {
                file.read(run.chunk_offsets.pop_front().ok_or_else(|| failed("rows are missing"))?)?
            }
        };
        let wanted = &mut run.partitions[0].1;
        let count = chunk.num_rows().min(*wanted);
        *wanted -= count;
        run.partitions.pop_front_if(|(_, left)| *left == 0);
        run.chunk =
            (count < chunk.num_rows()).then(|| chunk.slice(count, chunk.num_rows() - count));
        Ok(Some(chunk.slice(0, count)))
    }
}
