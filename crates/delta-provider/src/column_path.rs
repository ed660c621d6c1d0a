//! Finds the columns and struct fields that an expression reads.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::physical_expr::PhysicalExpr;
pub(crate) use delta_exec::column_path;

pub(crate) type ExprRef = Arc<dyn PhysicalExpr>;

/// Adds to `paths` each column and struct field that `expr` reads, without duplicates.
pub(crate) fn collect_paths(expr: &ExprRef, schema: &Schema, paths: &mut Vec<Vec<String>>) {
    match column_path(expr, schema) {
        Some(path) if paths.contains(&path) => {}
        Some(path) => paths.push(path),
        None => {
            for child in expr.children() {
                collect_paths(child, schema, paths);
            }
        }
    }
}
