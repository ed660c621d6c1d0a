//! The operands of operators: names, constants, CASE, and whatever is in brackets.

use delta_error::Result;

use super::Parser;
use super::calls::call_of;
use crate::ast::{Case, DataType, Expr, ExprKind, Ident, Literal, Star};
use crate::lexer::TokenKind;

const CONSTANTS: [(&str, Literal); 3] =
    [("NULL", Literal::Null), ("TRUE", Literal::Boolean(true)), ("FALSE", Literal::Boolean(false))];

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Result<Expr> {
        let start = self.start();
        let kind = if self.is_string(0) {
            self.string()?
        } else if self.is_kind(0, TokenKind::Number) || self.is(0, "-") {
            ExprKind::Literal(self.number()?)
        } else if self.is_name(0) {
            self.after_word()?
        } else if self.is(0, "(") {
            return self.in_parentheses();
        } else {
            self.after_symbol()?
        };
        Ok(self.node(kind, start))
    }

    fn after_symbol(&mut self) -> Result<ExprKind> {
        if self.is(0, "*") {
            self.star(Vec::new())
        } else if let Some(marker) = self.marker()? {
            Ok(marker.kind)
        } else if self.is(0, "[") {
            self.array()
        } else if self.is(0, "{") && self.is_any(1, &["d", "t", "ts", "fn"]) && !self.is(2, ":") {
            self.odbc_escape()
        } else if self.is(0, "{") {
            self.dictionary()
        } else {
            Err(self.expected(&["an expression"]))
        }
    }

    fn after_word(&mut self) -> Result<ExprKind> {
        if self.is(1, "->") {
            let parameter = self.ident()?;
            return self.lambda(vec![parameter]);
        }
        if !self.is(1, ".")
            && let Some(constant) = self.choose(&CONSTANTS)
        {
            return Ok(ExprKind::Literal(constant));
        }
        if let Some(operand) = self.old_operand()? {
            return Ok(operand);
        }
        if self.is(0, "CASE") && (self.is_any(1, &["WHEN", "["]) || self.starts_operand(1)) {
            return self.case();
        }
        if self.is(0, "INTERVAL")
            && let Some(interval) = self.interval()?
        {
            return Ok(ExprKind::Literal(interval));
        }
        if let Some(literal) = self.typed_literal()? {
            return Ok(literal);
        }
        // With one element, `array[0]` may be a subscript of a column, which the parser cannot know.
        if self.is_at("ARRAY [") && (self.is(2, "]") || self.inside(1).any(|at| self.is(at, ","))) {
            self.skip(1);
            return self.array();
        }
        if self.is(1, "(")
            && let Some(special) = self.special_call()?
        {
            return Ok(special);
        }
        if self.lacks_operand() {
            return Err(self.expected(&["an expression"]));
        }
        let start = self.start();
        let parts = self.idents()?;
        if self.accept(".") {
            self.star(parts)
        } else if self.is(0, "(") {
            let parts: Vec<_> = parts.into_iter().map(|part| part.value).collect();
            self.call(Ident { value: parts.join("."), span: self.since(start) })
        } else {
            Ok(ExprKind::Name(parts))
        }
    }

    fn in_parentheses(&mut self) -> Result<Expr> {
        let start = self.start();
        let kind = if self.is(self.after(0), "->") {
            let parameters = self.bracketed(Self::ident)?;
            self.lambda(parameters)?
        } else if self.holds_query(0) {
            ExprKind::Subquery(self.subquery()?)
        } else if self.inside(0).any(|at| self.is(at, ",")) {
            let mut items = self.bracketed(Self::item)?;
            // The comma may have been that of a type, as in `(m::MAP<INT, INT>)`.
            if items.len() == 1
                && let Some(only) = items.pop()
            {
                return Ok(only.expr);
            }
            ExprKind::Row(items)
        } else {
            return self.parenthesized(Self::expr);
        };
        Ok(self.node(kind, start))
    }

    fn lambda(&mut self, parameters: Vec<Ident>) -> Result<ExprKind> {
        self.expect("->")?;
        let body = self.expr()?;
        self.count_operator()?;
        Ok(ExprKind::Lambda(parameters, Box::new(body)))
    }

    fn case(&mut self) -> Result<ExprKind> {
        self.skip(1);
        let operand = (!self.is(0, "WHEN")).then(|| self.expr()).transpose()?;
        let mut branches = Vec::new();
        while branches.is_empty() || self.is(0, "WHEN") {
            self.expect("WHEN")?;
            let condition = self.expr()?;
            self.expect("THEN")?;
            branches.push((condition, self.expr()?));
        }
        let otherwise = self.clause("ELSE", Self::expr)?;
        self.expect("END")?;
        self.count_operator()?;
        Ok(ExprKind::Case(Box::new(Case { operand, branches, otherwise })))
    }

    fn star(&mut self, qualifier: Vec<Ident>) -> Result<ExprKind> {
        self.expect("*")?;
        let mut star = Star { qualifier, ..Star::default() };
        let has_list = self.is(1, "(") && !self.holds_query(1);
        if has_list && self.accept_any(&["EXCEPT", "EXCLUDE"]).is_some() {
            star.except = self.bracketed(Self::idents)?;
        } else if self.accept("EXCLUDE") || self.accept_old_except() {
            star.except = vec![self.idents()?];
        }
        if self.accept("REPLACE") {
            star.replace = self.bracketed(|parser| {
                let value = parser.expr()?;
                parser.accept("AS");
                Ok((value, parser.ident()?))
            })?;
        }
        Ok(ExprKind::Star(Box::new(star)))
    }

    /// Consumes a bracket, and returns it as the name of the function that it stands for.
    fn bracket_as(&mut self, function: &str) -> Ident {
        let start = self.start();
        self.skip(1);
        Ident { value: function.to_owned(), span: self.since(start) }
    }

    /// Parses the extension `[1, 2]`.
    fn array(&mut self) -> Result<ExprKind> {
        let name = self.bracket_as("array");
        Ok(call_of(name, self.list_until("]", Self::expr)?))
    }

    /// Parses the extensions `{d '..'}`, `{t '..'}`, `{ts '..'}` and `{fn call(..)}`.
    fn odbc_escape(&mut self) -> Result<ExprKind> {
        self.skip(1);
        let kind = match self.expect_any(&["d", "t", "ts", "fn"])? {
            "d" => ExprKind::Literal(Literal::Typed(DataType::Date, self.text()?)),
            "t" => ExprKind::Literal(Literal::Typed(DataType::Time(6), self.text()?)),
            "ts" => ExprKind::Literal(Literal::Typed(DataType::Timestamp, self.text()?)),
            _ => self.expr()?.kind,
        };
        self.expect("}").map(|()| kind)
    }

    /// Parses the extension `{'a': 1}`.
    fn dictionary(&mut self) -> Result<ExprKind> {
        let name = self.bracket_as("named_struct");
        let fields = self.list_until("}", |parser| {
            let Ident { value, span } = parser.ident()?;
            parser.expect(":")?;
            Ok([Expr { kind: ExprKind::Literal(Literal::Text(value)), span }, parser.expr()?])
        })?;
        Ok(call_of(name, fields.into_iter().flatten()))
    }
}
