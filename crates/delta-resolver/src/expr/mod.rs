//! Resolves expressions.

mod aggregates;
mod arguments;
mod array_quantifiers;
mod calls;
mod char_padding;
mod group_keys;
mod names;
mod naming;
mod old_views;
mod sql_functions;
mod stars;
mod subqueries;
mod unresolved;
mod variables;
mod windows;

use datafusion::logical_expr::Expr;
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Type, Typed};
use delta_syntax::ast::{
    self, BinaryOperator, ExprKind, LikeOperator, Parameter, Quantifier, Test, UnaryOperator,
};

pub use calls::is_built_in;
pub(crate) use names::column_identity;
pub use names::free_names;
pub(crate) use stars::Expanded;
pub(crate) use unresolved::unresolved;

use crate::printer;
use crate::resolver::{Resolver, at, reclassed};
use crate::scope::{Clause, Scope};

/// Returns the operands of a chain of one operator, such as `a AND b AND c`.
fn chain(expr: &ast::Expr, operator: BinaryOperator) -> Vec<&ast::Expr> {
    let mut operands = Vec::new();
    let mut rest = vec![expr];
    while let Some(next) = rest.pop() {
        match &next.kind {
            ExprKind::Binary(left, own, right) if *own == operator => rest.extend([&**right, left]),
            _ => operands.push(next),
        }
    }
    operands
}

