//! Hides plan properties that DataFusion may have derived wrongly.
//!
//! DataFusion tracks which columns are constant, equal or sorted, and omits sorts and shuffles on
//! that basis, even during execution. But a column is no longer constant above an outer join, a
//! union or a ROLLUP, and not every function or join preserves an ordering. So constants are hidden
//! where they arise, and each operator that needs an ordering gets a separate sort.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::take_function_args;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::{CardinalityEffect, replace_children_if_necessary};
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};

use super::Plan;

pub(super) fn hide_properties(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    Ok(hide(plan, true)?.0)
}

/// Inserts [`Opaque`] operators into the subtree of `node`. Returns the new subtree, and whether it
/// may report an ordering once the required sorts have been added. `is_last` means that only
/// projections and similar pass-through operators are above `node`, so no operator relies on its
/// properties and they need not be hidden.
#[recursive::recursive]
fn hide(node: Plan, is_last: bool) -> Result<(Plan, bool)> {
    let needs_order = node.required_input_ordering().iter().any(Option::is_some);
    let aggregate = node.downcast_ref::<AggregateExec>();
    let is_first_stage = aggregate.is_some_and(|aggregate| {
        !matches!(aggregate.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned)
    });
    let has_sets =
        is_first_stage && aggregate.is_some_and(|all| all.group_expr().has_grouping_set());
    let relies_on_order = match aggregate {
        Some(_) => is_first_stage,
        None => node.is::<SortExec>() || (needs_order && !node.is::<OutputRequirementExec>()),
    };
    let passes_rows_on = node.is::<ProjectionExec>()
        || node.is::<OutputRequirementExec>()
        || node.is::<ScalarSubqueryExec>();
    let mut may_be_sorted = needs_order;
    let mut children = Vec::new();
    for child in node.children() {
        let (child, is_sorted) = hide(Arc::clone(child), is_last && passes_rows_on)?;
        if has_sets || (is_sorted && relies_on_order && !shares_sort(&node, &child)) {
            children.push(Opaque::of(&child));
        } else {
            may_be_sorted |= is_sorted;
            children.push(child);
        }
    }
    let is_partial = aggregate.is_some_and(|aggregate| *aggregate.mode() == AggregateMode::Partial);
    let node = replace_children_if_necessary(node, children)?;
    if !is_last && !is_partial && has_unreliable_equivalences(&node) {
        return Ok((Opaque::of(&node), false));
    }
    may_be_sorted |= node.output_ordering().is_some();
    Ok((node, may_be_sorted))
}

/// Whether `node` has equivalences that could mislead the optimizer: a constant column, a column
/// equal to a computed expression, or a projected volatile expression, two calls of which
/// DataFusion would treat as equal.
fn has_unreliable_equivalences(node: &Plan) -> bool {
    let properties = node.equivalence_properties();
    let is_column = |expr: &PhysicalExprRef| expr.is::<Column>();
    let mut classes = properties.eq_group().iter();
    properties.constants().iter().any(|constant| is_column(&constant.expr))
        || classes.any(|class| class.iter().any(is_column) && !class.iter().all(is_column))
        || node.downcast_ref::<ProjectionExec>().is_some_and(|projection| {
            projection.expr().iter().any(|column| is_volatile(&column.expr))
        })
}

/// Whether `node` and `child` are both windows, and the sort order of `child` also satisfies
/// `node`.
fn shares_sort(node: &Plan, child: &Plan) -> bool {
    first_window(node).zip(first_window(child)).is_some_and(|(upper, lower)| {
        upper.partition_by() == lower.partition_by()
            && lower.order_by().starts_with(upper.order_by())
    })
}

fn first_window(node: &Plan) -> Option<&Arc<dyn WindowExpr>> {
    let bounded =
        node.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
    bounded.or_else(|| node.downcast_ref().map(WindowAggExec::window_expr))?.first()
}

/// An operator that passes its input through, but hides the input's ordering, partitioning and
/// equivalences from the optimizer.
#[derive(Debug)]
pub struct Opaque {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl Opaque {
    /// Wraps `input` to hide its properties, unless it is already an `Opaque`.
    pub fn of(input: &Plan) -> Plan {
        if input.is::<Self>() {
            return Arc::clone(input);
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Arc::new(Self { input: Arc::clone(input), properties: Arc::new(properties) })
    }
}

impl DisplayAs for Opaque {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Opaque {
    fn name(&self) -> &'static str {
        "Opaque"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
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

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let [input] = take_function_args(self.name(), inputs)?;
        Ok(Arc::clone(input))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        FilterDescription::from_children(filters, &self.children())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
