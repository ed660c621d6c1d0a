//! Generates the SQL for AUTO CDC, which turns change events into a slowly changing dimension (SCD)
//! table of type 1 or 2.
//!
//! ```text
//! source ── append ──▶ stored events ── all events of each changed key ── MERGE ──▶ target
//! ```
//!
//! A key's rows are always computed from all of that key's events, so the order and batching of
//! events cannot matter. The events are stored in a separate table, so the target needs no
//! tombstones or hidden columns.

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

/// The column of a stored event that says whether the event deletes its key.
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
    /// The SQL name of the table of all events.
    pub all: String,
    /// The SQL for the stream of events that have not been applied to the target yet.
    pub new: String,
    pub columns: SchemaRef,
    /// Whether the events come from a Delta change feed, in which one commit can have several
    /// events for a key.
    pub is_change_feed: bool,
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ")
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

    /// Returns the select list that turns the source's rows into events.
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

    /// Returns a query for the target's rows of each key that has new events. A row whose `__gone`
    /// column is true must be absent from the target.
    fn touched_rows(&self, events: &Events) -> Result<String> {
        let Events { all, new, columns, is_change_feed } = events;
        let chosen = format!(
            "SELECT e.* FROM (SELECT DISTINCT {} FROM {new}) AS t JOIN {all} AS e ON {}",
            list(&self.keys),
            same_keys(&self.keys, "t", "e")
        );
        self.rows(&chosen, columns, *is_change_feed)
    }

    /// Returns a query that computes target rows from the events that the query `chosen` selects.
    /// The extra column `__gone` is true for rows that must be absent from the target.
    fn rows(&self, chosen: &str, events: &Schema, is_change_feed: bool) -> Result<String> {
        let keys = list(&self.keys);
        let values = self.values(events)?;
        let each = |item: &dyn Fn(&Field, String) -> String| {
            values.iter().map(|field| item(field, quote_name(field.name()))).collect::<String>()
        };
        // Use a ROWS frame, because the default RANGE frame cannot order by a struct.
        let in_order = format!("PARTITION BY {keys} ORDER BY {SEQUENCE} ROWS UNBOUNDED PRECEDING");
        // Among a key's events with the same sequence value, a delete wins, and otherwise the
        // greatest values, regardless of arrival order. In a change feed the insert wins instead,
        // because a commit that deletes and inserts a key has replaced the row.
        let deletes = if is_change_feed { "ASC" } else { "DESC" };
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
        // A period is one row of SCD type 2 history. An event that starts no period now may have
        // started one in an earlier run, so it yields a `__gone` row that deletes that period.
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

    /// Returns the query that fills a new target.
    pub(crate) fn all_rows(&self, events: &Events) -> Result<String> {
        Ok(format!(
            "SELECT {} FROM ({}) AS s WHERE NOT __gone",
            list(&self.target_columns(&events.columns)),
            self.touched_rows(events)?
        ))
    }

    /// Returns the MERGE statement that applies the new events to `target`, whose current schema is
    /// `existing`.
    pub(crate) fn merge(
        &self,
        target: &str,
        existing: &delta_log::Schema,
        events: &Events,
    ) -> Result<String> {
        let columns = self.target_columns(&events.columns);
        let schema = self.target_schema(&events.columns)?;
        let each = |item: &dyn Fn(&Field, String) -> String, separator| {
            schema
                .fields()
                .iter()
                .map(|field| item(field, quote_name(field.name())))
                .collect::<Vec<_>>()
                .join(separator)
        };
        // Update only rows that differ, so that unchanged rows stay out of the target's change
        // feed.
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

    /// Returns the MERGE statement that rewrites the stored events to match a target that was
    /// edited outside of the pipeline.
    ///
    /// The statement affects each key whose target rows differ from the result of its applied
    /// events. Every event of such a key gets the values of the target row that is valid at the
    /// event's sequence value, or becomes a delete if no row is. For SCD type 2, events are also
    /// added at the start and end of each period.
    pub(crate) fn follow(
        &self,
        target: &str,
        existing: &delta_log::Schema,
        events: &Events,
    ) -> Result<String> {
        let Events { all, new, columns, is_change_feed } = events;
        let is_shared =
            |name: &str| [SEQUENCE, IS_DELETE].contains(&name) || existing.index_of(name).is_some();
        let shared = columns.fields().iter().filter(|field| is_shared(field.name())).cloned();
        let columns = Schema::new(shared.collect::<Vec<_>>());
        let keys = list(&self.keys);
        let sequence = columns.field_with_name(SEQUENCE)?;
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
        let mut points = format!("SELECT {keys}, {SEQUENCE} FROM __applied");
        let mut holds = same_keys(&self.keys, "e", "t");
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
            rows = self.rows("SELECT * FROM __applied", &columns, *is_change_feed)?,
            is_edited = same_keys(&self.keys, "e", "k"),
            own = own.join(", "),
            taken = each(&|name| format!(", t.{name}")),
            is_stored = is_same_event("s"),
            set = each(&|name| format!(", e.{name} = s.{name}")),
            names = each(&|name| format!(", {name}")),
        ))
    }
}
