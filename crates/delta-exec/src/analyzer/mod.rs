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

/// Adds this module's rules before and after a session's analyzer `rules`. The call is idempotent.
pub(crate) fn add_rules(rules: &mut Vec<Rule>) {
    // This rule must run before type coercion, which rejects some types of window keys.
    let first = rule("window_keys", keys::rewrite_windows);
    if rules.iter().any(|known| known.name() == first.name()) {
        return;
    }
    rules.insert(0, first);
    rules.extend([
        rule("aggregate_order", aggregate_order::rewrite),
        rule("equal_keys", keys::rewrite),
        rule("window_frames", window_frames::rewrite),
        // The plans that this rule isolates are not analyzed again, so it comes last.
        rule("in_order", crate::subplans::isolate),
    ]);
}

fn rule(name: &'static str, rewrite: Rewrite) -> Rule {
    Arc::new(NodeRule { name, rewrite })
}

type Rewrite = fn(LogicalPlan, &ConfigOptions) -> Result<Transformed<LogicalPlan>>;

/// An analyzer rule that applies `rewrite` to each plan node, bottom up. The rewrite must keep the
/// node's schema.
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

/// Applies `change` to the expression below any aliases, and keeps its output column name.
fn change_keeping_name(
    expr: &mut Expr,
    change: impl FnOnce(&mut Expr) -> Result<()>,
) -> Result<()> {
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
