//! Generates random DELETE, UPDATE and MERGE statements.

use super::Generator;
use super::expressions::Scope;
use super::queries::{Groups, select_query};
use crate::forms::{EQUAL, NULL_SAFE_EQUAL};
use crate::tables::{ID, Table};
use crate::tree::{
    Assignment, Change, Clause, Expr, Merge, Relation, Source, Statement, When, columns,
};

impl Generator<'_> {
    pub(super) fn change(&mut self) -> Statement {
        let table = self.pick(&self.setup.tables.iter().collect::<Vec<_>>());
        self.tables_left -= 1;
        let is_merge = self.chance(34);
        let alias = if is_merge || self.chance(80) { self.alias() } else { None };
        let target = columns(alias, &table.fields());
        let scope = Scope { subqueries: 30, ..Scope::of(&target) };
        let change = if is_merge {
            Change::Merge(Box::new(self.merge(table, &target)))
        } else if self.chance(50) {
            Change::Delete(self.maybe(97, |this| this.condition(scope)))
        } else {
            let assignments = self.assignments(table, false, Scope { subqueries: 20, ..scope });
            Change::Update(assignments, self.maybe(80, |this| this.condition(scope)))
        };
        Statement::Change { table: table.name, alias, change }
    }

    fn assignments(&mut self, table: &Table, is_insert: bool, scope: Scope) -> Vec<Assignment> {
        let mut columns = table.columns.clone();
        self.rng.shuffle(&mut columns);
        columns.truncate(self.pick(&[1, 1, 2, 3]));
        if is_insert && columns.iter().all(|column| column.name != ID) {
            columns.push(table.columns[0]);
        }
        let assignments = columns.into_iter().map(|column| {
            let depth = self.pick(&[0, 1, 2]);
            (column, self.expr(column.ty, depth, scope))
        });
        assignments.collect()
    }

    fn merge(&mut self, table: &Table, target: &[Expr]) -> Merge {
        let alias = self.alias();
        let (relation, source) = if self.chance(45) {
            self.table(alias)
        } else {
            let query = select_query(self.select(None, Groups::ByFirstColumn, &[]).0);
            let source = columns(alias, &query.fields());
            (Relation { alias, source: Source::Derived(Box::new(query)) }, source)
        };
        let unique = source[0].clone();
        let column = self.column(unique.ty, target).filter(|_| self.chance(85));
        let value = column.unwrap_or_else(|| self.expr(unique.ty, 1, Scope::of(target)));
        let key = Expr::condition(self.pick(&[&EQUAL, &EQUAL, &NULL_SAFE_EQUAL]), value, unique);
        let both = [target, &source].concat();
        let condition = self.maybe(30, |this| this.condition(Scope::of(&both)));

        let mut clauses = Vec::new();
        for (when, input, counts) in [
            (When::Matched, &both[..], [0, 1, 1, 2]),
            (When::NotMatched, &source, [0, 1, 1, 2]),
            (When::NotMatchedBySource, target, [0, 0, 1, 2]),
        ] {
            let scope = Scope { subqueries: 5, ..Scope::of(input) };
            let is_insert = when == When::NotMatched;
            for following in (0..self.pick(&counts)).rev() {
                let percent = if following > 0 { 100 } else { 40 };
                let condition = self.maybe(percent, |this| this.condition(scope));
                let percent = if is_insert { 100 } else { 65 };
                let values = self.maybe(percent, |this| this.assignments(table, is_insert, scope));
                clauses.push(Clause { when, condition, assignments: values.unwrap_or_default() });
            }
        }
        Merge { source: relation, key, condition, clauses }
    }
}
