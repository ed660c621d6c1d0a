//! Reorders the inputs of inner joins so that each shares a join key with an earlier input.
//!
//! DataFusion's `EliminateCrossJoin` loses keys that span several inputs, and forgets which keys
//! match NULL.

use std::collections::{BTreeSet, HashSet};
use std::iter::repeat_n;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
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

pub(super) fn rewrite(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    each_tree(plan, false).data()
}

/// Reorders each tree of inner joins once, from its top. `is_covered` says that the parent of
/// `plan` has dealt with it if it is an inner join.
#[recursive::recursive]
fn each_tree(plan: LogicalPlan, is_covered: bool) -> Result<Transformed<LogicalPlan>> {
    let plan = if is_covered && as_inner_join(&plan).is_some() { plan } else { reordered(plan)? };
    let covers = matches!(plan, LogicalPlan::Filter(_)) || as_inner_join(&plan).is_some();
    let plan = plan.map_subqueries(|subquery| each_tree(subquery, false))?.data;
    Ok(Transformed::yes(plan.map_children(|input| each_tree(input, covers))?.data))
}

/// Rebuilds a tree of inner joins as a left-deep chain of cross joins below one filter. The rule
/// `push_filters` then moves the conditions back into the joins.
fn reordered(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (top, filter) = match &plan {
        LogicalPlan::Filter(filter) => (filter.input.as_ref(), Some(&filter.predicate)),
        other => (other, None),
    };
    let Some(top) = as_inner_join(top) else { return Ok(plan) };
    let mut joins = Joins::default();
    joins.add(top);
    joins.conditions.extend(filter.into_iter().flat_map(split_conjunction).cloned());
    let order = joins.connected_order(&top.schema);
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
    fn connected_order(&self, schema: &DFSchema) -> Vec<usize> {
        let inputs = self.inputs.iter().enumerate();
        let owners: Vec<_> = inputs
            .flat_map(|(index, input)| repeat_n(index, input.schema().fields().len()))
            .collect();
        let inputs_of = |operand: &Expr| -> Option<HashSet<usize>> {
            let columns = operand.column_refs().into_iter();
            columns.map(|column| Some(owners[schema.maybe_index_of_column(column)?])).collect()
        };
        // Each link is an input, and the inputs that a key connects it to.
        let mut links = Vec::new();
        for condition in &self.conditions {
            let operators = [Operator::Eq, Operator::IsNotDistinctFrom].into_iter();
            for (left, right) in operators.filter_map(|op| key_pair(condition, op, schema, schema))
            {
                let Some((left, right)) = inputs_of(&left).zip(inputs_of(&right)) else { continue };
                for (own, others) in [(&left, &right), (&right, &left)] {
                    links.extend(
                        own.iter().filter(|_| own.len() == 1).map(|input| (*input, others.clone())),
                    );
                }
            }
        }
        let mut waiting: BTreeSet<_> = (0..self.inputs.len()).collect();
        let mut order = Vec::new();
        while let Some(&first) = waiting.first() {
            let ready =
                links.iter().filter(|(_, others)| others.iter().all(|own| !waiting.contains(own)));
            let next = ready.map(|(input, _)| *input).min().unwrap_or(first);
            links.retain(|(input, _)| *input != next);
            waiting.remove(&next);
            order.push(next);
        }
        order
    }
}
