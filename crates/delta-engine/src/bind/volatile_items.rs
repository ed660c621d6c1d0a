//! Evaluates a volatile select item only once, even if HAVING or QUALIFY uses its alias.
//!
//! DataFusion replaces the alias with the item's expression, so each copy of `rand()` would yield a
//! different value. The item is therefore wrapped in a marker call before planning. After planning,
//! all copies of the marker are replaced by one computed column.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, Volatility, ident,
};
use datafusion::sql::sqlparser::ast::{self, Query, Select, SelectItem, VisitorMut};
use delta_spark::{NAMED_CAST, call, text_literal};
use delta_syntax::{walk_expressions, walk_mut};

/// The prefix of the label that `mark` attaches to a volatile select item. The label is also the
/// name of the column that computes the item.
const LABEL_PREFIX: &str = "\0draw";

/// Wraps the aliased volatile items of each SELECT that has HAVING or QUALIFY in a marker call.
/// Returns whether any item was marked.
pub(super) fn mark(query: &mut Query, state: &SessionState) -> bool {
    let mut marker = Marker { state, count: 0 };
    let ControlFlow::Continue(()) = walk_mut(query, &mut marker);
    marker.count > 0
}

struct Marker<'a> {
    state: &'a SessionState,
    count: usize,
}

impl Marker<'_> {
    fn is_volatile(&self, expr: &ast::Expr) -> bool {
        let found = walk_expressions(expr, |part| {
            if let ast::Expr::Function(function) = part
                && let Some(known) =
                    self.state.scalar_functions().get(&function.name.to_string().to_lowercase())
                && known.signature().volatility == Volatility::Volatile
            {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        found.is_break()
    }
}

impl VisitorMut for Marker<'_> {
    type Break = Infallible;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let has_filter = select.having.is_some() || select.qualify.is_some();
        for item in &mut select.projection {
            if let SelectItem::ExprWithAlias { expr, .. } = item
                && has_filter
                && self.is_volatile(expr)
            {
                self.count += 1;
                let label = text_literal(format!("{LABEL_PREFIX}{}", self.count));
                *expr = call(NAMED_CAST, vec![expr.clone(), label]);
            }
        }
        ControlFlow::Continue(())
    }
}

/// Computes each marked item once, below the lowest filter or window that uses it.
pub(super) fn evaluate_once(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node| {
        let LogicalPlan::Projection(Projection { expr: mut items, mut input, .. }) = node else {
            return Ok(Transformed::no(node));
        };
        for item in &mut items {
            let marked = item.clone().unalias();
            if let Some(label) = label_of(&marked)
                && let Some(computed) = compute_below_uses(&input, &marked, label)?
            {
                let name = NamePreserver::new_for_projection().save(item);
                *item = name.restore(ident(label));
                input = Arc::new(computed);
            }
        }
        Projection::try_new(items, input).map(LogicalPlan::Projection).map(Transformed::yes)
    };
    plan.transform_up_with_subqueries(rewrite).data()
}

fn label_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == NAMED_CAST => call
            .args
            .get(1)?
            .as_literal()?
            .try_as_str()?
            .filter(|label| label.starts_with(LABEL_PREFIX)),
        _ => None,
    }
}

/// Rewrites a SELECT's chain of filter and window nodes to compute `marked` once, as the column
/// `label`. Returns `None` if no node of the chain uses `marked`.
fn compute_below_uses(
    plan: &LogicalPlan,
    marked: &Expr,
    label: &str,
) -> Result<Option<LogicalPlan>> {
    let input = match plan {
        LogicalPlan::Filter(filter) => &filter.input,
        LogicalPlan::Window(window) => &window.input,
        _ => return Ok(None),
    };
    let to_column = |part: Expr| {
        Ok(if label_of(&part) == Some(label) {
            Transformed::yes(ident(label))
        } else {
            Transformed::no(part)
        })
    };
    let replaced = plan.expressions().into_iter().map(|expr| expr.transform_down(to_column));
    let replaced = replaced.collect::<Result<Vec<_>>>()?;
    let input = match compute_below_uses(input, marked, label)? {
        Some(input) => input,
        None if replaced.iter().any(|expr| expr.transformed) => {
            let columns = input.schema().columns().into_iter().map(Expr::Column);
            let columns = columns.chain([marked.clone().alias(label)]);
            LogicalPlanBuilder::from(Arc::clone(input)).project(columns)?.build()?
        }
        None => return Ok(None),
    };
    plan.with_new_exprs(replaced.into_iter().map(|expr| expr.data).collect(), vec![input]).map(Some)
}
