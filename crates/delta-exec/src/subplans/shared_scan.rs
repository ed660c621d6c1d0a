//! Reads shared rows. The first reader that is polled computes them.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::future::BoxFuture;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::{Plan, with_schema};
use crate::estimates::Estimate;
use crate::operators::buckets::{Buckets, Stored};
use crate::operators::memory::{Memory, size_of_batch};
use crate::operators::tasks::{Once, each_partition};

/// Shared rows stay until the statement ends, so they leave most of the memory to other operators.
const PARTS_OF_MEMORY: usize = 4;

/// The physical plan of shared rows, and its one run.
pub(super) struct SharedPlan {
    pub name: String,
    /// As the optimizer has left it.
    pub plan: Plan,
    /// The form of `plan` that runs, which may have been moved to workers since.
    pub running: OnceLock<Plan>,
    schema: SchemaRef,
    estimate: Option<Estimate>,
    rows: Once<Vec<Stored>>,
}

impl SharedPlan {
    pub(super) fn new(
        name: &str,
        plan: Plan,
        schema: SchemaRef,
        estimate: Option<Estimate>,
    ) -> Self {
        // Nobody knows how many partitions will ask, so the result is kept for all.
        let rows = Once::new(usize::MAX);
        Self { name: name.to_owned(), plan, running: OnceLock::new(), schema, estimate, rows }
    }

    /// Returns the rows of each partition.
    fn rows(&self, context: Arc<TaskContext>) -> BoxFuture<'static, Result<Arc<Vec<Stored>>>> {
        let plan = Arc::clone(self.running.get_or_init(|| Arc::clone(&self.plan)));
        let schema = Arc::clone(&self.schema);
        self.rows.get(async move {
            let parts = PARTS_OF_MEMORY * plan.output_partitioning().partition_count().max(1);
            let max_bytes = Memory::new("shared rows", &context).share() / parts;
            let keep = |_, input| {
                let buckets = Buckets::new("shared rows", Arc::clone(&schema), 1, &context);
                store(input, buckets, Arc::clone(&schema), max_bytes)
            };
            Ok(each_partition(&plan, &context, keep).await?.concat())
        })
    }
}

async fn store(
    mut input: SendableRecordBatchStream,
    mut buckets: Buckets,
    schema: SchemaRef,
    max_bytes: usize,
) -> Result<Vec<Stored>> {
    let mut bytes = 0;
    while let Some(batch) = input.try_next().await? {
        bytes += size_of_batch(&batch);
        buckets.push(0, with_schema(&batch, &schema)?)?;
        if bytes > max_bytes {
            buckets.spill()?;
            bytes = 0;
        }
    }
    buckets.finish()
}

impl fmt::Debug for SharedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Debug)]
pub(crate) struct SharedScanExec {
    pub(super) shared: Arc<SharedPlan>,
    columns: Arc<[usize]>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedScanExec {
    pub(super) fn new(shared: &Arc<SharedPlan>, columns: Vec<usize>) -> Result<Self> {
        let partitions = shared.plan.output_partitioning().partition_count().max(1);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(shared.schema.project(&columns)?)),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Ok(Self {
            shared: Arc::clone(shared),
            columns: columns.into(),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub(crate) fn estimate(&self) -> Option<Estimate> {
        let all = self.shared.estimate.as_ref()?;
        let columns = self.columns.iter().map(|index| all.columns.get(*index).copied());
        Some(Estimate { columns: columns.collect::<Option<_>>()?, ..*all })
    }
}

impl DisplayAs for SharedScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: name={}, columns={:?}", self.name(), self.shared.name, self.columns)
    }
}

impl ExecutionPlan for SharedScanExec {
    fn name(&self) -> &'static str {
        "SharedScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        request: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if let Some(estimate) = &self.shared.estimate
            && !estimate.is_guess
            && request.partition().is_none()
        {
            statistics.num_rows = Precision::Inexact(estimate.rows as usize);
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
        let partitions = self.properties.partitioning.partition_count();
        let own = self.shared.rows(context).map_ok(move |stored| {
            let own = stored.iter().skip(partition).step_by(partitions).map(Stored::batches);
            stream::iter(own.collect::<Vec<_>>().into_iter().flatten())
        });
        let columns = Arc::clone(&self.columns);
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = own
            .try_flatten_stream()
            .map(move |batch| Ok(batch?.project(&columns)?.record_output(&metrics)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
