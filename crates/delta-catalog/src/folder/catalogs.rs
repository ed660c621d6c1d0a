//! The further catalogs of a warehouse. The catalog `c` is the folder `<warehouse>/c.catalog`, which
//! is laid out like a warehouse. It exists while `_catalog/_catalogs/c.json` does.

use delta_error::{Error, Result};

use super::entries::{self, Entry, EntryFile};
use super::{FolderCatalog, check_new_name, check_not_a_table, dropping, is_valid_name};
use crate::object::{DEFAULT_CATALOG, Description};

const CATALOGS: &str = "_catalogs";
const ENDING: &str = ".catalog";

pub(super) fn folder_name(catalog: &str) -> String {
    format!("{catalog}{ENDING}")
}

impl FolderCatalog {
    /// Returns the catalog `name` of the same warehouse, which need not exist.
    fn sibling(&self, name: &str) -> Self {
        let name = Some(name.to_lowercase()).filter(|name| name != DEFAULT_CATALOG);
        Self { name, ..self.clone() }
    }

    /// Returns the file with this catalog's comment.
    pub(super) fn own_entry(&self) -> Result<EntryFile> {
        let name = self.name.as_deref().unwrap_or(DEFAULT_CATALOG);
        EntryFile::new(&self.warehouse()?, &[CATALOGS, name])
    }

    /// Returns this catalog and then the others of its warehouse.
    pub(super) async fn family(&self) -> Result<Vec<Self>> {
        let others = self.catalogs().await?.into_iter().map(|name| self.sibling(&name));
        Ok([self.clone()]
            .into_iter()
            .chain(others.filter(|other| other.name != self.name))
            .collect())
    }

    /// Returns the names of the warehouse's catalogs, sorted. [`DEFAULT_CATALOG`] is among them.
    ///
    /// # Errors
    /// If the warehouse cannot be read.
    pub async fn catalogs(&self) -> Result<Vec<String>> {
        let mut names = entries::names(&self.warehouse()?, &[CATALOGS]).await?;
        names.push(DEFAULT_CATALOG.to_owned());
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// Returns the warehouse's catalog of this name, if there is one.
    ///
    /// # Errors
    /// If the warehouse cannot be read.
    pub async fn find_catalog(&self, name: &str) -> Result<Option<Self>> {
        let catalog = self.sibling(name);
        let exists = catalog.name.is_none()
            || (is_valid_name(name) && catalog.own_entry()?.read().await?.is_some());
        Ok(exists.then_some(catalog))
    }

    /// If this warehouse's folder is in truth a catalog of the folder above it, returns that
    /// warehouse and the catalog's name.
    ///
    /// # Errors
    /// If the folder above cannot be read.
    pub async fn parent(&self) -> Result<Option<(Self, String)>> {
        let folder = self.warehouse()?.to_string();
        let Some((above, name)) = folder
            .trim_end_matches(['/', '\\'])
            .strip_suffix(ENDING)
            .and_then(|folder| folder.rsplit_once(['/', '\\']))
        else {
            return Ok(None);
        };
        let parent = Self { location: format!("{above}/"), ..self.clone() };
        let name = parent.find_catalog(name).await?.and_then(|catalog| catalog.name);
        Ok(name.map(|name| (parent, name)))
    }

    /// Creates a catalog in the warehouse. Returns false if it exists.
    ///
    /// # Errors
    /// If the name is not allowed, or the warehouse cannot be written.
    pub async fn create_catalog(&self, name: &str, description: Description) -> Result<bool> {
        if self.find_catalog(name).await?.is_some() {
            return Ok(false);
        }
        check_new_name(name, "catalog")?;
        let warehouse = self.warehouse()?;
        check_not_a_table(&warehouse).await?;
        self.storage.check_writable(&warehouse).await?;
        let catalog = self.sibling(name);
        let root = catalog.root()?;
        check_not_a_table(&root).await?;
        root.create_folder()?;
        catalog.own_entry()?.create(Entry::Catalog(description)).await
    }

    /// Drops this catalog and all that it holds.
    ///
    /// # Errors
    /// If it is the warehouse itself, or dropping would delete files that do not belong to its
    /// tables or that another table needs.
    pub async fn drop_catalog(&self) -> Result<()> {
        let Some(name) = &self.name else {
            return Err(Error::invalid(format!(
                "the catalog `{DEFAULT_CATALOG}` is the warehouse itself, and cannot be dropped"
            )));
        };
        dropping::drop_all_schemas(self).await?;
        delta_log::delete_folder(&self.warehouse()?, &folder_name(name)).await?;
        self.own_entry()?.delete().await
    }
}
