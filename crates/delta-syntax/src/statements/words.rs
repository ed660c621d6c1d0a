//! Helpers that parse the small parts of statements: keywords, names, literals and lists.

use delta_error::{Error, Result};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Word};

use crate::dialect::tokens::is_word;
use crate::names::TableName;

pub(super) fn starts_query(parser: &Parser) -> bool {
    let mut tokens = (0..).map(|offset| &parser.peek_nth_token_ref(offset).token);
    let first = tokens.find(|token| **token != Token::LParen);
    first.is_some_and(|token| {
        ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| is_word(token, word))
    })
}

/// Consumes `word` if it is next, and returns whether it was. It need not be a sqlparser keyword.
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

/// Parses a comma-separated list in parentheses.
pub(super) fn bracketed<T>(
    parser: &mut Parser,
    item: impl FnMut(&mut Parser) -> Result<T>,
) -> Result<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = list(parser, item)?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

/// Parses a string literal. No identifier is allowed here, so double quotes are accepted too.
pub(super) fn text(parser: &mut Parser) -> Result<String> {
    let found = parser.next_token();
    match found.token {
        Token::SingleQuotedString(text)
        | Token::Word(Word { value: text, quote_style: Some('"'), .. }) => Ok(text),
        _ => Ok(parser.expected("text in quotes", found)?),
    }
}

/// Parses a key written as `a.b.c` or `'a.b.c'`.
pub(super) fn dotted_name(parser: &mut Parser) -> Result<String> {
    Ok(path(parser)?.join("."))
}

/// Parses the value of a property or setting: a string, a number or a word.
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

/// Consumes the sequence `words` if all of it is next. Otherwise consumes nothing.
pub(super) fn accept_all(parser: &mut Parser, words: &[&str]) -> bool {
    let found = words
        .iter()
        .enumerate()
        .all(|(offset, word)| is_word(&parser.peek_nth_token_ref(offset).token, word));
    found && words.iter().all(|word| accept(parser, word))
}

/// Consumes and returns whichever of `words` is next.
pub(super) fn accept_any<'a>(parser: &mut Parser, words: &[&'a str]) -> Option<&'a str> {
    words.iter().copied().find(|word| accept(parser, word))
}

pub(super) fn expect(parser: &mut Parser, word: &str) -> Result<()> {
    if accept(parser, word) { Ok(()) } else { Ok(parser.expected(word, parser.peek_token())?) }
}

/// Consumes the optional keyword `word` before a name, unless the word is itself that name:
/// `DESCRIBE history` describes a table called `history`.
pub(super) fn modifier(parser: &mut Parser, word: &str) -> bool {
    !matches!(parser.peek_nth_token_ref(1).token, Token::EOF | Token::SemiColon | Token::Period)
        && accept(parser, word)
}

/// Returns an error saying that the keywords `before`, followed by the next token, are not
/// supported.
pub(super) fn unsupported_next(before: &str, parser: &Parser) -> Error {
    Error::unsupported(format!("{before} {}", parser.peek_token().to_string().to_uppercase()))
}

pub(super) fn name(parser: &mut Parser) -> Result<String> {
    Ok(parser.parse_identifier()?.value)
}

/// Parses a dotted name like `a.b.c` into its parts.
pub(super) fn path(parser: &mut Parser) -> Result<Vec<String>> {
    let mut parts = vec![name(parser)?];
    while parser.consume_token(&Token::Period) {
        parts.push(name(parser)?);
    }
    Ok(parts)
}

/// Parses a comma-separated list of at least one item.
pub(super) fn list<T>(
    parser: &mut Parser,
    mut item: impl FnMut(&mut Parser) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    Ok(items)
}

/// Returns whether the next token is a `(` that does not start a query.
pub(super) fn is_at_bracket(parser: &Parser) -> bool {
    parser.peek_token_ref().token == Token::LParen && !starts_query(parser)
}

/// Parses a table property: `'key' [=] 'value'`.
pub(super) fn property(parser: &mut Parser) -> Result<(String, String)> {
    let key = dotted_name(parser)?;
    let _ = parser.consume_token(&Token::Eq);
    Ok((key, value(parser)?))
}

/// Parses an optional `COMMENT 'text'` clause.
pub(super) fn comment(parser: &mut Parser) -> Result<Option<String>> {
    accept(parser, "COMMENT").then(|| text(parser)).transpose()
}
