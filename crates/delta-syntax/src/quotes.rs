//! What double quotes mean, and the escapes inside of quotes.

use delta_error::{Error, ErrorClass, Result};
use delta_log::same_name;

use crate::names::{in_backticks, quote_text};

/// The setting that decides whether `"x"` in an expression is an identifier or a string literal.
pub const DOUBLE_QUOTED_NAMES: &str = "spark.sql.ansi.doubleQuotedIdentifiers";

/// The meaning of `"x"` in an expression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    /// A string literal.
    Text,
    /// A string literal that is rejected as ambiguous if it matches a column in scope. It is an
    /// [`ExprKind::QuotedText`](crate::ast::ExprKind::QuotedText) in the syntax tree.
    CheckedText,
    /// An identifier.
    Names,
    /// An identifier in which backslashes are not escapes. Used for stored views.
    StoredNames,
}

impl Quotes {
    pub(crate) fn are_strings(self) -> bool {
        matches!(self, Self::Text | Self::CheckedText)
    }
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

/// Resolves Spark's backslash escapes and doubled quotes in the content of a string literal.
pub(crate) fn unescape(raw: &str, quote: char) -> String {
    let mut text = String::with_capacity(raw.len());
    let mut rest = raw;
    while let Some(at) = rest.find(['\\', quote]) {
        text.push_str(&rest[..at]);
        let is_quote = rest[at..].starts_with(quote);
        let after = &rest[at + 1..];
        let code = |digits: std::ops::Range<usize>, radix| {
            let number = after.get(digits.clone()).filter(|digits| !digits.starts_with('+'))?;
            Some((char::from_u32(u32::from_str_radix(number, radix).ok()?)?, digits.end))
        };
        let (character, used) = match after.chars().next() {
            None => ('\\', 0),
            Some(_) if is_quote => (quote, 1),
            Some('u') if let Some(escaped) = code(1..5, 16).or_else(|| surrogate_pair(after)) => {
                escaped
            }
            // Half of a surrogate pair has no encoding in UTF-8.
            Some('u') if after.get(1..5).is_some_and(is_hexadecimal) => ('?', 5),
            Some('U') if let Some(escaped) = code(1..9, 16) => escaped,
            Some('0' | '1') if let Some(escaped) = code(0..3, 8) => escaped,
            Some('0') => ('\0', 1),
            Some('b') => ('\u{8}', 1),
            Some('n') => ('\n', 1),
            Some('r') => ('\r', 1),
            Some('t') => ('\t', 1),
            Some('Z') => ('\u{1a}', 1),
            // `\%` and `\_` keep their backslash, so that LIKE sees the escape.
            Some('%' | '_') => ('\\', 0),
            Some(other) => (other, other.len_utf8()),
        };
        text.push(character);
        rest = &after[used..];
    }
    text + rest
}

fn is_hexadecimal(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Decodes a UTF-16 surrogate pair like `uD83D\uDE08`, whose first backslash is already consumed.
/// Returns the character and the number of bytes read.
fn surrogate_pair(text: &str) -> Option<(char, usize)> {
    let unit = |digits| u16::from_str_radix(text.get(digits)?, 16).ok();
    let units = [unit(1..5)?, unit(7..11).filter(|_| text.get(5..7) == Some("\\u"))?];
    Some((char::decode_utf16(units).next()?.ok()?, 11))
}
