//! The leaf operator that represents, in the coordinator's plan, the stages that run on workers.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use datafusion_distributed::{DistributedMetricsFormat, display_plan_ascii, explain_analyze};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use url::Url;

use crate::connections::{Connections, TIMEOUT, address_of};
use crate::operators::Plan;
use crate::protocol::deserialize_error;

#[derive(Debug, Clone)]
pub(crate) struct OnWorkers {
    stages: Plan,
    /// The context for executing `stages`. Unlike the statement's context, this context has the
    /// cluster's configuration.
    context: Arc<TaskContext>,
    workers: Arc<[Url]>,
    connections: Connections,
    /// Set only under EXPLAIN ANALYZE. Receives the text of the stages with their metrics, once the
    /// stages have run.
    analysis: Option<Arc<OnceLock<String>>>,
}

impl OnWorkers {
    pub(crate) fn new(
        stages: Plan,
        context: Arc<TaskContext>,
        workers: Arc<[Url]>,
        connections: Connections,
        is_analyzed: bool,
    ) -> Self {
        Self { stages, context, workers, connections, analysis: is_analyzed.then(Arc::default) }
    }

    async fn start(self) -> Result<SendableRecordBatchStream> {
        try_join_all(self.workers.iter().map(|url| self.connections.check(url))).await?;
        self.stages.execute(0, self.context)
    }

    async fn analyze(self) -> Result<()> {
        // Use a timeout, because a worker that died after finishing its tasks never sends its
        // metrics.
        if let Some(analysis) = &self.analysis
            && let Ok(text) = tokio::time::timeout(
                TIMEOUT,
                explain_analyze(self.stages, DistributedMetricsFormat::PerTask),
            )
            .await
        {
            let text = text?;
            analysis.get_or_init(|| text);
        }
        Ok(())
    }
}

impl DisplayAs for OnWorkers {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let workers: Vec<_> = self
            .workers
            .iter()
            .enumerate()
            .map(|(task, url)| format!("t{task}={}", address_of(url)))
            .collect();
        write!(f, "{}: {}", self.name(), workers.join(", "))?;
        let analyzed = self.analysis.as_ref().and_then(|analysis| analysis.get().cloned());
        analyzed
            .unwrap_or_else(|| display_plan_ascii(self.stages.as_ref(), false))
            .lines()
            .try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl ExecutionPlan for OnWorkers {
    fn name(&self) -> &'static str {
        "OnWorkers"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stages.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = stream::once(self.clone().start()).try_flatten().map_err(deserialize_error);
        let end = stream::once(self.clone().analyze()).try_filter_map(|()| async { Ok(None) });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.chain(end))))
    }
}
