//! `IDENTIFIER(..)`, which turns a string into a name, and the values that a statement's text needs
//! before it can be parsed.

use delta_error::{Error, ErrorClass, Result};

use super::Parser;
use super::constant_text::constant_text;
use super::names::Part;
use crate::ast::{Expr, ExprKind, Parameter};
use crate::lexer::TokenKind;
use crate::names::{in_backticks, quote_text};
use crate::quotes::Quotes;

/// Computes constants for the parser, from a session's variables and a statement's parameters.
pub trait Constants {
    /// Returns the value of `expr`.
    ///
    /// # Errors
    /// If it is invalid, or is not a constant string.
    fn text(&self, expr: &Expr) -> Result<String>;

    /// Returns the value of `expr` as a literal in Spark SQL.
    ///
    /// # Errors
    /// If it is invalid or no constant, or if its type has no literals.
    fn literal(&self, expr: &Expr) -> Result<String>;
}

/// The parameter markers of a statement.
#[derive(Debug, Clone, Default)]
pub struct Markers {
    /// The number of `?` markers.
    pub positional: usize,
    /// The name of each `:name` marker.
    pub named: Vec<String>,
}

impl Parser<'_> {
    /// Parses `IDENTIFIER(text)` if it is next. If `may_have_columns`, a list of columns can follow
    /// the name here, so that `identifier(a)` may be an alias.
    pub(super) fn identifier_clause(
        &mut self,
        may_have_columns: bool,
    ) -> Result<Option<Vec<Part>>> {
        if !self.is_at("IDENTIFIER (") || self.is_before_columns(may_have_columns) {
            return Ok(None);
        }
        if (self.is_kind(2, TokenKind::Number) && self.is(3, ")")) || self.holds_query(2) {
            let message = "IDENTIFIER takes a constant string";
            return Err(Error::new(ErrorClass::NotAConstantString, message).at(self.place()));
        }
        let start = self.start();
        let first = self.at;
        let follows_dot = self.previous().is_some_and(|token| token.text == ".");
        self.skip(1);
        let quoted = self.quoted_texts.len();
        let argument = self.parenthesized(Self::identifier_argument)?;
        self.quoted_texts.truncate(quoted);
        let text = match self.constants {
            Some(constants) => constants.text(&argument)?,
            None => constant_text(&argument)?,
        };
        let span = self.since(start);
        let mut parts =
            Parser::parse_all(&text, Quotes::StoredNames, Parser::parts).map_err(|_| {
                Error::syntax(format!("`{text}` is not a name. Put backticks around it"))
                    .at(span.place())
            })?;
        let mut written = Vec::new();
        for (position, part) in parts.iter_mut().enumerate() {
            part.ident.span = span;
            // A word after a dot is no keyword, and backticks would make a path of `delta.t`.
            let is_bare = (follows_dot || position > 0)
                && matches!(part.kind, TokenKind::Name | TokenKind::Keyword);
            let name = &part.ident.value;
            written.push(if is_bare { name.clone() } else { in_backticks(name) });
        }
        self.replacements.insert(first, (self.at, written.join(".")));
        Ok(Some(parts))
    }

    /// Parses an expression, or a marker with strings after it, which are joined to its value.
    fn identifier_argument(&mut self) -> Result<Expr> {
        let is_joined =
            (self.is(0, "?") && self.is_string(1)) || (self.is(0, ":") && self.is_string(2));
        if is_joined { Ok(Expr::text(&self.joined_text()?)) } else { self.expr() }
    }

    /// Returns whether the word `identifier` at the cursor is itself a name, whose columns follow.
    fn is_before_columns(&self, may_have_columns: bool) -> bool {
        if self.is_string(2)
            || self.is(2, "CASE")
            || !self.inside(1).all(|at| self.is_name(at) || self.is(at, ","))
        {
            return false;
        }
        let Some(constants) = self.constants.filter(|_| self.is(3, ")")) else { return true };
        let is_unknown = |error: Error| error.class() == ErrorClass::UnresolvedColumn;
        may_have_columns
            && constants.text(&Expr::column(&self.name_at(self.at + 2))).is_err_and(is_unknown)
    }

    /// Parses `?` or `:name`, if one is next.
    pub(super) fn marker(&mut self) -> Result<Option<Expr>> {
        let start = self.start();
        let first = self.at;
        let parameter = if self.accept("?") {
            self.markers.positional += 1;
            Parameter::Positional(self.markers.positional - 1)
        } else if self.is_name(1) && !self.is(2, "(") && self.accept(":") {
            let name = self.name()?;
            self.markers.named.push(name.clone());
            Parameter::Named(name)
        } else {
            return Ok(None);
        };
        let marker = self.node(ExprKind::Parameter(parameter), start);
        if let Some(constants) = self.constants.filter(|_| self.writes_out_markers) {
            let literal = format!("({})", constants.literal(&marker)?);
            self.replacements.insert(first, (self.at, literal));
        }
        Ok(Some(marker))
    }

    /// Parses a marker in a place that takes only a string, if one is next, and returns its value.
    pub(super) fn marked_text(&mut self) -> Result<Option<String>> {
        let first = self.at;
        let Some(constants) = self.constants else { return Ok(None) };
        let Some(marker) = self.marker()? else { return Ok(None) };
        let text = constants.text(&marker)?;
        self.replacements.insert(first, (self.at, quote_text(&text)));
        Ok(Some(text))
    }
}
