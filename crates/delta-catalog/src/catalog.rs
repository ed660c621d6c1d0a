//! The [`Catalog`] trait.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use delta_error::{Error, ErrorClass, Notices, Place, Result, suggestion};
use delta_log::TableStore;
use delta_storage::cloud::Storage;

use crate::object::{Description, Function, Name, Object, ShallowClone, Table, View};

/// Maps names to tables, views and functions. Names are case-insensitive.
///
/// Several processes may use a catalog concurrently, so the methods that create an object return
/// false if its name is already taken. A parameter called `schema` must be a name that
/// [`Self::schema`] returned.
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

    /// Returns the comment and properties of a schema, or of the catalog itself for `None`.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn description(&self, schema: Option<&str>) -> Result<Description>;

    /// Replaces the comment and properties of a schema, or of the catalog itself for `None`.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn set_description(&self, schema: Option<&str>, description: &Description) -> Result<()>;

    /// Returns the folder of a schema's managed tables, if the catalog tells.
    fn schema_location(&self, _schema: &str) -> Option<String> {
        None
    }

    /// Creates a schema. Returns false if it exists.
    ///
    /// # Errors
    /// If the name is not allowed, or the catalog cannot be written.
    async fn create_schema(&self, name: &str, description: &Description) -> Result<bool>;

    /// Drops a schema and all of its objects.
    ///
    /// # Errors
    /// If dropping would delete files that do not belong to the schema's tables, or that another
    /// table needs.
    async fn drop_schema(&self, schema: &str) -> Result<()>;

    /// Returns the tables and views in a schema, sorted by name.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn list(&self, schema: &str) -> Result<Vec<(String, Object)>>;

    /// Returns the table or view of this name, if there is one.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn get(&self, name: &Name) -> Result<Option<Object>>;

    /// Builds the error for a name that [`Self::get`] did not find, suggesting a similar name.
    async fn not_found(&self, Name { schema, name }: &Name) -> Error {
        let known = self.list(schema).await.unwrap_or_default();
        let advice = suggestion(name, known.iter().map(|(name, _)| name.as_str()));
        let place = self.schema_location(schema).unwrap_or_else(|| schema.clone());
        let message = format!("there is no table `{name}` in `{place}`{advice}");
        Error::new(ErrorClass::TableOrViewNotFound, message).at(Place::Table(name.clone()))
    }

    /// Returns the store of the table `name`, with the credentials and the commit path that go
    /// with it. `table` is what [`Self::get`] or [`Self::list`] returned.
    ///
    /// # Errors
    /// If there are no credentials for the table, or it is not a Delta table.
    async fn open(&self, name: &Name, table: &Table) -> Result<TableStore>;

    /// Returns the store for a new managed table. The table exists only once its first commit is
    /// written there.
    ///
    /// # Errors
    /// If the name is not allowed, or the folder is in use.
    async fn reserve_table(&self, name: &Name) -> Result<TableStore>;

    /// Returns the store for the LOCATION of a new external table, after checking that
    /// [`Self::register_table`] can give it this name.
    ///
    /// # Errors
    /// If the name or the location is not allowed.
    async fn locate_table(&self, name: &Name, location: &str) -> Result<TableStore>;

    /// Checks, just before a new table's first commit, that it can still get its name. `reserved` is
    /// what [`Self::reserve_table`] returned, if the table is managed.
    ///
    /// # Errors
    /// If the name was taken meanwhile, or its schema or catalog dropped.
    async fn check_new_table(&self, _name: &Name, _reserved: Option<&TableStore>) -> Result<()> {
        Ok(())
    }

    /// Registers a table that has a LOCATION under `name`. `is_new` says whether the current
    /// statement created the table. Returns false if the name is taken.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn register_table(&self, name: &Name, table: &TableStore, is_new: bool) -> Result<bool>;

    /// Gives a table or view a new name, atomically and without moving its files. Returns false if
    /// the new name is taken.
    ///
    /// # Errors
    /// If there is no such object, the new name is not allowed, or the catalog cannot be written.
    async fn rename(&self, _from: &Name, _to: &Name) -> Result<bool> {
        Err(Error::unsupported("RENAME in this catalog"))
    }

    /// Stores a new view. Returns false if the name is taken.
    ///
    /// # Errors
    /// If the name is not allowed, or the catalog cannot be written.
    async fn create_view(&self, _name: &Name, _view: &View) -> Result<bool> {
        Err(cannot_store("view"))
    }

    /// Replaces the definition of the view `name`. Returns false if the name is not a view's.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn replace_view(&self, _name: &Name, _view: &View) -> Result<bool> {
        Err(cannot_store("view"))
    }

    /// Drops an object that [`Self::get`] returned. A managed table's files go with it.
    ///
    /// # Errors
    /// If another table needs the files that would be deleted.
    async fn drop_object(&self, name: &Name, object: &Object) -> Result<()>;

    /// Deletes the files left by an interrupted DROP of the table `name`. Returns whether there was
    /// such a DROP.
    ///
    /// # Errors
    /// If the files cannot be deleted.
    async fn resume_drop(&self, _name: &Name) -> Result<bool> {
        Ok(false)
    }

    /// Returns the names of the SQL functions in a schema, sorted.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn functions(&self, _schema: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Returns the SQL function of this name, if there is one.
    ///
    /// # Errors
    /// If the catalog cannot be read.
    async fn get_function(&self, _name: &Name) -> Result<Option<Function>> {
        Ok(None)
    }

    /// Stores a SQL function. Returns false if the name is taken and `replaces` is false.
    ///
    /// # Errors
    /// If the name is not allowed, or the catalog cannot be written.
    async fn create_function(
        &self,
        _name: &Name,
        _function: &Function,
        _replaces: bool,
    ) -> Result<bool> {
        Err(cannot_store("function"))
    }

    /// Drops a SQL function. Returns false if there is none of this name.
    ///
    /// # Errors
    /// If the catalog cannot be written.
    async fn drop_function(&self, _name: &Name) -> Result<bool> {
        Ok(false)
    }

    /// Returns whether the catalog is a warehouse's folder. Only such a catalog deletes files on
    /// DROP, and keeps those that shallow clones need.
    fn is_warehouse(&self) -> bool {
        false
    }

    /// Returns the shallow clones known to this catalog that use files of `source`. Adds a notice
    /// for each table whose log is corrupt or needs an unsupported feature, since that table may be
    /// a clone too.
    ///
    /// # Errors
    /// If the store fails, so that a clone could be missed.
    async fn clones_of(&self, _source: &TableStore) -> Result<Vec<ShallowClone>> {
        Ok(Vec::new())
    }
}

fn cannot_store(kind: &str) -> Error {
    Error::unsupported(format!("storing a {kind} in this catalog"))
        .with_advice("Make it TEMPORARY, or store it in the warehouse")
}
