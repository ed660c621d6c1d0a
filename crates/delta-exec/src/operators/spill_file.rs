//! A temporary file of batches, each of which can be read on its own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{internal_datafusion_err, resources_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::DiskManager;

use super::memory::without_unused_strings;

/// The file has no name, so the system deletes it however the process ends. DataFusion's spill
/// files can only be read from their start, so each bucket would need one of its own.
#[derive(Debug)]
pub(super) struct SpillFile {
    file: Mutex<File>,
    folder: PathBuf,
}

/// Where a batch is in its file.
#[derive(Debug, Clone, Copy)]
pub(super) struct Extent {
    start: u64,
    length: usize,
}

impl SpillFile {
    pub(super) fn create(disk: &DiskManager) -> Result<Self> {
        if !disk.tmp_files_enabled() {
            return resources_err!("the query needs more memory, and temporary files are disabled");
        }
        let folder = disk.temp_dir_paths().pop().unwrap_or_else(std::env::temp_dir);
        match tempfile::tempfile_in(&folder) {
            Ok(file) => Ok(Self { file: Mutex::new(file), folder }),
            Err(error) => Err(explain(&folder, &error)),
        }
    }

    pub(super) fn write(&self, batch: RecordBatch) -> Result<Extent> {
        let batch = without_unused_strings(batch)?;
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&batch)?;
        let bytes = writer.into_inner()?;
        self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(&bytes)?;
            Ok(Extent { start, length: bytes.len() })
        })
    }

    pub(super) fn read(&self, extent: Extent) -> Result<RecordBatch> {
        let mut bytes = MutableBuffer::from_len_zeroed(extent.length);
        self.with_file(|file| {
            file.seek(SeekFrom::Start(extent.start))?;
            file.read_exact(&mut bytes)
        })?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
        batch.ok_or_else(|| internal_datafusion_err!("a spill file lacks a batch"))
    }

    fn with_file<T>(&self, access: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        access(&mut file).map_err(|error| explain(&self.folder, &error))
    }
}

fn explain(folder: &std::path::Path, error: &io::Error) -> DataFusionError {
    let message = format!(
        "rows that exceed the memory limit cannot be kept in {}: {error}. Make room there, or \
         name another folder in TMPDIR",
        folder.display()
    );
    io::Error::new(error.kind(), message).into()
}
