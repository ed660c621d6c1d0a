//! Makes AND, OR and an aggregate's FILTER short-circuit for each row.
//!
//! DataFusion computes both operands for a whole batch, so `n = 0 OR 1 / n > 2` would fail. Only
//! CASE is lazy for each row, so an operand that can fail is "guarded": wrapped in a CASE.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Case, Expr, LogicalPlan, Operator, binary_expr, case, lit, when};
use datafusion::optimizer::OptimizerConfig;

use crate::exprs::{can_fail, input_schema, null_boolean, rewrite_exprs, terms};
use crate::once::evaluate_once;

/// An operand with more nodes than this is never duplicated, so that nested ANDs and ORs cannot
/// grow exponentially.
const MAX_REPEATED_NODES: usize = 64;

/// How many operands of one AND or OR are nested in each other before a new chunk starts.
const MAX_NESTED_RUNS: usize = 24;

/// How the result of a boolean expression is used.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// TRUE, FALSE and NULL must all be preserved.
    Value,
    /// Only TRUE matters, so NULL may be replaced with FALSE.
    Condition,
    /// A filter predicate. Its top-level ANDs and ORs are kept, so that scans can skip files by
    /// them. The physical rule `GuardFilters` guards them later.
    Filter,
}

pub(super) fn rewrite(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let schema = input_schema(&plan)?;
    match plan {
        LogicalPlan::Join(mut join) => {
            let filter = join.filter.take().map(|filter| guard(filter, Use::Condition, &schema));
            let plan = rewrite_exprs(LogicalPlan::Join(join), |key| guarded(key, &schema))?;
            let LogicalPlan::Join(mut join) = plan else { return Ok(plan) };
            join.filter = filter.transpose()?;
            Ok(LogicalPlan::Join(join))
        }
        LogicalPlan::Filter(_) | LogicalPlan::TableScan(_) => {
            rewrite_exprs(plan, |filter| guard(filter, Use::Filter, &schema))
        }
        _ => rewrite_exprs(plan, |value| guarded(value, &schema)),
    }
}

/// Rewrites AND and OR to short-circuit: an operand that can fail is not evaluated for a row whose
/// result the earlier operands have decided.
///
/// # Errors
///
/// Fails if the expression does not fit the schema.
pub fn guarded(value: Expr, schema: &DFSchema) -> Result<Expr> {
    guard(value, Use::Value, schema)
}

#[recursive::recursive]
fn guard(expr: Expr, usage: Use, schema: &DFSchema) -> Result<Expr> {
    match expr {
        Expr::BinaryExpr(ref binary) if matches!(binary.op, Operator::And | Operator::Or) => {
            let op = binary.op;
            let terms = terms(expr, op).into_iter().map(|term| guard(term, usage, schema));
            chain(terms.collect::<Result<_>>()?, op, usage, schema)
        }
        Expr::Case(Case { expr: None, when_then_expr, else_expr }) => {
            let result_use = if usage == Use::Value { Use::Value } else { Use::Condition };
            let part = |part: Box<Expr>, usage| guard(*part, usage, schema).map(Box::new);
            let branches = when_then_expr
                .into_iter()
                .map(|(when, then)| Ok((part(when, Use::Condition)?, part(then, result_use)?)));
            let branches = branches.collect::<Result<_>>()?;
            let otherwise = else_expr.map(|value| part(value, result_use)).transpose()?;
            Ok(Expr::Case(Case::new(None, branches, otherwise)))
        }
        other => guard_by_filter(other, schema)?
            .map_children(|operand| guarded(operand, schema).map(Transformed::yes))
            .data(),
    }
}

/// Joins `terms` with `op` (AND or OR), using a CASE where a term that can fail needs a guard.
fn chain(terms: Vec<Expr>, op: Operator, usage: Use, schema: &DFSchema) -> Result<Expr> {
    let decisive = op == Operator::Or;
    // Group the terms into runs that are evaluated eagerly. A term that can fail starts a new run.
    let mut runs: Vec<Expr> = Vec::new();
    for term in terms {
        let run = match runs.pop_if(|_| usage == Use::Filter || !can_fail(&term, schema)) {
            Some(run) => binary_expr(run, op, term),
            None => term,
        };
        runs.push(run);
    }
    if usage == Use::Value {
        // Chunks of runs are joined first, since DataFusion's time grows faster than a CASE's depth.
        let join = |runs: Vec<Expr>| {
            let mut runs = runs.into_iter();
            let first = runs.next().unwrap_or(lit(!decisive));
            runs.try_fold(first, |left, right| lazy_value(left, op, right, schema))
        };
        let chunks = runs.chunks(MAX_NESTED_RUNS).map(|chunk| join(chunk.to_vec()));
        return join(chunks.collect::<Result<_>>()?);
    }
    let last = runs.pop().unwrap_or(lit(!decisive));
    if runs.is_empty() {
        return Ok(last);
    }
    let branches = runs.into_iter().map(|run| {
        let decides = if decisive { run } else { run.is_not_true() };
        (Box::new(decides), Box::new(lit(decisive)))
    });
    Ok(Expr::Case(Case::new(None, branches.collect(), Some(Box::new(last)))))
}

/// Builds a short-circuiting `left op right` that preserves three-valued logic. Each operand is
/// evaluated at most once per row.
fn lazy_value(left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    let decisive = op == Operator::Or;
    let mut nodes = 0;
    right.apply(|_| {
        nodes += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if nodes > MAX_REPEATED_NODES {
        return evaluate_once(left, schema, |left| {
            when(left.clone().eq(lit(decisive)), lit(decisive))
                .otherwise(binary_expr(left, op, right))
        });
    }
    // `WHEN NULL` never matches, so the ELSE branch handles a NULL `left`.
    case(left)
        .when(lit(decisive), lit(decisive))
        .when(lit(!decisive), right.clone())
        .otherwise(binary_expr(null_boolean(), op, right))
}

/// Keeps the arguments of an aggregate from being computed for the rows that its FILTER drops.
fn guard_by_filter(mut call: Expr, schema: &DFSchema) -> Result<Expr> {
    let (filter, arguments, order) = match &mut call {
        Expr::AggregateFunction(call) => {
            (&call.params.filter, &mut call.params.args, call.params.order_by.as_mut_slice())
        }
        Expr::WindowFunction(call) => (&call.params.filter, &mut call.params.args, &mut [][..]),
        _ => return Ok(call),
    };
    let conditions = filter.iter().flat_map(|filter| split_conjunction(filter));
    let Some(filter) = conjunction(conditions.filter(|term| !term.is_volatile()).cloned()) else {
        return Ok(call);
    };
    let values = arguments.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr));
    for (index, argument) in values.enumerate() {
        // A constant after the first argument, such as a percentile's fraction, must stay constant.
        if (index == 0 || argument.any_column_refs()) && can_fail(argument, schema) {
            *argument = when(filter.clone(), std::mem::take(argument)).end()?;
        }
    }
    Ok(call)
}
