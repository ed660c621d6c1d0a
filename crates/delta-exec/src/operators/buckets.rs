//! Keeps rows in numbered buckets: in memory while the pool allows it, and else in a file.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::common::utils::memory::{RecordBatchMemoryCounter, get_record_batch_memory_size};
use datafusion::error::Result;
use datafusion::execution::{DiskManager, TaskContext};

use super::memory::{Memory, compact, size_of_batch, with_few_buffers};
use super::spill_file::{Extent, SpillFile};

/// A batch is copied if it keeps this many times its own size alive, and a megabyte more.
const MAX_WASTE: usize = 8;

/// Each bucket gets the whole list of string buffers of a scattered batch, so it is kept short.
const MAX_SCATTERED_BUFFERS: usize = 4;

/// The rows that one task has put into buckets so far.
pub(crate) struct Buckets {
    buckets: Vec<Stored>,
    empty: Stored,
    memory: Arc<Memory>,
    /// The buffers of the rows in memory. Batches often share those of their strings.
    buffers: RecordBatchMemoryCounter,
    /// For each bucket, how many of its first pieces are in the file.
    written: Vec<usize>,
    pieces_in_memory: usize,
    disk: Arc<DiskManager>,
    file: Option<Arc<SpillFile>>,
}

impl Buckets {
    /// Creates `count` empty buckets. An error about their memory calls them `name`.
    pub(crate) fn new(name: &str, schema: SchemaRef, count: usize, context: &TaskContext) -> Self {
        let memory = Arc::new(Memory::new(name, context));
        let empty = Stored {
            schema,
            pieces: Vec::new(),
            rows: 0,
            bytes: 0,
            batch_rows: context.session_config().batch_size(),
            batch_bytes: memory.batch_bytes(),
            memory: Vec::new(),
        };
        Self {
            buckets: vec![empty.clone(); count],
            empty,
            memory,
            buffers: RecordBatchMemoryCounter::new(),
            written: vec![0; count],
            pieces_in_memory: 0,
            disk: Arc::clone(&context.runtime_env().disk_manager),
            file: None,
        }
    }

    /// Adds a bucket whose batches have at most about `batch_bytes` bytes, and returns its number.
    pub(crate) fn add_bucket(&mut self, batch_bytes: usize) -> usize {
        self.buckets.push(Stored { batch_bytes, ..self.empty.clone() });
        self.written.push(0);
        self.buckets.len() - 1
    }

    /// Appends all rows of `batch` to one bucket.
    pub(crate) fn push(&mut self, bucket: usize, batch: RecordBatch) -> Result<()> {
        let rows = 0..batch.num_rows();
        self.add(batch, [(bucket, rows)])
    }

    /// Appends each row of `batch` to the bucket that `buckets` has for it.
    pub(crate) fn scatter(&mut self, batch: &RecordBatch, buckets: &[u32]) -> Result<()> {
        let mut ends = vec![0_u32; self.buckets.len() + 1];
        buckets.iter().for_each(|&bucket| ends[bucket as usize + 1] += 1);
        for bucket in 1..ends.len() {
            ends[bucket] += ends[bucket - 1];
        }
        let ranges = ends.windows(2).map(|ends| ends[0] as usize..ends[1] as usize).enumerate();
        let ranges: Vec<_> = ranges.filter(|(_, rows)| !rows.is_empty()).collect();
        if ranges.len() < 2 {
            return self.add(batch.clone(), ranges);
        }
        let mut order = vec![0; buckets.len()];
        for (row, &bucket) in buckets.iter().enumerate() {
            let next = &mut ends[bucket as usize];
            order[*next as usize] = row as u32;
            *next += 1;
        }
        let columns = take_arrays(batch.columns(), &UInt32Array::from(order), None)?;
        let options = RecordBatchOptions::new().with_row_count(Some(buckets.len()));
        let batch = RecordBatch::try_new_with_options(batch.schema(), columns, &options)?;
        self.add(with_few_buffers(batch, MAX_SCATTERED_BUFFERS)?, ranges)
    }

