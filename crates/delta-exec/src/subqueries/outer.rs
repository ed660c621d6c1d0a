//! Joins decorrelated subqueries to the rows of their outer query.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, JoinType, internal_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::functions_aggregate::bool_and_or::bool_or;
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, ColumnarValue, Distinct, Expr, ExprSchemable, Join, LogicalPlan,
    LogicalPlanBuilder, Operator, ScalarUDF, Subquery, Volatility, binary_expr, create_udf, lit,
    not, scalar_subquery, try_cast, when,
};
use delta_error::{Error, ErrorClass};

use super::domain::NeedsSharedRows;
use super::global_aggregates::{as_global_aggregate, folded, or_else};
use super::operators::with_names;
use super::unnest::{Scope, Unnested, join, substitute};
use super::{Names, outer_references, unsupported};
use crate::exprs::{columns_of, conjuncts, inline, named, null_boolean, project, replace_columns};
use crate::subplans::{SharedRows, is_volatile};

/// The input of a plan node that has subqueries. Each subquery is joined to this input in turn.
pub(super) struct Outer<'a> {
    /// The rows before any subquery was joined to them.
    base: LogicalPlan,
    /// `base`, joined with the subqueries that have been rewritten so far.
    rows: LogicalPlan,
    names: &'a Names,
}

/// A decorrelated subquery that is ready to be joined. Its column names do not clash with the outer
/// query's.
struct JoinInput {
    plan: LogicalPlan,
    on: Vec<Expr>,
    values: Vec<Expr>,
}

impl<'a> Outer<'a> {
    pub(super) fn new(base: LogicalPlan, names: &'a Names) -> Self {
        Self { rows: base.clone(), base, names }
    }

    pub(super) fn rows(&self) -> &LogicalPlan {
        &self.rows
    }

    /// Runs `step`. If that needs to read the rows twice, and two runs of them could differ, makes
    /// them a table that is computed once, and runs `step` again.
    pub(super) fn attempt<T>(&mut self, step: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.rows.clone();
        match step(self) {
            Err(DataFusionError::External(cause)) if cause.is::<NeedsSharedRows>() => {
                *self = Self::new(SharedRows::of(before, "outer_rows")?, self.names);
                step(self)
            }
            result => result,
        }
    }

