//! Brings one dataset up to date.
//!
//! A dataset's table has these properties, of which the first is the version of their format:
//!
//! | Property | Holds |
//! |---|---|
//! | `pipeline.format` | `1` |
//! | `pipeline.layout` | `view`, or a hash of what a streaming table cannot change |
//! | `pipeline.clauses` | A hash of what it can change |
//! | `pipeline.flows` | As JSON, the names of its flows, each with a hash of how it makes change events |
//! | `pipeline.inputs`, `pipeline.version` | What a materialized view was computed from, and in which of its versions |
//! | `pipeline.events` | The folder with the events of an AUTO CDC target |
//! | `pipeline.files.*`, `pipeline.place.*` | The columns of a stream's files so far, and a hash of where they are |

mod cut_values;
mod dry_run;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Schema;
use delta_engine::flow::{Flow, FlowOptions, ROWS, find_table, own_folder, quote_text};
use delta_engine::{Progress, Report};
use delta_log::{Snapshot, TableStore};
use futures::TryStreamExt;

use crate::cdc::Cdc;
use crate::dataset::{Dataset, Feed, Kind, short_hash};
use crate::error::{Error, Result};
use crate::expectations::{Gate, checked_query};
use crate::graph::Graph;
use crate::status::{Outcome, State, Update};
use cut_values::check_nothing_is_cut;
pub(crate) use dry_run::check_all;

const FORMAT: (&str, &str) = ("pipeline.format", "1");
const LAYOUT: &str = "pipeline.layout";
const CLAUSES: &str = "pipeline.clauses";
const FLOWS: &str = "pipeline.flows";
const INPUTS: &str = "pipeline.inputs";
const VERSION: &str = "pipeline.version";
const EVENTS: &str = "pipeline.events";

/// To tell whether a view's inputs have changed, the start of this many files will mostly do.
const GLANCED_FILES: usize = 8;

fn property<'a>(table: &'a Snapshot, key: &str) -> Option<&'a str> {
    table.metadata().properties.get(key)
}

/// One dataset's work in one run, over all of its attempts.
pub(crate) struct Work<'a> {
    graph: &'a Graph,
    dataset: &'a Dataset,
    progress: Progress,
    /// Whether the table is still to be replaced.
    starts_over: bool,
    /// Whether a view is computed again only because its query is volatile.
    pub refreshes_volatile: bool,
    pub update: Update,
}

impl<'a> Work<'a> {
    pub(crate) fn new(
        graph: &'a Graph,
        dataset: &'a Dataset,
        progress: Progress,
        is_full_refresh: bool,
    ) -> Self {
        let starts_over = is_full_refresh && !dataset.settings.is_spared_by_refresh;
        Self {
            graph,
            dataset,
            progress,
            starts_over,
            refreshes_volatile: true,
            update: Update::new(&dataset.name, State::Unchanged),
        }
    }

    fn options(&self, flow: &str) -> FlowOptions {
        FlowOptions {
            name: flow.to_owned(),
            table: self.dataset.name.clone(),
            definition: self.dataset.create_statement(false),
            is_from_scratch: self.starts_over,
            views: self.graph.views.clone(),
            progress: self.progress.clone(),
            ..FlowOptions::default()
        }
    }

    fn layout(&self) -> String {
        if self.dataset.kind == Kind::Materialized {
            "view".to_owned()
        } else {
            self.dataset.layout()
        }
    }

    fn clauses(&self) -> String {
        short_hash(&(self.dataset.alter_statements().concat() + &self.flows()))
    }

    fn flows(&self) -> String {
        serde_json::json!(self.dataset.flows()).to_string()
    }

    /// Fails if what the table's flows have read would be read again, or was read by other rules.
    fn check_flows(&self, table: &Snapshot) -> Result<()> {
        let old: BTreeMap<String, String> =
            serde_json::from_str(property(table, FLOWS).unwrap_or_default()).unwrap_or_default();
        let new = self.dataset.flows();
        let gone = old.keys().find(|name| !new.contains_key(*name));
        if let Some((gone, added)) = gone.zip(new.keys().find(|name| !old.contains_key(*name))) {
            return Err(Error::invalid(format!(
                "the flow {gone} is gone and {added} is new, which would read everything again. Keep the old name, or run with \
                 --full-refresh. If they have different sources, remove the one in an earlier run"
            )));
        }
        match new.iter().find(|(name, rules)| old.get(*name).is_some_and(|old| old != *rules)) {
            Some((name, _)) => Err(Error::invalid(format!(
                "the flow {name} has other COLUMNS, SEQUENCE BY or APPLY AS DELETE than its events so far. Run the pipeline with --full-refresh"
            ))),
            None => Ok(()),
        }
    }

