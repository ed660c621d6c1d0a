//! The parser's entry points, and dispatch on a statement's leading keywords.

use std::cell::RefCell;

use delta_error::{Error, Result, suggestion};
use sqlparser::ast::{Expr, Query, SetExpr, With};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::source::Source;
use super::words::{
    accept, accept_all, accept_any, dotted_name, modifier, starts_query, table_name, text,
    unsupported_next, value,
};
use super::{
    CatalogChange, IfExists, Inspection, Statement, Write, alter_table, catalog, change_rows,
    create_table, insert, inspection, loading, maintenance,
};
use crate::dialect::DeltaDialect;
use crate::dialect::quotes::Quotes;
use crate::dialect::tokens::{EMBEDDED_QUOTE, MAX_BRACKET_DEPTH, is_word, tokenize};
use crate::names::TableName;

/// The setting that `SET TIME ZONE` changes.
pub const TIME_ZONE: &str = "spark.sql.session.timeZone";

/// The keywords to suggest when a statement starts with an unknown word.
const FIRST_KEYWORDS: [&str; 29] = [
    "COPY",
    "CONVERT",
    "FROM",
    "SUMMARIZE",
    "OPTIMIZE",
    "REORG",
    "VACUUM",
    "FSCK",
    "ERASE",
    "DELETE",
    "UPDATE",
    "MERGE",
    "RESTORE",
    "SELECT",
    "WITH",
    "VALUES",
    "CREATE",
    "INSERT",
    "TRUNCATE",
    "ALTER",
    "COMMENT",
    "DROP",
    "CHECKPOINT",
    "DESCRIBE",
    "SHOW",
    "EXPLAIN",
    "SET",
    "RESET",
    "USE",
];

const WRITES: [&str; 4] = ["INSERT", "DELETE", "UPDATE", "MERGE"];

/// Unsupported statements that are recognized only to give a clear error.
const UNSUPPORTED: [&str; 3] = ["ANALYZE", "BEGIN", "COMMIT"];

/// The result of [`parse_with`].
pub struct Parsed {
    /// The parsed statement.
    pub statement: Statement,
    /// The double-quoted string literals in expressions that will be stored as text, such as CHECK
    /// constraints. The caller must pass each to [`check_text`](crate::check_text) with the table's
    /// columns.
    pub unchecked_texts: Vec<String>,
}

/// Parses one statement. `quotes` decides what `"x"` means in an expression.
///
/// # Errors
/// If the statement has a syntax error, is unsupported, or exceeds a size limit.
pub fn parse_with(sql: &str, quotes: Quotes) -> Result<Parsed> {
    match set_without_quotes(sql) {
        Some(statement) => Ok(Parsed { statement, unchecked_texts: Vec::new() }),
        None => parse_tokens(sql, tokenize(sql, quotes)?, quotes),
    }
}

/// Parses a statement whose meaning must not depend on settings, such as the query of a stored
/// view. `"x"` is an identifier.
///
/// # Errors
/// If the statement has a syntax error, is unsupported, or exceeds a size limit.
pub fn parse(sql: &str) -> Result<Statement> {
    Ok(parse_with(sql, Quotes::StoredNames)?.statement)
}

/// Parses a query in which `"x"` is an identifier.
///
/// # Errors
/// If `sql` is not exactly one valid query, or exceeds a size limit.
pub fn parse_query(sql: &str) -> Result<Box<Query>> {
    parse_all(sql, |parser| Ok(parser.parse_query()?))
}

/// Parses an expression in which `"x"` is an identifier.
///
/// # Errors
/// If `sql` is not exactly one valid expression, or exceeds a size limit.
pub fn parse_expr(sql: &str) -> Result<Expr> {
    parse_all(sql, |parser| Ok(parser.parse_expr()?))
}

