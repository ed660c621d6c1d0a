//! Helpers that parse the small parts of statements.

use delta_error::{Error, Result};

use crate::lexer::TokenKind;
use crate::parser::Parser;

/// Parses a key written as `a.b.c` or `'a.b.c'`.
pub(super) fn dotted_name(parser: &mut Parser) -> Result<String> {
    Ok(parser.path()?.join("."))
}

/// Parses the value of a property or setting: a string, a number or a word.
pub(crate) fn value(parser: &mut Parser) -> Result<String> {
    if parser.is(0, "-") || parser.is_kind(0, TokenKind::Number) {
        parser.number_as("a value")
    } else if parser.is_name(0) || parser.is_text(0) {
        parser.name()
    } else {
        Err(parser.expected(&["a value"]))
    }
}

/// Consumes the optional keyword `word` before a name, unless the word is itself that name:
/// `DESCRIBE history` describes a table called `history`.
pub(super) fn modifier(parser: &mut Parser, word: &str) -> bool {
    !parser.is_end(1) && !parser.is(1, ".") && parser.accept(word)
}

/// Returns an error saying that the keywords `before`, followed by the next token, are not
/// supported.
pub(super) fn unsupported_next(before: &str, parser: &Parser) -> Error {
    if parser.is_end(0) {
        return parser.expected(&[&format!("more after {before}")]);
    }
    parser.unsupported(format!("{before} {}", parser.upper()))
}

/// Returns whether the next token is a `(` that does not start a query.
pub(super) fn is_at_bracket(parser: &Parser) -> bool {
    parser.is(0, "(") && !parser.starts_query()
}

/// Parses a table property: `'key' [=] 'value'`.
pub(super) fn property(parser: &mut Parser) -> Result<(String, String)> {
    let key = dotted_name(parser)?;
    parser.accept("=");
    Ok((key, value(parser)?))
}

/// Parses an optional `COMMENT 'text'` clause.
pub(super) fn comment(parser: &mut Parser) -> Result<Option<String>> {
    parser.clause("COMMENT", Parser::joined_text)
}
