//! The logical optimizer: an explicit list of this crate's rules and the trusted ones of
//! DataFusion.

mod cheap_cases;
mod corrections;
mod filters;
mod guards;
mod join_conditions;
mod join_keys;
mod join_order;
mod outer_joins;
mod sharing;
mod simplify;
mod sort_keys;
mod struct_fields;

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::ApplyOrder::{BottomUp, TopDown};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

pub use guards::guarded;
pub use simplify::simplify;

pub(crate) type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// How often the simplification and pushdown rules repeat. A filter that was pushed down can fold
/// to a constant, empty a branch or turn an outer join into an inner join.
const PASSES: usize = 2;

/// Returns the rules in order, for one pass of DataFusion's optimizer. The `extra` rules run before
/// keys and conditions are wrapped in functions and CASEs, which other rules cannot analyze.
pub(crate) fn rules(extra: Vec<Rule>) -> Vec<Rule> {
    let simplify = || rule("simplify", BottomUp, simplify::rewrite);
    let push_filters = || rule("push_filters", TopDown, filters::rewrite);
    let prune_columns = || rule("prune_columns", None, corrections::prune_columns);
    let mut rules: Vec<Rule> = vec![
        rule("distinct_as_groups", BottomUp, corrections::distinct_as_groups),
        rule("share_and_push_down", None, share_and_push_down),
        simplify(),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateOuterJoin::new()),
        push_filters(),
        rule("push_limits", TopDown, corrections::push_down_limit),
        rule("single_distinct", TopDown, corrections::single_distinct),
    ];
    rules.extend(extra);
    rules.extend([
        rule("extract_fields", None, struct_fields::rewrite),
        rule("plain_join_keys", BottomUp, join_keys::rewrite),
        rule("project_sort_keys", BottomUp, sort_keys::rewrite),
        rule("guard_conditions", BottomUp, guards::rewrite),
        prune_columns(),
        Arc::new(CommonSubexprEliminate::new()),
        prune_columns(),
        rule("cheap_cases", BottomUp, cheap_cases::rewrite),
        rule("hide_many_totals", BottomUp, corrections::hide_many_totals),
    ]);
    rules
}

fn share_and_push_down(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let pass: [Rule; _] = [
        rule("simplify", BottomUp, simplify::rewrite),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateLimit::new()),
        rule("propagate_empty", BottomUp, corrections::propagate_empty),
        Arc::new(EliminateOuterJoin::new()),
        rule("drop_padding", TopDown, outer_joins::rewrite),
        rule("order_joins", None, join_order::rewrite),
        rule("push_filters", TopDown, filters::rewrite),
    ];
    let passes = Optimizer::with_rules(vec![pass; PASSES].concat());
    sharing::rewrite(plan, config, |plan| passes.optimize(plan, config, |_, _| {}))
}

/// Returns only the rules that a plan needs to run and to give correct results.
pub(crate) fn required_rules() -> Vec<Rule> {
    vec![
        rule("distinct_as_groups", BottomUp, corrections::distinct_as_groups),
        rule("expand_functions", BottomUp, simplify::expand_functions),
        Arc::new(EliminateLimit::new()),
        rule("find_keys", BottomUp, join_conditions::find_keys),
        rule("plain_join_keys", BottomUp, join_keys::rewrite),
        rule("project_sort_keys", BottomUp, sort_keys::rewrite),
        rule("guard_conditions", BottomUp, guards::rewrite),
    ]
}

type Rewrite = fn(LogicalPlan, &dyn OptimizerConfig) -> Result<LogicalPlan>;

/// Builds a rule that applies `rewrite` to each node in `order`, or once to the whole plan if
/// `order` is `None`.
fn rule(name: &'static str, order: impl Into<Option<ApplyOrder>>, rewrite: Rewrite) -> Rule {
    Arc::new(Step { name, order: order.into(), rewrite })
}

#[derive(Debug)]
struct Step {
    name: &'static str,
    order: Option<ApplyOrder>,
    rewrite: Rewrite,
}

impl OptimizerRule for Step {
    fn name(&self) -> &str {
        self.name
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.order
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        (self.rewrite)(plan, config).map(Transformed::yes)
    }
}
