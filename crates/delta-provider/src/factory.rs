//! Implements `CREATE EXTERNAL TABLE .. STORED AS DELTA`.

use std::sync::Arc;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::Utc;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::prelude::SessionContext;
use futures::future::BoxFuture;

use crate::boxed::boxed_method;
use crate::table::DeltaTable;

/// Lets SQL register an existing Delta table.
///
/// ```sql
/// CREATE EXTERNAL TABLE now STORED AS DELTA LOCATION '/data/orders';
/// CREATE EXTERNAL TABLE v5 STORED AS DELTA LOCATION '/data/orders' OPTIONS ('version' '5');
/// CREATE EXTERNAL TABLE jan STORED AS DELTA LOCATION 's3://bucket/orders'
///   OPTIONS ('timestamp' '2024-01-31 00:00:00Z');
/// ```
///
/// A URL is read through the object store that the session has registered for it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct DeltaTableFactory;

impl DeltaTableFactory {
    /// Creates the factory, to pass to `SessionStateBuilder::with_table_factory`.
    pub fn new() -> Self {
        Self
    }

    /// Makes `STORED AS DELTA` work in a context.
    pub fn register(context: &SessionContext) {
        context
            .state_ref()
            .write()
            .table_factories_mut()
            .insert("DELTA".to_owned(), Arc::new(Self));
    }

    fn open<'a>(
        &self,
        session: &'a dyn Session,
        command: &'a CreateExternalTable,
    ) -> BoxFuture<'a, Result<Arc<dyn TableProvider>>> {
        Box::pin(async move {
            let CreateExternalTable {
                schema,
                locations,
                table_partition_cols,
                order_exprs,
                unbounded,
                options,
                constraints,
                column_defaults,
                // DataFusion's `SessionContext` handles the fields below itself.
                name: _,
                file_type: _,
                if_not_exists: _,
                or_replace: _,
                temporary: _,
                definition: _,
            } = command;
            let declares_layout = !schema.fields().is_empty()
                || !table_partition_cols.is_empty()
                || !order_exprs.is_empty()
                || !constraints.is_empty()
                || !column_defaults.is_empty();
            if declares_layout || *unbounded {
                return plan_err!(
                    "a Delta table's log describes it, so give only LOCATION and OPTIONS"
                );
            }
            let [location] = locations.as_slice() else {
                return plan_err!("a Delta table has exactly one LOCATION");
            };

            let mut builder =
                DeltaTable::builder(location).with_runtime(Arc::clone(session.runtime_env()));
            for (key, value) in options {
                builder = match key.strip_prefix("format.").unwrap_or(key) {
                    "version" => match value.parse() {
                        Ok(version) => builder.with_version(version),
                        Err(_) => return plan_err!("the version `{value}` is not a whole number"),
                    },
                    "timestamp" => builder.with_timestamp(string_to_datetime(&Utc, value)?),
                    key => {
                        return plan_err!(
                            "unknown option `{key}`: a Delta table takes `version` or `timestamp`"
                        );
                    }
                };
            }
            Ok(Arc::new(builder.open().await?) as _)
        })
    }
}

impl TableProviderFactory for DeltaTableFactory {
    boxed_method! {
        fn create<'a, 'b, 'c>(session: &'b dyn Session, command: &'c CreateExternalTable)
            -> Result<Arc<dyn TableProvider>> => open
    }
}
