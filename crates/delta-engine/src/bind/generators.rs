//! Makes several `explode` calls in one select list return every combination of their elements.
//!
//! DataFusion would pair the elements by position, which is right only for `unnest`. The calls are
//! therefore marked before planning, and afterwards each gets its own `Unnest` node.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Query, Select, VisitorMut,
};
use delta_spark::{NAMED_CAST, call, text_literal};
use delta_syntax::{walk_expressions_mut, walk_mut};

/// The prefix of the label that `mark` attaches to an `explode` argument. The label becomes part of
/// the exploded column's name, by which `split_unnests` finds the column.
const EXPLODE: &str = "\0explode";

/// Wraps the arguments of `explode` in marker calls, in each select list that has several `explode`
/// calls. Returns whether any were marked.
pub(super) fn mark(query: &mut Query) -> bool {
    let mut marker = Marker { count: 0 };
    let ControlFlow::Continue(()) = walk_mut(query, &mut marker);
    marker.count > 0
}

struct Marker {
    count: usize,
}

fn for_each_exploded(select: &mut Select, mut each: impl FnMut(&mut Expr)) {
    let ControlFlow::<Infallible>::Continue(()) =
        walk_expressions_mut(&mut select.projection, |expr| {
            if let Expr::Function(function) = expr
                && function.name.to_string().eq_ignore_ascii_case("explode")
                && let FunctionArguments::List(list) = &mut function.args
                && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(array))] = &mut list.args[..]
            {
                each(array);
            }
            ControlFlow::Continue(())
        });
}

impl VisitorMut for Marker {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let mut calls = 0;
        for_each_exploded(select, |_| calls += 1);
        if calls > 1 {
            for_each_exploded(select, |array| {
                self.count += 1;
                let label = text_literal(format!("{EXPLODE}{}", self.count));
                *array = call(NAMED_CAST, vec![array.clone(), label]);
            });
        }
        ControlFlow::Continue(())
    }
}

/// Splits each `Unnest` node that has a marked column into a chain with one node per column.
pub(super) fn split_unnests(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node| match node {
        LogicalPlan::Unnest(unnest)
            if unnest.exec_columns.iter().any(|column| column.name.contains(EXPLODE)) =>
        {
            let mut chain = LogicalPlanBuilder::from(unnest.input);
            for column in unnest.exec_columns {
                let mut options = unnest.options.clone();
                options.recursions.retain(|recursion| recursion.input_column == column);
                chain = chain.unnest_column_with_options(column, options)?;
            }
            chain.build().map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up_with_subqueries(rewrite).data()
}
