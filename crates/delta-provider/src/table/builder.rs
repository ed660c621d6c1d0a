//! Resolves a table's location to an object store, and opens the requested version.

use std::path::PathBuf;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::error::DataFusionError;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnv;
use delta_log::{CommitPath, Committer, LogSource, PostCommitHook, Snapshot, TableStore};
use object_store::ObjectStore;
use url::Url;

use super::DeltaTable;
use crate::error::{Error, Result};

/// Options for opening a table. Made by [`DeltaTable::builder`].
///
/// ```no_run
/// # use std::sync::Arc;
/// # use delta_provider::DeltaTable;
/// # async fn example(store: Arc<dyn object_store::ObjectStore>) -> delta_provider::Result<()> {
/// let table = DeltaTable::builder("s3://bucket/orders").with_store(store).with_version(5).open().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct DeltaTableBuilder {
    location: String,
    store: Option<Arc<dyn ObjectStore>>,
    runtime: Option<Arc<RuntimeEnv>>,
    log: Option<(Arc<dyn LogSource>, Arc<dyn Committer>)>,
    hooks: Vec<Arc<dyn PostCommitHook>>,
    version: Option<u64>,
    timestamp: Option<DateTime<Utc>>,
}

impl DeltaTableBuilder {
    pub(crate) fn new(location: String) -> Self {
        Self {
            location,
            store: None,
            runtime: None,
            log: None,
            hooks: Vec::new(),
            version: None,
            timestamp: None,
        }
    }

    /// Reads through this store. The location's path is the table's prefix in it.
    pub fn with_store(mut self, store: Arc<dyn ObjectStore>) -> Self {
        self.store = Some(store);
        self
    }

    /// Uses the object stores that are registered in `runtime`. They serve files that the log names
    /// in other buckets, and the table itself unless [`Self::with_store`] is set.
    pub fn with_runtime(mut self, runtime: Arc<RuntimeEnv>) -> Self {
        self.runtime = Some(runtime);
        self
    }

    /// Finds and makes commits through a catalog, in place of listing `_delta_log` and creating
    /// files there.
    pub fn with_log(mut self, source: Arc<dyn LogSource>, committer: Arc<dyn Committer>) -> Self {
        self.log = Some((source, committer));
        self
    }

    /// Adds a hook to run after each commit, following the built-in checkpoint and UniForm hooks.
    pub fn with_hook(mut self, hook: Arc<dyn PostCommitHook>) -> Self {
        self.hooks.push(hook);
        self
    }

    /// Opens the table as of a version.
    pub fn with_version(mut self, version: u64) -> Self {
        self.version = Some(version);
        self
    }

    /// Opens the table as of the last commit at or before a time.
    pub fn with_timestamp(mut self, timestamp: DateTime<Utc>) -> Self {
        self.timestamp = Some(timestamp);
        self
    }

    /// Reads the log and returns the table.
    ///
    /// # Errors
    ///
    /// Fails if the location has no readable Delta table, the version or timestamp is out of range,
    /// or both a version and a timestamp are set.
    pub async fn open(self) -> Result<DeltaTable> {
        let table = self.table_store()?;
        Ok(match (self.version, self.timestamp) {
            (None, None) => DeltaTable::following(Snapshot::latest(&table).await?),
            (Some(version), None) => {
                DeltaTable::historic(Snapshot::at_version(&table, version).await?)
            }
            (None, Some(time)) => DeltaTable::historic(Snapshot::at_time(&table, time).await?),
            (Some(_), Some(_)) => {
                return Err(Error::InvalidInput(
                    "give a version or a timestamp, not both".to_owned(),
                ));
            }
        })
    }

    /// Resolves the location to a [`TableStore`] without reading anything. The table need not
    /// exist.
    ///
    /// # Errors
    ///
    /// Fails if the location is not a valid path or URL, or no object store is available for it.
    pub fn table_store(&self) -> Result<TableStore> {
        let location = &self.location;
        let invalid =
            |problem: &str| Error::InvalidInput(format!("the location `{location}` {problem}"));
        // `dbfs:/t` is a URL too, but a scheme of one letter is a Windows drive.
        let is_url = location.contains("://")
            || Url::parse(location)
                .is_ok_and(|url| url.scheme().len() > 1 && !url.cannot_be_a_base());
        let url = is_url.then(|| Url::parse(location)).transpose();
        let url = url.map_err(|error| invalid(&format!("is not a URL ({error})")))?;
        let registry =
            self.runtime.as_ref().map(|runtime| Arc::clone(&runtime.object_store_registry));

        let mut table = match (url, &self.store) {
            (Some(url), Some(store)) => TableStore::new(Arc::clone(store), url)?,
            (None, Some(store)) => {
                let mut url =
                    Url::parse("store:///").map_err(|error| invalid(&error.to_string()))?;
                url.set_path(&location.replace('%', "%25"));
                TableStore::new(Arc::clone(store), url)?
            }
            (None, None) => TableStore::local(PathBuf::from(location))?,
            (Some(url), None) if url.scheme() == "file" => {
                TableStore::local(url.to_file_path().map_err(|()| invalid("is not a local path"))?)?
            }
            (Some(url), None) => {
                let store = registry.as_deref().map(|registry| registered(registry, &url));
                let store = store
                    .transpose()?
                    .flatten()
                    .ok_or_else(|| invalid("needs an object store, and none is set up for it"))?;
                TableStore::new(store, url)?
            }
        };
        if let Some((source, committer)) = self.log.clone() {
            table = table.with_log(source, committer);
        }
        let table = self.hooks.iter().cloned().fold(table, TableStore::with_hook);
        Ok(match registry {
            Some(registry) => table.with_other_stores(move |url| Ok(registered(&*registry, url)?)),
            None => table,
        })
    }
}

/// Returns the store for a URL, or `None` if the registry has none. A registry that builds clients
/// on demand may also fail, as for missing credentials.
fn registered(
    registry: &dyn ObjectStoreRegistry,
    url: &Url,
) -> Result<Option<Arc<dyn ObjectStore>>, DataFusionError> {
    match registry.get_store(url) {
        // This is how DataFusion's own registry reports an unknown store.
        Err(DataFusionError::Internal(_)) => Ok(None),
        found => found.map(Some),
    }
}
