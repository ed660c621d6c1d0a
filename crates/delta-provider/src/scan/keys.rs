//! The join keys with which a MERGE or an IN subquery looks up rows. They become a filter only if
//! the commit loses a race.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{CastOptions, cast_with_options, concat, filter, is_not_null};
use arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Operator};
use datafusion::physical_expr::expressions::{InListExpr, binary, cast, is_null, lit};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use tokio::sync::OnceCell;
use url::Url;

use super::as_scan;
use crate::column_path::ExprRef;
use crate::error::Result;

/// The most keys that are kept, and their largest size in bytes.
pub(crate) const MAX_KEYS: usize = 100_000;
const MAX_KEY_BYTES: usize = 8 * 1024 * 1024;

/// The values that an expression on a table's row must have for the row to join.
#[derive(Debug)]
pub(crate) struct Keys {
    target: ExprRef,
    matches_null: bool,
    source: Source,
    filter: OnceCell<Option<ExprRef>>,
}

#[derive(Debug)]
enum Source {
    Known(Vec<ArrayRef>),
    Query(Box<Subquery>),
}

#[derive(Debug)]
struct Subquery {
    state: SessionState,
    plan: LogicalPlan,
    /// The leaves of the statement's plan.
    scanned: Vec<Option<(Url, u64)>>,
}

fn is_small(values: &[ArrayRef]) -> bool {
    values.iter().map(|values| values.len()).sum::<usize>() <= MAX_KEYS
        && values.iter().map(|values| values.get_buffer_memory_size()).sum::<usize>()
            <= MAX_KEY_BYTES
}

/// Returns the table and version that each leaf of `plan` reads, or `None` if it is no Delta scan.
fn leaves(plan: &Arc<dyn ExecutionPlan>) -> Vec<Option<(Url, u64)>> {
    if !plan.children().is_empty() {
        return plan.children().into_iter().flat_map(leaves).collect();
    }
    let files = as_scan(plan.as_ref()).map(|scan| &scan.files);
    vec![files.map(|files| (files.list.table().url().clone(), files.version))]
}

/// Returns the number of table scans in `plan`, if the same input always gives the same rows.
fn scans_if_deterministic(plan: &LogicalPlan) -> Option<usize> {
    let own = match plan {
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => 1,
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => 0,
        LogicalPlan::Aggregate(groups) if groups.aggr_expr.is_empty() => 0,
        _ => return None,
    };
    let is_open = |part: &Expr| {
        Ok(part.is_volatile_node()
            || matches!(
                part,
                Expr::ScalarSubquery(_)
                    | Expr::InSubquery(_)
                    | Expr::Exists(_)
                    | Expr::SetComparison(_)
            ))
    };
    if plan.expressions().iter().any(|expr| expr.exists(is_open).unwrap_or(true)) {
        return None;
    }
    Some(own + plan.inputs().into_iter().map(scans_if_deterministic).sum::<Option<usize>>()?)
}

impl Subquery {
    /// Runs the subquery again. That gives the values which the statement saw only if it reads
    /// nothing but the same versions of Delta tables.
    async fn values(&self) -> Result<Option<Vec<ArrayRef>>> {
        let Some(scans) = scans_if_deterministic(&self.plan) else { return Ok(None) };
        let plan = self.state.create_physical_plan(&self.plan).await?;
        let is_same = |(url, version): &(Url, u64)| {
            let mut earlier =
                self.scanned.iter().flatten().filter(|(own, _)| own == url).peekable();
            earlier.peek().is_some() && earlier.all(|(_, own)| own == version)
        };
        let leaves = leaves(&plan);
        if leaves.len() != scans || !leaves.iter().all(|leaf| leaf.as_ref().is_some_and(is_same)) {
            return Ok(None);
        }
        let mut batches = execute_stream(plan, self.state.task_ctx())?;
        let mut values = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            values.extend(batch.columns().first().cloned());
            if !is_small(&values) {
                return Ok(None);
            }
        }
        Ok(Some(values))
    }
}

impl Keys {
    /// Returns keys with these values, unless there are too many.
    pub(crate) fn known(
        target: ExprRef,
        values: Vec<ArrayRef>,
        matches_null: bool,
    ) -> Option<Self> {
        is_small(&values).then(|| Self {
            target,
            matches_null,
            source: Source::Known(values),
            filter: OnceCell::new(),
        })
    }

    /// Returns the keys that the subquery `plan` yields in the physical plan `statement`.
    pub(crate) fn of_subquery(
        target: ExprRef,
        plan: &LogicalPlan,
        state: &SessionState,
        statement: &Arc<dyn ExecutionPlan>,
    ) -> Self {
        let query =
            Subquery { state: state.clone(), plan: plan.clone(), scanned: leaves(statement) };
        let source = Source::Query(Box::new(query));
        Self { target, matches_null: false, source, filter: OnceCell::new() }
    }

    /// Returns the filter for rows that have one of the keys, or `None` if the keys are unknown.
    pub(super) async fn filter(&self, schema: &Schema) -> Option<ExprRef> {
        let compile = || async {
            let values = match &self.source {
                Source::Known(values) => values.clone(),
                Source::Query(query) => query.values().await.ok()??,
            };
            is_among(&self.target, &values, self.matches_null, schema).ok()?
        };
        self.filter.get_or_init(compile).await.clone()
    }
}

/// Returns a filter for the rows in which `target` equals one of `values`, or `None` if their types
/// cannot be compared.
pub(crate) fn is_among(
    target: &ExprRef,
    values: &[ArrayRef],
    matches_null: bool,
    schema: &Schema,
) -> Result<Option<ExprRef>> {
    if values.is_empty() {
        return Ok(Some(lit(false)));
    }
    let values = concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    let Some(common) = comparison_coercion(&target.data_type(schema)?, values.data_type()) else {
        return Ok(None);
    };
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let present = cast_with_options(&filter(&values, &is_not_null(&values)?)?, &common, &strict)?;
    let listed: ExprRef = if present.is_empty() {
        lit(false)
    } else {
        let target = cast(Arc::clone(target), schema, common)?;
        Arc::new(InListExpr::try_new_from_array(target, present, false, schema)?)
    };
    Ok(Some(if matches_null && values.null_count() > 0 {
        binary(listed, Operator::Or, is_null(Arc::clone(target))?, schema)?
    } else {
        listed
    }))
}
