//! The files that a transaction writes. It owns them until it commits.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use delta_storage::{FileLocation, FileSink, TableStore, uri};
use futures::StreamExt;
use object_store::path::Path;
use roaring::RoaringTreemap;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::Transaction;
use super::iceberg::TAG as ICEBERG_TAG;
use crate::actions::{DeletionVector, FileAction, FileEntry, Metadata, Protocol};
use crate::error::{Error, Result};
use crate::file_list::DataFile;
use crate::paths;
use crate::snapshot::read_schema;
use crate::table_state::TableState;

const DELETES_IN_FLIGHT: usize = 32;

/// The size in bytes at which a deletion vector file is closed and the next is started. It must
/// stay below 2 GiB, since offsets in the file are signed 32-bit numbers.
const VECTOR_FILE_BYTES: usize = 8 * 1024 * 1024;

/// The files that a transaction has written but not committed, which are deleted on drop. Holds
/// `None` once the transaction has ended.
#[derive(Debug)]
pub(super) struct Uncommitted(Mutex<Option<Vec<FileLocation>>>);

impl Default for Uncommitted {
    fn default() -> Self {
        Self::of(Vec::new())
    }
}

fn ended() -> Error {
    Error::invalid_input("the transaction has ended. Plan the write again")
}

impl Uncommitted {
    pub(super) fn of(files: Vec<FileLocation>) -> Self {
        Self(Mutex::new(Some(files)))
    }

    pub(super) fn paths(&self) -> Result<HashSet<Path>> {
        let mut paths = HashSet::new();
        self.edit(|files| paths.extend(files.iter().map(|file| file.path().clone())))?;
        Ok(paths)
    }

    /// Creates a file and records it as uncommitted. Both happen under the lock, so that a
    /// concurrent roll-back cannot miss the file.
    fn create(&self, location: FileLocation) -> Result<FileSink> {
        let mut files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        files.as_mut().ok_or_else(ended)?.push(location.clone());
        Ok(FileSink::create(location)?)
    }

    pub(super) fn edit(&self, edit: impl FnOnce(&mut Vec<FileLocation>)) -> Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(edit).ok_or_else(ended)
    }

    pub(super) fn take(&self) -> Result<Vec<FileLocation>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().ok_or_else(ended)
    }
}

impl Drop for Uncommitted {
    fn drop(&mut self) {
        let mut files = self.take().unwrap_or_default();
        files.retain(|file| !file.discard_local());
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !files.is_empty()
        {
            runtime.spawn(discard(files));
        }
    }
}

/// Deletes uncommitted files without reporting failures. No commit refers to the files, so
/// leftovers are harmless.
pub(super) async fn discard(mut files: Vec<FileLocation>) {
    files.retain(|file| !file.discard_local());
    let deletes = futures::stream::iter(files).map(|file| async move { file.delete().await });
    // Stop at the first delete that fails.
    deletes.buffer_unordered(DELETES_IN_FLIGHT).all(|outcome| async move { outcome.is_ok() }).await;
}

/// What a new Parquet file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// Rows of the table.
    Data,
    /// Rows of the change data feed.
    Changes,
}

/// A Parquet file that is being written.
pub struct NewFile {
    sink: FileSink,
    kind: FileKind,
    entry: FileEntry,
    table: TableStore,
}

impl fmt::Debug for NewFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NewFile({})", self.entry.path)
    }
}

impl NewFile {
    /// Where the file is.
    pub fn location(&self) -> &FileLocation {
        &self.sink.location
    }

    /// Appends bytes to the file.
    ///
    /// # Errors
    ///
    /// Fails if the write fails or the work has been cancelled.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.entry.size += bytes.len() as u64;
        Ok(self.sink.write(bytes).await?)
    }

    /// Makes the file durable, and returns the action that adds it.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written to storage.
    pub async fn finish(self, stats: Option<String>) -> Result<FileAction> {
        self.sink.finish().await?;
        let modification_time = Some(self.table.environment().now());
        Ok(match self.kind {
            FileKind::Data => FileAction::Add(FileEntry {
                modification_time,
                data_change: true,
                stats,
                ..self.entry
            }),
            FileKind::Changes => FileAction::Cdc(self.entry),
        })
    }
}

