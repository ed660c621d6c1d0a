//! Builds trees in a program, so that no SQL text has to be generated.

use super::{
    Alias, BinaryOperator, Body, Call, DataType, Expr, ExprKind, Ident, Join, JoinCriteria,
    JoinKind, Literal, NumberKind, Query, Relation, RelationKind, Select, SelectItem, SetKind,
    SetOperator, SortKey, Span, Star, Test, UnaryOperator, Window,
};
use crate::names::TableName;

impl From<Literal> for Expr {
    fn from(literal: Literal) -> Self {
        ExprKind::Literal(literal).into()
    }
}

impl Expr {
    /// Builds a name of one or several parts, such as `t.id`.
    pub fn name<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> Self {
        ExprKind::Name(parts.into_iter().map(|part| Ident::new(part.as_ref())).collect()).into()
    }

    /// Builds an unqualified name.
    pub fn column(name: &str) -> Self {
        Self::name([name])
    }

    /// Builds `*`, or `table.*`.
    pub fn star(table: Option<&str>) -> Self {
        let qualifier = table.into_iter().map(Ident::new).collect();
        ExprKind::Star(Box::new(Star { qualifier, ..Star::default() })).into()
    }

    /// Builds a string literal.
    pub fn text(text: &str) -> Self {
        Literal::Text(text.to_owned()).into()
    }

    /// Builds `TRUE` or `FALSE`.
    pub fn boolean(value: bool) -> Self {
        Literal::Boolean(value).into()
    }

    /// Builds a whole number.
    pub fn whole(number: i64) -> Self {
        Literal::Number(number.to_string(), NumberKind::Whole).into()
    }

    /// Builds a call with positional arguments.
    pub fn call(name: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Call::new(Ident::new(name), arguments).into()
    }

    /// Builds `self operator right`.
    #[must_use]
    pub fn binary(self, operator: BinaryOperator, right: Self) -> Self {
        ExprKind::Binary(Box::new(self), operator, Box::new(right)).into()
    }

    /// Builds `self AND right`.
    #[must_use]
    pub fn and(self, right: Self) -> Self {
        self.binary(BinaryOperator::And, right)
    }

    /// Builds `self OR right`.
    #[must_use]
    pub fn or(self, right: Self) -> Self {
        self.binary(BinaryOperator::Or, right)
    }

    /// Builds `self = right`.
    #[must_use]
    pub fn equals(self, right: Self) -> Self {
        self.binary(BinaryOperator::Equal, right)
    }

    /// Builds `self <=> right`.
    #[must_use]
    pub fn same_as(self, right: Self) -> Self {
        self.binary(BinaryOperator::NullSafeEqual, right)
    }

    /// Builds `self IS NULL`, and the like.
    #[must_use]
    pub fn is(self, test: Test) -> Self {
        ExprKind::Is(Box::new(self), test).into()
    }

    /// Builds `NOT self`.
    #[must_use]
    pub fn negated(self) -> Self {
        ExprKind::Unary(UnaryOperator::Not, Box::new(self)).into()
    }

    /// Builds `CAST(self AS to)`.
    #[must_use]
    pub fn cast(self, to: DataType) -> Self {
        ExprKind::Cast(Box::new(self), to).into()
    }

    /// Joins `conditions` with AND. Without any, that is `TRUE`.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        conditions.into_iter().reduce(Self::and).unwrap_or_else(|| Self::boolean(true))
    }

    /// Joins `conditions` with OR. Without any, that is `FALSE`.
    pub fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        conditions.into_iter().reduce(Self::or).unwrap_or_else(|| Self::boolean(false))
    }

    /// Builds the select item `self AS alias`.
    pub fn named(self, alias: &str) -> SelectItem {
        SelectItem { expr: self, aliases: vec![Ident::new(alias)] }
    }

    /// Builds the sort key `self`, or `self DESC`.
    pub fn sorted(self, is_descending: bool) -> SortKey {
        SortKey { expr: self, is_descending, nulls_first: None }
    }
}

impl From<Call> for Expr {
    fn from(call: Call) -> Self {
        ExprKind::Call(Box::new(call)).into()
    }
}

impl From<Expr> for SelectItem {
    fn from(expr: Expr) -> Self {
        Self { expr, aliases: Vec::new() }
    }
}

impl Window {
    /// Builds `name(arguments) OVER self`.
    pub fn call(&self, name: &str, arguments: impl IntoIterator<Item = Expr>) -> Call {
        Call { over: Some(self.clone()), ..Call::new(Ident::new(name), arguments) }
    }
}

impl From<TableName> for Relation {
    fn from(table: TableName) -> Self {
        RelationKind::Table(table, None).into()
    }
}

impl From<Query> for Relation {
    fn from(query: Query) -> Self {
        RelationKind::Subquery(Box::new(query)).into()
    }
}

impl From<Select> for Relation {
    fn from(select: Select) -> Self {
        Query::from(select).into()
    }
}

impl Relation {
    /// Builds `self AS name`.
    #[must_use]
    pub fn aliased(self, name: &str) -> Self {
        let alias = Alias { name: Ident::new(name), columns: Vec::new() };
        RelationKind::Aliased(Box::new(self), alias).into()
    }

    /// Builds `self JOIN right ON condition`.
    #[must_use]
    pub fn join(self, kind: JoinKind, right: Self, condition: Expr) -> Self {
        let join = Join { kind, is_lateral: false, right, criteria: JoinCriteria::On(condition) };
        RelationKind::Join(Box::new(self), Box::new(join)).into()
    }

    /// Builds `SELECT items FROM self`.
    pub fn select<I: Into<SelectItem>>(self, items: impl IntoIterator<Item = I>) -> Select {
        let items = items.into_iter().map(Into::into).collect();
        Select { items, from: Some(self), ..Select::default() }
    }
}

impl From<Select> for Query {
    fn from(select: Select) -> Self {
        Body::Select(Box::new(select)).into()
    }
}

impl Query {
    /// Builds `(self) UNION ALL (right)`.
    #[must_use]
    pub fn union_all(self, right: impl Into<Self>) -> Self {
        let kind = SetKind::Union;
        let operator = SetOperator { kind, is_all: true, is_by_name: false, span: Span::default() };
        let nested = |query| Box::new(Body::Nested(Box::new(query)));
        Body::SetOperation(nested(self), operator, nested(right.into())).into()
    }
}
