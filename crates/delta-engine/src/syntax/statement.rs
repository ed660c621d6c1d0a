//! Parses the head of each statement.

use datafusion::sql::sqlparser::ast::{Expr, Query};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::dialect::DeltaDialect;
use super::tokens::{DEEPEST_BRACKETS, EMBEDDED_QUOTE, is_word, tokenize};
use super::{Inspection, QueryText, Statement, TableName, create_table};
use crate::error::{Error, Result, suggestion};
use crate::settings::TIME_ZONE;

const HEADS: [&str; 9] =
    ["SELECT", "WITH", "VALUES", "CREATE", "INSERT", "DESCRIBE", "SHOW", "EXPLAIN", "SET"];

/// Statements of Delta Lake and of SQL that are recognised in order to be refused clearly.
const LACKING: [&str; 20] = [
    "ALTER",
    "ANALYZE",
    "BEGIN",
    "CHECKPOINT",
    "COMMIT",
    "CONVERT",
    "COPY",
    "DELETE",
    "DROP",
    "ERASE",
    "MERGE",
    "OPTIMIZE",
    "REORG",
    "REPLACE",
    "RESTORE",
    "SUMMARIZE",
    "TRUNCATE",
    "UPDATE",
    "USE",
    "VACUUM",
];

pub(crate) fn parse(sql: &str) -> Result<Statement> {
    parse_tokens(tokenize(sql)?)
}

pub(crate) fn parse_query(sql: &str) -> Result<Box<Query>> {
    parse_all(sql, |parser| Ok(parser.parse_query()?))
}

pub(crate) fn parse_expr(sql: &str) -> Result<Expr> {
    parse_all(sql, |parser| Ok(parser.parse_expr()?))
}

/// Reads the argument of a table function, which is a table's name or else a path.
pub(crate) fn parse_table_name(text: &str) -> TableName {
    parse_all(text, table_name)
        .unwrap_or_else(|_| TableName::Path { format: None, path: text.to_owned() })
}

pub(super) fn parse_all<T>(sql: &str, parse: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    consume_all(tokenize(sql)?, parse)
}

fn consume_all<T>(
    tokens: Vec<TokenWithSpan>,
    parse: impl FnOnce(&mut Parser) -> Result<T>,
) -> Result<T> {
    let dialect = DeltaDialect::for_tokens(tokens.len());
    // The parser counts a subquery several times.
    let mut parser = Parser::new(&dialect)
        .with_recursion_limit(4 * DEEPEST_BRACKETS)
        .with_tokens_with_locations(tokens);
    let parsed = parse(&mut parser)?;
    while parser.consume_token(&Token::SemiColon) {}
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(parsed),
        found => Ok(parser.expected("the end of the statement", found)?),
    }
}

fn parse_tokens(mut tokens: Vec<TokenWithSpan>) -> Result<Statement> {
    let embedded = extract_embedded(&mut tokens)?;
    consume_all(tokens, |parser| statement(parser, embedded))
}

/// Replaces each `(DESCRIBE ..)`, `(SHOW ..)` and `(EXPLAIN ..)` that stands as a table by a name.
fn extract_embedded(tokens: &mut Vec<TokenWithSpan>) -> Result<Vec<Statement>> {
    let mut embedded = Vec::new();
    let mut at = 1;
    while let Some([before, open, head, next]) = tokens.get(at - 1..at + 3) {
        let is_any = |token: &TokenWithSpan, words: &[&str]| {
            words.iter().any(|word| is_word(&token.token, word))
        };
        let is_embedded = open.token == Token::LParen
            && (is_any(before, &["FROM", "JOIN"]) || before.token == Token::Comma)
            && is_any(head, &["DESCRIBE", "DESC", "SHOW", "EXPLAIN"])
            && matches!(next.token, Token::Word(_) | Token::SingleQuotedString(_))
            && !is_any(next, &["IS", "IN", "NOT", "AND", "OR", "LIKE", "BETWEEN"]);
        let mut depth = 0;
        let closes = |token: &TokenWithSpan| {
            depth +=
                i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            depth == 0
        };
        if let Some(length) = is_embedded.then(|| tokens[at..].iter().position(closes)).flatten() {
            tokens[at].token = Token::make_word(&embedded.len().to_string(), Some(EMBEDDED_QUOTE));
            let inner = tokens.drain(at + 1..=at + length).take(length - 1).collect();
            embedded.push(parse_tokens(inner)?);
        }
        at += 1;
    }
    Ok(embedded)
}

fn statement(parser: &mut Parser, embedded: Vec<Statement>) -> Result<Statement> {
    if starts_query(parser) {
        return Ok(Statement::Query(QueryText { query: parser.parse_query()?, embedded }));
    }
    let head = parser.next_token();
    match head.token.to_string().to_uppercase().as_str() {
        "CREATE" if accept(parser, "TABLE") => {
            Ok(Statement::CreateTable(Box::new(create_table::parse(parser, embedded)?)))
        }
        "CREATE" if accept(parser, "OR") => Err(Error::unsupported("CREATE OR REPLACE")),
        "CREATE" => Err(Error::unsupported(format!(
            "CREATE {}",
            parser.peek_token().to_string().to_uppercase()
        ))),
        "INSERT" => insert(parser, embedded),
        "DESCRIBE" | "DESC" => describe(parser, embedded).map(Statement::Inspect),
        "SHOW" => show(parser).map(Statement::Inspect),
        "EXPLAIN" => {
            let analyze = accept(parser, "ANALYZE");
            let verbose = accept(parser, "VERBOSE") || accept(parser, "EXTENDED");
            if accept(parser, "EXPLAIN") {
                return Err(Error::unsupported("EXPLAIN of EXPLAIN"));
            }
            Ok(Statement::Explain {
                analyze,
                verbose,
                statement: Box::new(statement(parser, embedded)?),
            })
        }
        "SET" => set(parser),
        word if LACKING.contains(&word) => Err(Error::unsupported(word)),
        word => {
            let advice = suggestion(word, HEADS);
            Err(Error::syntax(format!("a statement cannot start with `{head}`{advice}")))
        }
    }
}

