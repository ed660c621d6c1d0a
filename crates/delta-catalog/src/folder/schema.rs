//! The tables and views of one schema.

use delta_error::{Error, Result};
use delta_log::{TableStore, same_name};
use delta_storage::cloud::Storage;
use futures::{StreamExt, TryStreamExt};

use super::entries::{self, Entry, EntryFile};
use super::{FolderCatalog, check_new_name, is_plain};
use crate::object::{DEFAULT_SCHEMA, Object};

const LOOKUPS_IN_FLIGHT: usize = 16;

#[derive(Debug)]
pub(super) struct Schema {
    /// As it is stored.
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

    /// An entry in the catalog hides a folder of its name.
    pub(super) async fn find(&self, name: &str) -> Result<Option<Object>> {
        if is_plain(name)
            && let Some(entry) = self.entry_file(name)?.read().await?
        {
            return Ok(object_of(entry));
        }
        self.find_folder(name).await
    }

    /// The table in the folder of this name, whatever the catalog says.
    async fn find_folder(&self, name: &str) -> Result<Option<Object>> {
        if is_plain(name)
            && let Some(object) = self.managed(name.to_owned()).await?
        {
            return Ok(Some(object));
        }
        // Only listed names are joined, so a name cannot lead out of the folder.
        for folder in self.folders().await? {
            if same_name(&folder, name)
                && let Some(object) = self.managed(folder).await?
            {
                return Ok(Some(object));
            }
        }
        let own = self.own_table().await?.filter(|(own, _)| same_name(own, name));
        Ok(own.map(|(_, object)| object))
    }

    /// A warehouse that is itself a table has that one, named after its folder.
    async fn own_table(&self) -> Result<Option<(String, Object)>> {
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
        // A folder whose name no URL can hold is no table.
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

    /// Ordered by name.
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
                // A local warehouse may hold folders of other users, such as `lost+found`.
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
        objects.extend(self.own_table().await?);
        objects.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(objects)
    }

    /// The folder for a new table. It is in lower case, as in Spark, so that two processes that
    /// spell one name differently race for one folder.
    pub(super) async fn place(&self, name: &str) -> Result<TableStore> {
        check_not_a_table(&self.root).await?;
        check_new_name(name, "table")?;
        Ok(self.folder.child(&name.to_lowercase())?)
    }

    /// The [place](Self::place) of a new table that has no LOCATION, unless one with a LOCATION is there.
    pub(super) async fn claim(&self, name: &str) -> Result<TableStore> {
        let place = self.place(name).await?;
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
        Ok(place)
    }

    /// Returns false if the name is taken.
    pub(super) async fn add(&self, name: &str, entry: &Entry) -> Result<bool> {
        check_new_name(name, "table or view")?;
        let rival = self.place(name).await?;
        self.storage.check_writable(&self.root).await?;
        let file = self.entry_file(name)?;
        if !file.create(entry).await? {
            let is_free = file.read().await? == Some(Entry::Unowned);
            if is_free {
                file.replace(entry).await?;
            }
            return Ok(is_free);
        }
        // The entry must not hide a table that was created at the same moment.
        let is_itself =
            matches!(entry, Entry::Table { location } if location == rival.url().as_str());
        let is_taken = !is_itself && delta_log::has_log(&rival).await?;
        if is_taken {
            file.delete().await?;
        }
        Ok(!is_taken)
    }

    /// Frees the name of a view, or of a table with a LOCATION.
    pub(super) async fn forget(&self, name: &str) -> Result<()> {
        let file = self.entry_file(name)?;
        match self.find_folder(name).await? {
            // Without an entry the folder would become a table of the warehouse, which DROP deletes.
            Some(_) => file.replace(&Entry::Unowned).await,
            None => file.delete().await,
        }
    }
}

pub(super) async fn check_not_a_table(warehouse: &TableStore) -> Result<()> {
    if !delta_log::has_log(&warehouse).await? {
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
