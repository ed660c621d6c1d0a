//! `sum` and `avg` over the window frames for which DataFusion's are wrong or missing.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility, create_udaf,
};
use delta_exec::functions::aggregate::{SLIDING_AVG, SLIDING_SUM, corrected};

use crate::registry::Call;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Total {
    Sum,
    Mean,
}

pub(super) fn functions() -> impl Iterator<Item = Arc<AggregateUDF>> {
    [Total::Sum, Total::Mean].into_iter().flat_map(|total| [total.sliding(), total.distinct()])
}

/// Returns the function that computes `total` for the clauses of `call`.
pub(super) fn total_for(call: &Call, total: Total, is_floating: bool) -> Arc<AggregateUDF> {
    match &call.clauses.window {
        Some(_) if call.clauses.is_distinct => total.distinct(),
        Some(window) if is_floating && !window.frame.is_ever_expanding() => total.sliding(),
        _ => total.plain(),
    }
}

impl Total {
    fn plain(self) -> Arc<AggregateUDF> {
        if self == Self::Sum { sum_udaf() } else { avg_udaf() }
    }

    fn sliding(self) -> Arc<AggregateUDF> {
        let is_mean = self == Self::Mean;
        Arc::new(create_udaf(
            if is_mean { SLIDING_AVG } else { SLIDING_SUM },
            vec![DataType::Float64],
            Arc::new(DataType::Float64),
            Volatility::Immutable,
            Arc::new(move |_| Ok(Box::new(Frame { values: VecDeque::new(), is_mean }))),
            Arc::default(),
        ))
    }

    fn distinct(self) -> Arc<AggregateUDF> {
        let name = if self == Self::Sum { "__distinct_sum" } else { "__distinct_avg" };
        corrected(Arc::new(Renamed(name, self.plain()).into()), false)
    }
}

/// A function under another name, by which a worker can tell its corrected form from the plain one.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Renamed(&'static str, Arc<AggregateUDF>);

impl AggregateUDFImpl for Renamed {
    fn name(&self) -> &str {
        self.0
    }

    fn signature(&self) -> &Signature {
        self.1.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.1.return_type(types)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.1.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.1.accumulator(call)
    }
}

/// The floats of a frame whose start moves, which are summed again for each row, as in Spark.
///
/// DataFusion subtracts the rows that leave the frame, which cannot undo a NaN, an infinity, or the
/// precision lost to a large value. Only DataFusion's window operators use this accumulator.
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
