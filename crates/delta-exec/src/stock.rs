//! Plans that keep DataFusion's operators, so that they can be sent to workers.

use datafusion::common::config::ConfigOptions;

use crate::carried::carried_in_options;

/// An extension of a session's options. With `true`, the optimizer leaves DataFusion's joins,
/// aggregates, windows and sorts in a plan, since only those can be serialized and split into stages.
#[derive(Debug, Clone, Default)]
pub struct KeepsStockOperators(pub bool);

pub(crate) fn keeps_stock_operators(options: &ConfigOptions) -> bool {
    options.extensions.get::<KeepsStockOperators>().is_some_and(|keeps| keeps.0)
}

carried_in_options!(KeepsStockOperators, "stock_operators");
