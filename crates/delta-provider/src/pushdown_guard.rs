//! Keeps DataFusion from moving a filter to the wrong side of a join.
//!
//! Its physical filter pushdown finds columns by name. Above a join of two tables that both have a
//! `k`, a filter on one `k` can become a filter on the other.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::internal_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::take_function_args;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterDescription, FilterDescription, FilterPushdownPhase,
};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use crate::column_path::ExprRef;
use crate::join_guard::GuardJoins;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// DataFusion's physical optimizer rules, with guards against two faults.
///
/// Without them, the dynamic filter of a join or sort can reach the wrong table of a join whose sides
/// share a column name, and drop rows. And a nested loop join that exceeds the memory limit gives
/// wrong rows instead of an error. That holds for any kind of table.
///
/// ```
/// use datafusion::execution::SessionStateBuilder;
///
/// let state = SessionStateBuilder::new_with_default_features()
///     .with_physical_optimizer_rules(delta_provider::physical_optimizer_rules())
///     .build();
/// ```
pub fn physical_optimizer_rules() -> Vec<Rule> {
    let guard = |rule: Rule| match rule.name().starts_with("FilterPushdown") {
        true => Arc::new(Guarded(rule)),
        false => rule,
    };
    PhysicalOptimizer::new()
        .rules
        .into_iter()
        .map(guard)
        .chain([Arc::new(GuardJoins) as Rule])
        .collect()
}

/// Runs a rule with a [`Fence`] above each operator whose output repeats a name.
#[derive(Debug)]
struct Guarded(Rule);

impl PhysicalOptimizerRule for Guarded {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let fenced = plan.transform_up(|node| {
            let schema = node.schema();
            Ok(match (0..schema.fields().len()).all(|index| is_unique(&schema, index)) {
                true => Transformed::no(node),
                false => Transformed::yes(Arc::new(Fence(node)) as _),
            })
        });
        let unfence = |node: Arc<dyn ExecutionPlan>| {
            Ok(match node.downcast_ref::<Fence>() {
                Some(Fence(input)) => Transformed::yes(Arc::clone(input)),
                None => Transformed::no(node),
            })
        };
        self.0.optimize(fenced.data()?, options)?.transform_up(unfence).data()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

fn is_unique(schema: &Schema, index: usize) -> bool {
    let name = schema.field(index).name();
    schema.fields().iter().filter(|field| field.name() == name).count() == 1
}

/// Lets a filter pass only if the names of its columns are unique.
#[derive(Debug)]
struct Fence(Arc<dyn ExecutionPlan>);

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
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.0]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&ExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = take_function_args(self.name(), children)?;
        Ok(Arc::new(Self(input)))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<ExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let schema = self.schema();
        let unique = (0..schema.fields().len()).filter(|index| is_unique(&schema, *index));
        let passing = ChildFilterDescription::from_child_with_allowed_indices(
            &filters,
            unique.collect(),
            &self.0,
        )?;
        Ok(FilterDescription::new().with_child(passing))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a fence is removed by the rule that adds it")
    }
}
