//! The tables and views of one schema.

use delta_error::{Error, ErrorClass, Result};
use delta_log::{TableStore, same_name};
use delta_storage::cloud::Storage;
use futures::{StreamExt, TryStreamExt};

use super::entries::{self, Entry, EntryFile};
use super::{FolderCatalog, check_new_name, is_valid_name};
use crate::object::{DEFAULT_SCHEMA, Object};

const LOOKUPS_IN_FLIGHT: usize = 16;

#[derive(Debug)]
pub(super) struct Schema {
    /// The schema's name, in the letter case in which it is stored.
    pub name: String,
    pub folder: TableStore,
    root: TableStore,
    storage: Storage,
}

impl Schema {
    pub(super) fn new(warehouse: &FolderCatalog, name: &str) -> Result<Self> {
        let root = warehouse.root()?;
        let folder =
            if name == DEFAULT_SCHEMA { root.clone() } else { root.child(&format!("{name}.db"))? };
        Ok(Self { name: name.to_owned(), folder, root, storage: warehouse.storage.clone() })
    }

    pub(super) fn entry_file(&self, name: &str) -> Result<EntryFile> {
        EntryFile::new(&self.root, &[&self.name, name])
    }

    /// Looks up a table or view. An entry in `_catalog` takes precedence over a folder of the same
    /// name.
    pub(super) async fn find(&self, name: &str) -> Result<Option<Object>> {
        if is_valid_name(name)
            && let Some(entry) = self.entry_file(name)?.read().await?
        {
            return Ok(object_of(entry));
        }
        self.find_folder(name).await
    }

    /// Looks up a table by its folder name, ignoring the entries in `_catalog`.
    async fn find_folder(&self, name: &str) -> Result<Option<Object>> {
        if is_valid_name(name)
            && let Some(object) = self.managed(name.to_owned()).await?
        {
            return Ok(Some(object));
        }
        // Build paths only from listed folder names, so that `name` cannot escape the schema's
        // folder.
        for folder in self.folders().await? {
            if same_name(&folder, name)
                && let Some(object) = self.managed(folder).await?
            {
                return Ok(Some(object));
            }
        }
        let own = self.root_table().await?.filter(|(own, _)| same_name(own, name));
        Ok(own.map(|(_, object)| object))
    }

    /// If the warehouse folder is itself a Delta table, returns it as a table of the default
    /// schema, named after the folder.
    async fn root_table(&self) -> Result<Option<(String, Object)>> {
        if self.name != DEFAULT_SCHEMA || !delta_log::has_log(&self.root).await? {
            return Ok(None);
        }
        let path = self.root.to_string();
        let folder = path.rsplit(['/', '\\']).next().unwrap_or_default();
        let name = folder.replace(|character: char| !character.is_alphanumeric(), "_");
        Ok(Some((name, Object::External(self.root.url().to_string()))))
    }

    pub(super) async fn folders(&self) -> Result<Vec<String>> {
        let entries = self.folder.entries().await?.into_iter();
        Ok(entries
            .filter(|entry| entry.is_folder && !entry.name.starts_with('.'))
            .map(|entry| entry.name)
            .collect())
    }

    async fn managed(&self, folder: String) -> Result<Option<Object>> {
        // A folder whose name cannot be part of a URL is not a table.
        let Ok(table) = self.folder.child(&folder) else { return Ok(None) };
        Ok(delta_log::has_log(&table).await?.then_some(Object::Managed { folder, table }))
    }

