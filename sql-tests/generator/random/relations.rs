//! Generates random FROM clauses. `outer` holds the columns that a subquery may be correlated with.

use super::expressions::Scope;
use super::queries::all_of;
use super::{Cte, Generator};
use crate::relation_forms::{GENERATORS, RESHAPINGS};
use crate::rng::pick;
use crate::tree::{self, Alias, Expr, JoinKind, Joined, Kind, Relation, Source, columns};

const JOIN_KINDS: &[JoinKind] = {
    use JoinKind::{Anti, Full, Inner, Left, Right, Semi};
    &[Inner, Inner, Inner, Inner, Left, Left, Left, Right, Full, Full, Semi, Anti]
};

impl Generator<'_> {
    /// Generates a FROM clause, and also returns its columns.
    pub(super) fn joins(&mut self, is_grouped: bool, outer: &[Expr]) -> (Vec<Joined>, Vec<Expr>) {
        let is_bare = !is_grouped && self.chance(15);
        let alias = if is_bare { None } else { self.alias() };
        let (relation, mut input) = self.relation(alias, outer);
        let mut joins = vec![Joined { kind: JoinKind::Inner, relation, on: None }];
        while !is_bare && self.tables_left > 0 && self.chance(42) {
            let alias = self.alias();
            if self.chance(18) {
                joins.push(self.lateral_join(alias, false, &mut input));
                continue;
            }
            let (relation, added) = self.relation(alias, outer);
            let kind = self.pick(JOIN_KINDS);
            let both = [&input[..], &added].concat();
            let subqueries = if kind == JoinKind::Inner { 5 } else { 0 };
            let on = all_of([
                self.maybe(85, |this| this.comparison_between(&input, &added)),
                self.maybe(8, |this| this.comparison_between(&input, &added)),
                self.maybe(16, |this| this.condition(Scope { subqueries, ..Scope::of(&both) })),
            ]);
            let join = Joined { kind, relation, on };
            if join.is_visible_at(joins.len()) {
                input = both;
            }
            joins.push(join);
        }
        while !is_bare && self.tables_left >= 0 && self.chance(5) {
            let alias = self.alias();
            joins.push(self.lateral_join(alias, true, &mut input));
        }
        (joins, input)
    }

    /// Generates a join with a relation that uses the columns of `input`, and adds its own to them.
    fn lateral_join(&mut self, alias: Alias, is_view: bool, input: &mut Vec<Expr>) -> Joined {
        let source = if is_view || self.chance(40) {
            self.tables_left -= 1;
            let form = self.pick(&GENERATORS.iter().collect::<Vec<_>>());
            let scope = Scope::of(input);
            let ty = self.any_type(scope);
            let args = self.call(Kind::Scalar(&form.form), &form.form, ty, 1, scope).args;
            Source::Generator(tree::Generator { form, args, is_view })
        } else {
            Source::Lateral(Box::new(self.query(None, input)))
        };
        let added = columns(alias, &source.own_fields());
        let on =
            self.maybe(if is_view { 0 } else { 30 }, |this| this.comparison_between(input, &added));
        input.extend(added);
        let kind = self.pick(&[JoinKind::Inner, JoinKind::Left]);
        Joined { kind, relation: Relation { alias, source }, on }
    }

    fn reshaped(&mut self) -> Source {
        let reshaping = self.pick(&RESHAPINGS.iter().collect::<Vec<_>>());
        let table = self.pick(&self.setup.tables.iter().collect::<Vec<_>>());
        let any = self.pick(&table.columns).ty;
        let types: Vec<_> = reshaping.form.params.iter().map(|slot| slot.unwrap_or(any)).collect();
        Source::Reshaped(reshaping, Box::new(self.query(Some(&types), &[])))
    }

    fn relation(&mut self, alias: Alias, outer: &[Expr]) -> (Relation, Vec<Expr>) {
        let (source, fields) = if !self.ctes.is_empty() && self.chance(60) {
            let Cte { number, fields, tables } = pick(self.rng, &self.ctes);
            self.tables_left -= tables;
            (Source::Cte(number), fields)
        } else if self.tables_left > 0 && alias.is_some() && self.chance(10) {
            let source = self.reshaped();
            let fields = source.own_fields();
            (source, fields)
        } else if self.tables_left > 0 && self.chance(25) {
            let outer = if self.chance(40) { outer } else { &[] };
            let query = self.query(None, outer);
            let fields = query.fields();
            (Source::Derived(Box::new(query)), fields)
        } else {
            return self.table(alias);
        };
        (Relation { alias, source }, columns(alias, &fields))
    }

    pub(super) fn table(&mut self, alias: Alias) -> (Relation, Vec<Expr>) {
        self.tables_left -= 1;
        let table = self.pick(&self.setup.tables.iter().collect::<Vec<_>>());
        (Relation { alias, source: Source::Table(table.name) }, columns(alias, &table.fields()))
    }
}
