//! `FROM t WHERE ..` without a select list, which sqlparser ends after the table.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::tokens::is_word;

/// Statements in which FROM does not start a query.
const OTHER_USES: [&str; 6] = ["DELETE", "ERASE", "SHOW", "COPY", "UPDATE", "MERGE"];

/// What is known of the text between a pair of brackets.
#[derive(Default)]
struct Level {
    may_be_query: bool,
    has_select: bool,
    /// The position of a FROM that no SELECT has come before.
    from: Option<usize>,
}

impl Level {
    fn end_query(&mut self) -> Option<usize> {
        let has_select = std::mem::take(&mut self.has_select);
        self.from.take().filter(|_| !has_select)
    }
}

/// Puts `SELECT *` before each query that has only a FROM.
pub(crate) fn add_select_lists(tokens: &mut Vec<TokenWithSpan>) {
    let is = |at: usize, words: &[&str]| {
        tokens.get(at).is_some_and(|token| words.iter().any(|word| is_word(&token.token, word)))
    };
    let (mut level, mut outer, mut places) =
        (Level { may_be_query: true, ..Level::default() }, Vec::new(), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let before = at.wrapping_sub(1);
        match token.token {
            Token::LParen => {
                let may_be_query =
                    is(at + 1, &["FROM", "WITH", "EXPLAIN", "SUMMARIZE", "DESCRIBE"])
                        && !is(before, &["TRIM"]);
                outer.push(std::mem::replace(
                    &mut level,
                    Level { may_be_query, ..Level::default() },
                ));
            }
            Token::RParen => {
                places.extend(level.end_query());
                level = outer.pop().unwrap_or_default();
            }
            _ if is(at, &["SELECT"]) => level.has_select = true,
            // As in `* EXCEPT (a)`.
            _ if tokens.get(before).is_some_and(|token| token.token == Token::Mul) => {}
            _ if is(at, &["UNION", "INTERSECT", "EXCEPT"]) => {
                places.extend(level.end_query());
                level.may_be_query = true;
            }
            _ if is(at, &["FROM"]) => {
                let is_operator =
                    is(before, &["DISTINCT"]) && is(at.wrapping_sub(2), &["IS", "NOT"]);
                if level.may_be_query && !is_operator {
                    level.from.get_or_insert(at);
                }
            }
            _ if is(at, &OTHER_USES) && level.from.is_none() => level.may_be_query = false,
            _ => {}
        }
    }
    places.extend(level.end_query());
    places.sort_unstable();
    for at in places.into_iter().rev() {
        let span = tokens[at].span;
        tokens.splice(
            at..at,
            [Token::make_keyword("SELECT"), Token::Mul]
                .map(|token| TokenWithSpan::new(token, span)),
        );
    }
}