impl Transaction {
    /// Creates a Parquet file with a unique name. `partition` holds the formatted partition values,
    /// in partitioning order.
    ///
    /// # Errors
    ///
    /// Fails if the transaction has ended or been cancelled, or if the file cannot be created.
    pub fn new_file(&self, kind: FileKind, partition: &[Option<String>]) -> Result<NewFile> {
        let partition: Vec<_> = self.partition_values(partition).collect();
        let (mut path, prefix) = match kind {
            FileKind::Data => (String::new(), "part"),
            FileKind::Changes => ("_change_data/".to_owned(), "cdc"),
        };
        for (column, value) in &partition {
            path = path + &paths::partition_directory(column, value.as_deref()) + "/";
        }
        let (id, (_, codec)) =
            (self.table.environment().new_id(), self.state.metadata.properties.codec());
        let path = format!("{path}{prefix}-{id}{codec}.parquet");
        Ok(NewFile {
            sink: self.files.create(self.table.file(&path)?)?,
            entry: FileEntry {
                path: uri::encode(&path),
                partition_values: partition.into_iter().collect(),
                tags: (kind == FileKind::Data && self.state.is_iceberg_compatible())
                    .then(|| (ICEBERG_TAG.to_owned(), Some("2".to_owned())))
                    .into_iter()
                    .collect(),
                ..FileEntry::default()
            },
            table: self.table.clone(),
            kind,
        })
    }

    /// Starts a transaction that only writes files, which a transaction in another process commits.
    ///
    /// # Errors
    ///
    /// Fails if the schema in `metadata` is invalid.
    pub fn for_files(table: TableStore, protocol: Protocol, metadata: Metadata) -> Result<Self> {
        let schema = read_schema(&protocol, &metadata)?;
        Ok(Self::start(table, TableState { protocol, metadata, schema }, None))
    }

    /// Gives up ownership of the files in `actions`, so that this transaction will not delete them.
    /// Another transaction claims them with [`Self::take_over`].
    ///
    /// # Errors
    ///
    /// Fails if a path is invalid or the transaction has ended.
    pub fn hand_over(&self, actions: &[FileAction]) -> Result<()> {
        let paths = actions
            .iter()
            .map(|action| Ok(self.table.locate(action.file().path())?.path().clone()));
        let paths = paths.collect::<Result<HashSet<_>>>()?;
        self.files.edit(|files| files.retain(|file| !paths.contains(file.path())))
    }

    /// Takes ownership of files that another transaction wrote. They are deleted unless this
    /// transaction commits.
    ///
    /// # Errors
    ///
    /// Fails if a path is invalid or the transaction has ended.
    pub fn take_over(&self, actions: &[FileAction]) -> Result<()> {
        let new = actions
            .iter()
            .map(|action| self.table.locate(action.file().path()))
            .collect::<Result<Vec<_>, _>>()?;
        self.files.edit(|files| files.extend(new))
    }

    fn partition_values(
        &self,
        partition: &[Option<String>],
    ) -> impl Iterator<Item = (String, Option<String>)> {
        let schema = &self.state.schema;
        let columns =
            schema.partition_fields().map(|field| field.physical_name(schema.mapping()).to_owned());
        columns.zip(partition.iter().cloned())
    }

    /// Returns the action that adds a file which is already in the table's folder. `path` must not
    /// be URL-encoded.
    pub fn existing_file(
        &self,
        path: &str,
        size: u64,
        modified_millis: i64,
        partition: &[Option<String>],
        stats: Option<String>,
    ) -> FileAction {
        FileAction::Add(FileEntry {
            path: uri::encode(path),
            partition_values: self.partition_values(partition).collect(),
            size,
            modification_time: Some(modified_millis),
            data_change: true,
            stats,
            ..FileEntry::default()
        })
    }

