//! One Parquet file while it is being written.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use delta_log::{AddFile, FileLocation, StatsEncoder, TableStore, Transaction};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tokio::io::AsyncWriteExt;

use crate::error::Result;

/// Parquet's customary size, which is also the most that one file keeps in memory.
const ROW_GROUP_BYTES: usize = 128 * 1024 * 1024;

/// Physical column names with their values as the log spells them.
pub(super) type PartitionValues = Vec<(String, Option<String>)>;

pub(super) struct DataFileWriter {
    add: AddFile,
    location: FileLocation,
    encoder: ArrowWriter<Vec<u8>>,
    upload: BufWriter,
    stats: StatsEncoder,
    rows: u64,
}

impl DataFileWriter {
    pub(super) fn new(
        transaction: &Transaction,
        schema: &SchemaRef,
        partition: PartitionValues,
    ) -> Result<Self> {
        let add = AddFile::new(partition, "snappy");
        let location = transaction.table().locate(add.path())?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
        // The table's schema is in its log. An Arrow schema would make others see our string views.
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let encoder = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(schema), options);
        Ok(Self {
            encoder: encoder.map_err(|error| location.write_failed(error))?,
            upload: BufWriter::new(Arc::clone(location.store()), location.path().clone()),
            stats: StatsEncoder::new(transaction.state()),
            add,
            location,
            rows: 0,
        })
    }

    /// The size that the file would have if it ended now.
    pub(super) fn size(&self) -> u64 {
        (self.encoder.bytes_written() + self.encoder.in_progress_size()) as u64
    }

    pub(super) fn memory(&self) -> usize {
        self.encoder.memory_size()
    }

    pub(super) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.stats.observe(batch);
        self.rows += batch.num_rows() as u64;
        self.encoder.write(batch).map_err(|error| self.location.write_failed(error))?;
        self.send().await
    }

    /// Ends the row group early, to free its memory.
    pub(super) async fn flush(&mut self) -> Result<()> {
        self.encoder.flush().map_err(|error| self.location.write_failed(error))?;
        self.send().await
    }

    async fn send(&mut self) -> Result<()> {
        let encoded = std::mem::take(self.encoder.inner_mut());
        if !encoded.is_empty() {
            self.upload
                .put(encoded.into())
                .await
                .map_err(|error| self.location.write_failed(error))?;
        }
        Ok(())
    }

    /// Completes the file and makes it durable. Returns its action and its number of rows.
    pub(super) async fn finish(mut self) -> Result<(AddFile, u64)> {
        let footer = self.encoder.finish().map_err(|error| self.location.write_failed(error))?;
        self.send().await?;
        self.upload.shutdown().await.map_err(|error| self.location.write_failed(error))?;
        self.location.make_durable().await?;
        Ok((
            self.add.finished(self.encoder.bytes_written() as u64, self.stats.finish(&footer)),
            self.rows,
        ))
    }

    pub(super) async fn abandon(mut self) {
        // No commit names the file, so whatever stays behind is harmless.
        let _ = self.upload.abort().await;
    }
}

/// Deletes files that no commit names, so whatever stays behind is harmless.
pub(super) async fn delete_files(table: &TableStore, files: impl Iterator<Item = &AddFile>) {
    let locations: Vec<_> = files.filter_map(|file| table.locate(file.path()).ok()).collect();
    for location in locations {
        let _ = location.store().delete(location.path()).await;
    }
}
