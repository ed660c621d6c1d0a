//! Estimates the share of rows that pass a condition.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::utils::split_conjunction;

use super::{Estimate, Range, Values, as_number};

/// The share that passes a condition about which nothing is known.
const UNKNOWN: f64 = 0.2;
/// The share that passes a comparison of two values of the same row, or of a pair of rows.
const UNEQUAL: f64 = 0.4;
const NULLS: f64 = 0.1;
/// The assumed distinct count of a column without bounds that a query compares with a constant.
const CATEGORIES: f64 = 12.0;
/// The same if the constant is a single character.
const FLAGS: f64 = 4.0;

/// Returns the share of `input` that passes `condition`.
pub(crate) fn selectivity(condition: &PhysicalExprRef, input: &Estimate) -> f64 {
    restrictions(condition, input).0
}

/// Returns the estimate of the rows of `input` that pass `condition`.
pub(super) fn filtered(mut input: Estimate, condition: &PhysicalExprRef) -> Estimate {
    let (share, columns) = restrictions(condition, &input);
    for (index, values) in columns {
        input.columns[index] = values;
    }
    let rows = input.rows * share;
    input.with_rows(rows)
}

/// Also returns what is left of the columns that `condition` compares with constants.
#[recursive::recursive]
fn restrictions(condition: &PhysicalExprRef, input: &Estimate) -> (f64, Vec<(usize, Values)>) {
    let mut share = 1.0;
    let mut columns: Vec<(usize, Values)> = Vec::new();
    for term in split_conjunction(condition) {
        if let Some(or) = term.downcast_ref::<BinaryExpr>().filter(|own| *own.op() == Operator::Or)
        {
            let (own, narrowed) = either(or, input);
            share *= own;
            let is_new = |(index, _): &(usize, Values)| columns.iter().all(|(own, _)| own != index);
            let narrowed: Vec<_> = narrowed.into_iter().filter(is_new).collect();
            columns.extend(narrowed);
            continue;
        }
        let Some((index, test)) = as_test(term).filter(|(index, _)| *index < input.columns.len())
        else {
            share *= of_other(term, input);
            continue;
        };
        let position = columns.iter().position(|(own, _)| *own == index).unwrap_or_else(|| {
            columns.push((index, input.columns[index]));
            columns.len() - 1
        });
        share *= test.apply(&mut columns[position].1);
    }
    (share, columns)
}

/// Like [`restrictions`], for an OR. It narrows the columns that both of its operands narrow.
fn either(or: &BinaryExpr, input: &Estimate) -> (f64, Vec<(usize, Values)>) {
    let (left_share, left) = restrictions(or.left(), input);
    let (right_share, right) = restrictions(or.right(), input);
    let columns = left.into_iter().filter_map(|(index, left)| {
        let (_, right) = right.iter().find(|(own, _)| *own == index)?;
        let all = input.columns[index];
        let distinct = all.distinct.min(left.distinct + right.distinct);
        let domain = all.domain.min(left.domain + right.domain);
        Some((index, Values { distinct, domain, ..all }))
    });
    (left_share + right_share - left_share * right_share, columns.collect())
}

