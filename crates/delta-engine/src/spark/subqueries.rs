//! Rewrites IN and EXISTS subqueries to forms that DataFusion gets right.
//!
//! It joins on `x IN (..)` and takes "no partner" for FALSE, where SQL has NULL if either side
//! holds one. That is harmless only where FALSE and NULL both drop the row. And it plans these
//! subqueries in a WHERE clause only.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr,
    exists, lit, scalar_subquery, when,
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
        _ => spell_out_in(predicate, schema),
    }
}

/// Rewrites an expression anywhere else.
pub(super) fn elsewhere(expr: Expr, schema: &DFSchema) -> Result<Expr> {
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
        let candidates = named_value(subquery.subquery)?;
        let any = |condition: Expr| {
            Ok::<_, datafusion::error::DataFusionError>(exists(Arc::new(
                candidates.clone().filter(condition)?.build()?,
            )))
        };
        let value = Expr::Column(Column::new(Some("__in"), "__value"));
        let is_found = any(value.clone().eq(as_outer_reference(needle.as_ref().clone(), schema)?))?;
        let is_unknown = any(value.is_null())?
            .or(needle.is_null().and(exists(Arc::new(candidates.clone().build()?))));
        let outcome = when(is_found, lit(!negated))
            .when(is_unknown, lit(ScalarValue::Boolean(None)))
            .otherwise(lit(negated))?;
        Ok(Transformed::yes(outcome))
    };
    expr.transform_up(spelled).data()
}

/// The subquery under names that cannot hide a column of the outer query.
fn named_value(subquery: Arc<LogicalPlan>) -> Result<LogicalPlanBuilder> {
    let [column] = &subquery.schema().columns()[..] else {
        return plan_err!("the subquery of IN must have one column");
    };
    LogicalPlanBuilder::from(subquery)
        .project([Expr::Column(column.clone()).alias("__value")])?
        .alias("__in")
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
