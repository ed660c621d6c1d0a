//! Makes the plans of shared rows part of the plan that reads them, each once. There EXPLAIN shows
//! them, a write finds the tables that they read, and a cluster can move them to workers.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::Plan;
use super::shared_scan::{SharedPlan, SharedScanExec};

/// The last physical rule.
pub(crate) fn with_shared_plans(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let mut shared = Vec::new();
    collect(&plan, &mut HashSet::new(), &mut shared);
    if shared.is_empty() {
        return Ok(plan);
    }
    let plans = shared.iter().map(|own| Arc::clone(&own.plan)).collect();
    Ok(Arc::new(SharedPlansExec { input: plan, shared, plans }))
}

pub(super) fn without_shared_plans(plan: Plan) -> Plan {
    plan.downcast_ref::<SharedPlansExec>().map(|root| Arc::clone(&root.input)).unwrap_or(plan)
}

#[recursive::recursive]
fn collect(node: &Plan, seen: &mut HashSet<*const SharedPlan>, found: &mut Vec<Arc<SharedPlan>>) {
    if let Some(SharedScanExec { shared, .. }) = node.downcast_ref()
        && seen.insert(Arc::as_ptr(shared))
    {
        found.push(Arc::clone(shared));
        collect(&shared.plan, seen, found);
    }
    for input in node.children() {
        collect(input, seen, found);
    }
}

/// Returns the rows of its first child. The other children are the plans of `shared`.
#[derive(Debug)]
struct SharedPlansExec {
    input: Plan,
    shared: Vec<Arc<SharedPlan>>,
    plans: Vec<Plan>,
}

impl DisplayAs for SharedPlansExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.shared.iter().map(|shared| shared.name.as_str()).collect();
        write!(f, "{}: names=[{}]", self.name(), names.join(", "))
    }
}

impl ExecutionPlan for SharedPlansExec {
    fn name(&self) -> &'static str {
        "SharedPlansExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        [&self.input].into_iter().chain(&self.plans).collect()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        (0..=self.plans.len()).map(|child| child == 0).collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.plans.len() + 1]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut plans: Vec<Plan>) -> Result<Plan> {
        if plans.len() != self.plans.len() + 1 {
            return internal_err!("{} got the wrong number of children", self.name());
        }
        Ok(Arc::new(Self { input: plans.remove(0), shared: self.shared.clone(), plans }))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        let others = self.plans.iter().map(|_| ChildStats::Skip);
        [ChildStats::At(partition)].into_iter().chain(others).collect()
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let unknown = || Arc::new(Statistics::new_unknown(&self.schema()));
        Ok(inputs.first().cloned().unwrap_or_else(unknown))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        for (shared, plan) in self.shared.iter().zip(&self.plans) {
            shared.running.get_or_init(|| Arc::clone(plan));
        }
        self.input.execute(partition, context)
    }
}
