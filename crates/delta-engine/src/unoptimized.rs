//! Plans without optimizations, which tests compare the optimized ones with.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::error::{Error, Result};

/// The logical and physical rules without which some plans cannot run at all.
const REQUIRED_RULES: &[&str] = &[
    "rewrite_set_comparison",
    "replace_distinct_aggregate",
    "decorrelate_predicate_subquery",
    "scalar_subquery_to_join",
    "extract_equijoin_predicate",
    "OutputRequirements",
    "EnsureRequirements",
    "EnsureCooperative",
    "SanityCheckPlan",
];

/// Leaves a state one partition, and only the required ones of its rules. No filter then reaches
/// a scan.
pub(crate) fn strip(mut state: SessionStateBuilder) -> Result<SessionStateBuilder> {
    let mut logical = state.optimizer().take().unwrap_or_default().rules;
    let mut physical = state.physical_optimizers().take().unwrap_or_default().rules;
    logical.retain(|rule| REQUIRED_RULES.contains(&rule.name()));
    physical.retain(|rule| REQUIRED_RULES.contains(&rule.name()));
    let is_present = |name: &str| {
        logical.iter().any(|rule| rule.name() == name)
            || physical.iter().any(|rule| rule.name() == name)
    };
    if let Some(name) = REQUIRED_RULES.iter().find(|name| !is_present(name)) {
        return Err(Error::invalid(format!("the required optimizer rule `{name}` does not exist")));
    }
    logical.insert(0, Arc::new(ExpandFunctions));

    let options = state.config().get_or_insert_default().options_mut();
    options.execution.target_partitions = 1;
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    // The optimizer would have refreshed the nullability in each node's schema.
    options.execution.skip_physical_aggregate_schema_check = true;
    // No integer keys are dense enough, so every hash join uses a hash table.
    options.execution.perfect_hash_join_small_build_threshold = 0;
    options.execution.perfect_hash_join_min_key_density = f64::INFINITY;
    Ok(state.with_optimizer_rules(logical).with_physical_optimizer_rules(physical))
}

/// The part of DataFusion's simplifier that plans need: functions such as `coalesce` run only as
/// the expression that they simplify to, and LIMIT takes only literals.
#[derive(Debug)]
struct ExpandFunctions;

impl OptimizerRule for ExpandFunctions {
    fn name(&self) -> &str {
        "expand_functions"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> datafusion::error::Result<Transformed<LogicalPlan>> {
        if matches!(plan, LogicalPlan::Limit(_)) {
            return SimplifyExpressions::new().rewrite(plan, config);
        }
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(merge_schema(&plan.inputs())))
            .with_config_options(config.options())
            .with_query_execution_start_time(config.query_execution_start_time())
            .build();
        let expand = |expr: Expr| {
            let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else {
                return Ok(Transformed::no(expr));
            };
            Ok(match func.simplify(args, &context)? {
                ExprSimplifyResult::Simplified(expr) => Transformed::yes(expr),
                ExprSimplifyResult::Original(args) => Transformed::no(func.call(args)),
            })
        };
        let names = NamePreserver::new(&plan);
        let rewrite = |expr: Expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(expand)?.update_data(|expr| name.restore(expr)))
        };
        plan.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(rewrite),
            _ => rewrite(expr),
        })
    }
}
