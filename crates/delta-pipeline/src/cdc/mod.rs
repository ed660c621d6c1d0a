//! Builds the statements of AUTO CDC, which turns change events into a slowly changing dimension (SCD)
//! table of type 1 or 2.
//!
//! ```text
//! source ── append ──▶ stored events ── all events of each changed key ── MERGE ──▶ target
//! ```
//!
//! A key's rows are always computed from all of that key's events, so the order and batching of
//! events cannot matter. The events are stored in a separate table, so the target needs no
//! tombstones or hidden columns.

mod edits;
mod rows;

use std::ops::Deref;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use delta_engine::internal::StatementContext;
use delta_error::suggestion;
use delta_log::same_name;
use delta_sources::stored::{SEQUENCE, same_keys};
use delta_syntax::ast::{
    Expr, ExprKind, Ident, Item, JoinKind, Query, Relation, Select, SelectItem, Star, Test,
};
use delta_syntax::pipeline::{CdcClauses, Columns};
use delta_syntax::{
    Action, Change, ChangeRows, MergeClauses, Predicate, TableName, When, WhenClause, quote_name,
};

use crate::error::{Error, Result};

/// The column of a stored event that says whether the event deletes its key.
pub(crate) const IS_DELETE: &str = "__is_delete";

/// The clauses of an AUTO CDC flow, with the methods that build their statements.
#[derive(Debug, Clone)]
pub(crate) struct Cdc(pub CdcClauses);

impl Deref for Cdc {
    type Target = CdcClauses;

    fn deref(&self) -> &CdcClauses {
        &self.0
    }
}

/// The stored events of one target.
pub(crate) struct Events {
    /// The table of all events.
    pub all: TableName,
    /// The stream of events that have not been applied to the target yet.
    pub new: Relation,
    pub columns: SchemaRef,
    /// Whether the events come from a Delta change feed, in which one commit can have several
    /// events for a key.
    pub is_change_feed: bool,
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ")
}

/// The column of computed rows that says whether a row must be absent from the target.
const GONE: &str = "__gone";

fn columns<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Vec<Expr> {
    names.into_iter().map(|name| Expr::name([name])).collect()
}

/// Returns the value of `field` in the row `table`, in a form that can be compared and sorted even
/// if its type is nested.
fn comparable(table: Option<&str>, field: &Field) -> Expr {
    let column = Expr::name(table.into_iter().chain([field.name().as_str()]));
    if !field.data_type().is_nested() {
        return column;
    }
    let options = [
        ["ignoreNullFields", "false"],
        ["timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"],
        ["timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"],
    ];
    let options = Expr::call("map", options.into_iter().flatten().map(Expr::text));
    Expr::call("to_json", [column, options])
}

/// Returns a condition that is true if the rows `left` and `right` have the same value of `field`.
fn same_value(field: &Field, left: &str, right: &str) -> Expr {
    comparable(Some(left), field).same_as(comparable(Some(right), field))
}

/// Returns a condition with the words that stand for it in the table's history.
fn predicate(expr: Expr, text: &str) -> Predicate {
    Predicate { expr, text: format!("({text})") }
}

/// Returns a clause of a MERGE that sets the columns `names` to those of the source `s`.
fn assigning<S: AsRef<str>>(
    when: When,
    condition: Option<Predicate>,
    names: impl IntoIterator<Item = S>,
) -> WhenClause {
    let set = names.into_iter().map(|name| {
        let name = name.as_ref();
        (vec![name.to_owned()], Expr::name(["s", name]))
    });
    WhenClause { when, condition, action: Action::Set(set.collect()) }
}

/// Finds an event whose SEQUENCE BY value is or contains NULL. Returns its row index and an error
/// message.
pub(crate) fn event_without_sequence(events: &RecordBatch) -> Option<(usize, String)> {
    let sequence = events.column_by_name(SEQUENCE)?;
    let parts = sequence.as_struct_opt().map_or(&[][..], |parts| parts.columns());
    let with_nulls = parts.iter().chain([sequence]).find(|part| part.null_count() > 0)?;
    Some((
        (0..sequence.len()).find(|row| with_nulls.is_null(*row))?,
        "an event is NULL in SEQUENCE BY".to_owned(),
    ))
}

impl Cdc {
    /// Returns the keys, SCD type, tracked columns and IGNORE NULL UPDATES as normalized text. All
    /// flows into one table must agree on these clauses.
    pub(crate) fn rules(&self) -> String {
        let mut tracked = self.tracked.names().to_vec();
        tracked.sort_unstable();
        let kind = 1 + u8::from(self.keeps_history);
        let way = if self.tracked.has("") { "except" } else { "only" };
        format!(
            "keys {} type {kind} track {way} {} nulls {}",
            list(&self.keys),
            list(&tracked),
            self.ignores_nulls,
        )
        .to_lowercase()
    }

    /// Returns [`Self::event_columns`] as the text that a target stores, to notice a change of them.
    pub(crate) fn event_columns_text(&self) -> String {
        let columns = match &self.columns {
            Columns::Only(names) => {
                list(self.keys.iter().filter(|key| !self.columns.has(key)).chain(names))
            }
            Columns::Except(names) if names.is_empty() => "*".to_owned(),
            Columns::Except(names) => format!("* EXCEPT ({})", list(names)),
        };
        let sequence = match &self.sequence[..] {
            [only] => only.clone(),
            several => format!("struct({})", several.join(", ")),
        };
        format!(
            "{columns}, {sequence} AS {SEQUENCE}, ({}) IS TRUE AS {IS_DELETE}",
            self.delete_when.as_deref().unwrap_or("false")
        )
    }

