//! Finds tables and views by name. The folder is the catalog: `t` is `<warehouse>/t`, and `s.t` is
//! `<warehouse>/s.db/t`.

mod catalog;
mod clones;
mod dropping;
mod schema;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_log::{Progress, Snapshot, TableStore, same_name};
use delta_storage::cloud::{self, Storage};
use percent_encoding::percent_decode_str;
use url::Url;

use catalog::EntryFile;

pub(crate) use catalog::{Entry, View, ViewColumn};
pub(crate) use schema::{Object, Schema};

pub(crate) const DEFAULT_SCHEMA: &str = "default";
const MAX_NAME: usize = 128;

#[derive(Debug, Clone)]
pub(crate) struct Warehouse {
    location: String,
    pub storage: Arc<Storage>,
    /// The last snapshot of each table, so that a statement reads new commits only.
    seen: Arc<Mutex<HashMap<Url, Snapshot>>>,
    /// That of the running statement.
    pub progress: Progress,
}

/// Only such a name becomes part of a path.
fn is_plain(name: &str) -> bool {
    name.chars().all(|character| character.is_alphanumeric() || character == '_')
        && !name.starts_with('_')
        && (1..=MAX_NAME).contains(&name.len())
}

pub(crate) fn check_new_name(name: &str, kind: &str) -> Result<()> {
    if is_plain(name) {
        return Ok(());
    }
    Err(Error::new(ErrorClass::InvalidIdentifier, format!(
        "`{name}` cannot name a {kind}: use up to {MAX_NAME} letters, digits and underscores, and do not start with an underscore"
    )).about(name))
}

impl Warehouse {
    pub(crate) fn new(location: String, storage: Arc<Storage>) -> Result<Self> {
        if cloud::cloud_url(&location)?.is_none() && std::path::Path::new(&location).is_file() {
            return Err(Error::invalid(format!(
                "the warehouse `{location}` is a file, not a folder"
            )));
        }
        Ok(Self { location, storage, seen: Arc::default(), progress: Progress::default() })
    }

    /// Found anew each time, since its credentials can be set at any point.
    pub(crate) fn root(&self) -> Result<TableStore> {
        self.folder(&self.location)
    }

    /// The folder at a path or URL, inside of the warehouse or not.
    pub(crate) fn folder(&self, location: &str) -> Result<TableStore> {
        Ok(self.storage.folder(location)?.with_progress(self.progress.clone()))
    }

    pub(crate) async fn schemas(&self) -> Result<Vec<String>> {
        let root = self.root()?;
        let folders = root.entries().await?.into_iter().filter(|entry| entry.is_folder);
        let mut names = vec![DEFAULT_SCHEMA.to_owned()];
        names
            .extend(folders.filter_map(|folder| Some(folder.name.strip_suffix(".db")?.to_owned())));
        names.extend(catalog::names(&root, None).await?);
        names.sort_by_cached_key(|name| name.to_lowercase());
        names.dedup_by_key(|name| name.to_lowercase());
        Ok(names)
    }

    pub(crate) async fn find_schema(&self, name: &str) -> Result<Option<Schema>> {
        if name.eq_ignore_ascii_case(DEFAULT_SCHEMA) {
            return Ok(Some(Schema::new(self, DEFAULT_SCHEMA)?));
        }
        let found = self.schemas().await?.into_iter().find(|known| same_name(known, name));
        found.map(|name| Schema::new(self, &name)).transpose()
    }

    pub(crate) async fn schema(&self, name: &str) -> Result<Schema> {
        match self.find_schema(name).await? {
            Some(schema) => Ok(schema),
            None => {
                let advice = suggestion(name, self.schemas().await?.iter().map(String::as_str));
                Err(Error::new(
                    ErrorClass::SchemaNotFound,
                    format!("there is no schema `{name}`{advice}"),
                )
                .about(name))
            }
        }
    }

    /// Returns false if it exists.
    pub(crate) async fn create_schema(&self, name: &str, comment: Option<String>) -> Result<bool> {
        if self.find_schema(name).await?.is_some() {
            return Ok(false);
        }
        check_new_name(name, "schema")?;
        let root = self.root()?;
        schema::check_not_a_table(&root).await?;
        self.storage.check_writable(&root).await?;
        let is_new = EntryFile::new(&root, &[name])?.create(&Entry::Schema { comment }).await?;
        root.child(&format!("{}.db", name.to_lowercase()))?.create_folder()?;
        Ok(is_new)
    }

    /// Keeps the folder of a new table with a LOCATION from passing for a warehouse table, which
    /// DROP would delete, if that folder lies directly in a schema's.
    pub(crate) async fn disown(&self, table: &TableStore) -> Result<()> {
        for schema in self.schemas().await? {
            let schema = Schema::new(self, &schema)?;
            let below = table.url().as_str().strip_prefix(schema.folder.url().as_str());
            let name = percent_decode_str(below.unwrap_or_default()).decode_utf8_lossy();
            if let Some(name) = name.strip_suffix('/').filter(|name| is_plain(name)) {
                schema.entry_file(name)?.create(&Entry::Unowned).await?;
            }
        }
        Ok(())
    }

    fn seen(&self) -> MutexGuard<'_, HashMap<Url, Snapshot>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn latest(&self, table: &TableStore) -> Result<Snapshot> {
        let earlier = self.seen().remove(table.url());
        let snapshot = match earlier {
            Some(earlier) => earlier.with_progress(self.progress.clone()).refresh().await?,
            None => Snapshot::latest(table).await?,
        };
        self.seen().insert(table.url().clone(), snapshot.clone());
        Ok(snapshot)
    }

    /// A snapshot keeps the client that it was read with.
    pub(crate) fn forget_snapshots(&self) {
        self.seen().clear();
    }
}
