//! Replaces column names in AST expressions with other expressions.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, VisitMut, VisitorMut};
use delta_log::same_name;
use delta_syntax::walk_mut;

/// A name and the expression that it stands for.
#[derive(Clone)]
pub(super) struct Named {
    pub name: String,
    pub expr: Expr,
}

/// Replaces unqualified names with their expressions. Skips subqueries and lambdas, and also
/// function calls unless `in_calls` is set.
pub(super) fn substitute(node: &mut impl VisitMut, names: &[Named], in_calls: bool) {
    if !names.is_empty() {
        let ControlFlow::Continue(()) =
            walk_mut(node, &mut Substitution { names, in_calls, barriers: 0 });
    }
}

struct Substitution<'a> {
    names: &'a [Named],
    in_calls: bool,
    /// The number of enclosing subqueries, lambdas or calls in which names must not be replaced.
    barriers: usize,
}

impl Substitution<'_> {
    fn barriers(&self, expr: &Expr) -> usize {
        usize::from(
            matches!(expr, Expr::Lambda(_))
                || (!self.in_calls && matches!(expr, Expr::Function(_))),
        )
    }
}

impl VisitorMut for Substitution<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.barriers += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.barriers -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        self.barriers += self.barriers(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        self.barriers -= self.barriers(expr);
        if let (Expr::Identifier(ident), 0) = (&*expr, self.barriers)
            && let Some(named) =
                self.names.iter().find(|named| same_name(&named.name, &ident.value))
        {
            *expr = named.expr.clone();
        }
        ControlFlow::Continue(())
    }
}
