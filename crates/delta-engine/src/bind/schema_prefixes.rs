//! Resolves `schema.t.column`.
//!
//! The planner knows tables only by their aliases and would ignore the schema, so `a.t.id = b.t.id`
//! would compare a column with itself.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Ident, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    TableAlias, TableFactor, VisitorMut,
};
use delta_error::{Error, ErrorClass, Result};
use delta_syntax::walk_mut;

use super::scopes::last_part;
use super::{VisitControl, break_on_error, into_result};

/// Checks and rewrites the schema-qualified column references in `query`. `schemas` maps the key of
/// each table without an alias to the table's schema name, in lower case.
pub(super) fn resolve(
    query: &mut Query,
    schemas: &HashMap<String, String>,
    tables: &[(String, LogicalPlan)],
) -> Result<()> {
    let columns = tables.iter().flat_map(|(_, table)| table.schema().fields());
    let mut names = Names {
        schemas,
        tables: HashSet::new(),
        columns: columns.map(|field| field.name().to_lowercase()).collect(),
        prefixed: HashSet::new(),
        bare: HashSet::new(),
        pass: Pass::Declarations,
    };
    for pass in [Pass::Declarations, Pass::Uses, Pass::Rewrite] {
        names.pass = pass;
        into_result(walk_mut(query, &mut names))?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Declarations,
    Uses,
    Rewrite,
}

/// A visitor that collects a query's table and column names, in lower case and ignoring scope, and
/// then rewrites the references.
struct Names<'a> {
    schemas: &'a HashMap<String, String>,
    /// Each table's alias, with the table's schema if the alias is just the table's name.
    tables: HashSet<(String, Option<String>)>,
    columns: HashSet<String>,
    /// The table names that the query uses as `schema.t.column`. `bare` has the names that it uses
    /// as `t.column`.
    prefixed: HashSet<String>,
    bare: HashSet<String>,
    pass: Pass,
}

fn lower(name: &Ident) -> String {
    name.value.to_lowercase()
}

fn with_schema(schema: &str, table: &str) -> Ident {
    Ident::with_quote('`', format!("{schema}.{table}"))
}

impl Names<'_> {
    fn count(&self, alias: &str) -> usize {
        self.tables.iter().filter(|(name, _)| name == alias).count()
    }

    /// Returns whether the tables called `alias` must be renamed to `schema.alias`, because there
    /// are several and a reference tells them apart by schema.
    fn need_schemas(&self, alias: &str) -> bool {
        self.prefixed.contains(alias) && self.count(alias) > 1
    }

    fn declare(&mut self, alias: &TableAlias, schema: Option<String>) {
        self.tables.insert((lower(&alias.name), schema));
        self.columns.extend(alias.columns.iter().map(|column| lower(&column.name)));
    }

    fn path(&mut self, parts: &mut Vec<Ident>) -> Result<()> {
        if parts.len() > 3 && lower(&parts[0]) == "spark_catalog" {
            parts.remove(0);
        }
        let [first, second, rest @ ..] = parts.as_slice() else { return Ok(()) };
        let first = lower(first);
        let second = lower(second);
        if rest.is_empty() || !self.tables.contains(&(second.clone(), Some(first.clone()))) {
            let is_known = self.count(&first) > 0 || self.columns.contains(&first);
            let table =
                parts[..parts.len() - 1].iter().position(|part| self.count(&lower(part)) > 0);
            if let Some(table) = table.filter(|_| !is_known) {
                let name: Vec<_> = parts[..=table].iter().map(|part| part.value.as_str()).collect();
                return Err(Error::new(ErrorClass::UnresolvedColumn, format!(
                    "no table in this statement is called `{}`. Check the schema, or use the table's alias",
                    name.join(".")
                )).about(name.join(".")));
            }
            self.bare.insert(first);
        } else if self.pass == Pass::Uses {
            self.prefixed.insert(second);
        } else if !self.need_schemas(&second) {
            parts.remove(0);
        } else if self.bare.contains(&second) {
            return Err(Error::new(ErrorClass::AmbiguousReference, format!(
                "several tables are called `{second}`, with and without their schemas. Give each another name with AS"
            )).about(second));
        } else {
            parts.splice(..2, [with_schema(&first, &second)]);
        }
        Ok(())
    }
}

/// Moves the leading names of `chain` into `root`. The parser splits `a.b.c[0]` after `a`.
fn join_leading_names(root: &mut Expr, chain: &mut Vec<AccessExpr>) {
    let mut parts = match root {
        Expr::Identifier(name) => vec![name.clone()],
        Expr::CompoundIdentifier(parts) => parts.clone(),
        _ => return,
    };
    let own = parts.len();
    parts.extend(chain.iter().map_while(|access| match access {
        AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
        _ => None,
    }));
    if parts.len() > own {
        chain.drain(..parts.len() - own);
        *root = Expr::CompoundIdentifier(parts);
    }
}

impl VisitorMut for Names<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> VisitControl {
        let definitions = query.with.iter().flat_map(|with| &with.cte_tables);
        let columns = definitions.flat_map(|definition| &definition.alias.columns);
        self.columns.extend(columns.map(|column| lower(&column.name)));
        VisitControl::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> VisitControl {
        match factor {
            TableFactor::Table { name, alias: Some(alias), .. } => {
                let schema = last_part(name).and_then(|key| self.schemas.get(&key.value));
                let own = lower(&alias.name);
                match (self.pass, schema) {
                    (Pass::Declarations, _) => self.declare(alias, schema.cloned()),
                    (Pass::Rewrite, Some(schema)) if self.need_schemas(&own) => {
                        alias.name = with_schema(schema, &own);
                    }
                    _ => {}
                }
            }
            TableFactor::Table { name, .. } => {
                self.tables.extend(last_part(name).map(|name| (lower(name), None)));
            }
            TableFactor::Derived { alias: Some(alias), .. }
            | TableFactor::NestedJoin { alias: Some(alias), .. }
            | TableFactor::UNNEST { alias: Some(alias), .. } => self.declare(alias, None),
            _ => {}
        }
        VisitControl::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> VisitControl {
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => drop(self.columns.insert(lower(alias))),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    _,
                ) if self.pass != Pass::Declarations => {
                    let names = name.0.iter().filter_map(|part| part.as_ident().cloned());
                    let mut parts: Vec<_> = names.chain([Ident::new("*")]).collect();
                    break_on_error(self.path(&mut parts))?;
                    parts.pop();
                    *name = parts.into();
                }
                _ => {}
            }
        }
        VisitControl::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> VisitControl {
        match expr {
            Expr::CompoundFieldAccess { root, access_chain } => {
                join_leading_names(root, access_chain)
            }
            Expr::Lambda(lambda) => {
                self.columns.extend(lambda.params.iter().map(|parameter| lower(&parameter.name)));
            }
            Expr::CompoundIdentifier(parts) if self.pass != Pass::Declarations => {
                return break_on_error(self.path(parts));
            }
            _ => {}
        }
        VisitControl::Continue(())
    }
}
