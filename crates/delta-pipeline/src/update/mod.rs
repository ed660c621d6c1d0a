//! Brings one dataset up to date.

mod append;
mod changes;
mod dry_run;
mod owner;
mod properties;
mod truncation;

use std::sync::Arc;

use arrow::datatypes::Schema;
use delta_engine::internal::StatementContext;
use delta_engine::{Progress, Report};
use delta_log::Snapshot;
use delta_sources::stored::{INPUTS, RESCUED};
use delta_syntax::ast::{Expr, Relation, RelationKind, Version};
use delta_syntax::pipeline::Kind;
use delta_syntax::{CatalogChange, Container, IfExists, Statement, TableName};

use crate::dataset::Dataset;
use crate::erasure_filter::ErasureFilter;
use crate::error::{Error, Result};
use crate::expectations::{RowChecker, checked_query};
use crate::flow::{Destination, Flow, FlowOptions, FlowQuery, conflict};
use crate::graph::Graph;
use crate::status::{ExpectationResult, State, Update};

pub(crate) use dry_run::check_all;

const VERSION: &str = "pipeline.version";

/// When checking whether a view's inputs have changed, first infer schemas from the start of at
/// most this many files, which is usually enough.
const MAX_SAMPLE_FILES: usize = 8;

fn property<'a>(table: &'a Snapshot, key: &str) -> Option<&'a str> {
    table.metadata().properties.get(key)
}

/// The state of one dataset's update in one run, which is kept across retries.
pub(crate) struct Updater<'a> {
    graph: &'a Graph,
    dataset: &'a Dataset,
    progress: Progress,
    /// Whether a full refresh still has to replace the table.
    must_replace: bool,
    /// Whether the table is known to exist and to belong to this pipeline.
    has_table: bool,
    /// Whether the table is or was in `pipeline.format` 1.
    is_migrated: bool,
    /// The dataset's rows from before this update, or for AUTO CDC its stored events. The erasure
    /// filter reads them.
    earlier_rows: Option<Relation>,
    /// The names of the flows that read a Delta change feed.
    change_feeds: Vec<String>,
    /// Whether to take ownership of the table even if it belongs to another pipeline.
    pub takes_over: bool,
    /// Whether to recompute a view with a volatile query even if its inputs are unchanged.
    pub refreshes_volatile: bool,
    pub update: Update,
}

impl<'a> Updater<'a> {
    pub(crate) fn new(
        graph: &'a Graph,
        dataset: &'a Dataset,
        progress: Progress,
        is_full_refresh: bool,
    ) -> Self {
        let must_replace = is_full_refresh && !dataset.settings.skips_full_refresh;
        Self {
            graph,
            dataset,
            progress,
            must_replace,
            has_table: false,
            is_migrated: false,
            earlier_rows: None,
            change_feeds: Vec::new(),
            takes_over: false,
            refreshes_volatile: true,
            update: Update::new(&dataset.name, State::Unchanged),
        }
    }

    fn options(&self, flow: &str) -> FlowOptions {
        FlowOptions {
            definition_text: self.dataset.definition_text(),
            is_from_scratch: self.must_replace,
            views: self.graph.views.clone(),
            ..FlowOptions::new(flow, self.dataset.create.clone())
        }
    }

    /// Returns a statement context for one flow, which reports to this update's progress.
    fn begin_statement(&self) -> StatementContext {
        self.graph.session.begin_statement(self.progress.clone())
    }

    /// Makes one attempt to update the dataset. It is safe to call again after a failure, because
    /// committed work is not repeated.
    pub(crate) async fn attempt(&mut self) -> Result<()> {
        let dataset = self.dataset;
        let existing = self.existing().await.map_err(|error| error.at(&self.dataset.place))?;
        self.has_table = existing.is_some();
        self.update.omissions.clear();
        if self.update.state != State::Updated {
            self.earlier_rows = existing.as_ref().map(|table| {
                let version = Version::Number(Expr::whole(table.version().cast_signed()));
                RelationKind::Table(dataset.table().clone(), Some(Box::new(version))).into()
            });
        }
        if let (None, TableName::Named { schema: Some(name), .. }) = (&existing, dataset.table()) {
            let create = CatalogChange::Create {
                container: Container::Schema(name.clone().into()),
                properties: Vec::new(),
                if_exists: IfExists::Keep,
                comment: None,
            };
            let mut session = self.graph.session.fork();
            session.execute_built(Statement::Catalog(create), Progress::default()).await?;
        }
        if dataset.kind == Kind::Materialized {
            return self
                .materialize(existing.as_ref())
                .await
                .map_err(|error| error.at(&dataset.place));
        }
        if let Some(table) = existing.as_ref().filter(|_| !self.must_replace) {
            self.alter(table).await.map_err(|error| error.at(&dataset.place))?;
        }
        match dataset.cdc() {
            Some(cdc) => {
                self.apply_changes(cdc, existing).await.map_err(|error| error.at(&dataset.place))
            }
            None => self.append_all(None).await,
        }
    }

