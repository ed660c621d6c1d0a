//! The limits on a statement's size. They bound the height of the tree, over which planning and
//! dropping recurse.

use delta_error::{Error, ErrorClass, Place, Result};

use super::Parser;
use crate::lexer::Token;

pub(super) const MAX_BRACKET_DEPTH: usize = 64;
const MAX_OPERATORS: usize = 1_000;
const MAX_JOINS: usize = 500;

/// What has been counted towards the limits.
#[derive(Default)]
pub(super) struct Size {
    /// The number of expressions that enclose the cursor.
    depth: usize,
    /// The longest chain of operators in the finished parts of the current expression.
    operators: usize,
    joins: usize,
}

fn exceeded(message: String, place: Place) -> Error {
    Error::new(ErrorClass::ExceedStatementLimit, message).at(place)
}

/// Returns, for each of `tokens` that opens a bracket, the index of the one that closes it.
pub(super) fn pair_brackets(tokens: &[Token]) -> Result<Vec<Option<usize>>> {
    let mut partners = vec![None; tokens.len()];
    let mut open = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token.text {
            "(" | "[" | "{" if open.len() == MAX_BRACKET_DEPTH => {
                let message = format!(
                    "brackets are nested more than {MAX_BRACKET_DEPTH} deep. Split the statement with WITH"
                );
                return Err(exceeded(message, Place::Span(token.range.clone())));
            }
            "(" | "[" | "{" => open.push(index),
            ")" | "]" | "}" => {
                let closes = |start: &mut usize| {
                    matches!(
                        (tokens[*start].text, token.text),
                        ("(", ")") | ("[", "]") | ("{", "}")
                    )
                };
                if let Some(start) = open.pop_if(closes) {
                    partners[start] = Some(index);
                }
            }
            _ => {}
        }
    }
    Ok(partners)
}

impl Parser<'_> {
    /// Parses an expression with `rule`, which counts the operators that it applies.
    pub(super) fn measured<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.size.depth > MAX_OPERATORS + MAX_BRACKET_DEPTH {
            return Err(self.too_many_operators());
        }
        let of_siblings = std::mem::take(&mut self.size.operators);
        self.size.depth += 1;
        let parsed = rule(self);
        self.size.depth -= 1;
        self.size.operators = self.size.operators.max(of_siblings);
        parsed
    }

    /// Counts an operator whose operands have been parsed.
    pub(super) fn count_operator(&mut self) -> Result<()> {
        self.size.operators += 1;
        if self.size.operators > MAX_OPERATORS { Err(self.too_many_operators()) } else { Ok(()) }
    }

    fn too_many_operators(&self) -> Error {
        let message = format!(
            "an expression has more than {MAX_OPERATORS} operators. Use IN (..) or a join for long lists"
        );
        exceeded(message, self.place())
    }

    /// Returns how many joins have been counted.
    pub(super) fn join_count(&self) -> usize {
        self.size.joins
    }

    /// Counts a join, or another step that takes all before it as its input.
    pub(super) fn count_join(&mut self) -> Result<()> {
        self.size.joins += 1;
        if self.size.joins <= MAX_JOINS {
            return Ok(());
        }
        let message = format!(
            "a statement has more than {MAX_JOINS} joins, set operations and pipe operators. Split it up"
        );
        Err(exceeded(message, self.place()))
    }
}
