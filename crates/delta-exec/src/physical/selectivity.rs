//! Estimates the selectivity of filters that statistics cannot evaluate. The estimate decides the
//! build side of joins.
//!
//! DataFusion uses one default selectivity, however many conditions a filter has.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::utils::split_conjunction;
use datafusion::physical_plan::filter::FilterExec;

use super::Plan;

/// Halves a filter's default selectivity for each conjunct after the first. Multiplying the
/// selectivities would underestimate, because conditions are seldom independent.
pub(super) fn count_conditions(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let guess = |node: Plan| {
        let Some(filter) = node.downcast_ref::<FilterExec>() else {
            return Ok(Transformed::no(node));
        };
        let further = split_conjunction(filter.predicate()).into_iter().skip(1);
        let percent = further.fold(filter.default_selectivity(), |percent, _| percent.div_ceil(2));
        Ok(Transformed::yes(Arc::new(filter.clone().with_default_selectivity(percent)?) as Plan))
    };
    plan.transform_up(guess).data()
}
