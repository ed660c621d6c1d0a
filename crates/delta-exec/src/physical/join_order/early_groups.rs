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
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::graph::{columns_in, renumbered};
use super::join::{Join, Size};
use crate::estimates::Estimate;
use crate::exprs::INFALLIBLE_AGGREGATES;
use crate::functions::aggregate::stages::{Stage, has_stages, stage_of};
use crate::physical::guards::can_fail;
use crate::physical::{Plan, has_lambda};

/// Grouping twice pays if the first time leaves at most one in so many rows.
const MIN_REDUCTION: f64 = 4.0;
const MIN_ROWS: f64 = 50_000.0;

/// The first stage of an aggregate, with expressions on the columns of the join below it.
struct Grouping<'a> {
    aggregate: &'a AggregateExec,
    keys: Vec<PhysicalExprRef>,
    arguments: Vec<Vec<PhysicalExprRef>>,
    filters: Vec<Option<PhysicalExprRef>>,
    join: Join,
}

/// Returns `node` with an aggregate on the probe side of its join, if it is the first stage of an
/// aggregate of `rows` for which that pays. `estimate` estimates a plan.
pub(super) fn with_early_groups(
    node: &Plan,
    rows: f64,
    estimate: impl Fn(&Plan) -> Result<Estimate>,
    options: &ConfigOptions,
) -> Result<Option<Plan>> {
    let Some(aggregate) = node.downcast_ref().filter(|_| rows >= MIN_ROWS) else { return Ok(None) };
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
        let calls = aggregate.aggr_expr();
        if *aggregate.mode() != AggregateMode::Partial || !calls.iter().all(|own| has_stages(own)) {
            return Ok(None);
        }
        let mut keys = aggregate.group_expr().input_exprs();
        let mut arguments: Vec<_> = calls.iter().map(|call| call.expressions()).collect();
        let mut filters = aggregate.filter_expr().to_vec();
        let mut input = aggregate.input();
        loop {
            let exprs = arguments.iter_mut().flatten().chain(filters.iter_mut().flatten());
            let exprs: Vec<_> = exprs.chain(&mut keys).collect();
            if exprs.iter().any(|expr| is_volatile(expr) || has_lambda(expr)) {
                return Ok(None);
            }
            let Some(projection) = input.downcast_ref::<ProjectionExec>() else { break };
            // Putting computed values into the expressions would compute them several times.
            if !projection.expr().iter().all(|own| own.expr.is::<Column>()) {
                return Ok(None);
            }
            for expr in exprs {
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
        Ok(join.map(|join| Self { aggregate, keys, arguments, filters, join }))
    }

    fn call_exprs(&self) -> impl Iterator<Item = &PhysicalExprRef> {
        self.arguments.iter().flatten().chain(self.filters.iter().flatten())
    }

    /// Returns the columns of the probe side to group it by, unless it cannot or need not be.
    fn early_keys(&self) -> Option<Vec<usize>> {
        let build = self.join.left.schema();
        let probe = self.join.right.schema();
        let width = build.fields().len();
        let (looked_up, own): (Vec<_>, Vec<_>) =
            self.keys.iter().flat_map(columns_in).partition(|column| *column < width);
        let joined = self.join.on.iter().flat_map(|(_, key)| columns_in(key));
        let keys: BTreeSet<_> =
            own.into_iter().map(|column| column - width).chain(joined).collect();
        // Grouping takes -0.0 for 0.0, and a key above could tell them apart.
        let is_exact = |key: &usize| {
            let key = probe.field(*key).data_type();
            !key.is_floating() && !key.is_nested()
        };
        (looked_up.iter().any(|column| build.field(*column).data_type().is_string())
            && self.call_exprs().flat_map(columns_in).all(|column| column >= width)
            && keys.iter().all(is_exact))
        .then(|| keys.into_iter().collect())
    }

    fn rewrite(
        self,
        early_keys: &[usize],
        build: Size,
        options: &ConfigOptions,
    ) -> Result<Option<Plan>> {
        // An argument or a function that can fail must not see the rows that the join drops.
        let mut names = self.aggregate.aggr_expr().iter().map(|call| call.fun().name());
        let takes_any_value = names.all(|name| INFALLIBLE_AGGREGATES.contains(&name));
        let rows = if !takes_any_value || self.call_exprs().any(can_fail) {
            let Some(rows) = self.matching_rows(build, options)? else { return Ok(None) };
            rows
        } else {
            Arc::clone(&self.join.right)
        };
        let groups = self.early_aggregate(rows, early_keys)?;
        let Self { aggregate, keys, join, .. } = self;
        let width = join.left.schema().fields().len();
        let position = |column| early_keys.partition_point(|key| *key < column);
        let on = join.on.iter().map(|(left, right)| {
            Ok((Arc::clone(left), renumbered(right, |own| Some(column(&groups, position(own))))?))
        });
        let on = on.collect::<Result<_>>()?;
        let join = Join { on, right: groups, ..join }.into_plan(build, options)?;

        let moved = |own: usize| own.checked_sub(width).map_or(own, |own| width + position(own));
        let grouping = aggregate.group_expr();
        let keys = keys.iter().zip(grouping.expr()).map(|(key, (_, name))| {
            Ok((renumbered(key, |own| Some(column(&join, moved(own))))?, name.clone()))
        });
        let grouping = PhysicalGroupBy::new(
            keys.collect::<Result<_>>()?,
            grouping.null_expr().to_vec(),
            grouping.groups().to_vec(),
            grouping.has_grouping_set(),
        );
        let calls = aggregate.aggr_expr().iter().enumerate().map(|(index, call)| {
            let states = column(&join, width + early_keys.len() + index);
            stage_of(call, Stage::Merge, vec![Arc::new(states)], join.schema())
        });
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let filters = vec![None; calls.len()];
        let schema = join.schema();
        let merged =
            AggregateExec::try_new(AggregateMode::Partial, grouping, calls, filters, join, schema);
        Ok(Some(Arc::new(merged?)))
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

    /// Returns the aggregate of the probe side's `rows`: its `keys`, and the state of each call.
    fn early_aggregate(&self, rows: Plan, keys: &[usize]) -> Result<Plan> {
        let width = self.join.left.schema().fields().len();
        let schema = rows.schema();
        let lowered = |expr| renumbered(expr, |own| Some(column(&rows, own.checked_sub(width)?)));
        let keys = keys.iter().map(|key| column(&rows, *key));
        let keys = keys.map(|key| (Arc::new(key.clone()) as _, key.name().to_owned()));
        let keys = PhysicalGroupBy::new_single(keys.collect());
        let calls =
            self.aggregate.aggr_expr().iter().zip(&self.arguments).map(|(call, arguments)| {
                let arguments = arguments.iter().map(lowered).collect::<Result<_>>()?;
                stage_of(call, Stage::State, arguments, Arc::clone(&schema))
            });
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let filters = self.filters.iter().map(|own| own.as_ref().map(lowered).transpose());
        let filters = filters.collect::<Result<Vec<_>>>()?;
        let stage = |mode, keys, input| {
            AggregateExec::try_new(
                mode,
                keys,
                calls.clone(),
                filters.clone(),
                input,
                Arc::clone(&schema),
            )
        };
        let first = stage(AggregateMode::Partial, keys.clone(), Arc::clone(&rows))?;
        Ok(Arc::new(stage(AggregateMode::FinalPartitioned, keys.as_final(), Arc::new(first))?))
    }
}

fn column(plan: &Plan, index: usize) -> Column {
    Column::new(plan.schema().field(index).name(), index)
}