    /// The dataset's table, if there is one. Fails if the pipeline must not write to it as it is.
    async fn existing(&self) -> Result<Option<Snapshot>> {
        let Some(table) = find_table(&self.graph.session, &self.dataset.name).await? else {
            return Ok(None);
        };
        let problem = match property(&table, FORMAT.0) {
            None => "no pipeline has made that table. Drop it, or give the dataset another name",
            Some(format) if format != FORMAT.1 => {
                "a newer release has made that table. Use that release"
            }
            _ if !self.starts_over && property(&table, LAYOUT) != Some(&self.layout()) => {
                "its kind, columns, partitions or rules for changes differ from the table's. Run the pipeline with --full-refresh"
            }
            _ if self.starts_over => return Ok(Some(table)),
            _ => return self.check_flows(&table).map(|()| Some(table)),
        };
        Err(Error::invalid(format!("{} exists, and {problem}", self.dataset.name)))
    }

    /// Can be repeated after any failure, and then does what is left.
    pub(crate) async fn attempt(&mut self) -> Result<()> {
        let (dataset, existing) =
            (self.dataset, self.existing().await.map_err(|error| error.at(&self.dataset.place))?);
        if let Some((schema, _)) = dataset.name.split_once('.').filter(|_| existing.is_none()) {
            self.graph
                .session
                .fork()
                .execute(&format!("CREATE SCHEMA IF NOT EXISTS {schema}"))
                .await?;
        }
        if dataset.kind == Kind::Materialized {
            return self
                .materialize(existing.as_ref())
                .await
                .map_err(|error| error.at(&dataset.place));
        }
        if existing.as_ref().is_some_and(|table| {
            !self.starts_over && property(table, CLAUSES) != Some(&self.clauses())
        }) {
            self.alter().await.map_err(|error| error.at(&dataset.place))?;
        }
        match dataset.cdc() {
            Some(cdc) => {
                self.apply_changes(cdc, existing).await.map_err(|error| error.at(&dataset.place))
            }
            None => self.append_all(None).await,
        }
    }

    async fn alter(&mut self) -> Result<()> {
        let mut session = self.graph.session.fork();
        let done = format!(
            "ALTER TABLE {} SET TBLPROPERTIES ('{CLAUSES}' = '{}', '{FLOWS}' = {})",
            self.dataset.name,
            self.clauses(),
            quote_text(&self.flows())
        );
        for sql in self.dataset.alter_statements().into_iter().chain([done]) {
            session.execute_with_progress(&sql, self.progress.clone()).await?;
        }
        self.update.state = State::Updated;
        Ok(())
    }

    fn mark_as_own(&self, flow: &mut Flow) {
        flow.set_property(FORMAT.0, FORMAT.1);
        flow.set_property(LAYOUT, &self.layout());
        flow.set_property(CLAUSES, &self.clauses());
        flow.set_property(FLOWS, &self.flows());
    }

    fn count(&mut self, report: &Report) {
        (self.update.state, self.starts_over) = (State::Updated, false);
        self.update.rows += report.rows;
    }

    /// Writes the planned query's rows through the expectations.
    async fn write(&mut self, flow: &mut Flow<'_>, sql: &str, query: &Schema) -> Result<Report> {
        let gate = Gate::new(self.dataset, query)?;
        let rows = gate.pass(flow.rows().await?);
        let outcome = flow.write(sql, Some((Arc::clone(&gate.schema), rows))).await;
        self.record(&gate, outcome.is_ok()).and(outcome.map_err(Error::from))
    }

