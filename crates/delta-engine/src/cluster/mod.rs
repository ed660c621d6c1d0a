//! What `delta-cluster` needs of the engine. It is not for other programs, and may change.

mod functions;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::physical_plan::ExecutionPlan;
use delta_error::Result;
use delta_provider::remote;
use serde::{Deserialize, Serialize};

use crate::files::{FileScan, FileScanSpec};
use crate::session::Session;
use crate::{settings, spark};

pub use delta_exec::{Opaque, ReadOnce, builder_of};
pub use delta_provider::remote::{Packed, is_writer};

pub(crate) use functions::PortablePlanner;

/// A physical plan.
pub type Plan = Arc<dyn ExecutionPlan>;

/// Moves as much of a plan to other machines as is worth it.
#[async_trait]
pub trait Distributor: Debug + Send + Sync {
    /// With `is_analyzed`, the plan shows afterwards what each machine did.
    async fn distribute(
        &self,
        plan: Plan,
        statement: Host,
        is_analyzed: bool,
    ) -> DataFusionResult<Plan>;
}

impl Session {
    pub(crate) async fn distribute(&self, plan: Plan, is_analyzed: bool) -> Result<Plan> {
        match &self.distributor {
            Some(cluster) => Ok(cluster.distribute(plan, Host::new(self)?, is_analyzed).await?),
            None => Ok(plan),
        }
    }
}

/// All that a statement's results depend on, beside its plan. The `storage.*` settings are not among it.
#[derive(Debug, Serialize, Deserialize)]
pub struct TaskSettings {
    settings: Vec<(String, String)>,
    started_micros: Option<i64>,
}

/// A session in which operators can be unpacked and run.
#[derive(Debug)]
pub struct Host(Session);

/// An operator of the engine or the provider.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spec(Operator);

#[derive(Debug, Serialize, Deserialize)]
enum Operator {
    Delta(remote::Spec),
    Files(Box<FileScanSpec>),
}

fn as_file_scan(node: &dyn ExecutionPlan) -> Option<&FileScan> {
    node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// `None` unless the operator is one of ours that can run elsewhere. A scan has its files only `with_files`.
pub fn pack(node: &dyn ExecutionPlan, with_files: bool) -> Option<Packed<Spec>> {
    match as_file_scan(node) {
        Some(scan) => {
            Some(scan.pack(with_files).map(|files| Spec(Operator::Files(Box::new(files)))))
        }
        None => Some(remote::pack(node, with_files)?.map(|spec| Spec(Operator::Delta(spec)))),
    }
}

/// The size of a scan's files.
pub fn scanned_bytes(node: &dyn ExecutionPlan) -> Option<u64> {
    as_file_scan(node).map(FileScan::bytes).or_else(|| remote::scanned_bytes(node))
}

/// Scans that together read what this one does, each with as many partitions.
pub fn shares(node: &dyn ExecutionPlan, count: usize) -> Option<Vec<Plan>> {
    let Some(scan) = as_file_scan(node) else { return remote::shares(node, count) };
    Some(
        scan.divide(count)
            .into_iter()
            .map(|share| DataSourceExec::from_data_source(share) as Plan)
            .collect(),
    )
}

impl Host {
    /// It shares the session's memory limit and credentials.
    pub fn new(session: &Session) -> Result<Self> {
        let mut session = session.fork();
        session.state.register_udf(functions::call())?;
        for function in spark::unlisted_aggregates() {
            session.state.register_udaf(function)?;
        }
        Ok(Self(session))
    }

    /// Those of the statement that it was made for.
    pub fn task_settings(&self) -> TaskSettings {
        let started = self.0.state.execution_props().query_execution_start_time;
        TaskSettings {
            settings: settings::of_execution(&self.0),
            started_micros: started.map(|time| time.timestamp_micros()),
        }
    }

    /// The same for a statement of another process.
    pub fn under(&self, task_settings: &TaskSettings) -> Result<Self> {
        let mut session = self.0.fork();
        task_settings
            .settings
            .iter()
            .try_for_each(|(key, value)| settings::set_for_execution(&mut session, key, value))?;
        let started = task_settings.started_micros.and_then(DateTime::<Utc>::from_timestamp_micros);
        session.state.execution_props_mut().query_execution_start_time = started;
        Ok(Self(session))
    }

    /// With all functions that plans may name.
    pub fn state(&self) -> &SessionState {
        &self.0.state
    }

    /// Whether `cluster.always` is set.
    pub fn always_distributes(&self) -> bool {
        settings::is(&self.0, settings::ALWAYS_DISTRIBUTE, "true")
    }

    /// Undoes [`pack`].
    pub fn unpack(&self, packed: Packed<Spec>, inputs: &[Plan]) -> Result<Plan> {
        let (Packed { spec, schema, exprs }, session) = (packed, &self.0);
        match spec.0 {
            Operator::Files(spec) => {
                Ok(DataSourceExec::from_data_source(spec.unpack(session, schema, exprs)?))
            }
            Operator::Delta(spec) => {
                let table = session.warehouse.folder(spec.url())?;
                Ok(remote::unpack(
                    Packed { spec, schema, exprs },
                    inputs,
                    table,
                    session.compiler(),
                    session.state.config_options(),
                )?)
            }
        }
    }
}
