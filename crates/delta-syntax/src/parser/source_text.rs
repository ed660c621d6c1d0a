//! The text of the parts of a statement that are stored as SQL, such as view queries and
//! constraints.

use delta_error::Result;

use super::Parser;
use crate::ast::Expr;
use crate::lexer::{Token, TokenKind, tokens};
use crate::names::{in_backticks, quote_text};

impl Parser<'_> {
    /// Runs `rule` and returns its result with the text that it consumed. Double quotes in that text
    /// become single quotes or backticks, so its meaning does not depend on the setting for
    /// double-quoted identifiers, here or in Spark. IDENTIFIER becomes the name that it stands for.
    pub(crate) fn with_text<T>(
        &mut self,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, String)> {
        let first = self.at;
        let parsed = rule(self)?;
        Ok((parsed, self.requoted(first, false)))
    }

    /// Parses an expression over a table's columns and returns it as Spark SQL, the form in which
    /// the log stores expressions.
    pub(crate) fn stored_expr(&mut self) -> Result<String> {
        let known = self.quoted_texts.len();
        let first = self.at;
        self.expr()?;
        self.unchecked_texts.extend(self.quoted_texts.drain(known..));
        Ok(self.requoted(first, true))
    }

    /// Like [`Self::stored_expr`], for a condition that only this statement evaluates. It may have
    /// parameters, whose values take their place.
    pub(crate) fn predicate_text(&mut self) -> Result<String> {
        self.writes_out_markers = true;
        let text = self.stored_expr();
        self.writes_out_markers = false;
        text
    }

    /// Parses a constant and returns it as Spark SQL. No column is allowed here, so `"x"` is a string
    /// literal even if double quotes are set to mean identifiers.
    pub(crate) fn stored_constant(&mut self) -> Result<String> {
        Ok(self.constant()?.1)
    }

    /// Parses a constant like [`Self::stored_constant`], and returns its tree beside that text.
    pub(crate) fn constant(&mut self) -> Result<(Expr, String)> {
        if self.is_text(0) && !self.is_string(0) {
            let text = self.text()?;
            return Ok((Expr::text(&text), quote_text(&text)));
        }
        let first = self.at;
        // A NOT NULL that follows constrains the column, and is no part of its default.
        let value = self.value_expr()?;
        Ok((value, self.requoted(first, true)))
    }

    /// Returns the text from the token at the index `first` to the cursor, without double quotes. If
    /// `is_for_log`, it also loses its comments, and its strings escape quotes with a backslash,
    /// because Spark versions disagree on what a doubled quote means.
    fn requoted(&self, first: usize, is_for_log: bool) -> String {
        let mut text = String::new();
        let mut copied = self.tokens.get(first).map_or(self.end, |token| token.range.start);
        let mut index = first;
        while let Some(token) = self.tokens[..self.at].get(index) {
            let gap = &self.sql[copied..token.range.start];
            text += &if is_for_log { without_comments(gap) } else { gap.to_owned() };
            let replacement = self.replacements.get(&index);
            let next = replacement.map_or(index + 1, |(next, _)| *next);
            copied = self.tokens[next - 1].range.end;
            let written = if let Some((_, written)) = replacement {
                // A word or a number may follow the closing bracket without a space.
                let is_attached = self.sql[copied..].starts_with(char::is_alphanumeric);
                format!("{written}{}", if is_attached { " " } else { "" })
            } else if self.strings.contains(&index) || (is_for_log && token.kind == TokenKind::Text)
            {
                quote_text(&self.string_value(token))
            } else if token.is_double_quoted() {
                in_backticks(&self.name_at(index))
            } else {
                token.text.to_owned()
            };
            if would_merge(&text, &written, token) {
                text.push(' ');
            }
            text += &written;
            index = next;
        }
        text
    }
}

/// Returns whether `written`, which stands for `token`, would form one token with the end of `text`.
fn would_merge(text: &str, written: &str, token: &Token) -> bool {
    let has_new_quote = written.starts_with('\'') && !token.text.starts_with('\'');
    ['\'', '`'].into_iter().any(|quote| text.ends_with(quote) && written.starts_with(quote))
        || (has_new_quote && text.ends_with(char::is_alphanumeric))
}

fn without_comments(text: &str) -> String {
    let mut kept = String::new();
    let mut copied = 0;
    for comment in tokens(text).filter(|token| token.kind == TokenKind::Comment) {
        kept.extend([&text[copied..comment.range.start], " "]);
        copied = comment.range.end;
    }
    kept + &text[copied..]
}
