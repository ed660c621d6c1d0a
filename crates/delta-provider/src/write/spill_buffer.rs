//! Buffers rows by partition until they can be written, in memory at first and then on disk.
//!
//! An open Parquet file costs far more memory than a few rows do. Buffering lets a writer handle
//! any number of partitions one after another, with one file for each.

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
use datafusion::execution::{DiskManager, TaskContext};

use super::data_file::size_of_values;
use crate::error::{Error, Result};

/// The size of the chunks in which rows are spilled. Merging holds one chunk of each run in memory.
const CHUNK_BYTES: usize = 128 * 1024;

/// The bytes that a buffered row needs for its index entry and the sorted copy of that entry.
const OVERHEAD_PER_ROW: usize = 24;

/// Rows buffered in memory, each with the number of its table partition. OPTIMIZE uses the number
/// of a k-d tree cell as the partition number.
#[derive(Default)]
pub(super) struct RowBuffer {
    batches: Vec<RecordBatch>,
    /// For each row: its partition number, its index in `batches`, and its index in that batch.
    rows: Vec<(u32, u32, u32)>,
    bytes: usize,
}

impl RowBuffer {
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

    /// Empties the buffer and returns its rows, sorted by partition.
    pub(super) fn take_sorted(&mut self) -> Self {
        // A counting sort, which keeps the arrival order within each partition.
        let partitions = self.rows.iter().map(|row| row.0 as usize + 1).max().unwrap_or(0);
        let mut next = vec![0; partitions];
        for row in &self.rows {
            next[row.0 as usize] += 1;
        }
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut sorted = vec![(0, 0, 0); self.rows.len()];
        for row in &self.rows {
            sorted[next[row.0 as usize]] = *row;
            next[row.0 as usize] += 1;
        }
        self.rows = sorted;
        std::mem::take(self)
    }

    /// Returns each partition number with its rows. The rows must have been sorted by
    /// [`Self::take_sorted`].
    pub(super) fn partitions(&self) -> impl Iterator<Item = (u32, &[(u32, u32, u32)])> {
        self.rows.chunk_by(|left, right| left.0 == right.0).map(|rows| (rows[0].0, rows))
    }

    /// Copies the given rows into one batch.
    pub(super) fn gather(&self, rows: &[(u32, u32, u32)]) -> Result<RecordBatch> {
        // Pass only the referenced batches, because the cost of interleaving grows with their
        // number.
        let mut batches = Vec::new();
        let mut places = vec![None; self.batches.len()];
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

/// Copies string views into compact buffers. Otherwise a few rows would keep all the string data of
/// their original batch alive.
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

/// Runs of rows, each ordered by partition, in one file in the folder of the session's
/// `DiskManager`.
///
/// DataFusion's `SpillManager` is unsuitable here. It reads a file only from its start, so each of
/// thousands of runs would keep a file open, and it makes several system calls for each column of a
/// small chunk.
pub(super) struct SpilledRuns {
    disk: Arc<DiskManager>,
    file: Option<ChunkFile>,
    runs: Vec<Run>,
}

/// A file that holds one Arrow IPC stream, whose batches are read back by byte offset. It has no
/// name, so a killed write leaves no rows behind.
struct ChunkFile {
    writer: StreamWriter<BufWriter<File>>,
    /// Shares its position in the file with the writer.
    reader: StreamReader<File>,
}

impl ChunkFile {
    fn create(disk: &DiskManager, schema: &Schema) -> Result<Self> {
        if !disk.tmp_files_enabled() {
            return Err(failed("the session has disabled them"));
        }
        let folder = disk.temp_dir_paths().pop().unwrap_or_else(std::env::temp_dir);
        let mut file = tempfile::tempfile_in(folder).map_err(failed)?;
        let sink = BufWriter::with_capacity(CHUNK_BYTES, file.try_clone().map_err(failed)?);
        let mut writer = StreamWriter::try_new(sink, schema).map_err(failed)?;
        writer.flush().map_err(failed)?;
        file.rewind().map_err(failed)?;
        Ok(Self { writer, reader: StreamReader::try_new(file, None).map_err(failed)? })
    }

    /// Appends a chunk, and returns its offset.
    fn write(&mut self, chunk: &RecordBatch) -> Result<u64> {
        let offset = self.writer.get_mut().seek(SeekFrom::End(0)).map_err(failed)?;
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
    /// For each partition that still has unread rows in this run: its partition number and how many
    /// rows are unread. Sorted by partition number.
    partitions: VecDeque<(u32, usize)>,
    chunk_offsets: VecDeque<u64>,
    /// The unread rows of the chunk that was read last.
    chunk: Option<RecordBatch>,
}

fn failed(error: impl std::fmt::Display) -> Error {
    DataFusionError::Execution(format!(
        "cannot keep rows in a temporary file ({error}). Free some space in the folder for those, or set TMPDIR"
    ))
    .into()
}

impl SpilledRuns {
    pub(super) fn new(context: &TaskContext) -> Self {
        Self { disk: Arc::clone(&context.runtime_env().disk_manager), file: None, runs: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn add_all(&mut self, sorted: &RowBuffer) -> Result<()> {
        self.add_run(sorted, &sorted.rows)
    }

    /// Spills `rows` as one run. They must be rows of `waiting`, sorted by partition.
    pub(super) fn add_run(&mut self, waiting: &RowBuffer, rows: &[(u32, u32, u32)]) -> Result<()> {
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

    /// Returns the next spilled rows of a partition, or `None` if it has no more. Partitions must
    /// be read in ascending order.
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

#[cfg(all(test, unix))]
mod tests {
    use arrow::array::{ArrayRef, Int32Array};
    use datafusion::execution::disk_manager::DiskManagerMode;

    use super::*;

    #[test]
    fn a_spill_file_has_no_name_while_it_holds_rows() {
        let values: ArrayRef = Arc::new(Int32Array::from(vec![1, 2, 3]));
        let chunk = RecordBatch::try_from_iter([("n", values)]).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let mode = DiskManagerMode::Directories(vec![folder.path().to_owned()]);
        let disk = DiskManager::builder().with_mode(mode).build().unwrap();
        let mut spilled = ChunkFile::create(&disk, &chunk.schema()).unwrap();
        let first = spilled.write(&chunk).unwrap();
        assert_eq!(std::fs::read_dir(&disk.temp_dir_paths()[0]).unwrap().count(), 0);
        assert_eq!(spilled.read(first).unwrap(), chunk);
        let second = spilled.write(&chunk.slice(1, 2)).unwrap();
        assert_eq!(spilled.read(first).unwrap(), chunk);
        assert_eq!(spilled.read(second).unwrap(), chunk.slice(1, 2));
    }
}
