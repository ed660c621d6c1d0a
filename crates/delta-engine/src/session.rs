//! The public session, and the path that each statement takes through it.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::ScalarValue;
use delta_error::{Place, Result};
use delta_log::Progress;
use delta_provider::SqlCompiler;
use delta_resolver::Parameters;
use delta_syntax::{ChangeRows, Parsed, Statement};
use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::{Instrument, info_span};

use crate::bind::SparkCompiler;
use crate::commands::{self, new_binder};
use crate::interrupt::interruptible;
use crate::output::Output;
use crate::rerun::Runs;
use crate::state::{
    Distributor, Engine, EngineOptions, Runnable, SessionData, StatementContext, settings,
};

/// The stack size, in bytes, that a thread needs to run the most deeply nested statement that the
/// parser accepts.
///
/// Most recursion over syntax trees and plans grows the stack on demand. Cloning, comparing and
/// dropping a tree does not, nor does evaluating an expression.
pub const STACK_SIZE: usize = 64 * 1024 * 1024;

/// Runs one user's statements against a warehouse, one after another.
///
/// A statement reads the newest version of each table unless it asks for an older one. All of its
/// queries see the same snapshot of a table.
///
/// Each statement commits by itself, and is run again if it loses a race with another writer.
/// Between BEGIN and COMMIT, statements share one commit. Dropping the session rolls that back.
#[derive(Debug)]
pub struct Session {
    data: SessionData,
}

/// Options for a [`Session`], and for the [`Engine`] that is made with it.
#[derive(Debug, Clone)]
#[must_use]
pub struct SessionBuilder {
    warehouse: PathBuf,
    variables: BTreeMap<String, String>,
    engine: EngineOptions,
}

impl SessionBuilder {
    /// Limits the memory, in bytes, that sorts, joins, aggregates and writers hold together.
    /// Operators that support spilling write to disk when they reach the limit.
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.engine.memory_limit = Some(bytes);
        self
    }

    /// Sets the number of partitions that a query runs in parallel (DataFusion's
    /// `target_partitions`). The default is the number of cores.
    pub fn with_threads(mut self, threads: NonZeroUsize) -> Self {
        self.engine.threads = Some(threads);
        self
    }

    /// Defines the variable `:name` for every statement. The value is substituted as a string
    /// literal, or as a number where the syntax needs one. It is never parsed as SQL.
    pub fn with_variable(mut self, name: &str, value: impl Into<String>) -> Self {
        self.variables.insert(name.to_lowercase(), value.into());
        self
    }

    /// Makes the engine run parts of its plans on workers, through `distributor`. See
    /// `delta_cluster::Cluster::attach`.
    #[doc(hidden)]
    pub fn with_distributor(mut self, distributor: Arc<dyn Distributor>) -> Self {
        self.engine.distributor = Some(distributor);
        self
    }

    /// Turns off optimizations and runs plans on one partition. Tests use such a session as the
    /// reference for the results of optimized plans.
    #[doc(hidden)]
    pub fn without_optimizations(mut self) -> Self {
        self.engine.skips_optimizations = true;
        self
    }

    /// Makes a new engine and its first session. Nothing is read or created yet.
    ///
    /// # Errors
    /// If the warehouse is a file, a malformed URL, or a path that is not UTF-8.
    pub fn build(self) -> Result<Session> {
        let data = SessionData::new(Engine::new(self.engine)?, &self.warehouse)?;
        Ok(Session { data: SessionData { variables: self.variables, ..data } })
    }
}

impl Engine {
    /// Starts another session on this engine, with the default settings. Its only credentials are
    /// those from the environment.
    ///
    /// # Errors
    /// If the warehouse is a file, a malformed URL, or a path that is not UTF-8.
    pub fn session(&self, warehouse: impl AsRef<Path>) -> Result<Session> {
        Ok(Session { data: SessionData::new(self.clone(), warehouse.as_ref())? })
    }
}

