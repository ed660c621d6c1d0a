//! Parts of a query that run as plans of their own. Each is a table to the plan around it, so no
//! filter is pushed into it, and it stays on the coordinator of a cluster.

mod in_order;
mod recursion;
mod root_estimate;
mod shared_plans;
mod shared_rows;
mod shared_scan;
mod work_table;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, TableReference, internal_datafusion_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Volatility};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use crate::exprs::renamed;
use crate::stock::{KeepsStockOperators, keeps_stock_operators};
pub use in_order::SEEDED_PREFIX;
pub(crate) use in_order::isolate;
pub use recursion::Recursion;
pub(crate) use root_estimate::report_estimate;
pub(crate) use shared_plans::with_shared_plans;
pub use shared_rows::SharedRows;
pub(crate) use shared_rows::is_sorted;
pub(crate) use shared_scan::SharedScanExec;
pub use work_table::WorkTable;

type Plan = Arc<dyn ExecutionPlan>;

/// Returns whether `plan` calls a random function, also in one of its subplans.
///
/// # Errors
/// If the plan cannot be walked.
pub fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    has_expr(plan, Expr::is_volatile_node, &mut HashSet::new())
}

/// Like [`is_volatile`], for any function that may give another result in another statement.
///
/// # Errors
/// If the plan cannot be walked.
pub fn may_vary(plan: &LogicalPlan) -> Result<bool> {
    has_expr(
        plan,
        |expr| matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
        &mut HashSet::new(),
    )
}

/// `seen` has the addresses of the tables that were searched, each of which may have many readers.
#[recursive::recursive]
fn has_expr(
    plan: &LogicalPlan,
    test: fn(&Expr) -> bool,
    seen: &mut HashSet<usize>,
) -> Result<bool> {
    let walk = plan.apply_with_subqueries(|node| {
        let is_new = table_of(node).is_some_and(|table| seen.insert(Arc::as_ptr(&table).addr()));
        for plan in subplans_of(node).into_iter().filter(|_| is_new) {
            if has_expr(&plan, test, seen)? {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        node.apply_expressions(|expr| {
            Ok(if expr.exists(|part| Ok(test(part)))? {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        })
    })?;
    Ok(walk == TreeNodeRecursion::Stop)
}

fn table_of(node: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    let LogicalPlan::TableScan(scan) = node else { return None };
    source_as_provider(&scan.source).ok()
}

/// Returns the plans that `node` runs, if it scans a recursion or shared rows.
pub fn subplans_of(node: &LogicalPlan) -> Vec<LogicalPlan> {
    let Some(table) = table_of(node) else { return Vec::new() };
    if let Some(Recursion { anchor, step, .. }) = table.downcast_ref() {
        return vec![anchor.clone(), step.clone()];
    }
    table.downcast_ref::<SharedRows>().map(|shared| shared.plan.clone()).into_iter().collect()
}

/// Whether `node` scans rows that are computed once.
pub(crate) fn is_shared(node: &LogicalPlan) -> bool {
    table_of(node).is_some_and(|table| table.is::<SharedRows>())
}

/// Returns the schema of a table for rows with `columns`. Its fields are numbered, since two
/// columns may differ only in their qualifiers, and nullable, since a physical plan may infer less
/// than the logical one.
pub(crate) fn table_schema(columns: &DFSchema) -> SchemaRef {
    let fields = columns.fields().iter().enumerate().map(|(index, field)| {
        field.as_ref().clone().with_name(format!("c{index}")).with_nullable(true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Scans `table`, and gives its columns the names of `columns`.
pub(crate) fn scan(
    name: &str,
    table: Arc<dyn TableProvider>,
    columns: &DFSchema,
) -> Result<LogicalPlan> {
    let scan =
        LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None);
    renamed(scan?.build()?, columns)
}

fn with_schema(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), batch.columns().to_vec(), &options)?)
}

/// Returns the operator that reads `rows` in one partition.
fn stream_of(
    rows: impl PartitionStream + 'static,
    projection: Option<&Vec<usize>>,
    limit: Option<usize>,
) -> Result<Plan> {
    let schema = Arc::clone(rows.schema());
    let partitions = vec![Arc::new(rows) as _];
    Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, projection, [], false, limit)?))
}

fn state_of(session: &dyn Session) -> Result<SessionState> {
    let state = session.as_any().downcast_ref::<SessionState>().cloned();
    state.ok_or_else(|| internal_datafusion_err!("a part of a query has no session"))
}

/// Like [`state_of`], for a subplan of which no part can be sent to workers.
fn local_state_of(session: &dyn Session) -> Result<SessionState> {
    let mut state = state_of(session)?;
    if keeps_stock_operators(state.config_options()) {
        state.config_mut().options_mut().extensions.insert(KeepsStockOperators(false));
    }
    Ok(state)
}
