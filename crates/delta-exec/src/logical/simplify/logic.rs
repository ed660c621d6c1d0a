//! Simplifies AND, OR, NOT and CASE. No rewrite moves a term that can fail ahead of a term that
//! guards it.

use std::collections::HashSet;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Like, Operator, binary_expr, lit};

use super::comparisons::SHORT_LIST;
use crate::exprs::{as_boolean, can_fail, conjuncts, is_null_literal, terms, without_duplicates};

/// Simplifies a chain of AND or of OR.
pub(super) fn chain(chain: BinaryExpr, schema: &DFSchema) -> Transformed<Expr> {
    let op = chain.op;
    let decisive = op == Operator::Or;
    let mut terms = terms(Expr::BinaryExpr(chain), op);
    let count = terms.len();
    if terms.iter().any(|term| as_boolean(term) == Some(decisive)) {
        return Transformed::yes(lit(decisive));
    }
    terms.retain(|term| as_boolean(term).is_none());
    let mut terms = without_duplicates(terms);
    if op == Operator::Or {
        if let Some(factored) = factored(&terms, schema) {
            return Transformed::yes(factored);
        }
        if let Some(list) = as_in_list(&terms) {
            terms = vec![list];
        }
    }
    let is_changed = terms.len() != count;
    let chain = terms.into_iter().reduce(|left, right| binary_expr(left, op, right));
    Transformed::new_transformed(chain.unwrap_or(lit(!decisive)), is_changed)
}

/// Rewrites `(k AND a) OR (k AND b)` to `k AND (a OR b)`, so that a join or a scan can use `k`.
fn factored(alternatives: &[Expr], schema: &DFSchema) -> Option<Expr> {
    let (first, others) = alternatives.split_first().filter(|(_, others)| !others.is_empty())?;
    let mut common = split_conjunction(first);
    for other in others {
        let own: HashSet<_> = split_conjunction(other).into_iter().collect();
        common.retain(|term| own.contains(term));
        if common.is_empty() {
            return None;
        }
    }
    common.retain(|term| !term.is_volatile() && !can_fail(term, schema));
    let rest = alternatives.iter().map(|alternative| {
        let own = conjuncts(alternative.clone()).into_iter();
        conjunction(own.filter(|term| !common.contains(&term))).unwrap_or(lit(true))
    });
    Some(conjunction(common.iter().copied().cloned())?.and(rest.reduce(Expr::or)?))
}

/// Rewrites `x = 1 OR x = 2 OR ...` to an IN list, if there are more than [`SHORT_LIST`] values.
fn as_in_list(alternatives: &[Expr]) -> Option<Expr> {
    let mut needle = None;
    let mut values = Vec::new();
    for alternative in alternatives {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = alternative else {
            return None;
        };
        let column = left.try_as_col()?;
        // Floats are left as equalities, because an IN list distinguishes -0.0 from 0.0, and `=`
        // does not.
        if *needle.get_or_insert(column) != column || right.as_literal()?.data_type().is_floating()
        {
            return None;
        }
        values.push(right.as_ref().clone());
    }
    let needle = Expr::Column(needle?.clone());
    (values.len() > SHORT_LIST).then(|| needle.in_list(values, false))
}

/// Negates `operand`, pushing the NOT down so that file skipping and joins can see the comparisons.
#[recursive::recursive]
pub(super) fn negate(operand: Expr) -> Transformed<Expr> {
    Transformed::yes(match operand {
        Expr::Not(inner) => *inner,
        Expr::IsNull(inner) => Expr::IsNotNull(inner),
        Expr::IsNotNull(inner) => Expr::IsNull(inner),
        Expr::InList(list) => Expr::InList(InList { negated: !list.negated, ..list }),
        Expr::Like(like) => Expr::Like(Like { negated: !like.negated, ..like }),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            negate(*left).data.or(negate(*right).data)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            negate(*left).data.and(negate(*right).data)
        }
        Expr::BinaryExpr(binary) if let Some(op) = binary.op.negate() => {
            Expr::BinaryExpr(BinaryExpr { op, ..binary })
        }
        other => return Transformed::no(Expr::Not(Box::new(other))),
    })
}

/// Drops the branches of a CASE that a constant WHEN condition makes unreachable.
pub(super) fn case(case: Case, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let Case { expr: None, when_then_expr: branches, else_expr } = &case else {
        return Ok(Transformed::no(Expr::Case(case)));
    };
    if !branches.iter().any(|(when, _)| when.as_literal().is_some()) {
        return Ok(Transformed::no(Expr::Case(case)));
    }
    let mut otherwise = else_expr.clone();
    let mut kept = Vec::new();
    for (when, then) in branches {
        if as_boolean(when) == Some(true) {
            otherwise = Some(then.clone());
            break;
        }
        if as_boolean(when).is_none() && !is_null_literal(when) {
            kept.push((when.clone(), then.clone()));
        }
    }
    Ok(Transformed::yes(match (kept.is_empty(), otherwise) {
        (false, otherwise) => Expr::Case(Case::new(None, kept, otherwise)),
        (true, Some(only)) => *only,
        (true, None) => lit(ScalarValue::try_new_null(&context.get_data_type(&Expr::Case(case))?)?),
    }))
}