impl Session {
    /// Returns a builder for a session on the warehouse at a path or URL. The warehouse's folder is
    /// created on the first write.
    pub fn builder(warehouse: impl Into<PathBuf>) -> SessionBuilder {
        SessionBuilder {
            warehouse: warehouse.into(),
            variables: BTreeMap::new(),
            engine: EngineOptions::default(),
        }
    }

    /// Returns this session's engine, on which [further sessions](Engine::session) can share its
    /// memory pool and snapshot cache.
    pub fn engine(&self) -> &Engine {
        &self.data.engine
    }

    /// Runs one statement. Use [`crate::Script`] to split a text that has several statements.
    ///
    /// # Errors
    /// If the statement fails. The error's class gives the kind of failure, and its span, if any,
    /// the position in `sql`.
    pub async fn execute(&mut self, sql: &str) -> Result<Output> {
        self.execute_with_progress(sql, Progress::default()).await
    }

    /// Runs one statement. Another thread can monitor or cancel it through a clone of `progress`.
    ///
    /// After [`Progress::cancel`], this future and the rows of a query fail with
    /// [`ErrorClass::StatementCancelled`](crate::ErrorClass). A commit that is under way is
    /// completed first.
    ///
    /// # Errors
    /// If the statement fails or is cancelled.
    pub async fn execute_with_progress(&mut self, sql: &str, progress: Progress) -> Result<Output> {
        self.run(sql, Parameters::default(), progress).await
    }

    /// Runs one statement with a value for each `?` in it, in order.
    ///
    /// A value keeps its own type, and is never parsed as SQL. SQL that gets stored, such as a view
    /// or a constraint, cannot have parameters.
    ///
    /// # Errors
    /// If a parameter has no value, or the statement fails.
    pub async fn execute_with_values(
        &mut self,
        sql: &str,
        values: impl IntoIterator<Item = ScalarValue>,
    ) -> Result<Output> {
        let positional = values.into_iter().map(Into::into).collect();
        self.run(sql, Parameters { positional, ..Parameters::default() }, Progress::default()).await
    }

    /// Like [`Self::execute_with_values`], with a value for each `:name`. Such a value takes the
    /// place of the session's variable of that name.
    ///
    /// # Errors
    /// If a parameter has no value, or the statement fails.
    pub async fn execute_with_named_values<N: Into<String>>(
        &mut self,
        sql: &str,
        values: impl IntoIterator<Item = (N, ScalarValue)>,
    ) -> Result<Output> {
        let named = values.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        self.run(sql, Parameters { named, ..Parameters::default() }, Progress::default()).await
    }

