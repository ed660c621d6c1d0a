//! Computes a part of a plan once if it occurs several times, as a CTE or a view does.
//!
//! Such a part is cut out before filters are pushed down. The filters and columns that then arrive
//! at its readers say what the one run must return, or that a run for each reader is cheaper.

mod errors;
mod forms;
mod readers;
mod repeats;
mod totals;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Filter, LogicalPlan, TableScan};
use datafusion::optimizer::OptimizerConfig;

use super::corrections::prune_columns;
use crate::exprs::{can_fail, columns_of, filtered, input_schema, project, renamed};
use crate::stock::keeps_stock_operators;
use crate::subplans::SharedRows;
use errors::fallible_values;
use forms::Forms;
use repeats::Repeat;

/// Shares the repeated parts of `plan` where that pays, and applies `push_down` to the rest.
pub(super) fn rewrite(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
    push_down: impl Fn(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    // Shared rows stay on the coordinator, and would keep the operators above them from workers.
    if keeps_stock_operators(&config.options()) {
        return push_down(plan);
    }
    let (plan, repeats) = without_repeats(plan, config)?;
    if repeats.is_empty() {
        return push_down(plan);
    }
    let prepare = |plan| prune_columns(push_down(plan)?, config);
    // The main plan, and then those of `shared`. Each may read the later ones.
    let mut plans = vec![prepare(plan)?];
    let mut shared = Vec::new();
    for repeat in repeats.iter().rev() {
        let readers = readers_of(repeat, &plans)?;
        let columns: BTreeSet<_> = readers.iter().flat_map(read_columns).collect();
        let columns: Vec<_> = columns.into_iter().collect();
        let risks = |columns: &[usize]| {
            fallible_values(&prune_columns(picked(repeat.plan.clone(), columns)?, config)?)
        };
        let Some(conditions) = readers::shared_conditions(&repeat.plan, &readers, &columns, risks)?
        else {
            for plan in &mut plans {
                let put_back = replace(std::mem::take(plan), repeat, |own| own_run(repeat, &own))?;
                *plan = if put_back.transformed { prepare(put_back.data)? } else { put_back.data };
            }
            continue;
        };
        plans.push(prepare(picked(filtered(repeat.plan.clone(), conditions)?, &columns)?)?);
        shared.push((repeat, columns));
    }
    for (repeat, columns) in shared.into_iter().rev() {
        let schema = Arc::new(repeat.schema().project(&columns)?);
        let table = SharedRows::analyzed(plans.pop().unwrap_or_default(), &repeat.name, schema);
        let source = provider_as_source(Arc::new(table));
        let read = |reader: TableScan| {
            let own = read_columns(&reader).into_iter();
            Ok(LogicalPlan::TableScan(TableScan {
                source: Arc::clone(&source),
                projection: Some(own.map(|own| columns.partition_point(|c| *c < own)).collect()),
                filters: Vec::new(),
                ..reader
            }))
        };
        for plan in &mut plans {
            *plan = replace(std::mem::take(plan), repeat, read)?.data;
        }
    }
    Ok(plans.swap_remove(0))
}

fn without_repeats(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<(LogicalPlan, Vec<Arc<Repeat>>)> {
    let Some((forms, root)) = Forms::of(&plan)? else { return Ok((plan, Vec::new())) };
    let Some(merged) = totals::merged(&plan, root, &forms, config)? else {
        return repeats::cut_out(plan, root, &forms);
    };
    match Forms::of(&merged)? {
        Some((forms, root)) => repeats::cut_out(merged, root, &forms),
        None => Ok((merged, Vec::new())),
    }
}

/// Returns the scans of `repeat`, with the filters that may be tested without the rest of their
/// WHERE clause. A scan is offered no volatile condition or subquery, which may guard another.
fn readers_of(repeat: &Repeat, plans: &[LogicalPlan]) -> Result<Vec<TableScan>> {
    let mut readers = Vec::new();
    let mut guarded = HashSet::new();
    let mut limited = 0;
    for plan in plans {
        plan.apply_with_subqueries(|node| {
            match node {
                LogicalPlan::Filter(Filter { predicate, input, .. })
                    if predicate.is_volatile() || predicate.contains_scalar_subquery() =>
                {
                    guarded.insert(Arc::as_ptr(input));
                }
                LogicalPlan::TableScan(scan) if repeat.is_read_by(node) => {
                    let mut scan = scan.clone();
                    if guarded.contains(&std::ptr::from_ref(node)) {
                        let schema = input_schema(node)?;
                        scan.filters.retain(|condition| !can_fail(condition, &schema));
                    }
                    readers.push(scan);
                }
                LogicalPlan::Limit(limit) if limit.fetch.is_some() => {
                    limited += streaming_readers(repeat, &limit.input);
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    // A join stops at each reader's LIMIT, where shared rows are computed to their end.
    if limited == readers.len() && matches!(repeat.plan, LogicalPlan::Filter(_)) {
        readers.clear();
    }
    Ok(readers)
}

/// Counts the scans of `repeat` whose rows `plan` passes on as they come.
#[recursive::recursive]
fn streaming_readers(repeat: &Repeat, plan: &LogicalPlan) -> usize {
    match plan {
        LogicalPlan::Filter(_)
        | LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Union(_) => {
            plan.inputs().into_iter().map(|input| streaming_readers(repeat, input)).sum()
        }
        _ => usize::from(repeat.is_read_by(plan)),
    }
}

fn replace(
    plan: LogicalPlan,
    repeat: &Repeat,
    replacement: impl Fn(TableScan) -> Result<LogicalPlan>,
) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(|node| match (repeat.is_read_by(&node), node) {
        (true, LogicalPlan::TableScan(reader)) => replacement(reader).map(Transformed::yes),
        (_, other) => Ok(Transformed::no(other)),
    })
}

/// Returns the plan by which `reader` computes the rows itself. Its filters are still above it.
fn own_run(repeat: &Repeat, reader: &TableScan) -> Result<LogicalPlan> {
    renamed(picked(repeat.plan.clone(), &read_columns(reader))?, &reader.projected_schema)
}

fn read_columns(reader: &TableScan) -> Vec<usize> {
    let all = || (0..reader.projected_schema.fields().len()).collect();
    reader.projection.clone().unwrap_or_else(all)
}

fn picked(plan: LogicalPlan, columns: &[usize]) -> Result<LogicalPlan> {
    let all = columns_of(&plan);
    project(plan, columns.iter().map(|index| all[*index].clone()))
}
