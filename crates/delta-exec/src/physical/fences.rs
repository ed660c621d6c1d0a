//! Temporary operators that limit how far down a plan one of DataFusion's rules looks.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Statistics, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, FilterDescription, FilterPushdownPhase,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::Plan;

/// How many operators may lie between two fences that remember statistics.
const MAX_ESTIMATED_LEVELS: usize = 8;

/// Runs `rule` with a fence above each operator for which `open` returns the only columns on which
/// a filter may be pushed into it.
pub(super) fn with_filters_stopped(
    plan: Plan,
    open: impl Fn(&Plan) -> Option<HashSet<usize>>,
    rule: impl FnOnce(Plan) -> Result<Plan>,
) -> Result<Plan> {
    let fence = |node: Plan| {
        Ok(match open(&node) {
            Some(open) => Transformed::yes(Fence::above(node, open)),
            None => Transformed::no(node),
        })
    };
    without_fences(rule(plan.transform_up(fence)?.data)?)
}

/// Runs `rule` with fences that remember the statistics below them. DataFusion's rules estimate the
/// whole input of each operator anew, which takes quadratic time in a deep plan.
pub(super) fn with_statistics_kept(
    plan: Plan,
    rule: impl FnOnce(Plan) -> Result<Plan>,
) -> Result<Plan> {
    without_fences(rule(fenced_by_level(plan)?.0)?)
}

/// Also returns the number of levels above the highest fence.
#[recursive::recursive]
fn fenced_by_level(node: Plan) -> Result<(Plan, usize)> {
    let mut levels = 0;
    let mut inputs = Vec::new();
    for input in node.children() {
        let (input, own) = fenced_by_level(Arc::clone(input))?;
        // The rules look for sorts, and for the two stages of an aggregate, directly below an
        // operator. Neither is one of these.
        let is_plain =
            input.is::<ProjectionExec>() || input.is::<FilterExec>() || input.children().len() > 1;
        if own >= MAX_ESTIMATED_LEVELS && is_plain {
            inputs.push(Fence::above(input, HashSet::new()));
        } else {
            levels = levels.max(own);
            inputs.push(input);
        }
    }
    Ok((replace_children_if_necessary(node, inputs)?, levels + 1))
}

fn without_fences(plan: Plan) -> Result<Plan> {
    let unfence = |node: Plan| {
        Ok(match node.downcast_ref::<Fence>() {
            Some(fence) => Transformed::yes(Arc::clone(&fence.input)),
            None => Transformed::no(node),
        })
    };
    plan.transform_up(unfence).data()
}

#[derive(Debug, Clone)]
struct Fence {
    input: Plan,
    /// A filter passes only if all its columns are among these.
    open: HashSet<usize>,
    /// Those of all partitions together, which no rewrite of the input changes.
    statistics: OnceLock<Arc<Statistics>>,
}

impl Fence {
    fn above(input: Plan, open: HashSet<usize>) -> Plan {
        Arc::new(Self { input, open, statistics: OnceLock::new() })
    }
}

impl DisplayAs for Fence {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Fence {
    fn name(&self) -> &'static str {
        "Fence"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self { input, ..Arc::unwrap_or_clone(self) }))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        let is_known = partition.is_none() && self.statistics.get().is_some();
        vec![if is_known { ChildStats::Skip } else { ChildStats::At(partition) }]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        request: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let [input] = take_function_args(self.name(), inputs)?;
        Ok(Arc::clone(match request.partition() {
            None => self.statistics.get_or_init(|| Arc::clone(input)),
            Some(_) => input,
        }))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let open = self.open.clone();
        let passing =
            ChildFilterDescription::from_child_with_allowed_indices(&filters, open, &self.input)?;
        Ok(FilterDescription::new().with_child(passing))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a fence is removed by the rule that adds it")
    }
}
