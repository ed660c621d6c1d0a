//! Splits a reference such as `a.b.c` into table, column and fields, and rejects ambiguous columns.
//!
//! DataFusion would prefer a table to a lambda parameter, and would pick the first of two subquery
//! columns with the same name. Fields become string literals, so that name resolution does not
//! change the case of a map key.

use std::collections::HashMap;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Ident, Query};
use delta_error::{Error, ErrorClass, Result};
use delta_log::same_name;
use delta_spark::text_literal;

use super::output_names::{Naming, matches_name};
use super::scopes::Source;
use super::visible::{Level, Levels, for_each_expr};

pub(super) fn resolve(
    query: &mut Query,
    tables: &HashMap<String, LogicalPlan>,
    naming: Naming,
) -> Result<()> {
    let is_reference = |expr: &Expr| {
        matches!(
            expr,
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::CompoundFieldAccess { .. }
        )
    };
    for_each_expr(query, tables, is_reference, |expr, levels| {
        let (mut path, rest) = split(expr);
        let table = path.first().map(|name| table_of_shared(name, levels)).transpose()?.flatten();
        path.splice(..0, table.cloned());
        let Some(Reference { length, is_ambiguous }) = find(&path, levels, naming) else {
            return Ok(());
        };
        let (column, fields) = path.split_at(length);
        if is_ambiguous && naming == Naming::Spark {
            let parts: Vec<_> = column.iter().map(|part| part.value.as_str()).collect();
            return Err(Error::new(ErrorClass::AmbiguousReference, format!(
                "the column `{}` is ambiguous, since its subquery has two of that name. Rename one with AS",
                parts.join(".")
            )).about(parts.join(".")));
        }
        if fields.is_empty() && rest.is_empty() && table.is_none() {
            return Ok(());
        }
        let root = match column {
            [name] => Expr::Identifier(name.clone()),
            _ => Expr::CompoundIdentifier(column.to_vec()),
        };
        let fields = fields.iter().map(|field| AccessExpr::Dot(text_literal(field.value.clone())));
        let access_chain: Vec<_> = fields.chain(rest.iter().cloned()).collect();
        *expr = if access_chain.is_empty() {
            root
        } else {
            Expr::CompoundFieldAccess { root: Box::new(root), access_chain }
        };
        Ok(())
    })
}

/// Resolves a bare name that is a column of two tables in a subquery, since DataFusion would
/// silently pick an outer query's column. Returns `t` if the select list has `t.name`, and `None`
/// if the name needs no qualifier. Fails if the name stays ambiguous.
fn table_of_shared<'a>(name: &Ident, levels: Levels<'a>) -> Result<Option<&'a Ident>> {
    let has_column =
        |source: &&Source| source.columns.iter().any(|own| same_name(own, &name.value));
    let is_listed = |level: &Level| level.names.iter().any(|own| same_name(own, &name.value));
    let mut candidates = levels.iter().filter(|level| {
        is_listed(level)
            || level.sources.iter().any(|source| source.is_named(name) || has_column(&source))
    });
    let (Some(level), Some(_)) = (candidates.next(), candidates.next()) else { return Ok(None) };
    if level.joined.iter().filter(has_column).count() < 2
        || level.sources.iter().any(|source| source.is_named(name))
    {
        return Ok(None);
    }
    match level.qualified.iter().find(|[_, column]| same_name(&column.value, &name.value)) {
        Some([table, _]) => Ok(Some(table)),
        None if is_listed(level) => Ok(None),
        None => Err(Error::new(ErrorClass::AmbiguousReference, format!(
            "the column `{}` is ambiguous, since two tables of its subquery have it. Put the table's name before it",
            name.value
        )).about(&name.value)),
    }
}

/// Splits a reference into its leading identifiers and the subscripts and fields that follow.
fn split(expr: &Expr) -> (Vec<Ident>, &[AccessExpr]) {
    match expr {
        Expr::Identifier(name) => (vec![name.clone()], &[]),
        Expr::CompoundIdentifier(path) => (path.clone(), &[]),
        Expr::CompoundFieldAccess { root, access_chain } if let (mut path, []) = split(root) => {
            let mut rest = access_chain.as_slice();
            while let [AccessExpr::Dot(Expr::Identifier(name)), later @ ..] = rest
                && !path.is_empty()
            {
                path.push(name.clone());
                rest = later;
            }
            (path, rest)
        }
        _ => (Vec::new(), &[]),
    }
}

struct Reference {
    /// How many leading parts of the path name the column: 1 for `column`, and 2 for
    /// `table.column`. The remaining parts are fields.
    length: usize,
    is_ambiguous: bool,
}

/// Finds the column that `path` starts with. Returns `None` for an unknown name, which DataFusion
/// reports later.
fn find(path: &[Ident], levels: Levels, naming: Naming) -> Option<Reference> {
    let first = path.first()?;
    let in_source = |source: &Source, length: usize| {
        let name = &path.get(length - 1)?.value;
        let count = source.columns.iter().filter(|column| matches_name(column, name)).count();
        (count > 0).then_some(Reference { length, is_ambiguous: count > 1 })
    };
    let sees_parameters = naming == Naming::Spark || path.len() == 1;
    levels.iter().filter(|level| sees_parameters || !level.is_lambda).find_map(|level| {
        let is_listed = || level.names.iter().any(|name| same_name(name, &first.value));
        let mut named = level.sources.iter().filter(|source| source.is_named(first));
        named
            .find_map(|source| in_source(source, 2))
            .or_else(|| is_listed().then_some(Reference { length: 1, is_ambiguous: false }))
            .or_else(|| level.sources.iter().find_map(|source| in_source(source, 1)))
    })
}