    fn scope(&self) -> Scope<'_> {
        Scope { outer: &self.base, names: self.names }
    }

    /// Applies a WHERE conjunct as a semi or anti join if possible. Returns the condition that the
    /// caller must still apply as a filter, if any.
    pub(super) fn restrict(&mut self, condition: Expr) -> Result<Option<Expr>> {
        match condition {
            Expr::Not(inner) => match *inner {
                Expr::Exists(test) => {
                    self.restrict(Expr::Exists(Exists { negated: !test.negated, ..test }))
                }
                Expr::InSubquery(test) => {
                    self.restrict(Expr::InSubquery(InSubquery { negated: !test.negated, ..test }))
                }
                other => Ok(Some(not(other))),
            },
            Expr::Exists(Exists { subquery, negated }) if has_outer_references(&subquery) => {
                let JoinInput { plan, on, .. } = self.exists_input(&subquery.subquery)?;
                self.join(plan, if negated { JoinType::LeftAnti } else { JoinType::LeftSemi }, on)?;
                Ok(None)
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                let needle = self.value(*expr)?;
                let needle = self.repeatable(needle)?;
                let (JoinInput { plan, mut on, .. }, value) = self.comparison_input(&subquery)?;
                let is_equal = needle.clone().eq(value);
                if !negated {
                    on.push(is_equal);
                    return self.join(plan, JoinType::LeftSemi, on).map(|()| None);
                }
                // NOT IN is faster with a plain equality, which can be a hash key, but the subquery
                // must then run a second time to check for NULLs. A correlated or volatile subquery
                // instead runs once, with a join condition that also matches on NULL.
                let runs_twice = !has_outer_references(&subquery) && !is_volatile(&plan)?;
                on.push(if runs_twice { is_equal } else { is_equal.is_not_false() });
                self.join(plan, JoinType::LeftAnti, on)?;
                runs_twice.then(|| self.has_null_comparison(needle, &subquery).map(not)).transpose()
            }
            other => Ok(Some(other)),
        }
    }

    /// Like [`Self::value`], for a condition whose NULL counts as FALSE. There IN needs no second
    /// run of its subquery to look for NULLs.
    #[recursive::recursive]
    pub(super) fn condition(&mut self, condition: Expr) -> Result<Expr> {
        match condition {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::And | Operator::Or),
                right,
            }) => Ok(binary_expr(self.condition(*left)?, op, self.condition(*right)?)),
            Expr::InSubquery(InSubquery { expr, subquery, negated: false }) => {
                let needle = self.value(*expr)?;
                let needle = self.repeatable(needle)?;
                self.has_match(needle, Operator::Eq, &subquery)
            }
            other => self.value(other),
        }
    }

    /// Rewrites an expression to read the results of its subqueries from [`Self::rows`].
    pub(super) fn value(&mut self, expr: Expr) -> Result<Expr> {
        let negated_if = |negated, test: Expr| if negated { not(test) } else { test };
        expr.transform_up(|part| {
            Ok(Transformed::yes(match part {
                Expr::ScalarSubquery(subquery) => self.scalar(&subquery)?,
                Expr::Exists(Exists { subquery, negated }) => {
                    negated_if(negated, self.exists(&subquery)?)
                }
                Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                    negated_if(negated, self.any(*expr, Operator::Eq, &subquery)?)
                }
                Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                    match (quantifier, op.negate()) {
                        (SetQuantifier::Any, _) => self.any(*expr, op, &subquery)?,
                        (SetQuantifier::All, Some(op)) => not(self.any(*expr, op, &subquery)?),
                        (SetQuantifier::All, None) => return unsupported(&format!("`{op} ALL`")),
                    }
                }
                other => return Ok(Transformed::no(other)),
            }))
        })
        .data()
    }

    /// Joins a lateral subquery, whose columns keep their names.
    pub(super) fn lateral(&self, body: &LogicalPlan, join: Join) -> Result<LogicalPlan> {
        let scope = self.scope();
        let keeps_left = matches!(
            join.join_type,
            JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
        );
        if !keeps_left && scope.is_correlated(body) {
            return unsupported("a lateral RIGHT or FULL join");
        }
        let rows = scope.project(scope.unnest(body)?, columns_of(body))?;
        let on = [self.on_outer_columns(rows.conditions)?, conjuncts(join.filter.clone())].concat();
        let left = Arc::new(self.rows.clone());
        LogicalPlan::Join(Join {
            left,
            right: Arc::new(rows.plan),
            filter: conjunction(on),
            ..join
        })
        .recompute_schema()
    }

    fn scalar(&mut self, subquery: &Subquery) -> Result<Expr> {
        let plan = subquery.subquery.as_ref();
        let value = only_column(plan)?;
        if !has_outer_references(subquery) {
            return uncorrelated_scalar(plan.clone(), value);
        }
        if let Some((aggregate, value)) = as_global_aggregate(plan, value.clone())? {
            return self.global_aggregate(aggregate, value);
        }
        let scope = self.scope();
        let names = [self.names.fresh(), self.names.fresh()];
        let calls = vec![first_value(value, Vec::new()), count(lit(1_i64))];
        let rows = scope.grouped(scope.unnest(plan)?, Vec::new(), calls, &names)?;
        let [first, count] = self.look_up(rows, names.map(Expr::Column))?;
        when(at_most_one().call(vec![count]), first).end()
    }

    /// Joins a correlated aggregate without GROUP BY, and rewrites `value`, an expression on the
    /// aggregate's output, to read from the join.
    fn global_aggregate(&mut self, aggregate: &Aggregate, value: Expr) -> Result<Expr> {
        let (rows, empty_results) = self.scope().matched_aggregate(aggregate)?;
        if self.scope().parameters([&value]).is_empty() {
            let absent = folded(
                inline(value.clone(), &aggregate.schema, &empty_results)?,
                &aggregate.schema,
            )?;
            let [value, marker] = self.look_up(rows, [value, lit(true)])?;
            return or_else(value, marker, absent);
        }
        let columns = aggregate.schema.columns().into_iter().map(Expr::Column);
        let JoinInput { plan, on, values } =
            self.join_input(rows, columns.chain([lit(true)]).collect())?;
        self.join(plan, JoinType::Left, on)?;
        let marker = &values[empty_results.len()];
        let results = values.iter().zip(empty_results);
        let results =
            results.map(|(result, absent)| or_else(result.clone(), marker.clone(), absent));
        let value = inline(value, &aggregate.schema, &results.collect::<Result<Vec<_>>>()?)?;
        Ok(self.on_outer_columns(vec![value])?.swap_remove(0))
    }

    fn exists(&mut self, subquery: &Subquery) -> Result<Expr> {
        if has_outer_references(subquery) {
            let JoinInput { plan, on, .. } = self.exists_input(&subquery.subquery)?;
            return self.mark(plan, on);
        }
        let first = LogicalPlanBuilder::from(Arc::clone(&subquery.subquery)).limit(0, Some(1))?;
        Ok(uncorrelated_scalar(first.build()?, lit(true))?.is_not_null())
    }

    /// Rewrites `needle op ANY (subquery)`. The result is NULL if no comparison is TRUE and at
    /// least one is NULL.
    fn any(&mut self, needle: Expr, op: Operator, subquery: &Subquery) -> Result<Expr> {
        let needle = self.repeatable(needle)?;
        let is_found = self.has_match(needle.clone(), op, subquery)?;
        when(is_found, lit(true))
            .when(self.has_null_comparison(needle, subquery)?, null_boolean())
            .otherwise(lit(false))
    }

    fn has_match(&mut self, needle: Expr, op: Operator, subquery: &Subquery) -> Result<Expr> {
        let (JoinInput { plan, mut on, .. }, value) = self.comparison_input(subquery)?;
        on.push(binary_expr(needle, op, value));
        self.mark(plan, on)
    }

    /// Builds a test for whether comparing `needle` with some row of the subquery gives NULL.
    fn has_null_comparison(&mut self, needle: Expr, subquery: &Subquery) -> Result<Expr> {
        let (JoinInput { plan, mut on, .. }, value) = self.comparison_input(subquery)?;
        if has_outer_references(subquery) {
            on.push(needle.is_null().or(value.is_null()));
            return self.mark(plan, on);
        }
        let name = self.names.fresh();
        let aggregate = Aggregate::try_new(
            Arc::new(plan),
            Vec::new(),
            vec![named(bool_or(value.is_null()), &name)],
        )?;
        // `has_null` is NULL if the subquery has no rows.
        let has_null = uncorrelated_scalar(LogicalPlan::Aggregate(aggregate), Expr::Column(name))?;
        Ok(has_null.clone().is_true().or(needle.is_null().and(has_null.is_not_null())))
    }

    /// Prepares an EXISTS subquery for joining. Operators at its top that cannot change whether it
    /// has rows are dropped.
    fn exists_input(&self, mut plan: &LogicalPlan) -> Result<JoinInput> {
        loop {
            plan = match plan {
                LogicalPlan::Projection(node) => &node.input,
                LogicalPlan::SubqueryAlias(node) => &node.input,
                LogicalPlan::Sort(node) if node.fetch.is_none() => &node.input,
                LogicalPlan::Distinct(Distinct::All(input)) => input,
                LogicalPlan::Limit(node) if node.skip.is_none() && has_positive_fetch(plan)? => {
                    &node.input
                }
                _ => return self.join_input(self.scope().unnest(plan)?, Vec::new()),
            };
        }
    }

    /// Prepares an IN or ANY subquery for joining, and also returns the column to compare with.
    fn comparison_input(&self, subquery: &Subquery) -> Result<(JoinInput, Expr)> {
        let value = only_column(&subquery.subquery)?;
        let mut join_input =
            self.join_input(self.scope().unnest(&subquery.subquery)?, vec![value])?;
        let value = join_input.values.swap_remove(0);
        Ok((join_input, value))
    }

    fn join_input(&self, mut rows: Unnested, values: Vec<Expr>) -> Result<JoinInput> {
        let names: Vec<_> = values.iter().map(|_| self.names.fresh()).collect();
        rows.order.clear();
        let Unnested { plan, conditions, .. } =
            self.scope().project(rows, with_names(values, &names))?;
        let values = names.into_iter().map(Expr::Column).collect();
        Ok(JoinInput { plan, on: self.on_outer_columns(conditions)?, values })
    }

    /// Turns references to the outer query into ordinary column references, for use in or above a
    /// join.
    fn on_outer_columns(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let parameters = self.scope().parameters(&exprs).into_iter();
        substitute(
            exprs,
            &parameters.map(|column| (column.clone(), Expr::Column(column))).collect(),
        )
    }

    fn join(&mut self, right: LogicalPlan, kind: JoinType, on: Vec<Expr>) -> Result<()> {
        self.rows = join(std::mem::take(&mut self.rows), right, kind, on)?;
        Ok(())
    }

    /// Left-joins `rows`, of which at most one matches each outer row. Returns the columns that
    /// hold `values` after the join.
    fn look_up(&mut self, rows: Unnested, values: [Expr; 2]) -> Result<[Expr; 2]> {
        let JoinInput { plan, on, values } = self.join_input(rows, values.into())?;
        self.join(plan, JoinType::Left, on)?;
        values.try_into().or_else(|_| internal_err!("a subquery has lost a value"))
    }

    /// Adds a mark join with `right`, and returns the column that tells whether a row has a match.
    fn mark(&mut self, right: LogicalPlan, on: Vec<Expr>) -> Result<Expr> {
        // A mark join names its result `mark`, so temporarily rename existing columns of that name.
        let mut names = self.rows.schema().columns();
        let taken = names.iter().filter(|column| column.name == "mark");
        let renames: HashMap<_, _> =
            taken.map(|column| (column.clone(), self.names.fresh())).collect();
        if !renames.is_empty() {
            let columns = names.iter().map(|column| {
                named(Expr::Column(column.clone()), renames.get(column).unwrap_or(column))
            });
            self.rows = project(std::mem::take(&mut self.rows), columns)?;
        }
        let renames =
            renames.into_iter().map(|(column, name)| (column, Expr::Column(name))).collect();
        let on =
            on.into_iter().map(|term| replace_columns(term, &renames)).collect::<Result<_>>()?;
        // Column pruning panics on a mark join whose right side has no columns.
        let right = if right.schema().fields().is_empty() {
            project(right, [named(lit(true), &self.names.fresh())])?
        } else {
            right
        };
        self.join(right, JoinType::LeftMark, on)?;
        let mark = self.names.fresh();
        names.push(mark.clone());
        let columns = with_names(columns_of(&self.rows), &names);
        self.rows = project(std::mem::take(&mut self.rows), columns)?;
        Ok(Expr::Column(mark))
    }

    /// Returns an expression for `value` that is safe to use several times. A volatile value is
    /// first projected to a column.
    fn repeatable(&mut self, value: Expr) -> Result<Expr> {
        if !value.is_volatile() {
            return Ok(value);
        }
        let name = self.names.fresh();
        let columns = columns_of(&self.rows).into_iter().chain([named(value, &name)]);
        self.rows = project(std::mem::take(&mut self.rows), columns)?;
        Ok(Expr::Column(name))
    }
}

