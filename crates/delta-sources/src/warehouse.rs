//! How this crate reaches tables.

use delta_catalog::Catalog;
use delta_error::Result;
use delta_log::{ErrorKind, Snapshot, SnapshotCache, TableStore};

/// The tables that a statement can reach, and among them those that pipelines keep for themselves.
#[derive(Clone, Copy)]
pub struct Warehouse<'a> {
    /// The statement's catalog.
    pub catalog: &'a dyn Catalog,
    /// The engine's cache, so that only new commits are read.
    pub snapshots: &'a SnapshotCache,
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

    /// Returns the folder for the tables of change events of the dataset with this key.
    ///
    /// # Errors
    /// If there are no credentials for the warehouse, or the key cannot name a folder.
    pub fn events_folder(self, key: &str) -> Result<TableStore> {
        Ok(self.catalog.pipeline_folder()?.child("changes")?.child(key)?)
    }

    /// Returns the newest version of the table in a folder, if the folder holds a table.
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
