//! Guesses how many rows pass a filter that statistics cannot judge, which decides the sides of joins.
//!
//! DataFusion guesses one share however many conditions there are.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::utils::split_conjunction;
use datafusion::physical_plan::filter::FilterExec;

use super::Plan;

/// Each further condition halves the share. Conditions are seldom independent, so it is no less.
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