    /// Fails with a retryable conflict if the table was created after this attempt began, because
    /// the table may then belong to another pipeline.
    fn check_not_created_meanwhile(&self, flow: &Flow) -> Result<()> {
        if flow.existing().is_some() && !self.has_table {
            return Err(conflict(self.dataset.table()).into());
        }
        Ok(())
    }

    /// Records a successful commit and the number of rows that it wrote.
    fn record_commit(&mut self, report: &Report) {
        (self.update.state, self.must_replace, self.has_table) = (State::Updated, false, true);
        self.update.rows += report.rows;
    }

    /// Returns the checker that applies the expectations and the erasure filter to the rows of a
    /// planned query.
    async fn row_checker(&self, flow: &Flow<'_>, query: &Schema) -> Result<RowChecker> {
        let checker = RowChecker::new(self.dataset, query)?;
        let earlier = self.earlier_rows.as_ref();
        let erasure_filter =
            ErasureFilter::new(&self.graph.session, self.dataset, flow, &checker.schema, earlier)
                .await?;
        Ok(checker.with_erasure_filter(erasure_filter))
    }

    /// Writes those rows of the planned query that pass the checks.
    async fn write(
        &mut self,
        flow: &mut Flow<'_>,
        to: Destination,
        query: &Schema,
    ) -> Result<Report> {
        let checker = self.row_checker(flow, query).await?;
        let rows = checker.pass(flow.rows().await?);
        let rows = flow.query_of(Arc::clone(&checker.schema), rows)?;
        let outcome = flow.write_rows(rows, to).await;
        self.record(&checker, outcome.is_ok())?;
        let report = outcome.map_err(|error| Error::from(error).during_row_processing())?;
        let rescued = checker.counts().rescued;
        if rescued > 0 && !flow.new_files().is_empty() {
            self.update.notices.push(format!(
                "Warning: some values do not fit their columns, and are kept in `{RESCUED}`. Rows with such values: {rescued}."
            ));
        }
        let Some(erasure_filter) = checker.take_erasure_filter() else { return Ok(report) };
        if erasure_filter.left_out > 0 {
            self.update.notices.push(format!(
                "Warning: the input still has rows that were erased from this table. Left out: {}.",
                erasure_filter.left_out
            ));
        }
        if self.dataset.kind == Kind::Materialized {
            let unused: Vec<_> = erasure_filter.unused().collect();
            for record in unused {
                record.forget(self.begin_statement().warehouse(), &self.dataset.key).await?;
            }
        }
        Ok(report)
    }

    /// Adds the checker's counts to the update, if the rows were committed or a check rejected
    /// them. Returns the error of a failed check.
    fn record(&mut self, checker: &RowChecker, is_committed: bool) -> Result<()> {
        let counts = checker.counts().clone();
        if !self.dataset.is_quarantine && (is_committed || counts.refusal.is_some()) {
            self.update.dropped_rows += counts.dropped;
            let new = self.dataset.definition.expectations.iter().skip(self.update.results.len());
            let new: Vec<_> = new
                .map(|own| ExpectationResult {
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

    /// Adds the flow's notices to the update, without duplicates.
    fn collect_notices(&mut self, flow: &Flow) {
        let new: Vec<_> = flow
            .take_notices()
            .into_iter()
            .filter(|notice| !self.update.notices.contains(notice))
            .collect();
        self.update.notices.extend(new);
    }

    /// Returns whether the materialized view in `table` is up to date with `query` and its inputs.
    async fn is_current(
        &self,
        table: &Snapshot,
        query: &FlowQuery,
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

    /// Recomputes a materialized view, unless it is up to date.
    async fn materialize(&mut self, existing: Option<&Snapshot>) -> Result<()> {
        let spec = self.dataset.flows.first().ok_or_else(|| Error::invalid("it has no query"))?;
        let query = checked_query(&self.begin_statement(), self.dataset, spec, false)?;
        if let Some(table) = existing.filter(|_| !self.must_replace) {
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
        self.check_not_created_meanwhile(&flow)?;
        let columns = flow.plan(&query, false).await?;
        self.set_state_properties(&mut flow);
        flow.set_property(INPUTS, &flow.fingerprint());
        flow.set_property(
            VERSION,
            &flow.existing().map_or(0, |table| table.version() + 1).to_string(),
        );
        let report = self.write(&mut flow, Destination::Create, &columns).await?;
        self.record_commit(&report);
        self.collect_notices(&flow);
        Ok(())
    }
}