/// A comparison of a column with constants.
enum Test<'a> {
    /// Equal to one of so many constants, of which this is the first.
    OneOf(usize, &'a ScalarValue),
    NoneOf(usize, &'a ScalarValue),
    Compared(Operator, &'a ScalarValue),
}

fn as_test(term: &PhysicalExprRef) -> Option<(usize, Test<'_>)> {
    if let Some(list) = term.downcast_ref::<InListExpr>() {
        let first = list.list().first()?.downcast_ref::<Literal>()?.value();
        let test = if list.negated() { Test::NoneOf } else { Test::OneOf };
        return Some((column_of(list.expr())?, test(list.len(), first)));
    }
    let binary = term.downcast_ref::<BinaryExpr>()?;
    let (column, op, constant) = match binary.left().downcast_ref::<Literal>() {
        Some(constant) => (binary.right(), binary.op().swap()?, constant),
        None => (binary.left(), *binary.op(), binary.right().downcast_ref()?),
    };
    let test = match op {
        Operator::Eq | Operator::IsNotDistinctFrom => Test::OneOf(1, constant.value()),
        Operator::NotEq | Operator::IsDistinctFrom => Test::NoneOf(1, constant.value()),
        Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
            Test::Compared(op, constant.value())
        }
        _ => return None,
    };
    Some((column_of(column)?, test))
}

fn column_of(expr: &PhysicalExprRef) -> Option<usize> {
    let cast = expr.downcast_ref::<CastExpr>().filter(|cast| cast.cast_type().is_numeric());
    cast.map_or(expr, CastExpr::expr).downcast_ref().map(Column::index)
}

impl Test<'_> {
    /// Narrows `values` to those that pass, and returns their share.
    fn apply(&self, values: &mut Values) -> f64 {
        let share = match *self {
            Self::OneOf(count, first) => share_of(count, first, values),
            Self::NoneOf(count, first) => (1.0 - share_of(count, first, values)).max(UNKNOWN),
            Self::Compared(op, bound) => match values.range.as_mut().zip(as_number(bound)) {
                Some((range, bound)) => cut(range, op, bound),
                None => UNKNOWN,
            },
        };
        values.distinct = match *self {
            Self::OneOf(count, _) => values.distinct.min(count as f64),
            _ => (values.distinct * share).max(1.0),
        };
        values.domain = (values.domain * share).max(values.distinct);
        share
    }
}

/// Returns the share of rows that are equal to one of `count` constants.
fn share_of(count: usize, first: &ScalarValue, values: &Values) -> f64 {
    let count = count as f64;
    if values.range.is_some() {
        return (count / values.domain).min(1.0);
    }
    let is_flag = first.try_as_str().flatten().is_some_and(|text| text.len() == 1);
    let categories = if is_flag { FLAGS } else { CATEGORIES };
    // The more constants a query lists, the more values the column has.
    (count / (categories + 2.0 * (count - 1.0)).min(values.domain)).min(1.0)
}

/// Narrows `range` by a comparison with `bound`, and returns the share that is left.
fn cut(range: &mut Range, op: Operator, bound: f64) -> f64 {
    const LEAST_SHARE: f64 = 1e-6;
    let before = range.max - range.min + range.step;
    let gap = if matches!(op, Operator::Lt | Operator::Gt) { range.step } else { 0.0 };
    if matches!(op, Operator::Lt | Operator::LtEq) {
        range.max = range.max.min(bound - gap).max(range.min);
    } else {
        range.min = range.min.max(bound + gap).min(range.max);
    }
    if before > 0.0 {
        ((range.max - range.min + range.step) / before).max(LEAST_SHARE)
    } else {
        1.0
    }
}

fn of_other(term: &PhysicalExprRef, input: &Estimate) -> f64 {
    let negated_if = |negated, share: f64| if negated { 1.0 - share } else { share };
    if let Some(binary) = term.downcast_ref::<BinaryExpr>() {
        let is_constant = binary.left().is::<Literal>() || binary.right().is::<Literal>();
        match binary.op() {
            Operator::Eq | Operator::IsNotDistinctFrom => 1.0 / CATEGORIES,
            Operator::NotEq | Operator::IsDistinctFrom => 1.0 - 1.0 / CATEGORIES,
            _ if is_constant => UNKNOWN,
            _ => UNEQUAL,
        }
    } else if let Some(not) = term.downcast_ref::<NotExpr>() {
        (1.0 - selectivity(not.arg(), input)).max(UNKNOWN)
    } else if let Some(like) = term.downcast_ref::<LikeExpr>() {
        negated_if(like.negated(), 1.0 / CATEGORIES)
    } else if term.is::<IsNullExpr>() || term.is::<IsNotNullExpr>() {
        negated_if(term.is::<IsNotNullExpr>(), NULLS)
    } else {
        UNKNOWN
    }
}
