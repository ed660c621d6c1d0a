//! Brings one dataset up to date.

mod append;
mod changes;
mod cut_values;
mod dry_run;
mod marks;
mod owner;

use std::sync::Arc;

use arrow::datatypes::Schema;
use delta_engine::internal::StatementContext;
use delta_engine::{Progress, Report};
use delta_log::Snapshot;
use delta_sources::stored::{INPUTS, RESCUED};
use delta_syntax::pipeline::Kind;

use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::expectations::{Gate, checked_query};
use crate::flow::{Flow, FlowOptions, ROWS, conflict};
use crate::graph::Graph;
use crate::sieve::Sieve;
use crate::status::{Outcome, State, Update};

pub(crate) use dry_run::check_all;

const VERSION: &str = "pipeline.version";

/// To tell whether a view's inputs have changed, the start of this many files will mostly do.
const MAX_SAMPLE_FILES: usize = 8;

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
    /// Whether the table has been found to be this pipeline's, or been made by it.
    has_table: bool,
    /// As SQL, the rows or change events that the dataset had before this update.
    earlier_rows: Option<String>,
    /// The names of the feeds whose rows are a Delta change feed.
    change_feeds: Vec<String>,
    /// Whether the table may be another pipeline's so far.
    pub takes_over: bool,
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
            has_table: false,
            earlier_rows: None,
            change_feeds: Vec::new(),
            takes_over: false,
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
            ..FlowOptions::default()
        }
    }

    /// Makes the context of one of this update's flows, which reports to the update's progress.
    fn begin_statement(&self) -> StatementContext {
        self.graph.session.begin_statement(self.progress.clone())
    }

    /// Can be repeated after any failure, and then does what is left.
    pub(crate) async fn attempt(&mut self) -> Result<()> {
        let (dataset, existing) =
            (self.dataset, self.existing().await.map_err(|error| error.at(&self.dataset.place))?);
        self.has_table = existing.is_some();
        self.update.omissions.clear();
        if self.update.state != State::Updated {
            let version = existing.as_ref().map(Snapshot::version);
            self.earlier_rows = version.map(|at| format!("{} VERSION AS OF {at}", dataset.name));
        }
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
        if let Some(table) = existing.as_ref().filter(|_| !self.starts_over) {
            self.alter(table).await.map_err(|error| error.at(&dataset.place))?;
        }
        match dataset.cdc() {
            Some(cdc) => {
                self.apply_changes(cdc, existing).await.map_err(|error| error.at(&dataset.place))
            }
            None => self.append_all(None).await,
        }
    }

    /// Fails if the table has appeared since this attempt began, and so may be another pipeline's.
    fn check_not_overtaken(&self, flow: &Flow) -> Result<()> {
        if flow.existing().is_some() && !self.has_table {
            return Err(conflict(&self.dataset.name).into());
        }
        Ok(())
    }

    fn count(&mut self, report: &Report) {
        (self.update.state, self.starts_over, self.has_table) = (State::Updated, false, true);
        self.update.rows += report.rows;
    }

    /// What a planned query's rows pass through: the expectations, and the record of erased rows.
    async fn gate(&self, flow: &Flow<'_>, query: &Schema) -> Result<Gate> {
        let (gate, earlier) = (Gate::new(self.dataset, query)?, self.earlier_rows.as_deref());
        let sieve =
            Sieve::new(&self.graph.session, self.dataset, flow, &gate.schema, earlier).await?;
        Ok(gate.with_sieve(sieve))
    }

    /// Writes the planned query's rows through the gate.
    async fn write(&mut self, flow: &mut Flow<'_>, sql: &str, query: &Schema) -> Result<Report> {
        let gate = self.gate(flow, query).await?;
        let rows = gate.pass(flow.rows().await?);
        let outcome = flow.write(sql, Some((Arc::clone(&gate.schema), rows))).await;
        self.record(&gate, outcome.is_ok())?;
        let report = outcome.map_err(|error| Error::from(error).of_rows())?;
        let rescued = gate.counts().rescued;
        if rescued > 0 && !flow.new_files().is_empty() {
            self.update.notices.push(format!(
                "Warning: some values do not fit their columns, and are kept in `{RESCUED}`. Rows with such values: {rescued}."
            ));
        }
        let Some(sieve) = gate.take_sieve() else { return Ok(report) };
        if sieve.left_out > 0 {
            self.update.notices.push(format!(
                "Warning: the input still has rows that were erased from this table. Left out: {}.",
                sieve.left_out
            ));
        }
        if self.dataset.kind == Kind::Materialized {
            let unused: Vec<_> = sieve.unused().collect();
            for record in unused {
                record.forget(self.begin_statement().warehouse(), &self.dataset.key).await?;
            }
        }
        Ok(report)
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
        max_sample_files: Option<usize>,
    ) -> Result<bool> {
        let mut context = self.begin_statement();
        context.max_sample_files = max_sample_files;
        let mut flow =
            Flow::new(&mut context, FlowOptions { is_from_scratch: true, ..self.options("") })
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
            .map(|feed| checked_query(self.dataset, feed, false))
            .collect::<String>();
        if let Some(table) = existing.filter(|_| !self.starts_over) {
            let is_current = match self.is_current(table, &query, Some(MAX_SAMPLE_FILES)).await {
                Err(_) => self.is_current(table, &query, None).await?,
                Ok(is_current) => is_current,
            };
            if is_current {
                return self.alter(table).await;
            }
        }
        let mut context = self.begin_statement();
        let mut flow =
            Flow::new(&mut context, FlowOptions { is_from_scratch: true, ..self.options("") })
                .await?;
        self.check_not_overtaken(&flow)?;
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
}
