//! Replaces names in expressions.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, VisitMut, VisitorMut};
use delta_log::same_name;

/// A name and what it stands for.
#[derive(Clone)]
pub(super) struct Named {
    pub name: String,
    pub expr: Expr,
}

/// Replaces bare names, except inside of subqueries and, unless `in_calls`, of function calls.
pub(super) fn substitute(node: &mut impl VisitMut, names: &[Named], in_calls: bool) {
    if !names.is_empty() {
        let ControlFlow::Continue(()) =
            node.visit(&mut Substitution { names, in_calls, shields: 0 });
    }
}

struct Substitution<'a> {
    names: &'a [Named],
    in_calls: bool,
    /// How many enclosing nodes have names of their own.
    shields: usize,
}

impl Substitution<'_> {
    fn shields(&self, expr: &Expr) -> usize {
        usize::from(
            matches!(expr, Expr::Lambda(_))
                || (!self.in_calls && matches!(expr, Expr::Function(_))),
        )
    }
}

impl VisitorMut for Substitution<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.shields += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.shields -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        self.shields += self.shields(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        self.shields -= self.shields(expr);
        if let (Expr::Identifier(ident), 0) = (&*expr, self.shields)
            && let Some(named) =
                self.names.iter().find(|named| same_name(&named.name, &ident.value))
        {
            *expr = named.expr.clone();
        }
        ControlFlow::Continue(())
    }
}
