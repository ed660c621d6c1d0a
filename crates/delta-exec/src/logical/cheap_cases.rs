//! Computes a CASE for whole batches, where its branches cost little and cannot fail.
//!
//! DataFusion copies the remaining rows for each branch and merges the results, which then takes
//! several times as long as the branches do.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::optimizer::OptimizerConfig;

use crate::exprs::{any_part, can_fail, input_schema, is_null_literal, rewrite_exprs};
use crate::functions::choose::{self, MAX_BRANCHES};

pub(super) fn rewrite(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let exprs = match &plan {
        LogicalPlan::Projection(node) => [&node.expr[..], &[]],
        LogicalPlan::Aggregate(node) => [&node.group_expr[..], &node.aggr_expr],
        _ => return Ok(plan),
    };
    if !exprs.into_iter().flatten().any(|expr| any_part(expr, |own| matches!(own, Expr::Case(_)))) {
        return Ok(plan);
    }
    let schema = input_schema(&plan)?;
    rewrite_exprs(plan, |expr| {
        let replace = |part: Expr| match &part {
            Expr::Case(case) if let Some(call) = as_call(case, &schema) => Transformed::yes(call),
            _ => Transformed::no(part),
        };
        expr.transform_up(|part| Ok(replace(part))).data()
    })
}

fn as_call(case: &Case, schema: &DFSchema) -> Option<Expr> {
    let Case { expr: None, when_then_expr: branches, else_expr } = case else { return None };
    // For one branch without ELSE, DataFusion only masks its result.
    let is_mask = branches.len() == 1 && else_expr.as_deref().is_none_or(is_null_literal);
    if is_mask || branches.len() > MAX_BRANCHES {
        return None;
    }
    let results = || branches.iter().map(|(_, result)| &**result).chain(else_expr.as_deref());
    let conditions = || branches.iter().map(|(condition, _)| &**condition);
    // The first condition is computed for all rows anyway.
    if !results().chain(conditions().skip(1)).all(|part| is_cheap(part, schema)) {
        return None;
    }
    let data_type = results().next()?.get_type(schema).ok()?;
    let has_type =
        |part: &Expr, wanted: &DataType| part.get_type(schema).is_ok_and(|own| own == *wanted);
    let fits = (data_type.is_primitive() || data_type.is_string())
        && results().all(|result| has_type(result, &data_type))
        && conditions().all(|condition| has_type(condition, &DataType::Boolean));
    let otherwise = match else_expr {
        _ if !fits => return None,
        Some(otherwise) => (**otherwise).clone(),
        None => lit(ScalarValue::try_from(&data_type).ok()?),
    };
    let pairs = conditions().zip(results()).flat_map(<[&Expr; 2]>::from).cloned();
    Some(choose::function().call([otherwise].into_iter().chain(pairs).collect()))
}

fn is_cheap(expr: &Expr, schema: &DFSchema) -> bool {
    let is_costly = |part: &Expr| {
        !matches!(
            part,
            Expr::Column(_)
                | Expr::Literal(..)
                | Expr::BinaryExpr(_)
                | Expr::Cast(_)
                | Expr::Not(_)
                | Expr::IsNull(_)
                | Expr::IsNotNull(_)
                | Expr::InList(_)
        )
    };
    !any_part(expr, is_costly) && !can_fail(expr, schema)
}
