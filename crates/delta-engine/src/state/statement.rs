//! The context of one running statement, and the trait through which its plans are distributed.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use delta_catalog::{FolderCatalog, View};
use delta_error::{Notices, Result};
use delta_files::FileContext;
use delta_log::{Progress, Snapshot, TableStore};
use delta_resolver::Parameters;
use delta_sources::Warehouse;
use delta_storage::cloud::Storage;
use delta_syntax::pipeline::Definition;
use delta_syntax::{CreateTable, Statement, TableName, ast};
use futures::future::BoxFuture;

use super::catalogs::Catalogs;
use super::session::SessionData;
use super::settings;
use super::transaction::OpenTransaction;

type Plan = Arc<dyn ExecutionPlan>;

/// Runs parts of plans on other machines. `delta_cluster::Cluster` implements it.
pub trait Distributor: Debug + Send + Sync {
    /// Returns a planner whose physical plans can be sent to the workers.
    fn query_planner(&self) -> Arc<dyn QueryPlanner + Send + Sync>;

    /// Rewrites `plan` so that the parts worth distributing run on the workers. With `is_analyzed`,
    /// the plan shows after execution what each worker did.
    ///
    /// # Errors
    /// If the plan cannot be prepared for the workers.
    fn distribute(
        &self,
        plan: Plan,
        statement: StatementContext,
        is_analyzed: bool,
    ) -> BoxFuture<'_, DataFusionResult<Plan>>;
}

/// One statement's start time, progress and notices, with a copy of the session as it was when the
/// statement started.
///
/// Every store and catalog obtained from the context reports to the statement's progress, and stops
/// when the statement is cancelled.
#[derive(Debug, Clone)]
pub struct StatementContext {
    /// A copy of the session from the start of the statement. Statements that change the session,
    /// such as SET and USE, change the original and not this copy.
    pub(crate) session: SessionData,
    /// The messages that are shown to the user along with the statement's result.
    pub notices: Notices,
    progress: Progress,
    /// When only planning, infer the schema of plain files from the start of at most this many
    /// files.
    pub max_sample_files: Option<usize>,
    /// The values of the statement's parameters.
    pub(crate) parameters: Parameters,
    /// The warehouse whose pipelines the statement concerns, if that is an attached one.
    pub(crate) other_warehouse: Option<FolderCatalog>,
}

impl StatementContext {
    pub(crate) fn new(session: &SessionData, progress: Progress) -> Self {
        let mut session = session.clone();
        let notices = session.shown_notices.for_next_statement();
        let relay =
            session.transaction().map(|own| &own.progress).inspect(|own| own.follow(&progress));
        session.storage = session.storage.with_progress(relay.unwrap_or(&progress).clone());
        session.catalogs = session.catalogs.for_statement(&session.storage, &notices);
        // Record the start time, which `now()` returns throughout the statement.
        session.state_mut().mark_start_execution();
        Self {
            session,
            notices,
            progress,
            max_sample_files: None,
            parameters: Parameters::default(),
            other_warehouse: None,
        }
    }

    pub(crate) fn with_parameters(mut self, parameters: Parameters) -> Self {
        self.set_parameters(parameters);
        self
    }

    pub(super) fn set_parameters(&mut self, parameters: Parameters) {
        for name in parameters.named.keys() {
            self.session.variables.remove(&name.to_lowercase());
        }
        self.parameters = parameters;
    }

    /// Returns the values of the statement's parameters in a fixed order.
    pub(crate) fn parameter_values(&self) -> impl Debug {
        let Parameters { named, positional } = &self.parameters;
        (named.iter().collect::<BTreeMap<_, _>>(), positional)
    }

    /// Returns DataFusion's state, with its settings, its functions and the statement's start time.
    pub fn state(&self) -> &SessionState {
        &self.session.state
    }

    /// Returns DataFusion's state for mutation, for example to add functions for this statement.
    pub fn state_mut(&mut self) -> &mut SessionState {
        self.session.state_mut()
    }

    /// Returns the storage that opens paths and URLs with the session's credentials.
    pub fn storage(&self) -> &Storage {
        &self.session.storage
    }

    /// Returns the session's time zone.
    pub fn time_zone(&self) -> &str {
        self.session.time_zone()
    }

    /// Returns the schema in which unqualified names are resolved.
    pub fn default_schema(&self) -> &str {
        &self.session.schema
    }

