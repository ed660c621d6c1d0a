//! Drops the keys in an aggregate's ORDER BY that cannot change its result. DataFusion passes them to
//! the function as further arguments, so `count(x ORDER BY y)` would skip the rows without a `y`.

use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::change_under_name;

/// Prefixes of the functions whose result is the same in any order.
const ORDERLESS: [&str; 15] = [
    "approx_distinct",
    "approx_median",
    "avg",
    "bit_",
    "bool_",
    "corr",
    "count",
    "covar_",
    "max",
    "median",
    "min",
    "regr_",
    "stddev",
    "sum",
    "var",
];

pub(super) fn rewrite(
    mut plan: LogicalPlan,
    _: &ConfigOptions,
) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &mut plan else { return Ok(Transformed::no(plan)) };
    for function in &mut aggregate.aggr_expr {
        change_under_name(function, |function| {
            if let Expr::AggregateFunction(call) = function {
                drop_needless_keys(call);
            }
            Ok(())
        })?;
    }
    Ok(Transformed::yes(plan))
}

fn drop_needless_keys(AggregateFunction { func, params }: &mut AggregateFunction) {
    let is_built_in = || {
        let functions = datafusion::functions_aggregate::all_default_aggregate_functions();
        functions.iter().any(|own| own.name() == func.name())
    };
    let Some(first) = params.order_by.first() else { return };
    // A percentile sorts its values itself, and needs only to hear of DESC.
    if (func.name() == "percentile_cont" && first.asc)
        || (ORDERLESS.iter().any(|prefix| func.name().starts_with(prefix)) && is_built_in())
    {
        params.order_by.clear();
    }
    // The state would have a field for a repeated key, and the accumulator no value.
    for key in std::mem::take(&mut params.order_by) {
        if params.order_by.iter().all(|earlier| earlier.expr != key.expr) {
            params.order_by.push(key);
        }
    }
}
