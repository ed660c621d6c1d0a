//! Operators and predicates, by precedence climbing.

use delta_error::{ErrorClass, Result};

use super::Parser;
use super::calls::call_of;
use super::lookahead::PREDICATES;
use crate::ast::{
    BinaryOperator, DataType, Expr, ExprKind, Ident, Item, Like, LikeOperator, Literal, PathStep,
    Quantifier, Test, UnaryOperator,
};
use crate::lexer::TokenKind;

/// How tightly an operator binds, from the loosest on. All operators associate to the left.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    /// That of IS in an old view.
    Test,
    Predicate,
    Comparison,
    BitwiseOr,
    BitwiseXor,
    BitwiseAnd,
    Shift,
    Sum,
    Product,
    TimeZone,
    Sign,
    Postfix,
}

/// What can follow an operand.
#[derive(Clone, Copy)]
enum Continuation {
    Binary(BinaryOperator),
    Predicate,
    /// `~`, `!~`, `~*` or `!~*`, or `~~` and the like for LIKE. An extension.
    Regex,
    /// `[NOT] SIMILAR TO`, which means RLIKE. An extension.
    Similar,
    /// `@>` or `<@`, between arrays. An extension.
    Containment,
    /// `AT TIME ZONE`. An extension.
    TimeZone,
    Postfix,
}

const QUANTIFIERS: [(&str, Quantifier); 3] =
    [("ANY", Quantifier::Any), ("SOME", Quantifier::Any), ("ALL", Quantifier::All)];

fn binary_operator(text: &str) -> Option<(BinaryOperator, Precedence)> {
    Some(match text {
        "OR" => (BinaryOperator::Or, Precedence::Or),
        "AND" => (BinaryOperator::And, Precedence::And),
        "=" | "==" => (BinaryOperator::Equal, Precedence::Comparison),
        "<>" | "!=" => (BinaryOperator::NotEqual, Precedence::Comparison),
        "<=>" => (BinaryOperator::NullSafeEqual, Precedence::Comparison),
        "<" => (BinaryOperator::Less, Precedence::Comparison),
        "<=" | "!>" => (BinaryOperator::LessOrEqual, Precedence::Comparison),
        ">" => (BinaryOperator::Greater, Precedence::Comparison),
        ">=" | "!<" => (BinaryOperator::GreaterOrEqual, Precedence::Comparison),
        "|" => (BinaryOperator::BitwiseOr, Precedence::BitwiseOr),
        "^" => (BinaryOperator::BitwiseXor, Precedence::BitwiseXor),
        // XOR is an extension.
        "XOR" => (BinaryOperator::BitwiseXor, Precedence::Shift),
        "&" => (BinaryOperator::BitwiseAnd, Precedence::BitwiseAnd),
        "<<" => (BinaryOperator::ShiftLeft, Precedence::Shift),
        ">>" => (BinaryOperator::ShiftRight, Precedence::Shift),
        ">>>" => (BinaryOperator::ShiftRightUnsigned, Precedence::Shift),
        "+" => (BinaryOperator::Plus, Precedence::Sum),
        "-" => (BinaryOperator::Minus, Precedence::Sum),
        "||" => (BinaryOperator::Concat, Precedence::Sum),
        "*" => (BinaryOperator::Multiply, Precedence::Product),
        "/" => (BinaryOperator::Divide, Precedence::Product),
        "%" => (BinaryOperator::Remainder, Precedence::Product),
        "DIV" => (BinaryOperator::IntegerDivide, Precedence::Product),
        _ => return None,
    })
}

