//! Evaluates any aggregate over a sliding window frame, without needing it to retract rows.
//!
//! When rows leave the frame, the result is recomputed from the remaining rows, as in Spark. That
//! takes time proportional to the frame. So for a long frame and a small state, the state of each
//! suffix of the frame is computed once, and later merged with the state of the rows added since.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl};
use datafusion::physical_expr::PhysicalExpr;

use super::Corrected;
use crate::sizes::size_of_array;

/// Up to this many rows, computing the result again is faster than merging states.
const MAX_RECOMPUTED_ROWS: usize = 256;

/// The arguments needed to create a new accumulator. A window aggregate has no ORDER BY argument.
#[derive(Debug)]
struct Call {
    function: Corrected,
    name: String,
    schema: Schema,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
    result: FieldRef,
    ignore_nulls: bool,
    is_distinct: bool,
}

impl Call {
    fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(AccumulatorArgs {
            return_field: Arc::clone(&self.result),
            schema: &self.schema,
            ignore_nulls: self.ignore_nulls,
            order_bys: &[],
            is_reversed: false,
            name: &self.name,
            is_distinct: self.is_distinct,
            exprs: &self.arguments,
            expr_fields: &self.fields,
        })
    }
}

/// An accumulator that supports `retract_batch` for any aggregate. It splits the frame into older
/// rows, kept as precomputed states, and newer rows, kept as input batches.
#[derive(Debug)]
pub(super) struct Sliding {
    call: Call,
    has_small_state: bool,
    /// For each older row of the frame, the state over the rows from it to the last older row. The
    /// entry of the oldest row is last.
    older: Vec<Vec<ScalarValue>>,
    /// The function's arguments for the rows that follow the older rows, in batches.
    newer: Vec<Vec<ArrayRef>>,
    /// A cached accumulator over exactly the rows in `newer`, or `None` if it must be rebuilt.
    newer_accumulator: Option<Box<dyn Accumulator>>,
}

fn slice(columns: &[ArrayRef], offset: usize, length: usize) -> Vec<ArrayRef> {
    columns.iter().map(|column| column.slice(offset, length)).collect()
}

impl Sliding {
    pub(super) fn new(function: Corrected, args: &AccumulatorArgs, has_small_state: bool) -> Self {
        let call = Call {
            function,
            name: args.name.to_owned(),
            schema: args.schema.clone(),
            arguments: args.exprs.to_vec(),
            fields: args.expr_fields.to_vec(),
            result: Arc::clone(&args.return_field),
            ignore_nulls: args.ignore_nulls,
            is_distinct: args.is_distinct,
        };
        Self {
            call,
            has_small_state,
            older: Vec::new(),
            newer: Vec::new(),
            newer_accumulator: None,
        }
    }

    /// Empties `newer`, and returns its rows as one batch, along with the row count.
    fn take_newer(&mut self) -> Result<(Vec<ArrayRef>, usize)> {
        let batches = std::mem::take(&mut self.newer);
        let columns = (0..batches.first().map_or(0, Vec::len)).map(|index| {
            let parts: Vec<&dyn Array> =
                batches.iter().map(|batch| batch[index].as_ref()).collect();
            concat(&parts)
        });
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let rows = columns.first().map_or(0, |column| column.len());
        Ok((columns, rows))
    }
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, entering: &[ArrayRef]) -> Result<()> {
        self.newer.push(entering.to_vec());
        self.newer_accumulator
            .as_mut()
            .map_or(Ok(()), |accumulator| accumulator.update_batch(entering))
    }

    fn retract_batch(&mut self, leaving: &[ArrayRef]) -> Result<()> {
        let count = leaving.first().map_or(0, |column| column.len());
        let from_older = count.min(self.older.len());
        self.older.truncate(self.older.len() - from_older);
        if count == from_older {
            return Ok(());
        }
        self.newer_accumulator = None;
        let (columns, rows) = self.take_newer()?;
        let first = rows.min(count - from_older);
        if self.has_small_state && rows - first > MAX_RECOMPUTED_ROWS {
            let mut accumulator = self.call.accumulator()?;
            for row in (first..rows).rev() {
                accumulator.update_batch(&slice(&columns, row, 1))?;
                self.older.push(accumulator.state()?);
            }
        } else if first < rows {
            self.newer.push(slice(&columns, first, rows - first));
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let newer_accumulator = match &mut self.newer_accumulator {
            Some(accumulator) => accumulator,
            none => {
                let mut accumulator = self.call.accumulator()?;
                self.newer.iter().try_for_each(|batch| accumulator.update_batch(batch))?;
                none.insert(accumulator)
            }
        };
        let Some(older) = self.older.last() else { return newer_accumulator.evaluate() };
        let states = older.iter().cloned().zip(newer_accumulator.state()?);
        let states = states.map(|(older, newer)| ScalarValue::iter_to_array([older, newer]));
        let mut whole = self.call.accumulator()?;
        whole.merge_batch(&states.collect::<Result<Vec<_>>>()?)?;
        whole.evaluate()
    }

    fn size(&self) -> usize {
        // Most are slices of one row, for each of which Arrow would count the whole batch.
        let bytes = |column: &ArrayRef| size_of_val(column.as_ref()) + size_of_array(column);
        let newer = self.newer.iter().flatten().map(bytes);
        size_of::<Self>()
            + self.older.iter().map(ScalarValue::size_of_vec).sum::<usize>()
            + newer.sum::<usize>()
            + self.newer_accumulator.as_ref().map_or(0, |accumulator| accumulator.size())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a sliding frame has no partial result")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a sliding frame has no partial result")
    }
}
