//! Aggregate and window functions.

mod counts;
mod extremes;
mod input_order;
mod ranking;
mod sums;

use std::sync::Arc;

use datafusion::logical_expr::AggregateUDF;
pub use input_order::follow_input_order;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] =
    &[counts::FAMILY, sums::FAMILY, extremes::FAMILY, ranking::FAMILY];

/// Returns the aggregates that plans use beside DataFusion's, which a worker must register. Their
/// names start with `__`, so SQL cannot call them.
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    Vec::new()
}
