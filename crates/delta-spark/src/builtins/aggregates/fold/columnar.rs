//! Aggregates that keep all groups in a few columns, and so allocate nothing for a group or a row.

use std::fmt;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use delta_error::Result;

use super::{Setup, passing};
use crate::expression::{conform, single_value};

/// What is known of all groups. The arguments are [`Self::INPUTS`] values of each row, and then
/// constants.
pub(in super::super) trait Columnar: Send + Sync + Sized + 'static {
    const INPUTS: usize = 1;

    /// Returns the Arrow type of the result, given those of the arguments.
    fn result(arguments: &[DataType]) -> DataType;

    /// Returns the Arrow types of the columns of a state, given those of the inputs.
    fn state_types(inputs: &[DataType]) -> Vec<DataType>;

    fn new(setup: &Setup) -> Result<Self>;

    /// Makes room for `count` groups in all.
    fn grow(&mut self, count: usize);

    /// Adds each row to its group. `rows` are those that pass the call's FILTER.
    fn add(
        &mut self,
        inputs: &[ArrayRef],
        rows: Option<NullBuffer>,
        groups: &[usize],
    ) -> Result<()>;

    /// Adds states, whose rows came after those that are known.
    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()>;

    /// Returns the state of each group. More rows may be added later.
    fn states(&mut self) -> Result<Vec<ArrayRef>>;

    /// Returns each group's result, in any encoding of its type. More rows may be added later.
    fn results(&mut self) -> Result<ArrayRef>;

    /// Returns the bytes that are allocated, in constant time.
    fn heap_size(&self) -> usize;
}

/// Calls `visit` with each row that is valid in `rows`, and with its group.
#[inline]
pub(in super::super) fn each_in_group(
    rows: Option<&NullBuffer>,
    groups: &[usize],
    mut visit: impl FnMut(usize, usize),
) {
    match rows.filter(|rows| rows.null_count() > 0) {
        Some(rows) => rows.valid_indices().for_each(|row| visit(row, groups[row])),
        None => groups.iter().enumerate().for_each(|(row, group)| visit(row, *group)),
    }
}

/// DataFusion's two kinds of accumulator. As an [`Accumulator`], it has one group.
pub(super) struct Columns<C> {
    setup: Setup,
    groups: C,
    /// The states that are left after the first groups were emitted. They go back into `groups`
    /// only when more rows come, so that emitting in many steps takes linear time.
    rest: Option<Vec<ArrayRef>>,
    rest_size: usize,
}

impl<C> fmt::Debug for Columns<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the groups of {}", self.setup.name)
    }
}

fn identity(count: usize) -> Vec<usize> {
    (0..count).collect()
}

impl<C: Columnar> Columns<C> {
    pub(super) fn new(setup: &Setup, count: usize) -> Result<Self> {
        let mut groups = C::new(setup)?;
        groups.grow(count);
        Ok(Self { setup: setup.clone(), groups, rest: None, rest_size: 0 })
    }

    fn restored(&self, states: &[ArrayRef]) -> Result<C> {
        let mut groups = C::new(&self.setup)?;
        groups.grow(states[0].len());
        groups.merge(states, &identity(states[0].len()))?;
        Ok(groups)
    }

    fn grown(&mut self, count: usize) -> Result<&mut C> {
        if let Some(rest) = self.rest.take() {
            self.groups = self.restored(&rest)?;
        }
        self.groups.grow(count);
        Ok(&mut self.groups)
    }

    fn take(&mut self) -> Result<C> {
        Ok(std::mem::replace(&mut self.groups, C::new(&self.setup)?))
    }

    fn take_states(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let states = match self.rest.take() {
            Some(rest) => rest,
            None => self.take()?.states()?,
        };
        let EmitTo::First(count) = emit_to else { return Ok(states) };
        let left = states[0].len() - count;
        self.rest = (left > 0).then(|| states.iter().map(|own| own.slice(count, left)).collect());
        self.rest_size = states.iter().map(|own| own.get_array_memory_size()).sum();
        Ok(states.iter().map(|own| own.slice(0, count)).collect())
    }

    fn bytes(&self) -> usize {
        let rest = if self.rest.is_some() { self.rest_size } else { 0 };
        size_of::<Self>() + self.groups.heap_size() + rest
    }
}

impl<C: Columnar> GroupsAccumulator for Columns<C> {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> DataFusionResult<()> {
        Ok(self.grown(group_count)?.add(&arguments[..C::INPUTS], passing(filter), groups)?)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> DataFusionResult<()> {
        Ok(self.grown(group_count)?.merge(states, groups)?)
    }

    fn state(&mut self, emit_to: EmitTo) -> DataFusionResult<Vec<ArrayRef>> {
        Ok(self.take_states(emit_to)?)
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> DataFusionResult<Vec<ArrayRef>> {
        let rows = arguments[0].len();
        let mut groups = C::new(&self.setup)?;
        groups.grow(rows);
        groups.add(&arguments[..C::INPUTS], passing(filter), &identity(rows))?;
        Ok(groups.states()?)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> DataFusionResult<ArrayRef> {
        let mut groups = if matches!(emit_to, EmitTo::All) && self.rest.is_none() {
            self.take()?
        } else {
            let states = self.take_states(emit_to)?;
            self.restored(&states)?
        };
        Ok(conform(&groups.results()?, &self.setup.result)?)
    }

    fn size(&self) -> usize {
        self.bytes()
    }
}

impl<C: Columnar> Accumulator for Columns<C> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> DataFusionResult<()> {
        Ok(self.groups.add(&arguments[..C::INPUTS], None, &vec![0; arguments[0].len()])?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        Ok(self.groups.merge(states, &vec![0; states[0].len()])?)
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        Ok(self.groups.states()?.iter().map(single_value).collect::<Result<_>>()?)
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        Ok(single_value(&conform(&self.groups.results()?, &self.setup.result)?)?)
    }

    fn size(&self) -> usize {
        self.bytes()
    }
}
