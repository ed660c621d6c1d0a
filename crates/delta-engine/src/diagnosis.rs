//! Finds the place in a statement that an error is about, and what the user may have meant there.

use std::ops::Range;

use datafusion::sql::sqlparser::tokenizer::Location;
use delta_log::same_name;

use crate::error::{Error, ErrorKind};
use crate::storage::may_hold_credentials;
use crate::syntax::{self, Bound, Piece, PieceKind, code, keywords, quote_text};

/// Each guess at a keyword parses the statement again.
const LONGEST_FOR_GUESSES: usize = 20_000;

/// Splits sqlparser's ` at Line: 1, Column: 8` off a message.
fn position(error: &Error, sql: &str) -> Option<(String, usize)> {
    let message = error.to_string();
    let Some((text, place)) = message.rsplit_once(" at Line: ") else {
        return message.contains("found: EOF").then_some((message, sql.len()));
    };
    let (line, rest) = place.split_once(", Column: ")?;
    let (column, rest) =
        rest.split_at(rest.find(|digit: char| !digit.is_ascii_digit()).unwrap_or(rest.len()));
    let location = Location::new(line.parse().ok()?, column.parse().ok()?);
    Some((format!("{text}{rest}"), syntax::offset(sql, location)))
}

/// `Expected: x, found: y`, as a sentence.
fn plain(message: &str) -> String {
    let Some((head, found)) = message
        .replace("Expected: ", "expected ")
        .rsplit_once(", found: ")
        .map(|(head, found)| (head.to_owned(), found.to_owned()))
    else {
        return message.to_owned();
    };
    let head = head
        .replace("an expression:", "an expression")
        .replace("expected identifier", "expected a name");
    match found.as_str() {
        "EOF" => format!("{head}, but the statement ends"),
        _ => format!("{head}, but found `{found}`"),
    }
}

/// A word at or just before the failure, and the keyword in whose place the parser gets further.
fn misspelt_keyword(sql: &str, failure: usize) -> Option<(Range<usize>, &'static str)> {
    let pieces = code(sql);
    let reached = pieces.partition_point(|piece| piece.range.start <= failure);
    let words = pieces[..reached]
        .iter()
        .rev()
        .take(3)
        .filter(|piece| piece.kind == PieceKind::Name && piece.text.len() > 1);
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
    let helps = |(_, word, keyword): &(usize, &Piece, &str)| {
        let mut guess = sql.to_owned();
        guess.replace_range(word.range.clone(), keyword);
        let next = pieces.get(reached).map_or(sql.len(), |next| next.range.start);
        match syntax::parse(&guess) {
            Ok(_) => true,
            Err(error) => position(&error, &guess)
                .is_some_and(|(_, at)| at + word.text.len() > next + keyword.len()),
        }
    };
    guesses.into_iter().find(helps).map(|(_, word, keyword)| (word.range.clone(), keyword))
}

/// For an error from parsing `bound`, which is `sql` with the values of its variables.
pub(crate) fn explain_syntax(error: Error, bound: &Bound, sql: &str) -> Error {
    let Some((message, at)) = position(&error, &bound.sql) else { return locate(error, sql) };
    let error = error.reworded(plain(&message));
    let guess = (bound.sql.len() <= LONGEST_FOR_GUESSES).then(|| misspelt_keyword(&bound.sql, at));
    if let Some((word, keyword)) = guess.flatten() {
        let error = error.reworded(format!(
            "syntax error: `{}` does not fit here. Did you mean {keyword}?",
            &bound.sql[word.clone()]
        ));
        return error.at(bound.original(word.start)..bound.original(word.end));
    }
    let at = bound.original(at);
    let piece = syntax::pieces(sql).find(|piece| piece.range.end > at);
    match piece {
        Some(piece) if piece.is_open && piece.kind != PieceKind::Comment => {
            error.reworded("syntax error: this quote is never closed".to_owned()).at(piece.range)
        }
        piece => error.at(piece.map_or(at..at, |piece| piece.range)),
    }
}

/// Points at the first name in a message that the statement has too.
pub(crate) fn locate(error: Error, sql: &str) -> Error {
    use delta_log::ErrorKind::{InvalidInput, NotATable};
    let is_about_text = !matches!(error.kind(), ErrorKind::Execution | ErrorKind::Table(_))
        || matches!(error.kind(), ErrorKind::Table(InvalidInput | NotATable));
    let message = error.to_string();
    if !is_about_text
        || error.span().is_some()
        || may_hold_credentials(sql)
        || message.contains("This is in ")
    {
        return error;
    }
    let pieces = code(sql);
    let about = message.split("Did you mean").next().unwrap_or_default();
    let mut names = about.split('`').skip(1).step_by(2);
    let Some(found) = names.find_map(|name| find(&pieces, name, about)) else { return error };
    let (first, last) = (&pieces[found.start], &pieces[found.end - 1]);
    let error = error.at(first.range.start..last.range.end);
    if found.len() == 1 && first.text.starts_with('"') && about.starts_with("there is no column") {
        let text = quote_text(&first.content().replace("\"\"", "\""));
        return error.with_advice(&format!(
            "Double quotes make a name. For text, use single quotes: {text}"
        ));
    }
    error
}

/// The pieces that spell a name, which may have dots. Of several places, the one that fits the message wins.
fn find(pieces: &[Piece], name: &str, message: &str) -> Option<Range<usize>> {
    let spells = |start: usize| {
        let mut text = String::new();
        for (length, piece) in pieces[start..].iter().enumerate() {
            text.push_str(piece.content());
            if text.len() >= name.len() {
                return same_name(&text, name).then_some(start..start + length + 1);
            }
        }
        None
    };
    let fits = |place: &Range<usize>| {
        let follows = |words: &[&str]| {
            pieces[..place.start].last().is_some_and(|before| before.is_any(words))
        };
        let is_call = pieces.get(place.end).is_some_and(|next| next.text == "(");
        let is_table = follows(&["FROM", "JOIN", "INTO", "TABLE", "UPDATE", "USING"]);
        match message {
            _ if message.contains("function `") => is_call,
            _ if message.contains("no table `") => is_table,
            _ => !is_call && !is_table && !follows(&["AS", "."]) && pieces[place.start].is_name(),
        }
    };
    let places: Vec<_> = (0..pieces.len()).filter_map(spells).collect();
    places.iter().find(|place| fits(place)).or(places.first()).cloned()
}
