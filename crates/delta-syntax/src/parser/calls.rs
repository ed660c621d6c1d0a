//! Calls of functions, including those with keywords among their arguments.

use delta_error::{Error, ErrorClass, Result, suggestion};

use super::Parser;
use crate::ast::{Argument, Call, Expr, ExprKind, Ident, Literal, NumberKind};

const DATETIME_UNITS: [&str; 11] = [
    "YEAR",
    "QUARTER",
    "MONTH",
    "WEEK",
    "DAY",
    "DAYOFYEAR",
    "HOUR",
    "MINUTE",
    "SECOND",
    "MILLISECOND",
    "MICROSECOND",
];

const NULL_TREATMENTS: [(&str, bool); 2] = [("IGNORE NULLS", true), ("RESPECT NULLS", false)];

const TRIMMED_SIDES: [&str; 3] = ["BOTH", "LEADING", "TRAILING"];

pub(super) fn call_of(name: Ident, arguments: impl IntoIterator<Item = Expr>) -> ExprKind {
    ExprKind::Call(Box::new(Call::new(name, arguments)))
}

/// Parses what is between the parentheses of a special form, given the function's name.
type Form<'a> = fn(&mut Parser<'a>, Ident) -> Result<ExprKind>;

impl<'a> Parser<'a> {
    /// Parses what follows the name of a function.
    pub(super) fn call(&mut self, name: Ident) -> Result<ExprKind> {
        let mut call = Call::new(name, []);
        self.expect("(")?;
        if !self.is(0, ")") {
            call.is_distinct = self.is_distinct();
            call.arguments = self.list(Self::argument)?;
            call.ignores_nulls = self.choose(&NULL_TREATMENTS);
            call.order_by = self.list_after("ORDER BY", Self::sort_key)?;
            self.null_treatment(&mut call);
        }
        self.expect(")")?;
        if self.accept("WITHIN GROUP") {
            self.expect("( ORDER BY")?;
            call.within_group = self.list(Self::sort_key)?;
            self.expect(")")?;
        }
        self.null_treatment(&mut call);
        if self.accept("FILTER (") {
            self.expect("WHERE")?;
            call.filter = Some(self.expr()?);
            self.expect(")")?;
        }
        self.null_treatment(&mut call);
        if !self.ends_item(1) {
            call.over = self.clause("OVER", Self::window)?;
        }
        Ok(ExprKind::Call(Box::new(call)))
    }

    fn null_treatment(&mut self, call: &mut Call) {
        call.ignores_nulls = call.ignores_nulls.or_else(|| self.choose(&NULL_TREATMENTS));
    }

    /// Consumes DISTINCT or ALL before a list, unless it is a column. Returns whether it was
    /// DISTINCT.
    pub(super) fn is_distinct(&mut self) -> bool {
        if self.is(0, "ALL") && (self.starts_operand(1) || self.is(1, "*")) {
            self.skip(1);
            return false;
        }
        !self.is_any(1, &[",", ")", "."]) && self.accept("DISTINCT")
    }

    /// Parses the arguments of a table function, with their parentheses.
    pub(super) fn arguments(&mut self) -> Result<Vec<Argument>> {
        self.expect("(")?;
        self.list_until(")", Self::argument)
    }

    fn argument(&mut self) -> Result<Argument> {
        let name = self.is(1, "=>").then(|| self.ident()).transpose()?;
        self.skip(usize::from(name.is_some()));
        if self.is(0, "TABLE") && self.starts_query() {
            return Err(self.unsupported("a table as the argument of a function"));
        }
        Ok(Argument { name, value: self.expr()? })
    }

