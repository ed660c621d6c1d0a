//! A form that expressions share if they differ only in the order of operands that commute.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr};
use delta_error::Result;

use super::arithmetic::ARITHMETIC;
use crate::expression::KernelCall;

/// The functions whose arguments may be in any order and grouping.
const COMMUTATIVE: [&str; 5] = ["&", "|", "^", "greatest", "least"];

/// Returns a form of `expr` that is only for comparing: `1 + a + b` and `b + a + 1` have the same,
/// and so have `a > b` and `NOT b >= a`.
///
/// # Errors
/// If DataFusion cannot rebuild a part.
#[recursive::recursive]
pub fn canonical(expr: &Expr) -> Result<Expr> {
    if commuting_operands(expr).is_some() {
        let mut operands = Vec::new();
        let mut rest = vec![expr];
        while let Some(next) = rest.pop() {
            match commuting_operands(next).filter(|_| is_same_operation(expr, next)) {
                Some(inner) => rest.extend(inner),
                None => operands.push(canonical(next)?),
            }
        }
        return Ok(with_operands(expr, sorted(operands)));
    }
    let parts = expr.clone().map_children(|part| Ok(Transformed::yes(canonical(&part)?)))?.data;
    Ok(match parts {
        Expr::Not(inner) => match *inner {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if let Some(op) = op.negate() => {
                comparison(*left, op, *right)
            }
            other => !other,
        },
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => comparison(*left, op, *right),
        Expr::InList(test) => Expr::InList(InList { list: sorted(test.list), ..test }),
        other => other,
    })
}

fn rank(expr: &Expr) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(expr)
}

fn sorted(mut exprs: Vec<Expr>) -> Vec<Expr> {
    exprs.sort_by_cached_key(rank);
    exprs
}

fn comparison(left: Expr, operator: Operator, right: Expr) -> Expr {
    match operator.swap().filter(|_| rank(&right) < rank(&left)) {
        Some(swapped) => binary_expr(right, swapped, left),
        None => binary_expr(left, operator, right),
    }
}

/// Returns the operator's symbol and the operands of a single arithmetic operation.
fn arithmetic(expr: &Expr) -> Option<(&str, [&Expr; 2])> {
    let (_, [left, symbol, right]) = KernelCall::matching(expr, &ARITHMETIC)? else { return None };
    Some((symbol.as_literal()?.try_as_str()??, [left, right]))
}

fn commuting_operands(expr: &Expr) -> Option<Vec<&Expr>> {
    use Operator::{And, BitwiseAnd, BitwiseOr, BitwiseXor, Or};
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: And | Or | BitwiseAnd | BitwiseOr | BitwiseXor,
            right,
        }) => Some(vec![left, right]),
        Expr::ScalarFunction(call) if COMMUTATIVE.contains(&call.name()) => {
            Some(call.args.iter().collect())
        }
        _ => arithmetic(expr).filter(|own| matches!(own.0, "+" | "*")).map(|own| own.1.to_vec()),
    }
}

fn is_same_operation(first: &Expr, second: &Expr) -> bool {
    let symbol = |expr| arithmetic(expr).map(|own| own.0);
    match (first, second) {
        (Expr::BinaryExpr(own), Expr::BinaryExpr(other)) => own.op == other.op,
        (Expr::ScalarFunction(own), Expr::ScalarFunction(other)) => {
            own.func == other.func && symbol(first) == symbol(second)
        }
        _ => false,
    }
}

/// Applies the operation of `model` to `operands`.
fn with_operands(model: &Expr, mut operands: Vec<Expr>) -> Expr {
    match model {
        Expr::BinaryExpr(BinaryExpr { left: _, op, right: _ }) => {
            let joined = operands.into_iter().reduce(|left, right| binary_expr(left, *op, right));
            joined.unwrap_or_default()
        }
        Expr::ScalarFunction(ScalarFunction { func, args }) => {
            operands.extend(arithmetic(model).map(|_| args[1].clone()));
            func.call(operands)
        }
        other => other.clone(),
    }
}
