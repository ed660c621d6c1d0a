//! Records which files, and which versions of other tables, have been loaded into a table. Each
//! loader, identified by a name, has a separate record.
//!
//! The record consists of `txn` actions, because these commit atomically with the rows and every
//! engine keeps them in checkpoints without a table feature. Their application ids are
//!
//! ```text
//! delta-sql.load.1/<loader>/f<entries>     version 1: up to 256 entries of 20 Z85 characters
//! delta-sql.load.1/<loader>/t<table id>    version n: the table has been read up to version n
//! ```
//!
//! The `1` is the format version. `<loader>` is 20 characters of Z85 from the BLAKE3 hash of the
//! loader's name. An entry is 12 bytes of the hash of a file's URL, followed by 4 bytes of the hash
//! of the file's size and modification time. A loader may add further entries for a file, each with
//! another name in place of the URL. A `txn` action cannot be removed, so it is revoked by setting
//! its version to -1.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::actions::AppVersion;
use crate::error::{Access, Cause, Error, Result};
use crate::snapshot::Snapshot;

const ANY_FORMAT_PREFIX: &str = "delta-sql.load.";
const FORMAT_PREFIX: &str = "delta-sql.load.1/";
const LOADER_LENGTH: usize = FORMAT_PREFIX.len() + 21;
const MAX_FILES_PER_ACTION: usize = 256;
const REVOKED: i64 = -1;

/// The `lastUpdated` time of load records: the last millisecond of the year 9999, so that
/// `delta.setTransactionRetentionDuration` never expires them.
const NEVER_EXPIRES: i64 = 253_402_300_799_999;

/// Identifies a source file by its name, size and modification time. Only hashes are stored, so the
/// log does not reveal file names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileVersion {
    name: [u8; 12],
    content: [u8; 4],
}

fn hash<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|at| hash.as_bytes()[at])
}

impl FileVersion {
    /// Hashes a file's URL, size and modification time. `url` may be any name for the file, but
    /// must be exactly the same text each time.
    pub fn new(url: &str, size: u64, modified_micros: i64) -> Self {
        Self {
            name: hash(url.as_bytes()),
            content: hash([size.to_le_bytes(), modified_micros.to_le_bytes()].as_flattened()),
        }
    }
}

/// Whether a file has been loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadState {
    /// The file has not been loaded.
    New,
    /// The file has been loaded with its current size and modification time.
    Loaded,
    /// The file has been loaded, but its size or modification time has changed since.
    Changed,
}

/// The files and source table versions that one loader has loaded into a table.
#[derive(Debug, Default)]
pub struct Loads {
    files: HashSet<FileVersion>,
    names: HashSet<[u8; 12]>,
    positions: HashMap<String, u64>,
}

impl Loads {
    /// Returns whether `file` has been loaded, and whether it has changed since.
    pub fn state_of(&self, file: &FileVersion) -> LoadState {
        if self.files.contains(file) {
            LoadState::Loaded
        } else if self.names.contains(&file.name) {
            LoadState::Changed
        } else {
            LoadState::New
        }
    }

    /// Returns whether any file has been loaded.
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Returns the version up to which the source table with this id has been read.
    pub fn position(&self, table_id: &str) -> Option<u64> {
        self.positions.get(table_id).copied()
    }

    /// Returns the ids of the source tables that have been read.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.positions.keys().map(String::as_str)
    }
}

fn prefix(loader: &str) -> String {
    format!("{FORMAT_PREFIX}{}/", z85::encode(hash::<16>(loader.as_bytes())))
}

