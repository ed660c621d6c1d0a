//! Substitutes literals for the `:name` variables in a statement. This happens in the text, because
//! views, constraints and the table history store SQL text that must contain the values.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::lexer::{Token, TokenKind, grammar_tokens};
use crate::names::quote_text;
use crate::quotes::Quotes;

/// A statement after variable substitution.
#[derive(Default)]
pub struct Bound {
    /// The statement's text, with literals in place of the variables.
    pub sql: String,
    /// For each substitution, the literal's byte range in `sql` and the variable's range in the
    /// original text.
    places: Vec<(Range<usize>, Range<usize>)>,
    /// The substitution that was applied before this one, whose result is the original text here.
    earlier: Option<Box<Bound>>,
}

impl Bound {
    /// Appends the unchanged text `before`, and then `value` in place of the range `original`.
    pub(crate) fn replace(&mut self, before: &str, original: Range<usize>, value: &str) {
        self.sql.push_str(before);
        self.places.push((self.sql.len()..self.sql.len() + value.len(), original));
        self.sql.push_str(value);
    }

    /// Goes on to replace the `:name` variables, as [`bind_variables`] does.
    #[must_use]
    pub fn and_variables(self, variables: &BTreeMap<String, String>) -> Self {
        let bound = bind_variables(&self.sql, variables);
        Self { earlier: Some(Box::new(self)), ..bound }
    }

    /// Maps a byte offset in [`Self::sql`] to the corresponding offset before this substitution.
    fn original(&self, position: usize) -> usize {
        match self.places.iter().rfind(|(value, _)| value.start <= position) {
            Some((value, variable)) if position >= value.end => variable.end + position - value.end,
            Some((_, variable)) => variable.start,
            None => position,
        }
    }

    /// Maps a byte range in [`Self::sql`] to the original text. A part of a literal becomes the whole
    /// variable.
    pub fn original_span(&self, span: Range<usize>) -> Range<usize> {
        let last =
            self.places.iter().find(|(value, _)| value.start < span.end && span.end <= value.end);
        let span = self.original(span.start)
            ..last.map_or_else(|| self.original(span.end), |(_, variable)| variable.end);
        self.earlier.iter().fold(span, |span, earlier| earlier.original_span(span))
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
    token.is_any(&["+", "-", "*", "/", "%", "<", "<=", ">", ">=", "DIV"])
}

/// Replaces each `:name` in `sql` with a literal for its value. The keys of `variables` must be in
/// lower case. An unknown variable is left for the planner to report.
pub fn bind_variables(sql: &str, variables: &BTreeMap<String, String>) -> Bound {
    // Use the parser's tokens, so that substitution and parsing agree on what is inside quotes.
    let tokens =
        if variables.is_empty() { Vec::new() } else { grammar_tokens(sql, 0, Quotes::Text) };

    let mut bound = Bound::default();
    let mut copied = 0;
    let mut calls = Vec::new();
    for (at, pair) in tokens.windows(2).enumerate() {
        // A part of a pipeline's declaration can start with a variable.
        let before = at.checked_sub(1).map(|at| &tokens[at]);
        let follows = |words: &[&str]| before.is_some_and(|before| before.is_any(words));
        let colon = &pair[0];
        let name = &pair[1];
        match colon.text {
            "(" => calls.push([&NUMERIC_ARGUMENTS[..], &NUMERIC_AFTER_FIRST_ARGUMENT].map(follows)),
            ")" => drop(calls.pop()),
            _ => {}
        }
        if colon.text != ":" || !name.is_word() || colon.range.end != name.range.start {
            continue;
        }
        // A colon attached to the previous token does not start a variable: `STRUCT<a:INT>`, `v:a`,
        // `{'a':b}`.
        let is_attached = before.is_some_and(|before| {
            before.range.end == colon.range.start
                && (before.kind != TokenKind::Symbol || before.is_any(&[")", "]"]))
        });
        let Some(value) = variables.get(&name.text.to_lowercase()).filter(|_| !is_attached) else {
            continue;
        };
        let needs_number = before.is_some_and(is_arithmetic)
            || tokens.get(at + 2).is_some_and(is_arithmetic)
            || follows(&["LIMIT", "OFFSET"])
            || matches!(
                (calls.last(), before.map_or("", |before| before.text)),
                (Some([true, _]), "(" | ",") | (Some([_, true]), ",")
            );
        let literal = if !(needs_number && is_numeral(value)) {
            quote_text(value)
        } else if value.starts_with('-') {
            // Without parentheses, a preceding minus would form `--` and start a comment.
            format!("({value})")
        } else {
            value.clone()
        };
        let variable = colon.range.start..name.range.end;
        bound.replace(&sql[copied..variable.start], variable, &(literal + " "));
        copied = name.range.end;
    }
    bound.sql.push_str(&sql[copied..]);
    bound
}
