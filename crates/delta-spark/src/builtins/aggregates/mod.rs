//! Aggregate and window functions.

mod bitmaps;
mod cardinality;
mod checked_sum;
mod counts;
mod doubles;
mod estimator_bias;
mod fold;
mod frames;
mod histogram;
mod input_order;
mod java;
mod lists;
mod logic;
mod mode;
mod moments;
mod offsets;
mod percentiles;
mod picks;
mod quantile_summary;
mod ranking;
mod regression;
mod rows;
mod sketches;
mod sum_and_count;
mod sums;
mod wide_sum;

use std::sync::Arc;

use datafusion::logical_expr::AggregateUDF;
pub use input_order::follow_input_order;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[
    counts::FAMILY,
    sums::FAMILY,
    picks::FAMILY,
    lists::FAMILY,
    logic::FAMILY,
    moments::FAMILY,
    regression::FAMILY,
    percentiles::FAMILY,
    mode::FAMILY,
    quantile_summary::FAMILY,
    histogram::FAMILY,
    cardinality::FAMILY,
    ranking::FAMILY,
    offsets::FAMILY,
    bitmaps::AGGREGATES,
    bitmaps::SCALARS,
    sketches::top_k::AGGREGATES,
    sketches::top_k::SCALARS,
    sketches::count_min::FAMILY,
    sketches::hll::AGGREGATES,
    sketches::hll::SCALARS,
    sketches::theta::AGGREGATES,
    sketches::theta::SCALARS,
    sketches::kll::AGGREGATES,
    sketches::kll::SCALARS,
];

/// Returns the aggregates that plans use beside DataFusion's, which a worker must register. Their
/// names start with `__`, so SQL cannot call them, but for one that replaces DataFusion's `sum`.
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    let aggregators = [
        sum_and_count::AGGREGATORS,
        wide_sum::AGGREGATORS,
        picks::AGGREGATORS,
        lists::AGGREGATORS,
        moments::AGGREGATORS,
        regression::AGGREGATORS,
        percentiles::AGGREGATORS,
        mode::AGGREGATORS,
        quantile_summary::AGGREGATORS,
        histogram::AGGREGATORS,
        cardinality::AGGREGATORS,
        bitmaps::AGGREGATORS,
        sketches::top_k::AGGREGATORS,
        sketches::count_min::AGGREGATORS,
        sketches::hll::AGGREGATORS,
        sketches::theta::AGGREGATORS,
        sketches::kll::AGGREGATORS,
    ];
    let own = aggregators.into_iter().flatten().map(|aggregator| aggregator.function());
    own.chain(frames::functions())
        .chain([checked_sum::function()])
        .chain(super::formats::aggregates())
        .collect()
}
