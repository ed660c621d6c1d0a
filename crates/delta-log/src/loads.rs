//! The record of what has been loaded into a table: files, and versions of other tables.
//!
//! It consists of `txn` actions, which commit with the rows, and which every engine keeps in its
//! checkpoints without a table feature. Their application ids are
//!
//! ```text
//! delta-sql.load.1/<loader>/f<entries>     version 1: up to 256 entries, each 20 characters of Z85
//! delta-sql.load.1/<loader>/t<table id>    version n: that table has been read up to its version n
//! ```
//!
//! `1` is the format, and the loader is 20 characters of Z85 too, from the BLAKE3 hash of its name.
//! An entry is 12 bytes of the hash of a file's URL, and 4 of the hash of its size and time.
//! A file may have more entries, under other names by which a loader wants to recognize it.
//! An action cannot be removed, so the version -1 takes it back.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::actions::AppVersion;
use crate::error::{Access, Cause, Error, Result};
use crate::snapshot::Snapshot;

const FAMILY: &str = "delta-sql.load.";
const FORMAT: &str = "delta-sql.load.1/";
const LOADER_LENGTH: usize = FORMAT.len() + 21;
const FILES_IN_AN_ACTION: usize = 256;
const TAKEN_BACK: i64 = -1;

/// The last millisecond of the year 9999, so that `delta.setTransactionRetentionDuration` spares the record.
const NEVER_EXPIRES: i64 = 253_402_300_799_999;

/// A file at one moment. It holds only hashes, so the log gives no name away.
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
    /// The URL, or whatever else names the file, must be spelled the same way each time.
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
    /// It has not.
    New,
    /// It has, as it is now.
    Loaded,
    /// It has, and has changed since.
    Changed,
}

/// What one loader has loaded into a table.
#[derive(Debug, Default)]
pub struct Loads {
    files: HashSet<FileVersion>,
    names: HashSet<[u8; 12]>,
    positions: HashMap<String, u64>,
}

impl Loads {
    /// Whether this file has been loaded.
    pub fn state_of(&self, file: &FileVersion) -> LoadState {
        match self.files.contains(file) {
            true => LoadState::Loaded,
            false if self.names.contains(&file.name) => LoadState::Changed,
            false => LoadState::New,
        }
    }

    /// Whether any file has been loaded.
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// The version up to which the table with this id has been read.
    pub fn position(&self, table_id: &str) -> Option<u64> {
        self.positions.get(table_id).copied()
    }

    /// The ids of the tables that have been read.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.positions.keys().map(String::as_str)
    }
}

fn prefix(loader: &str) -> String {
    format!("{FORMAT}{}/", z85::encode(hash::<16>(loader.as_bytes())))
}

impl Snapshot {
    /// What has been recorded with [`crate::Transaction::with_load`] under a loader's name.
    pub async fn loads(&self, loader: &str) -> Result<Loads> {
        let (prefix, mut loads) = (prefix(loader), Loads::default());
        for app in self.apps().await?.into_iter().filter(|app| app.version != TAKEN_BACK) {
            if app.app_id.starts_with(FAMILY) && !app.app_id.starts_with(FORMAT) {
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
                Some(("t", id)) => drop(
                    loads
                        .positions
                        .insert(id.to_owned(), app.version.try_into().map_err(|_| damaged())?),
                ),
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

/// What one commit loads.
#[derive(Debug, Clone)]
#[must_use]
pub struct LoadRecord {
    prefix: String,
    files: Vec<FileVersion>,
    positions: BTreeMap<String, u64>,
}

impl LoadRecord {
    /// Each loader has a record of its own. Two commits of one loader always conflict.
    pub fn new(loader: &str) -> Self {
        Self { prefix: prefix(loader), files: Vec::new(), positions: BTreeMap::new() }
    }

    /// Adds files.
    pub fn with_files(mut self, files: impl IntoIterator<Item = FileVersion>) -> Self {
        self.files.extend(files);
        self
    }

    /// Adds that the table with this id has been read up to a version.
    pub fn with_position(mut self, table_id: &str, version: u64) -> Self {
        self.positions.insert(table_id.to_owned(), version);
        self
    }

    pub(crate) fn actions(&self) -> impl Iterator<Item = AppVersion> {
        let files = self.files.chunks(FILES_IN_AN_ACTION).map(|files| {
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

/// What all of one loader's ids start with.
pub(crate) fn loader_of(app: &AppVersion) -> Option<&str> {
    app.app_id.get(..LOADER_LENGTH).filter(|start| start.starts_with(FORMAT))
}

/// The actions that make the record what it was in `old`, or empty.
pub(crate) async fn rewind(base: &Snapshot, old: Option<&Snapshot>) -> Result<Vec<AppVersion>> {
    let mut wanted = HashMap::default();
    if let Some(old) = old {
        wanted.extend(old.apps().await?.into_iter().map(|app| (app.app_id, app.version)));
    }
    let own = base.apps().await?.into_iter().filter(|app| loader_of(app).is_some());
    let changed = own.filter_map(|app| {
        let version = wanted.get(&app.app_id).copied().unwrap_or(TAKEN_BACK);
        (version != app.version).then(|| action(app.app_id, version))
    });
    Ok(changed.collect())
}
