//! The interface of a catalog.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use delta_error::{Error, ErrorClass, Notices, Result, suggestion};
use delta_log::TableStore;
use delta_storage::cloud::Storage;

use crate::object::{Name, Object, ShallowClone, View};

/// Maps names to tables and views. Names match in any letter case.
///
/// Several processes may use one catalog at the same time, so a method that creates something returns false
/// if the name is taken by then.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// Returns this catalog as one statement uses it: with the session's credentials and the statement's
    /// progress in `storage`, and with `notices` for what the user should know.
    fn for_statement(&self, storage: Storage, notices: Notices) -> Arc<dyn Catalog>;

    /// Returns the names of all schemas, in order.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn schemas(&self) -> Result<Vec<String>>;

    /// Returns the stored spelling of a schema, if there is one of this name.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn find_schema(&self, name: &str) -> Result<Option<String>>;

    /// Returns the stored spelling of a schema.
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

    /// Returns the full name of an object, which need not exist.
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

    /// Drops a schema, given by its stored spelling, with all of its objects.
    ///
    /// # Errors
    /// If that would delete files which are not the schema's own, or which another table needs.
    async fn drop_schema(&self, schema: &str) -> Result<()>;

    /// Returns the objects of a schema, given by its stored spelling, in the order of their names.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn list(&self, schema: &str) -> Result<Vec<(String, Object)>>;

    /// Returns the object of this name, if there is one.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn get(&self, name: &Name) -> Result<Option<Object>>;

    /// Makes the error for a name that [`Self::get`] has not found. It proposes a similar name.
    async fn not_found(&self, name: &Name) -> Error;

    /// Returns the files of an [`Object::External`]. Nothing is read.
    ///
    /// # Errors
    /// If there are no credentials for the location.
    fn open(&self, location: &str) -> Result<TableStore>;

    /// Returns the folder for a new managed table. The table exists once its first commit is there.
    ///
    /// # Errors
    /// If the name is not allowed, or the folder is in use.
    async fn reserve_table(&self, name: &Name) -> Result<TableStore>;

    /// Checks that [`Self::register_table`] can give this name to a table at this location.
    ///
    /// # Errors
    /// If the name or the location is not allowed.
    async fn check_location(&self, name: &Name, table: &TableStore) -> Result<()>;

    /// Names a table that has a LOCATION. `is_new` says that the statement has just created the table.
    /// Returns false if the name is taken.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn register_table(&self, name: &Name, table: &TableStore, is_new: bool) -> Result<bool>;

    /// Stores a new view. Returns false if the name is taken.
    ///
    /// # Errors
    /// If the name is not allowed, or the catalog cannot be written.
    async fn create_view(&self, name: &Name, view: &View) -> Result<bool>;

    /// Stores a view in place of the one of this name.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn replace_view(&self, name: &Name, view: &View) -> Result<()>;

    /// Drops an object that [`Self::get`] has returned, and deletes the files of a managed table.
    ///
    /// # Errors
    /// If another table needs those files.
    async fn drop_object(&self, name: &Name, object: &Object) -> Result<()>;

    /// Deletes the files that an interrupted DROP of this table has left. Returns whether there were any.
    ///
    /// # Errors
    /// If they cannot be deleted.
    async fn resume_drop(&self, name: &Name) -> Result<bool>;

    /// Returns the catalog's tables that use files of `source`. A notice names each table whose log is
    /// damaged or needs an unknown feature, since that table may be a clone too.
    ///
    /// # Errors
    /// If the store fails, so that a clone could be missed.
    async fn clones_of(&self, source: &TableStore) -> Result<Vec<ShallowClone>>;

    /// Records a clone that has a path and no name, so that [`Self::clones_of`] finds it.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn note_unnamed_clone(
        &self,
        clone: &TableStore,
        source: &TableStore,
        is_source_named: bool,
    ) -> Result<()>;

    /// Returns the folder in which pipelines keep their state. Nothing is read.
    ///
    /// # Errors
    /// If there are no credentials for it.
    fn pipeline_folder(&self) -> Result<TableStore>;
}
