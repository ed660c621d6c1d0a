//! Parses `INSERT`.

use delta_error::{Error, Result};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::QueryText;
use super::source::Source;
use super::words::{accept, accept_all, bracketed, expect, is_at_bracket, name, table_name};
use crate::names::TableName;

/// An `INSERT` statement.
#[derive(Debug, Clone)]
pub struct Insert {
    /// The target table.
    pub table: TableName,
    /// Whether `WITH SCHEMA EVOLUTION` was given.
    pub evolves_schema: bool,
    /// Which existing rows, if any, are replaced.
    pub mode: InsertMode,
    /// The columns of the `PARTITION` clause, each with its static value in Spark SQL if one is
    /// given.
    pub partition: Vec<(String, Option<String>)>,
    /// How the query's columns map to the table's columns.
    pub columns: InsertColumns,
    /// The query that produces the new rows.
    pub rows: QueryText,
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

fn constant(parser: &mut Parser, source: &Source) -> Result<String> {
    source.constant(parser, |parser| Ok(parser.parse_expr()?))
}

/// Parses what follows `INSERT`.
pub(super) fn parse(parser: &mut Parser, source: &Source) -> Result<Insert> {
    let evolves_schema = accept_all(parser, &["WITH", "SCHEMA", "EVOLUTION"]);
    let mut mode = if accept(parser, "OVERWRITE") {
        InsertMode::Overwrite
    } else {
        expect(parser, "INTO").map(|()| InsertMode::Append)?
    };
    accept(parser, "TABLE");
    let table = table_name(parser)?;
    let partition_value = |parser: &mut Parser| {
        Ok((
            name(parser)?,
            parser.consume_token(&Token::Eq).then(|| constant(parser, source)).transpose()?,
        ))
    };
    let partition =
        if accept(parser, "PARTITION") { bracketed(parser, partition_value)? } else { Vec::new() };
    let columns = if accept_all(parser, &["BY", "NAME"]) {
        InsertColumns::ByName
    } else if is_at_bracket(parser) {
        InsertColumns::Listed(bracketed(parser, name)?)
    } else {
        InsertColumns::ByPosition
    };
    if accept(parser, "REPLACE") {
        expect(parser, "WHERE")?;
        if matches!(mode, InsertMode::Overwrite) || !partition.is_empty() {
            return Err(Error::syntax("REPLACE WHERE goes with neither OVERWRITE nor PARTITION"));
        }
        mode = InsertMode::ReplaceWhere(source.stored_expr(parser)?);
    }
    Ok(Insert { table, evolves_schema, mode, partition, columns, rows: source.query(parser)? })
}
