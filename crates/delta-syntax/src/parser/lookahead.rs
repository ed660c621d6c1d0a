//! Tells keywords from names, and queries from expressions, by the tokens that follow.

use super::Parser;
use crate::lexer::TokenKind;

pub(super) const SET_OPERATORS: [&str; 4] = ["UNION", "INTERSECT", "EXCEPT", "MINUS"];

/// With the set operators, the words that cannot be a table's alias without quotes.
const JOIN_WORDS: [&str; 12] = [
    "ANTI", "CROSS", "FULL", "INNER", "JOIN", "LATERAL", "LEFT", "NATURAL", "ON", "RIGHT", "SEMI",
    "USING",
];

/// The words that are operators after an operand, and may follow NOT.
pub(super) const PREDICATES: [&str; 6] = ["BETWEEN", "IN", "LIKE", "ILIKE", "RLIKE", "REGEXP"];

/// Other words that follow an operand far more often than they are one.
const AFTER_OPERANDS: [&str; 15] = [
    "AND", "AS", "ASC", "COLLATE", "DESC", "DIV", "ELSE", "END", "FROM", "HAVING", "IS", "OR",
    "THEN", "WHEN", "WHERE",
];

const BEFORE_BY: [&str; 5] = ["GROUP", "ORDER", "SORT", "CLUSTER", "DISTRIBUTE"];

impl Parser<'_> {
    /// Returns whether an item of a list ends before the token at `ahead`.
    pub(super) fn ends_item(&self, ahead: usize) -> bool {
        self.is_end(ahead)
            || self.is_any(ahead, &[",", ")", "|>"])
            || (self.is(ahead, "FROM") && self.starts_operand(ahead + 1))
    }

    fn is_by_clause(&self, ahead: usize) -> bool {
        self.is(ahead + 1, "BY") && self.is_any(ahead, &BEFORE_BY)
    }

    /// Returns whether the token at `ahead` starts an operand, rather than follows one.
    pub(super) fn starts_operand(&self, ahead: usize) -> bool {
        let Some(token) = self.peek(ahead) else { return false };
        match token.kind {
            TokenKind::Symbol => token.is_any(&["(", "-", "+", "~", "!", "?", ":", "{"]),
            _ if token.is_any(&["NOT"]) => !self.is_any(ahead + 1, &PREDICATES),
            _ => {
                !token.is_any(&PREDICATES)
                    && !token.is_any(&AFTER_OPERANDS)
                    && !token.is_any(&SET_OPERATORS)
                    && !self.is_by_clause(ahead)
            }
        }
    }

    /// Returns whether the token at `ahead` is a name, a string or a number that starts an operand.
    pub(super) fn starts_plain_operand(&self, ahead: usize) -> bool {
        !self.is_kind(ahead, TokenKind::Symbol) && self.starts_operand(ahead)
    }

    /// Returns whether the word at `ahead` starts a clause, rather than being an alias.
    pub(super) fn starts_clause(&self, ahead: usize) -> bool {
        let Some(word) = self.peek(ahead).filter(|token| token.is_word()) else { return false };
        let next = ahead + 1;
        match word.text.to_ascii_uppercase().as_str() {
            "FROM" if self.is(next, "FROM") => !self.starts_plain_operand(next + 1),
            "FROM" | "WHERE" | "HAVING" | "SELECT" => !self.is(next, ","),
            "UNION" | "INTERSECT" | "EXCEPT" | "MINUS" => !self.is_any(next, &[",", ")"]),
            "LIMIT" | "OFFSET" | "QUALIFY" | "FOR" | "INTO" => {
                let is_join = self.is_any(next, &JOIN_WORDS)
                    && (self.is(next, "ON") || !self.is(next + 1, "("));
                self.starts_operand(next) && !is_join
            }
            "WINDOW" => self.is(next + 1, "AS") || self.is(next, "IDENTIFIER"),
            "LATERAL" => self.is(next, "VIEW"),
            "PIVOT" | "TABLESAMPLE" => self.is(next, "("),
            "UNPIVOT" => self.is_any(next, &["(", "INCLUDE", "EXCLUDE"]),
            "WITH" => self.is_any(next, &["(", "ROLLUP", "CUBE"]),
            "INSERT" => self.is_any(next, &["INTO", "OVERWRITE"]),
            "GROUPING" => self.is(next, "SETS"),
            "FETCH" => self.is_any(next, &["FIRST", "NEXT"]),
            "TO" => self.is_kind(next, TokenKind::Text),
            _ => self.is_by_clause(ahead),
        }
    }

    /// Returns whether the token at `ahead` can be a table's alias without AS.
    pub(super) fn is_table_alias(&self, ahead: usize) -> bool {
        self.is_name(ahead) && !self.is_join_word(ahead) && !self.starts_clause(ahead)
    }

    pub(super) fn is_join_word(&self, ahead: usize) -> bool {
        self.is_any(ahead, &JOIN_WORDS) || self.is_any(ahead, &SET_OPERATORS)
    }

    /// Returns whether a keyword is next where an operand is missing, as in `SELECT FROM t`.
    pub(super) fn lacks_operand(&self) -> bool {
        self.is_by_clause(0)
            || (self.is_any(
                0,
                &["SELECT", "FROM", "WHERE", "HAVING", "WHEN", "THEN", "AND", "OR", "AS"],
            ) && self.starts_plain_operand(1))
    }

    /// Returns whether the token at `ahead` is a keyword that starts a query.
    fn is_query_keyword(&self, ahead: usize) -> bool {
        let next = ahead + 1;
        if self.is(ahead, "SELECT") {
            !self.is_any(next, &[",", ")", "."])
        } else if self.is(ahead, "VALUES") {
            self.starts_operand(next)
        } else {
            self.is_any(ahead, &["FROM", "WITH", "TABLE"])
                && (self.is(next, "(") || self.starts_plain_operand(next))
        }
    }

    /// Returns whether a query is next, where no expression or relation can be.
    pub(crate) fn starts_query(&self) -> bool {
        (0..).find(|ahead| !self.is(*ahead, "(")).is_some_and(|ahead| self.is_query_keyword(ahead))
    }

    /// Returns whether the token at `ahead` opens parentheses that hold one query and nothing else.
    /// Those of `((SELECT 1) UNION SELECT 2)` do, and those of `((SELECT 1) + 2)` do not.
    pub(super) fn holds_query(&self, ahead: usize) -> bool {
        if !self.is(ahead, "(") {
            return false;
        }
        let first = ahead + 1;
        if !self.holds_query(first) {
            return self.is_query_keyword(first);
        }
        let next = self.after(first);
        self.is_any(next, &[")", "|>"])
            || (self.starts_clause(next)
                && !self.is_any(next, &["PIVOT", "UNPIVOT", "TABLESAMPLE", "LATERAL"]))
    }

    /// Returns how far ahead each token inside of the parentheses at `ahead` is, apart from the
    /// tokens in further brackets.
    pub(super) fn inside(&self, ahead: usize) -> impl Iterator<Item = usize> {
        let close = self.after(ahead) - 1;
        std::iter::successors(Some(ahead + 1), |at| Some(self.after(*at)))
            .take_while(move |at| *at < close)
    }
}
