//! Unity Catalog as a DataFusion `CatalogProvider`.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::datasource::TableType;
use datafusion::error::Result as DataFusionResult;
use delta_catalog::{Catalog, Object};
use delta_error::{Error, ErrorClass, Result};
use delta_log::SnapshotCache;
use delta_provider::DeltaTable;
use futures::{StreamExt, TryStreamExt};

use crate::catalog::UnityCatalog;

/// How many schemas are listed at the same time.
const CONCURRENT_LISTINGS: usize = 8;

/// A DataFusion `CatalogProvider` for the Delta tables of a [`UnityCatalog`].
///
/// Each statement looks its tables up on the server, and sees their newest versions. Only the lists
/// of names, which DataFusion wants without waiting, are those of the last [`Self::refresh`].
#[derive(Debug, Clone)]
pub struct UnityProvider {
    catalog: UnityCatalog,
    snapshots: SnapshotCache,
    /// The names of the tables in each schema.
    names: Arc<RwLock<BTreeMap<String, Vec<String>>>>,
}

impl UnityCatalog {
    /// Lists the catalog's schemas and tables, and returns it as a DataFusion `CatalogProvider`.
    ///
    /// # Errors
    ///
    /// Fails if the server does not give the lists.
    pub async fn provider(self) -> Result<Arc<UnityProvider>> {
        let provider = UnityProvider::new(self);
        provider.refresh().await?;
        Ok(Arc::new(provider))
    }
}

impl UnityProvider {
    /// Creates a provider without listing the catalog. Its tables can be queried, but it lists none
    /// before [`Self::refresh`].
    pub fn new(catalog: UnityCatalog) -> Self {
        Self { catalog, snapshots: SnapshotCache::default(), names: Arc::default() }
    }

    /// Lists the names of the schemas and tables again. A schema that the user may not use is
    /// listed as empty.
    ///
    /// # Errors
    ///
    /// Fails if the server does not give the lists.
    pub async fn refresh(&self) -> Result<()> {
        let listings = self.catalog.schemas().await?.into_iter().map(|schema| async move {
            let objects = match self.catalog.list(&schema).await {
                Err(error) if error.class() == ErrorClass::CatalogAccessDenied => Vec::new(),
                objects => objects?,
            };
            let tables =
                objects.into_iter().filter(|(_, object)| matches!(object, Object::Table(_)));
            Ok::<_, Error>((schema, tables.map(|(name, _)| name).collect::<Vec<_>>()))
        });
        let listings = futures::stream::iter(listings.collect::<Vec<_>>());
        let names = listings.buffered(CONCURRENT_LISTINGS).try_collect().await?;
        *self.names.write().unwrap_or_else(PoisonError::into_inner) = names;
        Ok(())
    }

    async fn table(&self, schema: &str, name: &str) -> Result<Option<DeltaTable>> {
        let name = match self.catalog.name(schema, name).await {
            Err(error) if error.class() == ErrorClass::SchemaNotFound => return Ok(None),
            name => name?,
        };
        match self.catalog.get(&name).await? {
            Some(Object::Table(table)) => {
                let store = self.catalog.open(&name, &table).await?;
                Ok(Some(DeltaTable::from_snapshot(self.snapshots.latest(&store).await?)))
            }
            Some(Object::View(_)) => {
                Err(Error::unsupported(format!("the view {name}, whose query is Spark SQL,"))
                    .with_advice("Query its tables, or use a session of delta-engine"))
            }
            None => Ok(None),
        }
    }
}

impl CatalogProvider for UnityProvider {
    fn schema_names(&self) -> Vec<String> {
        self.names.read().unwrap_or_else(PoisonError::into_inner).keys().cloned().collect()
    }

    /// Returns a schema for any name, since only the server knows which exist now.
    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(UnitySchema { provider: self.clone(), name: name.to_owned() }))
    }
}

#[derive(Debug)]
struct UnitySchema {
    provider: UnityProvider,
    name: String,
}

#[async_trait]
impl SchemaProvider for UnitySchema {
    fn table_names(&self) -> Vec<String> {
        let names = self.provider.names.read().unwrap_or_else(PoisonError::into_inner);
        names.get(&self.name).cloned().unwrap_or_default()
    }

    async fn table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        let table = self.provider.table(&self.name, name).await?;
        Ok(table.map(|table| Arc::new(table) as _))
    }

    async fn table_type(&self, name: &str) -> DataFusionResult<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::Base))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.table_names().iter().any(|known| delta_log::same_name(known, name))
    }
}
