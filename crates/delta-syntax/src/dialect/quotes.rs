//! Decides whether double-quoted text is an identifier or a string literal.
//!
//! The tokenizer turns `"x"` into a quoted word, except after a keyword such as DATE that needs a
//! literal. So `"x"` is an identifier wherever the grammar expects one. At the start of an
//! expression, the dialect calls [`string_at`] to check whether the word is a string literal
//! instead.

use delta_error::{Error, ErrorClass, Result};
use delta_log::same_name;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use crate::dialect::tokens::{is_word, unescape};
use crate::names::quote_text;

/// The setting that decides whether `"x"` in an expression is an identifier or a string literal.
pub const DOUBLE_QUOTED_NAMES: &str = "spark.sql.ansi.doubleQuotedIdentifiers";

/// The meaning of `"x"` in an expression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    /// A string literal.
    Text,
    /// A string literal that is rejected as ambiguous if it matches a column in scope. It stays a
    /// `DoubleQuotedString` in the syntax tree until the binder has checked it.
    CheckedText,
    /// An identifier.
    Names,
    /// An identifier in which backslashes are not escapes. Used for stored views and generated SQL.
    StoredNames,
}

impl Quotes {
    pub(crate) fn are_strings(self) -> bool {
        matches!(self, Self::Text | Self::CheckedText)
    }
}

/// After these keywords, double-quoted text is a string literal, as in `DATE "2024-03-31"`, unless
/// it is part of a dotted name.
const BEFORE_LITERALS: [&str; 8] =
    ["DATE", "TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "TIMESTAMP_NTZ", "INTERVAL", "ESCAPE", "OF"];

/// Returns the token for a double-quoted string with the content `raw`. Whether it is a literal or
/// a word depends on its neighbors `before` and `after`.
pub(crate) fn token(
    raw: &str,
    before: Option<&TokenWithSpan>,
    after: Option<&TokenWithSpan>,
    quotes: Quotes,
) -> Token {
    let is_in_path = [before, after].into_iter().flatten().any(|next| next.token == Token::Period);
    let follows = |word: &&str| before.is_some_and(|before| is_word(&before.token, word));
    if !is_in_path && BEFORE_LITERALS.iter().any(follows) {
        Token::SingleQuotedString(unescape(raw, '"'))
    } else if quotes.are_strings() && !is_in_path {
        Token::make_word(&unescape(raw, '"'), Some('"'))
    } else {
        Token::make_word(&raw.replace("\"\"", "\""), Some('"'))
    }
}

/// Returns the value of the token at `index` if, in an expression, that token is a string literal.
pub(crate) fn string_at<'a>(parser: &'a Parser, index: usize) -> Option<&'a str> {
    let own = parser.token_at(index);
    let next = parser.token_at(index + 1);
    let before = |distance| index.checked_sub(distance).map(|at| &parser.token_at(at).token);
    match &own.token {
        Token::SingleQuotedString(text) => Some(text),
        Token::Word(Word { value, quote_style: Some('"'), .. }) => {
            let is_function = next.token == Token::LParen && next.span.start == own.span.end;
            let is_stream = before(1) == Some(&Token::LParen)
                && before(2).is_some_and(|token| is_word(token, "STREAM"));
            let is_name = is_function
                || is_stream
                || before(1) == Some(&Token::Period)
                || matches!(next.token, Token::Period | Token::Arrow);
            (!is_name).then_some(value.as_str())
        }
        _ => None,
    }
}

pub(crate) fn in_backticks(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Checks that `text`, a string literal written in double quotes, cannot be mistaken for a column.
///
/// # Errors
/// If `text` matches one of `columns`, ignoring case.
pub fn check_text<'a>(text: &str, columns: impl IntoIterator<Item = &'a str>) -> Result<()> {
    if !columns.into_iter().any(|column| same_name(column, text)) {
        return Ok(());
    }
    Err(Error::new(ErrorClass::AmbiguousReference, format!(
        "\"{text}\" could be text or a column. Write {} for text or {} for the column, or SET {DOUBLE_QUOTED_NAMES} to false for text or true for names",
        quote_text(text),
        in_backticks(text),
    )).about(text))
}
