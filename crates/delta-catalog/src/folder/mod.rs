//! A catalog that is stored as a folder layout: the table `t` is `<warehouse>/t`, and `s.t` is
//! `<warehouse>/s.db/t`.

mod catalogs;
mod clones;
mod dropping;
mod entries;
mod functions;
mod naming;
mod renaming;
mod schema;

use std::sync::Arc;

use async_trait::async_trait;
use delta_error::{Error, ErrorClass, Notices, Result};
use delta_log::{FileLocation, TableStore, same_name};
use delta_storage::cloud::{Storage, cloud_url};
use percent_encoding::percent_decode_str;

use crate::catalog::Catalog;
use crate::object::{
    DEFAULT_SCHEMA, Description, Function, Name, Object, ShallowClone, Table, View,
};
use entries::{Entry, EntryFile};
use schema::Schema;

const MAX_NAME_LENGTH: usize = 128;
const PIPELINE_FOLDER: &str = "_pipeline";

/// The ending of the file in `_catalog` which says that a schema was dropped although its folder is
/// still there.
const DROPPED: &str = ".dropped";

/// A [`Catalog`] stored in a warehouse folder, on a local disk or in a cloud store.
#[derive(Debug, Clone)]
pub struct FolderCatalog {
    /// The path or URL of the warehouse.
    location: String,
    /// The catalog's name in lower case, or `None` for the warehouse itself.
    name: Option<String>,
    storage: Storage,
    notices: Notices,
}

/// Returns whether `name` is valid for a new object, and therefore safe to use as a path segment.
fn is_valid_name(name: &str) -> bool {
    name.chars().all(|character| character.is_alphanumeric() || character == '_')
        && !name.starts_with('_')
        && (1..=MAX_NAME_LENGTH).contains(&name.len())
}

fn check_new_name(name: &str, kind: &str) -> Result<()> {
    if is_valid_name(name) {
        return Ok(());
    }
    Err(Error::new(ErrorClass::InvalidIdentifier, format!(
        "`{name}` cannot name a {kind}: use up to {MAX_NAME_LENGTH} letters, digits and underscores, and do not start with an underscore"
    )).about(name))
}

/// Fails if the warehouse folder is itself a Delta table, in which nothing may be created or
/// dropped.
async fn check_not_a_table(warehouse: &TableStore) -> Result<()> {
    if !delta_log::has_log(warehouse).await? {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "`{warehouse}` is a single table, so nothing can be created or dropped in it. Open the folder above it"
    )))
}

fn dropped_marker(root: &TableStore, schema: &str) -> Result<FileLocation> {
    Ok(root.file(&format!("{}/{}{DROPPED}", entries::FOLDER, schema.to_lowercase()))?)
}

impl FolderCatalog {
    /// Creates the catalog for the warehouse folder at a path or URL. The folder is created on the
    /// first write.
    ///
    /// # Errors
    /// If the location is a file, or a malformed URL.
    pub fn new(location: String) -> Result<Self> {
        if cloud_url(&location)?.is_none() && std::path::Path::new(&location).is_file() {
            return Err(Error::invalid(format!(
                "the warehouse `{location}` is a file, not a folder"
            )));
        }
        Ok(Self { location, name: None, storage: Storage::default(), notices: Notices::default() })
    }

    /// Like [`Catalog::for_statement`], without hiding the type.
    #[must_use]
    pub fn with_session(&self, storage: Storage, notices: Notices) -> Self {
        Self { location: self.location.clone(), name: self.name.clone(), storage, notices }
    }

    /// Returns the folder in which pipelines keep their state, without reading from it.
    ///
    /// # Errors
    /// If there are no credentials for the folder.
    pub fn pipeline_folder(&self) -> Result<TableStore> {
        Ok(self.warehouse()?.child(PIPELINE_FOLDER)?)
    }

    fn warehouse(&self) -> Result<TableStore> {
        self.storage.folder(&self.location)
    }

    fn root(&self) -> Result<TableStore> {
        match &self.name {
            Some(name) => Ok(self.warehouse()?.child(&catalogs::folder_name(name))?),
            None => self.warehouse(),
        }
    }

    /// Returns the shortest name of an object that holds in a new session.
    fn qualified(&self, schema: &str, name: &str) -> String {
        match &self.name {
            Some(catalog) => format!("{catalog}.{schema}.{name}"),
            None if schema == DEFAULT_SCHEMA => name.to_owned(),
            None => format!("{schema}.{name}"),
        }
    }

