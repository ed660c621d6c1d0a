//! Evaluates a random select item once, also where HAVING or QUALIFY uses its alias.
//!
//! DataFusion puts the item's expression in the place of the alias, and each copy draws anew. So the
//! item is marked before planning, and afterwards one column stands for all copies of the mark.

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
use datafusion::sql::sqlparser::ast::{
    self, Query, Select, SelectItem, VisitMut, VisitorMut, visit_expressions,
};
use delta_spark::{NAMED_CAST, call, text_literal};

/// Starts the label of a mark, which is also the name of its column.
const DRAW: &str = "\0draw";

/// Returns whether there was anything to mark.
pub(super) fn mark(query: &mut Query, state: &SessionState) -> bool {
    let mut marker = Marker { state, count: 0 };
    let ControlFlow::Continue(()) = query.visit(&mut marker);
    marker.count > 0
}

struct Marker<'a> {
    state: &'a SessionState,
    count: usize,
}

impl Marker<'_> {
    fn is_volatile(&self, expr: &ast::Expr) -> bool {
        let found = visit_expressions(expr, |part| {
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
                let label = text_literal(format!("{DRAW}{}", self.count));
                *expr = call(NAMED_CAST, vec![expr.clone(), label]);
            }
        }
        ControlFlow::Continue(())
    }
}

/// Computes each marked item below the first filter that uses it.
pub(super) fn share(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node| {
        let LogicalPlan::Projection(Projection { expr: mut items, mut input, .. }) = node else {
            return Ok(Transformed::no(node));
        };
        for item in &mut items {
            let marked = item.clone().unalias();
            if let Some(label) = label_of(&marked)
                && let Some(drawn) = draw_in(&input, &marked, label)?
            {
                let name = NamePreserver::new_for_projection().save(item);
                *item = name.restore(ident(label));
                input = Arc::new(drawn);
            }
        }
        Projection::try_new(items, input).map(LogicalPlan::Projection).map(Transformed::yes)
    };
    plan.transform_up_with_subqueries(rewrite).data()
}

fn label_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == NAMED_CAST => {
            call.args.get(1)?.as_literal()?.try_as_str()?.filter(|label| label.starts_with(DRAW))
        }
        _ => None,
    }
}

/// The filters and windows of one SELECT with the column `label`, if any of them uses `marked`.
fn draw_in(plan: &LogicalPlan, marked: &Expr, label: &str) -> Result<Option<LogicalPlan>> {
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
    let input = match draw_in(input, marked, label)? {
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
