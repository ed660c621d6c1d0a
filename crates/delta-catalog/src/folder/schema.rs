//! Looks up the tables and views of one schema.

use delta_error::{Error, ErrorClass, Result};
use delta_log::{TableStore, same_name};
use futures::{StreamExt, TryStreamExt};

use super::entries::{self, Entry, EntryFile, Slot};
use super::{FolderCatalog, is_valid_name, renaming};
use crate::object::{DEFAULT_SCHEMA, Name, Object, Table, View};

const LOOKUPS_IN_FLIGHT: usize = 16;

#[derive(Debug)]
pub(super) struct Schema {
    /// The schema's name, in the letter case in which it is stored.
    pub name: String,
    pub folder: TableStore,
    /// The catalog's folder.
    pub root: TableStore,
    pub catalog: FolderCatalog,
}

/// A table or view, with what dropping it needs to know.
#[derive(Debug, Clone)]
pub(super) enum Stored {
    Managed(Box<TableFolder>),
    External(String),
    View(View),
}

/// The folder of a managed table.
#[derive(Debug, Clone)]
pub(super) struct TableFolder {
    /// The path below the catalog's folder.
    pub path: String,
    pub parent: TableStore,
    /// The folder's name in `parent`.
    pub name: String,
    pub table: TableStore,
}

impl TableFolder {
    pub(super) fn at(root: &TableStore, path: &str) -> Result<Self> {
        let (parent, name) = match path.split_once('/') {
            Some((parent, name)) => (root.child(parent)?, name),
            None => (root.clone(), path),
        };
        let table = parent.child(name)?;
        Ok(Self { path: path.to_owned(), parent, name: name.to_owned(), table })
    }

    async fn if_table(self) -> Result<Option<Stored>> {
        Ok(delta_log::has_log(&self.table).await?.then(|| Stored::Managed(Box::new(self))))
    }
}

impl From<Stored> for Object {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Managed(folder) => {
                Self::Table(Table { location: folder.table.url().to_string(), is_managed: true })
            }
            Stored::External(location) => Self::Table(Table { location, is_managed: false }),
            Stored::View(view) => Self::View(view),
        }
    }
}

impl Schema {
    pub(super) fn new(catalog: &FolderCatalog, name: &str) -> Result<Self> {
        let root = catalog.root()?;
        let folder =
            if name == DEFAULT_SCHEMA { root.clone() } else { root.child(&format!("{name}.db"))? };
        Ok(Self { name: name.to_owned(), folder, root, catalog: catalog.clone() })
    }

    pub(super) fn name_of(&self, name: &str) -> Name {
        Name { schema: self.name.clone(), name: name.to_owned() }
    }

    /// Returns the path below the catalog's folder of the subfolder `name` of this schema's.
    pub(super) fn path_of(&self, name: &str) -> String {
        if self.name == DEFAULT_SCHEMA {
            name.to_owned()
        } else {
            format!("{}.db/{name}", self.name)
        }
    }

    pub(super) fn entry_file(&self, name: &str) -> Result<EntryFile> {
        EntryFile::new(&self.root, &[&self.name, name])
    }

    /// Reads the entry of `name`, which must be a valid name, in order to change it.
    pub(super) async fn settled(&self, name: &str) -> Result<Slot> {
        renaming::settled(&self.root, &self.name_of(name)).await
    }

    /// Looks up a table or view.
    pub(super) async fn find(&self, name: &str) -> Result<Option<Stored>> {
        if !is_valid_name(name) {
            return self.find_folder(name).await;
        }
        self.stored(name, renaming::current(&self.root, &self.name_of(name)).await?).await
    }

    /// Returns what `name` stands for, given its entry. An entry takes precedence over a folder of
    /// the same name.
    pub(super) async fn stored(&self, name: &str, entry: Option<Entry>) -> Result<Option<Stored>> {
        match entry {
            None => self.find_folder(name).await,
            Some(Entry::Managed { folder }) => {
                TableFolder::at(&self.root, &folder)?.if_table().await
            }
            Some(Entry::Table { location }) => Ok(Some(Stored::External(location))),
            Some(Entry::View(view)) => Ok(Some(Stored::View(view))),
            Some(_) => Ok(None),
        }
    }

