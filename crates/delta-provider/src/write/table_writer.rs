//! Routes rows to files by partition, in bounded memory and with few files open.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use delta_log::{FileAction, FileKind, LocalTimes, Transaction, format_partition_value};
use futures::StreamExt;
use futures::stream::FuturesOrdered;

use super::columns::to_stored;
use super::data_file::{DataFileWriter, PartitionValues, size_of_values};
use super::dictionaries::Dictionaries;
use super::job::Job;
use super::lineage::{OpenRuns, Recorder};
use super::rules::tracking_fields;
use super::spill_buffer::{RowBuffer, SpilledRuns};
use crate::error::Result;

/// The memory limit of one writer in bytes, which applies even if the session's memory pool is
/// unbounded.
const MAX_MEMORY: usize = 512 * 1024 * 1024;
/// Once the rows in the `waiting` buffer take more bytes than this, they are written to their files
/// or spilled.
const MAX_WAITING: usize = 64 * 1024 * 1024;

const MAX_OPEN_FILES: usize = 32;

/// When the buffer is drained, a partition with at least this many bytes in it gets an open file,
/// if `MAX_OPEN_FILES` allows.
const BYTES_TO_OPEN: usize = 1024 * 1024;

/// How many files may be finished concurrently. Finishing a small file is mostly waiting for the
/// store.
const MAX_FINISHING: usize = 16;
const SMALL_FILE_MEMORY: usize = 512 * 1024;

const ROWS_PER_STEP: usize = 8192;

#[derive(Debug, Clone, Copy)]
pub(super) enum ChangeType {
    Insert,
    Delete,
    UpdatePreimage,
    UpdatePostimage,
}

/// A file's action and its number of rows.
pub(super) type Written = (FileAction, u64);

/// Writes rows to data files or change data files, split by partition and by target file size.
pub(super) struct TableWriter {
    transaction: Transaction,
    dictionaries: Dictionaries,
    kind: FileKind,
    file_schema: SchemaRef,
    file_size: u64,
    reservation: MemoryReservation,
    /// The values of each partition, indexed by partition number. Partitions are numbered in order
    /// of first appearance.
    partitions: Vec<PartitionValues>,
    numbers: HashMap<PartitionValues, u32>,
    /// A cache of partition numbers by key in Arrow's row format. It is valid only for the current
    /// `local_times`.
    encoded_numbers: HashMap<Box<[u8]>, u32>,
    local_times: LocalTimes,
    open: BTreeMap<u32, DataFileWriter>,
    /// If set, buffered rows have their origin as a last column, which no file stores.
    origins: Option<Recorder>,
    /// The origins of the rows in the `open` files.
    open_runs: HashMap<u32, OpenRuns>,
    waiting: RowBuffer,
    spilled: SpilledRuns,
    finishing: FuturesOrdered<SpawnedTask<Result<Written>>>,
    finished: Vec<Written>,
}

impl TableWriter {
    pub(super) fn new(job: &Job, kind: FileKind, context: &TaskContext) -> Self {
        let transaction = &job.transaction;
        let mut fields = transaction.state().file_schema().fields().to_vec();
        fields.extend(
            (kind == FileKind::Changes)
                .then(|| Arc::new(Field::new("_change_type", DataType::Utf8View, true))),
        );
        Self {
            transaction: transaction.clone(),
            dictionaries: job.dictionaries.clone(),
            kind,
            file_schema: Arc::new(Schema::new(fields)),
            file_size: transaction.state().metadata().properties.target_file_size(),
            reservation: MemoryConsumer::new("DeltaWrite")
                .with_can_spill(true)
                .register(context.memory_pool()),
            partitions: Vec::new(),
            numbers: HashMap::new(),
            encoded_numbers: HashMap::new(),
            local_times: LocalTimes::default(),
            open: BTreeMap::new(),
            origins: None,
            open_runs: HashMap::new(),
            waiting: RowBuffer::default(),
            spilled: SpilledRuns::new(context),
            finishing: FuturesOrdered::new(),
            finished: Vec::new(),
        }
    }

    /// Makes data files store the row tracking columns. Input batches must then have the schema
    /// [`super::rules::Rules::stored_schema`].
    pub(super) fn keeping_row_ids(self) -> Self {
        let tracking =
            tracking_fields(self.transaction.state()).filter(|_| self.kind == FileKind::Data);
        let fields: Vec<_> = self.file_schema.fields().iter().cloned().chain(tracking).collect();
        Self { file_schema: Arc::new(Schema::new(fields)), ..self }
    }

    /// Makes a writer of data files pass the origins of its rows to the job's recorder, if any.
    pub(super) fn recording_origins(self, job: &Job) -> Self {
        Self { origins: job.origins.clone().filter(|_| self.kind == FileKind::Data), ..self }
    }

    /// Overrides the table's target file size.
    pub(super) fn with_file_size(self, file_size: u64) -> Self {
        Self { file_size, ..self }
    }

