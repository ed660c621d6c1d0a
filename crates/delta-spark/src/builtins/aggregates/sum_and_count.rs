//! The exact sum and the number of values that are random, which two aggregates would each draw
//! anew.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, AsArray, Decimal128Array, Decimal256Array, Int64Array,
    StructArray,
};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Field, Int64Type, i256};
use delta_error::Result;

use super::doubles::UNITS;
use super::fold::{Aggregator, Fold, Setup};
use crate::expression::Typed;
use crate::registry::{Call, Treatment};
use crate::types::{MAX_PRECISION, Type};

pub(super) const AGGREGATORS: &[Aggregator] = &[SUM_AND_COUNT];

const SUM_AND_COUNT: Aggregator = Aggregator::of::<SumAndCount>("__sum_and_count");

/// Plans a struct of the two for decimals or intervals. No Spark type holds that sum, so the
/// result is typed as a decimal of the sum's scale, and only the kernel for totals may read it.
pub(super) fn sum_and_count(call: &Call, value: Typed) -> Result<Typed> {
    call.refuse_within_group()?;
    call.refuse_null_treatment()?;
    let (value, scale) = match value.ty {
        Type::Decimal(_, scale) => (value, scale),
        _ => (call.cx.kernel(UNITS, [value], Type::BigInt), 0),
    };
    let both =
        call.aggregate_expr(SUM_AND_COUNT.function(), vec![value.expr], Treatment::default())?;
    Ok(Typed::new(both, Type::Decimal(MAX_PRECISION, scale)))
}

struct SumAndCount;

impl Fold for SumAndCount {
    const HAS_SMALL_STATE: bool = true;
    type Input = Decimal128Array;
    type State = (i256, i64);

    fn result(_: &[DataType]) -> DataType {
        let fields = [("sum", Decimal256Type::DATA_TYPE), ("count", DataType::Int64)];
        DataType::Struct(
            fields.map(|(name, own)| Field::new(name, own, true)).into_iter().collect(),
        )
    }

    fn new(_: &Setup) -> Result<Self> {
        Ok(Self)
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Decimal128Array> {
        Ok(match inputs[0].as_primitive_opt::<Int64Type>() {
            Some(units) => units.unary(i128::from),
            None => inputs[0].as_primitive::<Decimal128Type>().clone(),
        })
    }

    fn add(&self, (sum, count): &mut Self::State, values: &Self::Input, row: usize) -> Result<()> {
        *sum = sum.wrapping_add(i256::from_i128(values.value(row)));
        *count += 1;
        Ok(())
    }

    fn write(&self, (sum, count): &mut Self::State, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(sum.to_le_bytes().into_iter().chain(count.to_le_bytes()));
        Ok(())
    }

    fn merge(&self, (sum, count): &mut Self::State, bytes: &[u8]) -> Result<()> {
        if let Some((other_sum, other_count)) = bytes.first_chunk().zip(bytes.last_chunk()) {
            *sum = sum.wrapping_add(i256::from_le_bytes(*other_sum));
            *count += i64::from_le_bytes(*other_count);
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Self::State]) -> Result<ArrayRef> {
        let sums = states.iter().map(|(sum, count)| (*count > 0).then_some(*sum));
        let sums: ArrayRef = Arc::new(sums.collect::<Decimal256Array>());
        let counts = Arc::new(Int64Array::from_iter_values(states.iter().map(|(_, count)| *count)));
        Ok(Arc::new(StructArray::try_from(vec![("sum", sums), ("count", counts)])?))
    }

    fn heap_size(_: &Self::State) -> usize {
        0
    }
}
