//! Finds the shallow clones that use a table's files.
//!
//! Any engine or release may have created a clone, and only the clone's log says which files it
//! uses. The search therefore reads the log of every table in the warehouse.

use std::collections::HashSet;

use delta_error::{Error, Notices, Result};
use delta_log::{BorrowedFiles, ErrorKind, Snapshot, TableStore};
use delta_storage::cloud;
use futures::{StreamExt, TryStreamExt};

use super::FolderCatalog;
use super::entries::{self, Entry, EntryFile};
use super::schema::{Schema, Stored};
use crate::catalog::Catalog;
use crate::object::ShallowClone;

/// The subfolder of `_catalog` that records clones which have no name here. It cannot collide with a
/// schema, since schema names cannot start with an underscore.
const UNNAMED_CLONES: &str = "_clones";
const LOGS_IN_FLIGHT: usize = 4;

/// Returns the shallow clones of each table in `sources`, reading each log only once. The sources
/// are not reported as clones of one another.
pub(super) async fn of_each(
    catalog: &FolderCatalog,
    sources: &[TableStore],
) -> Result<Vec<Vec<ShallowClone>>> {
    let mut clones = vec![Vec::new(); sources.len()];
    let mut tables = possible_clones(catalog, sources).await?;
    let mut seen: HashSet<_> = sources.iter().map(|source| source.url().clone()).collect();
    tables.retain(|(_, table)| seen.insert(table.url().clone()));
    let reads: Vec<_> = tables
        .iter()
        .map(|(name, table)| borrowed_files(name, table, sources, &catalog.notices))
        .collect();
    let mut reads = futures::stream::iter(reads).buffered(LOGS_IN_FLIGHT);
    for (name, table) in &tables {
        let borrowed = reads.try_next().await?.unwrap_or_default();
        for (clones, files) in clones.iter_mut().zip(borrowed) {
            if !files.is_empty() {
                clones.push(ShallowClone {
                    name: name.clone(),
                    location: table.url().to_string(),
                    files,
                });
            }
        }
    }
    Ok(clones)
}

impl FolderCatalog {
    /// Returns whether `table` lies inside of the warehouse's folder.
    ///
    /// # Errors
    /// If there are no credentials for the warehouse.
    pub fn holds(&self, table: &TableStore) -> Result<bool> {
        Ok(table.url().as_str().starts_with(self.warehouse()?.url().as_str()))
    }

    /// Records a shallow clone of `source` that has no name in this warehouse, so that
    /// [`Catalog::clones_of`] finds it. Does nothing unless the source was given by its name here, or
    /// the clone or one of the source's files is inside the warehouse.
    ///
    /// # Errors
    /// If the warehouse cannot be written.
    pub async fn note_unnamed_clone(
        &self,
        clone: &TableStore,
        source: &Snapshot,
        is_source_named: bool,
    ) -> Result<()> {
        let warehouse = self.warehouse()?;
        let is_concerned = is_source_named
            || self.holds(source.table())?
            || self.holds(clone)?
            || source
                .borrowed_from(std::slice::from_ref(&warehouse))
                .await?
                .iter()
                .any(|files| !files.live.is_empty());
        // Nothing may be created in a warehouse whose folder is itself a table.
        if !is_concerned || delta_log::has_log(&warehouse).await? {
            return Ok(());
        }
        let location = clone.url().to_string();
        let name = blake3::hash(location.as_bytes()).to_hex();
        let file = EntryFile::new(&warehouse, &[UNNAMED_CLONES, name.as_str()])?;
        file.create(Entry::Table { location }).await.map(drop)
    }
}

/// Returns the name and store of every known table that could be a clone of one of `sources`.
async fn possible_clones(
    catalog: &FolderCatalog,
    sources: &[TableStore],
) -> Result<Vec<(String, TableStore)>> {
    let mut tables = Vec::new();
    let mut locations = Vec::new();
    if sources.is_empty() {
        return Ok(tables);
    }
    let mut unnamed = Vec::new();
    for member in catalog.family().await? {
        for schema in member.schemas().await? {
            for (name, object) in Schema::new(&member, &schema)?.objects().await? {
                let name = member.qualified(&schema, &name);
                match object {
                    Stored::Managed(folder) => tables.push((name, folder.table)),
                    Stored::External(location) => locations.push((name, location)),
                    Stored::View(_) => {}
                }
            }
        }
        let root = member.root()?;
        for name in entries::names(&root, &[UNNAMED_CLONES]).await? {
            let entry = EntryFile::new(&root, &[UNNAMED_CLONES, &name])?.read().await?;
            if let Some(Entry::Table { location }) = entry {
                unnamed.push((format!("delta.`{}`", location.trim_end_matches('/')), location));
            }
        }
    }
    locations.extend(unnamed);
    // A cloud table cannot reference local files. If all sources are local, skip cloud tables,
    // which avoids needing their credentials.
    let are_local = sources.iter().all(TableStore::is_local);
    for (name, location) in locations {
        if !are_local || cloud::cloud_url(&location)?.is_none() {
            tables.push((name, catalog.storage.folder(&location)?));
        }
    }
    Ok(tables)
}

/// Returns, for each of `sources`, the files of that source that `table` uses.
async fn borrowed_files(
    name: &str,
    table: &TableStore,
    sources: &[TableStore],
    notices: &Notices,
) -> Result<Vec<BorrowedFiles>> {
    let read = async { Snapshot::latest(table).await?.borrowed_from(sources).await };
    let error = match read.await {
        Ok(borrowed) => return Ok(borrowed),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::NotATable => {}
        ErrorKind::Corrupt | ErrorKind::Unsupported => notices
            .add(format!("Whether {name} is a shallow clone is unknown, since it cannot be read.")),
        _ => {
            return Err(Error::from(error).with_advice(&format!(
                "Nothing was deleted, since {name} may be a shallow clone that needs the files"
            )));
        }
    }
    Ok(Vec::new())
}
