//! GROUP BY, grouping sets and DISTINCT aggregates, in one operator that spills.

mod groups;
mod lanes;
mod run;
mod sets;
mod sink;
mod table;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryFutureExt, stream};

use super::tasks::Once;
use groups::Groups;
use lanes::Lanes;
use run::Run;
use sets::Set;

type Plan = Arc<dyn ExecutionPlan>;

/// Replaces the two stages of each of DataFusion's aggregates by a [`GroupExec`]. An aggregate stays
/// if a call needs sorted rows, or if it has neither keys nor DISTINCT, and so nothing to spill.
pub(crate) fn replace_aggregates(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let replace = |node: Plan| {
        let first = node
            .downcast_ref::<AggregateExec>()
            .filter(|last| {
                matches!(last.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned)
            })
            .and_then(|last| last.input().downcast_ref::<AggregateExec>())
            .filter(|first| *first.mode() == AggregateMode::Partial && is_replaced(first));
        let Some((first, sets)) = first.and_then(|own| Some((own, Set::all_of(own.group_expr())?)))
        else {
            return Ok(Transformed::no(node));
        };
        let grouping = Grouping {
            lanes: Arc::new(Lanes::of(first)?),
            sets: sets.into(),
            stock: Arc::new(first.clone()),
            schema: node.schema(),
        };
        Ok(Transformed::yes(GroupExec::plan(grouping, Arc::clone(first.input()))))
    };
    plan.transform_up(replace).data()
}

fn is_replaced(aggregate: &AggregateExec) -> bool {
    let calls = aggregate.aggr_expr();
    calls.iter().all(|call| call.order_bys().is_empty())
        && (!aggregate.group_expr().is_true_no_grouping()
            || calls.iter().any(|call| call.is_distinct()))
}

/// What an aggregate computes.
#[derive(Debug, Clone)]
struct Grouping {
    lanes: Arc<Lanes>,
    sets: Arc<[Set]>,
    /// DataFusion's first stage, for its expressions. It never runs.
    stock: Arc<AggregateExec>,
    schema: SchemaRef,
}

/// Reads all partitions of its input, and then gives each group to one of its own partitions.
#[derive(Debug)]
struct GroupExec {
    input: Plan,
    grouping: Grouping,
    results: Once<Vec<Arc<Groups>>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl GroupExec {
    fn plan(grouping: Grouping, input: Plan) -> Plan {
        let has_keys = !grouping.lanes.keys.is_empty();
        let partitions = if has_keys { input.output_partitioning().partition_count() } else { 1 };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&grouping.schema)),
            Partitioning::UnknownPartitioning(partitions.max(1)),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Arc::new(Self {
            input,
            grouping,
            results: Once::new(partitions),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl DisplayAs for GroupExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Grouping { lanes, sets, stock, .. } = &self.grouping;
        let keys: Vec<_> = lanes.keys.iter().map(ToString::to_string).collect();
        let calls = stock.aggr_expr().iter();
        let calls: Vec<_> = calls.map(|call| call.human_display().unwrap_or(call.name())).collect();
        write!(f, "GroupExec: keys=[{}], aggregates=[{}]", keys.join(", "), calls.join(", "))?;
        if sets.len() > 1 {
            write!(f, ", sets={}", sets.len())?;
        }
        Ok(())
    }
}

impl ExecutionPlan for GroupExec {
    fn name(&self) -> &'static str {
        "GroupExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.grouping.stock.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Self::plan(self.grouping.clone(), input))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    /// The row count only decides whether the rows are spread over more partitions.
    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let [input] = take_function_args(self.name(), inputs)?;
        let has_keys = !self.grouping.lanes.keys.is_empty();
        let rows = if has_keys { input.num_rows.to_inexact() } else { Precision::Inexact(1) };
        Ok(Arc::new(Statistics::new_unknown(&self.grouping.schema).with_num_rows(rows)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Grouping { lanes, sets, schema, .. } = self.grouping.clone();
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let run = Run {
            lanes,
            sets: Arc::clone(&sets),
            tasks: self.input.output_partitioning().partition_count().max(1),
            context,
            time: metrics.elapsed_compute().clone(),
        };
        let results = self.results.get(run.results(Arc::clone(&self.input)));
        let batches = results.map_ok(move |results| {
            let readers: Vec<_> = results.iter().map(|groups| Arc::clone(groups).read()).collect();
            let numbered = readers.into_iter().enumerate();
            let batches = numbered.map(|(set, groups)| groups.map(move |batch| (set, batch)));
            stream::iter(batches).flatten().map(move |(set, batch)| {
                Ok(sets[set].widen(&batch?, &schema)?.record_output(&metrics))
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }
}
