//! The [`Catalog`] trait.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use delta_error::{Error, ErrorClass, Notices, Result, suggestion};
use delta_log::TableStore;
use delta_storage::cloud::Storage;

use crate::object::{Name, Object, ShallowClone, View};

/// Maps names to tables and views. Names are case-insensitive.
///
/// Several processes may use a catalog concurrently, so the methods that create an object return
/// false if its name is already taken.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// Returns a handle to this catalog for one statement. `storage` carries the session's
    /// credentials and tracks the statement's progress, and `notices` collects messages for the
    /// user.
    fn for_statement(&self, storage: Storage, notices: Notices) -> Arc<dyn Catalog>;

    /// Returns the names of all schemas, sorted.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn schemas(&self) -> Result<Vec<String>>;

    /// Looks up a schema, and returns its name in the letter case in which it is stored.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn find_schema(&self, name: &str) -> Result<Option<String>>;

    /// Like [`Self::find_schema`], but requires the schema to exist.
    ///
    /// # Errors
    /// If there is no such schema.
    async fn schema(&self, name: &str) -> Result<String> {
        if let Some(schema) = self.find_schema(name).await? {
            return Ok(schema);
        }
        let advice = suggestion(name, self.schemas().await?.iter().map(String::as_str));
        Err(Error::new(ErrorClass::SchemaNotFound, format!("there is no schema `{name}`{advice}"))
            .about(name))
    }

    /// Resolves `schema` and returns the qualified name of an object in it. The object need not
    /// exist.
    ///
    /// # Errors
    /// If there is no such schema.
    async fn name(&self, schema: &str, name: &str) -> Result<Name> {
        Ok(Name { schema: self.schema(schema).await?, name: name.to_owned() })
    }

    /// Creates a schema. Returns false if it exists.
    ///
    /// # Errors
    /// If the name is not allowed, or the catalog cannot be written.
    async fn create_schema(&self, name: &str, comment: Option<String>) -> Result<bool>;

    /// Drops a schema and all of its objects. `schema` must be a name that [`Self::schema`]
    /// returned.
    ///
    /// # Errors
    /// If dropping would delete files that do not belong to the schema's tables, or that another
    /// table needs.
    async fn drop_schema(&self, schema: &str) -> Result<()>;

    /// Returns the objects in a schema, sorted by name. `schema` must be a name that
    /// [`Self::schema`] returned.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn list(&self, schema: &str) -> Result<Vec<(String, Object)>>;

    /// Returns the object of this name, if there is one.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn get(&self, name: &Name) -> Result<Option<Object>>;

    /// Builds the error for a name that [`Self::get`] did not find, suggesting a similar name.
    async fn not_found(&self, name: &Name) -> Error;

    /// Returns the store for the location of an [`Object::External`] table, without reading from
    /// it.
    ///
    /// # Errors
    /// If there are no credentials for the location.
    fn open(&self, location: &str) -> Result<TableStore>;

    /// Returns the folder for a new managed table. The table exists only once its first commit is
    /// written to that folder.
    ///
    /// # Errors
    /// If the name is not allowed, or the folder is in use.
    async fn reserve_table(&self, name: &Name) -> Result<TableStore>;

    /// Checks that [`Self::register_table`] can give this name to a table at this location.
    ///
    /// # Errors
    /// If the name or the location is not allowed.
    async fn check_location(&self, name: &Name, table: &TableStore) -> Result<()>;

    /// Registers a table that has a LOCATION under `name`. `is_new` says whether the current
    /// statement created the table. Returns false if the name is taken.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn register_table(&self, name: &Name, table: &TableStore, is_new: bool) -> Result<bool>;

    /// Stores a new view. Returns false if the name is taken.
    ///
    /// # Errors
    /// If the name is not allowed, or the catalog cannot be written.
    async fn create_view(&self, name: &Name, view: &View) -> Result<bool>;

    /// Replaces the definition of the view `name`.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn replace_view(&self, name: &Name, view: &View) -> Result<()>;

    /// Drops an object that [`Self::get`] returned. For a managed table, also deletes its files.
    ///
    /// # Errors
    /// If another table needs the files that would be deleted.
    async fn drop_object(&self, name: &Name, object: &Object) -> Result<()>;

    /// Deletes the files left by an interrupted DROP of the table `name`. Returns whether there was
    /// such a DROP.
    ///
    /// # Errors
    /// If the files cannot be deleted.
    async fn resume_drop(&self, name: &Name) -> Result<bool>;

    /// Returns the shallow clones in this catalog that use files of `source`. Adds a notice for
    /// each table whose log is corrupt or needs an unsupported feature, since that table may be a
    /// clone too.
    ///
    /// # Errors
    /// If the store fails, so that a clone could be missed.
    async fn clones_of(&self, source: &TableStore) -> Result<Vec<ShallowClone>>;

    /// Records a shallow clone that was created at a path and has no name, so that
    /// [`Self::clones_of`] finds it. `is_source_named` says whether the source was given by name
    /// rather than by path.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn note_unnamed_clone(
        &self,
        clone: &TableStore,
        source: &TableStore,
        is_source_named: bool,
    ) -> Result<()>;

    /// Returns the folder in which pipelines keep their state, without reading from it.
    ///
    /// # Errors
    /// If there are no credentials for the folder.
    fn pipeline_folder(&self) -> Result<TableStore>;
}
