//! A user's warehouse, settings and DataFusion state.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use delta_error::secrets::may_hold_credentials;
use delta_error::{Error, Result};
use delta_log::Progress;
use delta_provider::SqlCompiler;
use delta_storage::cloud::Storage;

use crate::bind::{Binder, SparkCompiler};
use crate::cluster::{Distributor, PortablePlanner};
use crate::files::{FileState, Notices, SpreadsText};
use crate::output::Output;
use crate::warehouse::{DEFAULT_SCHEMA, View, Warehouse};
use crate::{commands, diagnosis, settings, spark, syntax};

/// The stack that threads need for the most deeply nested statement that is accepted.
pub const STACK_SIZE: usize = 256 * 1024 * 1024;

/// Runs statements against a warehouse, one after another.
///
/// Each statement sees the newest version of every table, and one version throughout.
#[derive(Debug)]
pub struct Session {
    pub(crate) warehouse: Warehouse,
    pub(crate) state: SessionState,
    /// Where names without a schema are looked up.
    pub(crate) schema: String,
    /// By their names in lower case.
    pub(crate) temporary_views: BTreeMap<String, View>,
    /// Those of Spark's settings that have been set, apart from the time zone.
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) app_writes: commands::AppWrites,
    pub(crate) files: FileState,
    pub(crate) notices: Notices,
    pub(crate) distributor: Option<Arc<dyn Distributor>>,
}

/// Options for a [`Session`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SessionBuilder {
    warehouse: PathBuf,
    memory_limit: Option<usize>,
    threads: Option<NonZeroUsize>,
    variables: BTreeMap<String, String>,
    distributor: Option<Arc<dyn Distributor>>,
    is_optimized: bool,
}

impl SessionBuilder {
    /// Limits the bytes that sorts, joins, aggregates and writers hold. Those that can, spill.
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Sets how many ways a query is split. The default is the number of cores.
    pub fn with_threads(mut self, threads: NonZeroUsize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Makes `:name` stand for a value in every statement. It is text, as if it stood in quotes, and a
    /// number where only one can stand. It never becomes SQL.
    pub fn with_variable(mut self, name: &str, value: impl Into<String>) -> Self {
        self.variables.insert(name.to_lowercase(), value.into());
        self
    }

    /// See `delta_cluster::Cluster::attach`.
    #[doc(hidden)]
    pub fn with_distributor(mut self, distributor: Arc<dyn Distributor>) -> Self {
        self.distributor = Some(distributor);
        self
    }

    /// Runs plans as they are written, on one partition. Tests compare results with such a session's.
    #[doc(hidden)]
    pub fn without_optimizations(mut self) -> Self {
        self.is_optimized = false;
        self
    }

    /// Makes the session. Nothing is read or created yet.
    pub fn build(self) -> Result<Session> {
        let mut config = SessionConfig::from(settings::defaults());
        if let Some(threads) = self.threads {
            config = config.with_target_partitions(threads.get());
        }
        if self.distributor.is_some() {
            // A plan with one partition may rely on seeing all rows in it, and cannot be shared out.
            let partitions = config.target_partitions().max(2);
            config =
                config.with_target_partitions(partitions).with_extension(Arc::new(SpreadsText));
        }
        let storage = Arc::new(Storage::default());
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = self.memory_limit {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
        }
        let mut state =
            SessionStateBuilder::new().with_config(config).with_runtime_env(runtime.build_arc()?);
        if self.distributor.is_some() {
            state = state.with_query_planner(Arc::new(PortablePlanner));
        }

        let mut state = delta_exec::protect(state.with_default_features().build())?;
        if !self.is_optimized {
            state = delta_exec::without_optimizations(state);
        }
        spark::register_functions(&mut state)?;
        let location = self
            .warehouse
            .to_str()
            .ok_or_else(|| Error::invalid("the path of the warehouse is not UTF-8"))?;
        Ok(Session {
            warehouse: Warehouse::new(location.to_owned(), storage)?,
            state,
            schema: DEFAULT_SCHEMA.to_owned(),
            temporary_views: BTreeMap::new(),
            settings: BTreeMap::new(),
            variables: self.variables,
            app_writes: commands::AppWrites::default(),
            files: FileState::default(),
            notices: Notices::default(),
            distributor: self.distributor,
        })
    }
}

impl Session {
    /// Starts a session on the warehouse at a path or URL. Its folder is made at the first write.
    pub fn builder(warehouse: impl Into<PathBuf>) -> SessionBuilder {
        SessionBuilder {
            warehouse: warehouse.into(),
            memory_limit: None,
            threads: None,
            variables: BTreeMap::new(),
            distributor: None,
            is_optimized: true,
        }
    }

