//! Represents a correlated subquery as one plan for all outer rows, and pulls its outer references
//! up out of that plan.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Join, LogicalPlan, Operator, SortExpr, binary_expr,
};

use super::{Names, domain, outer_references};
use crate::exprs::{any_part, columns_of, filtered, named, project, replace_columns};
use crate::functions::keys::normalize_float_key;

/// The parameters of a subquery: the columns of the outer query that it references.
pub(super) type Parameters = BTreeSet<Column>;

/// Maps each parameter (outer column) to an expression on the subquery's columns with the same
/// value.
pub(super) type Bindings = HashMap<Column, Expr>;

/// A decorrelated subquery. Its result for one outer row is the rows of `plan` that satisfy
/// `conditions`.
pub(super) struct Unnested {
    /// Outputs the subquery's columns under their original names, plus helper columns. It has no
    /// references to the outer query.
    pub plan: LogicalPlan,
    /// The correlated predicates that were pulled up out of `plan`.
    pub conditions: Vec<Expr>,
    /// The subquery's ORDER BY keys, which a LIMIT higher in the subquery needs.
    pub order: Vec<SortExpr>,
}

impl From<LogicalPlan> for Unnested {
    fn from(plan: LogicalPlan) -> Self {
        Self { plan, conditions: Vec::new(), order: Vec::new() }
    }
}

/// The context for decorrelating a subquery: the outer query, and the source of fresh column names.
pub(super) struct Scope<'a> {
    pub outer: &'a LogicalPlan,
    pub names: &'a Names,
}

