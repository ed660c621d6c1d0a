//! Lets a SELECT use a table's column alongside a select item of the same name.
//!
//! DataFusion cannot have both in one schema, but needs both above the projection for `explode` and
//! for some ORDER BY keys. The item is therefore renamed until its query has been planned.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::logical_expr::{self as logical, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr, TableFactor, Visit,
    VisitorMut,
};
use delta_error::{Error, ErrorClass, Result};
use delta_log::same_name;
use delta_syntax::{parse_query, walk_expressions, walk_mut};

use super::output_names::matches_name;
use super::scopes::{Scopes, of_item};
use super::substitute::{Named, substitute};
use super::{VisitControl, break_on_error, into_result};

/// The suffix of a select item that is temporarily renamed because it shadows a column.
const RENAMED: &str = "\0~";

pub(super) fn rename_items(
    query: &mut Query,
    tables: &HashMap<String, LogicalPlan>,
    state: &SessionState,
) -> Result<()> {
    let mut renamer = Renamer { scopes: Scopes::new(tables), state };
    into_result(walk_mut(query, &mut renamer))
}

/// Restores the original names of the select items that [`rename_items`] renamed.
pub(super) fn restore_items(plan: LogicalPlan) -> datafusion::error::Result<LogicalPlan> {
    if !plan.schema().fields().iter().any(|field| field.name().ends_with(RENAMED)) {
        return Ok(plan);
    }
    let columns = plan.schema().columns().into_iter().map(|column| {
        let table = column.relation.clone();
        let name = column.name.clone();
        match name.strip_suffix(RENAMED) {
            Some(own) => logical::Expr::Column(column).alias_qualified(table, own),
            None => logical::Expr::Column(column),
        }
    });
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}

fn has_part(node: &impl Visit, test: impl Fn(&Expr) -> bool) -> bool {
    let stop_at =
        |part: &Expr| if test(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    walk_expressions(node, stop_at).is_break()
}

fn is_name(part: &Expr, name: &str) -> bool {
    matches!(part, Expr::Identifier(own) if same_name(&own.value, name))
}

/// Returns whether `part` is an aggregate call that uses `name`. Inside an aggregate, a name always
/// means the table's column, never a select item.
fn aggregates(part: &Expr, name: &str, state: &SessionState) -> bool {
    matches!(part, Expr::Function(call) if call.over.is_none()
        && state.aggregate_functions().contains_key(&call.name.to_string().to_lowercase())
        && has_part(part, |inner| is_name(inner, name)))
}

/// Returns whether a name in the sort key refers to a select alias, and so means something else
/// than the same name does inside the select list.
pub(super) fn uses_an_item(key: &Expr, select: &Select, state: &SessionState) -> bool {
    select.projection.iter().any(|item| {
        matches!(item, SelectItem::ExprWithAlias { expr, alias: Ident { value: name, .. } }
            if !is_name(expr, name)
                && has_part(key, |part| is_name(part, name))
                && !has_part(key, |part| aggregates(part, name, state)))
    })
}

/// Returns whether `key` is `(alias)`, the form that `output_names` gives a sort key which repeats
/// a select item's expression.
fn is_an_item(key: &OrderByExpr) -> bool {
    matches!(&key.expr, Expr::Nested(inner) if matches!(**inner, Expr::Identifier(_)))
}

/// Returns whether ORDER BY must see only the output of `body`, a set operation or parenthesized
/// query. DataFusion would look inside `body` for a missing name, and add that column to one branch
/// only.
fn sorts_only_its_result(body: &SetExpr, keys: &[OrderByExpr]) -> bool {
    let is_key = |item: &SelectItem| {
        matches!(item, SelectItem::ExprWithAlias { alias, .. }
            if keys.iter().any(|key| has_part(&key.expr, |part| is_name(part, &alias.value))))
    };
    match body {
        SetExpr::Query(inner) => match &*inner.body {
            SetExpr::Select(select) => select.projection.iter().any(is_key),
            inner => sorts_only_its_result(inner, keys),
        },
        other => matches!(other, SetExpr::SetOperation { .. }),
    }
}

/// Wraps `body` as `SELECT * FROM (body)`.
fn as_table(body: &mut Box<SetExpr>) -> Result<()> {
    let mut outer = parse_query("SELECT * FROM (SELECT 0)")?.body;
    if let SetExpr::Select(select) = outer.as_mut()
        && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        std::mem::swap(&mut subquery.body, body);
    }
    *body = outer;
    Ok(())
}

