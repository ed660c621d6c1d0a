//! Visits a query's expressions, each with the names that are in scope for it.

use std::collections::HashMap;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderBy, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    SetExpr, TableFactor, TableWithJoins, VisitorMut,
};
use delta_error::{Error, Result};
use delta_syntax::walk_mut;

use super::scopes::{Scopes, Source, last_part, of_item};
use super::{VisitControl, break_on_error, into_result};

/// The names that one SELECT or lambda brings into scope.
#[derive(Default)]
pub(super) struct Level {
    pub sources: Vec<Source>,
    /// The sources whose columns the joins output. A semi or anti join outputs only one side.
    pub joined: Vec<Source>,
    /// The select items of the form `table.column`, including those from `table.*`. Empty except in
    /// clauses that can refer to the select list.
    pub qualified: Vec<[Ident; 2]>,
    /// A lambda's parameters, or the select list's names in clauses that can refer to them.
    pub names: Vec<String>,
    pub is_lambda: bool,
    /// Set while visiting a non-lateral subquery in FROM, which cannot see this level's tables.
    is_hidden: bool,
}

impl Level {
    fn with_qualified_items(mut self, select: &Select) -> Self {
        for item in &select.projection {
            let table = match item {
                SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path)) if path.len() == 2 => {
                    path.first()
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    _,
                ) => last_part(table),
                _ => None,
            };
            let Some(table) = table else { continue };
            let names = of_item(item, &self.joined).into_iter();
            self.qualified.extend(names.map(|name| [table.clone(), Ident::with_quote('`', name)]));
        }
        self
    }
}

/// The scope levels that are visible to an expression, innermost first.
pub(super) type Levels<'a> = &'a [&'a Level];

/// Calls `each` in pre-order for every expression for which `wanted` returns true.
pub(super) fn for_each_expr(
    query: &mut Query,
    tables: &HashMap<String, LogicalPlan>,
    wanted: fn(&Expr) -> bool,
    each: impl FnMut(&mut Expr, Levels) -> Result<()>,
) -> Result<()> {
    into_result(walk_mut(
        query,
        &mut Walk {
            scopes: Scopes::new(tables),
            levels: Vec::new(),
            orders: Vec::new(),
            late_clauses: Vec::new(),
            wanted,
            each,
        },
    ))
}

struct Walk<F> {
    scopes: Scopes,
    /// The scope levels around the node being visited, innermost last.
    levels: Vec<Level>,
    /// The ORDER BY of each enclosing query. Like the `late_clauses` (GROUP BY, HAVING, QUALIFY),
    /// it can refer to the select list, so it is detached and visited after the other clauses.
    orders: Vec<Option<OrderBy>>,
    late_clauses: Vec<(GroupByExpr, [Option<Expr>; 2])>,
    wanted: fn(&Expr) -> bool,
    each: F,
}

impl<F> Walk<F> {
    /// Returns the sources that a join condition can refer to. Unlike for `*`, these include both
    /// sides of a semi join and the tables inside a parenthesized join.
    fn sources(&self, table: &TableWithJoins) -> Vec<Source> {
        let joined = table.joins.iter().map(|join| &join.relation);
        let of_factor = |factor: &TableFactor| match factor {
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut sources = self.sources(table_with_joins);
                sources.extend(alias.iter().flat_map(|_| self.scopes.of_factor(factor)));
                sources
            }
            _ => self.scopes.of_factor(factor),
        };
        [&table.relation].into_iter().chain(joined).flat_map(of_factor).collect()
    }

    fn level_of(&self, select: &Select) -> Level {
        let sources = select.from.iter().flat_map(|table| self.sources(table)).collect();
        Level { sources, joined: self.scopes.sources(&select.from), ..Level::default() }
    }

    fn hide_siblings(&mut self, factor: &TableFactor, is_hidden: bool) -> VisitControl {
        if let (TableFactor::Derived { lateral: false, .. }, Some(level)) =
            (factor, self.levels.last_mut())
        {
            level.is_hidden = is_hidden;
        }
        VisitControl::Continue(())
    }
}

impl<F: FnMut(&mut Expr, Levels) -> Result<()>> VisitorMut for Walk<F> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> VisitControl {
        self.scopes.enter(query);
        self.orders.push(query.order_by.take());
        VisitControl::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> VisitControl {
        query.order_by = self.orders.pop().flatten();
        if query.order_by.is_some() {
            let level = match &*query.body {
                SetExpr::Select(select) => self.level_of(select).with_qualified_items(select),
                _ => Level::default(),
            };
            self.levels.push(Level { names: self.scopes.of_body(&query.body), ..level });
            walk_mut(&mut query.order_by, self)?;
            self.levels.pop();
        }
        self.scopes.leave(query);
        VisitControl::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> VisitControl {
        self.levels.push(self.level_of(select));
        let no_groups = GroupByExpr::Expressions(Vec::new(), Vec::new());
        self.late_clauses.push((
            std::mem::replace(&mut select.group_by, no_groups),
            [select.having.take(), select.qualify.take()],
        ));
        VisitControl::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> VisitControl {
        if let Some((groups, [having, qualify])) = self.late_clauses.pop() {
            (select.group_by, select.having, select.qualify) = (groups, having, qualify);
        }
        if let Some(level) = self.levels.pop() {
            let names = select.projection.iter().flat_map(|item| of_item(item, &[])).collect();
            self.levels.push(Level { names, ..level.with_qualified_items(select) });
        }
        walk_mut(&mut select.group_by, self)?;
        walk_mut(&mut select.having, self)?;
        walk_mut(&mut select.qualify, self)?;
        self.levels.pop();
        VisitControl::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> VisitControl {
        self.hide_siblings(factor, true)
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> VisitControl {
        self.hide_siblings(factor, false)
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> VisitControl {
        if let Expr::Lambda(lambda) = expr {
            let names = lambda.params.iter().map(|own| own.name.value.clone()).collect();
            self.levels.push(Level { names, is_lambda: true, ..Level::default() });
        }
        if !(self.wanted)(expr) {
            return VisitControl::Continue(());
        }
        let levels: Vec<_> = self.levels.iter().rev().filter(|level| !level.is_hidden).collect();
        break_on_error((self.each)(expr, &levels))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> VisitControl {
        if matches!(expr, Expr::Lambda(_)) {
            self.levels.pop();
        }
        VisitControl::Continue(())
    }
}
