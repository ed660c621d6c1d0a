//! Parses `CREATE SCHEMA`, `CREATE VIEW` and `DROP`.

use delta_error::{Error, Result};

use super::head::query_text;
use super::words::{comment, is_at_bracket, unsupported_next};
use super::{IfExists, QueryText};
use crate::names::TableName;
use crate::parser::Parser;

/// A statement that creates or drops a catalog object, or changes the current schema.
#[derive(Debug, Clone)]
pub enum CatalogChange {
    /// `CREATE SCHEMA`.
    CreateSchema {
        /// The schema's name.
        name: String,
        /// What to do if the schema already exists.
        if_exists: IfExists,
        /// The text of the `COMMENT` clause.
        comment: Option<String>,
    },
    /// `DROP SCHEMA`.
    DropSchema {
        /// The schema's name.
        name: String,
        /// Whether a missing schema is ignored.
        if_exists: bool,
        /// Whether the schema's tables and views are dropped too.
        cascade: bool,
    },
    /// `CREATE VIEW`.
    CreateView(Box<CreateView>),
    /// `DROP TABLE` or `DROP VIEW`.
    Drop {
        /// The table or view to drop.
        name: TableName,
        /// Whether the statement is `DROP VIEW`.
        is_view: bool,
        /// Whether a missing table or view is ignored.
        if_exists: bool,
    },
    /// `USE schema`.
    Use(String),
}

/// A `CREATE VIEW` statement.
#[derive(Debug, Clone)]
pub struct CreateView {
    /// The view's name.
    pub name: TableName,
    /// What to do if the name is taken.
    pub if_exists: IfExists,
    /// Whether `TEMPORARY` was given.
    pub is_temporary: bool,
    /// The name and comment of each column in the column list. Empty if there is no list.
    pub columns: Vec<(String, Option<String>)>,
    /// The text of the view's `COMMENT` clause.
    pub comment: Option<String>,
    /// The parsed query.
    pub query: QueryText,
    /// The query's SQL text for storing, with double quotes replaced by single quotes or backticks.
    pub text: String,
}

pub(super) fn parse_schema(parser: &mut Parser) -> Result<CatalogChange> {
    let if_exists = IfExists::parse(parser, false)?;
    let name = parser.name()?;
    let comment = comment(parser)?;
    match parser.accept_any(&["LOCATION", "MANAGED", "WITH"]) {
        Some(clause) => Err(Error::unsupported(format!("{clause} in CREATE SCHEMA"))),
        None => Ok(CatalogChange::CreateSchema { name, if_exists, comment }),
    }
}

pub(super) fn parse_view(
    parser: &mut Parser,
    replaces: bool,
    is_temporary: bool,
) -> Result<CatalogChange> {
    let if_exists = IfExists::parse(parser, replaces)?;
    let view = parser.table_name()?;
    let after_columns = if is_at_bracket(parser) { parser.after(0) } else { 0 };
    if parser.is(after_columns, "USING") {
        return Err(Error::unsupported("a view USING a file format")
            .with_advice("Write AS SELECT * FROM read_files('path', option => value, ..)"));
    }
    let column = |parser: &mut Parser| Ok((parser.name()?, comment(parser)?));
    let columns = if is_at_bracket(parser) { parser.bracketed(column)? } else { Vec::new() };
    let comment = comment(parser)?;
    if let Some(clause) = parser.accept_any(&["TBLPROPERTIES", "WITH SCHEMA"]) {
        return Err(Error::unsupported(format!("{clause} in CREATE VIEW")));
    }
    parser.expect("AS")?;
    let (query, text) = parser.with_text(query_text)?;
    Ok(CatalogChange::CreateView(Box::new(CreateView {
        name: view,
        if_exists,
        is_temporary,
        columns,
        comment,
        query,
        text,
    })))
}

/// Parses what follows `DROP`.
pub(super) fn parse_drop(parser: &mut Parser) -> Result<CatalogChange> {
    let Some(kind) = parser.accept_any(&["TABLE", "VIEW", "SCHEMA", "DATABASE"]) else {
        return Err(unsupported_next("DROP", parser));
    };
    let if_exists = parser.accept("IF EXISTS");
    if ["SCHEMA", "DATABASE"].contains(&kind) {
        let name = parser.name()?;
        return Ok(CatalogChange::DropSchema {
            name,
            if_exists,
            cascade: parser.accept_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE"),
        });
    }
    let name = parser.table_name()?;
    // PURGE asks to bypass the trash folder. There is no trash folder, so it is ignored.
    let _ = kind == "TABLE" && parser.accept("PURGE");
    Ok(CatalogChange::Drop { name, is_view: kind == "VIEW", if_exists })
}
