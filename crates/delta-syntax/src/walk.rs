//! Runs visitors over a syntax tree.
//!
//! sqlparser's own `visit` methods are generic over the visitor, so its walk over some hundred node types
//! is compiled anew for each visitor and each closure. These functions pass every visitor as a trait
//! object, so that a crate compiles the walk once.

use std::ops::ControlFlow;

use sqlparser::ast::{
    Expr, ObjectName, Query, Select, Statement, TableFactor, ValueWithSpan, Visit, VisitMut,
    Visitor, VisitorMut,
};

/// Runs `visitor` over `node`, as [`Visit::visit`] does.
pub fn walk<V: Visitor>(node: &impl Visit, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut typed = Typed { visitor, outcome: ControlFlow::Continue(()) };
    let _ = node.visit(&mut Erased::<dyn Visitor<Break = ()>>(&mut typed));
    typed.outcome
}

/// Runs `visitor` over `node`, as [`VisitMut::visit`] does.
pub fn walk_mut<V: VisitorMut>(node: &mut impl VisitMut, visitor: &mut V) -> ControlFlow<V::Break> {
    let mut typed = Typed { visitor, outcome: ControlFlow::Continue(()) };
    let _ = node.visit(&mut Erased::<dyn VisitorMut<Break = ()>>(&mut typed));
    typed.outcome
}

/// Calls `each` for every expression in `node`, before it does so for the expression's parts.
pub fn walk_expressions<B>(
    node: &impl Visit,
    each: impl FnMut(&Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk(node, &mut Expressions(each))
}

/// Calls `each` for every expression in `node`, after it has done so for the expression's parts.
pub fn walk_expressions_mut<B>(
    node: &mut impl VisitMut,
    each: impl FnMut(&mut Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk_mut(node, &mut Expressions(each))
}

struct Expressions<F>(F);

impl<B, F: FnMut(&Expr) -> ControlFlow<B>> Visitor for Expressions<F> {
    type Break = B;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

impl<B, F: FnMut(&mut Expr) -> ControlFlow<B>> VisitorMut for Expressions<F> {
    type Break = B;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

/// The one visitor type that sqlparser's walk is compiled for.
struct Erased<'a, V: ?Sized>(&'a mut V);

/// Keeps the value with which a visitor breaks, since a trait object can break only with `()`.
struct Typed<'a, V, B> {
    visitor: &'a mut V,
    outcome: ControlFlow<B>,
}

/// Implements both visitor traits for both wrappers. The list must have every method of those traits.
macro_rules! forward {
    ($($method:ident: $node:ty),*) => {
        impl<V: Visitor + ?Sized> Visitor for Erased<'_, V> {
            type Break = V::Break;

            $(fn $method(&mut self, node: &$node) -> ControlFlow<V::Break> {
                self.0.$method(node)
            })*
        }

        impl<V: VisitorMut + ?Sized> VisitorMut for Erased<'_, V> {
            type Break = V::Break;

            $(fn $method(&mut self, node: &mut $node) -> ControlFlow<V::Break> {
                self.0.$method(node)
            })*
        }

        impl<V: Visitor> Visitor for Typed<'_, V, V::Break> {
            type Break = ();

            $(fn $method(&mut self, node: &$node) -> ControlFlow<()> {
                self.visitor.$method(node).map_break(|value| self.outcome = ControlFlow::Break(value))
            })*
        }

        impl<V: VisitorMut> VisitorMut for Typed<'_, V, V::Break> {
            type Break = ();

            $(fn $method(&mut self, node: &mut $node) -> ControlFlow<()> {
                self.visitor.$method(node).map_break(|value| self.outcome = ControlFlow::Break(value))
            })*
        }
    };
}

forward!(
    pre_visit_query: Query, post_visit_query: Query,
    pre_visit_select: Select, post_visit_select: Select,
    pre_visit_relation: ObjectName, post_visit_relation: ObjectName,
    pre_visit_table_factor: TableFactor, post_visit_table_factor: TableFactor,
    pre_visit_expr: Expr, post_visit_expr: Expr,
    pre_visit_statement: Statement, post_visit_statement: Statement,
    pre_visit_value: ValueWithSpan, post_visit_value: ValueWithSpan
);
