//! Puts the values of variables into a statement, as literals. Views, constraints and the history
//! keep a statement's text, so the values must be in it.

use std::collections::BTreeMap;
use std::ops::Range;

use sqlparser::tokenizer::{Token, Tokenizer, Word};

use crate::dialect::DeltaDialect;
use crate::dialect::quotes::Quotes;
use crate::dialect::tokens::is_word;
use crate::names::quote_text;
use crate::statements::offset;

/// A statement with values in the place of variables.
pub struct Bound {
    pub sql: String,
    /// Where each value is, and where its variable was.
    places: Vec<(Range<usize>, Range<usize>)>,
}

impl Bound {
    /// The position in the user's text of one in `sql`.
    pub fn original(&self, position: usize) -> usize {
        match self.places.iter().rfind(|(value, _)| value.start <= position) {
            Some((value, variable)) if position >= value.end => variable.end + position - value.end,
            Some((_, variable)) => variable.start,
            None => position,
        }
    }
}

/// The functions whose numbers would mean something else as text, and those that count after their first argument.
const COUNTING: [&str; 6] =
    ["range", "generate_series", "table_changes", "table_diff", "delta_files", "bar"];
const COUNTING_LATER: [&str; 12] = [
    "round",
    "bround",
    "substr",
    "substring",
    "repeat",
    "left",
    "right",
    "date_add",
    "date_sub",
    "add_months",
    "power",
    "element_at",
];

/// Whether a number is written just as SQL would write it, so that nothing is lost by reading it as one.
fn is_numeral(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    let are_digits =
        |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    are_digits(whole) && are_digits(fraction) && (whole == "0" || !whole.starts_with('0'))
}

fn is_arithmetic(token: &Token) -> bool {
    matches!(
        token,
        Token::Plus
            | Token::Minus
            | Token::Mul
            | Token::Div
            | Token::Mod
            | Token::Lt
            | Token::LtEq
            | Token::Gt
            | Token::GtEq
    ) || is_word(token, "DIV")
}

/// `variables` has its names in lower case. One that is missing stays for the planner to report.
pub fn bind_variables(sql: &str, variables: &BTreeMap<String, String>) -> Bound {
    // The parser's own tokenizer, so that the two cannot disagree on what is inside of quotes.
    let tokens = (!variables.is_empty()).then(|| {
        Tokenizer::new(&DeltaDialect::new(Quotes::Text, 0), sql)
            .with_unescape(false)
            .tokenize_with_location()
    });
    let mut tokens = tokens.and_then(Result::ok).unwrap_or_default();
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));

    let (mut bound, mut copied) = (Bound { sql: String::new(), places: Vec::new() }, 0);
    let mut calls = Vec::new();
    for window in (2..tokens.len()).map(|at| &tokens[at - 2..]) {
        let (before, colon, name) = (&window[0], &window[1], &window[2]);
        match colon.token {
            Token::LParen => calls.push(
                [&COUNTING[..], &COUNTING_LATER]
                    .map(|names| names.iter().any(|name| is_word(&before.token, name))),
            ),
            Token::RParen => drop(calls.pop()),
            _ => {}
        }
        let (Token::Colon, Token::Word(Word { value: key, quote_style: None, .. })) =
            (&colon.token, &name.token)
        else {
            continue;
        };
        // As in `STRUCT<a:INT>`, `v:a` and `{'a':b}`.
        let is_attached = before.span.end == colon.span.start
            && matches!(
                before.token,
                Token::Word(_)
                    | Token::SingleQuotedString(_)
                    | Token::DoubleQuotedString(_)
                    | Token::Number(..)
                    | Token::RParen
                    | Token::RBracket
            );
        let Some(value) = variables
            .get(&key.to_lowercase())
            .filter(|_| !is_attached && colon.span.end == name.span.start)
        else {
            continue;
        };
        let needs_number = is_arithmetic(&before.token)
            || window.get(3).is_some_and(|after| is_arithmetic(&after.token))
            || ["LIMIT", "OFFSET"].iter().any(|word| is_word(&before.token, word))
            || matches!(
                (calls.last(), &before.token),
                (Some([true, _]), Token::LParen | Token::Comma) | (Some([_, true]), Token::Comma)
            );
        let literal = match needs_number && is_numeral(value) {
            // After a minus, a second one would start a comment.
            true if value.starts_with('-') => format!("({value})"),
            true => value.clone(),
            false => quote_text(value),
        };
        let variable = offset(sql, colon.span.start)..offset(sql, name.span.end);
        bound.sql.push_str(&sql[copied..variable.start]);
        copied = variable.end;
        bound.places.push((bound.sql.len()..bound.sql.len() + literal.len() + 1, variable));
        bound.sql.extend([&literal, " "]);
    }
    bound.sql.push_str(&sql[copied..]);
    bound
}
