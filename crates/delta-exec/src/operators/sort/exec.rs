//! The operator that sorts.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::external::Sorter;
use super::top_k::{self, TopK};

/// Sorts all partitions of its input into one, or each on its own if it has as many as its input.
#[derive(Debug, Clone)]
pub(super) struct ExternalSortExec {
    pub(super) input: Arc<dyn ExecutionPlan>,
    pub(super) keys: LexOrdering,
    pub(super) fetch: Option<usize>,
    /// The condition by which scans skip the rows that come after the first `fetch`.
    pub(super) filter: Option<Arc<DynamicFilterPhysicalExpr>>,
    pub(super) properties: Arc<PlanProperties>,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

impl ExternalSortExec {
    fn merges(&self) -> bool {
        self.properties.partitioning.partition_count() == 1
    }
}

impl DisplayAs for ExternalSortExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format == DisplayFormatType::TreeRender {
            writeln!(f, "{}", self.keys)?;
            return self.fetch.map_or(Ok(()), |rows| writeln!(f, "limit={rows}"));
        }
        write!(f, "{}: expr=[{}]", self.name(), self.keys)?;
        self.fetch.map_or(Ok(()), |rows| write!(f, ", fetch={rows}"))
    }
}

impl ExecutionPlan for ExternalSortExec {
    fn name(&self) -> &'static str {
        "ExternalSortExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn fetch(&self) -> Option<usize> {
        self.fetch
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.keys.iter().map(|key| &key.expr), visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self { input, metrics: ExecutionPlanMetricsSet::new(), ..Self::clone(&self) }))
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        // The scans still have the filter, and the bound of one run is wrong for the next.
        self.filter.iter().try_for_each(|filter| filter.update(lit(true)))?;
        let metrics = ExecutionPlanMetricsSet::new();
        Ok(Arc::new(Self { filter: None, metrics, ..Self::clone(&self) }))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition.filter(|_| !self.merges()))]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let [input] = take_function_args(self.name(), inputs)?;
        Ok(Arc::new(Statistics::clone(input).with_fetch(self.fetch, 0, 1)?))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let all = 0..self.input.output_partitioning().partition_count();
        let mut inputs: Vec<_> = all
            .filter(|input| self.merges() || *input == partition)
            .map(|input| Ok(self.input.execute(input, Arc::clone(&context))?.boxed()))
            .collect::<Result<_>>()?;
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let sorter = Sorter {
            schema: self.schema(),
            keys: self.keys.to_vec(),
            fetch: self.fetch.unwrap_or(usize::MAX),
            context,
            time: metrics.elapsed_compute().clone(),
        };
        if self.fetch.is_some_and(|rows| (1..=top_k::MAX_ROWS).contains(&rows)) {
            let filter = self.filter.clone().filter(|_| self.merges());
            let top = Arc::new(TopK::new(sorter.clone(), filter)?);
            inputs = inputs.into_iter().map(|input| Arc::clone(&top).thin_out(input)).collect();
        }
        let batches = stream::once(sorter.sort(inputs)).try_flatten();
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
