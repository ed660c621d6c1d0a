//! SELECT, with its hints and its list.

use delta_error::{Error, Result};

use super::Parser;
use crate::ast::{
    Body, ExprKind, Hint, Organization, Query, Relation, Select, SelectItem, SetKind, SetOperator,
};
use crate::lexer::{TokenKind, tokens};

impl Parser<'_> {
    /// Parses a query that starts with SELECT, up to ORDER BY.
    pub(super) fn select(&mut self) -> Result<Select> {
        let select = self.select_clause()?;
        if self.is(0, "INTO") {
            return Err(self.unsupported("SELECT INTO").with_advice("Use CREATE TABLE AS"));
        }
        let from = self.clause("FROM", Self::relations)?;
        self.after_from(Select { from, ..select })
    }

    /// Parses a query that starts with FROM. Each SELECT after it reads that FROM and has its own
    /// ORDER BY and LIMIT, and the result is their UNION ALL.
    pub(super) fn query_with_from_first(&mut self) -> Result<Body> {
        let start = self.start();
        self.expect("FROM")?;
        let before = self.join_count();
        let from = self.relations()?;
        if self.is(0, "INSERT") {
            let advice = "Write INSERT INTO t SELECT .. FROM .., once for each table";
            return Err(self.unsupported("INSERT after FROM").with_advice(advice));
        }
        if !self.is(0, "SELECT") {
            return Ok(Body::Select(Box::new(self.after_from(Select::all_of(from))?)));
        }
        let joins = self.join_count() - before;
        let mut body = self.select_from(from.clone(), start)?;
        while self.is(0, "SELECT") {
            // Counting the joins of each copy of FROM keeps nested copies from multiplying.
            (0..=joins).try_for_each(|_| self.count_join())?;
            let span = self.since(start);
            let next = self.select_from(from.clone(), start)?;
            let union = SetOperator { kind: SetKind::Union, is_all: true, is_by_name: false, span };
            body = Body::SetOperation(Box::new(body), union, Box::new(next));
        }
        Ok(body)
    }

    /// Parses a SELECT whose FROM clause came before it, at the byte offset `start`.
    fn select_from(&mut self, from: Relation, start: usize) -> Result<Body> {
        let select = Select { from: Some(from), ..self.select_clause()? };
        let body = Body::Select(Box::new(self.after_from(select)?));
        // In an old view, ORDER BY and LIMIT apply to a whole union.
        let organization =
            if self.is_old_view { Organization::default() } else { self.organization()? };
        if organization == Organization::default() {
            return Ok(body);
        }
        Ok(Body::Nested(Box::new(Query {
            with: None,
            body,
            organization,
            span: self.since(start),
        })))
    }

    /// Parses the clauses of `select` from LATERAL VIEW up to ORDER BY.
    fn after_from(&mut self, mut select: Select) -> Result<Select> {
        while self.is_at("LATERAL VIEW") {
            select.from = Some(self.lateral_view(select.from)?);
        }
        select.filter = self.clause("WHERE", Self::expr)?;
        select.group_by = self.clause("GROUP BY", Self::group_by)?.unwrap_or_default();
        select.having = self.clause("HAVING", Self::expr)?;
        select.windows = self.named_windows()?;
        select.qualify = self.clause("QUALIFY", Self::expr)?;
        if select.windows.is_empty() {
            select.windows = self.named_windows()?;
        }
        Ok(select)
    }

    /// Parses SELECT and its list.
    pub(super) fn select_clause(&mut self) -> Result<Select> {
        self.expect("SELECT")?;
        let mut select = Select { hints: self.hints(), ..Select::default() };
        if self.is(2, "(") && self.accept("DISTINCT ON") {
            select.distinct_on = self.bracketed(Self::expr)?;
        } else {
            select.is_distinct = self.is_distinct();
        }
        if self.is(0, "TOP") && self.is_kind(1, TokenKind::Number) {
            return Err(self.unsupported("TOP").with_advice("Use LIMIT"));
        }
        select.items = vec![self.select_item()?];
        while self.accept(",") && !self.is_after_select_list() {
            select.items.push(self.select_item()?);
        }
        Ok(select)
    }

    /// Returns whether the comma before the cursor is a trailing one, which is an extension.
    fn is_after_select_list(&self) -> bool {
        self.is_end(0)
            || self.is_any(0, &[")", "|>"])
            || (self.starts_clause(0) && (self.is(1, "(") || self.starts_plain_operand(1)))
    }

    pub(super) fn select_item(&mut self) -> Result<SelectItem> {
        let expr = self.expr()?;
        let is_star = matches!(expr.kind, ExprKind::Star(_));
        let aliases = if self.is_at("AS (") || (self.is(0, "(") && self.is_name(1)) {
            self.accept("AS");
            self.bracketed(Self::ident)?
        } else if is_star && !self.is(0, "AS") {
            Vec::new()
        } else {
            self.column_alias()?.into_iter().collect()
        };
        match aliases.first() {
            Some(alias) if is_star => {
                Err(Error::syntax("`*` cannot have an alias").at(alias.span.place()))
            }
            _ => Ok(SelectItem { expr, aliases }),
        }
    }

    /// Parses the hints in the comments before the next token. No hint changes a result, so one
    /// that is malformed stays a comment.
    fn hints(&self) -> Vec<Hint> {
        let comments = tokens(&self.sql[self.end..self.start()]);
        let hints = comments.filter(|comment| !self.is_in_hint && comment.text.starts_with("/*+"));
        let parsed = hints.filter_map(|hint| {
            let inside =
                self.end + hint.range.start + "/*+".len()..self.end + hint.range.end - "*/".len();
            Parser::of_range(self.sql, inside, self.quotes).and_then(Parser::hint_list).ok()
        });
        parsed.flatten().collect()
    }

    fn hint_list(mut self) -> Result<Vec<Hint>> {
        self.is_in_hint = true;
        let mut hints = Vec::new();
        while self.peek(0).is_some() {
            let name = self.ident()?;
            let arguments = if self.is(0, "(") { self.bracketed(Self::expr)? } else { Vec::new() };
            hints.push(Hint { name, arguments });
            self.accept(",");
        }
        Ok(if self.embedded.is_empty() { hints } else { Vec::new() })
    }
}
