//! Builds the logical plan of a table scan.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use delta_error::Result;

/// The table name that marks a scan in a logical plan as a stream.
pub const STREAM: &str = "\0stream";

/// Returns a plan that scans all of `table` under the name `name`.
///
/// # Errors
/// If the name is empty.
pub fn scan(name: &str, table: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan(
        datafusion::common::TableReference::bare(name),
        provider_as_source(table),
        None,
    )?
    .build()?)
}