    /// Returns the folders that entries name as those of managed tables, each with its entry's
    /// schema.
    async fn claimed_folders(&self) -> Result<Vec<(String, String)>> {
        let mut claimed = Vec::new();
        for schema in self.schemas().await? {
            for (_, entry) in Schema::new(self, &schema)?.entries().await? {
                if let Entry::Managed { folder } = entry {
                    claimed.push((schema.clone(), folder));
                }
            }
        }
        Ok(claimed)
    }

    /// Marks the folder of a new external table as [`Entry::Unowned`] if it lies directly in a
    /// schema's folder. Otherwise it would look like a managed table, whose files DROP deletes.
    async fn mark_unowned(&self, table: &TableStore) -> Result<()> {
        for catalog in self.family().await? {
            for schema in catalog.schemas().await? {
                let schema = Schema::new(&catalog, &schema)?;
                let below = table.url().as_str().strip_prefix(schema.folder.url().as_str());
                let name = percent_decode_str(below.unwrap_or_default()).decode_utf8_lossy();
                if let Some(name) = name.strip_suffix('/').filter(|name| is_valid_name(name)) {
                    // An entry for this folder is left from a table that is gone, since this one is new.
                    let stale = Entry::Managed { folder: schema.path_of(name) };
                    let mut slot = schema.entry_file(name)?.slot().await?;
                    if slot.entry().is_none_or(|entry| entry == stale) {
                        slot.swap(Entry::Unowned.into()).await?;
                    }
                }
            }
        }
        Ok(())
    }

    fn description_file(&self, schema: Option<&str>) -> Result<EntryFile> {
        schema.map_or_else(|| self.own_entry(), |schema| EntryFile::new(&self.root()?, &[schema]))
    }
}

#[async_trait]
impl Catalog for FolderCatalog {
    fn for_statement(&self, storage: Storage, notices: Notices) -> Arc<dyn Catalog> {
        Arc::new(self.with_session(storage, notices))
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        let root = self.root()?;
        let (folders, files) = futures::join!(root.entries(), entries::files(&root, &[]));
        let folders = folders?;
        let files = files?;
        let with_entry = files.iter().filter_map(|file| file.strip_suffix(".json"));
        let is_dropped = |name: &str| {
            let name = name.to_lowercase();
            files.contains(&format!("{name}{DROPPED}")) && !files.contains(&format!("{name}.json"))
        };
        let with_folder = folders
            .iter()
            .filter(|entry| entry.is_folder)
            .filter_map(|folder| folder.name.strip_suffix(".db").filter(|name| !is_dropped(name)));
        let all = [DEFAULT_SCHEMA].into_iter().chain(with_folder).chain(with_entry);
        let mut names: Vec<_> = all.map(str::to_owned).collect();
        names.sort_by_cached_key(|name| name.to_lowercase());
        names.dedup_by_key(|name| name.to_lowercase());
        Ok(names)
    }

    async fn find_schema(&self, name: &str) -> Result<Option<String>> {
        if name.eq_ignore_ascii_case(DEFAULT_SCHEMA) {
            return Ok(Some(DEFAULT_SCHEMA.to_owned()));
        }
        Ok(self.schemas().await?.into_iter().find(|known| same_name(known, name)))
    }

    async fn description(&self, schema: Option<&str>) -> Result<Description> {
        Ok(match self.description_file(schema)?.read().await? {
            Some(Entry::Schema(description) | Entry::Catalog(description)) => description,
            _ => Description::default(),
        })
    }

    async fn set_description(&self, schema: Option<&str>, description: &Description) -> Result<()> {
        check_not_a_table(&self.root()?).await?;
        let entry = if schema.is_some() { Entry::Schema } else { Entry::Catalog };
        self.description_file(schema)?.replace(entry(description.clone())).await
    }

    fn schema_location(&self, schema: &str) -> Option<String> {
        Some(Schema::new(self, schema).ok()?.folder.to_string())
    }