    fn add(
        &mut self,
        mut batch: RecordBatch,
        ranges: impl IntoIterator<Item = (usize, Range<usize>)>,
    ) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let bytes = size_of_batch(&batch);
        if get_record_batch_memory_size(&batch) > MAX_WASTE * bytes + (1 << 20) {
            batch = compact(batch)?;
        }
        self.buffers.count_batch(&batch);
        let row_bytes = bytes.div_ceil(batch.num_rows());
        let batch = Arc::new(batch);
        for (bucket, rows) in ranges {
            let bucket = &mut self.buckets[bucket];
            let step = (bucket.batch_bytes / row_bytes.max(1)).clamp(1, bucket.batch_rows);
            for start in rows.clone().step_by(step) {
                let rows = step.min(rows.end - start);
                let place = Place::Memory(Arc::clone(&batch), start);
                bucket.push(Piece { place, rows, bytes: rows * row_bytes });
                self.pieces_in_memory += 1;
            }
        }
        let held = self.buffers.memory_usage() + self.pieces_in_memory * size_of::<Piece>();
        if self.memory.try_resize(held) { Ok(()) } else { self.spill() }
    }

    /// Moves the rows that are in memory to the file.
    pub(crate) fn spill(&mut self) -> Result<()> {
        if self.pieces_in_memory == 0 {
            return Ok(());
        }
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(SpillFile::create(&self.disk)?)),
        };
        for (bucket, written) in self.buckets.iter_mut().zip(&mut self.written) {
            for batch in bucket.batches_of(bucket.pieces[*written..].to_vec()) {
                let batch = batch?;
                let rows = batch.num_rows();
                let bytes = size_of_batch(&batch);
                let place = Place::File(Arc::clone(file), file.write(batch)?);
                bucket.pieces[*written] = Piece { place, rows, bytes };
                *written += 1;
            }
            bucket.pieces.truncate(*written);
        }
        self.buffers = RecordBatchMemoryCounter::new();
        self.pieces_in_memory = 0;
        self.memory.resize(0);
        Ok(())
    }

    /// Whether any rows are in the file.
    pub(crate) fn has_spilled(&self) -> bool {
        self.file.is_some()
    }

    /// Returns the rows of each bucket. Their memory is given back when all of them are dropped.
    /// If some rows were spilled then all are, which leaves the memory to whoever reads them.
    pub(crate) fn finish(mut self) -> Result<Vec<Stored>> {
        if self.has_spilled() || self.memory.is_scarce() {
            self.spill()?;
        }
        for bucket in self.buckets.iter_mut().filter(|bucket| bucket.rows > 0) {
            bucket.memory.push(Arc::clone(&self.memory));
        }
        Ok(self.buckets)
    }
}

/// The rows of one bucket, which can be read any number of times.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    schema: SchemaRef,
    pieces: Vec<Piece>,
    rows: usize,
    bytes: usize,
    batch_rows: usize,
    batch_bytes: usize,
    memory: Vec<Arc<Memory>>,
}

/// Some rows, which are at most a batch.
#[derive(Debug, Clone)]
struct Piece {
    place: Place,
    rows: usize,
    bytes: usize,
}

#[derive(Debug, Clone)]
enum Place {
    /// In a batch, from this row on.
    Memory(Arc<RecordBatch>, usize),
    File(Arc<SpillFile>, Extent),
}

impl Stored {
    pub(crate) fn num_rows(&self) -> usize {
        self.rows
    }

    /// Returns about how much memory a copy of the rows takes.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds the rows of `other` after its own.
    pub(crate) fn append(&mut self, other: Self) {
        other.pieces.into_iter().for_each(|piece| self.push(piece));
        self.memory.extend(other.memory);
    }

    /// Joins the buckets of several tasks, number by number.
    pub(crate) fn unite(tasks: impl IntoIterator<Item = Vec<Self>>) -> Vec<Self> {
        let both = |mut all: Vec<Self>, more: Vec<Self>| {
            all.iter_mut().zip(more).for_each(|(bucket, more)| bucket.append(more));
            all
        };
        tasks.into_iter().reduce(both).unwrap_or_default()
    }

    /// Returns the rows in the order in which they came, in batches of a bounded size.
    pub(crate) fn batches(&self) -> Batches {
        self.batches_of(self.pieces.clone())
    }

    fn push(&mut self, piece: Piece) {
        self.rows += piece.rows;
        self.bytes += piece.bytes;
        self.pieces.push(piece);
    }

    fn batches_of(&self, pieces: Vec<Piece>) -> Batches {
        Batches {
            schema: Arc::clone(&self.schema),
            pieces: pieces.into_iter(),
            max_rows: self.batch_rows,
            max_bytes: self.batch_bytes,
            _memory: self.memory.clone(),
        }
    }
}

/// Reads the rows of a bucket. No batch is empty.
#[derive(Debug)]
pub(crate) struct Batches {
    schema: SchemaRef,
    pieces: std::vec::IntoIter<Piece>,
    max_rows: usize,
    max_bytes: usize,
    _memory: Vec<Arc<Memory>>,
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (first, others) = self.pieces.as_slice().split_first()?;
        let mut rows = first.rows;
        let mut bytes = first.bytes;
        let fits = |piece: &&Piece| {
            rows += piece.rows;
            bytes += piece.bytes;
            rows <= self.max_rows && bytes <= self.max_bytes
        };
        let count = 1 + others.iter().take_while(fits).count();
        let parts = self.pieces.by_ref().take(count).map(|piece| match piece.place {
            Place::Memory(batch, start) => Ok(batch.slice(start, piece.rows)),
            Place::File(file, extent) => file.read(extent),
        });
        Some(parts.collect::<Result<Vec<_>>>().and_then(|parts| match <[_; 1]>::try_from(parts) {
            Ok([whole]) => Ok(whole),
            Err(parts) => Ok(concat_batches(&self.schema, &parts)?),
        }))
    }
}