    /// Takes over the counts of rows that were committed or refused, and returns any refusal.
    fn record(&mut self, gate: &Gate, is_committed: bool) -> Result<()> {
        let counts = gate.counts().clone();
        if !self.dataset.is_quarantine && (is_committed || counts.refusal.is_some()) {
            self.update.dropped_rows += counts.dropped;
            let new = self.dataset.definition.expectations.iter().skip(self.update.results.len());
            let new: Vec<_> = new
                .map(|own| Outcome {
                    name: own.name.clone(),
                    action: own.action,
                    passed: 0,
                    failed: 0,
                })
                .collect();
            self.update.results.extend(new);
            for (result, failed) in self.update.results.iter_mut().zip(counts.failed) {
                (result.passed, result.failed) =
                    (result.passed + counts.rows - failed, result.failed + failed);
            }
        }
        counts.refusal.map_or(Ok(()), Err)
    }

    fn note(&mut self, flow: &Flow) {
        let new: Vec<_> = flow
            .take_notices()
            .into_iter()
            .filter(|notice| !self.update.notices.contains(notice))
            .collect();
        self.update.notices.extend(new);
    }

    async fn is_current(
        &self,
        table: &Snapshot,
        query: &str,
        glance: Option<usize>,
    ) -> Result<bool> {
        let mut session = self.graph.session.fork();
        let mut flow = Flow::new(
            &mut session,
            FlowOptions { glance, is_from_scratch: true, ..self.options("") },
        )
        .await?;
        flow.plan(query, false).await?;
        let version = property(table, VERSION).and_then(|version| version.parse().ok());
        Ok(!(flow.is_volatile() && self.refreshes_volatile)
            && flow.is_current(property(table, INPUTS).unwrap_or_default(), version).await)
    }

    async fn materialize(&mut self, existing: Option<&Snapshot>) -> Result<()> {
        let query = self
            .dataset
            .feeds
            .iter()
            .map(|feed| checked_query(self.dataset, feed))
            .collect::<String>();
        if let Some(table) = existing.filter(|_| !self.starts_over) {
            let is_current = match self.is_current(table, &query, Some(GLANCED_FILES)).await {
                Err(_) => self.is_current(table, &query, None).await?,
                Ok(is_current) => is_current,
            };
            if is_current {
                return Ok(());
            }
        }
        let mut session = self.graph.session.fork();
        let mut flow =
            Flow::new(&mut session, FlowOptions { is_from_scratch: true, ..self.options("") })
                .await?;
        let columns = flow.plan(&query, false).await?;
        self.mark_as_own(&mut flow);
        flow.set_property(INPUTS, &flow.fingerprint());
        flow.set_property(
            VERSION,
            &flow.existing().map_or(0, |table| table.version() + 1).to_string(),
        );
        let sql = format!(
            "{} AS SELECT * FROM {ROWS}",
            self.dataset.create_statement(flow.existing().is_some())
        );
        let report = self.write(&mut flow, &sql, &columns).await?;
        self.count(&report);
        self.note(&flow);
        Ok(())
    }

    /// Into the dataset, or into the table of its `events`. One feed that waits does not hold up the others.
    async fn append_all(&mut self, events: Option<&str>) -> Result<()> {
        let (mut waiting, mut has_table) = (None, false);
        // Each flow has a commit of its own, so the later ones are tried before the first commits.
        if self.starts_over || self.dataset.can_refuse() {
            for feed in self.dataset.feeds.iter().skip(1) {
                match self.rehearse(feed, events).await {
                    Err(error) if !error.is_not_yet() => return Err(error.at(&feed.place)),
                    _ => {}
                }
            }
        }
        for feed in &self.dataset.feeds {
            match self.append(feed, events).await.map_err(|error| error.at(&feed.place)) {
                Err(error) if error.is_not_yet() => waiting = Some(error),
                outcome => has_table = outcome.map(|()| true)?,
            }
        }
        waiting.filter(|_| !has_table).map_or(Ok(()), Err)
    }

    fn options_of(&self, feed: &Feed, events: Option<&str>) -> FlowOptions {
        let mut options = self.options(&feed.name);
        if let Some(events) = events {
            options.definition = format!(
                "CREATE TABLE {events} TBLPROPERTIES (delta.autoOptimize.autoCompact = true)"
            );
            (options.table, options.is_from_scratch) = (events.to_owned(), false);
        }
        options
    }

    /// Passes a feed's new rows through the expectations, and writes nothing.
    async fn rehearse(&mut self, feed: &Feed, events: Option<&str>) -> Result<()> {
        let mut session = self.graph.session.fork();
        let mut flow = Flow::new(&mut session, self.options_of(feed, events)).await?;
        let gate =
            Gate::new(self.dataset, &*flow.plan(&checked_query(self.dataset, feed), true).await?)?;
        let outcome = gate.pass(flow.rows().await?).try_for_each(|_| async { Ok(()) }).await;
        self.record(&gate, false).and(outcome.map_err(|error| Error::invalid(error.to_string())))
    }

