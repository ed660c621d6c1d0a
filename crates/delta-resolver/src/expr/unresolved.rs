//! Explains a name that cannot be resolved, and suggests the nearest.

use std::collections::HashSet;

use datafusion::common::Column;
use delta_error::{Error, ErrorClass, suggestion};
use delta_spark::Type;
use delta_syntax::ast::{self, ExprKind, Ident, SelectItem};

use super::names::written;
use crate::resolver::Resolver;
use crate::rows::Attribute;
use crate::scope::Scope;

/// How many columns a message lists if none of them is near.
const MAX_LISTED: usize = 8;

/// Returns the error for a name that is none of `known`.
pub(crate) fn unresolved<'a>(parts: &[Ident], known: impl Iterator<Item = &'a Attribute>) -> Error {
    let known: Vec<_> = known.collect();
    let message = format!("there is no column `{}`{}", written(parts), advice(parts, &known));
    Error::new(ErrorClass::UnresolvedColumn, message)
}

/// Like [`unresolved`], for a name that is nothing that `scope` has, and none of `values`, which
/// are a function's parameters and the session's variables.
pub(super) fn unresolved_in<'a>(
    parts: &[Ident],
    scope: &Scope,
    values: impl Iterator<Item = &'a str>,
) -> Error {
    let lambdas = std::iter::successors(scope.variables, |own| own.parent);
    let variables = lambdas.flat_map(|own| own.names.iter().zip(own.values));
    let variables = variables.map(|(name, value)| (name, value.ty.clone()));
    let aliases = scope.selected.iter().flat_map(|item| &item.aliases).map(|own| (own, Type::Null));
    let others = variables
        .chain(aliases)
        .map(|(name, ty)| Attribute::new(&name.value, Column::new_unqualified(&name.value), ty));
    let others: Vec<_> = others.collect();
    let values = values.map(|name| Attribute::new(name, Column::new_unqualified(name), Type::Null));
    let values: Vec<_> = values.collect();
    let scopes = std::iter::successors(Some(scope), |own| own.enclosing.outer);
    let columns = scopes.flat_map(|own| own.columns.iter().chain(own.aliases));
    unresolved(parts, others.iter().chain(columns).chain(&values))
}

fn advice(parts: &[Ident], known: &[&Attribute]) -> String {
    let Some((last, before)) = parts.split_last() else { return String::new() };
    if let Some(own) = known.iter().find(|own| !before.is_empty() && last.is(&own.name)) {
        let table = own.qualifier.last().map(|table| format!("{table}.")).unwrap_or_default();
        return format!(". Did you mean `{table}{}`?", own.name);
    }
    // The part after the longest qualifier that some column has is the one that is wrong.
    let is_qualifier =
        |length: &usize| known.iter().any(|own| own.has_qualifier(&parts[..*length]));
    let position = (0..parts.len()).rev().find(is_qualifier).unwrap_or_default();
    let columns = || known.iter().filter(|own| own.has_qualifier(&parts[..position]));
    // Of equally near names the last is suggested, and the innermost scope should win.
    let nearest = |name: &Ident, needs_fields: bool| {
        let candidates = columns().rev().filter(|own| !needs_fields || own.ty.is_nested());
        Some(suggestion(&name.value, candidates.map(|own| own.name.as_str())))
            .filter(|advice| !advice.is_empty())
    };
    let with_fields = before.get(position).and_then(|column| nearest(column, true));
    with_fields.or_else(|| nearest(last, false)).unwrap_or_else(|| {
        choices(columns().filter(|own| own.is_visible()).map(|own| own.name.as_str()))
    })
}

fn choices<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut seen = HashSet::new();
    let names: Vec<_> =
        names.filter(|own| seen.insert(*own)).map(|own| format!("`{own}`")).collect();
    match names.len() {
        0 => String::new(),
        1..=MAX_LISTED => format!(". The choices are {}", names.join(", ")),
        all => {
            format!(
                ". The choices are {} and {} more",
                names[..MAX_LISTED].join(", "),
                all - MAX_LISTED
            )
        }
    }
}

impl Resolver<'_> {
    /// If `error` is that `expr` names an alias of `items`, which it cannot see in `clause`, returns
    /// an error of the class `class` that says so.
    pub(crate) fn explain_alias(
        &self,
        error: Error,
        expr: &ast::Expr,
        items: &[SelectItem],
        (clause, class): (&str, ErrorClass),
    ) -> Error {
        let mut aliases = items.iter().flat_map(|item| &item.aliases);
        let mut alias = None;
        let visited = self.visit_parts(expr, |part| {
            if let ExprKind::Name(parts) = &part.kind
                && part.span.place() == *error.place()
                && let [name, ..] = &parts[..]
            {
                alias = aliases.find(|own| own.is(&name.value));
            }
            true
        });
        match alias.filter(|_| visited.is_ok() && error.class() == ErrorClass::UnresolvedColumn) {
            Some(Ident { value, span: _ }) => {
                let message = format!(
                    "there is no column `{value}`. {clause} cannot see this alias of the select \
                     list, so repeat its expression"
                );
                Error::new(class, message).at(error.place().clone())
            }
            None => error,
        }
    }
}
