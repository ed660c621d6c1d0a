//! Generates random queries.
//!
//! In this file, `types` holds the column types that the result must have, and `outer` holds the
//! columns that a subquery may be correlated with.

use super::expressions::Scope;
use super::{Cte, Generator};
use crate::forms::{AND, EQUAL, GROUPING_SETS, HINTS};
use crate::styles::{fits_group_style, fits_pipes, lateral_aliases};
use crate::tables::{COLUMNS, ID};
use crate::tree::{
    Body, Expr, Grouping, JoinKind, Joined, KeyStyle, Kind, Query, Select, SortKey, columns,
};
use crate::types::Type;
use crate::validity::{is_qualified, max_tie_breaking_windows};

const SET_OPERATORS: &[&str] = &[
    "UNION ALL",
    "UNION ALL",
    "UNION ALL",
    "UNION ALL",
    "UNION",
    "UNION",
    "INTERSECT",
    "INTERSECT ALL",
    "EXCEPT",
    "EXCEPT ALL",
];

/// Names for select items that no table's column has.
const OWN_NAMES: [&str; 3] = ["j", "k", "l"];

/// How a generated SELECT must group its rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Groups {
    Any,
    /// Aggregate all rows into one.
    Total,
    /// Group the rows by the first output column.
    ByFirstColumn,
}

pub(super) fn select_query(select: Select) -> Query {
    Query::of(Body::Select(Box::new(select)))
}

pub(super) fn all_of(conditions: impl IntoIterator<Item = Option<Expr>>) -> Option<Expr> {
    conditions.into_iter().flatten().reduce(|left, right| Expr::condition(&AND, left, right))
}

