//! The physical optimizer: an explicit list of this crate's rules and the trusted ones of
//! DataFusion.

mod fences;
mod filters;
mod guards;
mod join_order;
mod opaque;
mod read_once;
mod requirements;
mod shortcuts;
mod stand_in;

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::LambdaExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::pushdown_sort::PushdownSort;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::ExecutionPlan;

pub use guards::guarded_condition;
pub use opaque::Opaque;
pub use read_once::ReadOnce;
pub use stand_in::with_spilling;

type Plan = Arc<dyn ExecutionPlan>;
pub(crate) type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Returns the rules in order. The `extra` rules run after joins, shuffles and sorts are planned,
/// and before dynamic filters and guards are added.
pub(crate) fn rules(extra: Vec<Rule>) -> Vec<Rule> {
    let mut rules: Vec<Rule> = vec![
        rule("PinOrders", requirements::pin_orders),
        rule("FieldsIntoScans", shortcuts::fields_into_scans),
        rule("CountFromStatistics", shortcuts::count_from_statistics),
        rule("OrderJoins", join_order::order_joins),
        rule("FiltersIntoScans", filters::into_scans),
        own("ReplaceJoins", crate::operators::join::replace_joins),
        own("ReplaceAggregates", crate::operators::aggregate::replace_aggregates),
        own("ReplaceWindows", crate::operators::window::replace_windows),
        rule("HideProperties", opaque::hide_properties),
        rule("MeetRequirements", requirements::enforce),
        Arc::new(CombinePartialFinalAggregate::new()),
        Arc::new(OutputRequirements::new_remove_mode()),
        own("KeepWindowOrder", crate::operators::window::keep_window_order),
        rule("PushProjections", shortcuts::push_projections),
        rule("StopAtLimits", shortcuts::stop_at_limits),
        Arc::new(PushdownSort::new()),
    ];
    rules.extend(extra);
    rules.extend([
        Arc::new(EnsureCooperative::new()) as Rule,
        rule("DynamicFilters", filters::dynamic),
        rule("GuardFilters", guards::guard_filters),
        Arc::new(SanityCheckPlan::new()),
        rule("GuardJoins", read_once::guard_joins),
        own("ReplaceSorts", crate::operators::sort::replace_sorts),
        rule("ShowSharedPlans", crate::subplans::with_shared_plans),
    ]);
    rules
}

/// Returns only the rules that a plan needs to run and to give correct results.
pub(crate) fn required_rules() -> Vec<Rule> {
    vec![
        rule("PinOrders", requirements::pin_orders),
        rule("HideProperties", opaque::hide_properties),
        rule("MeetRequirements", requirements::enforce),
        Arc::new(OutputRequirements::new_remove_mode()),
        rule("GuardFilters", guards::guard_filters),
        Arc::new(SanityCheckPlan::new()),
        rule("ShowSharedPlans", crate::subplans::with_shared_plans),
    ]
}

/// Whether `expr` contains a lambda, and so must not be moved to another input. Lambda variables
/// are indexed after the input's columns, so on a wider input they would refer to columns.
fn has_lambda(expr: &PhysicalExprRef) -> bool {
    expr.exists(|part| Ok(part.is::<LambdaExpr>())).unwrap_or(true)
}

type Rewrite = fn(Plan, &ConfigOptions) -> Result<Plan>;

fn rule(name: &'static str, rewrite: Rewrite) -> Rule {
    Arc::new(Step { name, rewrite, replaces_operators: false })
}

/// Builds a rule that puts this crate's operators in the place of DataFusion's.
fn own(name: &'static str, rewrite: Rewrite) -> Rule {
    Arc::new(Step { name, rewrite, replaces_operators: true })
}

#[derive(Debug)]
struct Step {
    name: &'static str,
    rewrite: Rewrite,
    replaces_operators: bool,
}

impl PhysicalOptimizerRule for Step {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        if self.replaces_operators && crate::stock::keeps_stock_operators(options) {
            return Ok(plan);
        }
        (self.rewrite)(plan, options)
    }

    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}