impl Scope<'_> {
    pub(super) fn is_correlated(&self, plan: &LogicalPlan) -> bool {
        outer_references(plan).iter().any(|column| self.outer.schema().has_column(column))
    }

    /// Returns the columns of the outer query that `exprs` reference.
    pub(super) fn parameters<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Parameters {
        let mut parameters = Parameters::new();
        for expr in exprs {
            any_part(expr, |part| {
                parameters.extend(self.as_parameter(part).cloned());
                false
            });
        }
        parameters
    }

    fn as_parameter<'e>(&self, expr: &'e Expr) -> Option<&'e Column> {
        match expr {
            Expr::OuterReferenceColumn(_, column) if self.outer.schema().has_column(column) => {
                Some(column)
            }
            _ => None,
        }
    }

    /// Splits a correlated equality into `(inner, operator, outer)`, where `inner` reads no outer
    /// column and `outer` reads no subquery column. Each outer row then matches one value of
    /// `inner`.
    fn as_key<'e>(&self, condition: &'e Expr) -> Option<(&'e Expr, Operator, &'e Expr)> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        if !matches!(op, Operator::Eq | Operator::IsNotDistinctFrom) || condition.is_volatile() {
            return None;
        }
        [(left, right), (right, left)]
            .into_iter()
            .find(|(inner, outer)| {
                self.parameters([inner.as_ref()]).is_empty() && !outer.any_column_refs()
            })
            .map(|(inner, outer)| (inner.as_ref(), *op, outer.as_ref()))
    }

    /// Applies the uncorrelated `conditions` to the plan, and pulls up the correlated ones.
    pub(super) fn filter(&self, mut rows: Unnested, conditions: Vec<Expr>) -> Result<Unnested> {
        let (own, correlated): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|condition| self.parameters([condition]).is_empty());
        rows.plan = filtered(rows.plan, own)?;
        rows.conditions.extend(correlated);
        Ok(rows)
    }

    /// Projects `rows` to `values`. The columns that the pulled-up conditions and sort keys read
    /// are kept too, under fresh names.
    pub(super) fn project(&self, rows: Unnested, mut values: Vec<Expr>) -> Result<Unnested> {
        let Unnested { plan, conditions, order } = rows;
        let carried = conditions.iter().chain(order.iter().map(|key| &key.expr));
        let carried: BTreeSet<_> = carried.flat_map(Expr::column_refs).collect();
        let mut renames = HashMap::new();
        for column in carried {
            let name = self.names.fresh();
            values.push(named(Expr::Column(column.clone()), &name));
            renames.insert(column.clone(), Expr::Column(name));
        }
        let rename = |expr| replace_columns(expr, &renames);
        Ok(Unnested {
            plan: project(plan, values)?,
            conditions: conditions.into_iter().map(rename).collect::<Result<_>>()?,
            order: order
                .into_iter()
                .map(|key| Ok(SortExpr { expr: rename(key.expr)?, ..key }))
                .collect::<Result<_>>()?,
        })
    }

    /// Rewrites `exprs` to read columns of `rows` in place of outer references. An outer column
    /// that a condition equates with an inner expression is replaced by it. Others come from a
    /// domain join.
    pub(super) fn bind(&self, rows: Unnested, exprs: Vec<Expr>) -> Result<(Unnested, Vec<Expr>)> {
        let mut bindings = Bindings::new();
        let mut missing = self.parameters(&exprs);
        for (inner, _, outer) in rows.conditions.iter().filter_map(|term| self.as_key(term)) {
            if let Some(parameter) = self.as_parameter(outer)
                && inner.get_type(rows.plan.schema())? == outer.get_type(self.outer.schema())?
                && missing.remove(parameter)
            {
                bindings.insert(parameter.clone(), inner.clone());
            }
        }
        let mut rows = rows;
        if !missing.is_empty() {
            let more;
            (rows, more) = self.with_domain(rows, &missing)?;
            bindings.extend(more);
        }
        Ok((rows, substitute(exprs, &bindings)?))
    }

    /// Builds the domain of `parameters`: one row for each distinct combination of their values,
    /// with conditions that match it to the outer rows that have those values.
    pub(super) fn domain(&self, parameters: &Parameters) -> Result<(Unnested, Bindings)> {
        let names: Vec<_> = parameters.iter().map(|_| self.names.fresh()).collect();
        let plan = domain::of(self.outer, parameters, &names)?;
        let bindings: Bindings =
            parameters.iter().cloned().zip(names.into_iter().map(Expr::Column)).collect();
        let conditions = self.correlation_conditions(parameters, &bindings)?;
        Ok((Unnested { plan, conditions, order: Vec::new() }, bindings))
    }

    /// Returns `binding IS NOT DISTINCT FROM outer_column` for each parameter. These conditions
    /// match a subquery row to the outer rows that it was computed for.
    pub(super) fn correlation_conditions(
        &self,
        parameters: &Parameters,
        bindings: &Bindings,
    ) -> Result<Vec<Expr>> {
        let correlate = |parameter: &Column| {
            let field = Arc::clone(self.outer.schema().qualified_field_from_column(parameter)?.1);
            let outer = Expr::OuterReferenceColumn(field, parameter.clone());
            Ok(binary_expr(bindings[parameter].clone(), Operator::IsNotDistinctFrom, outer))
        };
        parameters.iter().map(correlate).collect()
    }

    /// Joins `rows` with the domain (the distinct values) of `parameters`. The pulled-up conditions
    /// that reference no other outer column become the join condition.
    pub(super) fn with_domain(
        &self,
        rows: Unnested,
        parameters: &Parameters,
    ) -> Result<(Unnested, Bindings)> {
        let (domain, bindings) = self.domain(parameters)?;
        let (decided, mut conditions): (Vec<_>, Vec<_>) = (rows.conditions.into_iter())
            .partition(|condition| self.parameters([condition]).is_subset(parameters));
        conditions.extend(domain.conditions);
        let plan = join(rows.plan, domain.plan, JoinType::Inner, substitute(decided, &bindings)?)?;
        Ok((Unnested { plan, conditions, order: rows.order }, bindings))
    }

    /// Returns the rewritten `rows` and partition keys for them, such that each outer row matches
    /// either one whole partition or nothing. Running an operator per partition is then equivalent
    /// to running it per outer row.
    pub(super) fn partitioned(&self, mut rows: Unnested) -> Result<(Unnested, Vec<Expr>)> {
        let is_per_partition = |condition: &Expr| {
            self.as_key(condition).is_some()
                || !(condition.any_column_refs() || condition.is_volatile())
        };
        let per_row;
        (rows.conditions, per_row) = rows.conditions.into_iter().partition(is_per_partition);
        let (mut rows, per_row) = self.bind(rows, per_row)?;
        rows.plan = filtered(rows.plan, per_row)?;

        let mut values = columns_of(&rows.plan);
        let mut keys = Vec::new();
        for condition in &mut rows.conditions {
            if let Some((inner, op, outer)) = self.as_key(condition)
                && inner.any_column_refs()
            {
                let name = self.names.fresh();
                let mut key = inner.clone();
                normalize_float_key(&mut key, &inner.get_type(rows.plan.schema())?);
                values.push(named(key, &name));
                keys.push(Expr::Column(name.clone()));
                *condition = binary_expr(Expr::Column(name), op, outer.clone());
            }
        }
        rows.plan = project(rows.plan, values)?;
        Ok((rows, keys))
    }
}

/// Replaces the outer references in `exprs` with their `bindings`.
pub(super) fn substitute(exprs: Vec<Expr>, bindings: &Bindings) -> Result<Vec<Expr>> {
    let bound = |part: Expr| {
        Ok(match &part {
            Expr::OuterReferenceColumn(_, column) if let Some(value) = bindings.get(column) => {
                Transformed::yes(value.clone())
            }
            _ => Transformed::no(part),
        })
    };
    exprs.into_iter().map(|expr| expr.transform_up(bound).data()).collect()
}

pub(super) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    Join::try_new(
        Arc::new(left),
        Arc::new(right),
        Vec::new(),
        conjunction(conditions),
        kind,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )
    .map(LogicalPlan::Join)
}
