//! Substitutes literals for the `:name` variables in a statement. This happens in the text, because
//! views, constraints and the table history store SQL text that must contain the values.

use std::collections::BTreeMap;
use std::ops::Range;

use sqlparser::tokenizer::{Token, Tokenizer, Word};

use crate::dialect::DeltaDialect;
use crate::dialect::quotes::Quotes;
use crate::dialect::tokens::is_word;
use crate::names::quote_text;
use crate::statements::offset;

/// A statement after variable substitution.
pub struct Bound {
    /// The statement's text, with literals in place of the variables.
    pub sql: String,
    /// For each substitution, the literal's byte range in `sql` and the variable's range in the
    /// original text.
    places: Vec<(Range<usize>, Range<usize>)>,
}

impl Bound {
    /// Maps a byte offset in [`Self::sql`] to the corresponding offset in the original text.
    pub fn original(&self, position: usize) -> usize {
        match self.places.iter().rfind(|(value, _)| value.start <= position) {
            Some((value, variable)) if position >= value.end => variable.end + position - value.end,
            Some((_, variable)) => variable.start,
            None => position,
        }
    }
}

/// Variables are normally substituted as string literals. In any argument of these functions, a
/// value that looks like a number is substituted as one, because a string would mean something
/// else.
const NUMERIC_ARGUMENTS: [&str; 6] =
    ["range", "generate_series", "table_changes", "table_diff", "delta_files", "bar"];
/// Variables are normally substituted as string literals. In the second and later arguments of
/// these functions, a value that looks like a number is substituted as one.
const NUMERIC_AFTER_FIRST_ARGUMENT: [&str; 12] = [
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

/// Returns whether `text` is a plain decimal number without extra leading zeros, so that reading it
/// as a number loses nothing.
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

/// Replaces each `:name` in `sql` with a literal for its value. The keys of `variables` must be in
/// lower case. An unknown variable is left for the planner to report.
pub fn bind_variables(sql: &str, variables: &BTreeMap<String, String>) -> Bound {
    // Use the parser's tokenizer, so that substitution and parsing agree on what is inside quotes.
    let tokens = (!variables.is_empty()).then(|| {
        Tokenizer::new(&DeltaDialect::new(Quotes::Text, 0), sql)
            .with_unescape(false)
            .tokenize_with_location()
    });
    let mut tokens = tokens.and_then(Result::ok).unwrap_or_default();
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));

    let mut bound = Bound { sql: String::new(), places: Vec::new() };
    let mut copied = 0;
    let mut calls = Vec::new();
    for window in (2..tokens.len()).map(|at| &tokens[at - 2..]) {
        let before = &window[0];
        let colon = &window[1];
        let name = &window[2];
        match colon.token {
            Token::LParen => calls.push(
                [&NUMERIC_ARGUMENTS[..], &NUMERIC_AFTER_FIRST_ARGUMENT]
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
        // A colon attached to the previous token does not start a variable: `STRUCT<a:INT>`, `v:a`,
        // `{'a':b}`.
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
        let literal = if !(needs_number && is_numeral(value)) {
            quote_text(value)
        } else if value.starts_with('-') {
            // Without parentheses, a preceding minus would form `--` and start a comment.
            format!("({value})")
        } else {
            value.clone()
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
