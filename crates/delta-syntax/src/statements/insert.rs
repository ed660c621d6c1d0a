//! Parses `INSERT`.

use delta_error::{Error, Result};

use super::QueryText;
use super::head::query_text;
use super::words::is_at_bracket;
use crate::ast::Expr;
use crate::names::TableName;
use crate::parser::Parser;

/// An `INSERT` statement.
#[derive(Debug, Clone)]
pub struct Insert {
    /// The target table.
    pub table: TableName,
    /// Whether `WITH SCHEMA EVOLUTION` was given.
    pub evolves_schema: bool,
    /// Which existing rows, if any, are replaced.
    pub mode: InsertMode,
    /// The columns of the `PARTITION` clause. One with a static value has that value's tree, and its
    /// text for the table's history.
    pub partition: Vec<(String, Option<(Expr, String)>)>,
    /// How the query's columns map to the table's columns.
    pub columns: InsertColumns,
    /// The query that produces the new rows.
    pub rows: QueryText,
}

impl Insert {
    /// Builds `INSERT WITH SCHEMA EVOLUTION INTO table BY NAME rows`.
    pub fn evolving_by_name(table: TableName, rows: QueryText) -> Self {
        Self {
            table,
            evolves_schema: true,
            mode: InsertMode::Append,
            partition: Vec::new(),
            columns: InsertColumns::ByName,
            rows,
        }
    }
}

/// What an `INSERT` does with the table's existing rows.
#[derive(Debug, Clone)]
pub enum InsertMode {
    /// `INSERT INTO`: keep all existing rows.
    Append,
    /// `INSERT OVERWRITE`: replace the rows of the table or of some partitions.
    Overwrite,
    /// `REPLACE WHERE`: replace the rows that match this Spark SQL predicate.
    ReplaceWhere(String),
}

/// How an `INSERT` maps the query's columns to the table's columns.
#[derive(Debug, Clone)]
pub enum InsertColumns {
    /// By position. This is the default.
    ByPosition,
    /// By position in an explicit column list.
    Listed(Vec<String>),
    /// `BY NAME`: by matching column names.
    ByName,
}

/// Parses what follows `INSERT`.
pub(super) fn parse(parser: &mut Parser) -> Result<Insert> {
    let evolves_schema = parser.accept("WITH SCHEMA EVOLUTION");
    let mut mode = if parser.accept("OVERWRITE") {
        InsertMode::Overwrite
    } else {
        parser.expect("INTO").map(|()| InsertMode::Append)?
    };
    parser.accept("TABLE");
    let table = parser.table_name()?;
    let partition_value =
        |parser: &mut Parser| Ok((parser.name()?, parser.clause("=", Parser::constant)?));
    let partition =
        if parser.accept("PARTITION") { parser.bracketed(partition_value)? } else { Vec::new() };
    let columns = if parser.accept("BY NAME") {
        InsertColumns::ByName
    } else if is_at_bracket(parser) {
        InsertColumns::Listed(parser.bracketed(Parser::name)?)
    } else {
        InsertColumns::ByPosition
    };
    if parser.accept("REPLACE") {
        parser.expect("WHERE")?;
        if matches!(mode, InsertMode::Overwrite) || !partition.is_empty() {
            return Err(Error::syntax("REPLACE WHERE goes with neither OVERWRITE nor PARTITION"));
        }
        mode = InsertMode::ReplaceWhere(parser.predicate_text()?);
    }
    Ok(Insert { table, evolves_schema, mode, partition, columns, rows: query_text(parser)? })
}