fn insert(parser: &mut Parser, embedded: Vec<Statement>) -> Result<Statement> {
    let refuse = |parser: &mut Parser, clauses: &[&str]| match clauses
        .iter()
        .find(|clause| accept(parser, clause))
    {
        Some(clause) => Err(Error::unsupported(format!("{clause} in INSERT"))),
        None => Ok(()),
    };
    refuse(parser, &["OVERWRITE", "WITH"])?;
    parser.expect_keyword_is(Keyword::INTO)?;
    accept(parser, "TABLE");
    let table = table_name(parser)?;
    refuse(parser, &["PARTITION", "BY", "REPLACE"])?;
    let has_columns = parser.peek_token_ref().token == Token::LParen && !starts_query(parser);
    let columns = has_columns
        .then(|| bracketed(parser, |parser| Ok(parser.parse_identifier()?.value)))
        .transpose()?;
    Ok(Statement::Insert {
        table,
        columns,
        rows: QueryText { query: parser.parse_query()?, embedded },
    })
}

fn describe(parser: &mut Parser, embedded: Vec<Statement>) -> Result<Inspection> {
    // A table may itself be called `history`.
    let modifier = |parser: &mut Parser, word| {
        !matches!(parser.peek_nth_token_ref(1).token, Token::EOF | Token::SemiColon | Token::Period)
            && accept(parser, word)
    };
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
        return Err(Error::unsupported("DESCRIBE HEALTH"));
    }
    if modifier(parser, "QUERY") || starts_query(parser) {
        return Ok(Inspection::DescribeQuery(QueryText { query: parser.parse_query()?, embedded }));
    }
    modifier(parser, "TABLE");
    let extended = modifier(parser, "EXTENDED") || modifier(parser, "FORMATTED");
    Ok(Inspection::Describe {
        table: table_name(parser)?,
        version: parser.maybe_parse_table_version()?.map(Box::new),
        extended,
    })
}

fn show(parser: &mut Parser) -> Result<Inspection> {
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
        "VIEWS" => Inspection::Views { schema: schema(parser)? },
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

fn set(parser: &mut Parser) -> Result<Statement> {
    if parser.parse_keywords(&[Keyword::TIME, Keyword::ZONE]) {
        return Ok(Statement::Set { key: TIME_ZONE.to_owned(), value: text(parser)? });
    }
    if matches!(parser.peek_token_ref().token, Token::EOF | Token::SemiColon) {
        return Ok(Statement::Inspect(Inspection::Settings { key: None }));
    }
    let key = dotted_name(parser)?;
    if !parser.consume_token(&Token::Eq) && !parser.parse_keyword(Keyword::TO) {
        return Ok(Statement::Inspect(Inspection::Settings { key: Some(key) }));
    }
    // Spark takes the rest as it is: SET spark.sql.session.timeZone = Europe/Vienna
    let mut rest = value(parser)?;
    while parser.consume_token(&Token::Div) {
        rest = format!("{rest}/{}", value(parser)?);
    }
    Ok(Statement::Set { key, value: rest })
}

pub(super) fn starts_query(parser: &Parser) -> bool {
    let mut tokens = (0..).map(|offset| &parser.peek_nth_token_ref(offset).token);
    let first = tokens.find(|token| **token != Token::LParen);
    first.is_some_and(|token| {
        ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| is_word(token, word))
    })
}

/// Consumes a word, which need not be one of sqlparser's keywords.
pub(super) fn accept(parser: &mut Parser, word: &str) -> bool {
    let found = is_word(&parser.peek_token_ref().token, word);
    if found {
        parser.advance_token();
    }
    found
}

pub(super) fn table_name(parser: &mut Parser) -> Result<TableName> {
    TableName::new(&parser.parse_object_name(false)?)
}

/// `(item, ..)`
pub(super) fn bracketed<T>(
    parser: &mut Parser,
    mut item: impl FnMut(&mut Parser) -> Result<T>,
) -> Result<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

/// A string. Where only a literal can stand, double quotes make one too.
pub(super) fn text(parser: &mut Parser) -> Result<String> {
    let found = parser.next_token();
    match found.token {
        Token::SingleQuotedString(text)
        | Token::Word(Word { value: text, quote_style: Some('"'), .. }) => Ok(text),
        _ => Ok(parser.expected("text in quotes", found)?),
    }
}

/// `a.b.c` or `'a.b.c'`
pub(super) fn dotted_name(parser: &mut Parser) -> Result<String> {
    let mut parts = vec![parser.parse_identifier()?.value];
    while parser.consume_token(&Token::Period) {
        parts.push(parser.parse_identifier()?.value);
    }
    Ok(parts.join("."))
}

/// The value of a property or setting: a string, a number or a word.
pub(super) fn value(parser: &mut Parser) -> Result<String> {
    let sign = if parser.consume_token(&Token::Minus) { "-" } else { "" };
    let found = parser.next_token();
    match found.token {
        Token::SingleQuotedString(text)
        | Token::Number(text, _)
        | Token::Word(Word { value: text, .. }) => Ok(format!("{sign}{text}")),
        _ => Ok(parser.expected("a value", found)?),
    }
}
