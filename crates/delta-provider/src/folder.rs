//! A folder of tables as a DataFusion schema.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::datasource::TableType;
use datafusion::error::Result as DataFusionResult;
use delta_log::{ErrorKind, Snapshot, SnapshotCache, TableStore, same_name};

use crate::error::Result;
use crate::table::DeltaTable;

/// A `SchemaProvider` for the Delta tables directly inside a local folder. Each table is named
/// after its subfolder.
///
/// Nothing is read until a statement names a table, and each statement sees the tables and
/// versions that exist when it is planned. Names ignore case.
///
/// ```
/// # use std::sync::Arc;
/// # use datafusion::prelude::SessionContext;
/// # use delta_provider::DeltaSchema;
/// # fn example(context: SessionContext) -> datafusion::error::Result<()> {
/// if let Some(catalog) = context.catalog("datafusion") {
///     catalog.register_schema("lake", Arc::new(DeltaSchema::new("/data")))?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct DeltaSchema {
    folder: PathBuf,
    snapshots: SnapshotCache,
}

fn is_table(folder: &Path) -> bool {
    folder.join("_delta_log").is_dir()
}

impl DeltaSchema {
    /// Creates a schema for the tables in `folder`, which need not exist yet.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), snapshots: SnapshotCache::default() }
    }

    /// Returns the folder of the table `name`, if that table exists.
    pub fn locate(&self, name: &str) -> Option<PathBuf> {
        // Only names from the directory listing are joined to the path, so that a name such as
        // `../t` cannot escape the folder.
        let names = self.table_names();
        let exact = names.iter().find(|known| *known == name);
        let found = exact.or_else(|| names.iter().find(|known| same_name(known, name)));
        found.map(|name| self.folder.join(name))
    }

    async fn latest(&self, name: &str) -> Result<Option<Snapshot>> {
        let Some(folder) = self.locate(name) else { return Ok(None) };
        match self.snapshots.latest(&TableStore::local(&folder)?).await {
            Err(error) if error.kind() == ErrorKind::NotATable => Ok(None),
            snapshot => Ok(Some(snapshot?)),
        }
    }
}

#[async_trait]
impl SchemaProvider for DeltaSchema {
    fn table_names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let tables = entries.filter(|entry| is_table(&entry.path()));
        let mut names: Vec<_> =
            tables.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort_unstable();
        names
    }

    async fn table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        Ok(self
            .latest(name)
            .await?
            .map(|snapshot| Arc::new(DeltaTable::from_snapshot(snapshot)) as _))
    }

    async fn table_type(&self, name: &str) -> DataFusionResult<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::Base))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.locate(name).is_some()
    }
}
