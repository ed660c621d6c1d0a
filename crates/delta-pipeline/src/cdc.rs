//! AUTO CDC: the SQL that turns change events into a table of type 1 or 2.
//!
//! ```text
//! source ── append ──▶ all events so far ── those of the keys with new ones ── MERGE ──▶ target
//! ```
//!
//! A key's rows are always computed from all of its events, so their order and batching cannot matter.
//! The events are a table of their own, and the target needs no tombstones or hidden columns.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use delta_engine::flow::{quote_name, suggestion};
use delta_log::same_name;

use crate::error::{Error, Result};

const SEQUENCE: &str = "__sequence";
const IS_DELETE: &str = "__is_delete";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Columns {
    Only(Vec<String>),
    Except(Vec<String>),
}

impl Default for Columns {
    fn default() -> Self {
        Self::Except(Vec::new())
    }
}

impl Columns {
    fn names(&self) -> &[String] {
        let (Self::Only(names) | Self::Except(names)) = self;
        names
    }

    fn has(&self, name: &str) -> bool {
        self.names().iter().any(|listed| same_name(listed, name)) == matches!(self, Self::Only(_))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Cdc {
    pub keys: Vec<String>,
    pub ignores_nulls: bool,
    pub delete_when: Option<String>,
    pub sequence: Vec<String>,
    pub columns: Columns,
    pub keeps_history: bool,
    pub tracked: Columns,
    /// Whether the events are a Delta change feed, in which one commit has several for a key.
    pub is_of_feed: bool,
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ")
}

/// A form of a column's value that can be compared and ordered.
fn comparable(table: &str, field: &Field) -> String {
    let column = format!("{table}{}", quote_name(field.name()));
    match field.data_type() {
        DataType::Struct(_) | DataType::List(_) | DataType::Map(..) => {
            format!("__identity({column})")
        }
        _ => column,
    }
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
            "keys {} type {kind} track {way} {} nulls {} feed {}",
            list(&self.keys),
            list(&tracked),
            self.ignores_nulls,
            self.is_of_feed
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

    fn same_keys(&self, left: &str, right: &str) -> String {
        let tests =
            self.keys.iter().map(|key| format!("{left}.{0} <=> {right}.{0}", quote_name(key)));
        tests.collect::<Vec<_>>().join(" AND ")
    }

    /// The target's rows for each key with new events in the table `log`. Those with `__gone` must not be there.
    fn rows(&self, log: &str, events: &Schema) -> Result<String> {
        let (keys, values) = (list(&self.keys), self.values(events)?);
        let each = |item: &dyn Fn(&Field, String) -> String| {
            values.iter().map(|field| item(field, quote_name(field.name()))).collect::<String>()
        };
        // The default frame cannot order by a struct.
        let in_order = format!("PARTITION BY {keys} ORDER BY {SEQUENCE} ROWS UNBOUNDED PRECEDING");
        // Of events with one sequence, a delete wins, and then the greatest values, whichever came first.
        // In a change feed, a commit that deletes a key and inserts it has replaced the row.
        let deletes = if self.is_of_feed { "ASC" } else { "DESC" };
        let ties = each(&|field, _| format!(", {} DESC", comparable("", field)));
        let mut sql = format!(
            "WITH __touched AS (SELECT DISTINCT {keys} FROM stream({log})), \
             __all AS (SELECT e.* FROM __touched AS t JOIN {log} AS e ON {}), \
             __events AS (SELECT * FROM __all QUALIFY row_number() OVER (PARTITION BY {keys}, {SEQUENCE} ORDER BY {IS_DELETE} {deletes}{ties}) = 1)",
            self.same_keys("t", "e")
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
    pub(crate) fn all_rows(&self, log: &str, events: &Schema) -> Result<String> {
        Ok(format!(
            "SELECT {} FROM ({}) AS s WHERE NOT __gone",
            list(&self.target_columns(events)),
            self.rows(log, events)?
        ))
    }

    /// The statement that brings a target with these columns up to date.
    pub(crate) fn merge(
        &self,
        target: &str,
        existing: &delta_log::Schema,
        log: &str,
        events: &Schema,
    ) -> Result<String> {
        let (columns, schema) = (self.target_columns(events), self.target_schema(events)?);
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
            self.rows(log, events)?,
            self.same_keys("t", "s"),
            start.unwrap_or_default(),
            each(&differs, " OR "),
            each(&|_, name| format!("t.{name} = s.{name}"), ", "),
            list(&columns),
            each(&|_, name| format!("s.{name}"), ", "),
        ))
    }
}
