//! Divides the calls of an aggregate into lanes, each of which groups the input on its own.
//!
//! The first lane has the calls without DISTINCT. Each other lane finds the distinct values of some
//! arguments, by grouping on them as well. So a DISTINCT aggregate spills like any other.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::FilterBuilder;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_plan::aggregates::AggregateExec;

use super::table::{Call, Input, Layout, Rows};
use crate::functions::keys::with_plain_floats;

/// The expressions of an aggregate, by lane.
#[derive(Debug)]
pub(super) struct Lanes {
    pub keys: Vec<PhysicalExprRef>,
    pub key_types: Vec<DataType>,
    /// All calls, in the order of their results, and without DISTINCT.
    pub calls: Vec<Call>,
    pub lanes: Vec<Lane>,
}

#[derive(Debug)]
pub(super) enum Lane {
    /// The numbers of some calls, each with its FILTER.
    Plain(Vec<(usize, Option<PhysicalExprRef>)>),
    Distinct {
        /// The arguments that are not constant.
        values: Vec<PhysicalExprRef>,
        types: Vec<DataType>,
        filter: Option<PhysicalExprRef>,
        calls: Vec<usize>,
    },
}

impl Lanes {
    pub(super) fn of(aggregate: &AggregateExec) -> Result<Self> {
        let schema = aggregate.input().schema();
        let mut plain = Vec::new();
        let mut lanes = Vec::new();
        let mut calls = Vec::new();
        for (function, filter) in aggregate.aggr_expr().iter().zip(aggregate.filter_expr()) {
            let arguments = function.expressions();
            let argument_types = types_of(&arguments, &schema)?;
            let function = if function.is_distinct() {
                add_distinct(&mut lanes, calls.len(), &arguments, filter, &schema)?;
                let plain = AggregateExprBuilder::new(Arc::new(function.fun().clone()), arguments)
                    .schema(Arc::clone(&schema))
                    .alias(function.name())
                    .with_ignore_nulls(function.ignore_nulls());
                Arc::new(plain.build()?)
            } else {
                plain.push((calls.len(), filter.clone()));
                Arc::clone(function)
            };
            calls.push(Call { function, argument_types });
        }
        // Some lane must see all rows, or a group could go missing.
        let sees_all = |lane: &Lane| matches!(lane, Lane::Distinct { filter: None, .. });
        if !plain.is_empty() || !lanes.iter().any(sees_all) {
            lanes.insert(0, Lane::Plain(plain));
        }
        let keys = aggregate.group_expr().input_exprs();
        Ok(Self { key_types: types_of(&keys, &schema)?, keys, calls, lanes })
    }

    pub(super) fn has_distinct(&self) -> bool {
        matches!(self.lanes.last(), Some(Lane::Distinct { .. }))
    }

    /// Returns the table of `lane` for GROUP BY keys of the types `keys`.
    pub(super) fn layout(&self, lane: &Lane, keys: &[DataType]) -> Result<Arc<Layout>> {
        match lane {
            Lane::Plain(calls) => {
                let calls = calls.iter().map(|(call, _)| self.calls[*call].clone());
                Layout::new(keys.to_vec(), calls.collect())
            }
            Lane::Distinct { types, .. } => Layout::new([keys, types].concat(), Vec::new()),
        }
    }

    /// Evaluates a batch of the input for each lane.
    pub(super) fn rows(&self, batch: &RecordBatch) -> Result<Vec<Rows>> {
        let keys = comparable(&self.keys, batch)?;
        let rows = |lane: &Lane| match lane {
            Lane::Plain(calls) => {
                let inputs = calls.iter().map(|(call, filter)| {
                    let arguments = self.calls[*call].function.expressions();
                    Ok(Input::Arguments(evaluate(&arguments, batch)?, passing(filter, batch)?))
                });
                let inputs = inputs.collect::<Result<_>>()?;
                Ok(Rows { count: batch.num_rows(), keys: keys.clone(), inputs })
            }
            Lane::Distinct { values, filter, .. } => {
                let mut keys = [keys.clone(), comparable(values, batch)?].concat();
                let mut count = batch.num_rows();
                if let Some(passing) = passing(filter, batch)? {
                    let passing = FilterBuilder::new(&passing).build();
                    keys = keys.iter().map(|key| passing.filter(key)).collect::<Result<_, _>>()?;
                    count = passing.count();
                }
                Ok(Rows { count, keys, inputs: Vec::new() })
            }
        };
        self.lanes.iter().map(rows).collect()
    }

    /// Turns finished groups of `lane`, whose table is `layout`, into rows for a table of all calls.
    pub(super) fn rows_of_groups(
        &self,
        lane: &Lane,
        layout: &Layout,
        groups: &RecordBatch,
    ) -> Result<Rows> {
        let Rows { count, mut keys, inputs: states } = Rows::of_states(groups, layout);
        let mut inputs: Vec<_> = self.calls.iter().map(|_| Input::Nothing).collect();
        match lane {
            Lane::Plain(calls) => {
                calls.iter().zip(states).for_each(|((call, _), states)| inputs[*call] = states);
            }
            Lane::Distinct { values, calls, .. } => {
                let columns = keys.split_off(keys.len() - values.len());
                for &call in calls {
                    let arguments = self.calls[call].function.expressions();
                    let arguments = arguments.iter().map(|argument| {
                        match values.iter().position(|value| value == argument) {
                            Some(index) => Ok(Arc::clone(&columns[index])),
                            None => argument.evaluate(groups)?.into_array(count),
                        }
                    });
                    inputs[call] = Input::Arguments(arguments.collect::<Result<_>>()?, None);
                }
            }
        }
        Ok(Rows { count, keys, inputs })
    }
}

/// Adds a call with DISTINCT to the lane of its arguments and FILTER.
fn add_distinct(
    lanes: &mut Vec<Lane>,
    call: usize,
    arguments: &[PhysicalExprRef],
    own_filter: &Option<PhysicalExprRef>,
    schema: &SchemaRef,
) -> Result<()> {
    // The first argument stays even if it is constant, so that the lane has a key.
    let varying = arguments.iter().enumerate().filter(|(at, own)| *at == 0 || !own.is::<Literal>());
    let own: Vec<_> = varying.map(|(_, argument)| Arc::clone(argument)).collect();
    for lane in lanes.iter_mut() {
        if let Lane::Distinct { values, filter, calls, .. } = lane
            && *values == own
            && filter == own_filter
        {
            calls.push(call);
            return Ok(());
        }
    }
    let types = types_of(&own, schema)?;
    lanes.push(Lane::Distinct {
        values: own,
        types,
        filter: own_filter.clone(),
        calls: vec![call],
    });
    Ok(())
}

fn types_of(exprs: &[PhysicalExprRef], schema: &SchemaRef) -> Result<Vec<DataType>> {
    exprs.iter().map(|expr| expr.data_type(schema)).collect()
}

fn evaluate(exprs: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs.iter().map(|expr| expr.evaluate(batch)?.into_array_of_size(batch.num_rows())).collect()
}

/// Evaluates keys so that those which are equal in SQL have the same bytes.
fn comparable(keys: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    evaluate(keys, batch)?.iter().map(with_plain_floats).collect()
}

fn passing(filter: &Option<PhysicalExprRef>, batch: &RecordBatch) -> Result<Option<BooleanArray>> {
    let Some(filter) = filter else { return Ok(None) };
    let passing = filter.evaluate(batch)?.into_array(batch.num_rows())?;
    Ok(Some(as_boolean_array(&passing)?.clone()))
}
