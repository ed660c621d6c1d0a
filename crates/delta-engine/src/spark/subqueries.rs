//! Rewrites IN and EXISTS subqueries to forms that DataFusion gets right.
//!
//! It joins on `x IN (..)` and takes "no partner" for FALSE, where SQL has NULL if either side
//! holds one. That is harmless only where FALSE and NULL both drop the row. And it plans these
//! subqueries in a WHERE clause only, and a correlated scalar subquery only if it aggregates.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Distinct, Expr, ExprSchemable, Filter, LogicalPlan,
    LogicalPlanBuilder, Operator, Projection, Subquery, Volatility, binary_expr, create_udf,
    exists, lit, not_exists, scalar_subquery, when,
};

/// Rewrites the predicate of a WHERE or HAVING clause.
pub(super) fn in_filter(predicate: Expr, schema: &DFSchema) -> Result<Expr> {
    match predicate {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            Ok(binary_expr(in_filter(*left, schema)?, Operator::And, in_filter(*right, schema)?))
        }
        // An uncorrelated NOT IN becomes an anti join that knows about NULL.
        Expr::InSubquery(InSubquery { negated, ref subquery, ref expr })
            if expr.any_column_refs() && (!negated || subquery.outer_ref_columns.is_empty()) =>
        {
            Ok(predicate)
        }
        Expr::InSubquery(InSubquery { expr: needle, subquery, negated: true }) => {
            let candidates = Candidates::new(&subquery, &needle)?;
            let is_equal = candidates.value.clone().eq(as_outer_reference(*needle, schema)?);
            Ok(not_exists(candidates.such_that(is_equal.is_not_false())?))
        }
        _ => spell_out_in(predicate, schema),
    }
}

/// A correlated subquery becomes a join, which loses the row that an aggregate makes from no rows,
/// and counts a LIMIT or OFFSET over all outer rows at once.
pub(super) fn check_joinable(plan: &LogicalPlan) -> Result<()> {
    let is_sensitive = |node: &LogicalPlan| {
        let depends_on_count = match node {
            LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
            LogicalPlan::Limit(limit) => limit.skip.is_some(),
            _ => false,
        };
        Ok(depends_on_count && node.exists(|below| Ok(below.contains_outer_reference()))?)
    };
    if plan.exists(is_sensitive)? {
        return plan_err!(
            "a correlated IN or EXISTS cannot have OFFSET, or an aggregate without GROUP BY. Compare with a scalar subquery instead"
        );
    }
    Ok(())
}

/// DataFusion plans a correlated scalar subquery only if it aggregates. So a plain one takes its
/// first row, and a count shows whether an outer row has a second.
pub(super) fn as_lookup(subquery: &Subquery) -> Result<Option<Expr>> {
    let LogicalPlan::Projection(Projection { expr, input, .. }) = subquery.subquery.as_ref() else {
        return Ok(None);
    };
    let ([value], LogicalPlan::Filter(filter)) = (expr.as_slice(), input.as_ref()) else {
        return Ok(None);
    };
    if !filter.predicate.contains_outer() || matches!(*filter.input, LogicalPlan::Aggregate(_)) {
        return Ok(None);
    }
    let total = |function: Expr| -> Result<Expr> {
        let rows = LogicalPlanBuilder::from(Arc::clone(input))
            .aggregate(Vec::<Expr>::new(), [function])?;
        Ok(scalar_subquery(Arc::new(rows.build()?)))
    };
    let check = create_udf(
        "at_most_one",
        vec![DataType::Int64],
        DataType::Boolean,
        Volatility::Immutable,
        Arc::new(at_most_one),
    );
    let first = total(first_value(value.clone().unalias(), Vec::new()))?;
    when(check.call(vec![total(count_all())?]), first).end().map(Some)
}

fn at_most_one(counts: &[ColumnarValue]) -> Result<ColumnarValue> {
    let counts = ColumnarValue::values_to_arrays(counts)?;
    if counts
        .iter()
        .flat_map(|counts| counts.as_primitive::<Int64Type>())
        .any(|count| count > Some(1))
    {
        return exec_err!(
            "a subquery that stands for one value has more than one row. Narrow it, or use an aggregate such as max"
        );
    }
    Ok(ColumnarValue::Scalar(true.into()))
}