    /// Returns the select list that turns the source's rows into events.
    pub(crate) fn event_columns(&self, context: &StatementContext) -> Result<Vec<SelectItem>> {
        let own = match &self.columns {
            Columns::Only(names) => {
                columns(self.keys.iter().filter(|key| !self.columns.has(key)).chain(names))
            }
            Columns::Except(names) => {
                let except = names.iter().map(|name| vec![Ident::new(name)]).collect();
                vec![ExprKind::Star(Box::new(Star { except, ..Star::default() })).into()]
            }
        };
        let sequence = self.sequence.iter().map(|sql| context.parse_expr(sql));
        let sequence = match <[_; 1]>::try_from(sequence.collect::<Result<Vec<_>, _>>()?) {
            Ok([only]) => only,
            Err(several) => {
                let fields = several.into_iter().map(|expr| Item { expr, alias: None });
                ExprKind::Struct(fields.collect()).into()
            }
        };
        let is_delete = match &self.delete_when {
            Some(sql) => context.parse_expr(sql)?.is(Test::True),
            None => Expr::boolean(false),
        };
        let added = [sequence.named(SEQUENCE), is_delete.named(IS_DELETE)];
        Ok(own.into_iter().map(SelectItem::from).chain(added).collect())
    }

    /// Returns the value columns of `events`: all but the keys, the sequence and the delete flag.
    /// Fails if KEYS or TRACK HISTORY names a column that `events` lacks.
    fn values<'a>(&self, events: &'a Schema) -> Result<Vec<&'a Field>> {
        let fields = || {
            events
                .fields()
                .iter()
                .map(|field| &**field)
                .filter(|field| ![SEQUENCE, IS_DELETE].contains(&field.name().as_str()))
        };
        let tracked = self
            .tracked
            .names()
            .iter()
            .filter(|name| self.columns.has(name) || self.tracked.has(name));
        if let Some(name) = self
            .keys
            .iter()
            .chain(tracked)
            .find(|name| !fields().any(|field| same_name(field.name(), name)))
        {
            let advice = suggestion(name, fields().map(|field| field.name().as_str()));
            return Err(Error::invalid(format!("the events have no column `{name}`{advice}")));
        }
        Ok(fields()
            .filter(|field| !self.keys.iter().any(|key| same_name(key, field.name())))
            .collect())
    }

    fn target_columns(&self, events: &Schema) -> Vec<String> {
        let own = events
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .filter(|name| ![SEQUENCE, IS_DELETE].contains(name));
        own.chain(["__START_AT", "__END_AT"].into_iter().filter(|_| self.keeps_history))
            .map(str::to_owned)
            .collect()
    }

    /// Returns the target's schema, given the schema of the events.
    pub(crate) fn target_schema(&self, events: &Schema) -> Result<Schema> {
        self.values(events)?;
        let field = |name: String| {
            Ok(events
                .field_with_name(&name)
                .or_else(|_| events.field_with_name(SEQUENCE))?
                .clone()
                .with_name(name))
        };
        Ok(Schema::new(
            self.target_columns(events).into_iter().map(field).collect::<Result<Vec<_>>>()?,
        ))
    }

    /// Returns the target's rows of each key that has new events, as the relation `s`. A row whose
    /// [`GONE`] is true must be absent from the target.
    fn touched_rows(&self, events: &Events) -> Result<Relation> {
        let Events { all, new, columns: schema, is_change_feed } = events;
        let keys = Select { is_distinct: true, ..new.clone().select(columns(&self.keys)) };
        let all = Relation::from(all.clone()).aliased("e");
        let on = same_keys(&self.keys, "t", "e");
        let chosen = Relation::from(keys).aliased("t").join(JoinKind::Inner, all, on);
        let chosen = chosen.select([Expr::star(Some("e"))]);
        Ok(self.rows(chosen.into(), schema, *is_change_feed)?.aliased("s"))
    }

    /// Returns the query that fills a new target.
    pub(crate) fn all_rows(&self, events: &Events) -> Result<Query> {
        let all = self.touched_rows(events)?.select(columns(self.target_columns(&events.columns)));
        Ok(Select { filter: Some(Expr::column(GONE).negated()), ..all }.into())
    }

    /// Returns the MERGE statement that applies the new events to `target`, whose current schema is
    /// `existing`.
    pub(crate) fn merge(
        &self,
        target: TableName,
        existing: &delta_log::Schema,
        events: &Events,
    ) -> Result<ChangeRows> {
        let names = self.target_columns(&events.columns);
        let schema = self.target_schema(&events.columns)?;
        // Update only rows that differ, so that unchanged rows stay out of the target's change
        // feed.
        let differs = schema.fields().iter().map(|field| match existing.index_of(field.name()) {
            Some(_) => same_value(field, "t", "s").negated(),
            None => Expr::name(["s", field.name()]).is(Test::Null).negated(),
        });
        let mut on = same_keys(&self.keys, "t", "s");
        if let Some((_, start)) = schema.fields().find("__START_AT").filter(|_| self.keeps_history)
        {
            on = on.and(comparable(Some("t"), start).equals(comparable(Some("s"), start)));
        }
        let is_gone = Expr::name(["s", GONE]);
        let stays = predicate(is_gone.clone().negated(), "the row is not deleted");
        let is_gone = predicate(is_gone, "the row is deleted");
        let clauses = vec![
            WhenClause { when: When::Matched, condition: Some(is_gone), action: Action::Delete },
            assigning(
                When::Matched,
                Some(predicate(Expr::any(differs), "a value differs")),
                &names,
            ),
            assigning(When::NotMatched, Some(stays), &names),
        ];
        let source = self.touched_rows(events)?;
        let on = predicate(on, "the keys of AUTO CDC are equal");
        let merge = MergeClauses { evolves_schema: true, source, on, clauses };
        Ok(ChangeRows::new(target, "t", Change::Merge(Box::new(merge))))
    }
}
