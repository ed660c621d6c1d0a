//! How each operator of a correlated subquery is computed for all outer rows at once.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, JoinType};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::utils::{conjunction, grouping_set_to_exprlist};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprFunctionExt, Join, Limit, LogicalPlan, Operator, Sort, Union,
    Window, WindowFrame, binary_expr, cast, lit,
};

use super::unnest::{Bindings, Scope, Unnested, substitute};
use super::unsupported;
use crate::exprs::{columns_of, conjuncts, filtered, named, project};

impl Scope<'_> {
    /// Decorrelates `plan`, a subquery or part of one, by pulling up its references to the outer
    /// query.
    #[recursive::recursive]
    pub(super) fn unnest(&self, plan: &LogicalPlan) -> Result<Unnested> {
        if !self.is_correlated(plan) && !is_sorted(plan) {
            return Ok(plan.clone().into());
        }
        let names = plan.schema().columns();
        match plan {
            LogicalPlan::Filter(filter) => {
                self.filter(self.unnest(&filter.input)?, conjuncts(filter.predicate.clone()))
            }
            LogicalPlan::Projection(projection) => {
                let values = projection.expr.iter().map(|value| value.clone().unalias()).collect();
                let (rows, values) = self.bind(self.unnest(&projection.input)?, values)?;
                self.project(rows, with_names(values, &names))
            }
            LogicalPlan::SubqueryAlias(alias) => self
                .project(self.unnest(&alias.input)?, with_names(columns_of(&alias.input), &names)),
            LogicalPlan::Sort(sort) => self.sort(sort),
            LogicalPlan::Limit(Limit { skip, fetch, input }) => {
                self.limit(self.unnest(input)?, skip.as_deref(), fetch.as_deref())
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                self.grouped(self.unnest(input)?, columns_of(input), Vec::new(), &names)
            }
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                self.global_aggregate(aggregate)
            }
            LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) => {
                if group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) {
                    return unsupported("ROLLUP, CUBE or GROUPING SETS above an outer reference");
                }
                let keys = grouping_set_to_exprlist(group_expr)?.into_iter().cloned().collect();
                self.grouped(self.unnest(input)?, keys, aggr_expr.clone(), &names)
            }
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Unnest(unnest) => {
                let rows = self.unnest(&unnest.input)?;
                // The pulled-up conditions may read a list that is about to be replaced by its
                // elements. `project` keeps a copy of the list for them.
                let rows = self.project(rows, columns_of(&unnest.input))?;
                let plan = unnest_with_options(
                    rows.plan,
                    unnest.exec_columns.clone(),
                    unnest.options.clone(),
                )?;
                Ok(Unnested { plan, ..rows })
            }
            _ => unsupported("this use of an outer reference"),
        }
    }

    fn sort(&self, Sort { expr: order, input, fetch }: &Sort) -> Result<Unnested> {
        let keys = order.iter().map(|key| key.expr.clone()).collect();
        let (mut rows, keys) = self.bind(self.unnest(input)?, keys)?;
        rows.order = order.iter().zip(keys).map(|(key, expr)| key.with_expr(expr)).collect();
        match fetch {
            Some(fetch) => self.limit(rows, None, Some(&lit(*fetch as u64))),
            None => Ok(rows),
        }
    }

    /// Applies OFFSET and LIMIT separately for each outer row, by filtering on `row_number()`.
    fn limit(&self, rows: Unnested, skip: Option<&Expr>, fetch: Option<&Expr>) -> Result<Unnested> {
        let (mut rows, keys) = self.partitioned(rows)?;
        let name = self.names.fresh();
        let number = row_number()
            .partition_by(keys)
            .order_by(rows.order.clone())
            .window_frame(WindowFrame::new(Some(true)))
            .build()?;
        let numbered = Window::try_new(vec![named(number, &name)], Arc::new(rows.plan))?;
        // A NULL LIMIT or OFFSET is treated as absent.
        let bound = |count: Option<&Expr>, absent: i64| {
            count.map_or(lit(absent), |count| {
                coalesce(vec![cast(count.clone(), DataType::Int64), lit(absent)])
            })
        };
        let place = cast(Expr::Column(name), DataType::Int64) - bound(skip, 0);
        let is_kept = place.between(lit(1_i64), bound(fetch, i64::MAX));
        rows.plan = filtered(LogicalPlan::Window(numbered), vec![is_kept])?;
        Ok(rows)
    }

    /// Aggregates separately for each outer row. An outer row that matches no rows gets no group.
    pub(super) fn grouped(
        &self,
        rows: Unnested,
        keys: Vec<Expr>,
        calls: Vec<Expr>,
        names: &[Column],
    ) -> Result<Unnested> {
        let key_count = keys.len();
        let values = keys.into_iter().chain(calls).map(|value| value.unalias_nested().data);
        let (rows, values) = self.bind(rows, values.collect())?;
        let (rows, partition) = self.partitioned(rows)?;
        let temporary: Vec<_> = values.iter().map(|_| self.names.fresh()).collect();
        let mut keys = with_names(values, &temporary);
        let calls = keys.split_off(key_count);
        keys.extend(partition.iter().cloned());
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows.plan), keys, calls)?);
        let output = with_names(temporary.into_iter().map(Expr::Column).collect(), names);
        let plan = project(plan, output.into_iter().chain(partition))?;
        Ok(Unnested { plan, conditions: rows.conditions, order: Vec::new() })
    }

    fn window(&self, Window { input, window_expr, schema }: &Window) -> Result<Unnested> {
        let calls = window_expr.iter().map(|call| call.clone().unalias_nested().data).collect();
        let (rows, mut calls) = self.bind(self.unnest(input)?, calls)?;
        let (rows, keys) = self.partitioned(rows)?;
        for call in &mut calls {
            if let Expr::WindowFunction(call) = call {
                call.params.partition_by.splice(0..0, keys.iter().cloned());
            }
        }
        let calls = with_names(calls, &schema.columns()[input.schema().fields().len()..]);
        let plan = LogicalPlan::Window(Window::try_new(calls, Arc::new(rows.plan))?);
        Ok(Unnested { plan, conditions: rows.conditions, order: Vec::new() })
    }

    fn join(&self, join: &Join) -> Result<Unnested> {
        use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi};
        if !self.parameters(join.on.iter().flat_map(|(left, right)| [left, right])).is_empty() {
            return unsupported("an outer reference as the key of a join");
        }
        let mut left = self.unnest(&join.left)?;
        let mut right = self.unnest(&join.right)?;
        let on = conjuncts(join.filter.clone());
        let joined = |left, right, on: Vec<Expr>, conditions| -> Result<Unnested> {
            let left = Arc::new(left);
            let right = Arc::new(right);
            let filter = conjunction(on);
            let plan = LogicalPlan::Join(Join { left, right, filter, ..join.clone() });
            Ok(Unnested { plan: plan.recompute_schema()?, conditions, order: Vec::new() })
        };
        match join.join_type {
            Inner => {
                left.conditions.append(&mut right.conditions);
                self.filter(joined(left.plan, right.plan, Vec::new(), left.conditions)?, on)
            }
            // The correlated conditions of the right side decide which rows match, so they become
            // part of the join condition.
            Left | LeftSemi | LeftAnti | LeftMark => {
                let (left, on) = self.bind(left, [right.conditions, on].concat())?;
                joined(left.plan, right.plan, on, left.conditions)
            }
            Full => {
                let parameters =
                    self.parameters(left.conditions.iter().chain(&right.conditions).chain(&on));
                let (left, on_left) = self.with_domain(left, &parameters)?;
                let (right, on_right) = self.with_domain(right, &parameters)?;
                let mut on = substitute(on, &on_left)?;
                let mut either = Bindings::new();
                for parameter in &parameters {
                    let both = [&on_left, &on_right].map(|side| side[parameter].clone());
                    either.insert(parameter.clone(), coalesce(both.to_vec()));
                    let [left, right] = both;
                    on.push(binary_expr(left, Operator::IsNotDistinctFrom, right));
                }
                joined(
                    left.plan,
                    right.plan,
                    on,
                    self.correlation_conditions(&parameters, &either)?,
                )
            }
            _ => {
                let (right, on) = self.bind(right, [left.conditions, on].concat())?;
                joined(left.plan, right.plan, on, right.conditions)
            }
        }
    }

    fn union(&self, Union { inputs, schema }: &Union) -> Result<Unnested> {
        let branches = inputs.iter().map(|input| self.unnest(input)).collect::<Result<Vec<_>>>()?;
        let parameters = self.parameters(branches.iter().flat_map(|branch| &branch.conditions));
        let added: Vec<_> = parameters.iter().map(|_| self.names.fresh()).collect();
        let temporary: Vec<_> = schema.fields().iter().map(|_| self.names.fresh()).collect();
        let mut plans = Vec::new();
        for (input, branch) in inputs.iter().zip(branches) {
            let (branch, bindings) = self.with_domain(branch, &parameters)?;
            let values = parameters.iter().map(|parameter| bindings[parameter].clone()).collect();
            let output = [with_names(columns_of(input), &temporary), with_names(values, &added)];
            plans.push(Arc::new(project(branch.plan, output.concat())?));
        }
        let union = LogicalPlan::Union(Union::try_new_with_loose_types(plans)?);
        let added: Vec<_> = added.into_iter().map(Expr::Column).collect();
        let output =
            with_names(temporary.into_iter().map(Expr::Column).collect(), &schema.columns());
        let plan = project(union, output.into_iter().chain(added.iter().cloned()))?;
        let bindings = parameters.iter().cloned().zip(added).collect();
        Ok(Unnested {
            plan,
            conditions: self.correlation_conditions(&parameters, &bindings)?,
            order: Vec::new(),
        })
    }
}

/// Whether `plan` outputs the rows of a sort, whose order a LIMIT above it must respect.
fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Sort(sort) => sort.fetch.is_none(),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) => {
            plan.inputs().into_iter().all(is_sorted)
        }
        _ => false,
    }
}

pub(super) fn with_names(values: Vec<Expr>, names: &[Column]) -> Vec<Expr> {
    values.into_iter().zip(names).map(|(value, name)| named(value, name)).collect()
}
