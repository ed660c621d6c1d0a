//! Chooses the parts of a plan that run on workers, and has `datafusion-distributed` split those
//! parts into stages.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PhysicalExpr};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExec, DistributedExt,
    DistributedLeafExec, RouteTasksEvent, RouteTasksEventResponse, RouteTasksHandler,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse, SessionStateBuilderExt, WorkerResolver,
};
use delta_engine::SessionBuilder;
use delta_engine::internal::{Distributor, StatementContext};
use delta_provider::remote::is_writer;
use futures::FutureExt;
use futures::future::BoxFuture;
use tonic::codegen::http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::codec::Codec;
use crate::connections::Connections;
use crate::error::{Error, Result};
use crate::functions::{PortablePlanner, with_plan_functions};
use crate::on_workers::OnWorkers;
use crate::operators::{Plan, scanned_bytes, split_scan, with_spilling};
use crate::pacing::make_stoppable;
use crate::security::Security;

/// A scan gets one task per this many bytes. A smaller scan stays on the coordinator, because a
/// single task on a worker would be no faster.
const BYTES_PER_TASK: u64 = 32 * 1024 * 1024;

/// The workers that a session's larger queries and loads run on.
#[derive(Debug, Clone)]
pub struct Cluster {
    workers: Arc<[Url]>,
    connections: Connections,
}

impl Cluster {
    /// Creates a cluster of the workers at `addresses`, without contacting them yet.
    ///
    /// Each address is `HOST:PORT`, and the workers must be able to reach one another there too.
    /// Connections use TLS if the address starts with `https://`, or if `security` has a
    /// certificate authority or an identity.
    ///
    /// # Errors
    /// Fails if there is no address, an address is malformed, repeated or would be reached without
    /// the required encryption, the token is malformed, or the network threads cannot start.
    pub fn new(
        addresses: impl IntoIterator<Item = impl AsRef<str>>,
        security: Security,
    ) -> Result<Self> {
        let mut workers = Vec::new();
        for address in addresses {
            let address = address.as_ref().trim();
            let (scheme, rest) = address
                .strip_prefix("https://")
                .map_or((if security.uses_tls() { "https" } else { "http" }, address), |rest| {
                    ("https", rest)
                });
            let has_port =
                rest.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
                    && !rest.contains(['/', '@', '?', '#']);
            let url = Url::parse(&format!("{scheme}://{rest}"))
                .ok()
                .filter(|url| has_port && !workers.contains(url));
            workers.push(url.ok_or_else(|| {
                Error::Invalid(format!(
                    "`{address}` is not a worker's HOST:PORT, or is there twice"
                ))
            })?);
        }
        workers.iter().try_for_each(|url| security.check_encrypted(url))?;
        if workers.is_empty() {
            return Err(Error::Invalid("a cluster needs at least one worker".to_owned()));
        }
        Ok(Self { workers: workers.into(), connections: Connections::new(security)? })
    }

    /// Makes the session that is being built the coordinator of this cluster.
    pub fn attach(self, session: SessionBuilder) -> SessionBuilder {
        session.with_distributor(Arc::new(self))
    }
}

impl WorkerResolver for Cluster {
    fn get_urls(&self) -> DataFusionResult<Vec<Url>> {
        Ok(self.workers.to_vec())
    }
}

impl Distributor for Cluster {
    fn query_planner(&self) -> Arc<dyn QueryPlanner + Send + Sync> {
        Arc::new(PortablePlanner)
    }

    fn distribute(
        &self,
        plan: Plan,
        statement: StatementContext,
        is_analyzed: bool,
    ) -> BoxFuture<'_, DataFusionResult<Plan>> {
        async move {
            let statement = Arc::new(with_plan_functions(statement)?);
            let placed = Planning { cluster: self, statement, is_analyzed }.place(plan).await?;
            with_spilling(placed)
        }
        .boxed()
    }
}

/// Distributes the plan of one statement.
struct Planning<'a> {
    cluster: &'a Cluster,
    statement: Arc<StatementContext>,
    is_analyzed: bool,
}

