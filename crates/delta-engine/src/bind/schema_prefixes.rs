//! Resolves `schema.t.column`. Tables go by their aliases, and DataFusion would take any schema for
//! theirs, so that `a.t.id = b.t.id` held for every row.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Ident, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    TableAlias, TableFactor, VisitMut, VisitorMut,
};
use delta_error::{Error, ErrorClass, Result};

use super::scopes::last_part;
use super::{Flow, finish, flow};

/// `schemas` has, by key and in lower case, the schema of each table that goes by its own name.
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
        finish(query.visit(&mut names))?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Declarations,
    Uses,
    Rewrite,
}

/// All in lower case, and without regard to scope.
struct Names<'a> {
    schemas: &'a HashMap<String, String>,
    /// Aliases, each with its schema if it is the table's own name.
    tables: HashSet<(String, Option<String>)>,
    columns: HashSet<String>,
    /// The aliases that are used after a schema, and without one.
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

    /// Such tables get aliases that include their schemas.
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
        let (first, second) = (lower(first), lower(second));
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

/// The parser splits `a.b.c[0]` after its first name.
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

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        let definitions = query.with.iter().flat_map(|with| &with.cte_tables);
        let columns = definitions.flat_map(|definition| &definition.alias.columns);
        self.columns.extend(columns.map(|column| lower(&column.name)));
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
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
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => drop(self.columns.insert(lower(alias))),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    _,
                ) if self.pass != Pass::Declarations => {
                    let names = name.0.iter().filter_map(|part| part.as_ident().cloned());
                    let mut parts: Vec<_> = names.chain([Ident::new("*")]).collect();
                    flow(self.path(&mut parts))?;
                    parts.pop();
                    *name = parts.into();
                }
                _ => {}
            }
        }
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        match expr {
            Expr::CompoundFieldAccess { root, access_chain } => {
                join_leading_names(root, access_chain)
            }
            Expr::Lambda(lambda) => {
                self.columns.extend(lambda.params.iter().map(|parameter| lower(&parameter.name)));
            }
            Expr::CompoundIdentifier(parts) if self.pass != Pass::Declarations => {
                return flow(self.path(parts));
            }
            _ => {}
        }
        Flow::Continue(())
    }
}
