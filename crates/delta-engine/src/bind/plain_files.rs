//! Opens plain (non-Delta) files in a FROM clause, and handles the hidden `_metadata` column.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, ExceptSelectItem, Ident, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    TableFactor, TableWithJoins, VisitorMut,
};
use delta_error::{Error, Result};
use delta_files::{self, FileSet, FileTable, METADATA, ReadOptions, Selection};
use delta_log::same_name;
use delta_sources::scan;
use delta_syntax::{Statement, walk_expressions, walk_mut};

use super::Binder;

impl Binder<'_> {
    pub(super) async fn plain_files(
        &mut self,
        path: &str,
        options: ReadOptions,
    ) -> Result<LogicalPlan> {
        let set =
            FileSet::list(&self.context.files(), path, &Selection::All, options.format).await?;
        self.inputs.add_files(&set.files);
        let table = delta_files::open(&self.context.files(), path, set, options).await?;
        self.scan_files("files", table)
    }

    pub(crate) fn scan_files(&mut self, name: &str, table: FileTable) -> Result<LogicalPlan> {
        self.has_read_files = true;
        scan(name, Arc::new(table))
    }

    /// Evaluates the arguments of `read_files` to a path and read options.
    pub(super) async fn file_arguments(
        &mut self,
        arguments: Vec<ast::Expr>,
        options: Vec<(String, ast::Expr)>,
        embedded: &[Statement],
    ) -> Result<(String, ReadOptions)> {
        let [path] = <[_; 1]>::try_from(arguments).map_err(|_| {
            Error::invalid(
                "write read_files('path'), and after the path any options as name => value",
            )
        })?;
        let path = self.text("the path", path, embedded).await?;
        Ok((path, ReadOptions::parse(&self.options(options, embedded).await?)?))
    }

    pub(super) async fn options(
        &mut self,
        options: Vec<(String, ast::Expr)>,
        embedded: &[Statement],
    ) -> Result<Vec<(String, String)>> {
        let mut pairs = Vec::new();
        for (key, value) in options {
            let value = self.text(&format!("the option `{key}`"), value, embedded).await?;
            pairs.push((key, value));
        }
        Ok(pairs)
    }

    /// Evaluates a constant expression to a string. No column is in scope, so `"x"` is a string.
    /// `what` names the argument in error messages.
    pub(super) async fn text(
        &mut self,
        what: &str,
        expr: ast::Expr,
        embedded: &[Statement],
    ) -> Result<String> {
        match expr {
            ast::Expr::Identifier(Ident { value, quote_style: Some('"'), .. }) => Ok(value),
            expr => {
                let value =
                    Some(self.constant(expr, embedded).await?).filter(|value| !value.is_null());
                value
                    .map(|value| value.to_string())
                    .ok_or_else(|| Error::invalid(format!("{what} cannot be NULL")))
            }
        }
    }
}

fn has_metadata(plan: &LogicalPlan) -> bool {
    let LogicalPlan::TableScan(scan) = plan else { return false };
    source_as_provider(&scan.source)
        .is_ok_and(|table| table.downcast_ref::<FileTable>().is_some_and(FileTable::has_metadata))
}

/// Hides the `_metadata` column. If the query never mentions it, it is projected away. Otherwise it
/// is added to tables with row tracking, and excluded from each `*`.
pub(super) fn hide_metadata(query: &mut Query, tables: &mut [(String, LogicalPlan)]) -> Result<()> {
    let names_it = walk_expressions(query, |expr| {
        let parts = match expr {
            ast::Expr::Identifier(name) => std::slice::from_ref(name),
            ast::Expr::CompoundIdentifier(parts) => parts,
            _ => &[],
        };
        if parts.iter().any(|part| same_name(&part.value, METADATA)) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    if names_it.is_break() {
        let mut having = HashSet::new();
        for (key, plan) in tables {
            let tracked = super::row_tracking::with_metadata(plan)?;
            having.extend((tracked.is_some() || has_metadata(plan)).then(|| key.clone()));
            if let Some(tracked) = tracked {
                *plan = tracked;
            }
        }
        let ControlFlow::Continue(()) = walk_mut(query, &mut Wildcards(having));
        return Ok(());
    }
    for (_, plan) in tables.iter_mut().filter(|(_, plan)| has_metadata(plan)) {
        let own = plan.schema().columns().into_iter().filter(|column| column.name != METADATA);
        *plan = LogicalPlanBuilder::from(plan.clone()).project(own.map(Expr::Column))?.build()?;
    }
    Ok(())
}

/// A visitor that adds `EXCEPT (_metadata)` to wildcards. It holds the keys of the tables that have
/// that column.
struct Wildcards(HashSet<String>);

impl Wildcards {
    fn collect_aliases<'a>(&self, from: &'a TableWithJoins, aliases: &mut Vec<&'a str>) {
        for factor in
            [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation))
        {
            match factor {
                TableFactor::Table { name, alias: Some(alias), .. }
                    if name
                        .0
                        .iter()
                        .filter_map(|part| part.as_ident())
                        .any(|key| self.0.contains(&key.value)) =>
                {
                    aliases.push(&alias.name.value);
                }
                TableFactor::NestedJoin { table_with_joins, .. } => {
                    self.collect_aliases(table_with_joins, aliases)
                }
                _ => {}
            }
        }
    }
}

impl VisitorMut for Wildcards {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let mut aliases = Vec::new();
        select.from.iter().for_each(|from| self.collect_aliases(from, &mut aliases));
        for item in &mut select.projection {
            let options = match item {
                SelectItem::Wildcard(options) if !aliases.is_empty() => options,
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) if table.0.last().and_then(|part| part.as_ident()).is_some_and(|table| {
                    aliases.iter().any(|alias| same_name(alias, &table.value))
                }) =>
                {
                    options
                }
                _ => continue,
            };
            if super::scopes::is_left_out(METADATA, options) {
                continue;
            }
            match &mut options.opt_except {
                Some(except) => except.additional_elements.push(Ident::new(METADATA)),
                none => {
                    *none = Some(ExceptSelectItem {
                        first_element: Ident::new(METADATA),
                        additional_elements: Vec::new(),
                    })
                }
            }
        }
        ControlFlow::Continue(())
    }
}
