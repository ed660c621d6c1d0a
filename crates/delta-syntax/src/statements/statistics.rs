//! Parses the statements about Spark's statistics and caches: `ANALYZE`, `CACHE`, `UNCACHE`, `CLEAR
//! CACHE` and `REFRESH`.

use delta_error::Result;

use super::catalog::schema_name;
use super::head::query_text;
use super::views::view_query;
use super::words::{modifier, property, unsupported_next};
use super::{CatalogChange, CreateView, IfExists, QueryText, Statement};
use crate::names::{SchemaName, TableName};
use crate::parser::Parser;

/// An `ANALYZE` statement.
#[derive(Debug, Clone)]
pub enum Analyze {
    /// `ANALYZE TABLE .. COMPUTE STATISTICS`, with the columns after `FOR COLUMNS`.
    Table(TableName, Vec<String>),
    /// `ANALYZE TABLES`, with the schema after `IN`.
    Schema(Option<SchemaName>),
    /// `ANALYZE TABLE .. COMPUTE DELTA STATISTICS`, which renews the statistics in the log.
    Files(TableName),
}

/// A statement about Spark's caches.
#[derive(Debug, Clone)]
pub struct Cache {
    /// The table, or the query of `CACHE SELECT`, which must be valid.
    pub subject: Option<QueryText>,
    /// Whether a missing table is ignored.
    pub if_exists: bool,
}

/// Parses what follows `ANALYZE`.
pub(super) fn parse_analyze(parser: &mut Parser) -> Result<Analyze> {
    if parser.expect_any(&["TABLE", "TABLES"])? == "TABLES" {
        let schema = parser.accept_any(&["IN", "FROM"]).map(|_| schema_name(parser)).transpose()?;
        parser.expect("COMPUTE STATISTICS")?;
        parser.accept("NOSCAN");
        return Ok(Analyze::Schema(schema));
    }
    let table = parser.table_name()?;
    if parser.is(0, "PARTITION") {
        return Err(parser
            .unsupported("ANALYZE of a PARTITION")
            .with_advice("Analyze the whole table"));
    }
    if parser.expect_any(&["COMPUTE STATISTICS", "COMPUTE DELTA STATISTICS"])?
        != "COMPUTE STATISTICS"
    {
        return Ok(Analyze::Files(table));
    }
    let columns = match parser.accept_any(&["NOSCAN", "FOR ALL COLUMNS", "FOR COLUMNS"]) {
        Some("FOR COLUMNS") => parser.list(Parser::name)?,
        _ => Vec::new(),
    };
    Ok(Analyze::Table(table, columns))
}

/// Parses what follows `verb`, which is `CACHE`, `UNCACHE`, `CLEAR` or `REFRESH`.
pub(super) fn parse_cache(verb: &str, parser: &mut Parser) -> Result<Statement> {
    let mut if_exists = false;
    let subject = match verb {
        "CLEAR" => parser.expect("CACHE").map(|()| None)?,
        "CACHE" if parser.is(0, "SELECT") => Some(query_text(parser)?),
        "CACHE" => {
            parser.accept("LAZY");
            parser.expect("TABLE")?;
            let table = parser.table_name()?;
            // The only option is the storage level of Spark's cache.
            parser.clause("OPTIONS", |parser| parser.bracketed(property))?;
            if parser.accept("AS") || parser.starts_query() {
                let view = CreateView::temporary(table, IfExists::Fail, view_query(parser)?);
                return Ok(Statement::Catalog(CatalogChange::CreateView(Box::new(view))));
            }
            Some(QueryText::all_of(&table))
        }
        "UNCACHE" => {
            parser.expect("TABLE")?;
            if_exists = parser.accept("IF EXISTS");
            Some(QueryText::all_of(&parser.table_name()?))
        }
        _ if parser.is_text(0) => parser.text().map(|_| None)?,
        _ if parser.is_any(0, &["MATERIALIZED", "STREAMING", "FOREIGN"]) && parser.is_name(1) => {
            return Err(unsupported_next("REFRESH", parser));
        }
        _ => {
            modifier(parser, "TABLE");
            Some(QueryText::all_of(&parser.table_name()?))
        }
    };
    Ok(Statement::Cache(Cache { subject, if_exists }))
}
