//! One Parquet file while it is being written.
//!
//! Rows gather into slabs. A slab's columns are encoded by parallel tasks while the next one fills.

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

/// Parquet's customary limits. The bytes are also the most that one file keeps in memory.
const ROW_GROUP_BYTES: usize = 128 * 1024 * 1024;
const ROW_GROUP_ROWS: usize = 1024 * 1024;

/// In Arrow's bytes. A smaller slab than the second is not worth tasks of its own.
const SLAB_BYTES: usize = 4 * 1024 * 1024;
const PARALLEL_BYTES: usize = 256 * 1024;

/// A slab is at most this part of the target size, which is how far a file can overshoot it.
const SLABS_PER_FILE: u64 = 8;
const MIN_SLAB_ROWS: usize = 256;

/// The values of the partition columns, as the log spells them.
pub(super) type PartitionValues = Vec<Option<String>>;

pub(super) struct DataFileWriter {
    file: NewFile,
    schema: SchemaRef,
    shredding: Shredding,
    output: SerializedFileWriter<Vec<u8>>,
    compression: Compression,
    dictionaries: Dictionaries,
    stats: Option<StatsEncoder>,
    slab: Vec<RecordBatch>,
    slab_bytes: usize,
    slab_limit: usize,
    /// The open row group. Each column is either here or being encoded.
    columns: Vec<ColumnChunk>,
    encoding: Vec<SpawnedTask<Result<ColumnChunk, ParquetError>>>,
    encoding_bytes: usize,
    group_rows: usize,
    /// The open row group's size on disk and in memory, as of the last slab that is done.
    group_size: (usize, usize),
    rows: u64,
}

/// The bytes that the values take, without what their buffers hold for other batches.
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

/// How many rows of a batch of `bytes` make about `limit` bytes.
fn rows_within(limit: usize, rows: usize, bytes: usize) -> usize {
    (limit / bytes.div_ceil(rows.max(1)).max(1)).max(MIN_SLAB_ROWS)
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
            slab: Vec::new(),
            slab_bytes: 0,
            slab_limit: (properties.target_file_size() / SLABS_PER_FILE).min(SLAB_BYTES as u64)
                as usize,
            columns: Vec::new(),
            encoding: Vec::new(),
            encoding_bytes: 0,
            group_rows: 0,
            group_size: (0, 0),
            rows: 0,
        })
    }

    /// The size of what has been encoded so far.
    pub(super) fn size(&self) -> u64 {
        (self.output.bytes_written() + self.group_size.0) as u64
    }

    pub(super) fn memory(&self) -> usize {
        self.slab_bytes + self.encoding_bytes + self.group_size.1
    }

    /// Takes at most a slab from the front of `rows`, whose values have `bytes`. Returns how many.
    pub(super) async fn write(&mut self, rows: &RecordBatch, bytes: usize) -> Result<usize> {
        let room = rows_within(self.slab_limit, rows.num_rows(), bytes)
            .min(ROW_GROUP_ROWS - self.group_rows);
        let taken = rows.slice(0, room.min(rows.num_rows()));
        let count = taken.num_rows();
        if let Some(stats) = &mut self.stats {
            stats.observe(&taken);
        }
        self.slab_bytes += bytes * count / rows.num_rows().max(1);
        self.group_rows += count;
        self.rows += count as u64;
        self.slab.push(self.shredding.apply(&taken)?);
        if self.group_rows == ROW_GROUP_ROWS || self.group_size.0 >= ROW_GROUP_BYTES {
            self.flush().await?;
        } else if self.slab_bytes >= self.slab_limit {
            self.encode().await?;
        }
        Ok(count)
    }

    async fn encode(&mut self) -> Result<()> {
        self.join().await?;
        if self.columns.is_empty() {
            self.columns =
                self.open_row_group().map_err(|error| self.file.location().write_failed(error))?;
        }
        let (slab, bytes) =
            (Arc::new(std::mem::take(&mut self.slab)), std::mem::take(&mut self.slab_bytes));
        for (index, column) in std::mem::take(&mut self.columns).into_iter().enumerate() {
            let slab = Arc::clone(&slab);
            if bytes < PARALLEL_BYTES {
                let encoded = column.encode(&slab, index);
                self.columns
                    .push(encoded.map_err(|error| self.file.location().write_failed(error))?);
            } else {
                self.encoding.push(SpawnedTask::spawn(async move { column.encode(&slab, index) }));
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
        // A factory's settings are fixed, and more may be known by now.
        let (_, factory) = start_file(&self.schema, self.compression, &self.dictionaries)?;
        let writers = factory.create_column_writers(self.output.flushed_row_groups().len())?;
        let (stored, mut columns) = (self.output.schema_descr(), Vec::new());
        for (leaf, writer) in writers.into_iter().enumerate() {
            let (root, column) = (stored.get_column_root_idx(leaf), stored.column(leaf));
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

    /// Ends the row group, which frees its memory.
    pub(super) async fn flush(&mut self) -> Result<()> {
        if self.group_rows == 0 {
            return Ok(());
        }
        self.encode().await?;
        self.join().await?;
        let (columns, output) = (std::mem::take(&mut self.columns), &mut self.output);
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
    // The table's schema is in its log. An Arrow schema would make others see our string views.
    let options =
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(schema), options)?
        .into_serialized_writer()
}
