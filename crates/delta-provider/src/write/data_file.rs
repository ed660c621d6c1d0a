//! Writes one Parquet file.
//!
//! Rows are buffered up to a size limit. Parallel tasks, one per column, then encode the buffer
//! while the next buffer fills.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use delta_log::{FileAction, FileKind, NewFile, StatsEncoder, Transaction};
use delta_parquet::FlatColumn;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::column_chunk::ColumnChunk;
use super::dictionaries::Dictionaries;
use super::shredding::Shredding;
use crate::error::Result;

/// Parquet's customary row group limits. The byte limit also bounds the memory of one open file.
const ROW_GROUP_BYTES: usize = 128 * 1024 * 1024;
const ROW_GROUP_ROWS: usize = 1024 * 1024;

/// The maximum size of the row buffer, measured in Arrow memory.
const MAX_BUFFER_BYTES: usize = 4 * 1024 * 1024;
/// A buffer smaller than this is encoded inline, because spawning tasks would not pay off.
const PARALLEL_BYTES: usize = 256 * 1024;

/// The buffer holds at most the target file size divided by this number, which bounds how far a
/// file can exceed the target.
const BUFFERS_PER_FILE: u64 = 8;
const MIN_BUFFER_ROWS: usize = 256;

/// The values of the partition columns, formatted as in the Delta log.
pub(super) type PartitionValues = Vec<Option<String>>;

pub(super) struct DataFileWriter {
    file: NewFile,
    schema: SchemaRef,
    shredding: Shredding,
    output: SerializedFileWriter<Vec<u8>>,
    compression: Compression,
    dictionaries: Dictionaries,
    stats: Option<StatsEncoder>,
    buffer: Vec<RecordBatch>,
    buffer_bytes: usize,
    buffer_limit: usize,
    /// The columns of the open row group. They move to `encoding` while tasks encode them.
    columns: Vec<ColumnChunk>,
    encoding: Vec<SpawnedTask<Result<ColumnChunk, ParquetError>>>,
    encoding_bytes: usize,
    group_rows: usize,
    /// The open row group's encoded size and memory use, as of the last buffer that was encoded.
    group_size: (usize, usize),
    rows: u64,
}

/// Returns the size of a batch's values in bytes, excluding the parts of shared Arrow buffers that
/// belong to other batches.
pub(super) fn size_of_values(batch: &RecordBatch) -> usize {
    let size = |column: &dyn Array| match column.as_string_view_opt() {
        Some(views) => views.len() * size_of::<u128>() + views.total_buffer_bytes_used(),
        None => column
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| column.get_array_memory_size()),
    };
    batch.columns().iter().map(|column| size(column)).sum()
}

/// Estimates how many rows fit in `limit` bytes, given that `rows` rows take `bytes`. The result is
/// at least [`MIN_BUFFER_ROWS`].
fn rows_within(limit: usize, rows: usize, bytes: usize) -> usize {
    (limit / bytes.div_ceil(rows.max(1)).max(1)).max(MIN_BUFFER_ROWS)
}

impl DataFileWriter {
    pub(super) fn new(
        transaction: &Transaction,
        kind: FileKind,
        first_rows: &RecordBatch,
        partition: &PartitionValues,
        dictionaries: Dictionaries,
    ) -> Result<Self> {
        let properties = &transaction.state().metadata().properties;
        let file = transaction.new_file(kind, partition)?;
        let compression = properties.compression();
        let shredding = Shredding::for_rows(transaction.state(), first_rows);
        let schema = &shredding.apply(&first_rows.slice(0, 0))?.schema();
        let (output, _) = start_file(schema, compression, &dictionaries)
            .map_err(|error| file.location().write_failed(error))?;
        Ok(Self {
            file,
            schema: Arc::clone(schema),
            shredding,
            output,
            compression,
            dictionaries,
            stats: (kind == FileKind::Data).then(|| StatsEncoder::new(transaction.state())),
            buffer: Vec::new(),
            buffer_bytes: 0,
            buffer_limit: (properties.target_file_size() / BUFFERS_PER_FILE)
                .min(MAX_BUFFER_BYTES as u64) as usize,
            columns: Vec::new(),
            encoding: Vec::new(),
            encoding_bytes: 0,
            group_rows: 0,
            group_size: (0, 0),
            rows: 0,
        })
    }

    /// Returns the size in bytes of the data that has been encoded so far.
    pub(super) fn size(&self) -> u64 {
        (self.output.bytes_written() + self.group_size.0) as u64
    }

    pub(super) fn memory(&self) -> usize {
        self.buffer_bytes + self.encoding_bytes + self.group_size.1
    }