    /// Sets the zoneless timestamp partition values of the files that the next rows come from. Rows
    /// that keep such a value are written with its original text from the log.
    pub(super) fn keep_local_times(&mut self, times: &LocalTimes) {
        if self.local_times != *times {
            self.local_times = times.clone();
            self.encoded_numbers.clear();
        }
    }

    /// Writes a batch that has the table's columns. `change` must be set if, and only if, this
    /// writer produces change data files.
    pub(super) async fn write(
        &mut self,
        batch: &RecordBatch,
        change: Option<ChangeType>,
    ) -> Result<()> {
        self.write_from(batch, change, None).await
    }

    /// Like [`Self::write`], for rows that have the given [origins](super::lineage).
    pub(super) async fn write_from(
        &mut self,
        batch: &RecordBatch,
        change: Option<ChangeType>,
        origins: Option<ArrayRef>,
    ) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let own = &self.file_schema.fields()
            [..self.file_schema.fields().len() - usize::from(change.is_some())];
        let (mut columns, keys) = to_stored(batch, self.transaction.state(), own)?;
        columns.extend(change.map(|change| {
            let name = match change {
                ChangeType::Insert => "insert",
                ChangeType::Delete => "delete",
                ChangeType::UpdatePreimage => "update_preimage",
                ChangeType::UpdatePostimage => "update_postimage",
            };
            Arc::new(StringViewArray::from_iter_values(std::iter::repeat_n(name, batch.num_rows())))
                as ArrayRef
        }));
        let mut schema = Arc::clone(&self.file_schema);
        if self.origins.is_some() {
            let origin = Arc::new(Field::new("__delta_origin", DataType::Int64, true));
            schema = Arc::new(Schema::new([&schema.fields()[..], &[origin]].concat()));
            columns.push(
                origins.unwrap_or_else(|| new_null_array(&DataType::Int64, batch.num_rows())),
            );
        }
        let data = RecordBatch::try_new(schema, columns)?;
        if keys.is_empty() {
            self.partitions.resize(1, Vec::new());
            self.encode(0, data).await?;
        } else {
            let numbers = self.number(&keys)?;
            if numbers.iter().all(|number| *number == numbers[0])
                && self.open.contains_key(&numbers[0])
            {
                self.encode(numbers[0], data).await?;
            } else {
                self.waiting.push(data, &numbers)?;
            }
        }
        self.stay_within_limits().await
    }

    /// Returns the partition number of each row, and assigns numbers to new partitions.
    fn number(&mut self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let converter = RowConverter::new(
            keys.iter().map(|key| SortField::new(key.data_type().clone())).collect(),
        )?;
        let encoded = converter.convert_columns(keys)?;
        let mut numbers: Vec<u32> = Vec::with_capacity(encoded.num_rows());
        for (row, key) in encoded.iter().enumerate() {
            let repeated = numbers.last().filter(|_| encoded.row(row - 1) == key);
            let number = match repeated.or_else(|| self.encoded_numbers.get(key.data())) {
                Some(number) => *number,
                None => {
                    let columns = self.transaction.state().schema().partition_fields().zip(keys);
                    let values = columns
                        .map(|(field, values)| format_partition_value(field.name(), values, row));
                    let mut values = values.collect::<Result<PartitionValues, _>>()?;
                    self.local_times.restore_text(&mut values);
                    let number = *self.numbers.entry(values).or_insert_with_key(|values| {
                        self.partitions.push(values.clone());
                        self.partitions.len() as u32 - 1
                    });
                    self.encoded_numbers.insert(key.data().into(), number);
                    number
                }
            };
            numbers.push(number);
        }
        Ok(numbers)
    }

    /// Puts rows into their partition's file, and starts a new file at the target size.
    async fn encode(&mut self, partition: u32, mut rows: RecordBatch) -> Result<()> {
        let origins = self.origins.as_ref().map(|_| rows.remove_column(rows.num_columns() - 1));
        let bytes_per_row = size_of_values(&rows).div_ceil(rows.num_rows().max(1));
        while rows.num_rows() > 0 {
            let file = match self.open.entry(partition) {
                Entry::Occupied(file) => file.into_mut(),
                Entry::Vacant(place) => {
                    let values = &self.partitions[partition as usize];
                    place.insert(DataFileWriter::new(
                        &self.transaction,
                        self.kind,
                        &rows,
                        values,
                        self.dictionaries.clone(),
                    )?)
                }
            };
            let taken = file.write(&rows, bytes_per_row * rows.num_rows()).await?;
            if let (Some(recorder), Some(origins)) = (&self.origins, &origins) {
                let origins = origins.slice(origins.len() - rows.num_rows(), taken);
                recorder.extend(self.open_runs.entry(partition).or_default(), &origins);
            }
            rows = rows.slice(taken, rows.num_rows() - taken);
            if file.size() >= self.file_size {
                self.close(partition).await?;
            }
        }
        Ok(())
    }

    async fn close(&mut self, partition: u32) -> Result<()> {
        let Some(mut file) = self.open.remove(&partition) else { return Ok(()) };
        if file.memory() > SMALL_FILE_MEMORY {
            file.flush().await?;
        }
        let runs = self.origins.clone().zip(self.open_runs.remove(&partition));
        self.finishing.push_back(SpawnedTask::spawn(async move {
            let written = file.finish().await?;
            if let Some((recorder, runs)) = runs {
                recorder.close(runs, written.0.file().path());
            }
            Ok(written)
        }));
        self.wait_until_finishing(MAX_FINISHING).await
    }

    async fn wait_until_finishing(&mut self, at_most: usize) -> Result<()> {
        while self.finishing.len() > at_most
            && let Some(file) = self.finishing.next().await
        {
            self.finished.push(file??);
        }
        Ok(())
    }

    /// Tries to reserve the memory that the writer now uses, and returns whether it is within
    /// limits.
    fn fits(&mut self) -> bool {
        let memory =
            self.waiting.memory() + self.open.values().map(DataFileWriter::memory).sum::<usize>();
        memory <= MAX_MEMORY && self.reservation.try_resize(memory).is_ok()
    }

    /// Flushes the largest open row groups until the writer is within its memory limit, or only
    /// small row groups remain.
    async fn flush_until_fitting(&mut self) -> Result<()> {
        while !self.fits() {
            let largest = self.open.values_mut().max_by_key(|file| file.memory());
            let Some(file) = largest.filter(|file| file.memory() > SMALL_FILE_MEMORY) else {
                break;
            };
            file.flush().await?;
        }
        Ok(())
    }

    async fn stay_within_limits(&mut self) -> Result<()> {
        let encoded: usize = self.open.values().map(DataFileWriter::memory).sum();
        let waiting = self.waiting.memory();
        if waiting > MAX_WAITING || (!self.fits() && waiting > encoded) {
            self.clear_waiting().await?;
        }
        self.flush_until_fitting().await
    }

    /// Empties the in-memory buffer. Rows of large or already open partitions go to their files,
    /// and the other rows are spilled to disk.
    async fn clear_waiting(&mut self) -> Result<()> {
        let waiting = self.waiting.take_sorted();
        let active: Vec<_> = waiting.partitions().map(|(partition, _)| partition).collect();
        let mut rest = Vec::new();
        for (partition, rows) in waiting.partitions() {
            let is_large = rows.len() * waiting.bytes_per_row() >= BYTES_TO_OPEN;
            if is_large && self.open.len() >= MAX_OPEN_FILES && !self.open.contains_key(&partition)
            {
                // Make room by closing the file of a partition that has no buffered rows. If the
                // input is sorted by partition, that partition gets no more rows.
                let idle =
                    self.open.keys().copied().find(|open| active.binary_search(open).is_err());
                if let Some(idle) = idle {
                    self.close(idle).await?;
                }
            }
            if self.open.contains_key(&partition) || (is_large && self.open.len() < MAX_OPEN_FILES)
            {
                for step in rows.chunks(ROWS_PER_STEP) {
                    self.encode(partition, waiting.gather(step)?).await?;
                }
            } else {
                rest.extend_from_slice(rows);
            }
        }
        self.spilled.add_run(&waiting, &rest)
    }

    /// Returns whether this writer has written so little that it should also take the unchanged
    /// rows of rewritten files, instead of leaving a small file of its own.
    pub(super) fn is_small(&self) -> bool {
        let open: usize = self.open.values().map(|file| file.memory() + file.size() as usize).sum();
        self.finishing.is_empty()
            && self.finished.is_empty()
            && self.spilled.is_empty()
            && open + self.waiting.memory() < 4 * BYTES_TO_OPEN
    }

    /// Completes all files.
    pub(super) async fn finish(mut self) -> Result<Vec<Written>> {
        let mut waiting = self.waiting.take_sorted();
        // If some rows were spilled, spill the buffered rows too, so that their memory is free for
        // encoding row groups.
        if !self.spilled.is_empty() {
            let rows: Vec<_> = waiting.partitions().flat_map(|(_, rows)| rows).copied().collect();
            self.spilled.add_run(&std::mem::take(&mut waiting), &rows)?;
        }
        let in_memory: HashMap<_, _> = waiting.partitions().collect();
        for partition in 0..self.partitions.len() as u32 {
            while let Some(rows) = self.spilled.next_rows(partition)? {
                self.encode(partition, rows).await?;
                self.flush_until_fitting().await?;
            }
            for step in
                in_memory.get(&partition).into_iter().flat_map(|rows| rows.chunks(ROWS_PER_STEP))
            {
                self.encode(partition, waiting.gather(step)?).await?;
            }
            self.close(partition).await?;
        }
        self.wait_until_finishing(0).await?;
        Ok(self.finished)
    }
}
