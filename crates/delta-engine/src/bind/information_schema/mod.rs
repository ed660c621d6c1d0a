//! The schema `information_schema`, whose tables describe a catalog.
//!
//! Their rows are made when a query is optimized, so that its filters on names decide which schemas
//! are listed and which logs are read.

mod rows;

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::datasource::TableType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use delta_error::{Error, ErrorClass, Place, Result, suggestion};
use delta_resolver::Table;
use delta_sources::scan;
use delta_syntax::{SchemaName, TableName};
use serde_json::{Value, json};

use super::{Binder, RunEmbedded};
use crate::state::{CatalogId, OpenCatalog, StatementContext};
use rows::{KINDS, Kind};

pub(crate) const INFORMATION_SCHEMA: &str = "information_schema";

/// The catalog whose `information_schema` describes all catalogs, as on Databricks.
const SYSTEM: &str = "system";

impl Binder<'_> {
    /// If `schema` is a catalog's `information_schema`, and no real schema has that name, returns the
    /// catalog and the names of the tables. `None` stands for the default schema.
    pub(crate) async fn information_tables(
        &self,
        schema: Option<&SchemaName>,
    ) -> Result<Option<(OpenCatalog, Vec<&'static str>)>> {
        let name = schema.map_or_else(|| self.namespace().schema, |schema| schema.name.clone());
        if !name.eq_ignore_ascii_case(INFORMATION_SCHEMA) {
            return Ok(None);
        }
        let catalog = self.catalog(schema.and_then(|schema| schema.catalog.as_deref())).await?;
        let is_real = catalog.find_schema(&name).await?.is_some();
        Ok((!is_real).then(|| (catalog, KINDS.map(|kind| kind.name).into())))
    }

    /// Opens `table` if it is a table of `information_schema`. A real schema of that name, which an
    /// earlier release or a server may have, takes precedence for the tables that it holds.
    pub(crate) async fn information_schema(&mut self, table: &TableName) -> Result<Option<Table>> {
        let TableName::Named { catalog, schema, name } = table else { return Ok(None) };
        let schema = schema.clone().unwrap_or_else(|| self.namespace().schema);
        if !schema.eq_ignore_ascii_case(INFORMATION_SCHEMA) || self.temporary_view(table).is_some()
        {
            return Ok(None);
        }
        let id = self.catalog_id(catalog.as_deref());
        let all = self.context.catalogs();
        let mut catalogs = Vec::new();
        if id.name == SYSTEM && all.find(&id).await?.is_none() {
            for name in all.names().await? {
                catalogs.push(all.open(&CatalogId::in_session(&name)).await?);
            }
        } else {
            catalogs.push(all.open(&id).await?);
            if catalogs[0].is_warehouse()
                && let Some(full) = self.find_full_name(table).await?
                && full.catalog.get(&full.name).await?.is_some()
            {
                return Ok(None);
            }
        }
        let Some(kind) = KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(name)) else {
            let names = KINDS.map(|kind| kind.name);
            let advice = Some(suggestion(name, names)).filter(|advice| !advice.is_empty());
            let advice = advice.unwrap_or_else(|| format!(". It has {}", names.join(", ")));
            let message = format!("{INFORMATION_SCHEMA} has no table `{name}`{advice}");
            return Err(
                Error::new(ErrorClass::TableOrViewNotFound, message).at(Place::Table(name.clone()))
            );
        };
        self.inputs.is_volatile = true;
        let provider = Provider {
            kind,
            catalogs,
            schema: crate::rows::table(kind.columns, [], self.context.time_zone())?.schema(),
            context: self.context.clone(),
            run_embedded: self.run_embedded,
        };
        Table::new(scan(kind.name, Arc::new(provider))?).map(Some)
    }
}

struct Provider {
    kind: &'static Kind,
    catalogs: Vec<OpenCatalog>,
    schema: SchemaRef,
    context: StatementContext,
    run_embedded: RunEmbedded,
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{INFORMATION_SCHEMA}.{}", self.kind.name)
    }
}

/// What a query needs of one of the tables.
struct Request<'a> {
    provider: &'a Provider,
    filters: &'a [Expr],
    projection: Option<&'a Vec<usize>>,
}

impl Request<'_> {
    fn binder(&self) -> Binder<'_> {
        Binder::new(&self.provider.context, self.provider.run_embedded)
    }

    fn needs(&self, columns: &[&str]) -> bool {
        let fields = self.provider.schema.fields().iter().enumerate();
        let mut needed =
            fields.filter(|(index, _)| self.projection.is_none_or(|own| own.contains(index)));
        needed.any(|(_, field)| columns.contains(&field.name().as_str()))
    }

    /// Keeps the `items` whose rows may pass the filters. `names` gives the values of a row's first
    /// columns, which are the names of its catalog, schema and object.
    fn retain<T>(&self, items: &mut Vec<T>, names: impl Fn(&T) -> Vec<&str>) -> Result<()> {
        let Some(first) = items.first() else { return Ok(()) };
        let known = &self.provider.schema.fields()[..names(first).len()];
        let mut keeps = vec![true; items.len()];
        let batch = self.batch(items.iter().map(|item| json!(names(item))))?;
        let schema = DFSchema::try_from(batch.schema())?;
        for filter in self.filters.iter().filter(|filter| !filter.is_volatile()) {
            if !filter
                .column_refs()
                .iter()
                .all(|own| known.iter().any(|field| *field.name() == own.name))
            {
                continue;
            }
            // A filter that fails here is applied to the rows later, which reports that.
            let state = self.provider.context.state();
            let passes = state
                .create_physical_expr(unnormalize_col(filter.clone()), &schema)
                .and_then(|filter| filter.evaluate(&batch)?.into_array(items.len()));
            if let Some(passes) = passes.as_ref().ok().and_then(|own| own.as_boolean_opt()) {
                keeps
                    .iter_mut()
                    .zip(passes)
                    .for_each(|(keep, passes)| *keep &= passes == Some(true));
            }
        }
        let mut keeps = keeps.into_iter();
        items.retain(|_| keeps.next().unwrap_or(true));
        Ok(())
    }

    fn batch(&self, rows: impl IntoIterator<Item = Value>) -> Result<RecordBatch> {
        crate::rows::table(self.provider.kind.columns, rows, self.provider.context.time_zone())
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let request = Request { provider: self, filters, projection };
        let batch = request.batch(rows::of(&request).await?)?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], self.schema(), projection.cloned())?)
    }
}
