//! Routes rows to data files by partition, in bounded memory.
//!
//! An open Parquet file costs far more memory than a few rows do. So a partition's rows wait as
//! Arrow arrays until there are enough of them, and only a few files are open at a time.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, SortField};
use datafusion::execution::memory_pool::MemoryReservation;
use delta_log::{AddFile, Transaction, format_partition_value};

use super::data_file::{DataFileWriter, PartitionValues, delete_files};
use super::row_rules::{rejected_null, to_stored};
use crate::error::Result;

const WAITING_BYTES_TO_OPEN: usize = 8 * 1024 * 1024;
const MOST_OPEN_FILES: usize = 32;

/// What one writer holds at most, even if the session has no memory limit.
const MOST_MEMORY: usize = 512 * 1024 * 1024;

/// A file's size is checked after this many rows.
const ROWS_PER_STEP: usize = 2048;

pub(super) struct TableWriter {
    transaction: Arc<Transaction>,
    file_schema: SchemaRef,
    reservation: MemoryReservation,
    /// In the order of their first rows.
    partitions: Vec<Partition>,
    positions: HashMap<PartitionValues, usize>,
    finished: Vec<(AddFile, u64)>,
}

#[derive(Default)]
struct Partition {
    values: PartitionValues,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    file: Option<DataFileWriter>,
}

impl Partition {
    fn memory(&self) -> usize {
        self.waiting_bytes + self.file.as_ref().map_or(0, DataFileWriter::memory)
    }
}

impl TableWriter {
    pub(super) fn new(transaction: Arc<Transaction>, reservation: MemoryReservation) -> Self {
        let file_schema = Arc::new(transaction.state().schema().to_file_schema());
        Self {
            transaction,
            file_schema,
            reservation,
            partitions: Vec::new(),
            positions: HashMap::new(),
            finished: Vec::new(),
        }
    }

    /// Takes rows with the table's columns, in order.
    pub(super) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let (data, keys) = to_stored(batch, self.transaction.state().schema(), &self.file_schema)?;
        for (values, rows) in self.split(data, &keys)? {
            let next = self.partitions.len();
            let index = *self.positions.entry(values.clone()).or_insert(next);
            if index == next {
                self.partitions.push(Partition { values, ..Partition::default() });
            }
            let partition = &mut self.partitions[index];
            partition.waiting_bytes += rows.get_array_memory_size();
            partition.waiting.push(rows);
            if keys.is_empty()
                || partition.file.is_some()
                || partition.waiting_bytes >= WAITING_BYTES_TO_OPEN
            {
                self.encode(index).await?;
            }
        }
        self.stay_within_limits().await
    }

    fn split(
        &self,
        data: RecordBatch,
        keys: &[ArrayRef],
    ) -> Result<Vec<(PartitionValues, RecordBatch)>> {
        if keys.is_empty() {
            return Ok(vec![(Vec::new(), data)]);
        }
        let converter = RowConverter::new(
            keys.iter().map(|key| SortField::new(key.data_type().clone())).collect(),
        )?;
        let encoded = converter.convert_columns(keys)?;
        let (mut positions, mut groups) = (HashMap::new(), Vec::<Vec<u32>>::new());
        for (row, key) in encoded.iter().enumerate() {
            let group = *positions.entry(key).or_insert(groups.len());
            groups.resize_with(positions.len(), Vec::new);
            groups[group].push(row as u32);
        }
        let partitions = groups.into_iter().map(|rows| {
            let values = self.partition_values(keys, rows[0] as usize)?;
            Ok((values, compact(take_record_batch(&data, &UInt32Array::from(rows))?)?))
        });
        partitions.collect()
    }

    fn partition_values(&self, keys: &[ArrayRef], row: usize) -> Result<PartitionValues> {
        let schema = self.transaction.state().schema();
        let values = schema.partition_columns().iter().zip(keys).map(|(&index, key)| {
            let field = &schema.fields()[index];
            match format_partition_value(field.name(), key, row)? {
                // An empty string reads back as NULL.
                None if !field.is_nullable() => Err(rejected_null(field.name())),
                value => Ok((field.physical_name(schema.mapping()).to_owned(), value)),
            }
        });
        values.collect()
    }

    /// Moves a partition's waiting rows into its file, and starts new files at the target size.
    async fn encode(&mut self, index: usize) -> Result<()> {
        let target_size = self.transaction.state().metadata().properties.target_file_size();
        let partition = &mut self.partitions[index];
        partition.waiting_bytes = 0;
        for batch in std::mem::take(&mut partition.waiting) {
            for start in (0..batch.num_rows()).step_by(ROWS_PER_STEP) {
                let file = match &mut partition.file {
                    Some(file) => file,
                    none => none.insert(DataFileWriter::new(
                        &self.transaction,
                        &self.file_schema,
                        partition.values.clone(),
                    )?),
                };
                file.write(&batch.slice(start, ROWS_PER_STEP.min(batch.num_rows() - start)))
                    .await?;
                if let Some(full) = partition.file.take_if(|file| file.size() >= target_size) {
                    self.finished.push(full.finish().await?);
                }
            }
        }
        Ok(())
    }

    async fn close(&mut self, index: usize) -> Result<()> {
        self.encode(index).await?;
        if let Some(file) = self.partitions[index].file.take() {
            self.finished.push(file.finish().await?);
        }
        Ok(())
    }

    /// Writes out the partitions that hold the most, until the rest fit.
    async fn stay_within_limits(&mut self) -> Result<()> {
        let mut memory: usize = self.partitions.iter().map(Partition::memory).sum();
        let mut open = self.partitions.iter().filter(|partition| partition.file.is_some()).count();
        let mut largest_last = Vec::new();
        while open > MOST_OPEN_FILES
            || memory > MOST_MEMORY
            || self.reservation.try_resize(memory).is_err()
        {
            if largest_last.is_empty() {
                largest_last.extend(
                    (0..self.partitions.len()).filter(|&index| self.partitions[index].memory() > 0),
                );
                largest_last.sort_by_cached_key(|&index| self.partitions[index].memory());
            }
            let Some(index) = largest_last.pop() else { break };
            let partition = &mut self.partitions[index];
            memory -= partition.memory();
            match &mut partition.file {
                Some(file) if open <= MOST_OPEN_FILES => file.flush().await?,
                file => {
                    open -= usize::from(file.is_some());
                    self.close(index).await?;
                }
            }
        }
        Ok(())
    }

    /// Completes all files. Returns their actions, each with its number of rows.
    pub(super) async fn finish(&mut self) -> Result<Vec<(AddFile, u64)>> {
        for index in 0..self.partitions.len() {
            self.close(index).await?;
        }
        Ok(std::mem::take(&mut self.finished))
    }

    /// Removes what has been written.
    pub(super) async fn abandon(self) {
        for file in self.partitions.into_iter().filter_map(|partition| partition.file) {
            file.abandon().await;
        }
        let finished: Vec<_> = self.finished.into_iter().map(|(add, _)| add).collect();
        delete_files(self.transaction.table(), finished.iter()).await;
    }
}

/// A few string views would otherwise keep all the text of their batch alive.
fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, columns, _) = batch.into_parts();
    let columns = columns.into_iter().map(|column| {
        column.as_string_view_opt().map(|views| Arc::new(views.gc()) as ArrayRef).unwrap_or(column)
    });
    Ok(RecordBatch::try_new(schema, columns.collect())?)
}
