//! Runs this crate's joins and sorts in a finished plan of DataFusion's operators.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_expr::{Partitioning, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, future, stream};

use super::Plan;
use crate::operators::join::replace_joins;
use crate::operators::sort::replace_sorts;

/// Makes the joins and sorts of a plan spill, where it was made with
/// [`KeepsStockOperators`](crate::KeepsStockOperators). The plan keeps its shape and properties, but
/// can no longer be serialized. So the inputs of an operator that `has_remote_inputs` are left alone.
///
/// # Errors
/// If the plan cannot be rebuilt.
pub fn with_spilling(plan: Plan, has_remote_inputs: impl Fn(&Plan) -> bool) -> Result<Plan> {
    let enter = |node: Plan| {
        let is_last = has_remote_inputs(&node);
        let next = if is_last { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue };
        Ok(Transformed::new(node, false, next))
    };
    let wrap = |node: Plan| {
        let is_join = node.is::<HashJoinExec>()
            || node.is::<NestedLoopJoinExec>()
            || node.is::<CrossJoinExec>();
        // A join that spills loses the order of its input, but `hide_properties` has given each
        // operator that needs an order a sort of its own.
        Ok(if node.is::<SortExec>() || is_join {
            Transformed::yes(StandIn::plan(node))
        } else {
            Transformed::no(node)
        })
    };
    plan.transform_down_up(enter, wrap).data()
}

/// Looks like DataFusion's operator, since the metrics of workers are matched to operators by
/// position, and runs this crate's in its place.
#[derive(Debug)]
struct StandIn {
    stock: Plan,
    /// The operator that runs, if all partitions share one.
    own: OnceLock<Plan>,
}

impl StandIn {
    fn plan(stock: Plan) -> Plan {
        Arc::new(Self { stock, own: OnceLock::new() })
    }

    fn shared(&self, options: &ConfigOptions) -> Result<Plan> {
        let stock = Arc::clone(&self.stock);
        if stock.is::<SortExec>() {
            return replace_sorts(stock, options);
        }
        let join = replace_joins(stock, options)?;
        // Spilled rows come out of any partition. No operator can rely on a key that a projection has
        // dropped, and such a key cannot be evaluated.
        let is_dropped = |key: &PhysicalExprRef| key.is::<UnKnownColumn>();
        Ok(match self.stock.output_partitioning() {
            hash @ Partitioning::Hash(keys, _) if !keys.iter().any(is_dropped) => {
                Arc::new(RepartitionExec::try_new(join, hash.clone())?)
            }
            _ => join,
        })
    }

    /// Joins one partition of each input.
    fn of_partition(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let only = |input: &Plan| {
            Arc::new(OnePartition {
                plan: Arc::clone(input),
                partition,
                schema: input.schema(),
                is_started: AtomicBool::new(false),
            })
        };
        let table = |side: &Arc<OnePartition>| {
            let schema = Arc::clone(&side.schema);
            let rows = vec![Arc::clone(side) as Arc<dyn PartitionStream>];
            Ok(Arc::new(StreamingTableExec::try_new(schema, rows, None, [], false, None)?) as Plan)
        };
        let sides: Vec<_> = self.stock.children().into_iter().map(only).collect();
        let inputs = sides.iter().map(table).collect::<Result<_>>()?;
        let stock = replace_children_if_necessary(Arc::clone(&self.stock), inputs)?;
        let join = replace_joins(stock, context.session_config().options())?;
        let rows = join.execute(0, Arc::clone(&context))?;
        // An empty build side leaves the probe side unread. Its rows would fill the buffer that all
        // partitions of a connection share, and the other partitions would wait forever.
        let unread = sides.into_iter().filter(|side| !side.is_started.load(Ordering::Relaxed));
        let unread = stream::iter(unread).flat_map(move |side| side.execute(Arc::clone(&context)));
        let rows = rows.chain(unread.try_filter(|_| future::ready(false)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

impl DisplayAs for StandIn {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stock.fmt_as(format, f)
    }
}

impl ExecutionPlan for StandIn {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.stock.children()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.own.get().unwrap_or(&self.stock).metrics()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(replace_children_if_necessary(Arc::clone(&self.stock), children)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let options = context.session_config().options();
        let mode = self.stock.downcast_ref().map(HashJoinExec::partition_mode);
        if mode == Some(&PartitionMode::Partitioned) {
            return self.of_partition(partition, context);
        }
        let own = match self.own.get() {
            Some(own) => own,
            None => {
                let own = self.shared(options)?;
                self.own.get_or_init(|| own)
            }
        };
        own.execute(partition, context)
    }
}

#[derive(Debug)]
struct OnePartition {
    plan: Plan,
    partition: usize,
    schema: SchemaRef,
    is_started: AtomicBool,
}

impl PartitionStream for OnePartition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.is_started.store(true, Ordering::Relaxed);
        let rows = stream::iter([self.plan.execute(self.partition, context)]).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), rows))
    }
}
