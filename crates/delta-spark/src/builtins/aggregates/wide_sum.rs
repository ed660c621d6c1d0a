//! Adds decimals whose sum may need more than 128 bits.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal256Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, i256};
use delta_error::Result;

use super::fold::{Aggregator, Columnar, Setup, each_in_group};

pub(super) const AGGREGATORS: &[Aggregator] = &[WIDE_SUM];

/// Gives the sum of the unscaled values as a `Decimal256`. `delta-exec` knows it by its name.
pub(super) const WIDE_SUM: Aggregator = Aggregator::columnar::<WideSums>("__wide_sum");

#[derive(Default)]
struct WideSums {
    /// The sums, wrapped around to 128 bits.
    sums: Vec<i128>,
    /// How many times 2^128 each sum lacks.
    carries: Vec<i64>,
    has_row: Vec<bool>,
}

impl WideSums {
    fn add_each(
        &mut self,
        value: impl Fn(usize) -> i128,
        rows: Option<&NullBuffer>,
        groups: &[usize],
    ) {
        let sums = &mut self.sums[..];
        let has_row = &mut self.has_row[..];
        each_in_group(rows, groups, |row, group| {
            let (sum, has_wrapped) = sums[group].overflowing_add(value(row));
            sums[group] = sum;
            has_row[group] = true;
            if has_wrapped {
                self.carries[group] += if sum < 0 { 1 } else { -1 };
            }
        });
    }
}

impl Columnar for WideSums {
    fn result(_: &[DataType]) -> DataType {
        DataType::Decimal256(76, 0)
    }

    fn state_types(inputs: &[DataType]) -> Vec<DataType> {
        vec![Self::result(inputs)]
    }

    fn new(_: &Setup) -> Result<Self> {
        Ok(Self::default())
    }

    fn grow(&mut self, count: usize) {
        let count = count.max(self.sums.len());
        self.sums.resize(count, 0);
        self.carries.resize(count, 0);
        self.has_row.resize(count, false);
    }

    fn add(
        &mut self,
        inputs: &[ArrayRef],
        rows: Option<NullBuffer>,
        groups: &[usize],
    ) -> Result<()> {
        let rows = NullBuffer::union(rows.as_ref(), inputs[0].nulls());
        let values = &inputs[0].as_primitive::<Decimal128Type>().values()[..];
        self.add_each(|row| values[row], rows.as_ref(), groups);
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let sums = states[0].as_primitive::<Decimal256Type>();
        self.add_each(|row| sums.value(row).as_i128(), sums.nulls(), groups);
        each_in_group(sums.nulls(), groups, |row, group| {
            let (low, high) = sums.value(row).to_parts();
            self.carries[group] += high as i64 + i64::from(low.cast_signed() < 0);
        });
        Ok(())
    }

    fn states(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.results()?])
    }

    fn results(&mut self) -> Result<ArrayRef> {
        let sums = self.sums.iter().zip(&self.carries).map(|(sum, carry)| {
            i256::from_parts(sum.cast_unsigned(), i128::from(*carry) - i128::from(*sum < 0))
        });
        let sums = Decimal256Array::new(sums.collect(), Some(self.has_row[..].into()));
        Ok(Arc::new(sums.with_data_type(Self::result(&[]))))
    }

    fn heap_size(&self) -> usize {
        self.sums.capacity() * (size_of::<i128>() + size_of::<i64>() + size_of::<bool>())
    }
}
