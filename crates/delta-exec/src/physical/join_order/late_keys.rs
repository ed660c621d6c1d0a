//! Computes the keys of an aggregate after a first grouping, if they come from few distinct values.
//!
//! In `GROUP BY date_format(day, 'yyyy-MM')`, the rows are first grouped by `day`. A text is then
//! written and looked up once for each day, and not once for each row.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::graph::columns_in;
use super::split_aggregate::{Split, can_move, column, is_exact_key};
use crate::estimates::Estimate;
use crate::physical::Plan;

/// The first grouping must leave at most one in so many rows, and its table must stay in the cache.
const MIN_REDUCTION: f64 = 16.0;
const MAX_GROUPS: f64 = 65_536.0;

/// Returns `aggregate` with a first grouping, if that pays. `estimate` estimates a plan.
pub(super) fn with_late_keys(
    aggregate: &AggregateExec,
    estimate: impl Fn(&Plan) -> Result<Estimate>,
) -> Result<Option<Plan>> {
    let Some(projection) = aggregate.input().downcast_ref::<ProjectionExec>() else {
        return Ok(None);
    };
    let Some(mut split) = Split::of(aggregate).filter(Split::has_plain_calls) else {
        return Ok(None);
    };
    for key in &mut split.keys {
        let Some(own) = key.downcast_ref::<Column>() else { return Ok(None) };
        *key = Arc::clone(&projection.expr()[own.index()].expr);
    }
    let input = projection.input();
    let sources: BTreeSet<_> = split.keys.iter().flat_map(columns_in).collect();
    let is_computed =
        |key: &PhysicalExprRef| columns_in(key).next().is_some() && !key.is::<Column>();
    if !split.keys.iter().any(is_computed)
        || !split.keys.iter().all(can_move)
        || !sources.iter().all(|source| is_exact_key(input, *source))
    {
        return Ok(None);
    }
    let rows = estimate(input)?;
    let groups = rows.combinations(sources.iter().copied());
    if rows.is_guess || groups > MAX_GROUPS.min(rows.rows / MIN_REDUCTION) {
        return Ok(None);
    }

    // The values of the calls keep their positions, and the sources of the keys follow.
    let used: BTreeSet<_> = split.call_exprs().flat_map(columns_in).collect();
    let values = projection.expr().iter().enumerate().map(|(index, own)| {
        let is_used = used.contains(&index);
        (if is_used { Arc::clone(&own.expr) } else { lit(ScalarValue::Null) }, own.alias.clone())
    });
    let keys =
        sources.iter().map(|own| (Arc::new(column(input, *own)) as _, format!("__key{own}")));
    let rows = Arc::new(ProjectionExec::try_new(values.chain(keys), Arc::clone(input))?);
    let positions: Vec<_> = (projection.expr().len()..).take(sources.len()).collect();
    let groups = split.early(rows, &positions, 0)?;
    split.late(groups, |own| sources.range(..own).count()).map(Some)
}
