//! Rewrites the various STREAM syntaxes in a pipeline query to the single form that the engine
//! supports: `stream(source, option => value, ..)`.

use delta_error::Result;

use super::fragments::{QUOTES, in_parentheses, pairs, part, text_since};
use crate::lexer::{Token, TokenKind, code};
use crate::names::quote_name;
use crate::parser::Parser;

/// If one of these keywords follows `stream`, then `stream` is a table name and not the STREAM
/// keyword.
const CLAUSES: [&str; 17] = [
    "AS", "WHERE", "JOIN", "ON", "USING", "GROUP", "ORDER", "LIMIT", "UNION", "LEFT", "RIGHT",
    "INNER", "FULL", "CROSS", "SELECT", "QUALIFY", "VERSION",
];

/// Returns `query` without `LIVE.` prefixes and with each stream written as `stream(..)`.
pub(super) fn rewrite_streams(query: &str) -> Result<String> {
    let query = without_live(query);
    let parser = &mut Parser::new(&query, QUOTES)?;
    let mut rewritten = String::new();
    let mut copied = 0;
    while parser.peek(0).is_some() {
        let start = parser.start();
        let follows = |words: &[&str]| parser.previous().is_some_and(|before| before.is_any(words));
        let is_in_a_list = follows(&[","]);
        if (is_in_a_list || follows(&["FROM", "JOIN"]))
            && let Some(stream) = stream(parser, is_in_a_list)?
        {
            rewritten.extend([&query[copied..start], &stream]);
            copied = parser.since(start).end;
        } else {
            parser.skip(1);
        }
    }
    Ok(rewritten + &query[copied..])
}

/// Returns whether the token at index `at` is in the position of a table name: after FROM, JOIN or
/// STREAM, or after a comma in a FROM clause.
fn is_at_table(tokens: &[Token], at: usize) -> bool {
    let is = |at: Option<usize>, words: &[&str]| {
        at.is_some_and(|at| words.iter().any(|word| tokens[at].text.eq_ignore_ascii_case(word)))
    };
    let before = at.checked_sub(1);
    if is(before, &["JOIN", "STREAM"]) || (is(before, &["("]) && is(at.checked_sub(2), &["STREAM"]))
    {
        return true;
    }
    if !is(before, &["FROM", ","]) || is(at.checked_sub(2), &["DISTINCT"]) {
        return false;
    }
    // Scan backwards at this nesting level for the keyword that starts the clause.
    let mut depth = 0;
    let mut is_in_from = false;
    for at in (0..at).rev() {
        match tokens[at].text {
            ")" => depth += 1,
            "(" if depth == 0 => {
                let has_own_from = ["EXTRACT", "TRIM", "SUBSTRING", "SUBSTR", "OVERLAY"];
                return is_in_from && !is(at.checked_sub(1), &has_own_from);
            }
            "(" => depth -= 1,
            _ if depth > 0 => {}
            _ if is(Some(at), &["FROM"]) && !is(at.checked_sub(1), &["DISTINCT"]) => {
                is_in_from = true
            }
            _ if is(Some(at), &["SELECT", "WHERE", "BY", "HAVING", "QUALIFY"]) => break,
            _ => {}
        }
    }
    is_in_from
}

/// Removes the legacy `LIVE.` prefix from dataset names, including in `LIVE.t.column`. Any other
/// `live` is an ordinary identifier and stays.
fn without_live(query: &str) -> String {
    let tokens = code(query);
    let prefixes = tokens.windows(3).enumerate().filter(|(at, three)| {
        three[0].text.eq_ignore_ascii_case("LIVE")
            && three[1].text == "."
            && (*at == 0 || tokens[at - 1].text != ".")
    });
    let name = |three: &[Token]| three[2].unquoted().to_lowercase();
    let tables: Vec<_> = prefixes
        .clone()
        .filter(|(at, _)| is_at_table(&tokens, *at))
        .map(|(_, three)| name(three))
        .collect();
    let mut kept = String::new();
    let mut copied = 0;
    for (at, three) in prefixes {
        let has_column = tokens.get(at + 3).is_some_and(|next| next.text == ".");
        if is_at_table(&tokens, at) || (has_column && tables.contains(&name(three))) {
            kept += &query[copied..three[0].range.start];
            copied = three[1].range.end;
        }
    }
    kept + &query[copied..]
}

/// Consumes a stream source, if one is next, and returns it in the form `stream(..)`.
fn stream(parser: &mut Parser, is_in_a_list: bool) -> Result<Option<String>> {
    let starts_source = parser.peek(1).is_some_and(|next| match next.kind {
        TokenKind::Text => true,
        TokenKind::Keyword => !is_in_a_list && !next.is_any(&CLAUSES),
        _ => next.is_name(),
    });
    let source = if parser.accept("STREAM ( cloud_files (") {
        let source = cloud_files(parser)?;
        parser.expect(")").map(|()| source)?
    } else if parser.accept_any(&["STREAM cloud_files (", "cloud_files ("]).is_some() {
        cloud_files(parser)?
    } else if parser.is(1, "(") && parser.accept("STREAM") {
        in_parentheses(parser)?.to_owned()
    } else if starts_source && parser.accept("STREAM") {
        let start = parser.start();
        parser.path()?;
        if parser.is(0, "(") {
            in_parentheses(parser)?;
        }
        text_since(parser, start).to_owned()
    } else {
        return Ok(None);
    };
    // Look for `WITH (..)` or `OPTIONS (..)` right after the source, or after an alias of one token
    // (`s`) or two (`AS s`).
    let length = (0..=2).find(|length| {
        let is_alias =
            (0..*length).all(|ahead| parser.is_name(ahead)) && (*length < 2 || parser.is(0, "AS"));
        is_alias && parser.is_any(*length, &["WITH", "OPTIONS"]) && parser.is(length + 1, "(")
    });
    let Some(length) = length else { return Ok(Some(format!("stream({source})"))) };
    let start = parser.start();
    parser.skip(length);
    let alias = text_since(parser, start);
    parser.skip(1);
    let options = named(parser.parenthesized(pairs)?);
    Ok(Some(format!("stream({source}{options}) {alias}")))
}

/// Formats `options` as named arguments, each with a leading comma.
fn named(options: Vec<(String, String)>) -> String {
    options
        .iter()
        .map(|(key, value)| {
            format!(", {} => {value}", quote_name(key.trim_start_matches("cloudFiles.")))
        })
        .collect()
}

/// Parses what follows the `(` of `cloud_files(path, format [, map(key, value, ..)])`, and returns the
/// equivalent `read_files` call.
fn cloud_files(parser: &mut Parser) -> Result<String> {
    let path = part(parser, "a path", &[","])?;
    parser.expect(",")?;
    let mut options = vec![("format".to_owned(), part(parser, "a format", &[","])?.to_owned())];
    if parser.accept(", map (") {
        while !parser.accept(")") {
            let key = parser.name()?;
            parser.expect(",")?;
            options.push((key, part(parser, "a value", &[","])?.to_owned()));
            parser.accept(",");
        }
    }
    parser.expect(")")?;
    Ok(format!("read_files({path}{})", named(options)))
}
