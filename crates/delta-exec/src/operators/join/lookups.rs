//! Finds the parts of a join's filter by which an index can narrow down the candidates.
//!
//! A lookup only has to find every match: the whole filter is still evaluated on what it finds. Its
//! expressions are evaluated on all rows of one side, also on those that the filter would have
//! protected them from. So an error in them is never reported, and the lookup is not used.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef as Expr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, Column, InListExpr, IsNullExpr, LambdaExpr, Literal,
};
use datafusion::physical_expr::utils::{collect_columns, conjunction_opt, split_conjunction};
use datafusion::physical_plan::joins::utils::JoinFilter;

use super::keys::Key;

/// An OR with more alternatives than this is not given an index for each.
const MAX_ALTERNATIVES: usize = 16;

/// Conditions that some of a join's matches all meet.
#[derive(Debug, Clone, Default)]
pub(super) struct Lookup {
    pub keys: Vec<Key>,
    pub bounds: Vec<Bound>,
    /// Conditions on the build row alone.
    pub on_build: Vec<Expr>,
    /// Conditions on the probe row alone.
    pub on_probe: Vec<Expr>,
    /// If there is a lookup for each alternative of an OR, this one's, on the filter's columns. A
    /// match belongs to the lookup of the first alternative that holds for it.
    pub alternative: Option<Expr>,
}

/// An inequality between a value of each side.
#[derive(Debug, Clone)]
pub(super) struct Bound {
    pub build: Expr,
    pub probe: Expr,
    /// Whether the probe value is an upper bound for the build value.
    pub is_upper: bool,
    pub is_strict: bool,
}

/// Moves the filter's equalities of two columns to `keys`, and returns the rest. DataFusion leaves
/// `<=>` in the filter of a join that also has `=`.
pub(super) fn take_keys(filter: &JoinFilter, keys: &mut Vec<Key>) -> Option<JoinFilter> {
    let is_plain = |operand: &&Expr| {
        operand.is::<Column>()
            && operand.data_type(filter.schema()).is_ok_and(|own| !own.is_floating())
    };
    let mut terms = split_conjunction(filter.expression());
    let count = terms.len();
    terms.retain(|term| {
        let mut found = Lookup::default();
        if term.children().iter().all(is_plain) {
            found.add(term, filter);
        }
        let is_key = !found.keys.is_empty();
        keys.extend(found.keys);
        !is_key
    });
    if terms.len() == count {
        return Some(filter.clone());
    }
    let rest = conjunction_opt(terms.into_iter().cloned())?;
    Some(JoinFilter::new(rest, filter.column_indices().to_vec(), Arc::clone(filter.schema())))
}

/// Returns lookups that together find all matches, or none if the filter narrows nothing down.
pub(super) fn find(filter: &JoinFilter, keys: &[Key]) -> Vec<Lookup> {
    let mut common = Lookup { keys: keys.to_vec(), ..Lookup::default() };
    let mut terms = operands(filter.expression(), Operator::And);
    terms.retain(|term| is_movable(term) && !common.add(term, filter));
    let split = |term: &Expr| {
        let alternatives = operands(term, Operator::Or);
        let count = alternatives.len();
        let lookups = alternatives.into_iter().map(|alternative| {
            let mut lookup = common.clone();
            let terms = operands(&alternative, Operator::And);
            let added = terms.iter().filter(|term| lookup.add(term, filter)).count();
            (added > 0).then_some(Lookup { alternative: Some(alternative), ..lookup })
        });
        (2..=MAX_ALTERNATIVES).contains(&count).then(|| lookups.collect::<Option<Vec<_>>>())?
    };
    let weakest = |lookups: &Vec<Lookup>| lookups.iter().map(Lookup::strength).min();
    let total = |lookups: &Vec<Lookup>| lookups.iter().map(Lookup::strength).max();
    if let Some(best) = terms.iter().filter_map(split).max_by_key(|all| (weakest(all), total(all)))
    {
        return best;
    }
    if common.strength() > (keys.len(), 0, 0) { vec![common] } else { Vec::new() }
}

impl Lookup {
    fn strength(&self) -> (usize, usize, usize) {
        (self.keys.len(), self.bounds.len(), self.on_build.len() + self.on_probe.len())
    }

    /// Adds a term of `filter`. Returns false if an index has no use for it.
    fn add(&mut self, term: &Expr, filter: &JoinFilter) -> bool {
        match on_one_side(term, filter) {
            Some((JoinSide::Left, term)) => self.on_build.push(term),
            Some((_, term)) => self.on_probe.push(term),
            None => return self.add_comparison(term, filter).is_some(),
        }
        true
    }

