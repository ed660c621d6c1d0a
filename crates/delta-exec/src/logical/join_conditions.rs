//! Decides where each condition of a join runs: on one input, as a join key, or in the join filter.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{
    can_hash, conjunction, find_valid_equijoin_key_pair, split_binary, split_conjunction,
};
use datafusion::logical_expr::{Expr, ExprSchemable, Join, LogicalPlan, Operator, when};
use datafusion::optimizer::OptimizerConfig;

use crate::exprs::{
    can_fail, conjuncts, filtered, reads_only, replace_columns, without_duplicates,
};

/// One input of a join.
struct Side {
    schema: Arc<DFSchema>,
    /// Whether a condition of a filter above the join may be pushed down to this input.
    takes_where: bool,
    /// Whether an ON condition that reads only this input may be pushed down to it.
    takes_on: bool,
    conditions: Vec<Expr>,
}

/// Pushes down the join's ON conditions, and the conditions of the filter `above` it, where
/// possible.
pub(super) fn distribute(mut join: Join, above: Vec<Expr>) -> Result<LogicalPlan> {
    if join.null_aware {
        return filtered(LogicalPlan::Join(join), above);
    }
    let mut sides = sides_of(&join);
    let mut on = conjuncts(join.filter.take());
    let mut staying = Vec::new();
    for condition in above {
        if condition.is_volatile() {
            staying.push(condition);
        } else if join.join_type == JoinType::Inner {
            on.push(condition);
        } else {
            staying.extend(offer(condition, &mut sides, |side| side.takes_where));
        }
    }
    let on = without_duplicates(on).into_iter();
    let on: Vec<_> =
        on.filter_map(|condition| offer(condition, &mut sides, |side| side.takes_on)).collect();
    for side in &mut sides {
        let sources = [(side.takes_where, &staying), (side.takes_on, &on)];
        let sources = sources.into_iter().filter(|(takes, _)| *takes).flat_map(|(_, all)| all);
        let implied: Vec<_> = sources.filter_map(|source| implied(source, &side.schema)).collect();
        side.conditions.extend(implied);
    }
    join.filter = conjunction(on);
    extract_keys(&mut join)?;
    copy_across_keys(&join, &mut sides)?;
    let [left, right] = sides.map(|side| side.conditions);
    join.left = Arc::new(filtered(Arc::unwrap_or_clone(join.left), left)?);
    join.right = Arc::new(filtered(Arc::unwrap_or_clone(join.right), right)?);
    filtered(LogicalPlan::Join(join), staying)
}

/// Extracts the equijoin keys without pushing anything down. A join without keys compares all pairs
/// of rows.
pub(super) fn find_keys(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let LogicalPlan::Join(mut join) = plan else { return Ok(plan) };
    extract_keys(&mut join)?;
    Ok(LogicalPlan::Join(join))
}

fn sides_of(join: &Join) -> [Side; 2] {
    use JoinType::{
        Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
    };
    let takes_where = match join.join_type {
        Inner => (true, true),
        Left | LeftSemi | LeftAnti | LeftMark => (true, false),
        Right | RightSemi | RightAnti | RightMark => (false, true),
        Full => (false, false),
    };
    let takes_on = join.join_type.on_lr_is_preserved();
    [(&join.left, takes_where.0, takes_on.0), (&join.right, takes_where.1, takes_on.1)].map(
        |(input, takes_where, takes_on)| Side {
            schema: Arc::clone(input.schema()),
            takes_where,
            takes_on,
            conditions: Vec::new(),
        },
    )
}

/// Pushes a non-volatile condition to a side that has all its columns and for which `takes` holds.
/// Returns the condition if it cannot be pushed.
fn offer(condition: Expr, sides: &mut [Side; 2], takes: fn(&Side) -> bool) -> Option<Expr> {
    match sides.iter_mut().find(|side| takes(side) && reads_only(&condition, &side.schema)) {
        Some(side) if !condition.is_volatile() => {
            side.conditions.push(condition);
            None
        }
        _ => Some(condition),
    }
}

