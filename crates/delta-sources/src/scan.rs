//! Builds the logical plan of a table scan.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use delta_error::Result;

/// The qualified table name that marks a scan in a logical plan as a stream. All other scans have
/// a bare name.
pub(crate) fn stream_name() -> TableReference {
    TableReference::partial("stream", "rows")
}

/// Returns a plan that scans all of `table` as the new rows of a stream.
///
/// # Errors
/// If DataFusion cannot build the scan.
pub fn scan_stream(table: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan(stream_name(), provider_as_source(table), None)?.build()?)
}

/// Returns a plan that scans all of `table` under the name `name`.
///
/// # Errors
/// If the name is empty.
pub fn scan(name: &str, table: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None)?
        .build()?)
}
