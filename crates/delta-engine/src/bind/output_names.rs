//! Gives a result the column names that its user wrote.
//!
//! Inside of a plan every name has one spelling and must be unique. A result keeps the case of
//! each select item, and may repeat a name.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::DFSchema;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderByKind, Query, Select, SelectItem, SetExpr, TableAlias,
    VisitMut, VisitorMut,
};
use delta_log::same_name;

use super::scopes::{Scopes, Source, of_item};
use super::substitute::{Named, substitute};
use super::{Flow, finish, flow, using};
use crate::error::{Error, Result};

/// Separates a repeated name from the number that makes it unique.
const REPEAT: char = '\0';

/// Names each expression without an alias after its text. DataFusion would name it after the
/// form that it is rewritten to.
pub(super) fn name_expressions(query: &mut Query) {
    struct Texts;
    impl VisitorMut for Texts {
        type Break = Infallible;

        fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
            for item in &mut select.projection {
                while let SelectItem::UnnamedExpr(Expr::Nested(inner)) = item {
                    *item = SelectItem::UnnamedExpr(inner.as_ref().clone());
                }
                if let SelectItem::UnnamedExpr(expr) = item
                    && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                {
                    *item = aliased(expr, expr.to_string());
                }
            }
            ControlFlow::Continue(())
        }
    }
    let ControlFlow::Continue(()) = query.visit(&mut Texts);
}

fn aliased(expr: &Expr, name: String) -> SelectItem {
    SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('`', name) }
}

/// Makes the names in each select list unique. Returns the result's names as far as the text tells.
pub(super) fn prepare(
    query: &mut Query,
    tables: &HashMap<String, LogicalPlan>,
) -> Result<Vec<String>> {
    let mut namer = Namer { scopes: Scopes::new(tables), enclosing: Vec::new() };
    finish(query.visit(&mut namer))?;
    Ok(namer.scopes.of_body(&query.body))
}

pub(super) fn restore(schema: &DFSchema, mut expected: Vec<String>) -> Vec<String> {
    let restored = schema.fields().iter().map(|field| {
        let position = expected.iter().position(|name| same_name(name, field.name()));
        let name =
            position.map_or_else(|| field.name().clone(), |position| expected.remove(position));
        name.split(REPEAT).next().unwrap_or_default().to_owned()
    });
    restored.collect()
}

struct Namer {
    scopes: Scopes,
    /// The queries around the node, innermost last.
    enclosing: Vec<Enclosing>,
}

struct Enclosing {
    /// The WITH definitions that are still to be visited, next one last.
    definitions: Vec<TableAlias>,
    join_keys: Vec<Named>,
}

impl VisitorMut for Namer {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        let definitions = || query.with.iter().flat_map(|with| &with.cte_tables);
        if query.with.as_ref().is_some_and(|with| with.recursive) {
            definitions().for_each(|cte| self.scopes.define(&cte.alias, &cte.query.body));
        }
        self.enclosing.push(Enclosing {
            definitions: definitions().rev().map(|cte| cte.alias.clone()).collect(),
            join_keys: Vec::new(),
        });
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
        let mut keys = self.enclosing.pop().map(|own| own.join_keys).unwrap_or_default();
        if let (SetExpr::Select(select), Some(OrderByKind::Expressions(order))) =
            (&*query.body, query.order_by.as_mut().map(|order| &mut order.kind))
        {
            let names = self.scopes.of_body(&query.body);
            keys.retain(|key| !names.iter().any(|name| same_name(name, &key.name)));
            substitute(order, &keys, true);
            order.iter_mut().for_each(|key| refer_to_result(&mut key.expr, select));
        }
        if let Some(alias) = self.enclosing.last_mut().and_then(|parent| parent.definitions.pop()) {
            self.scopes.define(&alias, &query.body);
        }
        Flow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> Flow {
        flow(using::rewrite(select, &self.scopes).map(|keys| {
            if let Some(query) = self.enclosing.last_mut() {
                query.join_keys = keys;
            }
            make_unique(select, &self.scopes.sources(&select.from), self.enclosing.len() == 1);
            expand_aliases_in_having(select);
        }))
    }
}

fn make_unique(select: &mut Select, sources: &[Source], is_outermost: bool) {
    let is_wildcard = |item: &&SelectItem| {
        matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
    };
    let expanded =
        select.projection.iter().filter(is_wildcard).flat_map(|item| of_item(item, sources));
    let mut taken: HashMap<_, _> =
        expanded.map(|name| (name.to_lowercase(), Expr::Identifier(Ident::new(name)))).collect();
    for (position, item) in select.projection.iter_mut().enumerate() {
        let name = of_item(item, sources).pop().unwrap_or_default();
        let is_field = matches!(item, SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) if !is_column(parts, sources));
        let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = &*item
        else {
            continue;
        };
        // An outer query could refer to the name, and must not get one of two meanings.
        if taken
            .insert(name.to_lowercase(), expr.clone())
            .is_some_and(|earlier| is_outermost || earlier == *expr)
        {
            *item = aliased(expr, format!("{name}{REPEAT}{position}"));
        } else if is_field {
            // DataFusion would call a struct's field `t.column[field]`.
            *item = aliased(expr, name);
        }
    }
}

fn is_column(parts: &[Ident], sources: &[Source]) -> bool {
    matches!(parts, [table, _] if sources.iter().any(|source| source.is_named(table)))
}

/// DataFusion would compute a sort key again, from columns that DISTINCT or an alias has hidden.
fn refer_to_result(key: &mut Expr, select: &Select) {
    // A number is a position, and a bare name is an alias before it is a column.
    if matches!(key, Expr::Value(_) | Expr::Identifier(_)) {
        return;
    }
    for item in &select.projection {
        if let SelectItem::ExprWithAlias { expr, alias } = item
            && expr == key
        {
            *key = Expr::Identifier(alias.clone());
        }
    }
}

/// In `SELECT sum(x) AS x .. HAVING x > 1`, DataFusion would take `x` for the column.
fn expand_aliases_in_having(select: &mut Select) {
    let GroupByExpr::Expressions(groups, _) = &select.group_by else { return };
    let is_group = |name: &Ident| {
        groups.iter().any(
            |group| matches!(group, Expr::Identifier(other) if same_name(&other.value, &name.value)),
        )
    };
    let aliases = select.projection.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } if !is_group(alias) => {
            Some(Named { name: alias.value.clone(), expr: expr.clone() })
        }
        _ => None,
    });
    substitute(&mut select.having, &aliases.collect::<Vec<_>>(), false);
}
