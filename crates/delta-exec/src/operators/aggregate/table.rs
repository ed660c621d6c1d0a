//! A table of groups, with the states of their aggregates.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use crate::operators::grouper::Grouper;

/// A call of an aggregate function.
#[derive(Debug, Clone)]
pub(super) struct Call {
    pub function: Arc<AggregateFunctionExpr>,
    pub argument_types: Vec<DataType>,
}

impl Call {
    fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        if self.function.groups_accumulator_supported() {
            return self.function.create_groups_accumulator();
        }
        let function = Arc::clone(&self.function);
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())))
    }
}

/// What a batch of groups holds after its keys.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// The state of each call, which can be merged with others.
    States,
    /// The result of each call.
    Results,
}

/// The keys and the calls of a table.
#[derive(Debug)]
pub(super) struct Layout {
    pub keys: Vec<DataType>,
    pub calls: Vec<Call>,
    pub states: SchemaRef,
    results: SchemaRef,
    /// For each call, its columns in `states`, counted from the first after the keys.
    state_columns: Vec<Range<usize>>,
    /// Whether a table has found that the keys do not fit into a word.
    is_wide: AtomicBool,
}

impl Layout {
    pub(super) fn new(keys: Vec<DataType>, calls: Vec<Call>) -> Result<Arc<Self>> {
        let column = |data_type: &DataType| Field::new("", data_type.clone(), true);
        let mut states: Vec<_> = keys.iter().map(column).collect();
        let mut results = states.clone();
        let mut state_columns = Vec::new();
        for Call { function, .. } in &calls {
            let start = states.len() - keys.len();
            states.extend(function.state_fields()?.iter().map(|state| column(state.data_type())));
            state_columns.push(start..states.len() - keys.len());
            results.push(column(function.field().data_type()));
        }
        Ok(Arc::new(Self {
            keys,
            calls,
            states: Arc::new(Schema::new(states)),
            results: Arc::new(Schema::new(results)),
            state_columns,
            is_wide: AtomicBool::new(false),
        }))
    }

    /// Turns a batch of states, of which each row is a whole group, into results.
    pub(super) fn results_of(&self, states: &RecordBatch) -> Result<RecordBatch> {
        let (keys, columns) = states.columns().split_at(self.keys.len());
        let groups: Vec<_> = (0..states.num_rows()).collect();
        let mut results = keys.to_vec();
        for (call, own) in self.calls.iter().zip(&self.state_columns) {
            let mut accumulator = call.accumulator()?;
            accumulator.merge_batch(&columns[own.clone()], &groups, groups.len())?;
            results.push(accumulator.evaluate(EmitTo::All)?);
        }
        batch_of(&self.results, results, groups.len())
    }
}

pub(super) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// Some rows for a table.
pub(super) struct Rows {
    pub count: usize,
    pub keys: Vec<ArrayRef>,
    /// One for each call.
    pub inputs: Vec<Input>,
}

/// What some rows have for one call.
pub(super) enum Input {
    /// The arguments, and which rows pass the call's FILTER.
    Arguments(Vec<ArrayRef>, Option<BooleanArray>),
    States(Vec<ArrayRef>),
    Nothing,
}

impl Rows {
    /// Takes a batch in the form [`Form::States`] of `layout`.
    pub(super) fn of_states(batch: &RecordBatch, layout: &Layout) -> Self {
        let (keys, states) = batch.columns().split_at(layout.keys.len());
        let inputs = layout.state_columns.iter();
        let inputs = inputs.map(|own| Input::States(states[own.clone()].to_vec())).collect();
        Self { count: batch.num_rows(), keys: keys.to_vec(), inputs }
    }

    pub(super) fn has_all_inputs(&self) -> bool {
        !self.inputs.iter().any(|input| matches!(input, Input::Nothing))
    }
}

pub(super) struct Table {
    layout: Arc<Layout>,
    pub grouper: Grouper,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// The group of each row of the current batch.
    groups: Vec<usize>,
    /// How many rows have been added.
    pub rows: usize,
}

impl Table {
    pub(super) fn new(layout: &Arc<Layout>) -> Result<Self> {
        let packs = !layout.is_wide.load(Ordering::Relaxed);
        Ok(Self {
            layout: Arc::clone(layout),
            grouper: Grouper::with_packing(&layout.keys, packs)?,
            accumulators: layout.calls.iter().map(Call::accumulator).collect::<Result<_>>()?,
            groups: Vec::new(),
            rows: 0,
        })
    }

    pub(super) fn add(&mut self, rows: Rows) -> Result<()> {
        self.grouper.intern(&rows.keys, rows.count, &mut self.groups)?;
        if !self.grouper.is_packed() {
            self.layout.is_wide.store(true, Ordering::Relaxed);
        }
        self.rows += rows.count;
        let count = self.grouper.len();
        let calls = self.accumulators.iter_mut().zip(&self.layout.calls);
        for ((accumulator, call), input) in calls.zip(rows.inputs) {
            match input {
                Input::Arguments(values, filter) => {
                    accumulator.update_batch(&values, &self.groups, filter.as_ref(), count)?;
                }
                Input::States(states) => accumulator.merge_batch(&states, &self.groups, count)?,
                // Without a filter, an accumulator assumes that each new group has a value.
                Input::Nothing => {
                    let values: Vec<_> = call.argument_types.iter().map(new_empty_array).collect();
                    let filter = BooleanArray::new_null(0);
                    accumulator.update_batch(&values, &[], Some(&filter), count)?;
                }
            }
        }
        Ok(())
    }

    /// Returns a state for each of `rows` on its own, and leaves the table as it is. Every call
    /// must have an input.
    pub(super) fn states_of(&self, rows: Rows) -> Result<RecordBatch> {
        let mut columns = rows.keys;
        for (accumulator, input) in self.accumulators.iter().zip(rows.inputs) {
            columns.extend(match input {
                Input::Arguments(values, filter) => {
                    accumulator.convert_to_state(&values, filter.as_ref())?
                }
                Input::States(states) => states,
                Input::Nothing => Vec::new(),
            });
        }
        batch_of(&self.layout.states, columns, rows.count)
    }

    pub(super) fn len(&self) -> usize {
        self.grouper.len()
    }

    pub(super) fn size(&self) -> usize {
        self.grouper.size() + self.accumulators.iter().map(|own| own.size()).sum::<usize>()
    }

    /// Returns the memory that the table takes while it grows or is finished, which copy it.
    pub(super) fn peak_size(&self) -> usize {
        2 * self.size()
    }

    /// Returns a row for each group.
    pub(super) fn finish(mut self, form: Form) -> Result<RecordBatch> {
        let layout = Arc::clone(&self.layout);
        let schema = if form == Form::States { &layout.states } else { &layout.results };
        let count = self.len();
        if count == 0 {
            return Ok(RecordBatch::new_empty(Arc::clone(schema)));
        }
        // The one group of a table without keys exists even if no accumulator has heard of it.
        if self.rows == 0 {
            let inputs = layout.calls.iter().map(|_| Input::Nothing).collect();
            self.add(Rows { count: 0, keys: Vec::new(), inputs })?;
        }
        let mut columns = self.grouper.into_keys()?;
        for mut accumulator in self.accumulators {
            match form {
                Form::States => columns.extend(accumulator.state(EmitTo::All)?),
                Form::Results => columns.push(accumulator.evaluate(EmitTo::All)?),
            }
        }
        batch_of(schema, columns, count)
    }
}
