//! Parses `DESCRIBE`, `SUMMARIZE` and `SHOW`.

use delta_error::Result;

use super::head::{embedded, query_text};
use super::words::{dotted_name, modifier};
use super::{Inspection, QueryText};
use crate::ast::Select;
use crate::lexer::TokenKind;
use crate::parser::Parser;

pub(super) fn describe(parser: &mut Parser) -> Result<Inspection> {
    if modifier(parser, "HISTORY") {
        let table = parser.table_name()?;
        let limit: Option<u64> =
            parser.clause("LIMIT", |parser| parser.number_as("a whole number"))?;
        return Ok(Inspection::History {
            table,
            limit: limit.map(|limit| usize::try_from(limit).unwrap_or(usize::MAX)),
        });
    }
    if modifier(parser, "DETAIL") {
        return parser.table_name().map(Inspection::Detail);
    }
    if modifier(parser, "HEALTH") {
        return parser.table_name().map(Inspection::Health);
    }
    if modifier(parser, "FUNCTION") {
        let extended = modifier(parser, "EXTENDED");
        return Ok(Inspection::Function { name: function_name(parser)?, extended });
    }
    if modifier(parser, "QUERY") || (parser.starts_query() && !parser.is(0, "TABLE")) {
        return Ok(Inspection::DescribeQuery(query_text(parser)?));
    }
    modifier(parser, "TABLE");
    let extended = modifier(parser, "EXTENDED") || modifier(parser, "FORMATTED");
    Ok(Inspection::Describe {
        table: parser.table_name()?,
        version: parser.version()?.map(Box::new),
        extended,
    })
}

/// Parses the name of a function, or the symbol of an operator.
fn function_name(parser: &mut Parser) -> Result<String> {
    if parser.is_end(0) || !parser.is_kind(0, TokenKind::Symbol) {
        return dotted_name(parser);
    }
    let symbol = parser.upper();
    parser.skip(1);
    Ok(symbol)
}

pub(super) fn summarize(parser: &mut Parser) -> Result<Inspection> {
    if parser.starts_query() && !parser.is(0, "TABLE") {
        return query_text(parser).map(Inspection::Summarize);
    }
    modifier(parser, "TABLE");
    let select = Select::all_of(parser.relation_primary()?);
    Ok(Inspection::Summarize(QueryText::of(select, embedded(parser)?)))
}

pub(super) fn show(parser: &mut Parser) -> Result<Inspection> {
    let schema =
        |parser: &mut Parser| parser.accept_any(&["IN", "FROM"]).map(|_| parser.name()).transpose();
    if let Some(words) =
        parser.accept_any(&["FUNCTIONS", "ALL FUNCTIONS", "SYSTEM FUNCTIONS", "USER FUNCTIONS"])
    {
        let schema = schema(parser)?;
        parser.accept("LIKE");
        // As in Spark, only the last part of a name such as `default.abs` counts.
        let path = (!parser.is_end(0)).then(|| parser.path()).transpose()?;
        let pattern = path.and_then(|mut path| path.pop());
        return Ok(Inspection::Functions {
            schema,
            pattern,
            has_built_ins: words != "USER FUNCTIONS",
        });
    }
    let pattern = |parser: &mut Parser| {
        (parser.accept("LIKE") || parser.is_text(0)).then(|| parser.text()).transpose()
    };
    let choices = [
        "TABLES",
        "SCHEMAS",
        "DATABASES",
        "VIEWS",
        "FUNCTIONS",
        "COLUMNS",
        "PARTITIONS",
        "TBLPROPERTIES",
        "CREATE TABLE",
    ];
    Ok(match parser.expect_any(&choices)? {
        "TABLES" => Inspection::Tables { schema: schema(parser)?, pattern: pattern(parser)? },
        "VIEWS" => Inspection::Views { schema: schema(parser)?, pattern: pattern(parser)? },
        "SCHEMAS" | "DATABASES" => Inspection::Schemas { pattern: pattern(parser)? },
        "COLUMNS" => {
            parser.expect_any(&["IN", "FROM"])?;
            Inspection::Columns(parser.table_name()?)
        }
        "PARTITIONS" => Inspection::Partitions(parser.table_name()?),
        "CREATE TABLE" => Inspection::CreateStatement(parser.table_name()?),
        _ => {
            let table = parser.table_name()?;
            let key = parser.is(0, "(").then(|| parser.parenthesized(dotted_name)).transpose()?;
            Inspection::Properties { table, key }
        }
    })
}