struct Renamer<'a> {
    scopes: Scopes,
    state: &'a SessionState,
}

impl Renamer<'_> {
    fn in_body(&self, body: &mut SetExpr, keys: &mut [OrderByExpr]) -> Result<()> {
        match body {
            SetExpr::Select(select) => self.in_select(select, keys),
            SetExpr::SetOperation { left, right, .. } => {
                self.in_body(left, &mut []).and_then(|()| self.in_body(right, &mut []))
            }
            _ => Ok(()),
        }
    }

    fn in_select(&self, select: &mut Select, keys: &mut [OrderByExpr]) -> Result<()> {
        let explodes = has_part(
            &select.projection,
            |part| matches!(part, Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("unnest")),
        );
        if !explodes && keys.is_empty() {
            return Ok(());
        }
        let sources = self.scopes.sources(&select.from);
        let names: Vec<_> = select.projection.iter().flat_map(|item| of_item(item, &[])).collect();
        let mut uses = HashMap::<_, usize>::new();
        for item in &select.projection {
            let mut used = HashSet::new();
            let ControlFlow::<Infallible>::Continue(()) = walk_expressions(item, |part| {
                if let Expr::Identifier(name) = part {
                    used.insert(name.value.to_lowercase());
                }
                ControlFlow::Continue(())
            });
            used.into_iter().for_each(|name| *uses.entry(name).or_default() += 1);
        }
        for item in &mut select.projection {
            let SelectItem::ExprWithAlias { expr, alias } = item else { continue };
            let name = alias.value.clone();
            let is_bare = |part: &Expr| is_name(part, &name);
            let is_qualified = |part: &Expr| matches!(part, Expr::CompoundIdentifier(path) if path.get(1).is_some_and(|own| same_name(&own.value, &name)));
            let aggregates_it = |part: &Expr| aggregates(part, &name, self.state);
            let is_in_keys =
                |test: &dyn Fn(&Expr) -> bool| keys.iter().any(|key| has_part(&key.expr, test));
            // As in Spark, a name that two select items share refers to the table's column.
            let is_ambiguous =
                keys.iter().any(|key| !is_an_item(key) && has_part(&key.expr, is_bare))
                    && names.iter().filter(|other| matches_name(other, &name)).count() > 1;
            // Whether another select item uses the table's column of this name. DataFusion matches
            // sort keys against the select expressions, so it could confuse that column with the
            // alias.
            let is_shared = uses.get(&name.to_lowercase()).copied().unwrap_or_default()
                > usize::from(has_part(expr, is_bare));
            let is_computed_with = |key: &OrderByExpr| {
                !is_an_item(key) && !is_bare(&key.expr) && has_part(&key.expr, is_bare)
            };
            let may_be_confused =
                !is_bare(expr) && keys.iter().any(|key| is_shared || is_computed_with(key));
            let needs_column = explodes
                || is_ambiguous
                || may_be_confused
                || is_in_keys(&is_qualified)
                || is_in_keys(&aggregates_it);
            let mut columns = sources.iter().flat_map(|source| &source.columns);
            if needs_column && columns.any(|column| same_name(column, &name)) {
                alias.value.push_str(RENAMED);
                let renamed = [Named { name: name.clone(), expr: Expr::Identifier(alias.clone()) }];
                for key in keys.iter_mut().filter(|key| !is_ambiguous || is_an_item(key)) {
                    let in_calls = !has_part(&key.expr, aggregates_it);
                    substitute(&mut key.expr, &renamed, in_calls);
                }
            } else if is_ambiguous {
                return Err(Error::new(ErrorClass::AmbiguousReference, format!(
                    "the column `{name}` in ORDER BY is ambiguous, since two items have that name. Rename one with AS"
                )).about(&name));
            }
        }
        Ok(())
    }
}

impl VisitorMut for Renamer<'_> {
    type Break = Error;

    /// Renames the query's shadowing select items. This happens before its subqueries are visited,
    /// while they still have their original column names.
    fn pre_visit_query(&mut self, query: &mut Query) -> VisitControl {
        for definition in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.scopes.define(&definition.alias, &definition.query.body);
        }
        let keys = match query.order_by.as_mut().map(|order| &mut order.kind) {
            Some(OrderByKind::Expressions(keys)) => keys.as_mut_slice(),
            _ => &mut [],
        };
        if !keys.is_empty() && sorts_only_its_result(&query.body, keys) {
            break_on_error(as_table(&mut query.body))?;
        }
        break_on_error(self.in_body(&mut query.body, keys))
    }
}
