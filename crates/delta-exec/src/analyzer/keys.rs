//! Makes the values that SQL holds equal also equal as keys: -0.0 and 0.0, and every NaN.
//!
//! Arrow compares floats by their bits. DataFusion makes up for that only in comparisons and groups of
//! plain floats, and it orders nested values in one way in a sort and in another in a window's frame.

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

use super::change_under_name;
use super::window_frames::check_offsets;
use crate::functions::keys::{Key, has_floats};

/// Whether the session sorts NULL as the least value, as Spark does. It then does so inside of nested
/// values too, whatever NULLS FIRST or LAST says of the whole.
fn is_null_least(config: &ConfigOptions) -> bool {
    config.sql_parser.default_null_ordering == "nulls_min"
}

/// An expression without a type is left for type coercion to report.
fn is_of_type(expr: &Expr, schema: &DFSchema, test: impl Fn(&DataType) -> bool) -> bool {
    expr.get_type(schema).is_ok_and(|data_type| test(&data_type))
}

fn has_nested_floats(data_type: &DataType) -> bool {
    data_type.is_nested() && has_floats(data_type)
}

fn make_plain(key: &mut Expr, schema: &DFSchema) {
    if is_of_type(key, schema, has_floats) {
        *key = Key::PlainFloats.of(std::mem::take(key));
    }
}

fn make_comparable(key: &mut SortExpr, schema: &DFSchema, null_is_least: bool) {
    if is_of_type(&key.expr, schema, DataType::is_nested) {
        let null_is_least = null_is_least || key.asc == key.nulls_first;
        key.expr = Key::Bytes { null_is_least }.of(std::mem::take(&mut key.expr));
    } else {
        make_plain(&mut key.expr, schema);
    }
}

/// Gives a window keys by which DataFusion finds its partitions and each row's peers. With
/// `null_is_least`, a NULL inside of a nested key is less than every value.
///
/// # Errors
///
/// Fails if a RANGE frame has an offset that cannot be added to its key.
pub fn make_window_keys_comparable(
    window: &mut WindowFunctionParams,
    schema: &DFSchema,
    null_is_least: bool,
) -> Result<()> {
    // The functions of one node must keep the same keys, so nothing here depends on the frame.
    window.partition_by.iter_mut().for_each(|key| make_plain(key, schema));
    window.order_by.iter_mut().for_each(|key| make_comparable(key, schema, null_is_least));
    check_offsets(window, schema)?;
    let is_refused = |data_type: &DataType| {
        use DataType::{Duration, Interval, Time32, Time64};
        data_type.is_binary()
            || matches!(data_type, Duration(_) | Interval(_) | Time32(_) | Time64(_))
    };
    if window.order_by.first().is_some_and(|key| is_of_type(&key.expr, schema, is_refused)) {
        // DataFusion can compare keys of these types, and refuses them only in the first place.
        window.order_by.insert(0, lit(1_i32).sort(true, true));
    }
    Ok(())
}

pub(super) fn of_windows(
    mut plan: LogicalPlan,
    config: &ConfigOptions,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(window) = &mut plan else { return Ok(Transformed::no(plan)) };
    for function in &mut window.window_expr {
        change_under_name(function, |function| {
            let Expr::WindowFunction(call) = function else { return Ok(()) };
            let schema = window.input.schema();
            if call.params.distinct || call.fun.name() == "collect_set" {
                call.params.args.iter_mut().for_each(|value| make_plain(value, schema));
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
        LogicalPlan::Sort(sort) => of_sort(&mut sort.expr, sort.input.schema(), null_is_least),
        LogicalPlan::Aggregate(aggregate) => {
            let schema = aggregate.input.schema();
            for key in aggregate.group_expr.iter_mut().flat_map(members) {
                of_group(key, schema)?;
            }
            for function in &mut aggregate.aggr_expr {
                change_under_name(function, |function| {
                    if let Expr::AggregateFunction(call) = function {
                        of_aggregate(call, schema, null_is_least);
                    }
                    Ok(())
                })?;
            }
        }
        LogicalPlan::Distinct(Distinct::All(input))
            if input.schema().fields().iter().any(|own| has_nested_floats(own.data_type())) =>
        {
            let mut keys: Vec<_> = input.schema().columns().into_iter().map(Expr::Column).collect();
            keys.iter_mut().try_for_each(|key| of_group(key, input.schema()))?;
            *input = Arc::new(LogicalPlanBuilder::from(Arc::clone(input)).project(keys)?.build()?);
        }
        LogicalPlan::Join(join) => of_join(join)?,
        _ => return Ok(Transformed::no(plan)),
    }
    Ok(Transformed::yes(plan))
}

fn of_sort(keys: &mut [SortExpr], schema: &DFSchema, null_is_least: bool) {
    let count = keys.len();
    for (index, key) in keys.iter_mut().enumerate() {
        let is_nested = is_of_type(&key.expr, schema, DataType::is_nested);
        // The two zeros are neighbours, so their order matters only if a later key is to break their
        // tie. A last key that stays a column can still let a LIMIT skip files.
        let has_ties =
            is_of_type(&key.expr, schema, has_floats) && (is_nested || index + 1 < count);
        if has_ties || (is_nested && null_is_least && key.asc != key.nulls_first) {
            make_comparable(key, schema, null_is_least);
        }
    }
}

fn members(key: &mut Expr) -> Vec<&mut Expr> {
    match key {
        Expr::GroupingSet(GroupingSet::Rollup(keys) | GroupingSet::Cube(keys)) => {
            keys.iter_mut().collect()
        }
        Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => sets.iter_mut().flatten().collect(),
        key => vec![key],
    }
}

fn of_group(key: &mut Expr, schema: &DFSchema) -> Result<()> {
    if !is_of_type(key, schema, has_nested_floats) {
        return Ok(());
    }
    change_under_name(key, |key| {
        make_plain(key, schema);
        Ok(())
    })
}

fn of_aggregate(call: &mut AggregateFunction, schema: &DFSchema, null_is_least: bool) {
    let params = &mut call.params;
    if params.distinct || call.func.name() == "collect_set" {
        // With DISTINCT the keys must stay the arguments.
        let keys = params.order_by.iter_mut().map(|key| &mut key.expr);
        params.args.iter_mut().chain(keys).for_each(|value| make_plain(value, schema));
    } else if !call.func.supports_within_group_clause() {
        params.order_by.iter_mut().for_each(|key| make_comparable(key, schema, null_is_least));
    }
}

/// A join sorts or hashes its keys, and filters one side by a list of the other's.
fn of_join(join: &mut Join) -> Result<()> {
    for (left, right) in &mut join.on {
        make_plain(left, join.left.schema());
        make_plain(right, join.right.schema());
    }
    let Some(filter) = join.filter.take() else { return Ok(()) };
    let schema = merge_schema(&[&join.left, &join.right]);
    let with_plain_sides = |expr| match expr {
        Expr::BinaryExpr(mut test)
            if matches!(test.op, Operator::Eq | Operator::IsNotDistinctFrom)
                && test.left.any_column_refs()
                && test.right.any_column_refs() =>
        {
            make_plain(&mut test.left, &schema);
            make_plain(&mut test.right, &schema);
            Ok(Transformed::yes(Expr::BinaryExpr(test)))
        }
        other => Ok(Transformed::no(other)),
    };
    join.filter = Some(filter.transform_up(with_plain_sides).data()?);
    Ok(())
}
