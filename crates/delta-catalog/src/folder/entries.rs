//! Catalog entries for what the folder layout cannot express: views, tables with a LOCATION, and
//! schemas without tables.
//!
//! Each entry is one JSON file, `_catalog/<schema>/<name>.json` or `_catalog/<schema>.json`. A file
//! is created only if absent and is only replaced as a whole, so processes need no lock.

use delta_error::{Error, Result};
use delta_log::{FileLocation, TableStore};
use serde::{Deserialize, Serialize};

use crate::object::View;

const FOLDER: &str = "_catalog";

/// The newest format version of entry files that this release can read. An entry is written in the
/// oldest format that can express it, so that older releases can still read it.
const FORMAT_VERSION: u64 = View::FORMAT;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(super) enum Entry {
    Schema {
        comment: Option<String>,
    },
    Table {
        location: String,
    },
    View(View),
    /// Marks the folder with the entry's name as not being a managed table, because it is or was an
    /// external table's LOCATION.
    Unowned,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u64,
    #[serde(flatten)]
    entry: Entry,
}

/// The location of an entry's file. The file need not exist.
pub(super) struct EntryFile(FileLocation);

impl EntryFile {
    /// Returns the file `_catalog/<names joined by slashes>.json`. The caller must ensure that the
    /// names are safe as path segments.
    pub(super) fn new(warehouse: &TableStore, names: &[&str]) -> Result<Self> {
        Ok(Self(warehouse.file(&format!("{FOLDER}/{}.json", names.join("/").to_lowercase()))?))
    }

    pub(super) async fn read(&self) -> Result<Option<Entry>> {
        let Some(bytes) = self.0.read_if_present().await? else { return Ok(None) };
        let unusable = |problem: &str| {
            Error::invalid(format!("the catalog file `{}` {problem}", self.0.path()))
        };
        let damaged = |error| {
            unusable(&format!("is damaged ({error}). Restore it from a backup, or delete it"))
        };
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if json["version"].as_u64().is_some_and(|version| version > FORMAT_VERSION) {
            return Err(unusable("was written by a later release. Upgrade delta-sql"));
        }
        let Record { version, mut entry } = Record::deserialize(json).map_err(damaged)?;
        if let Entry::View(view) = &mut entry {
            view.format = version;
        }
        Ok(Some(entry))
    }

    /// Writes the entry if the file does not exist. Returns false if the file holds a different
    /// entry.
    pub(super) async fn create(&self, entry: &Entry) -> Result<bool> {
        // A retried request may find the file that its first attempt wrote.
        Ok(self.0.create_new(encode(entry)?.into()).await?
            || self.read().await?.as_ref() == Some(entry))
    }

    pub(super) async fn replace(&self, entry: &Entry) -> Result<()> {
        Ok(self.0.replace(encode(entry)?.into(), |_| false).await?)
    }

    pub(super) async fn delete(&self) -> Result<()> {
        Ok(self.0.delete().await?)
    }
}

fn encode(entry: &Entry) -> Result<String> {
    let version = match entry {
        Entry::View(view) => view.format,
        Entry::Unowned => 2,
        _ => 1,
    };
    let record = Record { version, entry: entry.clone() };
    serde_json::to_string_pretty(&record).map(|json| json + "\n").map_err(Error::invalid)
}

/// Returns the names of the entries in `schema`, or the names of the schema entries if `schema` is
/// `None`.
pub(super) async fn names(warehouse: &TableStore, schema: Option<&str>) -> Result<Vec<String>> {
    let mut folder = warehouse.child(FOLDER)?;
    if let Some(schema) = schema {
        folder = folder.child(&schema.to_lowercase())?;
    }
    let files = folder.entries().await?.into_iter().filter(|entry| !entry.is_folder);
    Ok(files.filter_map(|file| Some(file.name.strip_suffix(".json")?.to_owned())).collect())
}
