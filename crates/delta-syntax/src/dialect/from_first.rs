//! Supports queries without a select list, such as `FROM t WHERE ..`. sqlparser alone would stop
//! parsing after the table.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::tokens::is_word;

/// Statements in which FROM does not start a query.
const OTHER_USES: [&str; 6] = ["DELETE", "ERASE", "SHOW", "COPY", "UPDATE", "MERGE"];

/// The state of the scan at one nesting level of parentheses.
#[derive(Default)]
struct Level {
    may_be_query: bool,
    has_select: bool,
    /// The token index of the query's first FROM.
    from: Option<usize>,
}

impl Level {
    /// Ends the current query. Returns the token index of its FROM if the query had no SELECT.
    fn end_query(&mut self) -> Option<usize> {
        let has_select = std::mem::take(&mut self.has_select);
        self.from.take().filter(|_| !has_select)
    }
}

/// Inserts `SELECT *` before each query that has a FROM but no SELECT.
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
            // The EXCEPT in `* EXCEPT (a)` is not a set operation.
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
