//! DataFusion's two kinds of accumulator, for any [`Fold`].

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use delta_error::Result;

use super::{Fold, Setup, passing};
use crate::expression::{conform, single_value};

/// The states of all groups. As an [`Accumulator`], it has one group.
pub(super) struct Groups<F: Fold> {
    fold: F,
    result: DataType,
    states: Vec<F::State>,
    /// The bytes that the states have allocated.
    heap_size: usize,
}

impl<F: Fold> fmt::Debug for Groups<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} groups of {}", self.states.len(), std::any::type_name::<F>())
    }
}

/// Calls `visit` with each row that passes `filter` and that `fold` takes.
fn each_row<F: Fold>(
    fold: &F,
    arguments: &[ArrayRef],
    filter: Option<&BooleanArray>,
    mut visit: impl FnMut(&F::Input, usize) -> Result<()>,
) -> Result<()> {
    let inputs = &arguments[..F::INPUTS];
    let input = fold.read(inputs)?;
    match NullBuffer::union(fold.present(inputs).as_ref(), passing(filter).as_ref()) {
        Some(rows) => rows.valid_indices().try_for_each(|row| visit(&input, row)),
        None => (0..inputs[0].len()).try_for_each(|row| visit(&input, row)),
    }
}

impl<F: Fold> Groups<F> {
    pub(super) fn new(setup: &Setup, count: usize) -> Result<Self> {
        let result = setup.result.clone();
        let mut groups = Self { fold: F::new(setup)?, result, states: Vec::new(), heap_size: 0 };
        groups.grow(count);
        Ok(groups)
    }

    fn grow(&mut self, count: usize) {
        self.states.resize_with(count.max(self.states.len()), Default::default);
    }

    fn add(
        &mut self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
        group_of: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let Self { fold, states, heap_size, result: _ } = self;
        each_row(fold, arguments, filter, |input, row| {
            let state = &mut states[group_of(row)];
            let before = F::heap_size(state);
            fold.add(state, input, row)?;
            *heap_size = (*heap_size + F::heap_size(state)).saturating_sub(before);
            Ok(())
        })
    }

    fn merge(&mut self, written: &ArrayRef, group_of: impl Fn(usize) -> usize) -> Result<()> {
        for (row, bytes) in written.as_binary::<i64>().iter().enumerate() {
            let Some(bytes) = bytes else { continue };
            let state = &mut self.states[group_of(row)];
            let before = F::heap_size(state);
            self.fold.merge(state, bytes)?;
            self.heap_size = (self.heap_size + F::heap_size(state)).saturating_sub(before);
        }
        Ok(())
    }

    fn take(&mut self, emit_to: EmitTo) -> Vec<F::State> {
        let taken = emit_to.take_needed(&mut self.states);
        self.heap_size = self.heap_size.saturating_sub(taken.iter().map(F::heap_size).sum());
        taken
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.states.capacity() * size_of::<F::State>() + self.heap_size
    }
}

impl<F: Fold> GroupsAccumulator for Groups<F> {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> DataFusionResult<()> {
        self.grow(group_count);
        Ok(self.add(arguments, filter, |row| groups[row])?)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> DataFusionResult<()> {
        self.grow(group_count);
        Ok(self.merge(&states[0], |row| groups[row])?)
    }

    fn state(&mut self, emit_to: EmitTo) -> DataFusionResult<Vec<ArrayRef>> {
        let mut bytes = Vec::new();
        let mut lengths = Vec::new();
        for mut state in self.take(emit_to) {
            let start = bytes.len();
            self.fold.write(&mut state, &mut bytes)?;
            lengths.push(bytes.len() - start);
        }
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(vec![Arc::new(LargeBinaryArray::try_new(offsets, bytes.into(), None)?)])
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> DataFusionResult<Vec<ArrayRef>> {
        let mut bytes = Vec::new();
        let mut lengths = vec![0; arguments[0].len()];
        let mut is_present = vec![false; lengths.len()];
        each_row(&self.fold, arguments, filter, |input, row| {
            let mut state = F::State::default();
            let start = bytes.len();
            self.fold.add(&mut state, input, row)?;
            self.fold.write(&mut state, &mut bytes)?;
            lengths[row] = bytes.len() - start;
            is_present[row] = true;
            Ok(())
        })?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        let nulls = Some(is_present.into());
        Ok(vec![Arc::new(LargeBinaryArray::try_new(offsets, bytes.into(), nulls)?)])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> DataFusionResult<ArrayRef> {
        let mut states = self.take(emit_to);
        Ok(conform(&self.fold.finish(&mut states)?, &self.result)?)
    }

    fn size(&self) -> usize {
        self.bytes()
    }
}

impl<F: Fold> Accumulator for Groups<F> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> DataFusionResult<()> {
        Ok(self.add(arguments, None, |_| 0)?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> DataFusionResult<()> {
        Ok(self.merge(&states[0], |_| 0)?)
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        let mut bytes = Vec::new();
        self.fold.write(&mut self.states[0], &mut bytes)?;
        Ok(vec![ScalarValue::LargeBinary(Some(bytes))])
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        let result = conform(&self.fold.finish(&mut self.states)?, &self.result)?;
        self.heap_size = F::heap_size(&self.states[0]);
        Ok(single_value(&result)?)
    }

    fn size(&self) -> usize {
        self.bytes()
    }
}
