//! Computes several aggregates without GROUP BY in one pass, if they differ only in their functions
//! and in the constants of their WHERE clauses.
//!
//! Each becomes a projection of one aggregate, whose calls have the conditions as their FILTER. That
//! aggregate then occurs several times, and is shared like any other.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Operator};
use datafusion::optimizer::OptimizerConfig;

use super::errors::fallible_values;
use super::forms::Forms;
use crate::exprs::{any_part, can_fail, columns_of, conjuncts, filtered, inline, project, renamed};
use crate::logical::simplify;
use crate::subplans::is_sorted;

/// Each row is tested by each member, so a family stays small.
const MAX_MEMBERS: usize = 32;

/// What the aggregates of one pass have in common.
#[derive(PartialEq, Eq, Hash)]
struct Family {
    /// The form of the rows below the WHERE clause.
    rows: usize,
    /// The columns of the WHERE clause. An OR of conditions on other columns could skip nothing.
    columns: BTreeSet<Column>,
    /// The conditions that must not move into a FILTER.
    fixed: Vec<Expr>,
}

/// An aggregate, with expressions on the columns of its family's rows.
struct Member {
    form: usize,
    conditions: Vec<Expr>,
    calls: Vec<Expr>,
}

/// Returns `plan`, which has the form `root`, with its aggregates merged, or `None` if none can be.
pub(super) fn merged(
    plan: &LogicalPlan,
    root: usize,
    forms: &Forms,
    config: &dyn OptimizerConfig,
) -> Result<Option<LogicalPlan>> {
    let mut families = HashMap::<_, Vec<_>>::new();
    for number in 0..forms.all.len() {
        if let Some((family, member)) = as_member(number, forms, config)? {
            families.entry(family).or_default().push(member);
        }
    }
    let mut replacements = HashMap::new();
    for (family, members) in &families {
        for members in members.chunks(MAX_MEMBERS).filter(|members| members.len() > 1) {
            let pass = Arc::new(one_pass(&forms.all[family.rows].plan, members)?);
            let mut results = columns_of(&pass).into_iter();
            for member in members {
                let own = results.by_ref().take(member.calls.len());
                replacements.insert(member.form, project(Arc::clone(&pass), own)?);
            }
        }
    }
    if replacements.is_empty() {
        return Ok(None);
    }
    let replace = |number, part: &LogicalPlan| {
        replacements.get(&number).map(|own| renamed(own.clone(), part.schema())).transpose()
    };
    forms.rewrite(plan.clone(), root, &replace).map(Some)
}

fn as_member(
    number: usize,
    forms: &Forms,
    config: &dyn OptimizerConfig,
) -> Result<Option<(Family, Member)>> {
    let form = &forms.all[number];
    let (LogicalPlan::Aggregate(aggregate), &[input]) = (&form.plan, form.parts.as_slice()) else {
        return Ok(None);
    };
    if !form.is_pure || !aggregate.group_expr.is_empty() || is_sorted(&aggregate.input) {
        return Ok(None);
    }
    let (rows, filter) = match (&forms.all[input].plan, forms.all[input].parts.as_slice()) {
        (filter @ LogicalPlan::Filter(_), &[rows]) => {
            (rows, Some(simplify::rewrite(filter.clone(), config)?))
        }
        _ => (input, None),
    };
    let target = &forms.all[rows].plan;
    let values = columns_of(target);
    let conditions = match &filter {
        Some(filter) => {
            let own = filter.expressions().into_iter().flat_map(conjuncts);
            own.map(|own| inline(own, filter.schema(), &values)).collect::<Result<_>>()?
        }
        None => Vec::new(),
    };
    let calls = aggregate.aggr_expr.iter().map(|call| call.clone().unalias_nested().data);
    let calls = calls.map(|call| inline(call, aggregate.input.schema(), &values));
    let calls = calls.collect::<Result<Vec<_>>>()?;
    if calls.is_empty() || !calls.iter().all(|call| matches!(call, Expr::AggregateFunction(_))) {
        return Ok(None);
    }
    // A condition that can fail stays behind all that may guard it. So does a value of the rows,
    // which one pass would compute for the rows of all members.
    let has_guards =
        conditions.iter().any(|own| can_fail(own, target.schema())) || fallible_values(target)? > 0;
    let family = Family {
        rows,
        columns: conditions.iter().flat_map(Expr::column_refs).cloned().collect(),
        fixed: conditions.iter().filter(|own| has_guards || may_join(own)).cloned().collect(),
    };
    Ok(Some((family, Member { form: number, conditions, calls })))
}

fn may_join(condition: &Expr) -> bool {
    any_part(condition, |part| {
        matches!(part, Expr::BinaryExpr(binary) if !matches!(binary.op, Operator::And | Operator::Or)
            && binary.left.any_column_refs()
            && binary.right.any_column_refs())
    })
}

/// Returns the aggregate of `rows` that has the calls of all `members`, in order.
fn one_pass(rows: &LogicalPlan, members: &[Member]) -> Result<LogicalPlan> {
    let is_common = |own: &&Expr| members.iter().all(|member| member.conditions.contains(own));
    let first = members.iter().take(1).flat_map(|member| &member.conditions);
    let mut conditions: Vec<_> = first.filter(is_common).cloned().collect();
    let mut alternatives = Vec::new();
    let mut calls = Vec::new();
    for member in members {
        let own = conjunction(member.conditions.iter().filter(|own| !is_common(own)).cloned());
        for mut call in member.calls.iter().cloned() {
            if let Expr::AggregateFunction(call) = &mut call {
                let written = call.params.filter.take().map(|filter| *filter);
                call.params.filter =
                    conjunction(own.clone().into_iter().chain(written)).map(Box::new);
            }
            calls.push(call.alias(format!("__total{}", calls.len())));
        }
        alternatives.push(own);
    }
    conditions.extend(alternatives.into_iter().collect::<Option<Vec<_>>>().and_then(disjunction));
    let rows = Arc::new(filtered(rows.clone(), conditions)?);
    Aggregate::try_new(rows, Vec::new(), calls).map(LogicalPlan::Aggregate)
}