    async fn create_schema(&self, name: &str, description: &Description) -> Result<bool> {
        if self.find_schema(name).await?.is_some() {
            return Ok(false);
        }
        check_new_name(name, "schema")?;
        let schema = Schema::new(self, &name.to_lowercase())?;
        schema.check_writable().await?;
        let entry = Entry::Schema(description.clone());
        let is_new = self.description_file(Some(name))?.create(entry).await?;
        schema.folder.create_folder()?;
        Ok(is_new)
    }

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        if schema == DEFAULT_SCHEMA {
            return Err(Error::invalid(format!(
                "the schema `default` is the {} itself, and cannot be dropped",
                if self.name.is_some() { "catalog's folder" } else { "warehouse" }
            )));
        }
        dropping::drop_schema(&Schema::new(self, schema)?).await
    }

    async fn list(&self, schema: &str) -> Result<Vec<(String, Object)>> {
        let objects = Schema::new(self, schema)?.objects().await?;
        Ok(objects.into_iter().map(|(name, stored)| (name, stored.into())).collect())
    }

    async fn get(&self, name: &Name) -> Result<Option<Object>> {
        Ok(Schema::new(self, &name.schema)?.find(&name.name).await?.map(Object::from))
    }

    async fn open(&self, _: &Name, table: &Table) -> Result<TableStore> {
        self.storage.folder(&table.location)
    }

    async fn reserve_table(&self, name: &Name) -> Result<TableStore> {
        Schema::new(self, &name.schema)?.reserve(&name.name).await
    }

    async fn locate_table(&self, name: &Name, location: &str) -> Result<TableStore> {
        let table = self.storage.folder(location)?;
        let schema = Schema::new(self, &name.schema)?;
        if schema.folder.url().as_str().starts_with(table.url().as_str()) {
            return Err(Error::invalid(format!(
                "the LOCATION `{table}` holds the warehouse. Give the table a folder of its own"
            )));
        }
        schema.new_table_folder(&name.name).await.map(|_| table)
    }

    async fn check_new_table(&self, name: &Name, reserved: Option<&TableStore>) -> Result<()> {
        if let Some(catalog) = &self.name
            && self.find_catalog(catalog).await?.is_none()
        {
            let message = format!("another process has dropped the catalog {catalog}");
            return Err(Error::new(ErrorClass::CatalogNotFound, message));
        }
        let schema = Schema::new(self, &self.schema(&name.schema).await?)?;
        match reserved {
            Some(table) if !schema.is_reserved(&name.name, table).await? => Err(Error::new(
                ErrorClass::DeltaConcurrentWrite,
                format!("another process has taken the name {name}. Nothing was written"),
            )),
            _ => Ok(()),
        }
    }

    async fn register_table(&self, name: &Name, table: &TableStore, is_new: bool) -> Result<bool> {
        let entry = Entry::Table { location: table.url().to_string() };
        let is_added = Schema::new(self, &name.schema)?.add(&name.name, entry).await?;
        if is_added && is_new {
            self.mark_unowned(table).await?;
        }
        Ok(is_added)
    }

    async fn rename(&self, from: &Name, to: &Name) -> Result<bool> {
        let source = Schema::new(self, &from.schema)?;
        renaming::rename(&source, &from.name, &Schema::new(self, &to.schema)?, &to.name).await
    }

    async fn create_view(&self, name: &Name, view: &View) -> Result<bool> {
        Schema::new(self, &name.schema)?.add(&name.name, Entry::View(view.clone())).await
    }

    async fn replace_view(&self, name: &Name, view: &View) -> Result<bool> {
        Schema::new(self, &name.schema)?.replace_view(&name.name, view).await
    }

    async fn drop_object(&self, name: &Name, object: &Object) -> Result<()> {
        dropping::drop_object(&Schema::new(self, &name.schema)?, &name.name, object).await
    }

    async fn resume_drop(&self, name: &Name) -> Result<bool> {
        dropping::resume_drop(&Schema::new(self, &name.schema)?, &name.name).await
    }

    async fn functions(&self, schema: &str) -> Result<Vec<String>> {
        Schema::new(self, schema)?.functions().await
    }

    async fn get_function(&self, name: &Name) -> Result<Option<Function>> {
        Schema::new(self, &name.schema)?.function(&name.name).await
    }

    async fn create_function(
        &self,
        name: &Name,
        function: &Function,
        replaces: bool,
    ) -> Result<bool> {
        Schema::new(self, &name.schema)?.create_function(&name.name, function, replaces).await
    }

    async fn drop_function(&self, name: &Name) -> Result<bool> {
        Schema::new(self, &name.schema)?.drop_function(&name.name).await
    }

    fn is_warehouse(&self) -> bool {
        true
    }

    async fn clones_of(&self, source: &TableStore) -> Result<Vec<ShallowClone>> {
        let clones = clones::of_each(self, std::slice::from_ref(source)).await?;
        Ok(clones.into_iter().flatten().collect())
    }
}
