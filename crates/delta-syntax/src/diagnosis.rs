//! Finds the part of a statement that an error refers to, and suggests fixes for misspelt keywords.

use std::ops::Range;

use delta_error::secrets::may_hold_credentials;
use delta_error::{Error, ErrorClass, Place};
use delta_log::same_name;

use crate::lexer::{Token, TokenKind, code, keywords};
use crate::names::quote_text;
use crate::statements;
use crate::variables::Bound;

/// The longest statement, in bytes, for which a keyword is suggested. Each candidate keyword costs
/// another parse of the statement.
const MAX_LENGTH_FOR_SUGGESTIONS: usize = 20_000;

/// Returns the byte offset at which parsing stopped, or `None` if `error` is no mistake of syntax.
fn position(error: &Error) -> Option<usize> {
    error.span().filter(|_| error.class() == ErrorClass::ParseSyntaxError).map(|span| span.start)
}

/// Looks for a misspelt keyword at or just before the byte offset `failure`. Returns the word's
/// range and a similar keyword with which the parser gets further.
fn misspelt_keyword(sql: &str, failure: usize) -> Option<(Range<usize>, &'static str)> {
    let tokens = code(sql);
    let reached = tokens.partition_point(|token| token.range.start <= failure);
    let words = tokens[..reached]
        .iter()
        .rev()
        .take(3)
        .filter(|token| token.kind == TokenKind::Name && token.text.len() > 1);
    let mut guesses: Vec<_> = words
        .flat_map(|word| {
            let upper = word.text.to_uppercase();
            keywords()
                .iter()
                .map(move |keyword| (strsim::damerau_levenshtein(&upper, keyword), word, *keyword))
        })
        .filter(|(distance, word, _)| *distance <= 1 + usize::from(word.text.len() > 5))
        .collect();
    guesses.sort_by_key(|(distance, ..)| *distance);
    let helps = |(_, word, keyword): &(usize, &Token, &str)| {
        let mut guess = sql.to_owned();
        guess.replace_range(word.range.clone(), keyword);
        let next = tokens.get(reached).map_or(sql.len(), |next| next.range.start);
        match statements::parse(&guess) {
            Ok(_) => true,
            Err(error) => {
                position(&error).is_some_and(|at| at + word.text.len() > next + keyword.len())
            }
        }
    };
    guesses.into_iter().find(helps).map(|(_, word, keyword)| (word.range.clone(), keyword))
}

/// Moves the span of an error from parsing `bound` to the user's text `sql`, of which `bound` is the
/// form after variable substitution. Also rewords the error if the cause is a misspelt keyword.
pub fn explain_syntax(mut error: Error, bound: &Bound, sql: &str) -> Error {
    let Some(mut span) = error.span() else { return locate(error, sql) };
    let failure = position(&error).filter(|_| bound.sql.len() <= MAX_LENGTH_FOR_SUGGESTIONS);
    if let Some((word, keyword)) = failure.and_then(|at| misspelt_keyword(&bound.sql, at)) {
        error = error.with_message(format!(
            "syntax error: `{}` does not fit here. Did you mean {keyword}?",
            &bound.sql[word.clone()]
        ));
        span = word;
    }
    error.at(Place::Span(bound.original_span(span)))
}

/// If `error` is about a function, table or other name, adds the span at which that name appears in
/// `sql`.
pub fn locate(error: Error, sql: &str) -> Error {
    let (Place::Function(name) | Place::Table(name) | Place::Name(name)) = error.place() else {
        return error;
    };
    // Add no span if the SQL may hold credentials, since the shell prints the line that a span
    // points to.
    if may_hold_credentials(sql) {
        return error;
    }
    let tokens = code(sql);
    let Some(found) = find(&tokens, name, error.place()) else { return error };
    let first = &tokens[found.start];
    let last = &tokens[found.end - 1];
    let error = error.at(Place::Span(first.range.start..last.range.end));
    let is_quoted = found.len() == 1 && first.text.starts_with('"');
    if is_quoted && error.class() == ErrorClass::UnresolvedColumn {
        let text = quote_text(&first.content().replace("\"\"", "\""));
        return error.with_advice(&format!(
            "Double quotes make a name. For text, use single quotes: {text}"
        ));
    }
    error
}

/// Returns the range of the tokens that form `name`, which may contain dots. If the name occurs
/// several times, prefers the first occurrence in a position where its `kind` of name is allowed.
fn find(tokens: &[Token], name: &str, kind: &Place) -> Option<Range<usize>> {
    let match_at = |start: usize| {
        let mut text = String::new();
        for (length, token) in tokens[start..].iter().enumerate() {
            text.push_str(token.content());
            if text.len() >= name.len() {
                return same_name(&text, name).then_some(start..start + length + 1);
            }
        }
        None
    };
    let fits = |place: &Range<usize>| {
        let follows = |words: &[&str]| {
            tokens[..place.start].last().is_some_and(|before| before.is_any(words))
        };
        let is_call = tokens.get(place.end).is_some_and(|next| next.text == "(");
        let is_table = follows(&["FROM", "JOIN", "INTO", "TABLE", "UPDATE", "USING"]);
        match kind {
            Place::Function(_) => is_call,
            Place::Table(_) => is_table,
            _ => !is_call && !is_table && !follows(&["AS", "."]) && tokens[place.start].is_name(),
        }
    };
    let places: Vec<_> = (0..tokens.len()).filter_map(match_at).collect();
    places.iter().find(|place| fits(place)).or(places.first()).cloned()
}
