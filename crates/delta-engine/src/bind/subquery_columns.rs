//! Corrects the column names and types of each relation in FROM, before the enclosing query is
//! planned.
//!
//! During planning, DataFusion gives a union the types of its first branch. If that branch has an
//! untyped NULL, the enclosing query could neither explode the column nor read its fields.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, cast};
use datafusion::sql::sqlparser::ast::TableFactor;

use super::shadowed::restore_items;

#[derive(Debug, Default)]
pub(super) struct SubqueryColumns {
    /// Set when this planner hands a relation back to DataFusion. DataFusion then calls this
    /// planner again for the same relation, and the flag makes that call decline it.
    is_delegating: AtomicBool,
}

impl RelationPlanner for SubqueryColumns {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if self.is_delegating.fetch_not(Ordering::Relaxed) {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        }
        let plan = with_types(restore_items(context.plan(relation)?)?)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}

fn is_untyped(field: &FieldRef) -> bool {
    field.data_type().is_null()
}

fn with_types(plan: LogicalPlan) -> Result<LogicalPlan> {
    if !plan.schema().fields().iter().any(is_untyped) {
        return Ok(plan);
    }
    let mut has_changed = false;
    let rewrite = |node| match node {
        LogicalPlan::Union(union) if union.schema.fields().iter().any(is_untyped) => {
            has_changed = true;
            typed_union(union).map(Transformed::yes)
        }
        node if has_changed => node.recompute_schema().map(Transformed::yes),
        node => Ok(Transformed::no(node)),
    };
    plan.transform_up(rewrite).data()
}

fn typed_union(Union { mut inputs, schema: _ }: Union) -> Result<LogicalPlan> {
    let first = Arc::clone(&inputs[0]);
    let columns = first.schema().columns().into_iter().enumerate().map(|(index, column)| {
        let mut fields = inputs.iter().map(|input| input.schema().field(index));
        match fields.find(|field| !is_untyped(field)) {
            Some(typed) if is_untyped(first.schema().field(index)) => {
                cast(Expr::Column(column.clone()), typed.data_type().clone())
                    .alias_qualified(column.relation, column.name)
            }
            _ => Expr::Column(column),
        }
    });
    let columns: Vec<_> = columns.collect();
    inputs[0] = Arc::new(LogicalPlanBuilder::from(first).project(columns)?.build()?);
    Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union)
}
