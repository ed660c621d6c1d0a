//! Groups the large side of a join before the join, if the query groups by strings of the other side.
//!
//! In `sum(amount) .. GROUP BY customer.name`, the sales are first added up by their customer key.
//! Names are then looked up and compared once for each customer, and not once for each sale.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::graph::{columns_in, renumbered};
use super::join::{Join, Size};
use super::split_aggregate::{Split, column, is_exact_key};
use crate::estimates::Estimate;
use crate::physical::Plan;
use crate::physical::guards::can_fail;

/// Grouping twice pays if the first time leaves at most one in so many rows.
const MIN_REDUCTION: f64 = 4.0;

/// The first stage of an aggregate, with expressions on the columns of the join below it.
struct Grouping<'a> {
    split: Split<'a>,
    join: Join,
}

/// Returns `aggregate` with another one on the probe side of its join, if that pays for a join of
/// `rows`. `estimate` estimates a plan.
pub(super) fn with_early_groups(
    aggregate: &AggregateExec,
    rows: f64,
    estimate: impl Fn(&Plan) -> Result<Estimate>,
    options: &ConfigOptions,
) -> Result<Option<Plan>> {
    let Some(grouping) = Grouping::of(aggregate)? else { return Ok(None) };
    let Some(early_keys) = grouping.early_keys() else { return Ok(None) };
    let probe = estimate(&grouping.join.right)?;
    let groups = probe.combinations(early_keys.iter().copied());
    if probe.is_guess || groups * MIN_REDUCTION > rows.min(probe.rows) {
        return Ok(None);
    }
    let build = Size::of(&grouping.join.left, &estimate(&grouping.join.left)?);
    grouping.rewrite(&early_keys, build, options)
}

impl<'a> Grouping<'a> {
    fn of(aggregate: &'a AggregateExec) -> Result<Option<Self>> {
        let Some(mut split) = Split::of(aggregate) else { return Ok(None) };
        let mut input = aggregate.input();
        while let Some(projection) = input.downcast_ref::<ProjectionExec>() {
            // Putting computed values into the expressions would compute them several times.
            if !projection.expr().iter().all(|own| own.expr.is::<Column>()) {
                return Ok(None);
            }
            for expr in split.exprs_mut() {
                *expr = renumbered(expr, |index| {
                    projection.expr()[index].expr.downcast_ref().cloned()
                })?;
            }
            input = projection.input();
        }
        let is_lookup = |join: &Join| {
            join.kind == JoinType::Inner
                && join.filter.is_none()
                && !join.on.is_empty()
                && join.on.iter().all(|(left, right)| left.is::<Column>() && right.is::<Column>())
        };
        let join = Join::of(input).filter(is_lookup);
        Ok(join.map(|join| Self { split, join }))
    }

    /// Returns the columns of the probe side to group it by, unless it cannot or need not be.
    fn early_keys(&self) -> Option<Vec<usize>> {
        let build = self.join.left.schema();
        let width = build.fields().len();
        let (looked_up, own): (Vec<_>, Vec<_>) =
            self.split.keys.iter().flat_map(columns_in).partition(|column| *column < width);
        let joined = self.join.on.iter().flat_map(|(_, key)| columns_in(key));
        let keys: BTreeSet<_> =
            own.into_iter().map(|column| column - width).chain(joined).collect();
        (looked_up.iter().any(|column| build.field(*column).data_type().is_string())
            && self.split.call_exprs().flat_map(columns_in).all(|column| column >= width)
            && keys.iter().all(|key| is_exact_key(&self.join.right, *key)))
        .then(|| keys.into_iter().collect())
    }

    fn rewrite(
        self,
        early_keys: &[usize],
        build: Size,
        options: &ConfigOptions,
    ) -> Result<Option<Plan>> {
        // An argument or a function that can fail must not see the rows that the join drops.
        let rows = if !self.split.has_plain_calls() || self.split.call_exprs().any(can_fail) {
            let Some(rows) = self.matching_rows(build, options)? else { return Ok(None) };
            rows
        } else {
            Arc::clone(&self.join.right)
        };
        let Self { split, join } = self;
        let width = join.left.schema().fields().len();
        let groups = split.early(rows, early_keys, width)?;
        let position = |column| early_keys.partition_point(|key| *key < column);
        let on = join.on.iter().map(|(left, right)| {
            Ok((Arc::clone(left), renumbered(right, |own| Some(column(&groups, position(own))))?))
        });
        let on = on.collect::<Result<_>>()?;
        let join = Join { on, right: groups, ..join }.into_plan(build, options)?;

        let moved = |own: usize| own.checked_sub(width).map_or(own, |own| width + position(own));
        split.late(join, moved).map(Some)
    }

    /// Returns the rows of the probe side that have a partner. That reads the keys of the build side
    /// a second time, so it must be a plain scan, which is cheap and gives the same rows again.
    fn matching_rows(&self, build: Size, options: &ConfigOptions) -> Result<Option<Plan>> {
        let Join { left, right, on, null_equality, .. } = &self.join;
        let may_differ = |node: &Plan| {
            let is_plain = if let Some(filter) = node.downcast_ref::<FilterExec>() {
                !is_volatile(filter.predicate())
            } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
                projection.expr().iter().all(|own| own.expr.is::<Column>())
            } else {
                node.is::<DataSourceExec>()
            };
            Ok(!is_plain || node.fetch().is_some())
        };
        if build.is_guess || left.exists(may_differ)? {
            return Ok(None);
        }
        let keys =
            on.iter().enumerate().map(|(index, (key, _))| (Arc::clone(key), format!("key{index}")));
        let keys: Plan =
            Arc::new(ProjectionExec::try_new(keys, reset_plan_states(Arc::clone(left))?)?);
        let on = on.iter().enumerate();
        let join = Join {
            on: on
                .map(|(index, (_, key))| (Arc::new(column(&keys, index)) as _, Arc::clone(key)))
                .collect(),
            kind: JoinType::RightSemi,
            null_equality: *null_equality,
            ..Join::inner(keys, Arc::clone(right))
        };
        join.into_plan(build, options).map(Some)
    }
}
