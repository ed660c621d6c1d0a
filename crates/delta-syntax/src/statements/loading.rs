//! Parses `COPY INTO`, `COPY .. TO` and `CONVERT TO DELTA`.

use delta_error::{Error, Result};
use delta_log::Field;

use super::head::query_text;
use super::types::parse_column;
use super::words::{dotted_name, value};
use super::{QueryText, Statement};
use crate::ast::{Relation, RelationKind, Visitor, walk_relation};
use crate::names::{FileFormat, TableName};
use crate::parser::Parser;

type Options = Vec<(String, String)>;

/// A `COPY INTO` statement, which loads files into a table.
#[derive(Debug, Clone)]
pub struct CopyInto {
    /// The target table.
    pub table: TableName,
    /// The path or URL of the source files.
    pub path: String,
    /// The query that transforms the files' rows, if any. Its one table that is written as
    /// `'path'` stands for the files to load.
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
    if parser.is_any(0, &[",", ")"]) {
        return Ok((key, "true".to_owned()));
    }
    let _ = parser.accept("=") || parser.accept("=>");
    Ok((key, value(parser)?))
}

/// A visitor that collects the path of each table written as `'path'`.
struct Paths(Vec<String>);

impl<'a> Visitor<'a> for Paths {
    fn relation(&mut self, relation: &'a Relation) -> Result<()> {
        if let RelationKind::Table(TableName::Path { format: None, path }, None) = &relation.kind {
            self.0.push(path.clone());
        }
        walk_relation(self, relation)
    }
}

/// Parses what follows `COPY INTO`.
pub(super) fn copy_into(parser: &mut Parser) -> Result<Statement> {
    let table = parser.table_name()?;
    parser.expect("FROM")?;
    let (path, query) = if parser.accept("(") {
        let query = query_text(parser)?;
        let mut paths = Paths(Vec::new());
        parser.expect(")")?;
        paths.query(&query.query)?;
        let [path] = <[_; 1]>::try_from(paths.0).map_err(|_| {
            Error::invalid("the query of COPY INTO reads one path in quotes, as in (SELECT .. FROM 'landing/')")
        })?;
        (path, Some(query))
    } else {
        (parser.text()?, None)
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
        parser.accept_any(&["FILEFORMAT", "PATTERN", "FILES", "FORMAT_OPTIONS", "COPY_OPTIONS"])
    {
        if seen.contains(&clause) {
            return Err(parser.given_twice(clause));
        }
        seen.push(clause);
        parser.accept("=");
        match clause {
            "FILEFORMAT" => copy.format_options.push(("format".to_owned(), value(parser)?)),
            "PATTERN" => copy.pattern = Some(parser.text()?),
            "FILES" => copy.files = Some(parser.bracketed(Parser::text)?),
            "FORMAT_OPTIONS" => copy.format_options.extend(parser.bracketed(option)?),
            _ => copy.copy_options = parser.bracketed(option)?,
        }
    }
    if copy.pattern.is_some() && copy.files.is_some() {
        return Err(Error::syntax("give PATTERN or FILES, not both"));
    }
    Ok(Statement::CopyInto(Box::new(copy)))
}

/// Parses what follows `COPY`.
pub(super) fn copy_to(parser: &mut Parser) -> Result<Statement> {
    let query = if parser.starts_query() {
        query_text(parser)?
    } else {
        QueryText::all_of(&parser.table_name()?)
    };
    if parser.accept("FROM") {
        return Err(Error::syntax("to load files, write COPY INTO table FROM 'path'"));
    }
    parser.expect("TO")?;
    let path = parser.text()?;
    let has_options = parser.accept_any(&["WITH", "OPTIONS"]).is_some() || parser.is(0, "(");
    let options = if has_options { parser.bracketed(option)? } else { Vec::new() };
    Ok(Statement::CopyTo(Box::new(CopyTo { query, path, options })))
}

/// Parses what follows `CONVERT`.
pub(super) fn convert(parser: &mut Parser) -> Result<Statement> {
    parser.expect("TO")?;
    parser.expect("DELTA")?;
    let TableName::Path { format: None | Some(FileFormat::Parquet | FileFormat::Delta), path } =
        parser.table_name()?
    else {
        return Err(Error::invalid(
            "only a folder of Parquet files can be converted. Write CONVERT TO DELTA parquet.`path`",
        ));
    };
    let has_statistics = !parser.accept("NO STATISTICS");
    let is_partitioned = parser.accept("PARTITIONED BY");
    let columns =
        is_partitioned.then(|| parser.bracketed(|parser| parse_column(parser.name()?, parser)));
    Ok(Statement::Convert(Convert {
        path,
        has_statistics,
        partition_columns: columns.transpose()?,
    }))
}
