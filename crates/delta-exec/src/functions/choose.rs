//! A CASE whose conditions and results have been computed for all rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt8Array};
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

/// Each condition costs a pass over all rows, where CASE looks only at those that are left.
pub(crate) const MAX_BRANCHES: usize = 16;

/// Returns the function. It takes the result after ELSE, and then each condition and its result.
pub(crate) fn function() -> ScalarUDF {
    Choose(Signature::variadic_any(Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Choose(Signature);

impl ScalarUDFImpl for Choose {
    fn name(&self) -> &str {
        "__choose"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = call.arg_fields.iter().step_by(2).any(|result| result.is_nullable());
        Ok(Arc::new(Field::new(self.name(), call.arg_fields[0].data_type().clone(), is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let chosen = first_true(call.args.iter().skip(1).step_by(2), call.number_rows)?;
        let results = call.args.iter().step_by(2).map(|result| match result {
            ColumnarValue::Array(values) => Ok(Arc::clone(values)),
            ColumnarValue::Scalar(value) => value.to_array(),
        });
        let results = results.collect::<Result<Vec<ArrayRef>>>()?;
        let results: Vec<&dyn Array> = results.iter().map(AsRef::as_ref).collect();
        if results.iter().all(|result| result.len() == 1) {
            return Ok(take(&concat(&results)?, &UInt8Array::from(chosen), None)?.into());
        }
        // Every row of a constant is its one value.
        let masks: Vec<_> =
            results.iter().map(|result| if result.len() == 1 { 0 } else { usize::MAX }).collect();
        let places = chosen.into_iter().map(usize::from).enumerate();
        let places: Vec<_> = places.map(|(row, result)| (result, row & masks[result])).collect();
        Ok(interleave(&results, &places)?.into())
    }
}

/// Returns for each row the number, from 1, of its first condition that is true, or else 0.
fn first_true<'a>(
    conditions: impl Iterator<Item = &'a ColumnarValue>,
    rows: usize,
) -> Result<Vec<u8>> {
    const ONES: u64 = u64::MAX / 255;
    // Each word has the numbers of eight rows.
    let mut words = vec![0_u64; rows.div_ceil(8)];
    for (condition, number) in conditions.zip(1..) {
        let condition = condition.to_array(rows)?;
        let Some(condition) = condition.as_boolean_opt() else {
            return internal_err!("a condition of CASE is no boolean");
        };
        let holds = match condition.nulls() {
            Some(known) => (condition.values() & known.inner()).sliced(),
            None => condition.values().sliced(),
        };
        // Gives 1 for each byte that is not 0. No byte is above 128, so none carries.
        let non_zero = |bytes: u64| ((bytes + ONES * 127) >> 7) & ONES;
        for (word, bits) in words.iter_mut().zip(holds.iter()) {
            let holds = non_zero((u64::from(*bits) * ONES) & 0x8040_2010_0804_0201);
            *word |= (holds & !non_zero(*word)) * number;
        }
    }
    let mut numbers: Vec<_> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    numbers.truncate(rows);
    Ok(numbers)
}