    /// Parses and runs one statement, and again while it loses a race. The future is boxed so that
    /// the commands are compiled once, here, and not in each crate that awaits it.
    fn run<'a>(
        &'a mut self,
        sql: &'a str,
        parameters: Parameters,
        progress: Progress,
    ) -> BoxFuture<'a, Result<Output>> {
        let statement = async move {
            let mut runs = Runs::start();
            loop {
                let mut context =
                    self.begin_statement(progress.clone()).with_parameters(parameters.clone());
                let mut may_rerun = !self.is_in_transaction();
                let mut sql = sql;
                let steps = async {
                    let Runnable { parsed, text, .. } = context.runnable(sql)?;
                    let Parsed { statement, unchecked_texts, .. } = parsed;
                    sql = text;
                    // ERASE commits in steps, and a second run would report none of the first's rows.
                    may_rerun &= !matches!(statement, Statement::Erase { .. });
                    new_binder(&context).check_texts(&statement, &unchecked_texts).await?;
                    let output = commands::run(&context, &mut self.data, statement).await;
                    output.map_err(|error| context.session.locate(error, sql))
                };
                match interruptible(&progress, steps.boxed()).await {
                    Err(error) if may_rerun && error.is_conflict() => {
                        runs.pause(error, settings::max_reruns(&self.data), &progress).await?;
                    }
                    output => {
                        let locator = context.session.locator(sql);
                        return Ok(output?.with_notices(&context.notices).with_locator(locator));
                    }
                }
            }
        };
        statement.instrument(info_span!("statement")).boxed()
    }

    /// Runs a statement that another crate of this project has built as a tree.
    ///
    /// # Errors
    /// If the statement fails or is cancelled.
    #[doc(hidden)]
    pub fn execute_built(
        &mut self,
        statement: Statement,
        progress: Progress,
    ) -> BoxFuture<'_, Result<Output>> {
        let statement = async move {
            let context = self.begin_statement(progress);
            let steps = commands::run(&context, &mut self.data, statement).boxed();
            let output = interruptible(context.progress(), steps).await;
            Ok(output.map_err(|error| error.at(Place::Unknown))?.with_notices(&context.notices))
        };
        statement.instrument(info_span!("statement")).boxed()
    }

    /// Makes the context of a statement that another crate of this project runs step by step.
    #[doc(hidden)]
    pub fn begin_statement(&self, progress: Progress) -> StatementContext {
        StatementContext::new(&self.data, progress)
    }

    /// Returns whether `sql` only reads, and so is safe to repeat. Returns false if it does not
    /// parse.
    pub fn is_query(&self, sql: &str) -> bool {
        use Statement::{Explain, Inspect, Query};
        let runnable = self.begin_statement(Progress::default()).runnable(sql).ok();
        match runnable.filter(|own| !own.depends_on_time).map(|own| own.parsed.statement) {
            Some(Explain { analyze, statement, .. }) => !analyze || matches!(*statement, Query(_)),
            parsed => matches!(parsed, Some(Query(_) | Inspect(_))),
        }
    }

    /// Returns a warning for the user to confirm if `sql` is an ERASE, which destroys data for
    /// good, or an EXECUTE IMMEDIATE of one. Returns `None` for a dry run and for any other statement. Does not run the statement.
    ///
    /// # Errors
    /// If the statement needs a warning and would fail.
    pub async fn warning(&self, sql: &str) -> Result<Option<String>> {
        let mut context = self.begin_statement(Progress::default());
        let Ok(Runnable { parsed, text, .. }) = context.runnable(sql) else { return Ok(None) };
        match parsed.statement {
            Statement::Erase { rows, is_dry_run: false } if !self.is_in_transaction() => {
                let warning = Self::erase_warning(context, &rows).await;
                warning.map(Some).map_err(|error| self.data.locate(error, text))
            }
            _ => Ok(None),
        }
    }

    /// Returns the warning for an ERASE statement. The future is boxed so that it is compiled once,
    /// here, and not in each crate that awaits it.
    fn erase_warning(
        context: StatementContext,
        rows: &ChangeRows,
    ) -> BoxFuture<'_, Result<String>> {
        async move { commands::erase_warning(&context, rows).await }.boxed()
    }

    /// Returns whether a transaction is open: BEGIN has run, and neither COMMIT nor ROLLBACK since.
    pub fn is_in_transaction(&self) -> bool {
        self.data.transaction().is_some()
    }

    /// Returns a session on the same engine that starts with this session's default schema,
    /// settings, credentials and temporary objects. Changing these later in one session does not
    /// affect the other, and the new session is not part of an open transaction.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self { data: SessionData { transaction: None, ..self.data.clone() } }
    }

    /// Like [`Self::fork`], for a copy that runs this session's next statement in its place. So it
    /// shares the open transaction.
    #[doc(hidden)]
    #[must_use]
    pub fn stand_in(&self) -> Self {
        Self { data: self.data.clone() }
    }

    /// Returns a compiler that evaluates constraints and generated columns with Spark's semantics,
    /// for [`delta_provider::DeltaWrite::with_compiler`].
    pub fn compiler(&self) -> Arc<dyn SqlCompiler> {
        Arc::new(SparkCompiler::new(self.data.state.as_ref().clone()))
    }
}
