//! Rewrites the various STREAM syntaxes in a pipeline query to the single form that the engine
//! supports: `stream(source, option => value, ..)`.

use delta_error::Result;

use super::cursor::{Cursor, is_name};
use crate::lexer::{Token, TokenKind};
use crate::names::quote_name;

/// If one of these keywords follows `stream`, then `stream` is a table name and not the STREAM
/// keyword.
const CLAUSES: [&str; 17] = [
    "AS", "WHERE", "JOIN", "ON", "USING", "GROUP", "ORDER", "LIMIT", "UNION", "LEFT", "RIGHT",
    "INNER", "FULL", "CROSS", "SELECT", "QUALIFY", "VERSION",
];

/// Returns `query` without `LIVE.` prefixes and with each stream written as `stream(..)`.
pub(super) fn rewrite_streams(query: &str) -> Result<String> {
    let query = without_live(query);
    let mut cursor = Cursor::new(&query);
    let mut rewritten = String::new();
    let mut copied = 0;
    while let Some(token) = cursor.peek().cloned() {
        let before = cursor
            .at
            .checked_sub(1)
            .map(|before| cursor.tokens[before].text.to_uppercase())
            .unwrap_or_default();
        let start = cursor.at;
        let stream = match before.as_str() {
            "FROM" | "JOIN" | "," => stream(&mut cursor, before == ",")?,
            _ => None,
        };
        match stream {
            Some(stream) => {
                rewritten.extend([&query[copied..token.range.start], &stream]);
                copied = cursor.tokens[cursor.at - 1].range.end;
            }
            None => cursor.at = start + 1,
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
    let tokens = Cursor::new(query).tokens;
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
fn stream(cursor: &mut Cursor, is_in_a_list: bool) -> Result<Option<String>> {
    let is_marked = cursor.accept("STREAM");
    let starts_source = cursor.peek().is_some_and(|next| match next.kind {
        TokenKind::Text => true,
        TokenKind::Keyword => !is_in_a_list && !CLAUSES.contains(&&*next.text.to_uppercase()),
        _ => is_name(next),
    });
    let source = if is_marked && cursor.is_at("(") {
        let inside = cursor.bracketed()?;
        let mut inner = Cursor::new(inside);
        if inner.accept("cloud_files") { cloud_files(&mut inner)? } else { inside.to_owned() }
    } else if cursor.is_at("cloud_files (") && cursor.accept("cloud_files") {
        cloud_files(cursor)?
    } else if is_marked && starts_source {
        let start = cursor.at;
        cursor.at += 1;
        while cursor.accept(".") {
            cursor.name()?;
        }
        if cursor.is_at("(") {
            cursor.bracketed()?;
        }
        cursor.since(start).to_owned()
    } else {
        return Ok(None);
    };
    // Look for `WITH (..)` or `OPTIONS (..)` right after the source, or after an alias of one token
    // (`s`) or two (`AS s`).
    let start = cursor.at;
    let length = (0..=2).find(|length| {
        cursor.at = (start + length).min(cursor.tokens.len());
        let is_alias = cursor.tokens[start..cursor.at].iter().all(is_name)
            && (*length < 2
                || cursor
                    .tokens
                    .get(start)
                    .is_some_and(|first| first.text.eq_ignore_ascii_case("AS")));
        is_alias && (cursor.is_at("WITH (") || cursor.is_at("OPTIONS ("))
    });
    if length.is_none() {
        cursor.at = start;
        return Ok(Some(format!("stream({source})")));
    }
    let alias = cursor.since(start);
    cursor.at += 1;
    let options = named(Cursor::new(cursor.bracketed()?).pairs()?);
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

/// Parses the arguments of `cloud_files(path, format [, map(key, value,
/// ..)])` and returns the equivalent `read_files` call.
fn cloud_files(cursor: &mut Cursor) -> Result<String> {
    let mut arguments = Cursor::new(cursor.bracketed()?);
    let path = arguments.part("a path", &[","])?;
    arguments.expect(",")?;
    let mut options = vec![("format".to_owned(), arguments.part("a format", &[","])?.to_owned())];
    if arguments.accept(", map") {
        let mut pairs = Cursor::new(arguments.bracketed()?);
        while let Some(key) = pairs.peek().map(Token::unquoted) {
            pairs.at += 1;
            pairs.expect(",")?;
            options.push((key, pairs.part("a value", &[","])?.to_owned()));
            pairs.accept(",");
        }
    }
    arguments.expect_end()?;
    Ok(format!("read_files({path}{})", named(options)))
}
