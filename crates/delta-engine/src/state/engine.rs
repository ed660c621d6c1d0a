//! The state that the sessions of one process share.

use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{DiskManager, FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use delta_error::Result;
use delta_files::DistributeTextFiles;
use delta_log::SnapshotCache;

use super::settings;
use super::statement::Distributor;
use super::temp_files::UnnamedFiles;

/// The resources that sessions share: the memory pool, the functions, the workers and a bounded
/// snapshot cache.
///
/// An engine holds no credentials and no user settings, so sessions of different users can share
/// one. A session reads a table's log with its own credentials before it uses a cached snapshot.
/// Clones of an engine share all of its resources.
#[derive(Debug, Clone)]
pub struct Engine {
    /// DataFusion's state with the default settings, which each new session copies.
    pub(super) initial_state: Arc<SessionState>,
    pub(super) snapshots: SnapshotCache,
    pub(super) distributor: Option<Arc<dyn Distributor>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct EngineOptions {
    pub memory_limit: Option<usize>,
    pub threads: Option<NonZeroUsize>,
    pub distributor: Option<Arc<dyn Distributor>>,
    pub skips_optimizations: bool,
}

impl Engine {
    pub(crate) fn new(options: EngineOptions) -> Result<Self> {
        let EngineOptions { memory_limit, threads, distributor, skips_optimizations } = options;
        delta_error::panic::record_locations();
        let mut config = SessionConfig::from(settings::defaults());
        if let Some(threads) = threads {
            config = config.with_target_partitions(threads.get());
        }
        let mut state = SessionStateBuilder::new();
        if let Some(distributor) = &distributor {
            // A single-partition plan may assume that it sees all rows, so it cannot be
            // distributed.
            let partitions = config.target_partitions().max(2);
            config = config
                .with_target_partitions(partitions)
                .with_option_extension(delta_exec::KeepsStockOperators(true))
                .with_extension(Arc::new(DistributeTextFiles));
            state = state.with_query_planner(distributor.query_planner());
        }
        let disk = DiskManager::builder().with_temp_file_factory(Arc::new(UnnamedFiles));
        let mut runtime = RuntimeEnvBuilder::new().with_disk_manager_builder(disk);
        if let Some(bytes) = memory_limit {
            runtime = runtime.with_memory_pool(Arc::new(delta_exec::HalvingPool::new(bytes)));
        }
        let state = state.with_config(config).with_runtime_env(runtime.build_arc()?);
        let mut state = delta_exec::protect(state.with_default_features().build())?;
        if skips_optimizations {
            state = delta_exec::without_optimizations(state);
        }
        for function in delta_spark::aggregate_functions() {
            state.register_udaf(function)?;
        }
        for function in delta_spark::higher_order_functions() {
            state.register_higher_order_function(function)?;
        }
        Ok(Self {
            initial_state: Arc::new(state),
            snapshots: SnapshotCache::default(),
            distributor,
        })
    }
}