    fn add_comparison(&mut self, term: &Expr, filter: &JoinFilter) -> Option<()> {
        let binary = term.downcast_ref::<BinaryExpr>()?;
        let data_type = binary.left().data_type(filter.schema()).ok()?;
        if data_type != binary.right().data_type(filter.schema()).ok()?
            || data_type.is_nested()
            || matches!(data_type, DataType::Null | DataType::Float16 | DataType::Dictionary(..))
        {
            return None;
        }
        let (build, op, probe) =
            match (on_one_side(binary.left(), filter)?, on_one_side(binary.right(), filter)?) {
                ((JoinSide::Left, build), (JoinSide::Right, probe)) => (build, *binary.op(), probe),
                ((JoinSide::Right, probe), (JoinSide::Left, build)) => {
                    (build, binary.op().swap()?, probe)
                }
                _ => return None,
            };
        match op {
            Operator::Eq | Operator::IsNotDistinctFrom => {
                self.keys.push(Key { build, probe, matches_null: op != Operator::Eq });
            }
            Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                let is_upper = matches!(op, Operator::Lt | Operator::LtEq);
                let is_strict = matches!(op, Operator::Lt | Operator::Gt);
                self.bounds.push(Bound { build, probe, is_upper, is_strict });
            }
            _ => return None,
        }
        Some(())
    }
}

/// Whether `expr` gives the same on the columns of one input. A lambda's variables are numbered
/// after the columns, so it does not.
fn is_movable(expr: &Expr) -> bool {
    !expr.exists(|part| Ok(part.is::<LambdaExpr>() || part.is_volatile_node())).unwrap_or(true)
}

/// If a part of `filter` reads only one side, returns that side and the part on its columns.
fn on_one_side(expr: &Expr, filter: &JoinFilter) -> Option<(JoinSide, Expr)> {
    let sources = filter.column_indices();
    let mut sides = collect_columns(expr).into_iter().map(|column| sources[column.index()].side);
    let side = sides.next().unwrap_or(JoinSide::Left);
    if sides.any(|other| other != side) {
        return None;
    }
    let moved = Arc::clone(expr).transform_up(|part| {
        Ok(match part.downcast_ref::<Column>() {
            Some(own) => Transformed::yes(Arc::new(Column::new(
                own.name(),
                sources[own.index()].index,
            )) as Expr),
            None => Transformed::no(part),
        })
    });
    Some((side, moved.data().ok()?))
}

/// Splits a condition into those of which all (for AND) or any (for OR) are TRUE when it is TRUE.
fn operands(condition: &Expr, op: Operator) -> Vec<Expr> {
    let mut pending = vec![Arc::clone(condition)];
    let mut operands = Vec::new();
    while let Some(next) = pending.pop() {
        match split_once(&next, op) {
            Some(parts) => pending.extend(parts.into_iter().rev()),
            None => operands.push(next),
        }
    }
    operands
}

fn split_once(condition: &Expr, op: Operator) -> Option<Vec<Expr>> {
    let is_or = op == Operator::Or;
    // The form in which `guard_conditions` leaves operands that can fail.
    if let Some(case) = condition.downcast_ref::<CaseExpr>().filter(|case| case.expr().is_none()) {
        let earlier = case.when_then_expr().iter().map(|(when, then)| {
            let operand = if is_or { when } else { distinct_from(when, true)? };
            is_literal(then, is_or).then_some(operand)
        });
        return earlier.chain([case.else_expr()]).map(|operand| operand.cloned()).collect();
    }
    if let Some(list) = condition.downcast_ref::<InListExpr>() {
        let equals = |value: &Expr| {
            Arc::new(BinaryExpr::new(Arc::clone(list.expr()), Operator::Eq, Arc::clone(value))) as _
        };
        return (is_or && !list.negated()).then(|| list.list().iter().map(equals).collect());
    }
    // NOT IN asks for `(a = b) IS NOT FALSE`.
    if let Some(inner) = distinct_from(condition, false).filter(|_| is_or) {
        let equality =
            inner.downcast_ref::<BinaryExpr>().filter(|own| *own.op() == Operator::Eq)?;
        let is_null = |operand: &Expr| Arc::new(IsNullExpr::new(Arc::clone(operand))) as Expr;
        return Some(vec![Arc::clone(inner), is_null(equality.left()), is_null(equality.right())]);
    }
    let binary = condition.downcast_ref::<BinaryExpr>().filter(|binary| *binary.op() == op)?;
    Some(vec![Arc::clone(binary.left()), Arc::clone(binary.right())])
}

/// Returns `x` if `expr` is `x IS DISTINCT FROM truth`.
fn distinct_from(expr: &Expr, truth: bool) -> Option<&Expr> {
    let binary = expr.downcast_ref::<BinaryExpr>()?;
    (*binary.op() == Operator::IsDistinctFrom && is_literal(binary.right(), truth))
        .then(|| binary.left())
}

fn is_literal(expr: &Expr, truth: bool) -> bool {
    expr.downcast_ref::<Literal>().is_some_and(|own| *own.value() == ScalarValue::from(truth))
}
