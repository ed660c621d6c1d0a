//! Helpers that the rules share for inspecting and rewriting expressions and plans.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Filter, LogicalPlan, Operator, Projection, lit,
};

/// How many projections in a row may be merged into one. DataFusion's time grows much faster than
/// the depth of the merged expressions.
pub(crate) const MAX_MERGED_PROJECTIONS: usize = 6;

/// Whether `test` holds for `expr` or any subexpression. Subquery plans are not searched.
pub(crate) fn any_part(expr: &Expr, mut test: impl FnMut(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(test(part))).unwrap_or(true)
}

/// Whether an operator never raises an error, whatever its operands are.
pub(crate) fn is_infallible_operator(op: Operator) -> bool {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom | And | Or)
}

/// Scalar functions that never raise an error, whatever their arguments are.
pub(crate) const INFALLIBLE_FUNCTIONS: [&str; 4] =
    ["contains", "ends_with", "get_field", "starts_with"];

/// Aggregates that refuse no value. A sum is computed in a type that is too wide to overflow.
pub(crate) const INFALLIBLE_AGGREGATES: [&str; 6] =
    ["avg", "count", "max", "min", "sum", "__wide_sum"];

/// Whether some row could make the expression raise an error. Any operator, cast or function that
/// is not known to be safe counts as fallible.
pub(crate) fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    any_part(expr, |part| match part {
        Expr::BinaryExpr(binary) => !is_infallible_operator(binary.op),
        Expr::Cast(cast) => {
            !cast.expr.get_type(schema).is_ok_and(|from| widens(&from, cast.field.data_type()))
        }
        Expr::ScalarFunction(call) => !INFALLIBLE_FUNCTIONS.contains(&call.name()),
        Expr::Negative(_) | Expr::SimilarTo(_) | Expr::HigherOrderFunction(_) => true,
        _ => false,
    })
}

/// Whether a cast is lossless: it accepts every value, keeps their order, and keeps distinct values
/// distinct.
pub(crate) fn widens(from: &DataType, to: &DataType) -> bool {
    let digits = |data_type: &DataType| match data_type {
        DataType::Decimal128(precision, scale) => {
            Some((i16::from(*precision) - i16::from(*scale), *scale))
        }
        DataType::Int8 | DataType::UInt8 => Some((3, 0)),
        DataType::Int16 | DataType::UInt16 => Some((5, 0)),
        DataType::Int32 | DataType::UInt32 => Some((10, 0)),
        DataType::Int64 | DataType::UInt64 => Some((20, 0)),
        _ => None,
    };
    match (from, to) {
        (_, DataType::Decimal128(..)) => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
        _ if from.is_integer() && to.is_signed_integer() => {
            from.primitive_width() < to.primitive_width()
        }
        _ => from == to || (from.is_string() && to.is_string()),
    }
}

/// Splits a chain of `op` (AND or OR) into its operands, from left to right.
pub(crate) fn terms(expr: Expr, op: Operator) -> Vec<Expr> {
    let mut pending = vec![expr];
    let mut terms = Vec::new();
    while let Some(next) = pending.pop() {
        match next {
            Expr::BinaryExpr(binary) if binary.op == op => {
                pending.extend([*binary.right, *binary.left]);
            }
            Expr::Alias(alias) => pending.push(*alias.expr),
            term => terms.push(term),
        }
    }
    terms
}

/// Splits an optional condition at its ANDs. `None` has no conjuncts.
pub(crate) fn conjuncts(condition: impl Into<Option<Expr>>) -> Vec<Expr> {
    condition.into().map_or_else(Vec::new, |condition| terms(condition, Operator::And))
}

/// Removes duplicates, keeping each first occurrence. Volatile expressions are always kept.
pub(crate) fn without_duplicates(exprs: Vec<Expr>) -> Vec<Expr> {
    let mut seen = HashSet::new();
    let is_new: Vec<_> = exprs.iter().map(|expr| seen.insert(expr) || expr.is_volatile()).collect();
    exprs.into_iter().zip(is_new).filter_map(|(expr, is_new)| is_new.then_some(expr)).collect()
}

pub(crate) fn null_boolean() -> Expr {
    lit(ScalarValue::Boolean(None))
}

pub(crate) fn is_null_literal(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(ScalarValue::is_null)
}

pub(crate) fn as_boolean(expr: &Expr) -> Option<bool> {
    match expr.as_literal()? {
        ScalarValue::Boolean(value) => *value,
        _ => None,
    }
}

pub(crate) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// Whether a schema has every column that the expression reads.
pub(crate) fn reads_only(expr: &Expr, schema: &DFSchema) -> bool {
    expr.column_refs().into_iter().all(|column| schema.has_column(column))
}

/// Replaces each column of `schema` in `expr` with the element of `values` at the column's index.
pub(crate) fn inline(expr: Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
    expr.transform_up(|part| {
        let index = part.try_as_col().and_then(|column| schema.maybe_index_of_column(column));
        Ok(match index.and_then(|index| values.get(index)) {
            Some(value) => Transformed::yes(value.clone().unalias_nested().data),
            None => Transformed::no(part),
        })
    })
    .data()
}

pub(crate) fn replace_columns(expr: Expr, values: &HashMap<Column, Expr>) -> Result<Expr> {
    expr.transform_up(|part| {
        Ok(match part.try_as_col().and_then(|column| values.get(column)) {
            Some(value) => Transformed::yes(value.clone()),
            None => Transformed::no(part),
        })
    })
    .data()
}

/// Aliases `value` to the name and qualifier of the column `name`, unless it is that column.
pub(crate) fn named(value: Expr, name: &Column) -> Expr {
    if value.try_as_col() == Some(name) {
        return value;
    }
    value.alias_qualified(name.relation.clone(), &name.name)
}

pub(crate) fn project(
    plan: impl Into<Arc<LogicalPlan>>,
    values: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Projection::try_new(values.into_iter().collect(), plan.into()).map(LogicalPlan::Projection)
}

/// Renames the columns of `plan`, by position, to the names in `schema`.
pub(crate) fn renamed(plan: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    let names = schema.columns();
    if plan.schema().columns() == names {
        return Ok(plan);
    }
    let columns = columns_of(&plan).into_iter().zip(&names);
    project(plan, columns.map(|(column, name)| named(column, name)))
}

/// Filters `plan` by `conditions`, which must be boolean. `Filter::try_new` would check that, in a
/// time that grows with the square of their number.
pub(crate) fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(match conjunction(conditions) {
        Some(all) => LogicalPlan::Filter(Filter::new(all.unalias_nested().data, Arc::new(plan))),
        None => plan,
    })
}

/// Returns the schema against which the expressions of a plan node are resolved.
pub(crate) fn input_schema(plan: &LogicalPlan) -> Result<Arc<DFSchema>> {
    Ok(match (plan, plan.inputs().as_slice()) {
        (LogicalPlan::TableScan(scan), _) => {
            let columns: Arc<Schema> = scan.source.schema();
            Arc::new(DFSchema::try_from_qualified_schema(scan.table_name.clone(), &columns)?)
        }
        (_, [input]) => Arc::clone(input.schema()),
        (_, inputs) => Arc::new(merge_schema(inputs)),
    })
}

/// Rewrites the expressions of a plan node, and keeps the node's output column names.
pub(crate) fn rewrite_exprs(
    plan: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let names = NamePreserver::new(&plan);
    let mut keeping_name = |expr: Expr| {
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(rewrite(expr)?)))
    };
    plan.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut keeping_name),
        _ => keeping_name(expr),
    })
    .data()
}
