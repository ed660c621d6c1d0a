//! Access to the catalog's tables and to the internal tables of pipelines.

use datafusion::execution::SessionState;
use delta_catalog::FolderCatalog;
use delta_error::Result;
use delta_log::{ErrorKind, Snapshot, SnapshotCache, TableStore};

/// A statement's access to the tables in the catalog, and to the internal tables in which pipelines
/// keep their state.
#[derive(Clone, Copy)]
pub struct Warehouse<'a> {
    /// The catalog that is the warehouse itself, which holds all datasets.
    pub catalog: &'a FolderCatalog,
    /// The engine's snapshot cache, which avoids rereading commits.
    pub snapshots: &'a SnapshotCache,
    /// DataFusion's state, with which casts are planned.
    pub state: &'a SessionState,
    /// The session's time zone.
    pub time_zone: &'a str,
}

impl Warehouse<'_> {
    /// Returns the folder of the table to which pipelines log their runs.
    ///
    /// # Errors
    /// If there are no credentials for the warehouse.
    pub fn event_log(self) -> Result<TableStore> {
        Ok(self.catalog.pipeline_folder()?.child("events")?)
    }

    /// Returns the folder that holds the tables of change events for the dataset `key`, which is
    /// `schema.name` in lower case.
    ///
    /// # Errors
    /// If there are no credentials for the warehouse, or the key cannot name a folder.
    pub fn events_folder(self, key: &str) -> Result<TableStore> {
        Ok(self.catalog.pipeline_folder()?.child("changes")?.child(key)?)
    }

    /// Returns the latest snapshot of `table`, or `None` if the folder holds no table.
    ///
    /// # Errors
    /// If the table's log cannot be read.
    pub async fn find_table(self, table: &TableStore) -> Result<Option<Snapshot>> {
        match self.snapshots.latest(table).await {
            Err(error) if error.kind() == ErrorKind::NotATable => Ok(None),
            snapshot => Ok(Some(snapshot?)),
        }
    }
}