/// Parses an expression stored in a table's log. The log uses Spark SQL, so `"x"` is a string
/// literal.
///
/// # Errors
/// If `sql` is not exactly one valid expression, or exceeds a size limit.
pub fn parse_stored_expr(sql: &str) -> Result<Expr> {
    consume_all(tokenize(sql, Quotes::Text)?, Quotes::Text, |parser, _| Ok(parser.parse_expr()?))
}

/// Parses the argument of a table function as a table name, or else treats it as a path.
pub fn parse_table_name(text: &str) -> TableName {
    parse_all(text, table_name)
        .unwrap_or_else(|_| TableName::Path { format: None, path: text.to_owned() })
}

pub(super) fn parse_all<T>(sql: &str, parse: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    let quotes = Quotes::StoredNames;
    consume_all(tokenize(sql, quotes)?, quotes, |parser, _| parse(parser))
}

fn consume_all<T>(
    tokens: Vec<TokenWithSpan>,
    quotes: Quotes,
    parse: impl FnOnce(&mut Parser, &DeltaDialect) -> Result<T>,
) -> Result<T> {
    let dialect = DeltaDialect::new(quotes, tokens.len());
    // Each nested subquery uses several levels of sqlparser's recursion limit.
    let mut parser = Parser::new(&dialect)
        .with_recursion_limit(4 * MAX_BRACKET_DEPTH)
        .with_tokens_with_locations(tokens);
    let parsed = parse(&mut parser, &dialect)?;
    while parser.consume_token(&Token::SemiColon) {}
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(parsed),
        found => Ok(parser.expected("the end of the statement", found)?),
    }
}

fn parse_tokens(sql: &str, mut tokens: Vec<TokenWithSpan>, quotes: Quotes) -> Result<Parsed> {
    let embedded = extract_embedded(sql, &mut tokens, quotes)?;
    let unchecked_texts = &RefCell::default();
    let statement = consume_all(tokens, quotes, |parser, dialect| {
        statement(parser, &Source { sql, embedded, dialect, unchecked_texts })
    })?;
    Ok(Parsed { statement, unchecked_texts: unchecked_texts.take() })
}

/// Replaces each `(DESCRIBE ..)`, `(SHOW ..)`, `(SUMMARIZE ..)` or `(EXPLAIN ..)` that is used as a
/// table with a placeholder name. Returns the replaced statements, parsed.
fn extract_embedded(
    sql: &str,
    tokens: &mut Vec<TokenWithSpan>,
    quotes: Quotes,
) -> Result<Vec<Statement>> {
    let mut embedded = Vec::new();
    let mut at = 1;
    while let Some([before, open, head, next]) = tokens.get(at - 1..at + 3) {
        let is_any = |token: &TokenWithSpan, words: &[&str]| {
            words.iter().any(|word| is_word(&token.token, word))
        };
        let is_embedded = open.token == Token::LParen
            && (is_any(before, &["FROM", "JOIN"]) || before.token == Token::Comma)
            && is_any(head, &["DESCRIBE", "DESC", "SHOW", "EXPLAIN", "SUMMARIZE"])
            && (matches!(next.token, Token::Word(_) | Token::SingleQuotedString(_))
                || is_any(head, &["SUMMARIZE"]))
            && !is_any(next, &["IS", "IN", "NOT", "AND", "OR", "LIKE", "BETWEEN"]);
        let mut depth = 0;
        let closes = |token: &TokenWithSpan| {
            depth +=
                i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            depth == 0
        };
        if let Some(length) = is_embedded.then(|| tokens[at..].iter().position(closes)).flatten() {
            tokens[at].token = Token::make_word(&embedded.len().to_string(), Some(EMBEDDED_QUOTE));
            tokens[at].span.end = tokens[at + length].span.end;
            let inner = tokens.drain(at + 1..=at + length).take(length - 1).collect();
            embedded.push(parse_tokens(sql, inner, quotes)?.statement);
        }
        at += 1;
    }
    Ok(embedded)
}