impl Snapshot {
    /// Returns the loads that [`crate::Transaction::with_load`] has recorded under the name
    /// `loader`.
    ///
    /// # Errors
    ///
    /// Fails if the log cannot be read, or if the record is damaged or has a newer format.
    pub async fn loads(&self, loader: &str) -> Result<Loads> {
        let prefix = prefix(loader);
        let mut loads = Loads::default();
        for app in self.apps().await?.into_iter().filter(|app| app.version != REVOKED) {
            if app.app_id.starts_with(ANY_FORMAT_PREFIX) && !app.app_id.starts_with(FORMAT_PREFIX) {
                let what = "a newer format of the record of loaded files".to_owned();
                return Err(Error::from(Cause::Unsupported { action: Access::Loading, what })
                    .in_table(self.table()));
            }
            let damaged = || {
                Error::invalid_log("the record of loaded files is damaged").in_table(self.table())
            };
            match app
                .app_id
                .strip_prefix(&prefix)
                .map(|rest| rest.split_at_checked(1).unwrap_or_default())
            {
                None => {}
                Some(("t", id)) => {
                    let version = app.version.try_into().map_err(|_| damaged())?;
                    loads.positions.insert(id.to_owned(), version);
                }
                Some(("f", entries)) if entries.len() % 20 == 0 => {
                    for entry in z85::decode(entries).map_err(|_| damaged())?.as_chunks::<16>().0 {
                        let [name @ .., a, b, c, d] = *entry;
                        loads.names.insert(name);
                        loads.files.insert(FileVersion { name, content: [a, b, c, d] });
                    }
                }
                Some(_) => return Err(damaged()),
            }
        }
        Ok(loads)
    }
}

/// The files and source table versions that one commit loads.
#[derive(Debug, Clone)]
#[must_use]
pub struct LoadRecord {
    prefix: String,
    files: Vec<FileVersion>,
    positions: BTreeMap<String, u64>,
}

impl LoadRecord {
    /// Creates an empty record for the loader with this name. Each loader's loads are tracked
    /// separately, and two concurrent commits of the same loader always conflict.
    pub fn new(loader: &str) -> Self {
        Self { prefix: prefix(loader), files: Vec::new(), positions: BTreeMap::new() }
    }

    /// Records that `files` have been loaded.
    pub fn with_files(mut self, files: impl IntoIterator<Item = FileVersion>) -> Self {
        self.files.extend(files);
        self
    }

    /// Records that the source table with this id has been read up to `version`.
    pub fn with_position(mut self, table_id: &str, version: u64) -> Self {
        self.positions.insert(table_id.to_owned(), version);
        self
    }

    pub(crate) fn actions(&self) -> impl Iterator<Item = AppVersion> {
        let files = self.files.chunks(MAX_FILES_PER_ACTION).map(|files| {
            let bytes: Vec<_> =
                files.iter().flat_map(|file| file.name.into_iter().chain(file.content)).collect();
            (format!("f{}", z85::encode(bytes)), 1)
        });
        let positions =
            self.positions.iter().map(|(id, version)| (format!("t{id}"), version.cast_signed()));
        files
            .chain(positions)
            .map(|(rest, version)| action(format!("{}{rest}", self.prefix), version))
    }
}

fn action(app_id: String, version: i64) -> AppVersion {
    AppVersion { app_id, version, last_updated: Some(NEVER_EXPIRES) }
}

/// Returns the prefix of the application id that identifies a loader, or `None` if `app` is not a
/// load record.
pub(crate) fn loader_of(app: &AppVersion) -> Option<&str> {
    app.app_id.get(..LOADER_LENGTH).filter(|start| start.starts_with(FORMAT_PREFIX))
}

/// Returns the `txn` actions that reset the load records of `base` to their state in `old`, or that
/// clear them if `old` is `None`.
pub(crate) async fn rewind(base: &Snapshot, old: Option<&Snapshot>) -> Result<Vec<AppVersion>> {
    let mut wanted = HashMap::default();
    if let Some(old) = old {
        wanted.extend(old.apps().await?.into_iter().map(|app| (app.app_id, app.version)));
    }
    let own = base.apps().await?.into_iter().filter(|app| loader_of(app).is_some());
    let changed = own.filter_map(|app| {
        let version = wanted.get(&app.app_id).copied().unwrap_or(REVOKED);
        (version != app.version).then(|| action(app.app_id, version))
    });
    Ok(changed.collect())
}