    /// Writes at most one buffer's worth of rows from the start of `rows`, and returns how many it
    /// wrote. `bytes` is the size of all of `rows`.
    pub(super) async fn write(&mut self, rows: &RecordBatch, bytes: usize) -> Result<usize> {
        let room = rows_within(self.buffer_limit, rows.num_rows(), bytes)
            .min(ROW_GROUP_ROWS - self.group_rows);
        let taken = rows.slice(0, room.min(rows.num_rows()));
        let count = taken.num_rows();
        if let Some(stats) = &mut self.stats {
            stats.observe(&taken);
        }
        self.buffer_bytes += bytes * count / rows.num_rows().max(1);
        self.group_rows += count;
        self.rows += count as u64;
        self.buffer.push(self.shredding.apply(&taken)?);
        if self.group_rows == ROW_GROUP_ROWS || self.group_size.0 >= ROW_GROUP_BYTES {
            self.flush().await?;
        } else if self.buffer_bytes >= self.buffer_limit {
            self.encode().await?;
        }
        Ok(count)
    }

    /// Starts to encode the buffered rows, after waiting for the previous encoding tasks.
    async fn encode(&mut self) -> Result<()> {
        self.join().await?;
        if self.columns.is_empty() {
            self.columns =
                self.open_row_group().map_err(|error| self.file.location().write_failed(error))?;
        }
        let buffer = Arc::new(std::mem::take(&mut self.buffer));
        let bytes = std::mem::take(&mut self.buffer_bytes);
        for (index, column) in std::mem::take(&mut self.columns).into_iter().enumerate() {
            let buffer = Arc::clone(&buffer);
            if bytes < PARALLEL_BYTES {
                let encoded = column.encode(&buffer, index);
                self.columns
                    .push(encoded.map_err(|error| self.file.location().write_failed(error))?);
            } else {
                self.encoding
                    .push(SpawnedTask::spawn(async move { column.encode(&buffer, index) }));
            }
        }
        if self.encoding.is_empty() {
            self.measure()
        } else {
            self.encoding_bytes = bytes
        }
        Ok(())
    }

    async fn join(&mut self) -> Result<()> {
        for task in std::mem::take(&mut self.encoding) {
            self.columns
                .push(task.await?.map_err(|error| self.file.location().write_failed(error))?);
        }
        self.encoding_bytes = 0;
        self.measure();
        Ok(())
    }

    fn measure(&mut self) {
        self.group_size = self
            .columns
            .iter()
            .map(ColumnChunk::size)
            .fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1));
    }

    fn open_row_group(&self) -> Result<Vec<ColumnChunk>, ParquetError> {
        // A factory's settings are fixed, so make a new factory to disable the dictionaries that
        // have proved useless since the last row group.
        let (_, factory) = start_file(&self.schema, self.compression, &self.dictionaries)?;
        let writers = factory.create_column_writers(self.output.flushed_row_groups().len())?;
        let stored = self.output.schema_descr();
        let mut columns = Vec::new();
        for (leaf, writer) in writers.into_iter().enumerate() {
            let root = stored.get_column_root_idx(leaf);
            let column = stored.column(leaf);
            if let Some(ColumnChunk::Leaves(leaves)) = columns.get_mut(root) {
                leaves.push(writer);
                continue;
            }
            let uses_dictionary = self.dictionaries.may_help(column.path());
            let flat = FlatColumn::new(
                column,
                self.schema.field(root).data_type(),
                self.compression,
                uses_dictionary,
            );
            columns.push(flat.map_or_else(
                || ColumnChunk::Leaves(vec![writer]),
                |flat| ColumnChunk::Flat(Box::new(flat)),
            ));
        }
        Ok(columns)
    }

    /// Writes out the open row group, which frees its memory.
    pub(super) async fn flush(&mut self) -> Result<()> {
        if self.group_rows == 0 {
            return Ok(());
        }
        self.encode().await?;
        self.join().await?;
        let columns = std::mem::take(&mut self.columns);
        let output = &mut self.output;
        output.inner_mut().reserve(self.group_size.0);
        let appended = output.next_row_group().and_then(|mut group| {
            columns
                .into_iter()
                .try_for_each(|column| column.append_to(&mut group, &self.dictionaries))?;
            group.close()
        });
        appended.map_err(|error| self.file.location().write_failed(error))?;
        (self.group_rows, self.group_size) = (0, (0, 0));
        self.send().await
    }

    async fn send(&mut self) -> Result<()> {
        Ok(self.file.write(std::mem::take(self.output.inner_mut()).into()).await?)
    }

    /// Completes the file and makes it durable. Returns its action and its number of rows.
    pub(super) async fn finish(mut self) -> Result<(FileAction, u64)> {
        self.flush().await?;
        let footer =
            self.output.finish().map_err(|error| self.file.location().write_failed(error))?;
        self.send().await?;
        Ok((self.file.finish(self.stats.map(|stats| stats.finish(&footer))).await?, self.rows))
    }
}

fn start_file(
    schema: &SchemaRef,
    compression: Compression,
    dictionaries: &Dictionaries,
) -> Result<(SerializedFileWriter<Vec<u8>>, ArrowRowGroupWriterFactory), ParquetError> {
    let properties =
        dictionaries.apply(WriterProperties::builder().set_compression(compression)).build();
    // The table's schema is in its log. An embedded Arrow schema would make other readers load
    // strings as string views.
    let options =
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(schema), options)?
        .into_serialized_writer()
}
