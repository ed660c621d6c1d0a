//! Decides which rows of a repeated part its readers need.

use std::collections::BTreeSet;

use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use super::read_columns;
use crate::exprs::{can_fail, columns_of, inline, input_schema};
use crate::logical::filters::pushable_columns;

/// Returns conditions on `plan` that keep the rows of all `readers`. Returns `None` if the readers
/// are better off with a run each, or if one run could raise an error that none of theirs would.
/// `risks` counts the values that can fail on the way to some of the run's `columns`.
pub(super) fn shared_conditions(
    plan: &LogicalPlan,
    readers: &[TableScan],
    columns: &[usize],
    risks: impl Fn(&[usize]) -> Result<usize>,
) -> Result<Option<Vec<Expr>>> {
    let lists = readers.iter().map(|reader| conditions_of(reader, plan));
    let mut lists = lists.collect::<Result<Vec<_>>>()?;
    if lists.len() < 2 {
        return Ok(None);
    }
    let are_equal = |lists: &[Vec<Expr>]| lists.windows(2).all(|pair| pair[0] == pair[1]);
    if !are_equal(&lists) {
        lists.iter_mut().for_each(|list| keep_early_conditions(list, plan));
    }
    if are_equal(&lists) {
        return Ok(lists.pop());
    }
    let all_risks = risks(columns)?;
    let mut is_exposed = false;
    for (reader, list) in readers.iter().zip(&lists) {
        let takes_all_risks = all_risks == 0 || risks(&read_columns(reader))? == all_risks;
        // One reader needs all rows anyway.
        if takes_all_risks && list.is_empty() {
            return Ok(Some(Vec::new()));
        }
        is_exposed |= !takes_all_risks;
    }
    if is_exposed {
        return Ok(None);
    }
    let written: usize = lists.iter().map(Vec::len).sum();
    let lists: Vec<_> = lists.into_iter().map(|list| unguarded(list, plan.schema())).collect();
    let either = |columns: &[&Column]| {
        let own = |list: &Vec<Expr>| conjunction(on_one_of(columns, list).cloned());
        disjunction(lists.iter().map(own).collect::<Option<Vec<_>>>()?)
    };
    // The columns may come from different tables, so each gets a condition of its own.
    let columns: BTreeSet<_> = lists.iter().flatten().flat_map(Expr::column_refs).collect();
    let restricted = columns.into_iter().filter_map(|own| Some((own, either(&[own])?)));
    let (columns, mut conditions): (Vec<_>, Vec<_>) = restricted.unzip();
    if columns.len() > 1 {
        conditions.extend(either(&columns));
    }
    // Without a condition, the run keeps rows that no reader wants.
    let kept: usize = lists.iter().map(|list| on_one_of(&columns, list).count()).sum();
    let is_safe = all_risks == 0 || kept == written;
    Ok(Some(conditions).filter(|conditions| is_safe && !conditions.is_empty()))
}

/// Returns the conditions that read just one column, which is among `columns`.
fn on_one_of<'a>(columns: &[&Column], conditions: &'a [Expr]) -> impl Iterator<Item = &'a Expr> {
    conditions.iter().filter(|condition| {
        let read = condition.column_refs();
        read.len() == 1 && read.iter().all(|column| columns.contains(column))
    })
}

/// Returns the conditions of `reader`, on the columns of `plan`.
fn conditions_of(reader: &TableScan, plan: &LogicalPlan) -> Result<Vec<Expr>> {
    let schema = input_schema(&LogicalPlan::TableScan(reader.clone()))?;
    let columns = columns_of(plan);
    reader.filters.iter().map(|condition| inline(condition.clone(), &schema, &columns)).collect()
}

/// Keeps the conditions that can move into `plan`, and so would save work in a run of their own.
fn keep_early_conditions(conditions: &mut Vec<Expr>, plan: &LogicalPlan) {
    if matches!(plan, LogicalPlan::Filter(_)) {
        return;
    }
    let is_pushable = pushable_columns(plan).unwrap_or_default();
    let passes = |column: &Column| {
        let index = plan.schema().maybe_index_of_column(column);
        index.is_some_and(|index| is_pushable.get(index) == Some(&true))
    };
    conditions.retain(|condition| condition.column_refs().into_iter().all(passes));
}

/// Drops the conditions that can fail and that an earlier one may guard.
fn unguarded(conditions: Vec<Expr>, schema: &DFSchema) -> Vec<Expr> {
    let conditions = conditions.into_iter().enumerate();
    let kept = conditions.filter(|(index, own)| *index == 0 || !can_fail(own, schema));
    kept.map(|(_, condition)| condition).collect()
}
