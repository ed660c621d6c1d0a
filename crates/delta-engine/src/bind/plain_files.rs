//! Opens plain (non-Delta) files in a FROM clause.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;
use delta_error::{Error, Result};
use delta_files::{self, FileSet, FileTable, ReadOptions, Selection};
use delta_resolver::Table;
use delta_sources::scan;
use delta_syntax::Statement;
use delta_syntax::ast::{Argument, Expr, ExprKind, Ident};

use super::Binder;

/// Returns `files` as a table whose `_metadata` is hidden. `scan` plans their scan.
pub(crate) fn file_table(
    files: FileTable,
    scan: impl FnOnce(Arc<dyn TableProvider>) -> Result<LogicalPlan>,
) -> Result<Table> {
    let has_metadata = files.has_metadata();
    let mut table = Table::new(scan(Arc::new(files))?)?;
    if let Some(last) = table.columns.last_mut() {
        last.is_hidden = has_metadata;
    }
    Ok(table)
}

impl Binder<'_> {
    pub(super) async fn plain_files(&mut self, path: &str, options: ReadOptions) -> Result<Table> {
        let set = FileSet::list(&self.context.files(), path, &Selection::All, &options).await?;
        self.inputs.add_files(&set.files);
        let files = delta_files::open(&self.context.files(), path, set, options).await?;
        self.has_read_files = true;
        file_table(files, |files| scan("files", files))
    }

    /// Evaluates the arguments of `read_files` to a path and read options.
    pub(super) async fn file_arguments(
        &mut self,
        arguments: &[Argument],
        embedded: &[Statement],
    ) -> Result<(String, ReadOptions)> {
        let (path, options) = match arguments {
            [Argument { name: None, value }, options @ ..]
                if options.iter().all(|option| option.name.is_some()) =>
            {
                (value, options)
            }
            _ => {
                return Err(Error::invalid(
                    "write read_files('path'), and after the path any options as name => value",
                ));
            }
        };
        let path = self.text("the path", path, embedded).await?;
        let mut pairs = Vec::new();
        for Argument { name, value } in options {
            if let Some(name) = name {
                pairs.push(self.option(name, value, embedded).await?);
            }
        }
        Ok((path, ReadOptions::parse(&pairs)?))
    }

    /// Evaluates an option's value, and returns its name and that value as text.
    pub(super) async fn option(
        &mut self,
        name: &Ident,
        value: &Expr,
        embedded: &[Statement],
    ) -> Result<(String, String)> {
        let value = self.text(&format!("the option `{}`", name.value), value, embedded).await?;
        Ok((name.value.clone(), value))
    }

    /// Evaluates a constant expression to a string. No column is in scope, so `"x"` is a string.
    /// `what` names the argument in error messages.
    pub(super) async fn text(
        &mut self,
        what: &str,
        expr: &Expr,
        embedded: &[Statement],
    ) -> Result<String> {
        if let ExprKind::QuotedText(text) = &expr.kind {
            return Ok(text.clone());
        }
        let value = self.constant(expr, embedded).await?;
        if value.is_null() {
            return Err(Error::invalid(format!("{what} cannot be NULL")).at(expr.span.place()));
        }
        Ok(value.to_string())
    }
}
