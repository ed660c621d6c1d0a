//! Builds the store of a table, with its credentials and its commit path.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, PoisonError};

use delta_catalog::Name;
use delta_error::{Error, Result};
use delta_log::{CommitPath, TableStore};
use delta_storage::cloud::cloud_url;
use serde_json::json;

use super::UnityCatalog;
use super::objects::check_readable;
use crate::credentials::{self, Subject};
use crate::external::UpdateCatalog;
use crate::managed::{self, ManagedTable, is_catalog_managed};
use crate::rest::Request;
use crate::rest::model::{StagingTable, TableInfo};

impl UnityCatalog {
    /// Opens the table that `info` describes. `name` is spelled as the catalog stores it.
    pub(super) async fn existing_store(&self, name: Name, info: TableInfo) -> Result<TableStore> {
        check_readable(&info, &name)?;
        let api = self.api.clone();
        if is_catalog_managed(&info.properties) {
            self.api.check_delta_api("opening a catalog-managed table")?;
        } else if info.table_type == "EXTERNAL" {
            let store = self.folder(&name, &info.table_id, &info.storage_location).await?;
            if !api.has_delta_api() {
                return Ok(store);
            }
            return Ok(store.with_hook(Arc::new(UpdateCatalog { api, name, id: info.table_id })));
        }
        let loaded = match api.has_delta_api().then(|| api.load_table(&name)) {
            Some(request) => match request.await {
                Err(failure) if failure.is_not_served() => None,
                loaded => Some(loaded?),
            },
            None => None,
        };
        match loaded.filter(|loaded| is_catalog_managed(&loaded.metadata.properties)) {
            Some(loaded) => {
                let metadata = &loaded.metadata;
                let store = self.folder(&name, &metadata.table_uuid, &metadata.location).await?;
                Ok(ManagedTable::existing(&api, name, loaded)?.manage(store))
            }
            // If the log has the feature after all, reading it fails.
            None => self.folder(&name, &info.table_id, &info.storage_location).await,
        }
    }

    /// Returns the folder of an existing table. Its credentials are kept for later statements.
    async fn folder(&self, name: &Name, id: &str, location: &str) -> Result<TableStore> {
        let credentials = {
            let mut kept = self.shared.credentials.lock().unwrap_or_else(PoisonError::into_inner);
            let key = [id, &name.to_string(), location].map(str::to_owned);
            Arc::clone(kept.get_or_insert(key, || {
                let is_created = Arc::new(AtomicBool::new(true));
                let subject = Subject::Table { name: name.clone(), id: id.to_owned(), is_created };
                credentials::of(&self.api, location, subject)
            }))
        };
        self.storage.vended_folder(location, &credentials).await
    }

    /// Has the catalog choose the id and the folder of a new managed table.
    pub(super) async fn staged_store(&self, name: Name) -> Result<TableStore> {
        self.api.check_delta_api("creating a table")?;
        let path = self.api.delta_path(&name.schema, "staging-tables");
        let request = Request::post(path, &json!({"name": name.name})).repeatable();
        let staging: StagingTable = match self.api.send(request).await {
            Err(failure) if failure.is_name_taken() => return Err(managed::taken(&name)),
            staging => staging?,
        };
        let id = staging.table_id.clone();
        let location = staging.location.clone();
        let table = ManagedTable::staged(&self.api, name.clone(), staging);
        let subject = Subject::Table { name, id, is_created: Arc::clone(&table.is_created) };
        let credentials = credentials::of(&self.api, &location, subject);
        Ok(table.manage(self.storage.vended_folder(&location, &credentials).await?))
    }

    /// Returns the folder at the LOCATION of an external table that is not registered yet.
    pub(super) async fn unregistered_store(&self, location: &str) -> Result<TableStore> {
        self.api.check_delta_api("creating a table")?;
        // This refuses a URL with credentials before a message can quote it.
        cloud_url(location)?;
        if location.split('/').any(|folder| folder == "__unitystorage") {
            return Err(Error::invalid(format!(
                "`{location}` is in the storage of Unity Catalog's managed tables. Choose another \
                 LOCATION, or leave it out"
            )));
        }
        let credentials = credentials::of(&self.api, location, Subject::Path);
        self.storage.vended_folder(location, &credentials).await
    }
}
