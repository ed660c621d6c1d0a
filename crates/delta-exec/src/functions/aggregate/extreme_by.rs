//! `max_by` and `min_by`, which unlike an ordered `first_value` also work over a window.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

/// `max_by(value, key)` and `min_by(value, key)`: the value in the row with the extreme key.
pub fn extremes_by() -> [Arc<AggregateUDF>; 2] {
    [true, false].map(|is_max| {
        let signature = Signature::any(2, Volatility::Immutable);
        super::corrected(Arc::new(AggregateUDF::from(ExtremeBy { is_max, signature })))
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ExtremeBy {
    is_max: bool,
    signature: Signature,
}

impl AggregateUDFImpl for ExtremeBy {
    fn name(&self) -> &str {
        if self.is_max { "max_by" } else { "min_by" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let fields = ["value", "key"].into_iter().zip(args.input_fields).map(|(part, field)| {
            Field::new(format_state_name(args.name, part), field.data_type().clone(), true)
        });
        Ok(fields.map(Arc::new).collect())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let null = |index: usize| ScalarValue::try_from(args.expr_fields[index].data_type());
        Ok(Box::new(Extreme { is_max: self.is_max, value: null(0)?, key: null(1)? }))
    }
}

#[derive(Debug)]
struct Extreme {
    is_max: bool,
    value: ScalarValue,
    /// The best key so far, or NULL if no row has had a non-NULL key.
    key: ScalarValue,
}

impl Accumulator for Extreme {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let keys = &values[1];
        // In this order the greatest key comes first for `max_by`, and the least for `min_by`. A
        // NULL inside a nested key counts as less than all values.
        let order = SortOptions { descending: self.is_max, nulls_first: !self.is_max };
        let compare = make_comparator(keys, keys, order)?;
        let nulls = keys.logical_nulls();
        // Among rows with equal keys, the last row wins, as in Spark.
        let rows = (0..keys.len()).rev();
        let rows = rows.filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
        if let Some(best) = rows.min_by(|left, right| compare(*left, *right))
            && (self.key.is_null()
                || make_comparator(keys, &self.key.to_array()?, order)?(best, 0).is_le())
        {
            self.value = ScalarValue::try_from_array(&values[0], best)?;
            self.key = ScalarValue::try_from_array(keys, best)?;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.value.clone(), self.key.clone()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.value.clone())
    }

    fn size(&self) -> usize {
        self.value.size() + self.key.size()
    }
}
