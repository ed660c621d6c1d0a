//! Works out from table logs which tables each pipeline table in a warehouse was derived from.

use std::collections::{BTreeSet, HashSet};

use delta_catalog::{Catalog, Name, Object};
use delta_error::{ErrorKind, Result};
use delta_log::{Snapshot, TableStore};

use crate::fingerprint::fingerprinted_tables;
use crate::stored::{FORMAT, INPUTS};
use crate::warehouse::Warehouse;

/// The tables that pipelines write in a warehouse, and the source tables of each.
pub struct Lineage {
    tables: Vec<Table>,
    /// The `schema.name` keys of the tables whose logs cannot be read. Any of them may be a
    /// pipeline table that is missing from the lineage.
    pub unreadable: Vec<String>,
}

struct Table {
    /// The dataset's `schema.name` in lower case. A table of change events has the key of its AUTO
    /// CDC target.
    key: String,
    is_events: bool,
    snapshot: Snapshot,
    /// The ids of the tables from which this table was derived.
    sources: Vec<String>,
}

/// Returns the Delta tables directly inside `folder`.
pub(crate) async fn tables_in(folder: &TableStore) -> Result<Vec<TableStore>> {
    let mut tables = Vec::new();
    for entry in folder.entries().await? {
        let table = folder.child(&entry.name)?;
        if entry.is_folder && !entry.name.starts_with('.') && delta_log::has_log(&table).await? {
            tables.push(table);
        }
    }
    Ok(tables)
}

impl Lineage {
    /// Builds the lineage by reading the log of every table in the catalog. Tables whose logs
    /// cannot be read are listed in [`Self::unreadable`].
    ///
    /// # Errors
    /// If the catalog cannot be listed, or the statement is cancelled.
    pub async fn of_warehouse(warehouse: Warehouse<'_>) -> Result<Self> {
        let catalog = warehouse.catalog;
        let mut lineage = Self { tables: Vec::new(), unreadable: Vec::new() };
        for schema in catalog.schemas().await? {
            for (name, object) in catalog.list(&schema).await? {
                let Object::Table(table) = object else { continue };
                let name = Name { schema: schema.clone(), name };
                let table = catalog.open(&name, &table).await;
                let key = name.to_string().to_lowercase();
                match async { lineage.add(warehouse, &key, &table?).await }.await {
                    Err(error) if error.is_cancellation() => return Err(error),
                    Err(error)
                        if error.kind() != ErrorKind::Table(delta_log::ErrorKind::NotATable) =>
                    {
                        lineage.unreadable.push(key);
                    }
                    _ => {}
                }
            }
        }
        Ok(lineage)
    }

    async fn add(&mut self, warehouse: Warehouse<'_>, key: &str, table: &TableStore) -> Result<()> {
        let mut snapshots = vec![warehouse.snapshots.latest(table).await?];
        if snapshots[0].metadata().properties.get(FORMAT).is_none() {
            return Ok(());
        }
        for events in tables_in(&warehouse.events_folder(key)?).await? {
            snapshots.push(warehouse.snapshots.latest(&events).await?);
        }
        for (position, snapshot) in snapshots.into_iter().enumerate() {
            let inputs = snapshot.metadata().properties.get(INPUTS).unwrap_or_default();
            let mut sources = fingerprinted_tables(inputs);
            sources.extend(snapshot.source_positions().await?.into_iter().map(|(id, _)| id));
            let is_events = position > 0;
            self.tables.push(Table { key: key.to_owned(), is_events, snapshot, sources });
        }
        Ok(())
    }

    /// Returns the `schema.name` key of the dataset stored in `table`, if a pipeline writes that
    /// table.
    pub fn key_of(&self, table: &TableStore) -> Option<&str> {
        let is_it = |own: &&Table| !own.is_events && own.snapshot.table().url() == table.url();
        self.tables.iter().find(is_it).map(|own| own.key.as_str())
    }

    /// Returns the snapshot of the dataset whose `schema.name` in lower case is `key`.
    pub fn dataset(&self, key: &str) -> Option<&Snapshot> {
        self.tables.iter().find(|own| !own.is_events && own.key == key).map(|own| &own.snapshot)
    }

    /// Returns the versions up to which streams have currently read the table with this `id`.
    ///
    /// # Errors
    /// If the log of a table that reads from that table cannot be refreshed.
    pub async fn positions_in(&self, id: &str) -> Result<BTreeSet<u64>> {
        let mut positions = BTreeSet::new();
        for reader in self.tables.iter().filter(|own| own.sources.iter().any(|own| own == id)) {
            let all = reader.snapshot.refresh().await?.source_positions().await?;
            positions.extend(all.into_iter().filter(|(own, _)| own == id).map(|(_, at)| at));
        }
        Ok(positions)
    }

    /// Returns the keys of the datasets derived, directly or indirectly, from the tables with these
    /// `ids`.
    pub fn derived_from<'a>(&'a self, ids: &[&'a str]) -> BTreeSet<&'a str> {
        let mut pending = ids.to_vec();
        let mut keys = BTreeSet::new();
        let mut seen: HashSet<_> = ids.iter().copied().collect();
        while let Some(id) = pending.pop() {
            for reader in self.tables.iter().filter(|own| own.sources.iter().any(|own| own == id)) {
                let own = reader.snapshot.metadata().id.as_str();
                if seen.insert(own) {
                    pending.push(own);
                    keys.insert(reader.key.as_str());
                }
            }
        }
        keys
    }
}
