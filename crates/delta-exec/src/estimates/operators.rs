//! Estimates the output of each operator but a join from its inputs.

use datafusion::functions_table::generate_series::GenericSeriesState;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;

use super::conditions::filtered;
use super::{Estimate, Range, Source, Values, combinations, row_width};

/// The assumed size of a source without statistics.
const UNKNOWN_ROWS: f64 = 1e6;
/// The assumed length of an array.
const ELEMENTS: f64 = 4.0;

/// Returns the estimate of `node`, given those of its `inputs`.
pub(crate) fn of_operator(node: &dyn ExecutionPlan, mut inputs: Vec<Estimate>) -> Estimate {
    let width = node.schema().fields().len();
    let mut estimate = if inputs.is_empty() {
        of_source(node)
    } else if node.is::<UnionExec>() {
        of_union(&inputs, width)
    } else {
        of_unary(node, inputs.swap_remove(0))
    };
    estimate.columns.resize(width, Values::unknown(Source::new(estimate.rows)));
    match node.fetch().map(|limit| limit as f64) {
        Some(limit) if limit < estimate.rows => {
            Estimate { is_guess: false, ..estimate.with_rows(limit) }
        }
        _ => estimate,
    }
}

/// An operator that is not named here is taken to pass its input on, and perhaps to add columns.
fn of_unary(node: &dyn ExecutionPlan, input: Estimate) -> Estimate {
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        let columns = projection.expr().iter().map(|column| input.values_of(&column.expr));
        Estimate { columns: columns.collect(), ..input }
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        let mut rows = filtered(input, filter.predicate());
        if let Some(picked) = filter.projection() {
            rows.columns = picked.iter().map(|index| rows.columns[*index]).collect();
        }
        rows
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>()
        && aggregate.mode().input_mode() == AggregateInputMode::Raw
    {
        of_aggregate(aggregate, &input)
    } else if node.is::<UnnestExec>() {
        Estimate::unknown(input.rows * ELEMENTS, 0, input.is_guess)
    } else {
        input
    }
}

fn of_source(node: &dyn ExecutionPlan) -> Estimate {
    if let Some(range) = node.downcast_ref().and_then(range_of_series) {
        let source = Source::new(range.count());
        let values = Values { range: Some(range), is_key: true, ..Values::unknown(source) };
        return Estimate { rows: source.rows, columns: vec![values], is_guess: false };
    }
    let Ok(statistics) = StatisticsContext::new().compute(node, &StatisticsArgs::new()) else {
        return Estimate::unknown(UNKNOWN_ROWS, 0, true);
    };
    let Some(&rows) = statistics.num_rows.get_value() else {
        let bytes = statistics.total_byte_size.get_value();
        let rows = bytes.map(|bytes| *bytes as f64 / row_width(&node.schema()).max(1.0));
        return Estimate::unknown(rows.unwrap_or(UNKNOWN_ROWS), 0, rows.is_none());
    };
    let mut estimate = Estimate::unknown(rows as f64, statistics.column_statistics.len(), false);
    for (values, known) in estimate.columns.iter_mut().zip(&statistics.column_statistics) {
        let bounds = known.min_value.get_value().zip(known.max_value.get_value());
        values.range = bounds.and_then(|(min, max)| Range::between(min, max));
        let count = values.range.map_or(f64::INFINITY, Range::count);
        values.is_key = count == estimate.rows;
        values.domain = count.min(estimate.rows);
        values.distinct = values.domain;
    }
    estimate
}

/// Returns the values of `range` or `generate_series`, which report no statistics.
fn range_of_series(series: &LazyMemoryExec) -> Option<Range> {
    let generator = series.generators().first()?.read();
    let series = generator.as_any().downcast_ref::<GenericSeriesState<i64>>()?;
    let [start, end, step] = [series.start(), series.end(), series.step()].map(|n| *n as f64);
    Some(Range { min: start.min(end), max: start.max(end), step: step.abs().max(1.0) })
}

fn of_union(inputs: &[Estimate], width: usize) -> Estimate {
    let rows: f64 = inputs.iter().map(|input| input.rows).sum();
    let source_rows = |input: &Estimate| {
        input.columns.iter().map(|column| column.source.rows).fold(input.rows, f64::max)
    };
    let source = Source { remaining: rows, ..Source::new(inputs.iter().map(source_rows).sum()) };
    // The branches of a union mostly hold the same keys.
    let both = |left: Values, right: Values| Values {
        distinct: left.distinct.max(right.distinct),
        domain: left.domain.max(right.domain),
        range: left.range.zip(right.range).map(|(left, right)| Range {
            min: left.min.min(right.min),
            max: left.max.max(right.max),
            step: left.step.min(right.step),
        }),
        is_key: false,
        source,
    };
    let column = |index| inputs.iter().map(|input| input.columns[index]).reduce(both);
    let is_guess = inputs.iter().any(|input| input.is_guess);
    Estimate { rows, columns: (0..width).filter_map(column).collect(), is_guess }
}

fn of_aggregate(aggregate: &AggregateExec, input: &Estimate) -> Estimate {
    let grouping = aggregate.group_expr();
    let keys: Vec<_> = grouping.expr().iter().map(|(key, _)| input.values_of(key)).collect();
    let of_set = |is_left_out: &Vec<bool>| {
        let kept = keys.iter().zip(is_left_out).filter(|(_, is_left_out)| !**is_left_out);
        combinations(kept.map(|(key, _)| key)).min(input.rows)
    };
    let rows = grouping.groups().iter().map(of_set).sum::<f64>().max(1.0);
    let source = Source::new(rows);
    let is_key = keys.len() == 1;
    let columns = keys.iter().map(|key| Values { is_key, source, ..*key }).collect();
    Estimate { rows, columns, is_guess: input.is_guess && !keys.is_empty() }
}
