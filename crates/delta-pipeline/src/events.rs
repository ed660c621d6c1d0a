//! Writes the event log, a Delta table that all of a warehouse's pipelines share.

use chrono::{SecondsFormat, Utc};
use delta_engine::internal::{new_binder, write};
use delta_engine::{Progress, Session, to_json};
use delta_sources::stored::{EVENT_COLUMNS, FORMAT};
use delta_syntax::ast::{Body, Expr, ExprKind, Item, Literal, Query, RelationKind};
use delta_syntax::pipeline::Action;
use delta_syntax::{
    CreateTable, IfExists, Insert, InsertColumns, Statement, TableName, Write, parse_columns,
};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::status::{State, Update};
use crate::tables::{find_table, lookup, path_of, start};

const ATTEMPTS: usize = 5;

/// The property that packs the small files of a table of events.
pub(crate) const AUTO_COMPACT: &str = "delta.autoOptimize.autoCompact";

fn log_table(session: &Session) -> Result<TableName> {
    Ok(path_of(&lookup(session).warehouse().event_log()?))
}

/// Returns the name of the event log table, or `None` if that table does not exist yet.
pub(crate) async fn existing_log(session: &Session) -> Result<Option<TableName>> {
    let table = log_table(session)?;
    Ok(find_table(session, &table).await?.map(|_| table))
}

/// Runs a query, usually on the event log, and deserializes each row into a `T`.
pub(crate) async fn query<T: serde::de::DeserializeOwned>(
    graph: &Graph,
    query: Query,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for batch in start(&graph.session, query).await?.collect().await? {
        for row in to_json(&batch)? {
            let row = serde_json::from_str(&row);
            all.push(
                row.map_err(|error| Error::invalid(format!("the event log is damaged: {error}")))?,
            );
        }
    }
    Ok(all)
}

/// Removes the example values from a notice about input files. Such notices put values in single
/// quotes.
fn without_examples(notice: &str) -> String {
    match notice.find('\'').zip(notice.rfind('\'')) {
        Some((first, last)) if first < last => {
            format!("{}…{}", &notice[..first], &notice[last + 1..])
        }
        _ => notice.to_owned(),
    }
}

/// Buffers the events of one run, and appends them to the event log.
pub(crate) struct EventLog<'a> {
    graph: &'a Graph,
    run_id: String,
    /// The events that have not been written yet, each as a row of VALUES.
    pending: Vec<Expr>,
}

impl<'a> EventLog<'a> {
    pub(crate) fn new(graph: &'a Graph, is_full_refresh: bool) -> Self {
        let mut log = Self { graph, run_id: uuid::Uuid::new_v4().to_string(), pending: Vec::new() };
        log.add(
            "INFO",
            "run_started",
            None,
            "The run has started",
            &json!({"full_refresh": is_full_refresh}),
        );
        log
    }

    fn add(
        &mut self,
        level: &str,
        kind: &str,
        dataset: Option<&str>,
        message: &str,
        details: &Value,
    ) {
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        let json = details.to_string();
        let expectation = details["expectation"].as_str();
        let texts = [
            Some(&*self.graph.name),
            Some(&self.run_id),
            Some(&now),
            Some(level),
            Some(kind),
            dataset,
            Some(message),
            Some(&json),
            expectation,
        ];
        let counts = ["passed_records", "failed_records"].map(|name| details[name].as_i64());
        let texts = texts.into_iter().map(|text| text.map(Expr::text));
        let cells = texts.chain(counts.map(|count| count.map(Expr::whole)));
        let cells =
            cells.map(|cell| Item { expr: cell.unwrap_or(Literal::Null.into()), alias: None });
        self.pending.push(ExprKind::Row(cells.collect()).into());
    }

    pub(crate) fn dataset(&mut self, update: &Update) {
        let dataset = Some(update.dataset.as_str());
        for result in &update.results {
            let message = format!(
                "{} of {} rows have failed `{}`",
                result.failed,
                result.passed + result.failed,
                result.name
            );
            let level = match result.action {
                _ if result.failed == 0 => "INFO",
                Action::Fail => "ERROR",
                Action::Warn | Action::Drop => "WARN",
            };
            let details = json!({"expectation": result.name, "action": result.action, "passed_records": result.passed, "failed_records": result.failed});
            self.add(level, "expectation", dataset, &message, &details);
        }
        for notice in &update.notices {
            self.add(
                if notice.starts_with("Warning") { "WARN" } else { "INFO" },
                "notice",
                dataset,
                &without_examples(notice),
                &json!({}),
            );
        }
        for omission in &update.omissions {
            self.add("ERROR", "omission", dataset, &omission.without_values(), &json!({}));
        }
        let (level, message) = match (update.state, &update.error) {
            (State::Failed, Some(error)) => ("ERROR", error.without_values()),
            (State::Updated | State::Unchanged, _) => ("INFO", update.summary()),
            _ => ("WARN", update.summary()),
        };
        let details = json!({"rows": update.rows, "dropped_rows": update.dropped_rows, "seconds": update.time.as_secs_f64()});
        self.add(level, &format!("dataset_{}", update.state), dataset, &message, &details);
    }

    pub(crate) fn end(&mut self, updates: &[Update]) {
        let has = |state| updates.iter().any(|update| update.state == state);
        let (level, end) = if has(State::Failed) {
            ("ERROR", "failed")
        } else if has(State::Stopped) {
            ("WARN", "stopped")
        } else {
            ("INFO", "completed")
        };
        self.add(level, &format!("run_{end}"), None, &format!("The run has {end}"), &json!({}));
    }

    pub(crate) async fn flush(&mut self) -> Result<()> {
        for _ in 1..ATTEMPTS {
            match self.write().await {
                Err(error) if error.is_conflict() => {}
                outcome => return outcome,
            }
        }
        self.write().await
    }

    async fn write(&mut self) -> Result<()> {
        let mut session = self.graph.session.fork();
        let table = log_table(&session)?;
        if find_table(&session, &table).await?.is_none() {
            // `pipeline.format = 2` marks an event log whose messages quote no data values. An
            // older log's messages may quote values.
            let properties = [(AUTO_COMPACT, "true"), (FORMAT, "2")];
            let create = CreateTable {
                if_exists: IfExists::Keep,
                columns: parse_columns(EVENT_COLUMNS)?,
                properties: properties
                    .map(|(key, value)| (key.to_owned(), value.to_owned()))
                    .into(),
                ..CreateTable::new(table.clone())
            };
            let create = Statement::Write(Write::Create(Box::new(create)));
            session.execute_built(create, Progress::default()).await?;
        }
        let rows = RelationKind::Values(self.pending.clone());
        let rows = Query::from(Body::Relation(Box::new(rows.into()))).into();
        let insert = Insert {
            evolves_schema: false,
            columns: InsertColumns::ByPosition,
            ..Insert::evolving_by_name(table, rows)
        };
        write(&mut new_binder(&lookup(&session)), Write::Insert(Box::new(insert))).await?;
        self.pending.clear();
        Ok(())
    }
}
