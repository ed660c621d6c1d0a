//! DataFusion's logical optimizer, less a rewrite that changes results.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(crate) fn rules() -> Vec<Rule> {
    let guard = |rule: Rule| match rule.name() {
        "push_down_filter" => Arc::new(StopAtTotals(rule)),
        _ => rule,
    };
    Optimizer::new().rules.into_iter().map(guard).collect()
}

/// A condition without columns, as in `HAVING (SELECT ..) = 1`, would move below an aggregate. A
/// grand total has a row even when its input has none, so that row would escape the condition.
#[derive(Debug)]
struct StopAtTotals(Rule);

impl OptimizerRule for StopAtTotals {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let mut below = &plan;
        while let LogicalPlan::Filter(filter) = below {
            below = &filter.input;
        }
        let may_have_total = matches!(below, LogicalPlan::Aggregate(aggregate)
            if matches!(aggregate.group_expr.as_slice(), [] | [Expr::GroupingSet(_)]));
        if may_have_total { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}
