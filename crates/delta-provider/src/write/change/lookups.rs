//! Finds the keys by which a statement looks up its target rows. A concurrent change to a row with
//! another key does not conflict, even if it lies between the smallest and the largest key.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;

use super::clauses::Merge;
use super::target::Target;
use crate::column_path::ExprRef;
use crate::scan::{Keys, MAX_KEYS};

/// An equality between a source and a target expression in the ON condition of a MERGE.
#[derive(Debug)]
pub(super) struct Key {
    pub source: Expr,
    pub target: Expr,
    pub matches_null: bool,
}

/// Returns whether the two key types sort alike, so that a target key can match only if it lies
/// between the min and max of the source keys. Floats are excluded because of NaN.
pub(super) fn orders_alike(source: &DataType, target: &DataType) -> bool {
    let is_exact = |data_type: &DataType| data_type.is_integer() || data_type.is_decimal();
    (is_exact(source) && is_exact(target))
        || (source.is_string() && target.is_string())
        || (source == target && matches!(source, DataType::Date32 | DataType::Timestamp(..)))
}

/// Rewrites `expr`, which refers to the output of `plan`, to the columns of the target. Returns
/// `None` unless `plan` takes the target's rows one by one.
fn on_target(
    expr: Expr,
    plan: &LogicalPlan,
    target: &Target,
    state: &SessionState,
) -> Option<ExprRef> {
    let (input, projected) = match plan {
        LogicalPlan::TableScan(scan) => {
            let provider = source_as_provider(&scan.source).ok()?;
            let is_target = std::ptr::addr_eq(Arc::as_ptr(&provider), std::ptr::from_ref(target));
            if !is_target || scan.fetch.is_some() || expr.is_volatile() {
                return None;
            }
            let columns = DFSchema::try_from(target.schema()).ok()?;
            return state.create_physical_expr(unnormalize_col(expr), &columns).ok();
        }
        LogicalPlan::Filter(filter) => (&filter.input, None),
        LogicalPlan::SubqueryAlias(alias) => (&alias.input, None),
        LogicalPlan::Projection(projection) => (&projection.input, Some(&projection.expr)),
        _ => return None,
    };
    let below = expr.transform_up(|part| {
        let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
        let index = plan.schema().index_of_column(column)?;
        Ok(Transformed::yes(match projected {
            Some(exprs) => exprs[index].clone().unalias(),
            None => Expr::Column(Column::from(input.schema().qualified_field(index))),
        }))
    });
    on_target(below.ok()?.data, input, target, state)
}

/// Returns the values of each of the `keys` in `chunk`, which holds rows of the MERGE's source.
pub(super) fn of_merge(
    merge: &Merge,
    keys: &[Key],
    chunk: &[RecordBatch],
    target: &Target,
    state: &SessionState,
) -> Vec<Keys> {
    if chunk.iter().map(RecordBatch::num_rows).sum::<usize>() > MAX_KEYS {
        return Vec::new();
    }
    let known = |key: &Key| {
        let column = on_target(key.target.clone(), &merge.target, target, state)?;
        let source = state.create_physical_expr(key.source.clone(), merge.source.schema()).ok()?;
        let values = chunk.iter().map(|batch| source.evaluate(batch)?.into_array(batch.num_rows()));
        Keys::known(column, values.collect::<Result<_, _>>().ok()?, key.matches_null)
    };
    keys.iter().filter_map(known).collect()
}

/// Returns the keys of each `x IN (subquery)` that all of `rows` satisfy. `statement` is the
/// physical plan that runs `rows`.
pub(super) fn of_subqueries(
    rows: &LogicalPlan,
    statement: &Arc<dyn ExecutionPlan>,
    target: &Target,
    state: &SessionState,
) -> Vec<Keys> {
    let [input] = rows.inputs()[..] else { return Vec::new() };
    let mut keys = of_subqueries(input, statement, target, state);
    let LogicalPlan::Filter(filter) = rows else { return keys };
    let listed = |conjunct: &Expr| {
        let Expr::InSubquery(InSubquery { expr, subquery, negated: false }) = conjunct else {
            return None;
        };
        let [field] = &subquery.subquery.schema().fields()[..] else { return None };
        if !subquery.outer_ref_columns.is_empty()
            || !orders_alike(field.data_type(), &expr.get_type(input.schema()).ok()?)
        {
            return None;
        }
        let column = on_target(Expr::clone(expr), input, target, state)?;
        Some(Keys::of_subquery(column, &subquery.subquery, state, statement))
    };
    keys.extend(split_conjunction(&filter.predicate).into_iter().filter_map(listed));
    keys
}
