//! A subquery as one plan for all outer rows, and the steps that move its outer references up.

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
use crate::functions::keys::{Key, has_floats};

/// The outer columns that a subquery reads.
pub(super) type Parameters = BTreeSet<Column>;

/// For each parameter, an expression on the subquery's own columns that has its value.
pub(super) type Bindings = HashMap<Column, Expr>;

/// For one outer row, the subquery's rows are those of `plan` that meet the `conditions`.
pub(super) struct Unnested {
    /// Has the subquery's columns under their names, and others. It reads no parameter.
    pub plan: LogicalPlan,
    pub conditions: Vec<Expr>,
    /// The order that a limit further up counts in.
    pub order: Vec<SortExpr>,
}

impl From<LogicalPlan> for Unnested {
    fn from(plan: LogicalPlan) -> Self {
        Self { plan, conditions: Vec::new(), order: Vec::new() }
    }
}

/// The query that a subquery belongs to.
pub(super) struct Scope<'a> {
    pub outer: &'a LogicalPlan,
    pub names: &'a Names,
}

impl Scope<'_> {
    pub(super) fn is_correlated(&self, plan: &LogicalPlan) -> bool {
        outer_references(plan).iter().any(|column| self.outer.schema().has_column(column))
    }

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

    /// Splits `inner = outer`, which gives each outer row the rows of one value of `inner`.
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

    pub(super) fn filter(&self, mut rows: Unnested, conditions: Vec<Expr>) -> Result<Unnested> {
        let (own, correlated): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|condition| self.parameters([condition]).is_empty());
        rows.plan = filtered(rows.plan, own)?;
        rows.conditions.extend(correlated);
        Ok(rows)
    }

    /// Computes `values`, and passes on under new names what the conditions and the order read.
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

    /// Makes the parameters of `exprs` available as columns, and rewrites `exprs` to read those.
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

    /// All combinations of values that the parameters take, as rows that belong to those values.
    pub(super) fn domain(&self, parameters: &Parameters) -> Result<(Unnested, Bindings)> {
        let names: Vec<_> = parameters.iter().map(|_| self.names.fresh()).collect();
        let plan = domain::of(self.outer, parameters, &names)?;
        let bindings: Bindings =
            parameters.iter().cloned().zip(names.into_iter().map(Expr::Column)).collect();
        let conditions = self.belonging_to(parameters, &bindings)?;
        Ok((Unnested { plan, conditions, order: Vec::new() }, bindings))
    }

    /// The conditions that tie a row to the outer rows whose parameters it was computed for.
    pub(super) fn belonging_to(
        &self,
        parameters: &Parameters,
        bindings: &Bindings,
    ) -> Result<Vec<Expr>> {
        let tie = |parameter: &Column| {
            let field = Arc::clone(self.outer.schema().qualified_field_from_column(parameter)?.1);
            let outer = Expr::OuterReferenceColumn(field, parameter.clone());
            Ok(binary_expr(bindings[parameter].clone(), Operator::IsNotDistinctFrom, outer))
        };
        parameters.iter().map(tie).collect()
    }

    /// Pairs each row with each value of the parameters, and applies the conditions on only those.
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

    /// Returns columns such that each outer row gets all the rows of one of their values, or none.
    /// An operator that then works on each value apart does what it would do for each outer row.
    pub(super) fn partitioned(&self, mut rows: Unnested) -> Result<(Unnested, Vec<Expr>)> {
        let is_per_partition = |condition: &Expr| {
            self.as_key(condition).is_some()
                || !(condition.any_column_refs() || condition.is_volatile())
        };
        let loose;
        (rows.conditions, loose) = rows.conditions.into_iter().partition(is_per_partition);
        let (mut rows, loose) = self.bind(rows, loose)?;
        rows.plan = filtered(rows.plan, loose)?;

        let mut values = columns_of(&rows.plan);
        let mut keys = Vec::new();
        for condition in &mut rows.conditions {
            if let Some((inner, op, outer)) = self.as_key(condition)
                && inner.any_column_refs()
            {
                let name = self.names.fresh();
                let is_float = has_floats(&inner.get_type(rows.plan.schema())?);
                let key = if is_float { Key::PlainFloats.of(inner.clone()) } else { inner.clone() };
                values.push(named(key, &name));
                keys.push(Expr::Column(name.clone()));
                *condition = binary_expr(Expr::Column(name), op, outer.clone());
            }
        }
        rows.plan = project(rows.plan, values)?;
        Ok((rows, keys))
    }
}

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
