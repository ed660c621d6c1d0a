//! Reading and creating one file, with errors that name it and its table.

use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::UNIX_EPOCH;
use std::{fmt, io};

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::TableStore;
use super::local::{create_local, read_range, sync_folders};
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::tasks;

/// A file that a table uses. It may lie outside of the table's folder, or in another store.
#[derive(Debug, Clone)]
pub struct FileLocation {
    pub(super) table: TableStore,
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) path: Path,
    pub(super) is_local: bool,
    /// How messages name the file.
    pub(super) name: String,
}

/// Tells a file from a later one of the same name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FileStatus {
    pub size: u64,
    pub modified_nanos: i128,
    pub e_tag: Option<String>,
}

impl FileStatus {
    pub(crate) fn modified_millis(&self) -> i64 {
        i64::try_from(self.modified_nanos.div_euclid(1_000_000)).unwrap_or(i64::MAX)
    }
}

impl From<object_store::ObjectMeta> for FileStatus {
    fn from(meta: object_store::ObjectMeta) -> Self {
        let modified_nanos = i128::from(meta.last_modified.timestamp_micros()) * 1_000;
        Self { size: meta.size, modified_nanos, e_tag: meta.e_tag }
    }
}

impl From<fs::Metadata> for FileStatus {
    fn from(meta: fs::Metadata) -> Self {
        let modified = meta.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        let modified_nanos = modified.map_or(0, |since| since.as_nanos().cast_signed());
        Self { size: meta.len(), modified_nanos, e_tag: None }
    }
}

impl FileLocation {
    /// The store that holds the file.
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    /// The file's path in [`Self::store`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// An error that says that this file's content is not what the log promises.
    pub fn damaged(&self, detail: impl fmt::Display) -> Error {
        let detail = detail.to_string();
        self.error(match self.name.strip_prefix("_delta_log/") {
            Some(file) => Cause::DamagedLogFile { file: file.to_owned(), detail },
            None => Cause::DamagedFile { file: self.name.clone(), detail },
        })
    }

    /// An error that says that writing this file failed.
    pub fn write_failed(
        &self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Error {
        self.error(Cause::Storage {
            action: "write",
            file: self.name.clone(),
            source: source.into(),
        })
    }

    fn error(&self, cause: Cause) -> Error {
        Error::from(cause).in_table(&self.table)
    }

    pub(super) fn io_error(&self, action: &'static str, error: io::Error) -> Error {
        let file = self.name.clone();
        self.error(match error.kind() {
            io::ErrorKind::NotFound => Cause::MissingFile(file),
            _ => Cause::Storage { action, file, source: error.into() },
        })
    }

    pub(super) fn store_error(&self, action: &'static str, error: object_store::Error) -> Error {
        let file = self.name.clone();
        self.error(match error {
            object_store::Error::NotFound { .. } => Cause::MissingFile(file),
            _ => Cause::Storage { action, file, source: error.into() },
        })
    }

    pub(super) fn local_path(&self) -> Option<PathBuf> {
        let root = if cfg!(windows) { "" } else { "/" };
        self.is_local.then(|| format!("{root}{}", self.path).into())
    }

    /// Reads the whole file. A local read blocks, as decoding the bytes will.
    pub(crate) async fn read(&self) -> Result<Bytes> {
        if let Some(path) = self.local_path() {
            return fs::read(path).map(Bytes::from).map_err(|error| self.io_error("read", error));
        }
        let read = async { self.store.get(&self.path).await?.bytes().await };
        read.await.map_err(|error| self.store_error("read", error))
    }

    pub(crate) async fn read_if_present(&self) -> Result<Option<Bytes>> {
        if_present(self.read().await)
    }

    pub(crate) async fn status(&self) -> Result<FileStatus> {
        match self.local_path() {
            Some(path) => fs::metadata(path).map(Into::into).map_err(|e| self.io_error("read", e)),
            None => self
                .store
                .head(&self.path)
                .await
                .map(Into::into)
                .map_err(|e| self.store_error("read", e)),
        }
    }

    /// Opens the file for reading ranges. A known size saves a request to a remote store.
    pub(crate) async fn open(&self, size: Option<u64>) -> Result<RangeReader> {
        let (local, size) = match (self.local_path(), size) {
            (Some(path), _) => {
                let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
                let (size, file) = opened.map_err(|error| self.io_error("read", error))?;
                (Some(Mutex::new(file)), size)
            }
            (None, Some(size)) => (None, size),
            (None, None) => (None, self.status().await?.size),
        };
        Ok(RangeReader { location: self.clone(), local, size })
    }

    /// Forces a file that was written through [`Self::store`] to disk, with the folders that
    /// lead to it. Remote stores have done so by the time they answer.
    pub async fn make_durable(&self) -> Result<()> {
        let (Some(path), Some(root)) = (self.local_path(), self.table.local.clone()) else {
            return Ok(());
        };
        let file = self.clone();
        tasks::blocking(move || {
            let synced = File::open(&path).and_then(|data| data.sync_all());
            synced.and_then(|()| sync_folders(&path, &root)).map_err(|e| file.write_failed(e))
        })
        .await
    }

    /// Creates the file with all of its content, unless it exists.
    pub(crate) async fn create(&self, content: Bytes) -> Result<Created> {
        if let Some(path) = self.local_path() {
            let file = self.clone();
            return tasks::blocking(move || {
                create_local(&path, &content).map_err(|e| file.write_failed(e))
            })
            .await;
        }
        Ok(match self.store.put_opts(&self.path, content.into(), PutMode::Create.into()).await {
            Ok(_) => Created::Yes,
            Err(object_store::Error::AlreadyExists { .. }) => Created::Exists,
            Err(
                error @ (object_store::Error::NotImplemented { .. }
                | object_store::Error::NotSupported { .. }
                | object_store::Error::PermissionDenied { .. }
                | object_store::Error::Unauthenticated { .. }),
            ) => return Err(self.write_failed(error)),
            Err(error) => Created::Unknown(error.into()),
        })
    }
}

pub(crate) fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::MissingFile => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The answer to [`FileLocation::create`]. An `Err` beside these means that nothing was created.
pub(crate) enum Created {
    Yes,
    Exists,
    Unknown(Box<dyn std::error::Error + Send + Sync>),
}

/// An open file.
#[derive(Debug)]
pub(crate) struct RangeReader {
    pub location: FileLocation,
    pub size: u64,
    local: Option<Mutex<File>>,
}

impl RangeReader {
    pub(crate) async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let location = &self.location;
        if let Some(range) = ranges.iter().find(|r| r.start > r.end || r.end > self.size) {
            let (end, size) = (range.end, self.size);
            return Err(location.damaged(format!("it has {size} bytes where {end} are needed")));
        }
        let Some(file) = &self.local else {
            let read = location.store.get_ranges(&location.path, ranges).await;
            return read.map_err(|error| location.store_error("read", error));
        };
        let file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let read: io::Result<_> = ranges.iter().map(|range| read_range(&file, range)).collect();
        read.map_err(|error| location.io_error("read", error))
    }
}
