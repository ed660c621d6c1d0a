//! Rewrites the keys of sorts, groups, joins and windows so that values that are equal in SQL
//! compare as equal: -0.0 and 0.0, and all NaNs.
//!
//! Arrow compares floats by their bits. DataFusion compensates only when comparing or grouping
//! floats that are not nested. Its sorts and window frames also order nested values differently.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunctionParams};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, GroupingSet, Join, LogicalPlan, LogicalPlanBuilder, Operator,
    SortExpr, lit,
};

use super::change_keeping_name;
use super::window_frames::check_offsets;
use crate::functions::keys::{Key, has_floats, normalize_float_key};

/// Whether the session sorts NULL as the least value, as Spark does. If so, a NULL inside a nested
/// value is also least, regardless of the key's NULLS FIRST or NULLS LAST.
fn is_null_least(config: &ConfigOptions) -> bool {
    config.sql_parser.default_null_ordering == "nulls_min"
}

/// Whether the type of `expr` passes `test`. An expression whose type cannot be resolved gives
/// `false`, and is left for type coercion to report.
fn is_of_type(expr: &Expr, schema: &DFSchema, test: impl Fn(&DataType) -> bool) -> bool {
    expr.get_type(schema).is_ok_and(|data_type| test(&data_type))
}

fn has_nested_floats(data_type: &DataType) -> bool {
    data_type.is_nested() && has_floats(data_type)
}

/// Normalizes the floats in `key`. A key whose type cannot be resolved is left unchanged.
fn normalize_key(key: &mut Expr, schema: &DFSchema) {
    if let Ok(data_type) = key.get_type(schema) {
        normalize_float_key(key, &data_type);
    }
}

/// Replaces a nested sort key with sortable bytes, and normalizes the floats of any other key.
fn make_comparable(key: &mut SortExpr, schema: &DFSchema, null_is_least: bool) {
    if is_of_type(&key.expr, schema, DataType::is_nested) {
        let null_is_least = null_is_least || key.asc == key.nulls_first;
        key.expr = Key::Bytes { null_is_least }.of(std::mem::take(&mut key.expr));
    } else {
        normalize_key(&mut key.expr, schema);
    }
}

/// Rewrites a window's PARTITION BY and ORDER BY keys so that DataFusion finds the right partitions
/// and peers. With `null_is_least`, a NULL inside a nested key is less than every value.
///
/// # Errors
///
/// Fails if a RANGE frame has an offset that cannot be added to its key.
pub fn make_window_keys_comparable(
    window: &mut WindowFunctionParams,
    schema: &DFSchema,
    null_is_least: bool,
) -> Result<()> {
    // All functions of one Window node must keep identical keys, so the rewrite of a key must not
    // depend on the frame.
    window.partition_by.iter_mut().for_each(|key| normalize_key(key, schema));
    window.order_by.iter_mut().for_each(|key| make_comparable(key, schema, null_is_least));
    check_offsets(window, schema)?;
    let is_refused = |data_type: &DataType| {
        use DataType::{Duration, Interval, Time32, Time64};
        data_type.is_binary()
            || matches!(data_type, Duration(_) | Interval(_) | Time32(_) | Time64(_))
    };
    if window.order_by.first().is_some_and(|key| is_of_type(&key.expr, schema, is_refused)) {
        // DataFusion can compare these types, but rejects them as the first ORDER BY key. So put a
        // constant key first, which does not change the order.
        window.order_by.insert(0, lit(1_i32).sort(true, true));
    }
    Ok(())
}

pub(super) fn rewrite_windows(
    mut plan: LogicalPlan,
    config: &ConfigOptions,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(window) = &mut plan else { return Ok(Transformed::no(plan)) };
    for function in &mut window.window_expr {
        change_keeping_name(function, |function| {
            let Expr::WindowFunction(call) = function else { return Ok(()) };
            let schema = window.input.schema();
            if call.params.distinct {
                call.params.args.iter_mut().for_each(|value| normalize_key(value, schema));
            }
            make_window_keys_comparable(&mut call.params, schema, is_null_least(config))
        })?;
    }
    Ok(Transformed::yes(plan))
}