    /// Returns the context in which Spark's casts and functions are planned.
    pub(crate) fn spark(&self) -> delta_spark::Context<'_> {
        delta_spark::Context::new(self.state(), self.default_schema())
            .in_catalog(&self.session.catalog)
    }

    pub(crate) fn transaction(&self) -> Option<&OpenTransaction> {
        self.session.transaction()
    }

    pub(crate) fn catalogs(&self) -> &Catalogs {
        &self.session.catalogs
    }

    pub(crate) fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Returns the context that `delta-files` needs to read and write plain files.
    pub fn files(&self) -> FileContext {
        FileContext {
            storage: self.storage().clone(),
            notices: self.notices.clone(),
            threads: self.state().config().target_partitions(),
            time_zone: self.time_zone().to_owned(),
            schemas: self.session.file_schemas.clone(),
            max_sample_files: self.max_sample_files,
        }
    }

    /// Returns the catalog, snapshot cache and time zone, as `delta-sources` needs them.
    pub fn warehouse(&self) -> Warehouse<'_> {
        Warehouse {
            catalog: self.other_warehouse.as_ref().unwrap_or(&self.catalogs().warehouse),
            snapshots: &self.session.engine.snapshots,
            state: self.state(),
            time_zone: self.time_zone(),
        }
    }

    /// Parses a statement with the session's variables and settings.
    ///
    /// # Errors
    /// If `sql` is not exactly one syntactically valid statement.
    pub fn parse(&self, sql: &str) -> Result<Statement> {
        Ok(self.session.parse(sql, self)?.statement)
    }

    /// Parses an expression with the session's variables and settings.
    ///
    /// # Errors
    /// If `sql` is not exactly one syntactically valid expression.
    pub fn parse_expr(&self, sql: &str) -> Result<ast::Expr> {
        delta_syntax::parse_expr(&self.with_variables(sql), settings::double_quotes(&self.session))
    }

    /// Parses the clauses of a pipeline's dataset with the session's variables and settings.
    ///
    /// # Errors
    /// If a clause is invalid.
    pub fn parse_definition(
        &self,
        table: TableName,
        definition: &Definition,
    ) -> Result<CreateTable> {
        definition.parse(
            table,
            |sql| self.with_variables(sql),
            settings::double_quotes(&self.session),
        )
    }

    /// Returns `sql` with each `:name` and `${name}` replaced by its value. A value that cannot
    /// stand there is left for the parser to report.
    pub fn with_variables(&self, sql: &str) -> String {
        self.session.substitutions().bind(sql).map_or_else(|_| sql.to_owned(), |bound| bound.sql)
    }

    /// Defines a temporary view for this statement only. The view has no fixed column list, and
    /// returns the columns of `query`.
    pub fn define_view(&mut self, name: &str, query: &str) {
        let view = View {
            query: self.with_variables(query),
            default_catalog: Some(self.session.catalog.clone()),
            properties: BTreeMap::new(),
            default_schema: self.session.schema.clone(),
            columns: Vec::new(),
            comment: None,
            format: View::FORMAT,
        };
        self.session.temporary_views.insert(name.to_lowercase(), view);
    }

    /// Returns a table's newest snapshot, reading only the commits that the engine has not cached.
    /// In a transaction, returns the version that it first saw, with its own writes.
    #[tracing::instrument(name = "open_table", skip_all, fields(version))]
    pub(crate) async fn latest(&self, table: &TableStore) -> Result<Snapshot> {
        if let Some(seen) = self.transaction().and_then(|own| own.snapshot(table.url())) {
            return Ok(seen);
        }
        let snapshot = self.session.engine.snapshots.latest(table).await?;
        if let Some(transaction) = self.transaction() {
            transaction.pin(&snapshot);
        }
        tracing::Span::current().record("version", snapshot.version());
        Ok(snapshot)
    }

    /// Optimizes a logical plan and creates its physical plan. File skipping happens in this step.
    #[tracing::instrument(skip_all)]
    pub(crate) async fn optimize(&self, plan: &LogicalPlan) -> DataFusionResult<Plan> {
        self.state().create_physical_plan(plan).await
    }

    /// Moves parts of a plan to the engine's workers, if it has any.
    pub(crate) async fn distribute(&self, plan: Plan, is_analyzed: bool) -> Result<Plan> {
        match &self.session.engine.distributor {
            Some(cluster) => Ok(cluster.distribute(plan, self.clone(), is_analyzed).await?),
            None => Ok(plan),
        }
    }
}
