//! Takes the fragments of SQL out of a declaration, which the engine parses later.

use delta_error::Result;

use crate::parser::Parser;
use crate::quotes::Quotes;

/// How a declaration's own double quotes are read. Its fragments follow the session's setting.
pub(super) const QUOTES: Quotes = Quotes::Names;

/// Consumes and returns the text before the first of: one of `ends` outside of brackets, an
/// unmatched `)`, or the end of the input.
fn until<'a>(parser: &mut Parser<'a>, ends: &[&str]) -> &'a str {
    let start = parser.start();
    while parser.peek(0).is_some()
        && !parser.is(0, ")")
        && !ends.iter().any(|end| parser.is_at(end))
    {
        parser.skip(parser.after(0));
    }
    text_since(parser, start)
}

/// Returns the text from the byte offset `start` to the cursor.
pub(super) fn text_since<'a>(parser: &Parser<'a>, start: usize) -> &'a str {
    &parser.sql[start..parser.since(start).end]
}

/// Like [`until`], but fails with "expected `what`" if the text is empty.
pub(super) fn part<'a>(parser: &mut Parser<'a>, what: &str, ends: &[&str]) -> Result<&'a str> {
    Some(until(parser, ends))
        .filter(|text| !text.is_empty())
        .ok_or_else(|| parser.expected(&[what]))
}

/// Consumes `( .. )` and returns the text between the parentheses.
pub(super) fn in_parentheses<'a>(parser: &mut Parser<'a>) -> Result<&'a str> {
    parser.parenthesized(|parser| Ok(until(parser, &[])))
}

/// Parses `key = value, ..` up to a `)` or the end. Values keep their quotes, and a key without a
/// value gets `true`.
pub(super) fn pairs(parser: &mut Parser) -> Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    while parser.peek(0).is_some() && !parser.is(0, ")") {
        let key = parser.path()?.join(".");
        parser.accept_any(&["=>", "="]);
        let value = Some(until(parser, &[","])).filter(|value| !value.is_empty());
        pairs.push((key, value.unwrap_or("true").to_owned()));
        parser.accept(",");
    }
    Ok(pairs)
}
