//! [`UnityCatalog`], the implementation of the `Catalog` trait.

mod builder;
mod lookup;
mod objects;
mod stores;

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use delta_catalog::{Catalog, Description, Name, Object, Table};
use delta_error::{Error, Notices, Result};
use delta_log::TableStore;
use delta_storage::cloud::{Storage, VendedCredentials};
use lru::LruCache;
use reqwest::Method;
use serde_json::json;

pub use builder::UnityBuilder;

use crate::external;
use crate::rest::model::{Namespace, TableInfo};
use crate::rest::{Api, Request, new_name};

/// For how many tables the credentials are kept, and for how many schemas the stored name.
const MAX_REMEMBERED: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// One catalog of a Unity Catalog server. Clones share their connections and credentials.
#[derive(Debug, Clone)]
pub struct UnityCatalog {
    api: Api,
    storage: Storage,
    shared: Arc<Shared>,
    /// The table that [`Catalog::get`] found last, which is usually opened next.
    found: Arc<Mutex<Option<(Name, TableInfo)>>>,
}

#[derive(Debug)]
struct Shared {
    /// The credentials of each table, by its id, name and location.
    credentials: Mutex<LruCache<[String; 3], Arc<VendedCredentials>>>,
    /// The stored name of each schema that has been found, by its name as it was written.
    schemas: Mutex<LruCache<String, String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl UnityCatalog {
    /// Returns a builder for the catalog called `catalog` on the server at `url`, such as
    /// `https://unity.example.com`.
    pub fn builder(url: impl Into<String>, catalog: impl Into<String>) -> UnityBuilder {
        UnityBuilder::new(url.into(), catalog.into())
    }

    fn new(api: Api, storage: Storage) -> Self {
        let shared = Shared {
            credentials: Mutex::new(LruCache::new(MAX_REMEMBERED)),
            schemas: Mutex::new(LruCache::new(MAX_REMEMBERED)),
        };
        Self { api, storage, shared: Arc::new(shared), found: Arc::default() }
    }

    /// Returns the stored name and the description of a table or view that must exist.
    async fn info(&self, name: &Name) -> Result<(Name, TableInfo)> {
        let found = lock(&self.found).take_if(|(asked, _)| asked == name);
        let info = match found {
            Some((_, info)) => Some(info),
            None => lookup::table(&self.api, name).await?,
        };
        match info {
            Some(info) => Ok((Name { schema: name.schema.clone(), name: info.name.clone() }, info)),
            None => Err(self.not_found(name).await),
        }
    }
}

/// Returns the name under which a new table is stored.
fn stored_name(name: &Name) -> Result<Name> {
    Ok(Name { schema: name.schema.clone(), name: new_name(&name.name)? })
}

#[async_trait]
impl Catalog for UnityCatalog {
    fn for_statement(&self, storage: Storage, _: Notices) -> Arc<dyn Catalog> {
        let api = self.api.with_progress(storage.progress());
        Arc::new(Self { api, storage, shared: Arc::clone(&self.shared), found: Arc::default() })
    }

    async fn schemas(&self) -> Result<Vec<String>> {
        lookup::schemas(&self.api).await
    }

    async fn find_schema(&self, name: &str) -> Result<Option<String>> {
        let found = lookup::schema(&self.api, name).await?;
        match &found {
            Some(stored) => lock(&self.shared.schemas).put(name.to_owned(), stored.clone()),
            None => lock(&self.shared.schemas).pop(name),
        };
        Ok(found)
    }

    /// Does not ask for a schema that has been found before. If it has been dropped since, the
    /// request for the object fails.
    async fn name(&self, schema: &str, name: &str) -> Result<Name> {
        let known = lock(&self.shared.schemas).get(schema).cloned();
        let schema = match known {
            Some(stored) => stored,
            None => self.schema(schema).await?,
        };
        Ok(Name { schema, name: name.to_owned() })
    }

    async fn description(&self, schema: Option<&str>) -> Result<Description> {
        let Namespace { comment, properties, name: _ } =
            self.api.send(Request::get(self.api.general_path(schema))).await?;
        Ok(Description { comment: comment.filter(|comment| !comment.is_empty()), properties })
    }

