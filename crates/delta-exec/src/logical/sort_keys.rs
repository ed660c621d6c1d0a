//! Computes the keys of sorts and windows in a projection below them.
//!
//! DataFusion reasons about the order of a computed key, and comes to different results in different
//! places: it takes a key for a constant, or does not recognize the sort that it has added.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, Window, ident};
use datafusion::optimizer::OptimizerConfig;

use crate::exprs::{columns_of, project, rewrite_exprs};

pub(super) fn rewrite(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let mut computed = Computed::default();
    let keyed = match &plan {
        LogicalPlan::Sort(Sort { expr, input, fetch }) => {
            let mut expr = expr.clone();
            expr.iter_mut().for_each(|key| computed.take(&mut key.expr));
            computed
                .below(input)?
                .map(|input| LogicalPlan::Sort(Sort { expr, input, fetch: *fetch }))
        }
        LogicalPlan::Window(window) => {
            let calls = rewrite_exprs(plan.clone(), |call| computed.take_all(call))?.expressions();
            let keyed = computed.below(&window.input)?.map(|input| Window::try_new(calls, input));
            keyed.transpose()?.map(LogicalPlan::Window)
        }
        _ => None,
    };
    match keyed {
        Some(keyed) => project(keyed, columns_of(&plan)),
        None => Ok(plan),
    }
}

/// The keys that columns have taken the place of.
#[derive(Default)]
struct Computed(Vec<Expr>);

impl Computed {
    fn take(&mut self, key: &mut Expr) {
        if is_stored(key) || key.as_literal().is_some() {
            return;
        }
        let index = self.0.iter().position(|known| known == key).unwrap_or_else(|| {
            self.0.push(key.clone());
            self.0.len() - 1
        });
        *key = ident(name(index));
    }

    fn take_all(&mut self, call: Expr) -> Result<Expr> {
        call.transform_down(|mut part| {
            let Expr::WindowFunction(call) = &mut part else { return Ok(Transformed::no(part)) };
            call.params.partition_by.iter_mut().for_each(|key| self.take(key));
            call.params.order_by.iter_mut().for_each(|key| self.take(&mut key.expr));
            Ok(Transformed::yes(part))
        })
        .data()
    }

    /// The input with those columns, unless there are none.
    fn below(self, input: &Arc<LogicalPlan>) -> Result<Option<Arc<LogicalPlan>>> {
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

/// Whether a key is a column or a field of one, by which a sort with a limit can skip files.
fn is_stored(key: &Expr) -> bool {
    match key {
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            call.args.first().is_some_and(is_stored)
        }
        other => matches!(other, Expr::Column(_)),
    }
}
