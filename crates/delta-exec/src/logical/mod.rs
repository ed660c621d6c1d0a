//! The logical optimizer: an explicit list of rules, each ours, or DataFusion's where it holds.

mod corrections;
mod filters;
mod guards;
mod join_conditions;
mod join_keys;
mod join_order;
mod simplify;
mod sort_keys;

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::ApplyOrder::{BottomUp, TopDown};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

pub use guards::guarded;
pub use simplify::simplify;

pub(crate) type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// A filter that has moved can fold to a constant, empty a branch or make an outer join inner.
const PASSES: usize = 2;

/// The rules in their order, for one pass of DataFusion's optimizer. `extra` runs before the rules that
/// make conditions opaque.
pub(crate) fn rules(extra: Vec<Rule>) -> Vec<Rule> {
    let simplify = || rule("simplify", BottomUp, simplify::rewrite);
    let push_filters = || rule("push_filters", TopDown, filters::rewrite);
    let prune_columns = || rule("prune_columns", None, corrections::prune_columns);
    let mut rules: Vec<Rule> =
        vec![rule("distinct_as_groups", BottomUp, corrections::distinct_as_groups)];
    for _ in 0..PASSES {
        rules.extend([
            simplify(),
            Arc::new(EliminateFilter::new()),
            Arc::new(EliminateLimit::new()),
            rule("propagate_empty", BottomUp, corrections::propagate_empty),
            Arc::new(EliminateOuterJoin::new()),
            rule("order_joins", TopDown, join_order::rewrite),
            push_filters(),
        ]);
    }
    rules.extend([
        simplify(),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateOuterJoin::new()),
        push_filters(),
        rule("push_limits", TopDown, corrections::push_down_limit),
        rule("single_distinct", TopDown, corrections::single_distinct),
    ]);
    rules.extend(extra);
    rules.extend([
        rule("plain_join_keys", BottomUp, join_keys::rewrite),
        rule("project_sort_keys", BottomUp, sort_keys::rewrite),
        rule("guard_conditions", BottomUp, guards::rewrite),
        prune_columns(),
        Arc::new(CommonSubexprEliminate::new()),
        prune_columns(),
    ]);
    rules
}

/// The rules without which a plan cannot run, or would not mean what it says.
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

/// Applies `rewrite` to each node in an order, or without one to the whole plan.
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
