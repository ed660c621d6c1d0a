//! Converts sqlparser's errors, which give their position only as part of their message.

use sqlparser::parser::ParserError;

use crate::error::{Error, Place};

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                match split_position(&message) {
                    Some((message, place)) => Self::syntax(as_sentence(&message)).at(place),
                    None => Self::syntax(message),
                }
            }
            ParserError::RecursionLimitExceeded => Self::syntax(
                "the statement is nested too deeply, or has a mistake deep inside of its brackets",
            ),
        }
    }
}

/// Splits a message into its text and the position given by ` at Line: 1, Column: 8`. A message
/// about an unexpected end of input gets [`Place::End`].
fn split_position(message: &str) -> Option<(String, Place)> {
    let Some((text, position)) = message.rsplit_once(" at Line: ") else {
        return message.contains("found: EOF").then(|| (message.to_owned(), Place::End));
    };
    let (line, rest) = position.split_once(", Column: ")?;
    let (column, rest) =
        rest.split_at(rest.find(|digit: char| !digit.is_ascii_digit()).unwrap_or(rest.len()));
    let place = Place::Position { line: line.parse().ok()?, column: column.parse().ok()? };
    Some((format!("{text}{rest}"), place))
}

/// Rewords `Expected: x, found: y` as a plain sentence.
fn as_sentence(message: &str) -> String {
    let Some((expected, found)) = message.rsplit_once(", found: ") else {
        return message.to_owned();
    };
    let expected = expected
        .replace("Expected: ", "expected ")
        .replace("an expression:", "an expression")
        .replace("expected identifier", "expected a name");
    match found {
        "EOF" => format!("{expected}, but the statement ends"),
        _ => format!("{expected}, but found `{found}`"),
    }
}