fn has_outer_references(subquery: &Subquery) -> bool {
    !outer_references(&subquery.subquery).is_empty()
}

/// Whether a Limit node without an OFFSET has a constant row count above zero.
fn has_positive_fetch(limit: &LogicalPlan) -> Result<bool> {
    let [count] = limit.expressions().try_into().unwrap_or_else(|_| [lit(0_i64)]);
    let count = folded(count, limit.schema())?;
    Ok(count.as_literal().is_some_and(|count| *count > 0_i64.into()))
}

fn only_column(plan: &LogicalPlan) -> Result<Expr> {
    match plan.schema().columns().as_slice() {
        [column] => Ok(Expr::Column(column.clone())),
        all => Err(Error::new(
            ErrorClass::InvalidSubqueryExpression,
            format!("this subquery must have one column, and has {}", all.len()),
        )
        .into()),
    }
}

/// Builds an uncorrelated scalar subquery for `value`, which DataFusion runs once. The TRY_CAST
/// makes the result nullable: DataFusion would otherwise copy the column's nullability, though a
/// subquery without rows gives NULL.
fn uncorrelated_scalar(plan: LogicalPlan, value: Expr) -> Result<Expr> {
    let data_type = value.get_type(plan.schema())?;
    let value = named(try_cast(value, data_type), &Column::new_unqualified("subquery"));
    Ok(scalar_subquery(Arc::new(project(plan, [value])?)))
}

/// Returns the function that checks the row count of a scalar subquery. The function fails for a
/// count above one, and otherwise returns TRUE.
pub(crate) fn at_most_one() -> Arc<ScalarUDF> {
    static FUNCTION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
        let check = Arc::new(check_counts);
        let counts = vec![DataType::Int64];
        let result = DataType::Boolean;
        Arc::new(create_udf("__at_most_one", counts, result, Volatility::Immutable, check))
    });
    Arc::clone(&FUNCTION)
}

fn check_counts(counts: &[ColumnarValue]) -> Result<ColumnarValue> {
    let counts = ColumnarValue::values_to_arrays(counts)?;
    let mut counts = counts.iter().flat_map(|counts| counts.as_primitive::<Int64Type>());
    if counts.any(|count| count > Some(1)) {
        return Err(Error::new(
            ErrorClass::ScalarSubqueryTooManyRows,
            "a subquery that stands for one value has more than one row. Narrow it, or use an \
             aggregate such as max",
        )
        .into());
    }
    Ok(ColumnarValue::Scalar(true.into()))
}
