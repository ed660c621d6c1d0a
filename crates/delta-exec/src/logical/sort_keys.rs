//! Computes the keys of sorts and windows in a projection below them.
//!
//! DataFusion infers the ordering of a computed key inconsistently: it may take the key for a
//! constant, or fail to recognize a sort that it added itself.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, Window, ident};
use datafusion::optimizer::OptimizerConfig;

use crate::exprs::{columns_of, project, rewrite_exprs};

pub(super) fn rewrite(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let mut computed = ComputedKeys::default();
    let keyed = match &plan {
        LogicalPlan::Sort(Sort { expr, input, fetch }) => {
            let mut expr = expr.clone();
            expr.iter_mut().for_each(|key| computed.extract(&mut key.expr));
            computed
                .add_to(input)?
                .map(|input| LogicalPlan::Sort(Sort { expr, input, fetch: *fetch }))
        }
        LogicalPlan::Window(window) => {
            let calls = rewrite_exprs(plan.clone(), |call| computed.extract_from_window(call))?
                .expressions();
            let keyed = computed.add_to(&window.input)?.map(|input| Window::try_new(calls, input));
            keyed.transpose()?.map(LogicalPlan::Window)
        }
        _ => None,
    };
    match keyed {
        Some(keyed) => project(keyed, columns_of(&plan)),
        None => Ok(plan),
    }
}

/// The key expressions that were replaced by column references, and that a projection must compute.
#[derive(Default)]
struct ComputedKeys(Vec<Expr>);

impl ComputedKeys {
    /// Replaces a computed `key` with a reference to a new column, and records the expression.
    fn extract(&mut self, key: &mut Expr) {
        if is_column_or_field(key) || key.as_literal().is_some() {
            return;
        }
        let index = self.0.iter().position(|known| known == key).unwrap_or_else(|| {
            self.0.push(key.clone());
            self.0.len() - 1
        });
        *key = ident(name(index));
    }

    fn extract_from_window(&mut self, call: Expr) -> Result<Expr> {
        call.transform_down(|mut part| {
            let Expr::WindowFunction(call) = &mut part else { return Ok(Transformed::no(part)) };
            call.params.partition_by.iter_mut().for_each(|key| self.extract(key));
            call.params.order_by.iter_mut().for_each(|key| self.extract(&mut key.expr));
            Ok(Transformed::yes(part))
        })
        .data()
    }

    /// Returns `input` with a column added for each recorded key, or `None` if there are no such
    /// keys.
    fn add_to(self, input: &Arc<LogicalPlan>) -> Result<Option<Arc<LogicalPlan>>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let keys = self.0.into_iter().enumerate().map(|(index, key)| key.alias(name(index)));
        let values = columns_of(input).into_iter().chain(keys);
        Ok(Some(Arc::new(project(Arc::clone(input), values)?)))
    }
}

fn name(index: usize) -> String {
    format!("__sort_key{index}")
}

/// Whether a key is a column or a struct field of a column. Such a key is left in place, because a
/// top-k sort can skip files by it.
fn is_column_or_field(key: &Expr) -> bool {
    match key {
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            call.args.first().is_some_and(is_column_or_field)
        }
        other => matches!(other, Expr::Column(_)),
    }
}