fn statement(parser: &mut Parser, source: &Source) -> Result<Statement> {
    if let Some(with) = leading_with(parser)? {
        return match accept_any(parser, &WRITES).unwrap_or_default() {
            "INSERT" => {
                let mut insert = insert::parse(parser, source)?;
                if insert.rows.query.with.is_some() {
                    // The inserted query has a WITH clause too. Nest that query instead of merging
                    // the two clauses, so that each keeps its scope and its RECURSIVE flag.
                    let inner = std::mem::replace(&mut insert.rows.query, parse_query("SELECT 0")?);
                    *insert.rows.query.body = SetExpr::Query(inner);
                }
                insert.rows.query.with = Some(with);
                Ok(Statement::Write(Write::Insert(Box::new(insert))))
            }
            verb => Ok(Statement::Write(Write::ChangeRows(Box::new(change_rows::parse(
                verb,
                parser,
                source,
                Some(with),
            )?)))),
        };
    }
    if starts_query(parser) {
        return source.query(parser).map(Statement::Query);
    }
    let head = parser.next_token();
    Ok(match head.token.to_string().to_uppercase().as_str() {
        "CREATE" => create(parser, source)?,
        "REPLACE" if accept(parser, "TABLE") => Statement::Write(Write::Create(Box::new(
            create_table::parse(parser, source, IfExists::MustReplace)?,
        ))),
        "INSERT" => Statement::Write(Write::Insert(Box::new(insert::parse(parser, source)?))),
        verb @ ("DELETE" | "UPDATE" | "MERGE") => Statement::Write(Write::ChangeRows(Box::new(
            change_rows::parse(verb, parser, source, None)?,
        ))),
        "RESTORE" => change_rows::parse_restore(parser, source)?,
        verb @ ("OPTIMIZE" | "REORG" | "VACUUM" | "FSCK") => {
            maintenance::parse(verb, parser, source)?
        }
        "COPY" if accept(parser, "INTO") => loading::copy_into(parser, source)?,
        "COPY" => loading::copy_to(parser, source)?,
        "CONVERT" => loading::convert(parser)?,
        "ERASE" => maintenance::parse_erase(parser, source)?,
        "TRUNCATE" => {
            modifier(parser, "TABLE");
            Statement::Write(Write::Truncate(table_name(parser)?))
        }
        "ALTER" if accept_all(parser, &["TABLE", "IF", "EXISTS"]) => {
            return Err(Error::unsupported("ALTER TABLE IF EXISTS"));
        }
        "ALTER" if accept(parser, "TABLE") => {
            alter_table::parse(table_name(parser)?, parser, source)?
        }
        "ALTER" => return Err(unsupported_next("ALTER", parser)),
        "COMMENT" => alter_table::parse_comment_on(parser)?,
        "CHECKPOINT" => {
            modifier(parser, "TABLE");
            Statement::Checkpoint(table_name(parser)?)
        }
        "DROP" => Statement::Catalog(catalog::parse_drop(parser)?),
        "USE" => {
            let _ = modifier(parser, "SCHEMA") || modifier(parser, "DATABASE");
            Statement::Catalog(CatalogChange::Use(parser.parse_identifier()?.value))
        }
        "DESCRIBE" | "DESC" => Statement::Inspect(inspection::describe(parser, source)?),
        "SUMMARIZE" => Statement::Inspect(inspection::summarize(parser, source)?),
        "SHOW" => Statement::Inspect(inspection::show(parser)?),
        "EXPLAIN" => {
            let analyze = accept(parser, "ANALYZE");
            let verbose = accept(parser, "VERBOSE") || accept(parser, "EXTENDED");
            if accept(parser, "EXPLAIN") {
                return Err(Error::unsupported("EXPLAIN of EXPLAIN"));
            }
            Statement::Explain { analyze, verbose, statement: Box::new(statement(parser, source)?) }
        }
        "SET" => set(parser)?,
        "RESET" => Statement::Set { key: dotted_name(parser)?, value: None },
        word if UNSUPPORTED.contains(&word) => return Err(Error::unsupported(word)),
        word => {
            let advice = suggestion(word, FIRST_KEYWORDS);
            return Err(Error::syntax(format!("a statement cannot start with `{head}`{advice}")));
        }
    })
}

