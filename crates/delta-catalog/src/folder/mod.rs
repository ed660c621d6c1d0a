//! A catalog that is stored as a folder layout: the table `t` is `<warehouse>/t`, and `s.t` is
//! `<warehouse>/s.db/t`.

mod clones;
mod dropping;
mod entries;
mod schema;

use std::sync::Arc;

use async_trait::async_trait;
use delta_error::{Error, ErrorClass, Notices, Place, Result, suggestion};
use delta_log::{TableStore, same_name};
use delta_storage::cloud::{Storage, cloud_url};
use percent_encoding::percent_decode_str;

use crate::catalog::Catalog;
use crate::object::{DEFAULT_SCHEMA, Name, Object, ShallowClone, View};
use entries::{Entry, EntryFile};
use schema::Schema;

const MAX_NAME_LENGTH: usize = 128;

const PIPELINE_FOLDER: &str = "_pipeline";

/// A [`Catalog`] stored in a warehouse folder, on a local disk or in a cloud store.
#[derive(Debug)]
pub struct FolderCatalog {
    location: String,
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
        Ok(Self { location, storage: Storage::default(), notices: Notices::default() })
    }

    fn root(&self) -> Result<TableStore> {
        self.storage.folder(&self.location)
    }

    /// Marks the folder of a new external table as [`Entry::Unowned`] if it lies directly in a
    /// schema's folder. Otherwise it would look like a managed table, whose files DROP deletes.
    async fn mark_unowned(&self, table: &TableStore) -> Result<()> {
        for schema in self.schemas().await? {
            let schema = Schema::new(self, &schema)?;
            let below = table.url().as_str().strip_prefix(schema.folder.url().as_str());
            let name = percent_decode_str(below.unwrap_or_default()).decode_utf8_lossy();
            if let Some(name) = name.strip_suffix('/').filter(|name| is_valid_name(name)) {
                schema.entry_file(name)?.create(&Entry::Unowned).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Catalog for FolderCatalog {
    fn for_statement(&self, storage: Storage, notices: Notices) -> Arc<dyn Catalog> {
        Arc::new(Self { location: self.location.clone(), storage, notices })
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        let root = self.root()?;
        let folders = root.entries().await?.into_iter().filter(|entry| entry.is_folder);
        let mut names = vec![DEFAULT_SCHEMA.to_owned()];
        names
            .extend(folders.filter_map(|folder| Some(folder.name.strip_suffix(".db")?.to_owned())));
        names.extend(entries::names(&root, None).await?);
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

    async fn create_schema(&self, name: &str, comment: Option<String>) -> Result<bool> {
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

    async fn drop_schema(&self, schema: &str) -> Result<()> {
        dropping::drop_schema(self, &Schema::new(self, schema)?).await
    }

    async fn list(&self, schema: &str) -> Result<Vec<(String, Object)>> {
        Schema::new(self, schema)?.objects().await
    }

    async fn get(&self, name: &Name) -> Result<Option<Object>> {
        Schema::new(self, &name.schema)?.find(&name.name).await
    }

    async fn not_found(&self, Name { schema, name }: &Name) -> Error {
        let schema = match Schema::new(self, schema) {
            Ok(schema) => schema,
            Err(error) => return error,
        };
        let known = schema.objects().await.unwrap_or_default();
        let advice = suggestion(name, known.iter().map(|(name, _)| name.as_str()));
        let message = format!("there is no table `{name}` in `{}`{advice}", schema.folder);
        Error::new(ErrorClass::TableOrViewNotFound, message).at(Place::Table(name.clone()))
    }

    fn open(&self, location: &str) -> Result<TableStore> {
        self.storage.folder(location)
    }

    async fn reserve_table(&self, name: &Name) -> Result<TableStore> {
        Schema::new(self, &name.schema)?.reserve(&name.name).await
    }

    async fn check_location(&self, name: &Name, table: &TableStore) -> Result<()> {
        let schema = Schema::new(self, &name.schema)?;
        if schema.folder.url().as_str().starts_with(table.url().as_str()) {
            return Err(Error::invalid(format!(
                "the LOCATION `{table}` holds the warehouse. Give the table a folder of its own"
            )));
        }
        schema.new_table_folder(&name.name).await.map(drop)
    }

    async fn register_table(&self, name: &Name, table: &TableStore, is_new: bool) -> Result<bool> {
        let entry = Entry::Table { location: table.url().to_string() };
        let is_added = Schema::new(self, &name.schema)?.add(&name.name, &entry).await?;
        if is_added && is_new {
            self.mark_unowned(table).await?;
        }
        Ok(is_added)
    }

    async fn create_view(&self, name: &Name, view: &View) -> Result<bool> {
        Schema::new(self, &name.schema)?.add(&name.name, &Entry::View(view.clone())).await
    }

    async fn replace_view(&self, name: &Name, view: &View) -> Result<()> {
        let file = Schema::new(self, &name.schema)?.entry_file(&name.name)?;
        file.replace(&Entry::View(view.clone())).await
    }

    async fn drop_object(&self, name: &Name, object: &Object) -> Result<()> {
        dropping::drop_object(self, &Schema::new(self, &name.schema)?, &name.name, object).await
    }

    async fn resume_drop(&self, name: &Name) -> Result<bool> {
        dropping::resume_drop(self, &Schema::new(self, &name.schema)?, &name.name).await
    }

    async fn clones_of(&self, source: &TableStore) -> Result<Vec<ShallowClone>> {
        let clones = clones::of_each(self, std::slice::from_ref(source)).await?;
        Ok(clones.into_iter().flatten().collect())
    }

    async fn note_unnamed_clone(
        &self,
        clone: &TableStore,
        source: &TableStore,
        is_source_named: bool,
    ) -> Result<()> {
        clones::note_unnamed(self, clone, source, is_source_named).await
    }

    fn pipeline_folder(&self) -> Result<TableStore> {
        Ok(self.root()?.child(PIPELINE_FOLDER)?)
    }
}
