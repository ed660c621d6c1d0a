//! Reading and creating one file, with errors that name it and its table.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use std::{fmt, io};

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};

use super::TableStore;
use super::local::{create_local, replace_local};
use crate::error::{Cause, Error, ErrorKind, Result, catalog_error};
use crate::progress::Progress;
use crate::tasks;

/// The maximum number of attempts to replace a remote file that other writers keep changing.
const REPLACE_ATTEMPTS: usize = 8;

/// A file that is reached through a [`TableStore`]. It may lie outside of that store's folder, or
/// in another store.
#[derive(Debug, Clone)]
pub struct FileLocation {
    pub(super) table: TableStore,
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) path: Path,
    pub(super) is_local: bool,
    /// The name of the file in error messages.
    pub(super) name: String,
    /// How many fetched bytes of a remote file a reader keeps in memory.
    pub(super) cache_bytes: u64,
}

/// A file's size, modification time and ETag, which distinguish it from a later file at its path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileStatus {
    /// The size in bytes.
    pub size: u64,
    modified_nanos: i128,
    e_tag: Option<String>,
}

impl FileStatus {
    /// Returns whether both statuses describe the same version of a file. This differs from `==`,
    /// because a listing and a HEAD request may round times and quote ETags differently.
    pub fn is_same_file(&self, other: &Self) -> bool {
        match (&self.e_tag, &other.e_tag) {
            (Some(left), Some(right)) => left.trim_matches('"') == right.trim_matches('"'),
            _ => (self.size, self.modified_nanos) == (other.size, other.modified_nanos),
        }
    }

