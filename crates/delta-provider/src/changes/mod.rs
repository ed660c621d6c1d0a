//! Exposes the changes between a table's versions as `TableProvider`s.

mod diff;
mod stream;

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::datasource::TableType;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;
use delta_log::{ChangedRows, FileFilter, Snapshot};

use crate::boxed::{PlanFuture, boxed_scan};
use crate::error::{Error, Result};
use crate::scan::{Request, Rows, ScanFiles};
use crate::skipping::Skipping;

pub use diff::table_diff;
pub use stream::{DeltaStream, Increment};

/// Returns the change data feed from version `first` to the version of `last`, inclusive.
///
/// The feed has the columns of `last`, then `_change_type`, `_commit_version` and
/// `_commit_timestamp`. Filters on any column can skip files. TIMESTAMP columns get the zone
/// `time_zone`, such as `UTC`.
///
/// # Errors
///
/// Fails if the change data feed is not available for these versions, or the log cannot be read.
pub async fn table_changes(
    first: u64,
    last: &Snapshot,
    time_zone: &str,
) -> Result<Arc<dyn TableProvider>> {
    ChosenRows::provider(last.changes_since(first).await?, last.version(), time_zone)
}

/// A table that reads selected rows of a fixed set of files. All parts have the same columns.
#[derive(Debug)]
struct ChosenRows {
    parts: Vec<ChangedRows>,
    version: u64,
    schema: SchemaRef,
}

impl ChosenRows {
    fn provider(
        parts: Vec<ChangedRows>,
        version: u64,
        time_zone: &str,
    ) -> Result<Arc<dyn TableProvider>> {
        let first = parts
            .first()
            .ok_or_else(|| Error::InvalidInput("there are no changes to read".to_owned()))?;
        Ok(Arc::new(Self { schema: Arc::new(first.schema.to_arrow(time_zone)), parts, version }))
    }

    fn scan_part(&self, part: &ChangedRows, request: &Request) -> Result<Arc<dyn ExecutionPlan>> {
        let filters = request.compile(&self.schema, |_| true)?;
        let keep = match Skipping::new(&filters, &part.schema, &self.schema) {
            Some(skipping) => skipping.may_match(&part.files.stats(skipping.columns())?),
            None => BooleanBuffer::new_set(part.files.len()),
        };
        let mut files = ScanFiles::new(
            &part.schema,
            self.version,
            Arc::clone(&self.schema),
            part.files.clone().retain(&keep)?,
        );
        let only = keep
            .set_indices()
            .enumerate()
            .filter_map(|(new, old)| Some((new, Rows::Only(part.only.get(&old)?.clone()))));
        files.chosen = only.collect();
        request.scan(files, &filters)
    }

    fn plan_scan<'a>(&'a self, request: Request<'a>) -> PlanFuture<'a> {
        Box::pin(async move {
            UnionExec::try_new(
                self.parts
                    .iter()
                    .map(|part| self.scan_part(part, &request))
                    .collect::<Result<_>>()?,
            )
        })
    }
}

impl TableProvider for ChosenRows {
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

    boxed_scan!(plan_scan);
}
