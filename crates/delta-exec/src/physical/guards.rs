//! Makes the top-level ANDs and ORs of each `FilterExec` short-circuit. This runs after filter
//! pushdown, so that scans see the original predicates.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal,
    NotExpr, lit,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

use super::Plan;
use crate::exprs::{INFALLIBLE_FUNCTIONS, is_infallible_operator};

pub(super) fn guard_filters(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let guard = |node: Plan| {
        let Some(filter) = node.downcast_ref::<FilterExec>() else {
            return Ok(Transformed::no(node));
        };
        let condition = guarded_condition(filter.predicate())?;
        if Arc::ptr_eq(&condition, filter.predicate()) {
            return Ok(Transformed::no(node));
        }
        let filter = FilterExecBuilder::from(filter).with_predicate(condition).build()?;
        Ok(Transformed::yes(Arc::new(filter) as Plan))
    };
    plan.transform_up(guard).data()
}

/// Returns a predicate that is TRUE for the same rows as `condition`, but short-circuits: an
/// operand of its top-level ANDs and ORs that can fail is not evaluated for a row that is already
/// decided.
///
/// # Errors
///
/// Fails if DataFusion cannot build a CASE from the operands.
#[recursive::recursive]
pub fn guarded_condition(condition: &PhysicalExprRef) -> Result<PhysicalExprRef> {
    let op = match condition.downcast_ref::<BinaryExpr>().map(|binary| *binary.op()) {
        Some(op @ (Operator::And | Operator::Or)) if can_fail(condition) => op,
        _ => return Ok(Arc::clone(condition)),
    };
    // Group the terms into runs that are evaluated eagerly. A term that can fail starts a new run.
    let mut runs: Vec<PhysicalExprRef> = Vec::new();
    let mut pending = vec![condition];
    while let Some(term) = pending.pop() {
        if let Some(chain) = term.downcast_ref::<BinaryExpr>().filter(|chain| *chain.op() == op) {
            pending.extend([chain.right(), chain.left()]);
            continue;
        }
        let run = match runs.pop_if(|_| !can_fail(term)) {
            Some(run) => Arc::new(BinaryExpr::new(run, op, Arc::clone(term))),
            None => guarded_condition(term)?,
        };
        runs.push(run);
    }
    let decisive = op == Operator::Or;
    let last = runs.pop().unwrap_or_else(|| lit(!decisive));
    if runs.is_empty() {
        return Ok(last);
    }
    let branches = runs.into_iter().map(|run| {
        let is_not_true = |run| Arc::new(BinaryExpr::new(run, Operator::IsDistinctFrom, lit(true)));
        (if decisive { run } else { is_not_true(run) }, lit(decisive))
    });
    Ok(Arc::new(CaseExpr::try_new(None, branches.collect(), Some(last))?))
}

pub(super) fn can_fail(expr: &PhysicalExprRef) -> bool {
    let is_infallible = |part: &PhysicalExprRef| {
        part.is::<Column>()
            || part.is::<Literal>()
            || part.is::<ScalarSubqueryExpr>()
            || part.is::<NotExpr>()
            || part.is::<IsNullExpr>()
            || part.is::<IsNotNullExpr>()
            || part.is::<InListExpr>()
            || part.is::<LikeExpr>()
            || part
                .downcast_ref::<BinaryExpr>()
                .is_some_and(|binary| is_infallible_operator(*binary.op()))
            || (part.downcast_ref::<ScalarFunctionExpr>())
                .is_some_and(|call| INFALLIBLE_FUNCTIONS.contains(&call.name()))
    };
    expr.exists(|part| Ok(!is_infallible(part))).unwrap_or(true)
}
