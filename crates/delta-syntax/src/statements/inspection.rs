//! Parses `DESCRIBE`, `SUMMARIZE` and `SHOW`.

use delta_error::{Error, Result};

use super::catalog::{SCHEMA, container, schema_name};
use super::head::{embedded, query_text};
use super::words::{dotted_name, modifier};
use super::{Inspection, QueryText};
use crate::ast::Select;
use crate::lexer::TokenKind;
use crate::names::TableName;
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
    let is_catalog = modifier(parser, "CATALOG");
    if is_catalog || SCHEMA.iter().any(|word| modifier(parser, word)) {
        let extended = modifier(parser, "EXTENDED");
        return Ok(Inspection::DescribeContainer(container(parser, is_catalog)?, extended));
    }
    if modifier(parser, "QUERY") || (parser.starts_query() && !parser.is(0, "TABLE")) {
        return Ok(Inspection::DescribeQuery(query_text(parser)?));
    }
    modifier(parser, "TABLE");
    let extended = modifier(parser, "EXTENDED") || modifier(parser, "FORMATTED");
    let table = parser.table_name()?;
    if parser.accept("AS JSON") {
        if !extended {
            return Err(Error::invalid(
                "AS JSON needs EXTENDED. Write DESCRIBE EXTENDED t AS JSON",
            ));
        }
        return Ok(Inspection::DescribeJson(table));
    }
    let version = parser.version()?.map(Box::new);
    if parser.is_at("PARTITION (") {
        return Err(parser
            .unsupported("DESCRIBE of a PARTITION")
            .with_advice("Use SHOW PARTITIONS"));
    }
    if version.is_none() && parser.is_name(0) {
        return Ok(Inspection::DescribeColumn { table, column: dotted_name(parser)?, extended });
    }
    Ok(Inspection::Describe { table, version, extended })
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
    let schema = |parser: &mut Parser| {
        parser.accept_any(&["IN", "FROM"]).map(|_| schema_name(parser)).transpose()
    };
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
            has_own: words != "SYSTEM FUNCTIONS",
        });
    }
    let pattern = |parser: &mut Parser| {
        (parser.accept("LIKE") || parser.is_text(0)).then(|| parser.text()).transpose()
    };
    let choices = [
        "TABLES",
        "SCHEMAS",
        "DATABASES",
        "NAMESPACES",
        "CATALOGS",
        "TABLE EXTENDED",
        "CURRENT",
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
        "TABLE EXTENDED" => {
            let schema = schema(parser)?;
            parser.expect("LIKE")?;
            Inspection::TablesExtended { schema, pattern: parser.text()? }
        }
        "SCHEMAS" | "DATABASES" | "NAMESPACES" => Inspection::Schemas {
            catalog: parser.accept_any(&["IN", "FROM"]).map(|_| parser.name()).transpose()?,
            pattern: pattern(parser)?,
        },
        "CATALOGS" => Inspection::Catalogs { pattern: pattern(parser)? },
        "CURRENT" => parser.expect_any(&SCHEMA).map(|_| Inspection::CurrentSchema)?,
        "COLUMNS" => {
            parser.expect_any(&["IN", "FROM"])?;
            Inspection::Columns(match (parser.table_name()?, schema(parser)?) {
                (table, None) => table,
                (TableName::Named { catalog: None, schema: None, name }, Some(schema)) => {
                    TableName::Named { catalog: schema.catalog, schema: Some(schema.name), name }
                }
                _ => {
                    return Err(Error::invalid(
                        "the schema is given twice. Leave out the second IN",
                    ));
                }
            })
        }
        "PARTITIONS" => {
            let table = parser.table_name()?;
            let value = |parser: &mut Parser| {
                let column = parser.name()?;
                parser.expect("=")?;
                Ok((column, parser.constant()?.0))
            };
            let values = parser.clause("PARTITION", |parser| parser.bracketed(value))?;
            Inspection::Partitions(table, values.unwrap_or_default())
        }
        "CREATE TABLE" => Inspection::CreateStatement(parser.table_name()?),
        _ => {
            let table = parser.table_name()?;
            let key = parser.is(0, "(").then(|| parser.parenthesized(dotted_name)).transpose()?;
            Inspection::Properties { table, key }
        }
    })
}
