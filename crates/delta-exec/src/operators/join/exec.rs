//! The join as an operator of a physical plan.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::JoinSide;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, FilterDescription, FilterPushdownPhase,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::projection::{EmbeddedProjection, ProjectionExec};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    apply_expression_roots,
};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};

use super::Plan;
use super::head_start::{HeadStart, Running};
use super::keys::Key;
use super::output::coalesced;
use super::run::{Run, Shared};
use super::runtime_filter::RuntimeFilter;
use super::spec::Spec;
use crate::operators::tasks::Once;

/// A join of any type. It has a partition for each of its probe side.
#[derive(Debug)]
pub(crate) struct JoinExec {
    spec: Arc<Spec>,
    build: Plan,
    probe: Plan,
    links: Links,
    head_start: Arc<HeadStart>,
    shared: Once<Shared>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// How a join depends on the rest of its plan, and the rest on it.
#[derive(Debug, Clone)]
pub(super) struct Links {
    /// The filters in the probe side, which this join sets.
    pub filters: Arc<[RuntimeFilter]>,
    /// Whether the build side only scans and joins, and awaits no filter from a join above.
    pub may_start_early: bool,
}

impl JoinExec {
    pub(super) fn new(spec: Arc<Spec>, build: Plan, probe: Plan, links: Links) -> Self {
        let partitions = probe.output_partitioning().partition_count();
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&spec.schema)),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Self {
            spec,
            build,
            probe,
            links,
            head_start: Arc::default(),
            shared: Once::new(partitions),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    fn run(&self, partition: usize, context: Arc<TaskContext>) -> Run {
        let metric = || MetricBuilder::new(&self.metrics).with_type(MetricType::Summary);
        Run {
            spec: Arc::clone(&self.spec),
            build: Arc::clone(&self.build),
            probe: Arc::clone(&self.probe),
            filters: Arc::clone(&self.links.filters),
            context,
            time: metric().elapsed_compute(partition),
            build_rows: metric().counter("build_rows", partition),
            spilled_rows: metric().spilled_rows(partition),
        }
    }
}

/// Starts the builds of the joins that the rows of `probe` pass through.
fn start_builds(mut probe: &Plan, context: &Arc<TaskContext>) -> Vec<Arc<Running>> {
    let mut started = Vec::new();
    loop {
        if let Some(join) = probe.downcast_ref::<JoinExec>() {
            if join.links.may_start_early {
                // If a join above has started this one, it has started the rest too.
                let run = || join.run(0, Arc::clone(context));
                let Some(running) = join.head_start.start(run) else { return started };
                started.push(running);
            }
            probe = &join.probe;
        } else if probe.is::<ProjectionExec>()
            || probe.is::<FilterExec>()
            || probe.is::<RepartitionExec>()
        {
            probe = probe.children()[0];
        } else {
            return started;
        }
    }
}

fn describe(keys: &[Key]) -> Vec<String> {
    let op = |key: &Key| if key.matches_null { "<=>" } else { "=" };
    keys.iter().map(|key| format!("{} {} {}", key.build, op(key), key.probe)).collect()
}

impl DisplayAs for JoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Spec { kind, keys, filter, lookups, .. } = &*self.spec;
        let mut parts =
            vec![format!("type={kind}"), format!("keys=[{}]", describe(keys).join(", "))];
        parts.extend(filter.iter().map(|filter| format!("filter={}", filter.expression())));
        if !lookups.is_empty() {
            parts.push(format!("lookups={}", lookups.len()));
        }
        if format == DisplayFormatType::TreeRender {
            return f.write_str(&parts.join("\n"));
        }
        write!(f, "{}: {}", self.name(), parts.join(", "))
    }
}

impl EmbeddedProjection for JoinExec {
    fn with_projection(&self, positions: Option<Vec<usize>>) -> Result<Self> {
        let spec = match positions {
            Some(positions) => Arc::new(self.spec.project(&positions)?),
            None => Arc::clone(&self.spec),
        };
        Ok(Self::new(spec, Arc::clone(&self.build), Arc::clone(&self.probe), self.links.clone()))
    }
}

impl ExecutionPlan for JoinExec {
    fn name(&self) -> &'static str {
        "JoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.build, &self.probe]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false, true]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let keys = self.spec.keys.iter().flat_map(|key| [&key.build, &key.probe]);
        let filter = self.spec.filter.iter().map(|filter| filter.expression());
        apply_expression_roots(keys.chain(filter), visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let [build, probe] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self::new(Arc::clone(&self.spec), build, probe, self.links.clone())))
    }

    /// Passes the dynamic filter of a top-k sort on to the probe side.
    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let spec = &self.spec;
        // DataFusion finds the input's column by its name.
        let is_open = |&index: &usize| {
            let source = &spec.columns[index];
            source.side == JoinSide::Right
                && !spec.keeps_build_rows()
                && spec.probe.fields().find(spec.schema.field(index).name()).map(|(at, _)| at)
                    == Some(source.index)
        };
        let open: HashSet<_> = (0..spec.columns.len()).filter(is_open).collect();
        let probe =
            ChildFilterDescription::from_child_with_allowed_indices(&filters, open, &self.probe)?;
        let build = ChildFilterDescription::all_unsupported(&filters);
        Ok(FilterDescription::new().with_child(build).with_child(probe))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batch_size = context.session_config().batch_size();
        let run = self.run(partition, context);
        let first = run.clone();
        let head_start = Arc::clone(&self.head_start);
        let shared = self.shared.get(async move {
            let started = start_builds(&first.probe, &first.context);
            let built = head_start.finish(&first).await?;
            Ok(Shared { prepared: first.prepare(built).await?, _started: started })
        });
        let steps = shared.map(move |shared| run.output(shared?, partition));
        let batches = coalesced(steps.try_flatten_stream().boxed(), self.schema(), batch_size);
        let batches = batches.map_ok(move |batch| batch.record_output(&baseline));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
