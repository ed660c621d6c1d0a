//! The operator that computes window functions.

use std::fmt;
use std::sync::Arc;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{
    EquivalenceProperties, Partitioning, PhysicalExprRef, PhysicalSortExpr,
};
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, apply_expression_roots,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::calls::Window;
use super::jobs::{Job, jobs_of, run};
use super::task::Task;
use crate::operators::tasks::{Once, Queue};

/// Computes windows that have the same PARTITION BY. Without one, its rows come in the last
/// window's order.
#[derive(Debug)]
pub(super) struct HashWindowExec {
    pub(super) input: Arc<dyn ExecutionPlan>,
    pub(super) partition_by: Vec<PhysicalSortExpr>,
    pub(super) windows: Vec<Window>,
    properties: Arc<PlanProperties>,
    jobs: Once<Queue<Job>>,
    metrics: ExecutionPlanMetricsSet,
}

impl HashWindowExec {
    /// `windows` must not be empty. With a PARTITION BY, the operator has `threads` partitions.
    pub(super) fn new(
        input: Arc<dyn ExecutionPlan>,
        partition_by: Vec<PhysicalSortExpr>,
        windows: Vec<Window>,
        threads: usize,
    ) -> Self {
        let partitions = if partition_by.is_empty() { 1 } else { threads };
        let schema = windows.last().map_or(input.schema(), |last| Arc::clone(&last.schema));
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        let metrics = ExecutionPlanMetricsSet::new();
        Self { input, partition_by, windows, properties, jobs: Once::new(partitions), metrics }
    }

    pub(super) fn with(&self, input: Arc<dyn ExecutionPlan>, windows: Vec<Window>) -> Self {
        let threads = self.properties.partitioning.partition_count();
        Self::new(input, self.partition_by.clone(), windows, threads)
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl DisplayAs for HashWindowExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if format == DisplayFormatType::TreeRender {
            "\n"
        } else {
            write!(f, "{}: ", self.name())?;
            ", "
        };
        write!(f, "partition_by=[{}]", list(self.partition_by.iter().map(|key| &key.expr)))?;
        for window in &self.windows {
            write!(f, "{separator}order_by=[{}]", list(&window.order_by))?;
            let names = list(window.calls.iter().map(|call| call.field.name()));
            write!(f, "{separator}functions=[{names}]")?;
            if let Some(top) = window.top {
                write!(f, "{separator}top={}", top.count)?;
            }
        }
        Ok(())
    }
}

impl ExecutionPlan for HashWindowExec {
    fn name(&self) -> &'static str {
        "HashWindowExec"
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

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let keys =
            self.partition_by.iter().chain(self.windows.iter().flat_map(|own| &own.order_by));
        let inputs = self.windows.iter().flat_map(|window| &window.inputs);
        apply_expression_roots(keys.map(|key| &key.expr).chain(inputs), visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(self.with(input, self.windows.clone())))
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let [input] = take_function_args(self.name(), inputs)?;
        let mut statistics = Statistics::clone(input);
        let width = self.schema().fields().len();
        statistics.column_statistics.resize_with(width, ColumnStatistics::new_unknown);
        statistics.total_byte_size = Precision::Absent;
        if args.partition().is_some() || self.windows.iter().any(|window| window.top.is_some()) {
            statistics = statistics.to_inexact();
        }
        Ok(Arc::new(statistics))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let task = Arc::new(Task {
            partition_by: self.partition_by.clone(),
            windows: self.windows.clone(),
            context,
            time: metrics.elapsed_compute().clone(),
        });
        let jobs = jobs_of(Arc::clone(&task), Arc::clone(&self.input));
        let run_all = move |jobs: Arc<Queue<Job>>| {
            let jobs = stream::iter(std::iter::from_fn(move || jobs.pop()));
            jobs.flat_map(move |job| run(Arc::clone(&task), job))
        };
        let batches = self.jobs.get(jobs.map_ok(Queue::new)).map_ok(run_all).try_flatten_stream();
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
