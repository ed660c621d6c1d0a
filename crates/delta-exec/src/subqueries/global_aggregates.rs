//! Decorrelates global aggregates (those without GROUP BY). They return a row even for an outer row
//! that matches no input, which a plain join would lose (the "count bug").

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
    /// Decorrelates a global aggregate for the outer rows that match some input. Also returns each
    /// aggregate call's result on empty input, which applies to the other outer rows.
    pub(super) fn matched_aggregate(&self, aggregate: &Aggregate) -> Result<(Unnested, Vec<Expr>)> {
        let rows = self.unnest(&aggregate.input)?;
        let rows = self.grouped(
            rows,
            Vec::new(),
            aggregate.aggr_expr.clone(),
            &aggregate.schema.columns(),
        )?;
        let empty_results = aggregate
            .aggr_expr
            .iter()
            .map(|call| result_on_empty_input(call, aggregate.input.schema()));
        Ok((rows, empty_results.collect::<Result<_>>()?))
    }

    /// Decorrelates a global aggregate so that every outer row gets one row, even if it matches no
    /// input.
    pub(super) fn global_aggregate(&self, aggregate: &Aggregate) -> Result<Unnested> {
        let (rows, empty_results) = self.matched_aggregate(aggregate)?;
        let names = aggregate.schema.columns();
        let marker = self.names.fresh();
        let marked = columns_of(&rows.plan).into_iter().chain([named(lit(true), &marker)]);
        let groups = project(rows.plan, marked)?;
        let (domain, bindings) = self.domain(&self.parameters(&rows.conditions))?;
        let parameters = columns_of(&domain.plan);
        let all =
            join(domain.plan, groups, JoinType::Left, substitute(rows.conditions, &bindings)?)?;
        let values = names.iter().zip(empty_results).map(|(name, absent)| {
            or_else(Expr::Column(name.clone()), Expr::Column(marker.clone()), absent)
        });
        let values = with_names(values.collect::<Result<_>>()?, &names);
        Ok(Unnested { plan: project(all, values.into_iter().chain(parameters))?, ..domain })
    }
}

/// Returns `value` for the rows that an outer join matched, and `absent` for the rows where the
/// join left `marker` NULL.
pub(super) fn or_else(value: Expr, marker: Expr, absent: Expr) -> Result<Expr> {
    if is_null_literal(&absent) { Ok(value) } else { when(marker, value).otherwise(absent) }
}

/// If a scalar subquery is computed from one global aggregate, returns the aggregate and `value`
/// rewritten in terms of the aggregate's columns.
pub(super) fn as_global_aggregate(
    plan: &LogicalPlan,
    value: Expr,
) -> Result<Option<(&Aggregate, Expr)>> {
    if plan.expressions().iter().any(Expr::is_volatile) {
        return Ok(None);
    }
    match plan {
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
            Ok(Some((aggregate, value)))
        }
        LogicalPlan::Projection(projection) => {
            as_global_aggregate(&projection.input, inline(value, plan.schema(), &projection.expr)?)
        }
        LogicalPlan::SubqueryAlias(alias) => as_global_aggregate(
            &alias.input,
            inline(value, plan.schema(), &columns_of(&alias.input))?,
        ),
        LogicalPlan::Filter(having) => {
            as_global_aggregate(&having.input, when(having.predicate.clone(), value).end()?)
        }
        LogicalPlan::Distinct(Distinct::All(input)) => as_global_aggregate(input, value),
        _ => Ok(None),
    }
}

/// Folds the constants of an expression. `now()` is not folded, because no query start time is set.
pub(super) fn folded(expr: Expr, schema: &Arc<DFSchema>) -> Result<Expr> {
    simplify(expr, &SimplifyContext::builder().with_schema(Arc::clone(schema)).build())
}

/// Returns the result of an aggregate call on empty input, by evaluating a new accumulator.
fn result_on_empty_input(call: &Expr, input: &Arc<DFSchema>) -> Result<Expr> {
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
