//! Gives a lambda its variables.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::LambdaVariable;
use datafusion::logical_expr::{Expr, lambda};
use delta_error::Result;

use crate::expression::{Context, Typed};
use crate::types::Type;

/// A lambda whose body is resolved.
pub(super) struct Bound {
    pub lambda: Expr,
    /// The type of its body.
    pub result: Type,
}

/// Plans the lambda with parameters of these types, whose body `build` makes of their variables.
pub(super) fn bind<const N: usize>(
    cx: &Context,
    types: [Type; N],
    build: impl FnOnce([Typed; N]) -> Result<Typed>,
) -> Result<Bound> {
    let drafts: [String; N] = std::array::from_fn(|_| format!("__draft{}", cx.next_id()));
    let variable = |name: &str, index: usize| {
        let field = Field::new(name, cx.arrow(&types[index]), true);
        Expr::LambdaVariable(LambdaVariable::new(name.to_owned(), Some(Arc::new(field))))
    };
    let body = build(std::array::from_fn(|index| {
        Typed::new(variable(&drafts[index], index), types[index].clone())
    }))?;

    // The final names depend on the body alone, so that a lambda that is written twice, as in
    // SELECT and GROUP BY, gives equal expressions. A lambda inside has fewer lambdas in its body,
    // so its names never hide these.
    let mut inner = 0;
    body.expr.apply(|part| {
        inner += usize::from(matches!(part, Expr::Lambda(_)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let names: [String; N] = std::array::from_fn(|index| format!("__x{inner}_{index}"));
    let renamed = body.expr.transform_up(|part| {
        Ok(match position(&part, &drafts) {
            Some(index) => Transformed::yes(variable(&names[index], index)),
            None => Transformed::no(part),
        })
    })?;
    Ok(Bound { lambda: lambda(names, renamed.data), result: body.ty })
}

/// Returns which of the variables `names` an expression is.
fn position(expr: &Expr, names: &[String]) -> Option<usize> {
    let Expr::LambdaVariable(variable) = expr else { return None };
    names.iter().position(|name| *name == variable.name)
}
