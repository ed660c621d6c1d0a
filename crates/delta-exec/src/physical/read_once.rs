//! Keeps a nested loop join that runs out of memory from giving wrong rows.
//!
//! When memory runs out, DataFusion executes the join's left input a second time, but a scan then
//! returns only the files that the first execution did not consume. In that fallback, outer joins
//! also get unmatched rows wrong. So the second execution is made to fail instead.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::resources_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::Plan;

/// Wraps the left input of each nested loop join in [`ReadOnce`].
pub(super) fn guard_joins(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let guard = |node: Plan| {
        let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() else {
            return Ok(Transformed::no(node));
        };
        // The distributed planner expects `CoalescePartitionsExec` directly below the join.
        let left = match join.left().downcast_ref::<CoalescePartitionsExec>() {
            Some(all) => replace_children_if_necessary(
                Arc::clone(join.left()),
                vec![ReadOnce::of(all.input())],
            )?,
            None => ReadOnce::of(join.left()),
        };
        let sides = vec![left, Arc::clone(join.right())];
        Ok(Transformed::yes(replace_children_if_necessary(node, sides)?))
    };
    plan.transform_up(guard).data()
}

/// An operator that passes its input through, and fails if a partition is executed a second time.
#[derive(Debug)]
pub struct ReadOnce {
    input: Plan,
    started: Mutex<HashSet<usize>>,
}

impl ReadOnce {
    /// Wraps `input` so that each of its partitions can be executed only once.
    pub fn of(input: &Plan) -> Plan {
        Arc::new(Self { input: Arc::clone(input), started: Mutex::default() })
    }
}

impl DisplayAs for ReadOnce {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for ReadOnce {
    fn name(&self) -> &'static str {
        "ReadOnce"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Self::of(&input))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if !self.started.lock().unwrap_or_else(PoisonError::into_inner).insert(partition) {
            return resources_err!("a NestedLoopJoin has to hold its left side in memory");
        }
        self.input.execute(partition, context)
    }
}
