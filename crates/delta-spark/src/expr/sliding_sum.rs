//! `sum` and `avg` of floats over a window frame whose start moves.
//!
//! DataFusion subtracts the rows that leave the frame, which cannot undo a NaN, an infinity, or the
//! precision lost to a large value. This accumulator sums the whole frame again for each row, as
//! Spark does.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};

pub(crate) fn function(is_mean: bool) -> Arc<AggregateUDF> {
    Arc::new(create_udaf(
        if is_mean { "sliding_avg" } else { "sliding_sum" },
        vec![DataType::Float64],
        Arc::new(DataType::Float64),
        Volatility::Immutable,
        Arc::new(move |_| Ok(Box::new(Frame { values: VecDeque::new(), is_mean }))),
        Arc::default(),
    ))
}

#[derive(Debug)]
struct Frame {
    values: VecDeque<Option<f64>>,
    is_mean: bool,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, entering: &[ArrayRef]) -> Result<()> {
        self.values.extend(entering[0].as_primitive::<Float64Type>());
        Ok(())
    }

    fn retract_batch(&mut self, leaving: &[ArrayRef]) -> Result<()> {
        self.values.drain(..leaving[0].len().min(self.values.len()));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let (sum, count) = self
            .values
            .iter()
            .flatten()
            .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        Ok(ScalarValue::Float64((count > 0.0).then_some(if self.is_mean {
            sum / count
        } else {
            sum
        })))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.values.capacity() * size_of::<Option<f64>>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window frame is never merged")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window frame is never merged")
    }
}