    /// Parses a call that has a grammar of its own, if the word and the `(` at the cursor start one.
    pub(super) fn special_call(&mut self) -> Result<Option<ExprKind>> {
        let count = |word| self.inside(1).filter(|at| self.is(*at, word)).count();
        let has = |words: &[&str]| {
            self.inside(1)
                .skip(1)
                .any(|at| self.is_any(at, words) && !self.is_any(at - 1, &[",", ".", "DISTINCT"]))
        };
        let has_unit =
            || (self.is_name(2) || self.is_text(2)) && self.is(3, ",") && count(",") >= 2;
        let (name, form): (&str, Form<'a>) = match self.upper().as_str() {
            "EXISTS" if self.holds_query(1) => {
                self.skip(1);
                return Ok(Some(ExprKind::Exists(self.subquery()?)));
            }
            "CAST" => ("cast", Self::cast),
            "TRY_CAST" | "SAFE_CAST" => ("try_cast", Self::cast),
            "STRUCT" => ("struct", Self::struct_items),
            "EXTRACT" if self.is(3, "FROM") || has(&["FROM"]) => ("extract", Self::extract),
            "POSITION" if has(&["IN"]) && count(",") == 0 => ("locate", Self::position),
            "SUBSTRING" | "SUBSTR" if has(&["FROM", "FOR"]) => ("substring", Self::substring),
            "OVERLAY" if has(&["PLACING"]) => ("overlay", Self::overlay),
            "TRIM"
                if has(&["FROM"])
                    || ((self.is(2, "FROM") || self.is_any(2, &TRIMMED_SIDES))
                        && self.starts_operand(3)) =>
            {
                ("trim", Self::trim)
            }
            "TIMESTAMPADD" => ("timestampadd", Self::with_unit),
            "TIMESTAMPDIFF" | "TIMEDIFF" => ("timestampdiff", Self::with_unit),
            // Where other dialects quote the unit, they count the boundaries that are crossed.
            "DATEADD" | "DATE_ADD" | "DATEDIFF" | "DATE_DIFF" if has_unit() && self.is_text(2) => {
                let message = "write the unit without quotes, as in datediff(DAY, start, end)";
                return Err(Error::new(ErrorClass::InvalidParameterValue, message).at(self.place()));
            }
            "DATEADD" | "DATE_ADD" if has_unit() => ("timestampadd", Self::with_unit),
            "DATEDIFF" | "DATE_DIFF" if has_unit() => ("timestampdiff", Self::with_unit),
            _ => return Ok(None),
        };
        let name = Ident { value: name.to_owned(), span: self.ident()?.span };
        self.parenthesized(|parser| form(parser, name)).map(Some)
    }

    fn cast(&mut self, name: Ident) -> Result<ExprKind> {
        let value = Box::new(self.expr()?);
        self.expect("AS")?;
        let build = if name.is("cast") { ExprKind::Cast } else { ExprKind::TryCast };
        Ok(build(value, self.data_type()?))
    }

    fn struct_items(&mut self, _: Ident) -> Result<ExprKind> {
        Ok(ExprKind::Struct(if self.is(0, ")") { Vec::new() } else { self.list(Self::item)? }))
    }

    fn extract(&mut self, _: Ident) -> Result<ExprKind> {
        let field = self.ident()?;
        self.expect("FROM")?;
        Ok(ExprKind::Extract(field, Box::new(self.expr()?)))
    }

    fn position(&mut self, name: Ident) -> Result<ExprKind> {
        let part = self.before_in()?;
        self.expect("IN")?;
        Ok(call_of(name, [part, self.expr()?]))
    }

    fn substring(&mut self, name: Ident) -> Result<ExprKind> {
        let text = self.expr()?;
        let first = match self.accept_any(&["FROM", ","]) {
            Some(_) => self.expr()?,
            None => ExprKind::Literal(Literal::Number("1".to_owned(), NumberKind::Whole)).into(),
        };
        let length = self.accept_any(&["FOR", ","]).map(|_| self.expr()).transpose()?;
        Ok(call_of(name, [text, first].into_iter().chain(length)))
    }

    fn overlay(&mut self, name: Ident) -> Result<ExprKind> {
        let text = self.expr()?;
        self.expect("PLACING")?;
        let replacement = self.expr()?;
        self.expect("FROM")?;
        let first = self.expr()?;
        let length = self.clause("FOR", Self::expr)?;
        Ok(call_of(name, [text, replacement, first].into_iter().chain(length)))
    }

    fn trim(&mut self, name: Ident) -> Result<ExprKind> {
        let side = self.accept_any(&TRIMMED_SIDES);
        let has_from = self.accept("FROM");
        let mut arguments = vec![self.expr()?];
        if !has_from {
            arguments.extend(self.clause("FROM", Self::expr)?);
        }
        let function = match side {
            Some("LEADING") => "ltrim",
            Some("TRAILING") => "rtrim",
            _ => "trim",
        };
        Ok(call_of(Ident { value: function.to_owned(), span: name.span }, arguments))
    }

    /// Parses `UNIT, a, b`, and makes the unit a string.
    fn with_unit(&mut self, name: Ident) -> Result<ExprKind> {
        let Ident { value, span } = self.ident()?;
        if !DATETIME_UNITS.contains(&value.to_ascii_uppercase().as_str()) {
            let advice = Some(suggestion(&value, DATETIME_UNITS)).filter(|own| !own.is_empty());
            let advice =
                advice.unwrap_or_else(|| format!(". Use one of {}", DATETIME_UNITS.join(", ")));
            let message = format!("`{value}` is not a unit{advice}");
            return Err(Error::new(ErrorClass::InvalidParameterValue, message).at(span.place()));
        }
        self.expect(",")?;
        let unit = Expr { kind: ExprKind::Literal(Literal::Text(value)), span };
        Ok(call_of(name, [unit].into_iter().chain(self.list(Self::expr)?)))
    }
}