/// Returns whether every input of `node` is a hash repartition.
fn has_shuffled_input(node: &dyn ExecutionPlan) -> bool {
    let is_shuffle = |input: &&Plan| {
        input.is::<RepartitionExec>()
            && matches!(input.output_partitioning(), Partitioning::Hash(..))
    };
    node.children().iter().all(is_shuffle)
}

/// Returns how many tasks a scan should be split into (as many as possible if `always` is true), or
/// `None` if `node` is not a scan that can be split. A scan with a single partition is never split,
/// because the operators above may rely on that partition having all rows.
fn tasks_for(node: &dyn ExecutionPlan, always: bool) -> Option<usize> {
    let wanted =
        if always { u64::from(u16::MAX) } else { scanned_bytes(node)?.div_ceil(BYTES_PER_TASK) };
    scanned_bytes(node)
        .filter(|_| node.properties().partitioning.partition_count() > 1)
        .map(|_| wanted.max(1) as usize)
}

impl Planning<'_> {
    /// Returns whether `plan` has a scan that is large enough for the workers. With
    /// `cluster.always`, any scan or writer qualifies.
    fn is_worth_distributing(&self, plan: &Plan) -> DataFusionResult<bool> {
        let always = self.statement.always_distributes();
        plan.exists(|node| {
            Ok(scanned_bytes(node.as_ref()).is_some_and(|bytes| always || bytes > BYTES_PER_TASK)
                || (always && is_writer(node.as_ref())))
        })
    }

    /// Replaces the largest subtrees of `plan` that can run on workers with [`OnWorkers`]
    /// operators.
    fn place(&self, plan: Plan) -> BoxFuture<'_, DataFusionResult<Plan>> {
        async move {
            if !self.is_worth_distributing(&plan)? {
                return Ok(plan);
            }
            // The workers' result arrives as one stream, so the operators above must not rely on
            // its hash partitioning or on the order within its partitions.
            let partitions = plan.output_partitioning().partition_count();
            let can_merge_partitions = partitions == 1
                || (plan.output_ordering().is_none()
                    && !matches!(plan.output_partitioning(), Partitioning::Hash(..)));
            // A subtree with a scalar subquery is not split into stages, because the subquery's
            // value would reach only the stage that computed it.
            let has_subquery = plan.exists(|node| Ok(node.is::<ScalarSubqueryExec>()))?;
            if can_merge_partitions && !has_subquery && Codec::can_serialize(&self.statement, &plan)
            {
                return self.stages(plan).await;
            }
            let mut children = Vec::new();
            for child in plan.children() {
                let placed = self.place(Arc::clone(child)).await?;
                let partitions = child.output_partitioning().partition_count();
                children.push(if placed.output_partitioning().partition_count() == partitions {
                    placed
                } else {
                    Arc::new(RepartitionExec::try_new(
                        placed,
                        Partitioning::RoundRobinBatch(partitions),
                    )?)
                });
            }
            replace_children_if_necessary(plan, children)
        }
        .boxed()
    }

    /// Splits `plan` into stages under an [`OnWorkers`] operator. Returns `plan` unchanged if
    /// `datafusion-distributed` does not distribute it.
    async fn stages(&self, plan: Plan) -> DataFusionResult<Plan> {
        let state = self.state_for(make_stoppable(self.with_shuffle_before_writer(&plan)?)?)?;
        let staged =
            state.query_planner().create_physical_plan(&LogicalPlan::default(), &state).await?;
        if !staged.is::<DistributedExec>() {
            return Ok(plan);
        }
        let context =
            TaskContext::from(self.statement.state()).with_session_config(state.config().clone());
        Ok(Arc::new(OnWorkers::new(
            with_spilling(staged)?,
            Arc::new(context),
            Arc::clone(&self.cluster.workers),
            self.cluster.connections.clone(),
            self.is_analyzed,
        )))
    }

    /// If `plan` is a writer whose input would be a single task, adds a hash repartition below the
    /// writer. Without that stage boundary, the writer would stay on the coordinator.
    fn with_shuffle_before_writer(&self, plan: &Plan) -> DataFusionResult<Plan> {
        let children = plan.children();
        let always = self.statement.always_distributes();
        let [input] = children[..] else { return Ok(Arc::clone(plan)) };
        let partitions = input.output_partitioning().partition_count();
        let has_several_tasks = partitions > 1
            && input.exists(|node| Ok(tasks_for(node.as_ref(), always) > Some(1)))?;
        if !is_writer(plan.as_ref()) || has_several_tasks || has_shuffled_input(plan.as_ref()) {
            return Ok(Arc::clone(plan));
        }
        // A constant hash key keeps all rows together. That suits a small input, and an input with
        // a single partition, whose rows may be sorted.
        let is_spread = partitions > 1
            && input.exists(|node| Ok(scanned_bytes(node.as_ref()) > Some(BYTES_PER_TASK)))?;
        let schema = input.schema();
        let key = schema
            .fields()
            .iter()
            .position(|field| !field.data_type().is_nested())
            .filter(|_| is_spread);
        let key = key.map_or(lit(0), |index| {
            Arc::new(Column::new(schema.field(index).name(), index)) as Arc<dyn PhysicalExpr>
        });
        let shuffle = RepartitionExec::try_new(
            Arc::clone(input),
            Partitioning::Hash(vec![key], partitions.max(2)),
        )?;
        replace_children_if_necessary(Arc::clone(plan), vec![Arc::new(shuffle)])
    }

    /// Returns a session state whose planner splits `plan` into stages, and whose configuration can
    /// execute those stages.
    fn state_for(&self, plan: Plan) -> DataFusionResult<SessionState> {
        let always = self.statement.always_distributes();
        let max_tasks = self.cluster.workers.len().max(2);
        let task_settings =
            hex::encode(serde_json::json!(self.statement.task_settings()).to_string());
        let task_settings = HeaderValue::try_from(task_settings)
            .map_err(|error| DataFusionError::External(error.into()))?;
        let task_count = move |event: DesiredTaskCountEvent<'_>| {
            let node = event.plan.as_ref();
            let tasks = tasks_for(node, always)
                .or((is_writer(node) && has_shuffled_input(node)).then_some(max_tasks))?;
            Some(Ok(DesiredTaskCountEventResponse::desired(tasks)))
        };
        let split_leaf = |event: ScaleUpLeafNodeEvent<'_>| {
            let leaf = DistributedLeafExec::try_new(
                Arc::clone(event.plan),
                split_scan(event.plan.as_ref(), event.task_count)?,
            );
            Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
        };
        Ok(SessionStateBuilder::new()
            .with_config(self.statement.state().config().clone())
            .with_runtime_env(Arc::clone(self.statement.state().runtime_env()))
            .with_query_planner(Arc::new(Planned(plan)))
            .with_distributed_planner()
            .with_distributed_worker_resolver(self.cluster.clone())
            .with_distributed_channel_resolver(self.cluster.connections.clone())
            .with_distributed_user_codec(Codec::new(Arc::clone(&self.statement)))
            .with_distributed_desired_task_count_handler(task_count)
            .with_distributed_scale_up_leaf_node_handler(split_leaf)
            .with_distributed_route_tasks_handler(self.cluster.clone())
            .with_distributed_max_tasks_per_stage(max_tasks)?
            .with_distributed_metrics_collection(self.is_analyzed)?
            .with_distributed_passthrough_headers(HeaderMap::from_iter([(
                HeaderName::from_static(crate::protocol::TASK_SETTINGS),
                task_settings,
            )]))?
            .build())
    }
}

/// Routes task n to worker n (modulo the number of workers), so that EXPLAIN output shows which
/// worker did what.
impl RouteTasksHandler for Cluster {
    fn handle(&self, event: RouteTasksEvent) -> Option<DataFusionResult<RouteTasksEventResponse>> {
        Some(Ok(RouteTasksEventResponse::new(
            self.workers.iter().cycle().take(event.task_count).cloned().collect(),
        )))
    }
}

/// A query planner that returns an existing physical plan. `datafusion-distributed` only
/// distributes plans that it gets from a query planner.
#[derive(Debug)]
struct Planned(Plan);

#[async_trait]
impl QueryPlanner for Planned {
    async fn create_physical_plan(
        &self,
        _: &LogicalPlan,
        _: &dyn Session,
    ) -> DataFusionResult<Plan> {
        Ok(Arc::clone(&self.0))
    }
}