impl Resolver<'_> {
    #[recursive::recursive]
    pub(crate) fn expr(&self, expr: &ast::Expr, scope: &Scope) -> Result<Typed> {
        if let Some(key) = self.key_by_identity(expr, scope) {
            self.note_key(expr, &key, scope);
            return Ok(key);
        }
        let value = self.located(expr.span, || match scope.groups {
            Some(groups) => self.grouped_expr(expr, groups, scope),
            None => self.compute(expr, scope),
        })?;
        self.note(expr, &value);
        Ok(value)
    }

    /// Calls `plan`, and points any error at `span`: its own, and those that come when its
    /// expression is evaluated.
    pub(crate) fn located(
        &self,
        span: ast::Span,
        plan: impl FnOnce() -> Result<Typed>,
    ) -> Result<Typed> {
        let value = if self.options.locates_failures { self.cx.at(span, plan) } else { plan() };
        value.map_err(at(span))
    }

    pub(crate) fn exprs<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &Scope,
    ) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.expr(expr, scope)).collect()
    }

    /// Resolves a condition that keeps the rows for which it is true.
    pub(crate) fn condition(&self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let terms = chain(expr, BinaryOperator::And);
        let is_keyed = scope.groups.is_some_and(|groups| groups.has_computed_keys);
        let terms = if is_keyed { vec![expr] } else { terms };
        let terms = terms.into_iter().map(|term| {
            let value = match self.row_in_filter(term, scope).map_err(at(term.span))? {
                Some(value) => value,
                None => self.expr(term, scope)?,
            };
            // Spark casts the whole of HAVING, and nothing else.
            let is_cast =
                scope.clause == Clause::Having && std::ptr::eq(term, expr) && value.ty.is_numeric();
            let value = if is_cast { self.cx.cast(value, &Type::Boolean)? } else { value };
            let class = match scope.clause {
                Clause::On => ErrorClass::JoinConditionIsNotBooleanType,
                _ => ErrorClass::DatatypeMismatch,
            };
            self.located(term.span, || self.as_condition(value, scope.clause.name()))
                .map_err(reclassed(ErrorClass::DatatypeMismatch, class))
        });
        let mut terms = terms.collect::<Result<Vec<_>>>()?;
        Ok(if terms.len() == 1 { terms.swap_remove(0) } else { self.cx.call("and", terms)? }.expr)
    }

    pub(crate) fn as_condition(&self, value: Typed, place: &str) -> Result<Typed> {
        if !matches!(value.ty, Type::Boolean | Type::Null | Type::String) {
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!("a condition in {place} must be true or false, and is {}", value.ty),
            ));
        }
        self.cx.cast(value, &Type::Boolean)
    }

    fn compute(&self, expr: &ast::Expr, scope: &Scope) -> Result<Typed> {
        if let Some(value) = self.old_expr(expr, scope)? {
            return Ok(value);
        }
        let cx = self.cx;
        let resolve = |operand: &ast::Expr| self.expr(operand, scope);
        match &expr.kind {
            ExprKind::Literal(literal) => cx.parse_literal(literal),
            ExprKind::QuotedText(text) => self.quoted_text(text, scope),
            ExprKind::Parameter(parameter) => self.parameter(parameter),
            ExprKind::Name(parts) => self.name(parts, scope),
            ExprKind::Star(_) => Err(Error::new(
                ErrorClass::InvalidUsageOfStarOrRegex,
                "`*` can stand only in a select list, or among a function's arguments",
            )),
            ExprKind::Field(value, name) => {
                cx.field(resolve(value)?, &name.value).map_err(at(name.span))
            }
            ExprKind::Subscript(value, key) => self.subscript(value, key, scope),
            ExprKind::Path(value, steps) => cx.path(resolve(value)?, steps),
            ExprKind::Unary(operator, value) => self.unary(*operator, value, scope),
            ExprKind::Binary(_, operator @ (BinaryOperator::And | BinaryOperator::Or), _)
                if scope.groups.is_none_or(|groups| !groups.has_computed_keys) =>
            {
                cx.call(operator.symbol(), self.exprs(chain(expr, *operator), scope)?)
            }
            ExprKind::Binary(left, operator, right) => {
                self.binary_or_quantified(expr, (left, *operator, right), scope)
            }
            ExprKind::Is(value, test) => self.is(resolve(value)?, *test),
            ExprKind::Between(parts) => {
                cx.call("between", self.padded(self.exprs(parts.iter(), scope)?)?)
            }
            ExprKind::InList(value, list) => self.in_list(value, list, scope),
            ExprKind::InQuery(value, query) => self.in_query(value, query, scope),
            ExprKind::Quantified(value, operator, quantifier, query) => {
                self.quantified(resolve(value)?, *operator, *quantifier, query, scope)
            }
            ExprKind::Like(like) => self.like(like, scope),
            ExprKind::Exists(query) => self.exists(query, scope),
            ExprKind::Subquery(query) => self.scalar_subquery(query, scope),
            ExprKind::Case(case) => {
                let ast::Case { operand, branches, otherwise } = &**case;
                let operand = operand.as_ref().map(resolve).transpose()?;
                let branches = branches.iter().map(|(when, then)| {
                    let when = resolve(when)?;
                    let when = match &operand {
                        Some(operand) => self.padded_for(operand, when),
                        None => when,
                    };
                    Ok((when, resolve(then)?))
                });
                let branches = branches.collect::<Result<_>>()?;
                cx.case(operand, branches, otherwise.as_ref().map(resolve).transpose()?)
            }
            ExprKind::Cast(value, to) => cx.cast(resolve(value)?, &Type::from_syntax(to)?),
            ExprKind::TryCast(value, to) => cx.try_cast(resolve(value)?, &Type::from_syntax(to)?),
            ExprKind::Collate(value, name) => {
                cx.call("collate", [resolve(value)?, name.value.as_str().into()])
            }
            ExprKind::Call(call) => self.call(call, scope).map_err(at(call.name.span)),
            ExprKind::Extract(field, value) => {
                let part = cx.call("extract", [field.value.as_str().into(), resolve(value)?]);
                part.map_err(|error| {
                    let is_unknown = error.class() == ErrorClass::InvalidExtractField;
                    if is_unknown { error.at(field.span.place()) } else { error }
                })
            }
            ExprKind::Struct(items) | ExprKind::Row(items) => {
                cx.structure(self.struct_fields(items, scope)?)
            }
            ExprKind::Lambda(..) => Err(Error::new(
                ErrorClass::InvalidLambdaFunctionCall,
                "a lambda can only be an argument of a function such as `transform`",
            )),
        }
    }

    fn parameter(&self, parameter: &Parameter) -> Result<Typed> {
        let parameters = &self.options.parameters;
        let (value, advice) = match parameter {
            Parameter::Named(name) => (
                parameters.named.get(name),
                format!("`:{name}` has no value. Give it one with --var {name}=value"),
            ),
            Parameter::Positional(index) => (
                parameters.positional.get(*index),
                "`?` has no value. Write :name, and give it one with --var name=value".to_owned(),
            ),
        };
        let value = value.ok_or_else(|| Error::new(ErrorClass::UnboundSqlParameter, advice))?;
        let ty = value.ty.clone().map_or_else(|| Type::from_arrow(&value.value.data_type()), Ok)?;
        self.cx.literal(&value.value, ty)
    }

    fn subscript(&self, value: &ast::Expr, key: &ast::Expr, scope: &Scope) -> Result<Typed> {
        let mut key = self.expr(key, scope)?;
        let container = match self.expr(value, scope) {
            // `ARRAY[x]` is an array, unless a column has that name.
            Err(_)
                if printer::label(value).is_some_and(|name| name.eq_ignore_ascii_case("array")) =>
            {
                return self.cx.call("array", [key]);
            }
            container => container?,
        };
        if self.options.is_old_view && matches!(container.ty, Type::Array(_)) && key.ty.is_numeric()
        {
            key = self.cx.cast(key, &Type::BigInt)?;
        }
        let first = self.cx.subscript(container, key.clone());
        // A name that is both an alias and a column means the one that has elements.
        if first.is_err() && !scope.aliases.is_empty() && matches!(value.kind, ExprKind::Name(_)) {
            let other = Scope { prefers_aliases: !scope.prefers_aliases, ..*scope };
            return self.expr(value, &other).and_then(|own| self.cx.subscript(own, key)).or(first);
        }
        first
    }

    fn unary(&self, operator: UnaryOperator, value: &ast::Expr, scope: &Scope) -> Result<Typed> {
        let name = match operator {
            UnaryOperator::Plus => "positive",
            UnaryOperator::Minus => "negative",
            UnaryOperator::BitwiseNot => "~",
            UnaryOperator::Not => "not",
        };
        self.plan_operator(name, [self.expr(value, scope)?])
    }

    pub(crate) fn binary(
        &self,
        left: Typed,
        operator: BinaryOperator,
        right: Typed,
    ) -> Result<Typed> {
        let is_element = |own: &Typed| !own.ty.is_nested() && own.ty != Type::Null;
        match (operator, &left.ty, &right.ty) {
            // `||` of an array and an element is an extension.
            (BinaryOperator::Concat, Type::Array(_), _) if is_element(&right) => {
                return self.cx.call("list_append", [left, right]);
            }
            (BinaryOperator::Concat, _, Type::Array(_)) if is_element(&left) => {
                return self.cx.call("list_prepend", [left, right]);
            }
            (BinaryOperator::Minus, Type::Date, Type::Date) if self.options.is_old_view => {
                return self.cx.cast(self.cx.call("datediff", [left, right])?, &Type::BigInt);
            }
            _ => {}
        }
        let operands = vec![left, right];
        let operands = if subqueries::comparison(operator).is_some() {
            self.padded(operands)?
        } else {
            operands
        };
        let name = if operator == BinaryOperator::Concat { "concat" } else { operator.symbol() };
        self.plan_operator(name, operands)
    }

    fn is(&self, value: Typed, test: Test) -> Result<Typed> {
        match test {
            Test::Null => self.cx.call("isnull", [value]),
            Test::Unknown => self.cx.call("isnull", [self.as_condition(value, "IS UNKNOWN")?]),
            Test::True | Test::False => {
                let value = self.as_condition(value, "IS TRUE or IS FALSE")?.expr;
                let expr = if test == Test::True { value.is_true() } else { value.is_false() };
                Ok(Typed::new(expr, Type::Boolean))
            }
        }
    }

    fn in_list(&self, value: &ast::Expr, list: &[ast::Expr], scope: &Scope) -> Result<Typed> {
        let mut operands = vec![self.expr(value, scope)?];
        for item in list {
            match &item.kind {
                ExprKind::Star(star) => {
                    operands.extend(self.star(star, scope)?.into_iter().map(|own| own.value));
                }
                _ => operands.push(self.expr(item, scope)?),
            }
        }
        self.plan_operator("in", self.padded(operands)?)
    }

    fn like(&self, like: &ast::Like, scope: &Scope) -> Result<Typed> {
        let ast::Like { value, operator, is_negated, quantifier, patterns, escape } = like;
        let name = match operator {
            LikeOperator::Like => "like",
            LikeOperator::ILike => "ilike",
            LikeOperator::RLike => "rlike",
        };
        let value = self.expr(value, scope)?;
        let patterns = self.exprs(patterns, scope)?;
        let is_single = patterns.len() == 1;
        let match_all = |[value]: [Typed; 1]| {
            let matches = patterns.into_iter().map(|pattern| {
                let escape = escape.map(|escape| Typed::from(escape.to_string()));
                let found =
                    self.plan_operator(name, [value.clone(), pattern].into_iter().chain(escape))?;
                if *is_negated { self.cx.call("not", [found]) } else { Ok(found) }
            });
            let mut matches = matches.collect::<Result<Vec<_>>>()?;
            match quantifier {
                _ if is_single => Ok(matches.swap_remove(0)),
                Some(Quantifier::Any) => self.cx.call("or", matches),
                Some(Quantifier::All) | None => self.cx.call("and", matches),
            }
        };
        if is_single { match_all([value]) } else { self.cx.share([value], match_all) }
    }

    /// Resolves the items of `struct(..)`, and names them as Spark does.
    pub(crate) fn struct_fields(
        &self,
        items: &[ast::Item],
        scope: &Scope,
    ) -> Result<Vec<(String, Typed)>> {
        let mut fields = Vec::new();
        for item @ ast::Item { expr, alias } in items {
            if let (ExprKind::Star(star), None) = (&expr.kind, alias) {
                let expanded = self.star(star, scope)?;
                fields.extend(expanded.into_iter().map(|own| (own.name, own.value)));
                continue;
            }
            let name = printer::field_name(item);
            let name = name.map_or_else(|| format!("col{}", fields.len() + 1), str::to_owned);
            fields.push((name, self.expr(expr, scope)?));
        }
        Ok(fields)
    }
}