    async fn append(&mut self, feed: &Feed, events: Option<&str>) -> Result<()> {
        let (mut session, options) = (self.graph.session.fork(), self.options_of(feed, events));
        let (table, definition, replaces) =
            (options.table.clone(), options.definition.clone(), options.is_from_scratch);
        let mut flow = Flow::new(&mut session, options).await?;
        let columns = flow.plan(&checked_query(self.dataset, feed), true).await?;
        feed.cdc.iter().try_for_each(|cdc| cdc.target_schema(&columns).map(drop))?;
        if let Some(table) = flow.existing().filter(|_| {
            !replaces && (events.is_some() || self.dataset.definition.columns.is_empty())
        }) {
            check_nothing_is_cut(&columns, table)?;
        }
        let head = match flow.existing() {
            None => Some(format!("{definition} AS")),
            Some(_) if replaces => Some(format!("{} AS", self.dataset.create_statement(true))),
            Some(_) => flow
                .has_news()
                .then(|| format!("INSERT WITH SCHEMA EVOLUTION INTO {table} BY NAME")),
        };
        if let Some(head) = head {
            if events.is_none() {
                self.mark_as_own(&mut flow);
            }
            let report =
                self.write(&mut flow, &format!("{head} SELECT * FROM {ROWS}"), &columns).await?;
            if events.is_none() {
                self.count(&report);
            }
        }
        self.note(&flow);
        Ok(())
    }

    /// A target that is made or replaced gets a new folder of events, so that starting over is one commit.
    async fn apply_changes(&mut self, cdc: &Cdc, existing: Option<Snapshot>) -> Result<()> {
        let folder = own_folder(&self.graph.session)?.child("changes")?.child(&self.dataset.key)?;
        let events_of = |table: Option<&Snapshot>| Some(property(table?, EVENTS)?.to_owned());
        let before = events_of(existing.as_ref());
        let own = before
            .clone()
            .filter(|_| !self.starts_over)
            .unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
        let log = quote_text(folder.child(&own)?.url().as_str());
        let outcome = async {
            self.append_all(Some(&log)).await?;
            let mut session = self.graph.session.fork();
            let mut flow = Flow::new(&mut session, self.options("AUTO CDC")).await?;
            if events_of(flow.existing()) != before {
                return Err(Error::invalid("another run has replaced the table"));
            }
            let events = flow.plan(&format!("FROM stream({log})"), true).await?;
            let sql = match flow.existing().filter(|_| !self.starts_over) {
                Some(_) if !flow.has_news() => return Ok(()),
                Some(table) => cdc.merge(&self.dataset.name, table.schema(), &log, &events)?,
                None => format!(
                    "{} AS {}",
                    self.dataset.create_statement(flow.existing().is_some()),
                    cdc.all_rows(&log, &events)?
                ),
            };
            self.mark_as_own(&mut flow);
            flow.set_property(EVENTS, &own);
            let report = flow.write(&sql, None).await?;
            self.count(&report);
            Ok(())
        };
        let outcome = outcome.await;
        if outcome.is_ok() && self.update.state != State::Updated {
            return Ok(());
        }
        let current =
            events_of(find_table(&self.graph.session, &self.dataset.name).await?.as_ref());
        if current.as_ref() == Some(&own) {
            return outcome.and(remove_all_but(&folder, &own).await);
        }
        // Another run got there first, or this one has failed, and no table will name these events.
        let is_overtaken = current != before;
        if outcome.as_ref().is_err_and(|error| is_overtaken || !error.may_pass()) {
            folder.delete_child(&own).await?;
        }
        outcome.map_err(|error| {
            if is_overtaken {
                delta_engine::flow::conflict(&self.dataset.name).into()
            } else {
                error
            }
        })
    }
}

async fn remove_all_but(folder: &TableStore, kept: &str) -> Result<()> {
    for entry in folder
        .entries()
        .await?
        .into_iter()
        .filter(|entry| entry.name != kept && !entry.name.starts_with('.'))
    {
        folder.delete_child(&entry.name).await?;
    }
    Ok(())
}
