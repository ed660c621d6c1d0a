//! Finds the parts of a plan that are equal but for the names of their columns.

use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinType, NullEquality, internal_datafusion_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, lit};

use crate::exprs::input_schema;

/// The different forms of a plan's parts. A form comes after those of its parts.
#[derive(Default)]
pub(super) struct Forms {
    pub all: Vec<Form>,
    known: HashMap<Key, usize>,
}

pub(super) struct Form {
    /// The first part that has this form.
    pub plan: LogicalPlan,
    /// The forms of its subqueries, and then those of its inputs.
    pub parts: Vec<usize>,
    /// Whether it is free of random functions and outer references, so that it can run on its own
    /// and stand in for another run.
    pub is_pure: bool,
    /// The name of the CTE or view in which it was found.
    pub name: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    kind: Discriminant<LogicalPlan>,
    details: Details,
    exprs: Vec<Expr>,
    types: Vec<DataType>,
    parts: Vec<usize>,
}

/// What defines an operator, beside its expressions and inputs.
#[derive(PartialEq, Eq, Hash)]
enum Details {
    None,
    Table(usize, Option<Vec<usize>>, Option<usize>),
    Join(JoinType, NullEquality, bool, usize),
    Sort(Vec<(bool, bool)>, Option<usize>),
    Limit(bool),
    Empty(bool),
    Unnest(String),
}

impl Forms {
    /// Returns the forms in `plan` and the number of its own, unless nothing in it can be shared.
    pub(super) fn of(plan: &LogicalPlan) -> Result<Option<(Self, usize)>> {
        if !may_have_repeats(plan)? {
            return Ok(None);
        }
        let mut forms = Self::default();
        let root = forms.add(plan, None)?;
        Ok(Some((forms, root)))
    }

    /// Replaces the largest parts of `plan`, which has the form `number`, for which `replace`
    /// returns a plan. It is given each part's form, and the part.
    #[recursive::recursive]
    pub(super) fn rewrite(
        &self,
        plan: LogicalPlan,
        number: usize,
        replace: &dyn Fn(usize, &LogicalPlan) -> Result<Option<LogicalPlan>>,
    ) -> Result<LogicalPlan> {
        let rewrite = |part, number| self.rewrite(part, number, replace).map(Transformed::yes);
        if let LogicalPlan::SubqueryAlias(_) = plan {
            return plan.map_children(|input| rewrite(input, number)).data();
        }
        if let Some(replacement) = replace(number, &plan)? {
            return Ok(replacement);
        }
        let mut numbers = self.all[number].parts.iter();
        let mut next = |part| {
            rewrite(
                part,
                *numbers.next().ok_or_else(|| internal_datafusion_err!("a part has no form"))?,
            )
        };
        plan.map_subqueries(&mut next)?.data.map_children(&mut next).data()
    }

    /// Adds the forms of `plan` and its parts, and returns the number of the first.
    #[recursive::recursive]
    fn add(&mut self, plan: &LogicalPlan, name: Option<&str>) -> Result<usize> {
        if let LogicalPlan::SubqueryAlias(alias) = plan {
            return self.add(&alias.input, alias.alias.table().split('#').next());
        }
        let mut parts = Vec::new();
        let mut add = |part: &LogicalPlan| {
            parts.push(self.add(part, name)?);
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_subqueries(&mut add)?;
        plan.apply_children(&mut add)?;
        let schema = input_schema(plan)?;
        let mut is_pure = parts.iter().all(|part| self.all[*part].is_pure);
        let exprs = plan.expressions().into_iter();
        let exprs = exprs.map(|expr| nameless(expr, &schema, &mut is_pure));
        let exprs = exprs.collect::<Result<_>>()?;
        if let Some(details) = details(plan).filter(|_| is_pure) {
            let types = plan.schema().fields().iter().map(|own| own.data_type().clone()).collect();
            let key = Key { kind: discriminant(plan), details, exprs, types, parts: parts.clone() };
            let number = *self.known.entry(key).or_insert(self.all.len());
            if number < self.all.len() {
                return Ok(number);
            }
        }
        self.all.push(Form { plan: plan.clone(), parts, is_pure, name: name.map(str::to_owned) });
        Ok(self.all.len() - 1)
    }
}

/// Whether some table is scanned twice. DataFusion's recursive queries run a part again and again
/// on other rows, so nothing is shared in a plan that has one.
fn may_have_repeats(plan: &LogicalPlan) -> Result<bool> {
    let mut tables = HashSet::new();
    let mut is_repeated = false;
    let walk = plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::TableScan(scan) => is_repeated |= !tables.insert(table_address(scan)),
            LogicalPlan::RecursiveQuery(_) => return Ok(TreeNodeRecursion::Stop),
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(is_repeated && walk != TreeNodeRecursion::Stop)
}

/// Returns `None` for an operator that is never taken to equal another.
fn details(plan: &LogicalPlan) -> Option<Details> {
    Some(match plan {
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Values(_)
        | LogicalPlan::Subquery(_) => Details::None,
        LogicalPlan::TableScan(scan) => {
            Details::Table(table_address(scan), scan.projection.clone(), scan.fetch)
        }
        LogicalPlan::Join(join) => {
            Details::Join(join.join_type, join.null_equality, join.null_aware, join.on.len())
        }
        LogicalPlan::Sort(sort) => Details::Sort(
            sort.expr.iter().map(|key| (key.asc, key.nulls_first)).collect(),
            sort.fetch,
        ),
        LogicalPlan::Limit(limit) => Details::Limit(limit.skip.is_some()),
        LogicalPlan::EmptyRelation(empty) => Details::Empty(empty.produce_one_row),
        LogicalPlan::Unnest(unnest) => Details::Unnest(format!(
            "{:?}",
            (&unnest.list_type_columns, &unnest.struct_type_columns, &unnest.options)
        )),
        _ => return None,
    })
}

/// Identifies the table of a scan. Its name does not, as it may stand for several versions.
fn table_address(scan: &TableScan) -> usize {
    match source_as_provider(&scan.source) {
        Ok(table) => Arc::as_ptr(&table).addr(),
        Err(_) => Arc::as_ptr(&scan.source).addr(),
    }
}

/// Drops the aliases of `expr`, and names its columns by their positions in `schema`. Clears
/// `is_pure` if it has a part that forbids sharing.
fn nameless(expr: Expr, schema: &DFSchema, is_pure: &mut bool) -> Result<Expr> {
    expr.transform_up(|part| {
        Ok(Transformed::yes(match part {
            Expr::Alias(alias) => *alias.expr,
            Expr::Column(column) if let Some(index) = schema.maybe_index_of_column(&column) => {
                Expr::Column(Column::new_unqualified(index.to_string()))
            }
            // The subquery's form is among the parts of its operator.
            Expr::ScalarSubquery(_) => Expr::Column(Column::new_unqualified("subquery")),
            // Timestamps compare as equal whatever their time zones are.
            Expr::Literal(ref value, _) if value.data_type().is_temporal() => {
                lit(value.data_type().to_string()).eq(part)
            }
            Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Placeholder(_) => {
                *is_pure = false;
                part
            }
            _ => {
                *is_pure &= !part.is_volatile_node();
                part
            }
        }))
    })
    .data()
}
