//! `INSERT`

use delta_error::{Error, Result};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::QueryText;
use super::source::Source;
use super::words::{accept, accept_all, bracketed, expect, is_at_bracket, name, table_name};
use crate::names::TableName;

#[derive(Debug, Clone)]
pub struct Insert {
    pub table: TableName,
    pub evolves_schema: bool,
    pub mode: InsertMode,
    /// Partition columns, each with its constant in Spark SQL if it has one.
    pub partition: Vec<(String, Option<String>)>,
    pub columns: InsertColumns,
    pub rows: QueryText,
}

#[derive(Debug, Clone)]
pub enum InsertMode {
    Append,
    Overwrite,
    /// The condition is in Spark SQL.
    ReplaceWhere(String),
}

#[derive(Debug, Clone)]
pub enum InsertColumns {
    ByPosition,
    Listed(Vec<String>),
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
