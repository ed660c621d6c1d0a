//! Sorts rows, and puts that sort in the place of DataFusion's.

pub(super) mod codes;
mod digits;
mod exec;
pub(super) mod external;
pub(super) mod kernel;
mod merge;
mod radix;
mod top_k;

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::Schema;
use arrow::row::RowConverter;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use exec::ExternalSortExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Replaces each sort, together with the merge of its partitions.
pub(crate) fn replace_sorts(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let replace = |node: Plan| match external_sort(&node)? {
        Some(sort) => Ok(Transformed::yes(Arc::new(sort) as Plan)),
        None => Ok(Transformed::no(node)),
    };
    plan.transform_down(replace).data()
}

fn external_sort(node: &Plan) -> Result<Option<ExternalSortExec>> {
    let merge = node.downcast_ref::<SortPreservingMergeExec>();
    let Some(sort) = merge.map_or(node, |merge| merge.input()).downcast_ref::<SortExec>() else {
        return Ok(None);
    };
    let fetch = node.fetch();
    let merges_alike = merge.is_none_or(|merge| {
        merge.expr() == sort.expr()
            && sort.fetch().is_none_or(|each| fetch.is_some_and(|all| all <= each))
    });
    if !merges_alike
        || sort.input().boundedness().is_unbounded()
        || !can_sort_by(sort.expr(), &node.schema())?
    {
        return Ok(None);
    }
    let input = match sort.input().downcast_ref::<CoalescePartitionsExec>() {
        Some(coalesce) if coalesce.fetch().is_none() => coalesce.input(),
        _ => sort.input(),
    };
    let filter = sort.dynamic_expressions_produced().pop();
    Ok(Some(ExternalSortExec {
        input: Arc::clone(input),
        keys: sort.expr().clone(),
        fetch,
        filter: filter.and_then(|filter| (filter as Arc<dyn Any + Send + Sync>).downcast().ok()),
        properties: Arc::clone(node.properties()),
        metrics: ExecutionPlanMetricsSet::new(),
    }))
}

/// Whether the keys have an order, and the same value each time that they are computed.
pub(super) fn can_sort_by(keys: &[PhysicalSortExpr], schema: &Schema) -> Result<bool> {
    Ok(keys.len() < usize::from(u16::MAX)
        && !keys.iter().any(|key| is_volatile(&key.expr))
        && RowConverter::supports_fields(&merge::sort_fields(keys, schema)?))
}
