//! A user's warehouse, settings and DataFusion state.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

use crate::error::Result;
use crate::output::Output;
use crate::warehouse::Warehouse;
use crate::{commands, optimizer, settings, spark, syntax};

/// The stack that threads need for the most deeply nested statement that is accepted.
pub const STACK_SIZE: usize = 256 * 1024 * 1024;

/// Runs statements against a warehouse, one after another.
///
/// Each statement sees the newest version of every table, and one version throughout.
#[derive(Debug)]
pub struct Session {
    pub(crate) warehouse: Warehouse,
    pub(crate) state: SessionState,
}

/// Options for a [`Session`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SessionBuilder {
    warehouse: PathBuf,
    memory_limit: Option<usize>,
    threads: Option<NonZeroUsize>,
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

    /// Makes the session. Nothing is read or created yet.
    pub fn build(self) -> Result<Session> {
        let mut config = SessionConfig::from(settings::defaults());
        if let Some(threads) = self.threads {
            config = config.with_target_partitions(threads.get());
        }
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = self.memory_limit {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
        }
        let state =
            SessionStateBuilder::new().with_config(config).with_runtime_env(runtime.build_arc()?);

        let mut state = state
            .with_default_features()
            .with_optimizer_rules(optimizer::rules())
            .with_physical_optimizer_rules(delta_provider::physical_optimizer_rules())
            .build();
        spark::register_functions(&mut state)?;
        Ok(Session { warehouse: Warehouse::new(self.warehouse)?, state })
    }
}

impl Session {
    /// Starts a session on the warehouse in a local folder, which is made at the first write.
    pub fn builder(warehouse: impl Into<PathBuf>) -> SessionBuilder {
        SessionBuilder { warehouse: warehouse.into(), memory_limit: None, threads: None }
    }

    /// Runs one statement. [`crate::Script`] splits text that has several.
    pub async fn execute(&mut self, sql: &str) -> Result<Output> {
        let statement = syntax::parse(sql)?;
        self.state.mark_start_execution();
        commands::run(self, statement).await
    }

    pub(crate) fn time_zone(&self) -> &str {
        self.state.config_options().execution.time_zone.as_deref().unwrap_or("UTC")
    }
}