impl Generator<'_> {
    pub(super) fn outermost_query(&mut self) -> Query {
        let mut query = self.query(None, &[]);
        if query.order.is_empty() && self.chance(40) {
            self.sort(&mut query, &[]);
            if query.order_style != KeyStyle::All {
                query.order.truncate(self.pick(&[1, 2, usize::MAX]));
            }
        }
        query
    }

    pub(super) fn query(&mut self, types: Option<&[Type]>, outer: &[Expr]) -> Query {
        let defined = self.ctes.len();
        let with = (self.tables_left > 1 && self.chance(8)).then(|| self.cte(outer));
        let (mut query, input) = if self.tables_left > 1 && self.chance(14) {
            (self.set_operation(types, outer), Vec::new())
        } else {
            let (select, input) = self.select(types, Groups::Any, outer);
            let shows_input = !select.is_distinct && select.grouping.is_none();
            (select_query(select), if shows_input { input } else { Vec::new() })
        };
        query.with = with;
        self.ctes.truncate(defined);
        if self.chance(18) {
            self.sort(&mut query, &input);
            query.limit = self.maybe(75, |this| this.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 3, 5, 5, 20]));
            query.offset = self.maybe(35, |this| this.pick(&[0, 1, 1, 2, 3]));
            let may_be_partial =
                query.limit.or(query.offset).is_none() && query.order_style != KeyStyle::All;
            query.sorts_partitions = may_be_partial && self.chance(50);
        }
        query.is_piped = fits_pipes(&query) && self.chance(15);
        query
    }

    /// Generates a query with one column and at most one row.
    pub(super) fn scalar_query(&mut self, ty: Type, outer: &[Expr]) -> Query {
        if self.chance(65) {
            return select_query(self.select(Some(&[ty]), Groups::Total, outer).0);
        }
        if self.chance(65) {
            let mut query = self.query(Some(&[ty]), outer);
            if query.order.is_empty() {
                self.sort(&mut query, &[]);
            }
            return Query { limit: Some(1), sorts_partitions: false, ..query };
        }
        let alias = self.alias();
        let (relation, input) = self.table(alias);
        let wanted = self.column(Type::Int, outer).unwrap_or_else(|| self.literal(Type::Int));
        let item = self.expr(ty, 1, Scope::of(&input));
        select_query(Select {
            items: self.named(vec![item]),
            from: vec![Joined { kind: JoinKind::Inner, relation, on: None }],
            filter: Some(Expr::condition(&EQUAL, Expr::column(alias, (ID, Type::Int)), wanted)),
            ..Select::default()
        })
    }

    fn cte(&mut self, outer: &[Expr]) -> (u32, Box<Query>) {
        let before = self.tables_left;
        let outer = if self.chance(40) { outer } else { &[] };
        let query = self.query(None, outer);
        // The tables of a common table expression count at each use, not at its definition.
        let tables = before - std::mem::replace(&mut self.tables_left, before);
        let number = self.number();
        self.ctes.push(Cte { number, fields: query.fields(), tables });
        (number, Box::new(query))
    }

    fn set_operation(&mut self, types: Option<&[Type]>, outer: &[Expr]) -> Query {
        // Reserve one table for the right side.
        self.tables_left -= 1;
        let left = self.query(types, outer);
        self.tables_left += 1;
        let right = self.query(Some(&left.types()), outer);
        Query::of(Body::SetOperation(self.pick(SET_OPERATORS), Box::new(left), Box::new(right)))
    }

    /// Sorts the query by all of its output columns, and sometimes first by one column of `input`.
    fn sort(&mut self, query: &mut Query, input: &[Expr]) {
        let mut keys = columns(None, &query.fields());
        query.order_style = self.pick(&[
            KeyStyle::Plain,
            KeyStyle::Plain,
            KeyStyle::Plain,
            KeyStyle::Positions,
            KeyStyle::All,
        ]);
        if query.order_style == KeyStyle::All {
            let first = self.sort_key(keys[0].clone());
            query.order = keys.into_iter().map(|expr| SortKey { expr, ..first }).collect();
            return;
        }
        self.rng.shuffle(&mut keys);
        if input.iter().any(is_qualified) && self.chance(30) {
            keys.insert(0, self.pick(input));
        }
        query.order = keys.into_iter().map(|key| self.sort_key(key)).collect();
    }

    /// Generates a SELECT, and also returns the columns of its FROM clause.
    pub(super) fn select(
        &mut self,
        types: Option<&[Type]>,
        groups: Groups,
        outer: &[Expr],
    ) -> (Select, Vec<Expr>) {
        let is_grouped = groups != Groups::Any || self.chance(25);
        let mut select = Select {
            hint: self.maybe(4, |this| this.pick(HINTS)),
            is_distinct: self.chance(10),
            names_windows: self.chance(30),
            ..Select::default()
        };
        let mut input = Vec::new();
        if is_grouped || self.chance(96) {
            (select.from, input) = self.joins(is_grouped, outer);
            select.filter = self.filter(&select, &input, outer);
        }
        let mut scope = Scope { outer, subqueries: 12, ..Scope::of(&input) };
        let mut grouping = is_grouped.then(|| self.grouping(groups, &input));
        let keys = grouping.as_ref().map(|grouping| grouping.keys.clone()).unwrap_or_default();
        let grouped = grouping.as_ref().map(Grouping::values).unwrap_or_default();
        if let Some(grouping) = &mut grouping {
            scope = Scope { local: &grouped, aggregated: Some(&input), ..scope };
            grouping.having = self.maybe(25, |this| this.condition(scope));
        }
        select.grouping = grouping;
        if !input.is_empty() && self.chance(15) {
            scope.windows = 45;
        }

        let allowed = max_tie_breaking_windows(&select);
        let around = std::mem::replace(&mut self.tie_breaking_windows_left, allowed);
        let mut items = match types {
            Some(types) => types.iter().map(|ty| self.item(Some(*ty), scope)).collect(),
            None => self.several(&[1, 2, 2, 3, 3, 4], |this| this.item(None, scope)),
        };
        self.tie_breaking_windows_left = around;
        if groups == Groups::ByFirstColumn {
            items.splice(..0, keys.clone());
        } else if is_grouped && keys.is_empty() && !items[0].contains(&Expr::is_aggregate) {
            items[0] = self.aggregate(items[0].ty, Scope::of(&input));
        } else if is_grouped && types.is_none() && self.chance(50) {
            items.retain(|item| item.contains(&Expr::is_aggregate));
            items.extend(keys);
            self.rng.shuffle(&mut items);
        }
        select.items = self.named(items);
        let in_scope = [&input, outer].concat();
        if self.chance(30) {
            self.use_lateral_alias(&mut select.items, &in_scope, scope);
        }
        if !fits_group_style(&select, &in_scope)
            && let Some(grouping) = &mut select.grouping
        {
            grouping.style = KeyStyle::Positions;
        }
        (select, input)
    }

    /// Replaces the last item with one that likely uses an earlier item's alias.
    fn use_lateral_alias(
        &mut self,
        items: &mut [(&'static str, Expr)],
        in_scope: &[Expr],
        scope: Scope,
    ) {
        let Some(((_, last), earlier)) = items.split_last_mut() else { return };
        let mut local = lateral_aliases(earlier, in_scope);
        if !local.is_empty() {
            local.extend(scope.local.first().cloned());
            *last = self.expr(last.ty, 2, Scope { local: &local, windows: 0, ..scope });
        }
    }

    fn item(&mut self, ty: Option<Type>, scope: Scope) -> Expr {
        if ty.is_none() && !scope.local.is_empty() && self.chance(35) {
            return self.pick(scope.local);
        }
        let ty =
            ty.unwrap_or_else(|| if self.chance(12) { Type::Bool } else { self.any_type(scope) });
        let depth = self.pick(&[0, 0, 1, 1, 2]);
        self.expr(ty, depth, scope)
    }

    /// Names the items of a select list. A column usually keeps its name. Other items mostly take
    /// the names of table columns, in order to shadow those columns.
    fn named(&mut self, exprs: Vec<Expr>) -> Vec<(&'static str, Expr)> {
        let mut free: Vec<_> =
            COLUMNS[..7].iter().map(|column| column.name).chain(OWN_NAMES).collect();
        let mut items: Vec<(&'static str, Expr)> = Vec::new();
        for expr in exprs {
            let is_taken = |name| items.iter().any(|(taken, _)| *taken == name);
            let name = match expr.kind {
                Kind::Column(_, name) if !is_taken(name) && self.chance(75) => name,
                _ => self.pick(&free),
            };
            free.retain(|other| *other != name);
            items.push((name, expr));
        }
        items
    }

    fn filter(&mut self, select: &Select, input: &[Expr], outer: &[Expr]) -> Option<Expr> {
        let percent = if outer.is_empty() { 0 } else { 75 };
        let correlation = self.maybe(percent, |this| this.comparison_between(input, outer));
        let has_cross_join = select.from.iter().skip(1).any(|join| join.on.is_none());
        let (left, right) = input.split_at(input.len() / 2);
        let join = self.maybe(if has_cross_join { 70 } else { 0 }, |this| {
            this.comparison_between(left, right)
        });
        let scope = Scope { outer, subqueries: 22, ..Scope::of(input) };
        let percent = if correlation.is_some() { 20 } else { 42 };
        all_of([correlation, join, self.maybe(percent, |this| this.condition(scope))])
    }

    fn grouping(&mut self, groups: Groups, input: &[Expr]) -> Grouping {
        let counts: &[usize] = match groups {
            Groups::Any => &[0, 1, 1, 1, 2, 2, 3],
            Groups::Total => &[0],
            Groups::ByFirstColumn => &[1],
        };
        let mut keys = Vec::new();
        for _ in 0..self.pick(counts) {
            let computed = self.maybe(25, |this| this.any_expr(1, Scope::of(input)));
            let key = computed.filter(|key| key.contains(&Expr::is_column));
            let key = key.unwrap_or_else(|| self.pick(input));
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        let may_have_sets =
            groups == Groups::Any && !keys.is_empty() && keys.iter().all(Expr::is_column);
        let percent = if may_have_sets { 35 } else { 0 };
        let sets = self.maybe(percent, |this| this.pick(GROUPING_SETS));
        let style = self.pick(&[KeyStyle::Plain, KeyStyle::Plain, KeyStyle::Names, KeyStyle::All]);
        Grouping { keys, style, sets, having: None }
    }
}