    async fn set_description(&self, schema: Option<&str>, description: &Description) -> Result<()> {
        let Description { comment, properties } = description;
        let body = json!({"comment": comment.as_deref().unwrap_or(""), "properties": properties});
        let request = Request::new(Method::PATCH, self.api.general_path(schema)).with_body(&body);
        let stored: Namespace = self.api.send(request.repeatable()).await?;
        // The open-source server takes an empty map to mean that nothing changes.
        match stored.properties.keys().find(|key| !properties.contains_key(*key)) {
            Some(key) => Err(Error::invalid(format!(
                "Unity Catalog has kept the property `{key}`. Set it to an empty value instead"
            ))),
            None => Ok(()),
        }
    }

    async fn create_schema(&self, name: &str, description: &Description) -> Result<bool> {
        let body = json!({
            "name": new_name(name)?,
            "catalog_name": &*self.api.catalog,
            "comment": description.comment,
            "properties": description.properties,
        });
        if self.find_schema(name).await?.is_some() {
            return Ok(false);
        }
        match self.api.run(Request::post("schemas".to_owned(), &body)).await {
            Ok(()) => Ok(true),
            Err(failure) if failure.is_name_taken() && !failure.is_in_doubt => Ok(false),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Drops the tables and views one by one. Forcing the server to drop the schema would also
    /// destroy its volumes, models and functions, which the user cannot see from here.
    async fn drop_schema(&self, schema: &str) -> Result<()> {
        for (name, _) in self.list(schema).await? {
            let name = Name { schema: schema.to_owned(), name };
            self.api.delete(self.api.general_table_path(&name)).await?;
        }
        lock(&self.shared.schemas).clear();
        self.api.delete(self.api.general_path(Some(schema))).await
    }

    async fn list(&self, schema: &str) -> Result<Vec<(String, Object)>> {
        let mut tables: Vec<TableInfo> = self.api.list(lookup::listing(schema)).await?;
        tables.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        let object = |info: &TableInfo| objects::object(info, &self.api.catalog, schema);
        Ok(tables.iter().map(|info| (info.name.clone(), object(info))).collect())
    }

    async fn get(&self, name: &Name) -> Result<Option<Object>> {
        let info = lookup::table(&self.api, name).await?;
        let object =
            info.as_ref().map(|info| objects::object(info, &self.api.catalog, &name.schema));
        *lock(&self.found) = info.map(|info| (name.clone(), info));
        Ok(object)
    }

    async fn open(&self, name: &Name, _: &Table) -> Result<TableStore> {
        let (name, info) = self.info(name).await?;
        self.existing_store(name, info).await
    }

    /// The store itself carries what the catalog demands of the first commit.
    async fn reserve_table(&self, name: &Name) -> Result<TableStore> {
        self.staged_store(stored_name(name)?).await
    }

    async fn locate_table(&self, name: &Name, location: &str) -> Result<TableStore> {
        stored_name(name)?;
        self.unregistered_store(location).await
    }

    async fn register_table(&self, name: &Name, table: &TableStore, _: bool) -> Result<bool> {
        external::register(&self.api, &stored_name(name)?, table).await
    }

    async fn rename(&self, from: &Name, to: &Name) -> Result<bool> {
        self.api.check_delta_api("RENAME")?;
        let to = stored_name(to)?;
        let (from, info) = self.info(from).await?;
        if from.schema != to.schema {
            return Err(Error::unsupported("moving a table to another schema of Unity Catalog")
                .with_advice("Copy it with CREATE TABLE AS"));
        }
        if lookup::table(&self.api, &to).await?.is_some_and(|other| other.name != info.name) {
            return Ok(false);
        }
        let path = format!("{}/rename", self.api.delta_table_path(&from));
        match self.api.run(Request::post(path, &json!({"new-name": to.name}))).await {
            Ok(()) => Ok(true),
            Err(failure) if failure.is_name_taken() && !failure.is_in_doubt => Ok(false),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Only the name is dropped. Deleting a managed table's files is the server's job.
    async fn drop_object(&self, name: &Name, _: &Object) -> Result<()> {
        let (name, _) = self.info(name).await?;
        self.api.delete(self.api.general_table_path(&name)).await
    }
}
