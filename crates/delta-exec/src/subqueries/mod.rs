//! Turns subqueries into joins, after Neumann and Kemper's "Unnesting Arbitrary Queries".
//!
//! DataFusion pulls a correlated filter up through any operator above it, which changes the result
//! of a limit, a window, an aggregate without GROUP BY or an outer join. Here [`operators`]
//! rewrites each such operator to work for all outer rows at once, and [`outer`] joins the result
//! to those rows. Only uncorrelated scalar subqueries remain, which DataFusion runs before the main
//! query.

mod domain;
mod global_aggregates;
mod operators;
mod outer;
mod unnest;

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinType};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, Subquery, Union};
use datafusion::optimizer::AnalyzerRule;
use delta_error::{Error, ErrorClass};

use crate::exprs::{any_part, columns_of, conjuncts, filtered, project, rewrite_exprs};
use outer::Outer;
pub(crate) use outer::at_most_one;

/// The analyzer rule that rewrites subqueries to joins.
#[derive(Debug)]
pub(crate) struct Decorrelate;

impl AnalyzerRule for Decorrelate {
    fn name(&self) -> &'static str {
        "decorrelate"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut has_subquery = false;
        plan.apply_with_subqueries(|node| {
            has_subquery |= matches!(node, LogicalPlan::Subquery(_));
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !has_subquery {
            return Ok(plan);
        }
        let names = Names::default();
        // Rewrite the innermost subqueries first. Their references to queries more than one level
        // out are treated as constants until that level is rewritten.
        plan.transform_up_with_subqueries(|node| {
            with_current_schema(without_subqueries(node, &names)?).map(Transformed::yes)
        })
        .data()
    }
}

/// Makes column names that no other column of the statement has.
#[derive(Default)]
struct Names(Cell<usize>);

impl Names {
    fn fresh(&self) -> Column {
        Column::new_unqualified(format!("__sq{}", self.0.replace(self.0.get() + 1)))
    }
}

fn unsupported<T>(what: &str) -> Result<T> {
    let message = format!("{what} is not supported. Write the subquery as a join");
    Err(Error::new(ErrorClass::UnsupportedSubqueryExpressionCategory, message).into())
}

fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

fn has_subquery(expr: &Expr) -> bool {
    any_part(expr, |part| subquery_of(part).is_some())
}

/// The columns of enclosing queries that a plan reads.
fn outer_references(plan: &LogicalPlan) -> Vec<Column> {
    let references = plan.all_out_ref_exprs().into_iter().filter_map(|reference| match reference {
        Expr::OuterReferenceColumn(_, column) => Some(column),
        _ => None,
    });
    references.collect()
}

/// Returns the columns that `plan` reads from the queries around it. Its columns must have unique
/// names.
pub fn free_columns(plan: &LogicalPlan) -> Vec<Column> {
    let mut references = outer_references(plan);
    let nested = plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Subquery(inner) = node {
            references.extend(outer_references(&inner.subquery));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    debug_assert!(nested.is_ok(), "the visit has no step that fails");
    if !references.is_empty() {
        let own = plan.apply_with_subqueries(|node| {
            references.retain(|column| !node.schema().has_column(column));
            Ok(TreeNodeRecursion::Continue)
        });
        debug_assert!(own.is_ok(), "the visit has no step that fails");
    }
    references
}

fn without_subqueries(node: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    if let LogicalPlan::Join(join) = node {
        return in_join(join, names);
    }
    if !node.expressions().iter().any(has_subquery) {
        return Ok(node);
    }
    let columns = columns_of(&node);
    match (&node, node.inputs().as_slice()) {
        (LogicalPlan::Filter(Filter { predicate, .. }), [input]) => {
            in_filter((*input).clone(), conjuncts(predicate.clone()), names)
        }
        (LogicalPlan::Dml(_), _) | (_, []) => Ok(node),
        (_, inputs) => {
            let mut outer = Outer::new(inputs[0].clone(), names);
            let node =
                rewrite_exprs(node, |expr| outer.attempt(|outer| outer.value(expr.clone())))?;
            let node = node.map_children(|_| Ok(Transformed::yes(outer.rows().clone())))?.data;
            keep_columns(node.recompute_schema()?, columns)
        }
    }
}

/// Filters `input` by `conditions`, and turns the subqueries in the conditions into joins.
fn in_filter(input: LogicalPlan, conditions: Vec<Expr>, names: &Names) -> Result<LogicalPlan> {
    let columns = columns_of(&input);
    let (nested, plain): (Vec<_>, Vec<_>) = conditions.into_iter().partition(has_subquery);
    let mut outer = Outer::new(filtered(input, plain)?, names);
    let mut rest = Vec::new();
    for condition in nested {
        rest.extend(outer.attempt(|outer| outer.restrict(condition.clone()))?);
    }
    let rest =
        rest.iter().map(|condition| outer.attempt(|outer| outer.condition(condition.clone())));
    let rest = rest.collect::<Result<_>>()?;
    keep_columns(filtered(outer.rows().clone(), rest)?, columns)
}

/// Rewrites the subqueries in a join's condition, and the join's right side if that is lateral.
fn in_join(mut join: Join, names: &Names) -> Result<LogicalPlan> {
    let columns: Vec<_> = join.schema.columns().into_iter().map(Expr::Column).collect();
    let (mut nested, plain): (Vec<_>, Vec<_>) =
        conjuncts(join.filter.take()).into_iter().partition(has_subquery);
    join.filter = conjunction(plain);
    if join.join_type != JoinType::Inner && !nested.is_empty() {
        on_one_side(&mut join, std::mem::take(&mut nested), names)?;
    }
    let plan = match lateral_body(&join.right)? {
        Some(body) => Outer::new(join.left.as_ref().clone(), names)
            .attempt(|outer| outer.lateral(&body, join.clone()))?,
        None => LogicalPlan::Join(join).recompute_schema()?,
    };
    in_filter(keep_columns(plan, columns)?, nested, names)
}

/// Computes each subquery of an outer join's condition on the side that it refers to.
fn on_one_side(join: &mut Join, conditions: Vec<Expr>, names: &Names) -> Result<()> {
    let schemas = [&join.left, &join.right].map(|side| Arc::clone(side.schema()));
    let mut sides = [&join.left, &join.right].map(|side| Outer::new(side.as_ref().clone(), names));
    let is_lateral = lateral_body(&join.right)?.is_some();
    let mut rewritten = conjuncts(join.filter.take());
    for condition in conditions {
        let condition = condition.transform_down(|part| {
            if subquery_of(&part).is_none() {
                return Ok(Transformed::no(part));
            }
            let side = match schemas.each_ref().map(|schema| refers_to(&part, schema)) {
                [true, true] => {
                    return unsupported("a subquery that refers to both sides of an outer join");
                }
                [_, true] if is_lateral => {
                    return unsupported(
                        "a subquery that refers to the right side of a lateral outer join",
                    );
                }
                [_, is_right] => &mut sides[usize::from(is_right)],
            };
            let value = side.attempt(|outer| outer.value(part.clone()))?;
            Ok(Transformed::new(value, true, TreeNodeRecursion::Jump))
        });
        rewritten.push(condition?.data);
    }
    [join.left, join.right] = sides.map(|side| Arc::new(side.rows().clone()));
    join.filter = conjunction(rewritten);
    Ok(())
}

fn refers_to(expr: &Expr, schema: &DFSchema) -> bool {
    any_part(expr, |part| match subquery_of(part) {
        Some(subquery) => {
            outer_references(&subquery.subquery).iter().any(|column| schema.has_column(column))
        }
        None => part.try_as_col().is_some_and(|column| schema.has_column(column)),
    })
}

/// If the right side of a join is lateral, returns it without the `Subquery` node that marks it so.
fn lateral_body(right: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    match right {
        LogicalPlan::Subquery(lateral) => Ok(Some(lateral.subquery.as_ref().clone())),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Projection(_) => {
            lateral_body(right.inputs()[0])?
                .map(|body| right.with_new_exprs(right.expressions(), vec![body]))
                .transpose()
        }
        _ => Ok(None),
    }
}

/// Projects `plan` to `columns`, to drop the helper columns that subquery joins have added.
fn keep_columns(plan: LogicalPlan, columns: Vec<Expr>) -> Result<LogicalPlan> {
    if plan.schema().fields().len() == columns.len() { Ok(plan) } else { project(plan, columns) }
}

/// Recomputes a node's schema after its inputs were rewritten. A subquery without rows gives NULL
/// even if its column is not nullable, and the nodes above must reflect that.
fn with_current_schema(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Union(Union { inputs, schema }) = node else {
        return node.recompute_schema();
    };
    let fields = schema.iter().enumerate().map(|(index, (table, field))| {
        let is_nullable = inputs.iter().any(|input| input.schema().field(index).is_nullable());
        (table.cloned(), Arc::new(field.as_ref().clone().with_nullable(is_nullable)))
    });
    let schema = DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?;
    Ok(LogicalPlan::Union(Union { inputs, schema: Arc::new(schema) }))
}
