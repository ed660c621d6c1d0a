//! Rewrites that a plan needs to give the right result, whether or not it is optimized.

mod aggregate_order;
mod keys;
mod window_frames;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

pub use keys::make_window_keys_comparable;

type Rule = Arc<dyn AnalyzerRule + Send + Sync>;

/// Puts our rules before and after a session's. Doing it again changes nothing.
pub(crate) fn add_rules(rules: &mut Vec<Rule>) {
    // Type coercion refuses some keys of windows.
    let first = rule("window_keys", keys::of_windows);
    if rules.iter().any(|known| known.name() == first.name()) {
        return;
    }
    rules.insert(0, first);
    rules.extend([
        rule("aggregate_order", aggregate_order::rewrite),
        rule("equal_keys", keys::rewrite),
        rule("window_frames", window_frames::rewrite),
    ]);
}

fn rule(name: &'static str, rewrite: Rewrite) -> Rule {
    Arc::new(NodeRule { name, rewrite })
}

type Rewrite = fn(LogicalPlan, &ConfigOptions) -> Result<Transformed<LogicalPlan>>;

/// Rewrites one node at a time, and keeps its schema.
#[derive(Debug)]
struct NodeRule {
    name: &'static str,
    rewrite: Rewrite,
}

impl AnalyzerRule for NodeRule {
    fn name(&self) -> &str {
        self.name
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| (self.rewrite)(node, config)).data()
    }
}

/// Changes the expression under any aliases, and keeps the name of its column.
fn change_under_name(expr: &mut Expr, change: impl FnOnce(&mut Expr) -> Result<()>) -> Result<()> {
    if let Expr::Alias(alias) = expr {
        let mut inner = alias.expr.as_mut();
        while let Expr::Alias(alias) = inner {
            inner = alias.expr.as_mut();
        }
        return change(inner);
    }
    let name = NamePreserver::new_for_projection().save(expr);
    change(expr)?;
    *expr = name.restore(std::mem::take(expr));
    Ok(())
}
