//! Parses `COPY INTO`, `COPY .. TO` and `CONVERT TO DELTA`.

use std::ops::ControlFlow;

use delta_error::{Error, Result};
use delta_log::Field;
use sqlparser::ast::{Ident, ObjectName, TableAlias, TableFactor, VisitorMut};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::source::Source;
use super::types::parse_column;
use super::words::{
    accept, accept_all, accept_any, bracketed, dotted_name, expect, name, starts_query, table_name,
    text, value,
};
use super::{QueryText, Statement};
use crate::names::{FileFormat, TableName};
use crate::walk::walk_mut;

/// The placeholder table name that replaces the source path in [`CopyInto::query`].
pub const COPIED_FILES: &str = "\0files";

type Options = Vec<(String, String)>;

/// A `COPY INTO` statement, which loads files into a table.
#[derive(Debug, Clone)]
pub struct CopyInto {
    /// The target table.
    pub table: TableName,
    /// The path or URL of the source files.
    pub path: String,
    /// The query that transforms the files' rows, if any. It refers to the files as
    /// [`COPIED_FILES`].
    pub query: Option<QueryText>,
    /// The `PATTERN` that selects the files to load.
    pub pattern: Option<String>,
    /// The `FILES` to load. Cannot be combined with `pattern`.
    pub files: Option<Vec<String>>,
    /// The `FORMAT_OPTIONS`, plus the `FILEFORMAT` under the key `format`.
    pub format_options: Options,
    /// The `COPY_OPTIONS`.
    pub copy_options: Options,
}

/// A `COPY .. TO` statement, which exports rows to one file.
#[derive(Debug, Clone)]
pub struct CopyTo {
    /// The rows to export. A table name becomes `SELECT * FROM table`.
    pub query: QueryText,
    /// The destination path or URL.
    pub path: String,
    /// The export options, as keys and values.
    pub options: Options,
}

/// A `CONVERT TO DELTA` statement.
#[derive(Debug, Clone)]
pub struct Convert {
    /// The folder of Parquet files to convert.
    pub path: String,
    /// Whether to collect file statistics. False if `NO STATISTICS` was given.
    pub has_statistics: bool,
    /// The columns of the `PARTITIONED BY` clause, if there is one.
    pub partition_columns: Option<Vec<Field>>,
}

/// Parses `key value`, `key = value` or `key => value`. A key without a value gets `true`.
fn option(parser: &mut Parser) -> Result<(String, String)> {
    let key = dotted_name(parser)?;
    if matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen) {
        return Ok((key, "true".to_owned()));
    }
    let _ = parser.consume_token(&Token::Eq) || parser.consume_token(&Token::RArrow);
    Ok((key, value(parser)?))
}

/// A visitor that replaces each table written as `'path'` with [`COPIED_FILES`], and collects the
/// paths.
struct Paths(Vec<String>);

impl VisitorMut for Paths {
    type Break = std::convert::Infallible;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        if let TableFactor::Table { name, alias, args: None, version: None, .. } = factor
            && let Ok(TableName::Path { format: None, path }) = TableName::new(name)
        {
            *name = ObjectName::from(vec![Ident::with_quote('`', COPIED_FILES)]);
            alias.get_or_insert(TableAlias {
                explicit: true,
                name: Ident::with_quote('`', &path),
                columns: Vec::new(),
                at: None,
            });
            self.0.push(path);
        }
        ControlFlow::Continue(())
    }
}

/// Parses what follows `COPY INTO`.
pub(super) fn copy_into(parser: &mut Parser, source: &Source) -> Result<Statement> {
    let table = table_name(parser)?;
    expect(parser, "FROM")?;
    let (path, query) = if parser.consume_token(&Token::LParen) {
        let mut query = source.query(parser)?;
        let mut paths = Paths(Vec::new());
        parser.expect_token(&Token::RParen)?;
        let ControlFlow::Continue(()) = walk_mut(&mut query.query, &mut paths);
        let [path] = <[_; 1]>::try_from(paths.0).map_err(|_| {
            Error::invalid("the query of COPY INTO reads one path in quotes, as in (SELECT .. FROM 'landing/')")
        })?;
        (path, Some(query))
    } else {
        (text(parser)?, None)
    };
    let mut copy = CopyInto {
        table,
        path,
        query,
        pattern: None,
        files: None,
        format_options: Vec::new(),
        copy_options: Vec::new(),
    };
    let mut seen = Vec::new();
    while let Some(clause) =
        accept_any(parser, &["FILEFORMAT", "PATTERN", "FILES", "FORMAT_OPTIONS", "COPY_OPTIONS"])
    {
        if seen.contains(&clause) {
            return Err(Error::syntax(format!("{clause} is given twice")));
        }
        seen.push(clause);
        let _ = parser.consume_token(&Token::Eq);
        match clause {
            "FILEFORMAT" => copy.format_options.push(("format".to_owned(), value(parser)?)),
            "PATTERN" => copy.pattern = Some(text(parser)?),
            "FILES" => copy.files = Some(bracketed(parser, text)?),
            "FORMAT_OPTIONS" => copy.format_options.extend(bracketed(parser, option)?),
            _ => copy.copy_options = bracketed(parser, option)?,
        }
    }
    if copy.pattern.is_some() && copy.files.is_some() {
        return Err(Error::syntax("give PATTERN or FILES, not both"));
    }
    Ok(Statement::CopyInto(Box::new(copy)))
}

/// Parses what follows `COPY`.
pub(super) fn copy_to(parser: &mut Parser, source: &Source) -> Result<Statement> {
    let query = if starts_query(parser) {
        source.query(parser)?
    } else {
        QueryText::all_of(&table_name(parser)?)?
    };
    if accept(parser, "FROM") {
        return Err(Error::syntax("to load files, write COPY INTO table FROM 'path'"));
    }
    expect(parser, "TO")?;
    let path = text(parser)?;
    let has_options = accept_any(parser, &["WITH", "OPTIONS"]).is_some()
        || parser.peek_token_ref().token == Token::LParen;
    let options = if has_options { bracketed(parser, option)? } else { Vec::new() };
    Ok(Statement::CopyTo(Box::new(CopyTo { query, path, options })))
}

/// Parses what follows `CONVERT`.
pub(super) fn convert(parser: &mut Parser) -> Result<Statement> {
    expect(parser, "TO")?;
    expect(parser, "DELTA")?;
    let TableName::Path { format: None | Some(FileFormat::Parquet | FileFormat::Delta), path } =
        table_name(parser)?
    else {
        return Err(Error::invalid(
            "only a folder of Parquet files can be converted. Write CONVERT TO DELTA parquet.`path`",
        ));
    };
    let has_statistics = !accept_all(parser, &["NO", "STATISTICS"]);
    let is_partitioned = accept_all(parser, &["PARTITIONED", "BY"]);
    let columns =
        is_partitioned.then(|| bracketed(parser, |parser| parse_column(name(parser)?, parser)));
    Ok(Statement::Convert(Convert {
        path,
        has_statistics,
        partition_columns: columns.transpose()?,
    }))
}
