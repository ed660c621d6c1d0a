//! Resolves the extension `value = ANY(array)`, and its forms with other comparisons and with ALL.
//!
//! In Spark, `any` and `some` are aggregates of booleans, so the argument's type tells them apart.

use delta_error::Result;
use delta_spark::{Type, Typed};
use delta_syntax::ast::{self, BinaryOperator, ExprKind, Ident};

use super::subqueries::comparison;
use crate::resolver::Resolver;
use crate::scope::Scope;

/// The name of the lambda's parameter, which must not hide a column that the value reads.
const ELEMENT: &str = "quantified element";

/// A comparison whose right side looks like a quantifier.
pub(super) struct ArrayQuantifier<'a> {
    value: &'a ast::Expr,
    operator: BinaryOperator,
    pub call: &'a ast::Call,
    array: &'a ast::Expr,
}

impl<'a> ArrayQuantifier<'a> {
    fn of(expr: &'a ast::Expr) -> Option<Self> {
        let ExprKind::Binary(value, operator, right) = &expr.kind else { return None };
        let ExprKind::Call(call) = &right.kind else { return None };
        let [ast::Argument { name: None, value: array }] = &call.arguments[..] else { return None };
        let is_quantifier = comparison(*operator).is_some()
            && ["any", "some", "all"].iter().any(|name| call.name.is(name))
            && **call == ast::Call::new(call.name.clone(), [array.clone()]);
        is_quantifier.then_some(Self { value, operator: *operator, call, array })
    }

    /// Returns the same test with a lambda. ANY skips the elements that are NULL.
    fn lowered(&self) -> ast::Expr {
        let test = self.value.clone().binary(self.operator, ast::Expr::column(ELEMENT));
        let lambda = ExprKind::Lambda(vec![Ident::new(ELEMENT)], Box::new(test)).into();
        if self.call.name.is("all") {
            return ast::Expr::call("forall", [self.array.clone(), lambda]);
        }
        ast::Expr::call("exists", [ast::Expr::call("array_compact", [self.array.clone()]), lambda])
    }
}

impl Resolver<'_> {
    /// Returns the parts of `expr` if it may compare a value with an array's elements. One inside
    /// of another's array does not count, since each level would resolve the next several times.
    pub(super) fn array_quantifier<'a>(&self, expr: &'a ast::Expr) -> Option<ArrayQuantifier<'a>> {
        let quantifier = ArrayQuantifier::of(expr)?;
        let mut is_nested = false;
        let visit = |part| {
            is_nested = is_nested || ArrayQuantifier::of(part).is_some();
            !is_nested
        };
        self.visit_parts(quantifier.array, visit).ok()?;
        (!is_nested).then_some(quantifier)
    }

    pub(super) fn quantifies_array(&self, own: &ArrayQuantifier, scope: &Scope) -> Result<bool> {
        Ok(matches!(self.expr(own.array, scope)?.ty, Type::Array(_)))
    }

    /// Resolves `left operator right`, which is `expr`.
    pub(super) fn binary_or_quantified(
        &self,
        expr: &ast::Expr,
        (left, operator, right): (&ast::Expr, BinaryOperator, &ast::Expr),
        scope: &Scope,
    ) -> Result<Typed> {
        let plain = || self.binary(self.expr(left, scope)?, operator, self.expr(right, scope)?);
        let Some(quantifier) = self.array_quantifier(expr) else { return plain() };
        match self.quantifies_array(&quantifier, scope) {
            Ok(true) => self.expr(&quantifier.lowered(), scope),
            Err(error) if scope.groups.is_none() => plain().or(Err(error)),
            _ => plain(),
        }
    }
}
