//! The logical plan of a scan.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use delta_error::Result;

/// The name of each scan of new rows.
pub const STREAM: &str = "\0stream";

/// Returns the plan that reads all of a table, under a name.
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
