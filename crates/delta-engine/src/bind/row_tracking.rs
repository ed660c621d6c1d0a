//! Exposes the row tracking fields `_metadata.row_id` and `_metadata.row_commit_version`.

use std::sync::Arc;

use datafusion::datasource::source_as_provider;
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use delta_error::{Error, Place, Result};
use delta_files::METADATA;
use delta_provider::DeltaTable;

/// Adds the `_metadata` column to a table scan. Returns `None` unless the table has row tracking
/// and no column of that name.
pub(super) fn with_metadata(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::TableScan(scan) = plan else { return Ok(None) };
    let table = source_as_provider(&scan.source)
        .ok()
        .and_then(|table| table.downcast_ref::<DeltaTable>()?.with_row_tracking());
    let Some(table) = table.filter(|table| table.snapshot().schema().index_of(METADATA).is_none())
    else {
        return Ok(None);
    };
    let rows = delta_sources::scan(scan.table_name.table(), Arc::new(table))?;
    let mut columns: Vec<_> = rows.schema().columns().into_iter().map(Expr::Column).collect();
    let tracking = columns.split_off(plan.schema().fields().len());
    let fields = ["row_id", "row_commit_version"]
        .into_iter()
        .zip(tracking)
        .flat_map(|(name, value)| [lit(name), value]);
    columns.push(named_struct(fields.collect()).alias(METADATA));
    Ok(Some(LogicalPlanBuilder::from(rows).project(columns)?.build()?))
}

/// Adds advice on enabling row tracking to an error about an unknown `_metadata.row_*` field.
pub(super) fn advise(error: Error) -> Error {
    match error.place() {
        Place::Name(name) if name.contains(&format!("{METADATA}.row_")) => error
            .with_advice("Queries have it on tables with the property 'delta.enableRowTracking'"),
        _ => error,
    }
}