pub(super) fn in_values(cell: Expr) -> Result<Expr> {
    if cell.exists(|expr| {
        Ok(matches!(expr, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)))
    })? {
        return plan_err!("VALUES cannot hold a subquery. Use SELECT instead");
    }
    Ok(cell)
}

pub(super) fn elsewhere(expr: Expr, _: &DFSchema) -> Result<Expr> {
    if expr.exists(|expr| Ok(matches!(expr, Expr::InSubquery(_) | Expr::Exists(_))))? {
        return plan_err!(
            "IN and EXISTS subqueries work in WHERE, HAVING and the select list only. Compute this one in a subquery in FROM"
        );
    }
    Ok(expr)
}

pub(super) fn in_select_list(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let counted = |expr| {
        let Expr::Exists(Exists { subquery, negated }) = expr else {
            return Ok(Transformed::no(expr));
        };
        let rows = LogicalPlanBuilder::from(subquery.subquery)
            .aggregate(Vec::<Expr>::new(), [count_all()])?;
        let op = if negated { Operator::Eq } else { Operator::Gt };
        Ok(Transformed::yes(binary_expr(scalar_subquery(Arc::new(rows.build()?)), op, lit(0_i64))))
    };
    spell_out_in(expr, schema)?.transform_up(counted).data()
}

fn spell_out_in(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let spelled = |expr| {
        let Expr::InSubquery(InSubquery { expr: needle, subquery, negated }) = expr else {
            return Ok(Transformed::no(expr));
        };
        let candidates = Candidates::new(&subquery, &needle)?;
        let any = |condition| candidates.such_that(condition).map(exists);
        let value = || candidates.value.clone();
        let is_found = any(value().eq(as_outer_reference(needle.as_ref().clone(), schema)?))?;
        let is_unknown = any(value().is_null())?.or(needle.is_null().and(any(lit(true))?));
        let outcome = when(is_found, lit(!negated))
            .when(is_unknown, lit(ScalarValue::Boolean(None)))
            .otherwise(lit(negated))?;
        Ok(Transformed::yes(outcome))
    };
    expr.transform_up(spelled).data()
}

/// The subquery of an IN, as `SELECT value FROM rows WHERE correlation`. DataFusion loses columns
/// when it decorrelates two filters with a projection between them, so conditions join that WHERE.
struct Candidates {
    value: Expr,
    rows: Arc<LogicalPlan>,
    correlation: Expr,
}

impl Candidates {
    fn new(subquery: &Subquery, needle: &Expr) -> Result<Self> {
        let mut plan = subquery.subquery.as_ref();
        if subquery.outer_ref_columns.is_empty() {
            // These names cannot hide a column of the outer query.
            let columns = plan
                .schema()
                .columns()
                .into_iter()
                .map(|column| Expr::Column(column).alias("__value"));
            let rows =
                LogicalPlanBuilder::from(plan.clone()).project(columns)?.alias("__in")?.build()?;
            let value = Expr::Column(Column::new(Some("__in"), "__value"));
            return Ok(Self { value, rows: Arc::new(rows), correlation: lit(true) });
        }
        if let LogicalPlan::Distinct(Distinct::All(input)) = plan {
            plan = input;
        }
        if let LogicalPlan::Projection(Projection { expr, input, .. }) = plan
            && let ([value], LogicalPlan::Filter(Filter { predicate, input: rows, .. })) =
                (expr.as_slice(), input.as_ref())
            && !needle.column_refs().iter().any(|column| rows.schema().has_column(column))
        {
            return Ok(Self {
                value: value.clone().unalias(),
                rows: Arc::clone(rows),
                correlation: predicate.clone(),
            });
        }
        plan_err!(
            "here a correlated IN must be a plain SELECT .. WHERE whose tables have their own aliases. Rewrite it with EXISTS"
        )
    }

    fn such_that(&self, condition: Expr) -> Result<Arc<LogicalPlan>> {
        let rows = LogicalPlanBuilder::from(Arc::clone(&self.rows))
            .filter(self.correlation.clone().and(condition))?;
        Ok(Arc::new(rows.project([self.value.clone()])?.build()?))
    }
}

fn as_outer_reference(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let outer = |expr: Expr| match &expr {
        Expr::Column(column) => Ok(Transformed::yes(Expr::OuterReferenceColumn(
            expr.to_field(schema)?.1,
            column.clone(),
        ))),
        _ => Ok(Transformed::no(expr)),
    };
    expr.transform_up(outer).data()
}