    /// Runs one statement. [`crate::Script`] splits text that has several.
    pub async fn execute(&mut self, sql: &str) -> Result<Output> {
        self.execute_with_progress(sql, Progress::default()).await
    }

    /// The same, for another thread to follow. To stop it, call [`Progress::cancel`], wait while
    /// [`crate::Status::is_committing`], and drop the future.
    pub async fn execute_with_progress(&mut self, sql: &str, progress: Progress) -> Result<Output> {
        let syntax::Parsed { statement, unchecked_texts } = self.parse_unchecked(sql)?;
        let outer = std::mem::replace(&mut self.warehouse.progress, progress);
        self.state.mark_start_execution();
        self.notices = self.notices.renewed();
        let checked = Box::pin(Binder::new(self).check_texts(&statement, &unchecked_texts)).await;
        checked.inspect_err(|_| self.warehouse.progress = outer.clone())?;
        // Boxed, since its 40 KB would be part of every future that runs a statement.
        let output = Box::pin(commands::run(self, statement)).await;
        // Cancelling this statement later must not stop the session's other work.
        self.warehouse.progress = outer;
        Ok(output.map_err(|error| diagnosis::locate(error, sql))?.with_notices(&self.notices))
    }

    pub(crate) fn parse(&self, sql: &str) -> Result<syntax::Statement> {
        Ok(self.parse_unchecked(sql)?.statement)
    }

    fn parse_unchecked(&self, sql: &str) -> Result<syntax::Parsed> {
        let bound = syntax::bind_variables(sql, &self.variables);
        syntax::parse_with(&bound.sql, settings::double_quotes(self)).map_err(|error| match may_hold_credentials(sql) {
            true => Error::syntax("the statement is not quoted here, since it may hold credentials. The form is SET storage.<option> = '<value>'"),
            false => diagnosis::explain_syntax(error, &bound, sql),
        })
    }

    /// Whether a statement only reads, so that it can be repeated.
    pub fn is_query(&self, sql: &str) -> bool {
        use syntax::Statement::{Explain, Inspect, Query};
        match self.parse(sql) {
            Ok(Explain { analyze, statement, .. }) => !analyze || matches!(*statement, Query(_)),
            parsed => matches!(parsed, Ok(Query(_) | Inspect(_))),
        }
    }

    /// What a person should agree to before a statement runs, if it destroys what nothing brings back.
    /// Changes nothing.
    pub async fn warning(&self, sql: &str) -> Result<Option<String>> {
        match self.parse(sql) {
            Ok(syntax::Statement::Erase { rows, is_dry_run: false }) => {
                let mut session = self.fork();
                session.warehouse.progress = Progress::default();
                let warning = commands::erase_warning(&session, &rows).await;
                warning.map(Some).map_err(|error| diagnosis::locate(error, sql))
            }
            _ => Ok(None),
        }
    }

    /// A session that starts with this one's schema, settings and temporary views. The two share their
    /// memory limit and `storage.*` settings.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self {
            warehouse: self.warehouse.clone(),
            state: self.state.clone(),
            schema: self.schema.clone(),
            temporary_views: self.temporary_views.clone(),
            settings: self.settings.clone(),
            variables: self.variables.clone(),
            app_writes: self.app_writes.clone(),
            files: self.files.clone(),
            notices: self.notices.renewed(),
            distributor: self.distributor.clone(),
        }
    }

    /// Spark's meaning of SQL, for [`delta_provider::DeltaWrite::with_compiler`].
    pub fn compiler(&self) -> Arc<dyn SqlCompiler> {
        Arc::new(SparkCompiler::new(self.state.clone()))
    }

    pub(crate) fn time_zone(&self) -> &str {
        settings::time_zone(&self.state)
    }
}
