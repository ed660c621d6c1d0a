//! Catalog entries for what the folder layout cannot express: views, functions, tables that are
//! not in the folder of their name, schemas without tables, and further catalogs.
//!
//! Each entry is one JSON file, such as `_catalog/<schema>/<name>.json` or `_catalog/<schema>.json`.
//! A file is created only if absent and is only replaced as a whole, so processes need no lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use delta_error::{Error, Result};
use delta_log::{FileLocation, TableStore};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::object::{Description, Function, Name, View};

pub(super) const FOLDER: &str = "_catalog";

/// The newest format version of entry files that this release can read. An entry is written in the
/// oldest format that can express it, so that older releases can still read it.
const FORMAT_VERSION: u64 = 4;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(super) enum Entry {
    Catalog(Description),
    Schema(Description),
    /// An external table.
    Table {
        location: String,
    },
    /// A managed table whose folder may not be the one of its name. It exists while that folder has
    /// a log.
    Managed {
        /// The folder's path below the catalog's.
        folder: String,
    },
    View(View),
    Function(Function),
    /// Marks the folder with the entry's name as not being the managed table of that name, because
    /// it is or was an external table's LOCATION, or holds a table that was renamed.
    Unowned,
    /// Reserves the new name of a rename. It stands for `record` once `from` has departed.
    Arriving {
        rename: Uuid,
        from: Name,
        record: Box<Record>,
    },
    /// The old name of a rename that has happened. Otherwise the same as `Unowned`.
    Departed {
        rename: Uuid,
        to: Name,
    },
}

/// The content of an entry's file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u64,
    /// The rename that may take this entry away. It makes the file's content unique, so that the
    /// rename fails if anything else has written the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<Uuid>,
    #[serde(flatten)]
    entry: Entry,
}

impl From<Entry> for Record {
    fn from(entry: Entry) -> Self {
        let version = match &entry {
            Entry::Schema(_) | Entry::Table { .. } => 1,
            Entry::Unowned => 2,
            Entry::View(view) if view.default_catalog.is_none() && !view.keeps_types() => {
                view.format
            }
            _ => FORMAT_VERSION,
        };
        Self { version, stamp: None, entry }
    }
}

impl Record {
    pub(super) fn entry(&self) -> Entry {
        let mut entry = self.entry.clone();
        if let Entry::View(view) = &mut entry {
            view.format = self.version.min(View::FORMAT);
        }
        entry
    }

    pub(super) fn stamped(self, stamp: Uuid) -> Self {
        Self { stamp: Some(stamp), ..self }
    }

    fn encode(&self) -> Result<String> {
        serde_json::to_string_pretty(self).map(|json| json + "\n").map_err(Error::invalid)
    }
}

/// The location of an entry's file. The file need not exist.
#[derive(Clone)]
pub(super) struct EntryFile(FileLocation);

/// An entry's file as it was read, for changing it only if nobody else has.
pub(super) struct Slot {
    file: EntryFile,
    content: Option<(Vec<u8>, Record)>,
}

impl EntryFile {
    /// Returns the file `_catalog/<names joined by slashes>.json`. The caller must ensure that the
    /// names are safe as path segments.
    pub(super) fn new(catalog: &TableStore, names: &[&str]) -> Result<Self> {
        Ok(Self(catalog.file(&format!("{FOLDER}/{}.json", names.join("/").to_lowercase()))?))
    }

    pub(super) async fn read(&self) -> Result<Option<Entry>> {
        Ok(self.slot().await?.entry())
    }

    pub(super) async fn slot(&self) -> Result<Slot> {
        let bytes = self.0.read_if_present().await?;
        let content = bytes.map(|bytes| self.decode(&bytes).map(|record| (bytes.to_vec(), record)));
        Ok(Slot { file: self.clone(), content: content.transpose()? })
    }

    fn decode(&self, bytes: &[u8]) -> Result<Record> {
        let unusable = |problem: &str| {
            Error::invalid(format!("the catalog file `{}` {problem}", self.0.path()))
        };
        let damaged = |error| {
            unusable(&format!("is damaged ({error}). Restore it from a backup, or delete it"))
        };
        let json: serde_json::Value = serde_json::from_slice(bytes).map_err(damaged)?;
        if json["version"].as_u64().is_some_and(|version| version > FORMAT_VERSION) {
            return Err(unusable("was written by a later release. Upgrade delta-sql"));
        }
        Record::deserialize(json).map_err(damaged)
    }

    /// Writes the entry if the file does not exist. Returns false if the file holds a different
    /// entry.
    pub(super) async fn create(&self, entry: Entry) -> Result<bool> {
        Slot { file: self.clone(), content: None }.swap(entry.into()).await
    }

    pub(super) async fn replace(&self, entry: Entry) -> Result<()> {
        Ok(self.0.replace(Record::from(entry).encode()?.into(), |_| false).await?)
    }

    pub(super) async fn delete(&self) -> Result<()> {
        Ok(self.0.delete().await?)
    }
}

impl Slot {
    pub(super) fn record(&self) -> Option<&Record> {
        self.content.as_ref().map(|(_, record)| record)
    }

    pub(super) fn entry(&self) -> Option<Entry> {
        self.record().map(Record::entry)
    }

    /// Writes `record` if the file is still as it was read, and returns whether it now holds that.
    pub(super) async fn swap(&mut self, record: Record) -> Result<bool> {
        let new = record.encode()?.into_bytes();
        // A retried request may find the file that its first attempt wrote.
        let is_written = match &self.content {
            None => {
                self.file.0.create_new(new.clone().into()).await?
                    || self.file.0.read_if_present().await?.is_some_and(|found| found == new)
            }
            Some((old, _)) => self.replace_exactly(old.clone(), new.clone()).await?,
        };
        if is_written {
            self.content = Some((new, record));
        }
        Ok(is_written)
    }

    async fn replace_exactly(&self, old: Vec<u8>, new: Vec<u8>) -> Result<bool> {
        let file = &self.file.0;
        if file.read_if_present().await?.is_none() {
            return Ok(false);
        }
        let is_other = Arc::new(AtomicBool::new(false));
        let keep = {
            let is_other = Arc::clone(&is_other);
            let new = new.clone();
            move |current: &[u8]| {
                is_other.store(current != old && current != new, Ordering::Relaxed);
                current != old
            }
        };
        file.replace(new.into(), keep).await?;
        Ok(!is_other.load(Ordering::Relaxed))
    }

    pub(super) async fn delete(self) -> Result<()> {
        self.file.delete().await
    }
}

/// Returns the names of the files in the folder `_catalog/<path joined by slashes>`.
pub(super) async fn files(catalog: &TableStore, path: &[&str]) -> Result<Vec<String>> {
    let mut folder = catalog.child(FOLDER)?;
    for name in path {
        folder = folder.child(&name.to_lowercase())?;
    }
    let files = folder.entries().await?.into_iter().filter(|entry| !entry.is_folder);
    Ok(files.map(|file| file.name).collect())
}

/// Returns the names of the entries in the folder `_catalog/<path joined by slashes>`.
pub(super) async fn names(catalog: &TableStore, path: &[&str]) -> Result<Vec<String>> {
    let files = files(catalog, path).await?;
    Ok(files.iter().filter_map(|file| Some(file.strip_suffix(".json")?.to_owned())).collect())
}
