//! Rewrites the stored events to match a target that was edited outside of the pipeline.

use arrow::datatypes::Schema;
use delta_sources::stored::{SEQUENCE, in_period, same_keys};
use delta_syntax::ast::{Expr, JoinKind, Query, Relation, Select, SelectItem, Test, Window};
use delta_syntax::{Change, ChangeRows, MergeClauses, TableName, When};

use super::{Cdc, Events, GONE, IS_DELETE, assigning, columns, comparable, predicate, same_value};
use crate::error::Result;

impl Cdc {
    /// Returns the MERGE statement that makes the stored events give the rows of `target`.
    ///
    /// The statement affects each key whose target rows differ from the result of its applied
    /// events. Every event of such a key gets the values of the target row that is valid at the
    /// event's sequence value, or becomes a delete if no row is. For SCD type 2, events are also
    /// added at the start and end of each period.
    pub(crate) fn follow(
        &self,
        target: TableName,
        existing: &delta_log::Schema,
        events: &Events,
    ) -> Result<ChangeRows> {
        let Events { all, new, columns: schema, is_change_feed } = events;
        let target = Relation::from(target);
        let is_shared =
            |name: &str| [SEQUENCE, IS_DELETE].contains(&name) || existing.index_of(name).is_some();
        let shared = schema.fields().iter().filter(|field| is_shared(field.name())).cloned();
        let schema = Schema::new(shared.collect::<Vec<_>>());
        let sequence = schema.field_with_name(SEQUENCE)?;
        let is_same_event = |other| {
            let is_same = comparable(Some("e"), sequence).equals(comparable(Some(other), sequence));
            same_keys(&self.keys, "e", other).and(is_same)
        };
        let stored = Relation::from(all.clone()).aliased("e");
        let applied = stored.join(JoinKind::LeftAnti, new.clone().aliased("p"), is_same_event("p"));
        let applied = Relation::from(applied.select([Expr::star(Some("e"))]));
        let edited = self.edited_keys(&target, applied.clone(), &schema, *is_change_feed)?;
        let is_edited = same_keys(&self.keys, "e", "k");
        let points = self.points(&target, applied).aliased("e");
        let points = points.join(JoinKind::LeftSemi, edited.aliased("k"), is_edited);
        let points = Relation::from(points.select([Expr::star(Some("e"))]));

        let values: Vec<_> = self.values(&schema)?.iter().map(|own| own.name().as_str()).collect();
        let changed = || [IS_DELETE].into_iter().chain(values.iter().copied());
        let identity = self.keys.iter().map(String::as_str).chain([SEQUENCE]);
        let clauses = vec![
            assigning(When::Matched, None, changed()),
            assigning(When::NotMatched, None, identity.chain(changed())),
        ];
        let source = self.events_at(points, target, &values).aliased("s");
        let on = predicate(is_same_event("s"), "the keys and the sequence are equal");
        let merge = MergeClauses { evolves_schema: false, source, on, clauses };
        Ok(ChangeRows::new(all.clone(), "e", Change::Merge(Box::new(merge))))
    }

    /// Returns the keys whose rows in `target` differ from those that the `applied` events give.
    fn edited_keys(
        &self,
        target: &Relation,
        applied: Relation,
        events: &Schema,
        is_change_feed: bool,
    ) -> Result<Relation> {
        let expected = Select::all_of(self.rows(applied, events, is_change_feed)?);
        let expected = Select { filter: Some(Expr::column(GONE).negated()), ..expected };
        let expected = Relation::from(expected).aliased("s");
        let actual = target.clone().aliased("t");
        let schema = self.target_schema(events)?;
        let is_same = Expr::all(schema.fields().iter().map(|field| same_value(field, "t", "s")));
        let only_in = |left: &Relation, right: &Relation| {
            let rows = left.clone().join(JoinKind::LeftAnti, right.clone(), is_same.clone());
            Query::from(rows.select(columns(&self.keys)))
        };
        Ok(only_in(&expected, &actual).union_all(only_in(&actual, &expected)).into())
    }

    /// Returns the keys and sequence values at which the target's rows may change.
    fn points(&self, target: &Relation, applied: Relation) -> Relation {
        let at = |rows: Relation, column: &str| {
            let keys = columns(&self.keys).into_iter().map(SelectItem::from);
            rows.select(keys.chain([Expr::column(column).named(SEQUENCE)]))
        };
        let mut points = Query::from(at(applied, SEQUENCE));
        if self.keeps_history {
            for end in ["__START_AT", "__END_AT"] {
                let filter = Some(Expr::column(end).is(Test::Null).negated());
                points = points.union_all(Select { filter, ..at(target.clone(), end) });
            }
        }
        points.into()
    }

    /// Returns an event for each of `points`, with the `values` of the row of `target` that is valid
    /// there, or a delete if none is.
    fn events_at(&self, points: Relation, target: Relation, values: &[&str]) -> Relation {
        let holds = same_keys(&self.keys, "e", "t");
        let holds = if self.keeps_history { holds.and(in_period()) } else { holds };
        let rows = target.select([Expr::star(None).into(), Expr::whole(1).named("__found")]);
        let rows =
            points.aliased("e").join(JoinKind::Left, Relation::from(rows).aliased("t"), holds);

        let identity = self.keys.iter().map(String::as_str).chain([SEQUENCE]);
        let identity: Vec<_> = identity.map(|name| Expr::name(["e", name])).collect();
        let found = Expr::name(["t", "__found"]);
        let mut items: Vec<_> = identity.iter().cloned().map(SelectItem::from).collect();
        items.push(found.clone().is(Test::Null).named(IS_DELETE));
        items.extend(values.iter().map(|name| SelectItem::from(Expr::name(["t", name]))));
        let order_by = vec![found.sorted(false)];
        let window = Window { base: None, partition_by: identity, order_by, frame: None };
        super::rows::first_of_each(rows.select(items), &window)
    }
}
