//! Schemas, views and `DROP`

use delta_error::{Error, Result};
use sqlparser::parser::Parser;

use super::source::Source;
use super::words::{
    accept, accept_all, accept_any, bracketed, comment, expect, is_at_bracket, name, table_name,
    unsupported_next,
};
use super::{IfExists, QueryText};
use crate::names::TableName;

#[derive(Debug, Clone)]
pub enum CatalogChange {
    CreateSchema { name: String, if_exists: IfExists, comment: Option<String> },
    DropSchema { name: String, if_exists: bool, cascade: bool },
    CreateView(Box<CreateView>),
    Drop { name: TableName, is_view: bool, if_exists: bool },
    Use(String),
}

#[derive(Debug, Clone)]
pub struct CreateView {
    pub name: TableName,
    pub if_exists: IfExists,
    pub is_temporary: bool,
    /// Names and comments.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    pub query: QueryText,
    pub text: String,
}

pub(super) fn parse_schema(parser: &mut Parser) -> Result<CatalogChange> {
    let (if_exists, name, comment) =
        (IfExists::parse(parser, false)?, name(parser)?, comment(parser)?);
    match accept_any(parser, &["LOCATION", "MANAGED", "WITH"]) {
        Some(clause) => Err(Error::unsupported(format!("{clause} in CREATE SCHEMA"))),
        None => Ok(CatalogChange::CreateSchema { name, if_exists, comment }),
    }
}

pub(super) fn parse_view(
    parser: &mut Parser,
    source: &Source,
    replaces: bool,
    is_temporary: bool,
) -> Result<CatalogChange> {
    let (if_exists, view) = (IfExists::parse(parser, replaces)?, table_name(parser)?);
    let column = |parser: &mut Parser| Ok((name(parser)?, comment(parser)?));
    let columns = if is_at_bracket(parser) { bracketed(parser, column)? } else { Vec::new() };
    let comment = comment(parser)?;
    expect(parser, "AS")?;
    let (query, text) = source.with_text(parser, |parser| source.query(parser))?;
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
    let Some(kind) = accept_any(parser, &["TABLE", "VIEW", "SCHEMA", "DATABASE"]) else {
        return Err(unsupported_next("DROP", parser));
    };
    let if_exists = accept_all(parser, &["IF", "EXISTS"]);
    if ["SCHEMA", "DATABASE"].contains(&kind) {
        let name = name(parser)?;
        return Ok(CatalogChange::DropSchema {
            name,
            if_exists,
            cascade: accept_any(parser, &["CASCADE", "RESTRICT"]) == Some("CASCADE"),
        });
    }
    let name = table_name(parser)?;
    // It asks to skip a trash folder, and there is none.
    let _ = kind == "TABLE" && accept(parser, "PURGE");
    Ok(CatalogChange::Drop { name, is_view: kind == "VIEW", if_exists })
}
