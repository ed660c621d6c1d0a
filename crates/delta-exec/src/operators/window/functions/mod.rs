//! Computes window functions over sorted rows, a batch at a time.

mod accumulated;
mod folds;
mod pace;
mod picks;
mod ranks;
mod short_frames;
mod sums;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, RecordBatch, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, SchemaRef, i256};
use datafusion::error::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::calls::{Call, Function, Window};
use super::frames::{Chunk, Frames};
use super::marks::Marks;
use super::table::{BatchIterator, Reader, Table};
use crate::functions::aggregate::{SLIDING_AVG, SLIDING_SUM};
use crate::operators::memory::Memory;
use crate::operators::sort::codes::is_stored_signed;
use crate::sizes::size_of_array;
use pace::Pace;

/// Whole partitions, in the order of a window.
pub(super) struct Arranged {
    pub(super) rows: Table,
    /// The window's inputs for each of the rows.
    pub(super) inputs: Table,
    /// The first row of each partition.
    pub(super) partitions: Marks,
    /// The first row of each group of peers.
    pub(super) peers: Marks,
    /// Counts the rows until their results are computed.
    pub(super) memory: Memory,
}

/// Computes one function for consecutive chunks of rows.
trait Evaluator: Send {
    fn evaluate(&mut self, chunk: &Chunk) -> Result<ArrayRef>;

    /// Returns the bytes that it holds, as far as they grow with the frame.
    fn size(&self) -> usize {
        0
    }
}

/// What an evaluator is made from.
#[derive(Clone, Copy)]
struct Setup<'a> {
    call: &'a Call,
    arranged: &'a Arranged,
}

impl Setup<'_> {
    fn frames(self) -> Frames {
        Frames::new(&self.call.frame, &self.arranged.peers, &self.arranged.inputs)
    }

    fn arguments(self) -> Reader {
        self.arranged.inputs.reader(self.call.arguments.clone())
    }

    fn result_type(self) -> DataType {
        self.call.field.data_type().clone()
    }
}

/// A batch, and the partition of each of its rows.
type Rows = (RecordBatch, Vec<Range<usize>>);

/// The rows with their results.
pub(super) struct Results {
    rows: BatchIterator,
    /// The rest of a batch that was cut short.
    waiting: Option<Rows>,
    pace: Option<Pace>,
    done: usize,
    partitions: Marks,
    evaluators: Vec<Box<dyn Evaluator>>,
    schema: SchemaRef,
    _rows_memory: Memory,
    memory: Memory,
}

impl Results {
    /// `memory` is for the state of the functions.
    pub(super) fn new(window: &Window, arranged: Arranged, memory: Memory) -> Result<Self> {
        let evaluator = |call: &Call| -> Result<Box<dyn Evaluator>> {
            let setup = Setup { call, arranged: &arranged };
            Ok(match &call.function {
                Function::Pick(pick) => Box::new(picks::Picks::new(setup, pick)?),
                Function::Aggregate(function) => {
                    let types = &window.inputs_schema.fields()[call.arguments.clone()];
                    aggregate(setup, function, types[0].data_type())
                }
                _ => Box::new(ranks::Ranks::new(setup)),
            })
        };
        let has_arrays = window.calls.iter().any(|call| call.field.data_type().is_nested());
        Ok(Self {
            waiting: None,
            pace: has_arrays.then(|| Pace::new(memory.batch_bytes())),
            evaluators: window.calls.iter().map(evaluator).collect::<Result<_>>()?,
            rows: arranged.rows.batches(),
            done: 0,
            partitions: arranged.partitions,
            schema: Arc::clone(&window.schema),
            _rows_memory: arranged.memory,
            memory,
        })
    }

    /// Returns `batch`, which has the next rows, with the partition of each.
    fn with_partitions(&mut self, batch: RecordBatch) -> Rows {
        let end = self.done + batch.num_rows();
        let mut partitions = Vec::with_capacity(batch.num_rows());
        while partitions.len() < batch.num_rows() {
            let partition = self.partitions.run_of(self.done + partitions.len());
            partitions.resize(partition.end.min(end) - self.done, partition);
        }
        (batch, partitions)
    }

    fn extend(&mut self, (mut batch, mut partitions): Rows) -> Result<RecordBatch> {
        let count = self.pace.as_ref().map_or(usize::MAX, |pace| pace.rows(&partitions));
        if count < partitions.len() {
            let rest = batch.slice(count, partitions.len() - count);
            self.waiting = Some((rest, partitions.split_off(count)));
            batch = batch.slice(0, count);
        }
        let chunk = Chunk { rows: self.done..self.done + partitions.len(), partitions };
        self.done = chunk.rows.end;
        let mut columns = batch.columns().to_vec();
        for evaluator in &mut self.evaluators {
            columns.push(evaluator.evaluate(&chunk)?);
        }
        if let Some(pace) = &mut self.pace {
            let results = columns[batch.num_columns()..].iter();
            pace.observe(&chunk.partitions, results.map(|own| size_of_array(own)).sum());
        }
        self.memory.require(self.evaluators.iter().map(|evaluator| evaluator.size()).sum())?;
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}

impl Iterator for Results {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let rows = match self.waiting.take() {
            Some(rows) => Ok(rows),
            None => self.rows.next()?.map(|batch| self.with_partitions(batch)),
        };
        Some(rows.and_then(|rows| self.extend(rows)))
    }
}

/// Chooses a loop over plain numbers if there is one, and the function's accumulator otherwise.
fn aggregate(
    setup: Setup,
    function: &Arc<AggregateFunctionExpr>,
    argument: &DataType,
) -> Box<dyn Evaluator> {
    let result = setup.result_type();
    let is_alike = std::mem::discriminant(argument) == std::mem::discriminant(&result);
    let name = if function.is_distinct() { "" } else { function.fun().name() };
    let is_max = name == "max";
    match (name, &result) {
        ("count", DataType::Int64) => return Box::new(sums::Counts::new(setup)),
        _ if !is_alike => {}
        ("sum", DataType::Int64) => return sums::exact::<i64>(setup),
        ("sum", DataType::Decimal128(..)) => return sums::exact::<i128>(setup),
        ("sum", DataType::Decimal256(..)) => return sums::exact::<i256>(setup),
        ("sum" | SLIDING_SUM, DataType::Float64) => return folds::total(setup, false),
        ("avg" | SLIDING_AVG, DataType::Float64) => return folds::total(setup, true),
        ("min" | "max", _) if is_stored_signed(&result) => match result.primitive_width() {
            Some(4) => return folds::extreme::<i32>(setup, is_max),
            Some(8) => return folds::extreme::<i64>(setup, is_max),
            Some(16) => return folds::extreme::<i128>(setup, is_max),
            _ => {}
        },
        _ => {}
    }
    Box::new(accumulated::Accumulated::new(setup, Arc::clone(function)))
}

/// Returns an array of a primitive type, in which a row is NULL if its count is zero.
fn array_of<T: ArrowNativeType>(
    data_type: &DataType,
    values: Vec<T>,
    counts: &[i64],
) -> Result<ArrayRef> {
    let nulls =
        counts.contains(&0).then(|| counts.iter().map(|count| *count > 0).collect::<NullBuffer>());
    let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
}
