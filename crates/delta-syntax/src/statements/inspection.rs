//! Parses `DESCRIBE`, `SUMMARIZE` and `SHOW`.

use delta_error::{Error, Result};
use sqlparser::ast::SetExpr;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::head::parse_query;
use super::source::Source;
use super::words::{accept, dotted_name, modifier, starts_query, table_name, text};
use super::{Inspection, QueryText};

pub(super) fn describe(parser: &mut Parser, source: &Source) -> Result<Inspection> {
    if modifier(parser, "HISTORY") {
        let table = table_name(parser)?;
        let limit = parser
            .parse_keyword(Keyword::LIMIT)
            .then(|| parser.parse_literal_uint())
            .transpose()?;
        return Ok(Inspection::History {
            table,
            limit: limit.map(|limit| usize::try_from(limit).unwrap_or(usize::MAX)),
        });
    }
    if modifier(parser, "DETAIL") {
        return table_name(parser).map(Inspection::Detail);
    }
    if modifier(parser, "HEALTH") {
        return table_name(parser).map(Inspection::Health);
    }
    if modifier(parser, "QUERY") || starts_query(parser) {
        return Ok(Inspection::DescribeQuery(source.query(parser)?));
    }
    modifier(parser, "TABLE");
    let extended = modifier(parser, "EXTENDED") || modifier(parser, "FORMATTED");
    Ok(Inspection::Describe {
        table: table_name(parser)?,
        version: parser.maybe_parse_table_version()?.map(Box::new),
        extended,
    })
}

pub(super) fn summarize(parser: &mut Parser, source: &Source) -> Result<Inspection> {
    if starts_query(parser) {
        return source.query(parser).map(Inspection::Summarize);
    }
    modifier(parser, "TABLE");
    let table = parser.parse_table_factor()?;
    let mut query = parse_query("SELECT * FROM t")?;
    if let SetExpr::Select(select) = query.body.as_mut() {
        select.from[0].relation = table;
    }
    Ok(Inspection::Summarize(QueryText { query, embedded: source.embedded.clone() }))
}

pub(super) fn show(parser: &mut Parser) -> Result<Inspection> {
    let is_in = |parser: &mut Parser| accept(parser, "IN") || accept(parser, "FROM");
    let schema = |parser: &mut Parser| {
        Ok::<_, Error>(
            is_in(parser).then(|| parser.parse_identifier()).transpose()?.map(|name| name.value),
        )
    };
    let pattern = |parser: &mut Parser| {
        (accept(parser, "LIKE")
            || matches!(parser.peek_token_ref().token, Token::SingleQuotedString(_)))
        .then(|| text(parser))
        .transpose()
    };
    let what = parser.next_token();
    Ok(match what.token.to_string().to_uppercase().as_str() {
        "TABLES" => Inspection::Tables { schema: schema(parser)?, pattern: pattern(parser)? },
        "VIEWS" => Inspection::Views { schema: schema(parser)?, pattern: pattern(parser)? },
        "SCHEMAS" | "DATABASES" => Inspection::Schemas { pattern: pattern(parser)? },
        "COLUMNS" if is_in(parser) => Inspection::Columns(table_name(parser)?),
        "PARTITIONS" => Inspection::Partitions(table_name(parser)?),
        "CREATE" if accept(parser, "TABLE") => Inspection::CreateStatement(table_name(parser)?),
        "TBLPROPERTIES" => {
            let table = table_name(parser)?;
            let has_key = parser.consume_token(&Token::LParen);
            let key = has_key.then(|| dotted_name(parser)).transpose()?;
            if has_key {
                parser.expect_token(&Token::RParen)?;
            }
            Inspection::Properties { table, key }
        }
        _ => parser.expected(
            "TABLES, SCHEMAS, VIEWS, COLUMNS IN, PARTITIONS, TBLPROPERTIES or CREATE TABLE",
            what,
        )?,
    })
}
