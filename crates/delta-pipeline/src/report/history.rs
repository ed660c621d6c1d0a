//! Reads the history of a pipeline's runs and datasets from the event log.

use std::collections::BTreeMap;

use delta_syntax::ast::{
    Argument, BinaryOperator, Expr, Ident, Query, Relation, RelationKind, Select, Window,
};
use serde::Deserialize;

use crate::error::Result;
use crate::events::query;
use crate::graph::Graph;

/// How many recent runs the report shows, for the pipeline and for each expectation.
const RECENT_RUNS: usize = 30;

#[derive(Clone, Deserialize)]
pub(super) struct Event {
    pub time: String,
    pub dataset: Option<String>,
    pub event_type: String,
    pub message: String,
    details: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Details {
    pub rows: u64,
    pub dropped_rows: u64,
    pub seconds: f64,
    pub expectation: String,
    pub passed_records: u64,
    pub failed_records: u64,
}

impl Event {
    pub(super) fn details(&self) -> Details {
        serde_json::from_str(&self.details).unwrap_or_default()
    }

    /// Returns the last word of the event type, such as `updated` or `failed`.
    pub(super) fn state(&self) -> &str {
        self.event_type.rsplit('_').next().unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct DatasetHistory {
    pub last: Option<Event>,
    pub last_update: Option<Event>,
    /// The results of each expectation, by its name, oldest first.
    pub results: BTreeMap<String, Vec<Event>>,
    /// The current row count of the dataset's table, if the table can be read.
    pub rows: Option<u64>,
}

pub(super) struct History {
    pub datasets: Vec<DatasetHistory>,
    /// The final event of each recent run, oldest first.
    pub runs: Vec<Event>,
}

/// Builds the query for a pipeline's recent events of each kind, oldest first.
fn recent_events(pipeline: &str) -> Query {
    let timestamp = || Expr::column("timestamp");
    let pattern = Expr::text(r#""expectation":(.*),"action""#);
    let expectation = Expr::call("regexp_extract", [Expr::column("details"), pattern]);
    let kind = Window {
        base: None,
        partition_by: vec![Expr::column("dataset"), Expr::column("event_type"), expectation],
        order_by: vec![timestamp().sorted(true)],
        frame: None,
    };
    let is_recent = Expr::from(kind.call("row_number", []))
        .binary(BinaryOperator::LessOrEqual, Expr::whole(RECENT_RUNS as i64));
    let argument = Argument { name: None, value: Expr::text(pipeline) };
    let log = RelationKind::Function(Ident::new("event_log"), vec![argument]);
    let recent = Select { qualify: Some(is_recent), ..Select::all_of(log.into()) };

    let time = Expr::call("date_format", [timestamp(), Expr::text("yyyy-MM-dd HH:mm:ss")]);
    let others =
        ["dataset", "event_type", "message", "details"].map(|name| Expr::column(name).into());
    let mut query =
        Query::from(Relation::from(recent).select([time.named("time")].into_iter().chain(others)));
    query.organization.order_by = vec![timestamp().sorted(false)];
    query
}

pub(super) async fn read(graph: &Graph) -> Result<History> {
    #[derive(Deserialize)]
    struct Count {
        n: u64,
    }
    let mut history = History { datasets: Vec::new(), runs: Vec::new() };
    for dataset in &graph.datasets {
        let count = Expr::call("count", [Expr::whole(1)]).named("n");
        let count =
            query::<Count>(graph, Relation::from(dataset.table().clone()).select([count]).into())
                .await;
        history.datasets.push(DatasetHistory {
            rows: count.ok().and_then(|rows| Some(rows.first()?.n)),
            ..DatasetHistory::default()
        });
    }
    for event in query::<Event>(graph, recent_events(&graph.name)).await? {
        let position = graph.datasets.iter().position(|dataset| {
            event.dataset.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(&dataset.name))
        });
        match (position.map(|position| &mut history.datasets[position]), event.event_type.as_str())
        {
            (None, "run_completed" | "run_failed" | "run_stopped") => history.runs.push(event),
            (Some(own), "expectation") => {
                own.results.entry(event.details().expectation).or_default().push(event)
            }
            (Some(own), "dataset_updated") => {
                (own.last_update, own.last) = (Some(event.clone()), Some(event))
            }
            (Some(own), kind) if kind.starts_with("dataset_") => own.last = Some(event),
            _ => {}
        }
    }
    history.runs.drain(..history.runs.len().saturating_sub(RECENT_RUNS));
    Ok(history)
}
