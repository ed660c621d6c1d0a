//! Proposes smaller versions of a statement or its tables. Many proposals are invalid, so the
//! caller must check them.

use crate::tables::{Column, Row, Setup, Table};
use crate::tree::{
    Body, Change, Clause, Expr, Generator, Grouping, JoinKind, Joined, KeyStyle, Kind, Merge,
    Query, Relation, Select, SortKey, Source, Statement, Window,
};
use crate::types::Type;

pub(crate) trait Shrink: Clone {
    /// Returns the values that are one step smaller than this value, the largest steps first.
    fn smaller(&self) -> Vec<Self> {
        Vec::new()
    }
}

/// Returns the copies of a struct in which one of the named fields is one step smaller.
macro_rules! by_field {
    ($whole:expr, $($field:ident),+) => {
        [$(map(&$whole.$field, |$field| {
            let mut copy = $whole.clone();
            copy.$field = $field;
            copy
        })),+].concat()
    };
}

fn map<Part: Shrink, Whole>(part: &Part, rebuild: impl FnMut(Part) -> Whole) -> Vec<Whole> {
    part.smaller().into_iter().map(rebuild).collect()
}

/// Returns the copies of a list in which one item is one step smaller.
fn by_item<T: Shrink>(items: &[T]) -> Vec<Vec<T>> {
    let replaced = |index: usize, item| [&items[..index], &[item], &items[index + 1..]].concat();
    (0..items.len()).flat_map(|index| map(&items[index], |item| replaced(index, item))).collect()
}

impl<T: Shrink> Shrink for Vec<T> {
    fn smaller(&self) -> Vec<Self> {
        let without = |index: usize| [&self[..index], &self[index + 1..]].concat();
        (0..self.len()).rev().map(without).chain(by_item(self)).collect()
    }
}

impl<T: Shrink> Shrink for Option<T> {
    fn smaller(&self) -> Vec<Self> {
        self.as_ref().map(|value| [vec![None], map(value, Some)].concat()).unwrap_or_default()
    }
}

impl<T: Shrink> Shrink for Box<T> {
    fn smaller(&self) -> Vec<Self> {
        map(&**self, Box::new)
    }
}

/// Shrinks a named value, and keeps the name.
impl<Name: Clone, T: Shrink> Shrink for (Name, T) {
    fn smaller(&self) -> Vec<Self> {
        map(&self.1, |value| (self.0.clone(), value))
    }
}

impl Shrink for bool {
    fn smaller(&self) -> Vec<Self> {
        if *self { vec![false] } else { Vec::new() }
    }
}

impl Shrink for u32 {}
impl Shrink for String {}
impl Shrink for &'static str {}

impl Shrink for Statement {
    fn smaller(&self) -> Vec<Self> {
        match self {
            Self::Query(query) => map(query, Self::Query),
            &Self::Change { table, alias, ref change } => {
                // Try a query first, since a bug is easier to see there than in a DML statement.
                let input = match change {
                    Change::Merge(merge) => merge.source.source.clone(),
                    Change::Delete(_) | Change::Update(..) => Source::Table(table),
                };
                let query = match (input, change) {
                    (Source::Derived(query), _) => Some(*query),
                    (source, Change::Delete(filter) | Change::Update(_, filter)) => {
                        Some(filtered(Relation { alias, source }, filter.clone()))
                    }
                    _ => None,
                };
                let changes = map(change, |change| Self::Change { table, alias, change });
                query.map(Self::Query).into_iter().chain(changes).collect()
            }
        }
    }
}

fn filtered(relation: Relation, filter: Option<Expr>) -> Query {
    Query::of(Body::Select(Box::new(Select {
        items: vec![("a", Expr::literal(Type::Int, Some("1")))],
        from: vec![Joined { kind: JoinKind::Inner, relation, on: None }],
        filter,
        ..Select::default()
    })))
}