    /// Writes new deletion vectors, and returns the actions that attach them to their files. Each
    /// entry holds a file, its physical row count, and all of its deleted rows, including those of
    /// its old vector.
    ///
    /// # Errors
    ///
    /// Fails if a vector cannot be serialized or written, or if the transaction has ended.
    pub async fn hide_rows(
        &self,
        files: Vec<(DataFile<'_>, u64, RoaringTreemap)>,
    ) -> Result<Vec<FileAction>> {
        let removals: Vec<_> = files.iter().map(|(file, ..)| file.removal()).collect();
        let files = files.into_iter().map(|(file, rows, hidden)| (file.entry(), rows, hidden));
        let files: Vec<_> = files.collect();
        let pairs = removals.into_iter().zip(self.with_vectors(files).await?);
        Ok(pairs.flat_map(|(removal, entry)| [removal, FileAction::Add(entry)]).collect())
    }

    /// Writes a deletion vector for each file, and returns the files' entries with it.
    pub(super) async fn with_vectors(
        &self,
        files: Vec<(FileEntry, u64, RoaringTreemap)>,
    ) -> Result<Vec<FileEntry>> {
        let mut entries = Vec::new();
        let mut files = files.into_iter().peekable();
        while files.peek().is_some() {
            let id = self.table.environment().new_id();
            let mut content = Vec::new();
            while let Some((mut entry, rows, hidden)) =
                files.next_if(|_| content.len() < VECTOR_FILE_BYTES)
            {
                entry.deletion_vector = Some(DeletionVector::append(&mut content, id, hidden)?);
                entry.stats = Some(with_loose_bounds(entry.stats.as_deref(), rows));
                entries.push(entry);
            }
            let mut sink = self.files.create(self.table.file(&DeletionVector::file_name(id))?)?;
            sink.write(content.into()).await?;
            sink.finish().await?;
        }
        Ok(entries)
    }

    /// Ends `other`, and takes ownership of all its new files.
    ///
    /// # Errors
    ///
    /// Fails if either transaction has ended.
    pub fn adopt_files(&self, other: &Self) -> Result<()> {
        self.files.edit(|_| ())?;
        let adopted = other.files.take()?;
        self.files.edit(|files| files.extend(adopted))
    }

    /// Splits new files into those that `actions` refer to, and those that a later statement or
    /// commit attempt has superseded.
    pub(super) fn split_superseded(
        &self,
        files: Vec<FileLocation>,
        actions: &[FileAction],
    ) -> (Vec<FileLocation>, Vec<FileLocation>) {
        let named = || {
            let mut named = HashSet::new();
            for action in actions.iter().filter(|action| !matches!(action, FileAction::Remove(_))) {
                let file = action.file();
                named.insert(self.table.locate(file.path())?.path().clone());
                if let Some(vector) = &file.deletion_vector {
                    named.extend(vector.location(&self.table)?.map(|file| file.path().clone()));
                }
            }
            Ok::<_, Error>(named)
        };
        // If a path cannot be resolved, keep every file. VACUUM deletes the unreferenced files
        // later.
        match named() {
            Ok(named) => files.into_iter().partition(|file| named.contains(file.path())),
            Err(_) => (files, Vec::new()),
        }
    }
}

/// Returns `stats` with `tightBounds` set to false and `numRecords` set to `physical_rows`. Other
/// values are copied as text, so that numbers keep their precision.
pub(super) fn with_loose_bounds(stats: Option<&str>, physical_rows: u64) -> String {
    let members = stats.and_then(|stats| serde_json::from_str(stats).ok());
    let mut members: std::collections::BTreeMap<String, Box<RawValue>> =
        members.unwrap_or_default();
    for (key, value) in [("numRecords", Value::from(physical_rows)), ("tightBounds", false.into())]
    {
        members.extend(to_raw_value(&value).map(|value| (key.to_owned(), value)));
    }
    serde_json::to_string(&members).unwrap_or_default()
}
