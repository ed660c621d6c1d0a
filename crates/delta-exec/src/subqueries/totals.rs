//! Aggregates without GROUP BY, which have a row also for an outer row that selects nothing.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, JoinType, ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Aggregate, Distinct, Expr, ExprSchemable, LogicalPlan, lit, when};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::{Column, Literal};

use super::operators::with_names;
use super::unnest::{Scope, Unnested, join, substitute};
use crate::exprs::{columns_of, inline, is_null_literal, named, project};
use crate::logical::simplify;

impl Scope<'_> {
    /// The totals of the outer rows that select something, and the totals of no rows.
    pub(super) fn partial_total(&self, total: &Aggregate) -> Result<(Unnested, Vec<Expr>)> {
        let rows = self.unnest(&total.input)?;
        let rows =
            self.grouped(rows, Vec::new(), total.aggr_expr.clone(), &total.schema.columns())?;
        let of_no_rows = total.aggr_expr.iter().map(|call| of_no_rows(call, total.input.schema()));
        Ok((rows, of_no_rows.collect::<Result<_>>()?))
    }

    /// The totals of all outer rows.
    pub(super) fn total(&self, total: &Aggregate) -> Result<Unnested> {
        let (rows, of_no_rows) = self.partial_total(total)?;
        let names = total.schema.columns();
        let marker = self.names.fresh();
        let marked = columns_of(&rows.plan).into_iter().chain([named(lit(true), &marker)]);
        let groups = project(rows.plan, marked)?;
        let (domain, bindings) = self.domain(&self.parameters(&rows.conditions))?;
        let parameters = columns_of(&domain.plan);
        let all =
            join(domain.plan, groups, JoinType::Left, substitute(rows.conditions, &bindings)?)?;
        let values = names.iter().zip(of_no_rows).map(|(name, absent)| {
            or_else(Expr::Column(name.clone()), Expr::Column(marker.clone()), absent)
        });
        let values = with_names(values.collect::<Result<_>>()?, &names);
        Ok(Unnested { plan: project(all, values.into_iter().chain(parameters))?, ..domain })
    }
}

/// `value`, which an outer join has padded with NULL where `marker` is NULL, or there `absent`.
pub(super) fn or_else(value: Expr, marker: Expr, absent: Expr) -> Result<Expr> {
    if is_null_literal(&absent) { Ok(value) } else { when(marker, value).otherwise(absent) }
}

/// If a scalar subquery is computed from one total: that, and `value` in terms of its columns.
pub(super) fn as_total(plan: &LogicalPlan, value: Expr) -> Result<Option<(&Aggregate, Expr)>> {
    if plan.expressions().iter().any(Expr::is_volatile) {
        return Ok(None);
    }
    match plan {
        LogicalPlan::Aggregate(total) if total.group_expr.is_empty() => Ok(Some((total, value))),
        LogicalPlan::Projection(projection) => {
            as_total(&projection.input, inline(value, plan.schema(), &projection.expr)?)
        }
        LogicalPlan::SubqueryAlias(alias) => {
            as_total(&alias.input, inline(value, plan.schema(), &columns_of(&alias.input))?)
        }
        LogicalPlan::Filter(having) => {
            as_total(&having.input, when(having.predicate.clone(), value).end()?)
        }
        LogicalPlan::Distinct(Distinct::All(input)) => as_total(input, value),
        _ => Ok(None),
    }
}

/// Folds the constants of an expression. Without a start time, `now()` stays a call.
pub(super) fn folded(expr: Expr, schema: &Arc<DFSchema>) -> Result<Expr> {
    simplify(expr, &SimplifyContext::builder().with_schema(Arc::clone(schema)).build())
}

/// Asks an aggregate function for its result before it has seen a row.
fn of_no_rows(call: &Expr, input: &Arc<DFSchema>) -> Result<Expr> {
    let data_type = call.get_type(input)?;
    let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else {
        return internal_err!("{call} is not an aggregate");
    };
    let mut fields = Vec::new();
    let mut arguments: Vec<Arc<dyn PhysicalExpr>> = Vec::new();
    for (index, argument) in call.params.args.into_iter().enumerate() {
        let field = argument.to_field(input)?.1.as_ref().clone().with_name(index.to_string());
        arguments.push(match folded(argument, input)? {
            Expr::Literal(value, _) => Arc::new(Literal::new(value)),
            _ => Arc::new(Column::new(field.name(), index)),
        });
        fields.push(field);
    }
    let function = AggregateExprBuilder::new(call.func, arguments)
        .schema(Arc::new(Schema::new(fields)))
        .alias("total")
        .build()?;
    let value = function.create_accumulator()?.evaluate()?;
    Ok(lit(if value.is_null() {
        ScalarValue::try_new_null(&data_type)?
    } else {
        value.cast_to(&data_type)?
    }))
}