impl Shrink for Change {
    fn smaller(&self) -> Vec<Self> {
        match self {
            Self::Delete(filter) => map(filter, Self::Delete),
            Self::Update(values, filter) => [
                map(filter, |filter| Self::Update(values.clone(), filter)),
                map(values, |values| Self::Update(values, filter.clone())),
            ]
            .concat(),
            Self::Merge(merge) => map(merge, Self::Merge),
        }
    }
}

impl Shrink for Merge {
    fn smaller(&self) -> Vec<Self> {
        by_field!(self, condition, clauses, source, key)
    }
}

impl Shrink for Clause {
    fn smaller(&self) -> Vec<Self> {
        by_field!(self, condition, assignments)
    }
}

impl Shrink for Query {
    fn smaller(&self) -> Vec<Self> {
        let mut smaller = self.inner_queries();
        smaller.extend((0..self.fields().len()).rev().map(|index| self.without_column(index)));
        smaller.extend(by_field!(self, is_piped, order_style, limit, offset, order, with, body));
        smaller
    }
}

impl Query {
    /// Returns the queries that are nested directly in this query.
    fn inner_queries(&self) -> Vec<Self> {
        let mut inner: Vec<_> = self.with.iter().map(|(_, query)| &**query).collect();
        match &self.body {
            Body::SetOperation(_, left, right) => inner.extend([&**left, &**right]),
            Body::Select(select) => {
                inner.extend(select.from.iter().filter_map(|join| match &join.relation.source {
                    Source::Derived(query)
                    | Source::Lateral(query)
                    | Source::Reshaped(_, query) => Some(&**query),
                    Source::Table(_) | Source::Cte(_) | Source::Generator(_) => None,
                }));
                let mut exprs: Vec<_> = select.items.iter().map(|(_, item)| item).collect();
                exprs.extend(&select.filter);
                while let Some(expr) = exprs.pop() {
                    exprs.extend(&expr.args);
                    if let Kind::Subquery(_, query) = &expr.kind {
                        inner.push(query);
                    }
                }
            }
        }
        inner.into_iter().cloned().collect()
    }

    /// Returns this query without an output column, in every branch and in ORDER BY.
    fn without_column(&self, index: usize) -> Self {
        let mut query = self.clone();
        let column = Expr::column(None, self.fields()[index]);
        query.order.retain(|key| key.expr != column);
        match &mut query.body {
            Body::Select(select) => drop(select.items.remove(index)),
            Body::SetOperation(_, left, right) => {
                **left = left.without_column(index);
                **right = right.without_column(index);
            }
        }
        query
    }
}

impl Shrink for Body {
    fn smaller(&self) -> Vec<Self> {
        match self {
            Self::Select(select) => map(select, Self::Select),
            Self::SetOperation(operator, left, right) => [
                vec![left.body.clone(), right.body.clone()],
                map(left, |left| Self::SetOperation(operator, left, right.clone())),
                map(right, |right| Self::SetOperation(operator, left.clone(), right)),
            ]
            .concat(),
        }
    }
}

impl Shrink for Select {
    fn smaller(&self) -> Vec<Self> {
        let mut smaller = by_field!(self, hint, names_windows, filter, is_distinct, grouping, from);
        smaller
            .extend(by_item(&self.items).into_iter().map(|items| Self { items, ..self.clone() }));
        smaller
    }
}

impl Shrink for Grouping {
    fn smaller(&self) -> Vec<Self> {
        by_field!(self, style, having, sets, keys)
    }
}

impl Shrink for KeyStyle {
    fn smaller(&self) -> Vec<Self> {
        if *self == Self::Plain { Vec::new() } else { vec![Self::Plain] }
    }
}

impl Shrink for Joined {
    fn smaller(&self) -> Vec<Self> {
        by_field!(self, on, kind, relation)
    }
}

impl Shrink for JoinKind {
    fn smaller(&self) -> Vec<Self> {
        if *self == Self::Inner { Vec::new() } else { vec![Self::Inner] }
    }
}

impl Shrink for Relation {
    fn smaller(&self) -> Vec<Self> {
        by_field!(self, source)
    }
}