pub(super) fn rewrite(
    mut plan: LogicalPlan,
    config: &ConfigOptions,
) -> Result<Transformed<LogicalPlan>> {
    let null_is_least = is_null_least(config);
    match &mut plan {
        LogicalPlan::Sort(sort) => {
            rewrite_sort_keys(&mut sort.expr, sort.input.schema(), null_is_least);
        }
        LogicalPlan::Aggregate(aggregate) => {
            let schema = aggregate.input.schema();
            for key in aggregate.group_expr.iter_mut().flat_map(grouping_keys) {
                rewrite_group_key(key, schema)?;
            }
            for function in &mut aggregate.aggr_expr {
                change_keeping_name(function, |function| {
                    if let Expr::AggregateFunction(call) = function {
                        rewrite_aggregate_call(call, schema, null_is_least);
                    }
                    Ok(())
                })?;
            }
        }
        LogicalPlan::Distinct(Distinct::All(input))
            if input.schema().fields().iter().any(|own| has_nested_floats(own.data_type())) =>
        {
            let mut keys: Vec<_> = input.schema().columns().into_iter().map(Expr::Column).collect();
            keys.iter_mut().try_for_each(|key| rewrite_group_key(key, input.schema()))?;
            *input = Arc::new(LogicalPlanBuilder::from(Arc::clone(input)).project(keys)?.build()?);
        }
        LogicalPlan::Join(join) => rewrite_join_keys(join)?,
        _ => return Ok(Transformed::no(plan)),
    }
    Ok(Transformed::yes(plan))
}

fn rewrite_sort_keys(keys: &mut [SortExpr], schema: &DFSchema, null_is_least: bool) {
    let count = keys.len();
    for (index, key) in keys.iter_mut().enumerate() {
        let is_nested = is_of_type(&key.expr, schema, DataType::is_nested);
        // -0.0 and 0.0 sort next to each other, so their order matters only if a later key has to
        // break the tie. Leaving the last key a bare column lets a LIMIT still skip files.
        let has_ties =
            is_of_type(&key.expr, schema, has_floats) && (is_nested || index + 1 < count);
        if has_ties || (is_nested && null_is_least && key.asc != key.nulls_first) {
            make_comparable(key, schema, null_is_least);
        }
    }
}

/// Returns the expressions of a grouping set, or the key itself if it is not a grouping set.
fn grouping_keys(key: &mut Expr) -> Vec<&mut Expr> {
    match key {
        Expr::GroupingSet(GroupingSet::Rollup(keys) | GroupingSet::Cube(keys)) => {
            keys.iter_mut().collect()
        }
        Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => sets.iter_mut().flatten().collect(),
        key => vec![key],
    }
}

fn rewrite_group_key(key: &mut Expr, schema: &DFSchema) -> Result<()> {
    if !is_of_type(key, schema, has_nested_floats) {
        return Ok(());
    }
    change_keeping_name(key, |key| {
        normalize_key(key, schema);
        Ok(())
    })
}

fn rewrite_aggregate_call(call: &mut AggregateFunction, schema: &DFSchema, null_is_least: bool) {
    let params = &mut call.params;
    if params.distinct {
        // With DISTINCT, the ORDER BY keys must match the arguments, so both get the same rewrite.
        let keys = params.order_by.iter_mut().map(|key| &mut key.expr);
        params.args.iter_mut().chain(keys).for_each(|value| normalize_key(value, schema));
    } else if !call.func.supports_within_group_clause() {
        params.order_by.iter_mut().for_each(|key| make_comparable(key, schema, null_is_least));
    }
}

/// Normalizes the floats in a join's keys, and in the equalities of its filter that may become
/// keys. A join sorts or hashes its keys, and filters one side by a list of the other side's keys.
fn rewrite_join_keys(join: &mut Join) -> Result<()> {
    for (left, right) in &mut join.on {
        normalize_key(left, join.left.schema());
        normalize_key(right, join.right.schema());
    }
    let Some(filter) = join.filter.take() else { return Ok(()) };
    let schema = merge_schema(&[&join.left, &join.right]);
    let normalize_operands = |expr| match expr {
        Expr::BinaryExpr(mut test)
            if matches!(test.op, Operator::Eq | Operator::IsNotDistinctFrom)
                && test.left.any_column_refs()
                && test.right.any_column_refs() =>
        {
            normalize_key(&mut test.left, &schema);
            normalize_key(&mut test.right, &schema);
            Ok(Transformed::yes(Expr::BinaryExpr(test)))
        }
        other => Ok(Transformed::no(other)),
    };
    join.filter = Some(filter.transform_up(normalize_operands).data()?);
    Ok(())
}
