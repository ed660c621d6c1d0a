//! Takes an aggregate apart, so that its rows can be grouped by other keys first.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};

use super::graph::renumbered;
use crate::exprs::INFALLIBLE_AGGREGATES;
use crate::functions::aggregate::stages::{Stage, has_stages, stage_of};
use crate::physical::{Plan, has_lambda};

/// The first stage of an aggregate, with expressions that can be moved to other rows.
pub(super) struct Split<'a> {
    aggregate: &'a AggregateExec,
    pub keys: Vec<PhysicalExprRef>,
    arguments: Vec<Vec<PhysicalExprRef>>,
    filters: Vec<Option<PhysicalExprRef>>,
}

impl<'a> Split<'a> {
    pub(super) fn of(aggregate: &'a AggregateExec) -> Option<Self> {
        let calls = aggregate.aggr_expr();
        let split = Self {
            aggregate,
            keys: aggregate.group_expr().input_exprs(),
            arguments: calls.iter().map(|call| call.expressions()).collect(),
            filters: aggregate.filter_expr().to_vec(),
        };
        let can_split = *aggregate.mode() == AggregateMode::Partial
            && calls.iter().all(|own| has_stages(own))
            && split.call_exprs().chain(&split.keys).all(can_move);
        can_split.then_some(split)
    }

    /// Whether all calls are counts, sums or extremes, which take any values in any order.
    pub(super) fn has_plain_calls(&self) -> bool {
        let mut names = self.aggregate.aggr_expr().iter().map(|call| call.fun().name());
        names.all(|name| INFALLIBLE_AGGREGATES.contains(&name))
    }

    pub(super) fn call_exprs(&self) -> impl Iterator<Item = &PhysicalExprRef> {
        self.arguments.iter().flatten().chain(self.filters.iter().flatten())
    }

    pub(super) fn exprs_mut(&mut self) -> impl Iterator<Item = &mut PhysicalExprRef> {
        let arguments = self.arguments.iter_mut().flatten();
        arguments.chain(self.filters.iter_mut().flatten()).chain(&mut self.keys)
    }

    /// Returns the aggregate of `rows` that has its `keys`, and then the state of each call. The
    /// calls number the columns of `rows` from `first`.
    pub(super) fn early(&self, rows: Plan, keys: &[usize], first: usize) -> Result<Plan> {
        let schema = rows.schema();
        let lowered = |expr| renumbered(expr, |own| Some(column(&rows, own.checked_sub(first)?)));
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

    /// Returns what takes the aggregate's place on `rows`, whose last columns are the states from
    /// [`Self::early`]. `moved` gives the position in `rows` of a column that a key reads.
    pub(super) fn late(&self, rows: Plan, moved: impl Fn(usize) -> usize) -> Result<Plan> {
        let grouping = self.aggregate.group_expr();
        let keys = self.keys.iter().zip(grouping.expr()).map(|(key, (_, name))| {
            Ok((renumbered(key, |own| Some(column(&rows, moved(own))))?, name.clone()))
        });
        let grouping = PhysicalGroupBy::new(
            keys.collect::<Result<_>>()?,
            grouping.null_expr().to_vec(),
            grouping.groups().to_vec(),
            grouping.has_grouping_set(),
        );
        let schema = rows.schema();
        let first_state = schema.fields().len() - self.arguments.len();
        let calls = self.aggregate.aggr_expr().iter().zip(first_state..).map(|(call, index)| {
            stage_of(call, Stage::Merge, vec![Arc::new(column(&rows, index))], rows.schema())
        });
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let filters = vec![None; calls.len()];
        let merged =
            AggregateExec::try_new(AggregateMode::Partial, grouping, calls, filters, rows, schema);
        Ok(Arc::new(merged?))
    }
}

/// Whether `expr` may be computed on other rows, and its columns be renumbered.
pub(super) fn can_move(expr: &PhysicalExprRef) -> bool {
    !is_volatile(expr) && !has_lambda(expr)
}

/// Whether a column of `plan` can be an early key. Grouping takes -0.0 for 0.0, and a later key
/// could tell them apart.
pub(super) fn is_exact_key(plan: &Plan, index: usize) -> bool {
    let schema = plan.schema();
    let key = schema.field(index).data_type();
    !key.is_floating() && !key.is_nested()
}

pub(super) fn column(plan: &Plan, index: usize) -> Column {
    Column::new(plan.schema().field(index).name(), index)
}
