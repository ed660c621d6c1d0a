//! Cancels a worker's task when its coordinator disconnects.
//!
//! `datafusion-distributed` only drops the task's plan some time later, and until then the plan's
//! repartitions keep computing. So the request that delivered the plan holds a lease, and the
//! plan's streams check that lease on every poll.

use std::fmt;
use std::sync::{Arc, Weak};
use std::task::Poll;

use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use datafusion_distributed::{
    WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerPlanRewriteHandler,
};
use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use tonic::body::Body;
use tonic::codegen::http::Request;

use crate::operators::{Plan, with_spilling};
use crate::protocol::serialize_error;

tokio::task_local! {
    static CURRENT: Lease;
}

/// A weak reference that expires when the body of the coordinator's request is dropped.
#[derive(Debug, Clone)]
pub(crate) struct Lease(Weak<()>);

impl Lease {
    /// Answers a request under a lease that lasts as long as the request's body is being read.
    pub(crate) fn during<F: Future, A: FnOnce(Request<Body>) -> F>(
        request: Request<Body>,
        answer: A,
    ) -> tokio::task::futures::TaskLocalFuture<Self, F> {
        let held = Arc::new(());
        let lease = Self(Arc::downgrade(&held));
        let request = request.map(|body| {
            Body::new(body.map_frame(move |frame| {
                let _held = &held;
                frame
            }))
        });
        CURRENT.scope(lease, answer(request))
    }

    /// Returns the lease of the request that the current Tokio task is answering.
    pub(crate) fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Wraps `plan` so that its streams fail once this lease has expired.
    fn over(&self, plan: &Plan) -> Plan {
        Arc::new(Leased { plan: Arc::clone(plan), lease: self.clone() })
    }
}

impl WorkerPlanRewriteHandler for Lease {
    fn rewrite_worker_plan(
        &self,
        event: WorkerPlanRewriteEvent,
    ) -> Result<WorkerPlanRewriteEventResponse> {
        let inner = with_spilling(event.plan)?.transform_up(|node| {
            match node.downcast_ref::<RepartitionExec>() {
                Some(repartition) => {
                    let input = self.over(repartition.input());
                    replace_children_if_necessary(node, vec![input]).map(Transformed::yes)
                }
                None => Ok(Transformed::no(node)),
            }
        })?;
        Ok(WorkerPlanRewriteEventResponse::new(self.over(&inner.data)))
    }
}

/// An operator whose streams fail once a lease has expired. The wrapper takes the wrapped
/// operator's place in the tree instead of becoming its parent, because metrics are matched to
/// operators by position.
#[derive(Debug)]
struct Leased {
    plan: Plan,
    lease: Lease,
}

impl DisplayAs for Leased {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.plan.fmt_as(format, f)
    }
}

impl ExecutionPlan for Leased {
    fn name(&self) -> &str {
        self.plan.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.plan.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.plan.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.plan.children()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.plan.metrics()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.plan.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(self.lease.over(&replace_children_if_necessary(Arc::clone(&self.plan), children)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut rows = self.plan.execute(partition, context)?;
        let lease = self.lease.clone();
        // End with an error, so that the operators above do not mistake a partial result for a
        // complete one.
        let checked = stream::poll_fn(move |task| match lease.0.strong_count() {
            0 => Poll::Ready(Some(exec_err!("a worker has lost its coordinator"))),
            _ => rows.poll_next_unpin(task).map_err(serialize_error),
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), checked)))
    }
}