/// Derives a condition on the columns of `schema` from a disjunction. For example,
/// `(a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.y = 4)` implies `a.x = 1 OR a.x = 3`.
fn implied(condition: &Expr, schema: &DFSchema) -> Option<Expr> {
    let alternatives = split_binary(condition, Operator::Or);
    if alternatives.len() < 2 {
        return None;
    }
    let parts = alternatives.into_iter().map(|alternative| {
        conjunction(split_conjunction(alternative).into_iter().filter_map(|term| {
            if reads_only(term, schema) && is_safe_to_copy(term, schema) {
                Some(term.clone())
            } else {
                implied(term, schema)
            }
        }))
    });
    parts.collect::<Option<Vec<_>>>()?.into_iter().reduce(Expr::or)
}

/// Whether a condition may run a second time, and on rows that it would not have seen.
fn is_safe_to_copy(condition: &Expr, schema: &DFSchema) -> bool {
    !condition.is_volatile() && !can_fail(condition, schema)
}

/// Copies conditions on one side's key columns to the other side: with `a.x = b.x`, the condition
/// `a.x > 1` gives `b.x > 1`.
fn copy_across_keys(join: &Join, sides: &mut [Side; 2]) -> Result<()> {
    let pairs = join.on.iter().filter_map(|(left, right)| {
        Some([left.try_as_col()?.clone(), right.try_as_col()?.clone()])
    });
    let pairs: Vec<_> = pairs.collect();
    let mut copies = [Vec::new(), Vec::new()];
    for (from, to) in [(0, 1), (1, 0)].into_iter().filter(|(_, to)| sides[*to].takes_on) {
        let other_side: HashMap<Column, Expr> =
            pairs.iter().map(|pair| (pair[from].clone(), Expr::Column(pair[to].clone()))).collect();
        for condition in &sides[from].conditions {
            let columns = condition.column_refs();
            if !columns.is_empty()
                && columns.iter().all(|column| other_side.contains_key(column))
                && is_safe_to_copy(condition, &sides[from].schema)
            {
                copies[to].push(replace_columns(condition.clone(), &other_side)?);
            }
        }
    }
    for (side, copies) in sides.iter_mut().zip(copies) {
        side.conditions.extend(copies);
    }
    Ok(())
}

/// Moves equalities from the join filter to the join keys. All keys of a join share one null
/// equality, so either `=` or `IS NOT DISTINCT FROM` becomes keys, and the other stays in the
/// filter.
fn extract_keys(join: &mut Join) -> Result<()> {
    let conditions = conjuncts(join.filter.take());
    let left = join.left.schema();
    let right = join.right.schema();
    if join.on.is_empty() {
        let has = |op| conditions.iter().any(|term| key_pair(term, op, left, right).is_some());
        join.null_equality = if !has(Operator::Eq) && has(Operator::IsNotDistinctFrom) {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        };
    }
    let op = key_operator(join);
    let mut others = Vec::new();
    for condition in conditions {
        match key_pair(&condition, op, left, right) {
            Some((on_left, on_right)) => join.on.push((
                guarded_key(on_left, &others, left)?,
                guarded_key(on_right, &others, right)?,
            )),
            None => others.push(condition),
        }
    }
    join.filter = conjunction(others);
    Ok(())
}

pub(super) fn key_operator(join: &Join) -> Operator {
    match join.null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    }
}

/// If `condition` is an `op` equality that can be a hash join key, returns its operands for the
/// left and the right input.
pub(super) fn key_pair(
    condition: &Expr,
    op: Operator,
    left: &DFSchema,
    right: &DFSchema,
) -> Option<(Expr, Expr)> {
    let Expr::BinaryExpr(equality) = condition else { return None };
    if equality.op != op || condition.is_volatile() {
        return None;
    }
    let pair =
        find_valid_equijoin_key_pair(&equality.left, &equality.right, left, right).ok()??;
    let types = (pair.0.get_type(left).ok()?, pair.1.get_type(right).ok()?);
    (can_hash(&types.0) && can_hash(&types.1)).then_some(pair)
}

/// Wraps a key that can fail in a CASE on the `earlier` conditions of its side. A key is evaluated
/// for all rows of its side, including rows that those conditions would have excluded.
fn guarded_key(key: Expr, earlier: &[Expr], schema: &DFSchema) -> Result<Expr> {
    let guards = earlier.iter().filter(|guard| reads_only(guard, schema) && !guard.is_volatile());
    match conjunction(guards.cloned()) {
        Some(guard) if can_fail(&key, schema) => when(guard, key).end(),
        _ => Ok(key),
    }
}