impl Parser<'_> {
    pub(crate) fn expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Lowest)
    }

    /// Parses an expression that ends before any predicate, AND and OR.
    pub(super) fn value_expr(&mut self) -> Result<Expr> {
        self.expr_above(Precedence::Predicate)
    }

    /// Parses an expression that ends before IN.
    pub(super) fn before_in(&mut self) -> Result<Expr> {
        if self.is_old_view { self.expr_above(Precedence::Comparison) } else { self.value_expr() }
    }

    /// Parses an expression with an optional alias.
    pub(crate) fn item(&mut self) -> Result<Item> {
        Ok(Item { expr: self.expr()?, alias: self.column_alias()? })
    }

    /// Makes the expression whose text goes from the byte offset `start` to the cursor.
    pub(super) fn node(&self, kind: ExprKind, start: usize) -> Expr {
        Expr { kind, span: self.since(start) }
    }

    /// Parses an expression whose operators all bind more tightly than `floor`.
    #[recursive::recursive]
    fn expr_above(&mut self, floor: Precedence) -> Result<Expr> {
        self.measured(|parser| {
            let start = parser.start();
            let mut left = parser.prefixed(floor)?;
            while let Some((next, precedence)) = parser.continuation()
                && precedence > floor
            {
                let kind = match next {
                    Continuation::Binary(operator) => {
                        parser.binary_operation(left, operator, precedence)
                    }
                    Continuation::Predicate => parser.predicate(left, start),
                    Continuation::Regex => parser.regex_match(left, start),
                    Continuation::Similar => parser.similar(left, start),
                    Continuation::Containment => parser.containment(left),
                    Continuation::TimeZone => parser.at_time_zone(left),
                    Continuation::Postfix => parser.postfix(left),
                }?;
                parser.count_operator()?;
                left = parser.node(kind, start);
            }
            Ok(left)
        })
    }

    fn prefixed(&mut self, floor: Precedence) -> Result<Expr> {
        let start = self.start();
        let (operator, precedence) = match self.peek(0).map_or("", |token| token.text) {
            // The sign is part of a number, so that the least INT is an INT.
            "-" if !self.is_kind(1, TokenKind::Number) => (UnaryOperator::Minus, Precedence::Sign),
            "+" => (UnaryOperator::Plus, Precedence::Sign),
            "~" if self.is_old_view => (UnaryOperator::BitwiseNot, Precedence::Sum),
            "~" => (UnaryOperator::BitwiseNot, Precedence::Sign),
            _ if self.is_any(0, &["NOT", "!"]) && !self.is_any(1, &[",", "."]) => {
                // As the operand of a tighter operator, `not(a)` is a call.
                let is_call = floor > Precedence::Not && self.is(1, "(") && !self.is_old_view;
                (UnaryOperator::Not, if is_call { Precedence::Postfix } else { Precedence::Not })
            }
            _ => return self.primary(),
        };
        self.skip(1);
        let operand = self.expr_above(precedence)?;
        self.count_operator()?;
        Ok(self.node(ExprKind::Unary(operator, Box::new(operand)), start))
    }

    fn continuation(&self) -> Option<(Continuation, Precedence)> {
        let token = self.peek(0).filter(|token| !matches!(token.text, "," | ")"))?;
        // A word that ends its item is an alias.
        if token.is_word() && self.ends_item(1) && !token.is_any(&["AND", "OR", "IS", "IN"]) {
            return None;
        }
        let text = token.text.to_ascii_uppercase();
        let predicate = (Continuation::Predicate, Precedence::Predicate);
        let postfix = (Continuation::Postfix, Precedence::Postfix);
        let is_comparison = || self.is_any(usize::from(text == "NOT"), &["IN", "BETWEEN"]);
        match text.as_str() {
            "IS" if self.is_old_view => Some((Continuation::Predicate, Precedence::Test)),
            _ if self.is_old_view && is_comparison() => {
                Some((Continuation::Predicate, Precedence::Comparison))
            }
            "XOR" if !self.starts_operand(1) || self.starts_clause(1) => None,
            "IS" => Some(predicate),
            "SIMILAR" | "NOT" if self.is_at("SIMILAR TO") || self.is_at("NOT SIMILAR TO") => {
                Some((Continuation::Similar, Precedence::Predicate))
            }
            "@>" | "<@" => Some((Continuation::Containment, Precedence::BitwiseOr)),
            "NOT" | "!" => (self.is_any(1, &PREDICATES) || self.is(1, "NULL")).then_some(predicate),
            word if PREDICATES.contains(&word) => Some(predicate),
            "~" | "!~" | "~*" | "!~*" => Some((Continuation::Regex, Precedence::Comparison)),
            "AT" if self.is_at("AT TIME ZONE") => {
                Some((Continuation::TimeZone, Precedence::TimeZone))
            }
            "." | "[" | "::" | "COLLATE" => Some(postfix),
            ":" => (self.is_name(1) || self.is(1, "[")).then_some(postfix),
            text => binary_operator(text)
                .map(|(operator, precedence)| (Continuation::Binary(operator), precedence)),
        }
    }

    fn binary_operation(
        &mut self,
        left: Expr,
        operator: BinaryOperator,
        precedence: Precedence,
    ) -> Result<ExprKind> {
        self.skip(1);
        let left = Box::new(left);
        if precedence == Precedence::Comparison
            && self.holds_query(1)
            && let Some(quantifier) = self.choose(&QUANTIFIERS)
        {
            return Ok(ExprKind::Quantified(left, operator, quantifier, self.subquery()?));
        }
        Ok(ExprKind::Binary(left, operator, Box::new(self.expr_above(precedence)?)))
    }

    fn negated_if(&self, is_negated: bool, kind: ExprKind, start: usize) -> ExprKind {
        if is_negated {
            ExprKind::Unary(UnaryOperator::Not, Box::new(self.node(kind, start)))
        } else {
            kind
        }
    }

    fn predicate(&mut self, value: Expr, start: usize) -> Result<ExprKind> {
        let is_test = self.accept("IS");
        let mut is_negated = self.accept_any(&["NOT", "!"]).is_some();
        let floor = match (self.is_old_view, is_test) {
            (true, true) => Precedence::Test,
            (true, false) => Precedence::Comparison,
            (false, _) => Precedence::Predicate,
        };
        let kind = if is_test && self.accept("DISTINCT FROM") {
            is_negated = !is_negated;
            let other = Box::new(self.expr_above(floor)?);
            ExprKind::Binary(Box::new(value), BinaryOperator::NullSafeEqual, other)
        } else if is_test || self.is(0, "NULL") {
            // `a NOT NULL` is an extension.
            let test =
                match self.expect_any(&["NULL", "TRUE", "FALSE", "UNKNOWN", "DISTINCT FROM"])? {
                    "NULL" => Test::Null,
                    "TRUE" => Test::True,
                    "FALSE" => Test::False,
                    _ => Test::Unknown,
                };
            ExprKind::Is(Box::new(value), test)
        } else {
            let operator = match self.expect_any(&PREDICATES)? {
                "BETWEEN" => {
                    let low = self.expr_above(floor)?;
                    self.expect("AND")?;
                    let between =
                        ExprKind::Between(Box::new([value, low, self.expr_above(floor)?]));
                    return Ok(self.negated_if(is_negated, between, start));
                }
                "IN" => {
                    let membership = self.membership(value)?;
                    return Ok(self.negated_if(is_negated, membership, start));
                }
                "LIKE" => LikeOperator::Like,
                "ILIKE" => LikeOperator::ILike,
                _ => LikeOperator::RLike,
            };
            let mut like = self.like(value, operator)?;
            like.is_negated = like.quantifier.is_some() && std::mem::take(&mut is_negated);
            ExprKind::Like(Box::new(like))
        };
        Ok(self.negated_if(is_negated, kind, start))
    }

    /// Parses what follows IN.
    fn membership(&mut self, value: Expr) -> Result<ExprKind> {
        Ok(if self.holds_query(0) {
            ExprKind::InQuery(Box::new(value), self.subquery()?)
        } else {
            ExprKind::InList(Box::new(value), self.bracketed(Self::expr)?)
        })
    }

    /// Parses what follows LIKE, ILIKE or RLIKE.
    fn like(&mut self, value: Expr, operator: LikeOperator) -> Result<Like> {
        let is_like = operator != LikeOperator::RLike;
        let quantifier = if is_like && self.is(1, "(") { self.choose(&QUANTIFIERS) } else { None };
        let patterns = if quantifier.is_some() {
            self.bracketed(Self::expr)?
        } else {
            vec![self.value_expr()?]
        };
        let has_escape = is_like && quantifier.is_none() && self.is(0, "ESCAPE") && self.is_text(1);
        let escape = has_escape.then(|| self.escape()).transpose()?;
        Ok(Like { value, operator, is_negated: false, quantifier, patterns, escape })
    }

    fn escape(&mut self) -> Result<char> {
        self.skip(1);
        let start = self.start();
        self.joined_text()?.parse().map_err(|_| {
            self.error_since(start, ErrorClass::InvalidEsc, "ESCAPE takes exactly one character")
        })
    }

    fn regex_match(&mut self, value: Expr, start: usize) -> Result<ExprKind> {
        let symbol = self.upper();
        self.skip(1);
        let like = (self.start() == self.end)
            .then(|| self.choose(&[("~", LikeOperator::Like), ("~*", LikeOperator::ILike)]));
        let operator = like.flatten().unwrap_or(LikeOperator::RLike);
        let mut pattern = self.expr_above(Precedence::Comparison)?;
        if symbol.ends_with('*') {
            let span = pattern.span;
            let flag = Box::new(ExprKind::Literal(Literal::Text("(?i)".to_owned())).into());
            pattern = Expr {
                kind: ExprKind::Binary(flag, BinaryOperator::Concat, Box::new(pattern)),
                span,
            };
        }
        let like = Like {
            value,
            operator,
            is_negated: false,
            quantifier: None,
            patterns: vec![pattern],
            escape: None,
        };
        Ok(self.negated_if(symbol.starts_with('!'), ExprKind::Like(Box::new(like)), start))
    }

    fn similar(&mut self, value: Expr, start: usize) -> Result<ExprKind> {
        let is_negated = self.accept("NOT");
        self.expect("SIMILAR TO")?;
        let like = ExprKind::Like(Box::new(self.like(value, LikeOperator::RLike)?));
        Ok(self.negated_if(is_negated, like, start))
    }

    fn containment(&mut self, left: Expr) -> Result<ExprKind> {
        let start = self.start();
        let is_reversed = self.expect_any(&["@>", "<@"])? == "<@";
        let name = Ident { value: "array_has_all".to_owned(), span: self.since(start) };
        let right = self.expr_above(Precedence::BitwiseOr)?;
        Ok(call_of(name, if is_reversed { [right, left] } else { [left, right] }))
    }

    fn at_time_zone(&mut self, value: Expr) -> Result<ExprKind> {
        let start = self.start();
        self.skip(3);
        let name = Ident { value: "from_utc_timestamp".to_owned(), span: self.since(start) };
        let instant =
            Expr { span: value.span, kind: ExprKind::Cast(Box::new(value), DataType::Timestamp) };
        Ok(call_of(name, [instant, self.expr_above(Precedence::TimeZone)?]))
    }

    fn postfix(&mut self, value: Expr) -> Result<ExprKind> {
        let value = Box::new(value);
        Ok(match self.expect_any(&[".", "[", "::", ":", "COLLATE"])? {
            "." => match value.kind {
                ExprKind::Name(mut parts) => {
                    parts.push(self.ident()?);
                    ExprKind::Name(parts)
                }
                _ => ExprKind::Field(value, self.ident()?),
            },
            "[" => {
                let index = self.expr()?;
                self.expect("]")?;
                ExprKind::Subscript(value, Box::new(index))
            }
            "::" => ExprKind::Cast(value, self.data_type()?),
            ":" => ExprKind::Path(value, self.path_steps()?),
            _ => ExprKind::Collate(value, self.collation()?),
        })
    }

    /// Parses what follows the colon in `v:a.b[0]`.
    fn path_steps(&mut self) -> Result<Vec<PathStep>> {
        let mut steps = Vec::new();
        loop {
            let is_constant =
                self.is(2, "]") && (self.is_text(1) || self.is_kind(1, TokenKind::Number));
            if (is_constant || steps.is_empty()) && self.accept("[") {
                steps.push(if self.is_text(0) {
                    PathStep::Key(self.text()?)
                } else {
                    PathStep::Index(self.number_as("a key in quotes or an index")?)
                });
                self.expect("]")?;
            } else if steps.is_empty() || self.accept(".") {
                steps.push(PathStep::Name(self.name()?));
            } else {
                return Ok(steps);
            }
        }
    }
}
