//! `CREATE TABLE`

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use delta_log::Field;

use super::statement::{accept, bracketed, dotted_name, starts_query, table_name, text, value};
use super::types::parse_column;
use super::{QueryText, Statement, TableName};
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct CreateTable {
    pub table: TableName,
    pub if_not_exists: bool,
    pub columns: Vec<Field>,
    pub partition_columns: Vec<String>,
    pub comment: Option<String>,
    pub properties: Vec<(String, String)>,
    pub rows: Option<QueryText>,
}

/// Parses what follows `CREATE TABLE`.
pub(super) fn parse(parser: &mut Parser, embedded: Vec<Statement>) -> Result<CreateTable> {
    let if_not_exists = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
    let table = table_name(parser)?;
    let has_columns = parser.peek_token_ref().token == Token::LParen && !starts_query(parser);
    let columns = if has_columns { bracketed(parser, column)? } else { Vec::new() };
    let mut create = CreateTable {
        table,
        if_not_exists,
        columns,
        partition_columns: Vec::new(),
        comment: None,
        properties: Vec::new(),
        rows: None,
    };

    let mut seen = Vec::new();
    while let Some(clause) = ["USING", "PARTITIONED", "COMMENT", "TBLPROPERTIES"]
        .into_iter()
        .find(|clause| accept(parser, clause))
    {
        if seen.contains(&clause) {
            return Err(Error::syntax(format!("{clause} is given twice")));
        }
        seen.push(clause);
        match clause {
            "USING" if accept(parser, "DELTA") => {}
            "USING" => {
                return Err(Error::unsupported(format!("USING {}", parser.peek_token()))
                    .with_advice("Every table is USING DELTA"));
            }
            "PARTITIONED" => {
                parser.expect_keyword_is(Keyword::BY)?;
                create.partition_columns =
                    bracketed(parser, |parser| partition_column(parser, &mut create.columns))?;
            }
            "COMMENT" => create.comment = Some(text(parser)?),
            _ => create.properties = bracketed(parser, property)?,
        }
    }
    if let Some(clause) = ["LOCATION", "CLUSTER", "OPTIONS", "SHALLOW", "LIKE"]
        .into_iter()
        .find(|clause| accept(parser, clause))
    {
        return Err(Error::unsupported(format!("{clause} in CREATE TABLE")));
    }
    if parser.parse_keyword(Keyword::AS) || starts_query(parser) {
        create.rows = Some(QueryText { query: parser.parse_query()?, embedded });
    }
    Ok(create)
}

fn column(parser: &mut Parser) -> Result<Field> {
    let field = parse_column(parser)?;
    match ["DEFAULT", "GENERATED", "PRIMARY", "CHECK", "UNIQUE", "REFERENCES"]
        .into_iter()
        .find(|clause| accept(parser, clause))
    {
        Some(clause) => {
            Err(Error::unsupported(format!("{clause} on the column `{}`", field.name())))
        }
        None => Ok(field),
    }
}

/// In Hive's style, a partition column with a type is one more column.
fn partition_column(parser: &mut Parser, columns: &mut Vec<Field>) -> Result<String> {
    if matches!(parser.peek_nth_token_ref(1).token, Token::Comma | Token::RParen) {
        return Ok(parser.parse_identifier()?.value);
    }
    let field = column(parser)?;
    let name = field.name().to_owned();
    columns.push(field);
    Ok(name)
}

fn property(parser: &mut Parser) -> Result<(String, String)> {
    let key = dotted_name(parser)?;
    let _ = parser.consume_token(&Token::Eq);
    Ok((key, value(parser)?))
}
