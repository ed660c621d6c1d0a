//! AUTO CDC: the SQL that turns change events into a table of type 1 or 2.
//!
//! ```text
//! source ── append ──▶ all events so far ── those of the keys with new ones ── MERGE ──▶ target
//! ```
//!
//! A key's rows are always computed from all of its events, so their order and batching cannot matter.
//! The events are a table of their own, and the target needs no tombstones or hidden columns.

use std::ops::Deref;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use delta_error::suggestion;
use delta_log::same_name;
use delta_sources::stored::{IN_PERIOD, SEQUENCE, same_keys};
use delta_syntax::pipeline::{CdcClauses, Columns};
use delta_syntax::quote_name;

use crate::error::{Error, Result};
use crate::flow::comparable;

pub(crate) const IS_DELETE: &str = "__is_delete";

/// The clauses of an AUTO CDC flow, with the methods that turn them into SQL.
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
    /// As SQL, their table, and the stream of those that the target has not had.
    pub all: String,
    pub new: String,
    pub columns: SchemaRef,
    /// Whether they are of a Delta change feed, in which one commit has several for a key.
    pub are_of_feed: bool,
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ")
}

/// The first row of a batch of events that has no place in their order, and what to say of it.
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
    /// What the flows into one table must agree on.
    pub(crate) fn rules(&self) -> String {
        let mut tracked = self.tracked.names().to_vec();
        tracked.sort_unstable();
        let (kind, way) = (
            1 + u8::from(self.keeps_history),
            if self.tracked.has("") { "except" } else { "only" },
        );
        format!(
            "keys {} type {kind} track {way} {} nulls {}",
            list(&self.keys),
            list(&tracked),
            self.ignores_nulls,
        )
        .to_lowercase()
    }

    /// The select list that makes events of the source's rows.
    pub(crate) fn event_columns(&self) -> String {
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

    /// The columns of events that are neither keys nor helpers. Fails if the rules name one that they lack.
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

    /// The target's columns, for events with these.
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

    /// The target's rows for each key with new events. Those with `__gone` must not be there.
    fn touched_rows(&self, events: &Events) -> Result<String> {
        let Events { all, new, columns, are_of_feed } = events;
        let chosen = format!(
            "SELECT e.* FROM (SELECT DISTINCT {} FROM {new}) AS t JOIN {all} AS e ON {}",
            list(&self.keys),
            same_keys(&self.keys, "t", "e")
        );
        self.rows(&chosen, columns, *are_of_feed)
    }

    /// The rows that the events of the query `chosen` make, with `__gone`.
    fn rows(&self, chosen: &str, events: &Schema, are_of_feed: bool) -> Result<String> {
        let (keys, values) = (list(&self.keys), self.values(events)?);
        let each = |item: &dyn Fn(&Field, String) -> String| {
            values.iter().map(|field| item(field, quote_name(field.name()))).collect::<String>()
        };
        // The default frame cannot order by a struct.
        let in_order = format!("PARTITION BY {keys} ORDER BY {SEQUENCE} ROWS UNBOUNDED PRECEDING");
        // Of events with one sequence, a delete wins, and then the greatest values, whichever came first.
        // In a change feed, a commit that deletes a key and inserts it has replaced the row.
        let deletes = if are_of_feed { "ASC" } else { "DESC" };
        let ties = each(&|field, _| format!(", {} DESC", comparable("", field)));
        let mut sql = format!(
            "WITH __all AS ({chosen}), \
             __events AS (SELECT * FROM __all QUALIFY row_number() OVER (PARTITION BY {keys}, {SEQUENCE} ORDER BY {IS_DELETE} {deletes}{ties}) = 1)"
        );
        let mut last = "__events";
        if self.ignores_nulls {
            let life = format!(
                "PARTITION BY {keys}, __life, {IS_DELETE} ORDER BY {SEQUENCE} ROWS UNBOUNDED PRECEDING"
            );
            let filled = each(&|_, name| {
                format!(", last_value({name}) IGNORE NULLS OVER ({life}) AS {name}")
            });
            sql += &format!(
                ", __lives AS (SELECT *, count(nullif({IS_DELETE}, false)) OVER ({in_order}) AS __life FROM __events), \
                 __filled AS (SELECT {keys}, {SEQUENCE}, {IS_DELETE}{filled} FROM __lives)"
            );
            last = "__filled";
        }
        if !self.keeps_history {
            return Ok(format!(
                "{sql} SELECT *, {IS_DELETE} AS __gone FROM {last} QUALIFY row_number() OVER (PARTITION BY {keys} ORDER BY {SEQUENCE} DESC ROWS UNBOUNDED PRECEDING) = 1"
            ));
        }
        let differs =
            each(&|field, _| match (self.tracked.has(field.name()), comparable("", field)) {
                (true, value) => format!(" OR NOT (lag({value}) OVER ({in_order}) <=> {value})"),
                (false, _) => String::new(),
            });
        // Any event may once have started a row, so each one yields a row or says that there is none.
        let period = format!(
            "PARTITION BY {keys}, __period ORDER BY {SEQUENCE} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
        );
        let latest = each(&|_, name| format!(", last_value({name}) OVER ({period}) AS {name}"));
        Ok(format!(
            "{sql}, __marked AS (SELECT *, lead({SEQUENCE}) OVER ({in_order}) AS __next, \
               {IS_DELETE} OR lag({IS_DELETE}) OVER ({in_order}) IS NOT FALSE{differs} AS __starts FROM {last}), \
             __periods AS (SELECT *, count(nullif(__starts, false)) OVER ({in_order}) AS __period FROM __marked) \
             SELECT {keys}{latest}, {SEQUENCE} AS __START_AT, last_value(__next) OVER ({period}) AS __END_AT, \
               {IS_DELETE} OR NOT __starts AS __gone FROM __periods"
        ))
    }

    /// The query for a new target.
    pub(crate) fn all_rows(&self, events: &Events) -> Result<String> {
        Ok(format!(
            "SELECT {} FROM ({}) AS s WHERE NOT __gone",
            list(&self.target_columns(&events.columns)),
            self.touched_rows(events)?
        ))
    }

    /// The statement that brings a target with these columns up to date.
    pub(crate) fn merge(
        &self,
        target: &str,
        existing: &delta_log::Schema,
        events: &Events,
    ) -> Result<String> {
        let (columns, schema) =
            (self.target_columns(&events.columns), self.target_schema(&events.columns)?);
        let each = |item: &dyn Fn(&Field, String) -> String, separator| {
            schema
                .fields()
                .iter()
                .map(|field| item(field, quote_name(field.name())))
                .collect::<Vec<_>>()
                .join(separator)
        };
        // A row that stays as it is should not show up in the target's change feed.
        let differs = |field: &Field, _| match existing.index_of(field.name()) {
            Some(_) => format!("NOT ({} <=> {})", comparable("t.", field), comparable("s.", field)),
            None => format!("s.{} IS NOT NULL", quote_name(field.name())),
        };
        let start = schema.fields().find("__START_AT").filter(|_| self.keeps_history);
        let start = start.map(|(_, field)| {
            format!(" AND {} = {}", comparable("t.", field), comparable("s.", field))
        });
        Ok(format!(
            "MERGE WITH SCHEMA EVOLUTION INTO {target} AS t USING ({}) AS s ON {}{} \
             WHEN MATCHED AND s.__gone THEN DELETE WHEN MATCHED AND ({}) THEN UPDATE SET {} \
             WHEN NOT MATCHED AND NOT s.__gone THEN INSERT ({}) VALUES ({})",
            self.touched_rows(events)?,
            same_keys(&self.keys, "t", "s"),
            start.unwrap_or_default(),
            each(&differs, " OR "),
            each(&|_, name| format!("t.{name} = s.{name}"), ", "),
            list(&columns),
            each(&|_, name| format!("s.{name}"), ", "),
        ))
    }

    /// The statement that makes the stored events agree with a target that something else has changed.
    ///
    /// For each key whose rows differ from what its applied events give, every event gets the values of the
    /// row that holds at its sequence, or becomes a delete if none does. Each period gets events at its ends.
    pub(crate) fn follow(
        &self,
        target: &str,
        existing: &delta_log::Schema,
        events: &Events,
    ) -> Result<String> {
        let Events { all, new, columns, are_of_feed } = events;
        let is_shared =
            |name: &str| [SEQUENCE, IS_DELETE].contains(&name) || existing.index_of(name).is_some();
        let shared = columns.fields().iter().filter(|field| is_shared(field.name())).cloned();
        let columns = Schema::new(shared.collect::<Vec<_>>());
        let (keys, sequence) = (list(&self.keys), columns.field_with_name(SEQUENCE)?);
        let is_same_event = |other: &str| {
            let sequences =
                [comparable("e.", sequence), comparable(&format!("{other}."), sequence)];
            format!("{} AND {}", same_keys(&self.keys, "e", other), sequences.join(" = "))
        };
        let schema = self.target_schema(&columns)?;
        let is_same_row = schema
            .fields()
            .iter()
            .map(|field| format!("{} <=> {}", comparable("t.", field), comparable("s.", field)));
        let is_same_row = is_same_row.collect::<Vec<_>>().join(" AND ");
        let (mut points, mut holds) =
            (format!("SELECT {keys}, {SEQUENCE} FROM __applied"), same_keys(&self.keys, "e", "t"));
        if self.keeps_history {
            for end in ["__START_AT", "__END_AT"] {
                points += &format!(
                    " UNION ALL SELECT {keys}, {end} AS {SEQUENCE} FROM {target} WHERE {end} IS NOT NULL"
                );
            }
            holds += &format!(" AND {IN_PERIOD}");
        }
        let own: Vec<_> = self.keys.iter().map(|key| format!("e.{}", quote_name(key))).collect();
        let values: Vec<_> =
            self.values(&columns)?.iter().map(|field| quote_name(field.name())).collect();
        let each = |item: &dyn Fn(&String) -> String| values.iter().map(item).collect::<String>();
        Ok(format!(
            "MERGE INTO {all} AS e USING (\
               WITH __applied AS (SELECT e.* FROM {all} AS e LEFT ANTI JOIN {new} AS p ON {is_pending}), \
               __expected AS (SELECT * FROM ({rows}) AS s WHERE NOT __gone), \
               __edited AS (SELECT {keys} FROM __expected AS s LEFT ANTI JOIN {target} AS t ON {is_same_row} \
                 UNION ALL SELECT {keys} FROM {target} AS t LEFT ANTI JOIN __expected AS s ON {is_same_row}), \
               __points AS (SELECT e.* FROM ({points}) AS e LEFT SEMI JOIN __edited AS k ON {is_edited}) \
               SELECT {own}, e.{SEQUENCE}, t.__found IS NULL AS {IS_DELETE}{taken} \
               FROM __points AS e LEFT JOIN (SELECT *, 1 AS __found FROM {target}) AS t ON {holds} \
               QUALIFY row_number() OVER (PARTITION BY {own}, e.{SEQUENCE} ORDER BY t.__found ROWS UNBOUNDED PRECEDING) = 1\
             ) AS s ON {is_stored} WHEN MATCHED THEN UPDATE SET e.{IS_DELETE} = s.{IS_DELETE}{set} \
             WHEN NOT MATCHED THEN INSERT ({keys}, {SEQUENCE}, {IS_DELETE}{names}) VALUES ({keys}, {SEQUENCE}, {IS_DELETE}{names})",
            is_pending = is_same_event("p"),
            rows = self.rows("SELECT * FROM __applied", &columns, *are_of_feed)?,
            is_edited = same_keys(&self.keys, "e", "k"),
            own = own.join(", "),
            taken = each(&|name| format!(", t.{name}")),
            is_stored = is_same_event("s"),
            set = each(&|name| format!(", e.{name} = s.{name}")),
            names = each(&|name| format!(", {name}")),
        ))
    }
}
