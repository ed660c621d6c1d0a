//! Reorders the inputs of inner joins so that each shares a join key with an earlier input.
//!
//! DataFusion's `EliminateCrossJoin` loses keys that span several inputs, and forgets which keys
//! match NULL.

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinType};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Expr, Join, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr,
};
use datafusion::optimizer::OptimizerConfig;

use super::join_conditions::{key_operator, key_pair};
use crate::exprs::{columns_of, filtered, project};

/// A tree of inner joins, flattened into its inputs and conditions.
#[derive(Default)]
struct Joins {
    inputs: Vec<Arc<LogicalPlan>>,
    conditions: Vec<Expr>,
    is_bushy: bool,
}

/// Rebuilds a tree of inner joins as a left-deep chain of cross joins below one filter. The rule
/// `push_filters` then moves the conditions back into the joins.
pub(super) fn rewrite(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let (top, filter) = match &plan {
        LogicalPlan::Filter(filter) => (filter.input.as_ref(), Some(&filter.predicate)),
        other => (other, None),
    };
    let Some(top) = as_inner_join(top) else { return Ok(plan) };
    let mut joins = Joins::default();
    joins.add(top);
    joins.conditions.extend(filter.into_iter().flat_map(split_conjunction).cloned());
    let order = joins.connected_order();
    if order.is_sorted() && !joins.is_bushy {
        return Ok(plan);
    }
    let mut inputs = order.into_iter().map(|index| joins.inputs[index].as_ref().clone());
    let Some(first) = inputs.next() else { return Ok(plan) };
    let product =
        inputs.try_fold(LogicalPlanBuilder::from(first), LogicalPlanBuilder::cross_join)?;
    project(filtered(product.build()?, joins.conditions)?, columns_of(&plan))
}

fn as_inner_join(plan: &LogicalPlan) -> Option<&Join> {
    let LogicalPlan::Join(join) = plan else { return None };
    let has_volatile_filter = join.filter.as_ref().is_some_and(Expr::is_volatile);
    (join.join_type == JoinType::Inner && !has_volatile_filter).then_some(join)
}

impl Joins {
    #[recursive::recursive]
    fn add(&mut self, join: &Join) {
        self.is_bushy |= as_inner_join(&join.right).is_some();
        for input in [&join.left, &join.right] {
            match as_inner_join(input) {
                Some(inner) => self.add(inner),
                None => self.inputs.push(Arc::clone(input)),
            }
        }
        let op = key_operator(join);
        let keys = join.on.iter().map(|(left, right)| binary_expr(left.clone(), op, right.clone()));
        self.conditions.extend(keys);
        self.conditions.extend(join.filter.iter().flat_map(split_conjunction).cloned());
    }

    /// Returns the input indices in query order, except that an input is postponed until a join key
    /// connects it to the inputs before it.
    fn connected_order(&self) -> Vec<usize> {
        let mut waiting: Vec<_> = (0..self.inputs.len()).collect();
        let mut order = Vec::new();
        let mut joined = DFSchema::empty();
        let mut unused: Vec<_> = self.conditions.iter().collect();
        while !waiting.is_empty() {
            let connects = |condition: &Expr, joined: &DFSchema, input: usize| {
                [Operator::Eq, Operator::IsNotDistinctFrom].into_iter().any(|op| {
                    key_pair(condition, op, joined, self.inputs[input].schema()).is_some()
                })
            };
            let next = waiting.iter().position(|input| {
                !order.is_empty() && unused.iter().any(|term| connects(term, &joined, *input))
            });
            let input = waiting.remove(next.unwrap_or(0));
            unused.retain(|condition| !connects(condition, &joined, input));
            joined.merge(self.inputs[input].schema());
            order.push(input);
        }
        order
    }
}