    pub(super) async fn entries(&self) -> Result<Vec<(String, Entry)>> {
        let names = entries::names(&self.root, Some(&self.name)).await?;
        let reads = futures::stream::iter(names).map(|name| async move {
            Ok::<_, Error>(self.entry_file(&name)?.read().await?.map(|entry| (name, entry)))
        });
        Ok(reads
            .buffered(LOOKUPS_IN_FLIGHT)
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Returns the schema's tables and views, sorted by name.
    pub(super) async fn objects(&self) -> Result<Vec<(String, Object)>> {
        let entries = self.entries().await?;
        let mut folders = self.folders().await?;
        folders.retain(|folder| !entries.iter().any(|(name, _)| *name == folder.to_lowercase()));
        let mut objects: Vec<_> = entries
            .into_iter()
            .filter_map(|(name, entry)| Some((name, object_of(entry)?)))
            .collect();
        let lookups = futures::stream::iter(folders).map(|folder| async move {
            match self.managed(folder.clone()).await {
                // Skip folders that cannot be read, because a local warehouse may hold folders of
                // other users, such as `lost+found`.
                Err(error)
                    if self.folder.is_local()
                        && error.class() == ErrorClass::StorageAccessDenied =>
                {
                    Ok(None)
                }
                found => found.map(|object| Some((folder, object?))),
            }
        });
        objects.extend(
            lookups
                .buffered(LOOKUPS_IN_FLIGHT)
                .try_collect::<Vec<_>>()
                .await?
                .into_iter()
                .flatten(),
        );
        objects.extend(self.root_table().await?);
        objects.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(objects)
    }

    /// Validates `name` and returns the folder for a new table. As in Spark, the folder name is in
    /// lower case, so processes that create the same name in different case compete for the same
    /// folder.
    pub(super) async fn new_table_folder(&self, name: &str) -> Result<TableStore> {
        check_not_a_table(&self.root).await?;
        check_new_name(name, "table")?;
        Ok(self.folder.child(&name.to_lowercase())?)
    }

    /// Returns the [folder](Self::new_table_folder) for a new managed table, and clears any
    /// [`Entry::Unowned`] marker on it. Fails if the folder still holds a table that was created
    /// with a LOCATION.
    pub(super) async fn reserve(&self, name: &str) -> Result<TableStore> {
        let folder = self.new_table_folder(name).await?;
        let file = self.entry_file(name)?;
        if file.read().await? == Some(Entry::Unowned) {
            if let Some(Object::Managed { table, .. }) = self.find_folder(name).await? {
                return Err(Error::invalid(format!(
                    "the folder `{table}` holds a table that was made with a LOCATION. To use it, \
                     give that LOCATION. Otherwise move or delete the folder"
                )));
            }
            file.delete().await?;
        }
        Ok(folder)
    }

    /// Adds the entry for a view or an external table. Returns false if the name is taken.
    pub(super) async fn add(&self, name: &str, entry: &Entry) -> Result<bool> {
        check_new_name(name, "table or view")?;
        let managed_folder = self.new_table_folder(name).await?;
        self.storage.check_writable(&self.root).await?;
        let file = self.entry_file(name)?;
        if !file.create(entry).await? {
            let is_free = file.read().await? == Some(Entry::Unowned);
            if is_free {
                file.replace(entry).await?;
            }
            return Ok(is_free);
        }
        // The new entry must not hide a managed table that was created concurrently.
        let is_itself =
            matches!(entry, Entry::Table { location } if location == managed_folder.url().as_str());
        let is_taken = !is_itself && delta_log::has_log(&managed_folder).await?;
        if is_taken {
            file.delete().await?;
        }
        Ok(!is_taken)
    }

    /// Removes a view or an external table from the catalog, without deleting any data.
    pub(super) async fn unregister(&self, name: &str) -> Result<()> {
        let file = self.entry_file(name)?;
        match self.find_folder(name).await? {
            // A table's folder has this name. Without the `Unowned` marker, it would become a
            // managed table, whose files DROP deletes.
            Some(_) => file.replace(&Entry::Unowned).await,
            None => file.delete().await,
        }
    }
}

/// Fails if the warehouse folder is itself a Delta table, in which nothing may be created or
/// dropped.
pub(super) async fn check_not_a_table(warehouse: &TableStore) -> Result<()> {
    if !delta_log::has_log(warehouse).await? {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "`{warehouse}` is a single table, so nothing can be created or dropped in it. Open the folder above it"
    )))
}

fn object_of(entry: Entry) -> Option<Object> {
    match entry {
        Entry::Table { location } => Some(Object::External(location)),
        Entry::View(view) => Some(Object::View(view)),
        Entry::Schema { .. } | Entry::Unowned => None,
    }
}
