//! Drops the keys in an aggregate's ORDER BY that cannot change its result. DataFusion passes the
//! keys as extra arguments, so `count(x ORDER BY y)` would skip the rows where `y` is NULL.

use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::change_keeping_name;

/// Name prefixes of the aggregate functions whose result does not depend on the input order.
const ORDER_INSENSITIVE: [&str; 15] = [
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
        change_keeping_name(function, |function| {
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
    // `percentile_cont` sorts its values itself, and needs the ORDER BY only if it is descending.
    if (func.name() == "percentile_cont" && first.asc)
        || (ORDER_INSENSITIVE.iter().any(|prefix| func.name().starts_with(prefix)) && is_built_in())
    {
        params.order_by.clear();
    }
    // Drop duplicate keys: each would get a state field for which the accumulator has no value.
    for key in std::mem::take(&mut params.order_by) {
        if params.order_by.iter().all(|earlier| earlier.expr != key.expr) {
            params.order_by.push(key);
        }
    }
}
