//! DataFusion's `sum`, but failing where a sum of 64-bit integers would wrap around.
//!
//! It keeps the name `sum`, by which the optimizer splits it in two beside a DISTINCT aggregate.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{sum, sum_checked};
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion::physical_expr::NullState;
use delta_error::{Error, ErrorClass};

pub(super) fn function() -> Arc<AggregateUDF> {
    static FUNCTION: LazyLock<Arc<AggregateUDF>> =
        LazyLock::new(|| Arc::new(CheckedSum(sum_udaf()).into()));
    Arc::clone(&FUNCTION)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum(Arc<AggregateUDF>);

fn is_checked(call: &AccumulatorArgs) -> bool {
    !call.is_distinct && *call.return_type() == DataType::Int64
}

fn overflow() -> DataFusionError {
    let message = "the sum overflows BIGINT. Use try_sum to get NULL instead";
    Error::new(ErrorClass::ArithmeticOverflow, message).into()
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if is_checked(&call) { Ok(Box::new(Total(None))) } else { self.0.accumulator(call) }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        if is_checked(&call) {
            return Ok(Box::new(Totals { totals: Vec::new(), seen: NullState::new() }));
        }
        self.0.create_groups_accumulator(call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.create_sliding_accumulator(call)
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

#[derive(Debug)]
struct Total(Option<i64>);

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<Int64Type>();
        // The sum without checks is vectorized, and so is this bound on the values' sizes.
        let bound = values.values().iter().fold(0, |bits, value| bits | (value ^ (value >> 63)));
        let is_safe = (i128::from(bound) + 1) * values.len() as i128 <= i64::MAX.into();
        let part =
            if is_safe { sum(values) } else { sum_checked(values).map_err(|_| overflow())? };
        if let Some(part) = part {
            self.0 = Some(self.0.unwrap_or(0).checked_add(part).ok_or_else(overflow)?);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Int64(self.0))
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

struct Totals {
    totals: Vec<i64>,
    seen: NullState,
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, 0);
        let totals = &mut self.totals[..];
        let mut has_overflowed = false;
        let values = values[0].as_primitive::<Int64Type>();
        self.seen.accumulate(groups, values, filter, group_count, |group, value| {
            match totals[group].checked_add(value) {
                Some(total) => totals[group] = total,
                None => has_overflowed = true,
            }
        });
        if has_overflowed { Err(overflow()) } else { Ok(()) }
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let totals = emit_to.take_needed(&mut self.totals);
        Ok(Arc::new(Int64Array::new(totals.into(), self.seen.build(emit_to))))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (_, values, mut nulls) = values[0].as_primitive::<Int64Type>().clone().into_parts();
        if let Some(filter) = filter {
            let passes = NullBuffer::new(filter.values().clone());
            let passes = NullBuffer::union(Some(&passes), filter.nulls());
            nulls = NullBuffer::union(nulls.as_ref(), passes.as_ref());
        }
        Ok(vec![Arc::new(Int64Array::new(values, nulls))])
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<i64>() + self.seen.size()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(values: &[i64]) -> [ArrayRef; 1] {
        [Arc::new(Int64Array::from(values.to_vec()))]
    }

    #[test]
    fn a_total_fails_within_a_batch_and_across_batches() {
        assert!(Total(None).update_batch(&column(&[i64::MAX, 1])).is_err());
        let mut total = Total(Some(i64::MIN + 3));
        total.update_batch(&column(&[-1, -2])).unwrap();
        assert!(total.update_batch(&column(&[-1])).is_err());
    }

    #[test]
    fn only_the_total_of_one_group_can_overflow() {
        let mut totals = Totals { totals: Vec::new(), seen: NullState::new() };
        totals.merge_batch(&column(&[i64::MAX, i64::MAX]), &[0, 1], 2).unwrap();
        assert!(totals.update_batch(&column(&[1]), &[1], None, 2).is_err());
    }
}