/// Consumes a WITH clause if it precedes INSERT, DELETE, UPDATE or MERGE.
fn leading_with(parser: &mut Parser) -> Result<Option<With>> {
    let mut depth = 0;
    let tokens = (0..)
        .map(|offset| &parser.token_at(parser.index() + offset).token)
        .take_while(|token| **token != Token::EOF);
    let mut after_bracket = tokens.scan(false, |was_closed, token| {
        depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        Some(std::mem::replace(was_closed, depth == 0 && *token == Token::RParen).then_some(token))
    });
    let is_with = is_word(&parser.peek_token_ref().token, "WITH");
    let head = after_bracket
        .find_map(|token| token.filter(|token| **token != Token::Comma && !is_word(token, "AS")));
    if !is_with || !head.is_some_and(|head| WRITES.iter().any(|verb| is_word(head, verb))) {
        return Ok(None);
    }
    let with_token = parser.next_token().into();
    let recursive = accept(parser, "RECURSIVE");
    Ok(Some(With {
        with_token,
        recursive,
        cte_tables: parser.parse_comma_separated(Parser::parse_cte)?,
    }))
}

fn create(parser: &mut Parser, source: &Source) -> Result<Statement> {
    let replaces = accept_all(parser, &["OR", "REPLACE"]);
    let is_temporary = accept(parser, "TEMPORARY") || accept(parser, "TEMP");
    if accept(parser, "VIEW") {
        return catalog::parse_view(parser, source, replaces, is_temporary).map(Statement::Catalog);
    }
    if is_temporary {
        return Err(
            unsupported_next("CREATE TEMPORARY", parser).with_advice("Use CREATE TEMPORARY VIEW")
        );
    }
    if accept(parser, "TABLE") || accept_all(parser, &["EXTERNAL", "TABLE"]) {
        let if_exists = IfExists::parse(parser, replaces)?;
        return Ok(Statement::Write(Write::Create(Box::new(create_table::parse(
            parser, source, if_exists,
        )?))));
    }
    if !replaces && (accept(parser, "SCHEMA") || accept(parser, "DATABASE")) {
        return catalog::parse_schema(parser).map(Statement::Catalog);
    }
    Err(unsupported_next(if replaces { "CREATE OR REPLACE" } else { "CREATE" }, parser))
}

fn set(parser: &mut Parser) -> Result<Statement> {
    if accept_all(parser, &["TIME", "ZONE"]) {
        return Ok(Statement::Set { key: TIME_ZONE.to_owned(), value: Some(text(parser)?) });
    }
    if matches!(parser.peek_token_ref().token, Token::EOF | Token::SemiColon) {
        return Ok(Statement::Inspect(Inspection::Settings { key: None }));
    }
    let key = dotted_name(parser)?;
    if !parser.consume_token(&Token::Eq) && !accept(parser, "TO") {
        return Ok(Statement::Inspect(Inspection::Settings { key: Some(key) }));
    }
    Ok(Statement::Set { key, value: Some(value(parser)?) })
}

/// Parses `SET key = value` with an unquoted value. As in Spark, the value is taken verbatim and
/// need not be valid SQL: `SET key = Europe/Vienna`.
fn set_without_quotes(sql: &str) -> Option<Statement> {
    let (head, rest) = sql.trim().split_once(char::is_whitespace)?;
    let (key, value) = rest.split_once('=').filter(|_| head.eq_ignore_ascii_case("SET"))?;
    let key = key.trim();
    let value = value.trim_end_matches(';').trim();
    let is_plain = key
        .chars()
        .all(|character| character.is_alphanumeric() || "._".contains(character))
        && !value.is_empty()
        && !value
            .contains(|character: char| character.is_whitespace() || "'\"`;".contains(character));
    is_plain.then(|| Statement::Set { key: key.to_owned(), value: Some(value.to_owned()) })
}
