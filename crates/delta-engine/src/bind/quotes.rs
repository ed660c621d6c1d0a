//! Rejects double-quoted strings that are ambiguous because a column has the same name.

use std::collections::HashMap;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Expr, Query, Value};
use delta_error::Result;
use delta_log::Field;
use delta_spark::text_literal;
use delta_syntax::{Statement, Write, check_text};

use super::Binder;
use super::visible::for_each_expr;

/// Turns each double-quoted string into an ordinary string literal. Fails if a column in scope has
/// that name.
pub(super) fn resolve(query: &mut Query, tables: &HashMap<String, LogicalPlan>) -> Result<()> {
    let is_quoted = |expr: &Expr| matches!(expr, Expr::Value(literal) if matches!(literal.value, Value::DoubleQuotedString(_)));
    for_each_expr(query, tables, is_quoted, |expr, levels| {
        if let Expr::Value(literal) = expr
            && let Value::DoubleQuotedString(text) = &mut literal.value
        {
            let names = levels.iter().flat_map(|level| {
                level.sources.iter().flat_map(|source| &source.columns).chain(&level.names)
            });
            check_text(text, names.map(String::as_str))?;
            *expr = text_literal(std::mem::take(text));
        }
        Ok(())
    })
}

impl Binder<'_> {
    /// Fails if one of `texts` is also a column of the statement's table. `texts` are the
    /// double-quoted strings in constraints, generated columns and stored predicates.
    pub(crate) async fn check_texts(
        &mut self,
        mut statement: &Statement,
        texts: &[String],
    ) -> Result<()> {
        if texts.is_empty() {
            return Ok(());
        }
        while let Statement::Explain { statement: inner, .. } = statement {
            statement = inner;
        }
        let table = match statement {
            Statement::Write(Write::Insert(insert)) => &insert.table,
            Statement::Alter(table, _) | Statement::Maintenance(table, _) => table,
            _ => return Ok(()),
        };
        let snapshot = self.snapshot(table).await?;
        let columns = snapshot.schema().fields();
        texts.iter().try_for_each(|text| check_text(text, columns.iter().map(Field::name)))
    }
}
