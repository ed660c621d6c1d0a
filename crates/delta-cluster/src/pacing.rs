//! Makes joins yield often, so that they can be cancelled. A task can only be cancelled between
//! polls, and one poll of a join could otherwise take hours.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::{TryStreamExt, stream};

use crate::operators::Plan;

/// The time that a join should spend on one slice of its input.
const STEP: Duration = Duration::from_millis(100);

/// Rewrites the joins in `plan` so that they regularly yield to the runtime.
pub(crate) fn make_stoppable(plan: Plan) -> Result<Plan> {
    let rewrite = |node: Plan| {
        Ok(if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            // A nested loop join may produce no row for a long time, so its input has to yield.
            let sides = vec![Arc::clone(join.left()), Arc::new(Paced(Arc::clone(join.right())))];
            Transformed::yes(replace_children_if_necessary(node, sides)?)
        } else if node.is::<CrossJoinExec>() || node.is::<HashJoinExec>() {
            Transformed::yes(Arc::new(CooperativeExec::new(node)) as Plan)
        } else {
            Transformed::no(node)
        })
    };
    plan.transform_up(rewrite).data()
}

/// An operator that slices its input batches and yields before each slice. The slice size adapts,
/// so that the consumer spends about [`STEP`] on a slice.
#[derive(Debug)]
pub(crate) struct Paced(pub Plan);

struct Slices {
    input: SendableRecordBatchStream,
    rest: RecordBatch,
    size: usize,
    handed_out: Instant,
}

impl Slices {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        self.size = if self.handed_out.elapsed() < STEP {
            self.size.saturating_mul(2).min(usize::from(u16::MAX))
        } else {
            self.size.div_ceil(2)
        };
        tokio::task::yield_now().await;
        while self.rest.num_rows() == 0 {
            let Some(batch) = self.input.try_next().await? else { return Ok(None) };
            self.rest = batch;
        }
        let slice = self.rest.slice(0, self.size.min(self.rest.num_rows()));
        self.rest = self.rest.slice(slice.num_rows(), self.rest.num_rows() - slice.num_rows());
        self.handed_out = Instant::now();
        Ok(Some((slice, self)))
    }
}

impl DisplayAs for Paced {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Paced {
    fn name(&self) -> &'static str {
        "Paced"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.0]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self(input)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let slices = Slices {
            input: self.0.execute(partition, context)?,
            rest: RecordBatch::new_empty(self.schema()),
            size: 1,
            handed_out: Instant::now(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::try_unfold(slices, Slices::next),
        )))
    }
}
