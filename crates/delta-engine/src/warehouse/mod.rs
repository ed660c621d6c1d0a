//! Finds tables and views by name. The folder is the catalog: `t` is `<warehouse>/t`, and `s.t` is
//! `<warehouse>/s.db/t`.

mod catalog;
mod schema;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use delta_log::{Progress, Snapshot, TableStore, same_name};
use url::Url;

use catalog::EntryFile;
pub(crate) use catalog::{Entry, View, ViewColumn};
pub(crate) use schema::{Object, Schema};

use crate::error::{Error, Result, suggestion};
use crate::storage::{self, Storage};

pub(crate) const DEFAULT_SCHEMA: &str = "default";
const LONGEST_NAME: usize = 128;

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
        && (1..=LONGEST_NAME).contains(&name.len())
}

pub(crate) fn check_new_name(name: &str, kind: &str) -> Result<()> {
    if is_plain(name) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "`{name}` cannot name a {kind}: use up to {LONGEST_NAME} letters, digits and underscores, and do not start with an underscore"
    )))
}

impl Warehouse {
    pub(crate) fn new(location: String, storage: Arc<Storage>) -> Result<Self> {
        if storage::cloud_url(&location)?.is_none() && std::path::Path::new(&location).is_file() {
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
                Err(Error::invalid(format!("there is no schema `{name}`{advice}")))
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

    /// Deletes nothing that the warehouse does not know as a table, nor a table that a LOCATION names.
    pub(crate) async fn drop_schema(&self, schema: &Schema) -> Result<()> {
        let objects = schema.objects().await?;
        for (_, object) in &objects {
            self.check_droppable(object).await?;
        }
        let is_table = |name: &str| {
            objects.iter().any(
                |(_, object)| matches!(object, Object::Managed { folder, .. } if folder == name),
            )
        };
        let strays = schema.folder.entries().await?;
        if let Some(stray) = strays
            .into_iter()
            .find(|entry| !is_table(&entry.name) && !entry.name.starts_with(".dropped-"))
        {
            return Err(Error::invalid(format!(
                "the folder `{}` holds `{}`, which is not a table. Move it away first",
                schema.folder, stray.name
            )));
        }
        for (name, object) in &objects {
            self.remove(schema, name, object).await?;
        }
        let root = self.root()?;
        root.delete_child(&format!("{}.db", schema.name)).await?;
        EntryFile::new(&root, &[&schema.name])?.delete().await
    }

    pub(crate) async fn drop_object(
        &self,
        schema: &Schema,
        name: &str,
        object: &Object,
    ) -> Result<()> {
        self.check_droppable(object).await?;
        self.remove(schema, name, object).await
    }

    /// The events of an AUTO CDC target are copies of its rows, and go with its files.
    async fn remove(&self, schema: &Schema, name: &str, object: &Object) -> Result<()> {
        schema.remove(name, object).await?;
        if matches!(object, Object::Managed { .. }) {
            let (events, key) = (
                self.root()?.child(crate::bind::PIPELINE_FOLDER)?.child("changes")?,
                format!("{}.{name}", schema.name).to_lowercase(),
            );
            if events.entries().await?.iter().any(|entry| entry.name == key) {
                events.delete_child(&key).await?;
            }
        }
        Ok(())
    }

    /// Another table keeps its files, also where they lie inside of a warehouse table's folder.
    async fn check_droppable(&self, object: &Object) -> Result<()> {
        let Object::Managed { table, .. } = object else { return Ok(()) };
        let mut folders = vec![table.clone()];
        while let Some(folder) = folders.pop() {
            for entry in folder
                .entries()
                .await?
                .into_iter()
                .filter(|entry| entry.is_folder && !entry.name.contains('='))
            {
                if entry.name == "_delta_log" && folder.url() != table.url() {
                    return Err(Error::invalid(format!(
                        "`{folder}` is another table, whose files would be deleted too. Move it away first"
                    )));
                }
                // A link leads elsewhere, and only the link is deleted.
                let child = folder.child(&entry.name).ok().filter(|child| {
                    child.url().as_str().len() > folder.url().as_str().len()
                        && child.url().as_str().starts_with(folder.url().as_str())
                });
                folders
                    .extend(child.filter(|_| {
                        !["_delta_log", "_change_data"].contains(&entry.name.as_str())
                    }));
            }
        }
        for schema in self.schemas().await? {
            for (name, entry) in Schema::new(self, &schema)?.entries().await? {
                if matches!(entry, Entry::Table { location } if location.starts_with(table.url().as_str()))
                {
                    return Err(Error::invalid(format!(
                        "the folder `{table}` holds the LOCATION of the table {schema}.{name}, whose files would be deleted too. Drop that table first"
                    )));
                }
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