impl Shrink for Source {
    fn smaller(&self) -> Vec<Self> {
        match self {
            Self::Table(_) | Self::Cte(_) => Vec::new(),
            Self::Derived(query) => {
                let mut sources = Vec::new();
                if let Body::Select(select) = &query.body {
                    sources.extend(select.from.iter().map(|join| join.relation.source.clone()));
                }
                [sources, map(query, Self::Derived)].concat()
            }
            Self::Lateral(query) => {
                [vec![Self::Derived(query.clone())], map(query, Self::Lateral)].concat()
            }
            Self::Reshaped(form, query) => map(query, |query| Self::Reshaped(form, query)),
            Self::Generator(call) => map(call, Self::Generator),
        }
    }
}

impl Shrink for Generator {
    fn smaller(&self) -> Vec<Self> {
        let by_argument = by_item(&self.args).into_iter().map(|args| Self { args, ..self.clone() });
        by_field!(self, is_view).into_iter().chain(by_argument).collect()
    }
}

impl Shrink for SortKey {
    fn smaller(&self) -> Vec<Self> {
        by_field!(self, is_descending, nulls_first, expr)
    }
}

impl Shrink for Window {
    fn smaller(&self) -> Vec<Self> {
        by_field!(self, frame, partition, order)
    }
}

impl Shrink for Expr {
    fn smaller(&self) -> Vec<Self> {
        if self.is_literal() {
            return Vec::new();
        }
        let values = self.ty.values()[..2].iter().copied().map(Some).chain([None]);
        let mut smaller: Vec<_> = values.map(|value| Self::literal(self.ty, value)).collect();
        let mut descendants: Vec<_> = self.args.iter().collect();
        while let Some(expr) = descendants.pop() {
            descendants.extend(&expr.args);
            if expr.ty == self.ty && !expr.is_literal() {
                smaller.push(expr.clone());
            }
        }
        smaller.extend(by_field!(self, kind));
        smaller.extend(by_item(&self.args).into_iter().map(|args| Self { args, ..self.clone() }));
        smaller
    }
}

impl Shrink for Kind {
    fn smaller(&self) -> Vec<Self> {
        match self {
            Self::Literal(_)
            | Self::Column(..)
            | Self::LateralAlias(_)
            | Self::Grouping
            | Self::Scalar(_) => Vec::new(),
            Self::Aggregate(form, filter) => map(filter, |filter| Self::Aggregate(form, filter)),
            Self::Window(form, window) => map(window, |window| Self::Window(form, window)),
            Self::Subquery(form, query) => map(query, |query| Self::Subquery(form, query)),
        }
    }
}

impl Shrink for Setup {
    fn smaller(&self) -> Vec<Self> {
        by_field!(self, tables, settings)
    }
}

impl Shrink for Table {
    fn smaller(&self) -> Vec<Self> {
        let mut smaller = Vec::new();
        if self.rows.len() > 2 {
            let (first, second) = self.rows.split_at(self.rows.len() / 2);
            smaller
                .extend([first, second].map(|rows| Self { rows: rows.to_vec(), ..self.clone() }));
        }
        if self.rows.iter().any(|row| row.insert > 0) {
            let rows = self.rows.iter().map(|row| Row { insert: 0, ..row.clone() }).collect();
            smaller.push(Self { rows, ..self.clone() });
        }
        // The first column stays, since it is the key.
        smaller.extend((1..self.columns.len()).map(|index| self.without_column(index)));
        smaller.extend(by_field!(
            self,
            partitioned_by,
            has_deletion_vectors,
            declares_not_null,
            rows
        ));
        smaller
    }
}

impl Table {
    fn without_column(&self, index: usize) -> Self {
        let mut table = self.clone();
        let Column { name, .. } = table.columns.remove(index);
        table.partitioned_by.retain(|other| other != name);
        for row in &mut table.rows {
            row.values.remove(index);
        }
        table
    }
}

impl Shrink for Row {
    fn smaller(&self) -> Vec<Self> {
        by_field!(self, is_deleted)
    }
}
