//! Tells the column in `a.b.c` from its table and its fields, and refuses ambiguous columns.
//!
//! DataFusion would prefer a table to a lambda's parameter, and take the first of a subquery's two
//! columns of one name. A key of a map must also be kept from the pass that unifies case.

use std::collections::HashMap;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Ident, Query};
use delta_log::same_name;

use super::output_names::{Naming, answers_to};
use super::scopes::Source;
use super::visible::{Levels, for_each_expr};
use crate::error::{Error, Result};
use crate::spark::text_literal;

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
        let (path, rest) = split(expr);
        let Some(Reference { length, is_ambiguous }) = find(&path, levels, naming) else {
            return Ok(());
        };
        let (column, fields) = path.split_at(length);
        if is_ambiguous && naming == Naming::Spark {
            let parts: Vec<_> = column.iter().map(|part| part.value.as_str()).collect();
            return Err(Error::invalid(format!(
                "the column `{}` is ambiguous, since its subquery has two of that name. Rename one with AS",
                parts.join(".")
            )));
        }
        if fields.is_empty() && rest.is_empty() {
            return Ok(());
        }
        let root = match column {
            [name] => Expr::Identifier(name.clone()),
            _ => Expr::CompoundIdentifier(column.to_vec()),
        };
        let fields = fields.iter().map(|field| AccessExpr::Dot(text_literal(field.value.clone())));
        let access_chain = fields.chain(rest.iter().cloned()).collect();
        *expr = Expr::CompoundFieldAccess { root: Box::new(root), access_chain };
        Ok(())
    })
}

/// The names that an expression starts with, and the subscripts and fields after them.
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
    /// How many parts of the path name the column.
    length: usize,
    is_ambiguous: bool,
}

/// What is not found is left for DataFusion to report.
fn find(path: &[Ident], levels: Levels, naming: Naming) -> Option<Reference> {
    let first = path.first()?;
    let in_source = |source: &Source, length: usize| {
        let name = &path.get(length - 1)?.value;
        let count = source.columns.iter().filter(|column| answers_to(column, name)).count();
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