    /// Returns the time of the last change, in milliseconds since 1970.
    pub fn modified_millis(&self) -> i64 {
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
    /// Returns the object store that holds the file.
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    /// Returns the file's path in [`Self::store`].
    #[inline]
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the progress tracker of the [`TableStore`] that this location came from.
    #[inline]
    pub fn progress(&self) -> &Progress {
        self.table.progress()
    }

    /// Lets a [`crate::RangeReader`] keep up to this many fetched bytes of a remote file in memory.
    #[must_use]
    pub fn with_cache_bytes(self, cache_bytes: u64) -> Self {
        Self { cache_bytes, ..self }
    }

    pub(super) fn local_path(&self) -> Option<PathBuf> {
        let root = if cfg!(windows) { "" } else { "/" };
        self.is_local.then(|| format!("{root}{}", self.path).into())
    }

    /// Returns an error which says that this file's content is corrupt.
    pub fn damaged(&self, detail: impl fmt::Display) -> Error {
        self.error(Cause::DamagedFile { file: self.name.clone(), detail: detail.to_string() })
    }

    /// Returns an error which says that writing this file failed.
    pub fn write_failed(
        &self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Error {
        let file = self.name.clone();
        let source = source.into();
        let kind = source.downcast_ref::<io::Error>().map(io::Error::kind);
        self.error(match kind {
            Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
                Cause::DiskFull(file)
            }
            _ => Cause::Request { action: "write", file, source },
        })
    }

    fn error(&self, cause: Cause) -> Error {
        Error::from(cause).in_table(&self.table)
    }

    pub(super) fn io_error(&self, action: &'static str, error: io::Error) -> Error {
        let file = self.name.clone();
        self.error(match error.kind() {
            io::ErrorKind::NotFound => Cause::MissingFile(file),
            _ => Cause::Request { action, file, source: error.into() },
        })
    }

    pub(super) fn store_error(&self, action: &'static str, error: object_store::Error) -> Error {
        let file = self.name.clone();
        self.error(match error {
            object_store::Error::NotFound { .. } => Cause::MissingFile(file),
            _ => Cause::Request { action, file, source: error.into() },
        })
    }

    /// Reads the whole file. A local file is read on the calling thread, since the caller will
    /// block that thread anyway to decode the bytes.
    ///
    /// # Errors
    ///
    /// Fails if the file is missing or cannot be read.
    pub async fn read(&self) -> Result<Bytes> {
        self.progress().check()?;
        if let Some(path) = self.local_path() {
            return fs::read(path).map(Bytes::from).map_err(|error| self.io_error("read", error));
        }
        let read = async { self.store.get(&self.path).await?.bytes().await };
        read.await.map_err(|error| self.store_error("read", error))
    }

    /// Reads the whole file, or returns `None` if it does not exist.
    ///
    /// # Errors
    ///
    /// Fails if the file exists but cannot be read, or the work was cancelled.
    pub async fn read_if_present(&self) -> Result<Option<Bytes>> {
        if_present(self.read().await)
    }

    /// Returns the file's size, modification time and ETag.
    ///
    /// # Errors
    ///
    /// Fails if the file is missing or the request is refused.
    pub async fn status(&self) -> Result<FileStatus> {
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

    /// Deletes the file, if it exists.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses the deletion.
    pub async fn delete(&self) -> Result<()> {
        let deleted = match self.local_path() {
            Some(path) => fs::remove_file(path).map_err(|error| self.io_error("delete", error)),
            None => self
                .store
                .delete(&self.path)
                .await
                .map_err(|error| self.store_error("delete", error)),
        };
        if_present(deleted).map(drop)
    }

    /// Creates the file atomically and durably, along with its parent folders. Returns false if the
    /// file already exists.
    ///
    /// # Errors
    ///
    /// Fails if a folder cannot be created or the write fails, in which case the file may exist.
    pub async fn create_new(&self, content: Bytes) -> Result<bool> {
        self.create_folders()?;
        match self.create(content).await? {
            Created::Yes => Ok(true),
            Created::Exists => Ok(false),
            Created::Unknown(source) => Err(self.write_failed(source)),
        }
    }

    /// Creates or replaces the file atomically and durably, unless `keep` returns true for the
    /// file's current content.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read or written, or other writers keep changing it.
    pub async fn replace(
        &self,
        content: Bytes,
        keep: impl Fn(&[u8]) -> bool + Send + 'static,
    ) -> Result<()> {
        if let Some(path) = self.local_path() {
            self.create_folders()?;
            let file = self.clone();
            let replace =
                move || replace_local(&path, &content, keep).map_err(|e| file.write_failed(e));
            return tasks::blocking(replace).await;
        }
        use object_store::Error::{AlreadyExists, NotFound, Precondition};
        for _ in 0..REPLACE_ATTEMPTS {
            let current = async {
                let found = self.store.get(&self.path).await?;
                let e_tag = found.meta.e_tag.clone();
                let version = found.meta.version.clone();
                Ok((UpdateVersion { e_tag, version }, found.bytes().await?))
            };
            let mode = match current.await {
                Ok((_, bytes)) if keep(&bytes) => return Ok(()),
                Ok((version, _)) => PutMode::Update(version),
                Err(NotFound { .. }) => PutMode::Create,
                Err(error) => return Err(self.store_error("read", error)),
            };
            match self.store.put_opts(&self.path, content.clone().into(), mode.into()).await {
                Err(AlreadyExists { .. } | Precondition { .. }) => {}
                outcome => return outcome.map(drop).map_err(|error| self.write_failed(error)),
            }
        }
        Err(self.write_failed("other writers keep changing it"))
    }

    /// Durably creates the parent folders of a local file. Does nothing for a remote file.
    ///
    /// # Errors
    ///
    /// Fails if a folder cannot be created.
    pub fn create_folders(&self) -> Result<()> {
        let created = self.local_path().map(|path| super::local::create_folders(&path));
        created.transpose().map(drop).map_err(|error| self.write_failed(error))
    }

    /// Creates the file atomically, unless it exists. The parent folder is not created, so that a
    /// late writer does not bring back a table that was dropped.
    ///
    /// # Errors
    ///
    /// Fails if the request was refused, so that nothing was created.
    pub async fn create(&self, content: Bytes) -> Result<Created> {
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
            // Without credentials, no request was sent.
            Err(error) if catalog_error(&error).is_some() => return Err(self.write_failed(error)),
            Err(error) => Created::Unknown(error.into()),
        })
    }
}

/// Turns a "file is missing" error into `None`.
fn if_present<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::MissingFile => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The outcome of [`FileLocation::create`]. If that returns `Err` instead, nothing was created.
pub enum Created {
    /// The file was created.
    Yes,
    /// The store reports that the file already exists.
    Exists,
    /// The request failed, and may have created the file nevertheless.
    Unknown(Box<dyn std::error::Error + Send + Sync>),
}