    /// Looks up a table by its folder name, ignoring the entries in `_catalog`.
    pub(super) async fn find_folder(&self, name: &str) -> Result<Option<Stored>> {
        if is_valid_name(name)
            && let Some(table) = self.managed(name).await?
        {
            return Ok(Some(table));
        }
        // Build paths only from listed folder names, so that `name` cannot escape the schema's
        // folder.
        for folder in self.folders().await? {
            if same_name(&folder, name)
                && let Some(table) = self.managed(&folder).await?
            {
                return Ok(Some(table));
            }
        }
        let own = self.root_table().await?.filter(|(own, _)| same_name(own, name));
        Ok(own.map(|(_, table)| table))
    }

    /// If the warehouse folder is itself a Delta table, returns it as a table of the default
    /// schema, named after the folder.
    async fn root_table(&self) -> Result<Option<(String, Stored)>> {
        if self.name != DEFAULT_SCHEMA || !delta_log::has_log(&self.root).await? {
            return Ok(None);
        }
        let path = self.root.to_string();
        let folder = path.rsplit(['/', '\\']).next().unwrap_or_default();
        let name = folder.replace(|character: char| !character.is_alphanumeric(), "_");
        Ok(Some((name, Stored::External(self.root.url().to_string()))))
    }

    pub(super) async fn folders(&self) -> Result<Vec<String>> {
        let entries = self.folder.entries().await?.into_iter();
        Ok(entries
            .filter(|entry| entry.is_folder && !entry.name.starts_with('.'))
            .map(|entry| entry.name)
            .collect())
    }

    async fn managed(&self, folder: &str) -> Result<Option<Stored>> {
        // A folder whose name cannot be part of a URL is not a table.
        let Ok(table) = self.folder.child(folder) else { return Ok(None) };
        let path = self.path_of(folder);
        TableFolder { path, parent: self.folder.clone(), name: folder.to_owned(), table }
            .if_table()
            .await
    }

    pub(super) async fn entries(&self) -> Result<Vec<(String, Entry)>> {
        let names = entries::names(&self.root, &[&self.name]).await?;
        let reads = futures::stream::iter(names).map(|name| async move {
            let entry = renaming::current(&self.root, &self.name_of(&name)).await?;
            Ok::<_, Error>(entry.map(|entry| (name, entry)))
        });
        let entries: Vec<_> = reads.buffered(LOOKUPS_IN_FLIGHT).try_collect().await?;
        Ok(entries.into_iter().flatten().collect())
    }

    /// Returns the schema's tables and views, sorted by name.
    pub(super) async fn objects(&self) -> Result<Vec<(String, Stored)>> {
        let entries = self.entries().await?;
        let mut folders = self.folders().await?;
        folders.retain(|folder| !entries.iter().any(|(name, _)| *name == folder.to_lowercase()));
        let named = entries.into_iter().map(|(name, entry)| (name, Some(entry)));
        let all: Vec<_> = named.chain(folders.into_iter().map(|folder| (folder, None))).collect();
        let lookups = futures::stream::iter(all).map(|(name, entry)| async move {
            let found = match entry {
                None => self.managed(&name).await,
                entry => self.stored(&name, entry).await,
            };
            match found {
                // Skip folders that cannot be read, because a local warehouse may hold folders of
                // other users, such as `lost+found`.
                Err(error)
                    if self.folder.is_local()
                        && error.class() == ErrorClass::StorageAccessDenied =>
                {
                    Ok(None)
                }
                found => found.map(|object| Some((name, object?))),
            }
        });
        let found: Vec<_> = lookups.buffered(LOOKUPS_IN_FLIGHT).try_collect().await?;
        let mut objects: Vec<_> = found.into_iter().flatten().collect();
        objects.extend(self.root_table().await?);
        objects.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(objects)
    }
}
