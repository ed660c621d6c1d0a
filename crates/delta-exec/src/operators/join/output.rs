//! Puts the batches of a join together.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array,
    new_empty_array, new_null_array,
};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::JoinSide;
use datafusion::error::Result;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::parallel::Threads;

/// Taking rows from a column of strings copies the list of its buffers, so the list is kept short.
const MAX_STRING_BUFFERS: usize = 256;

/// The most small batches that wait to be merged, so that a LIMIT above gets its rows in time.
const MAX_WAITING_BATCHES: usize = 32;

/// The work of a join in short steps, of which some give rows.
pub(super) type Steps = BoxStream<'static, Result<Option<RecordBatch>>>;

/// Where the columns of one side come from.
pub(super) enum Side<'a> {
    Whole(&'a RecordBatch),
    Rows(&'a RecordBatch, UInt32Array),
    Nulls,
}

impl<'a> Side<'a> {
    /// Returns the `rows` of `batch`, which need no copy if they are all of it in order.
    pub(super) fn of(batch: &'a RecordBatch, rows: Vec<u32>) -> Self {
        let in_order = || (0..).zip(&rows).fold(true, |all, (at, &row)| all & (at == row));
        if rows.len() == batch.num_rows() && in_order() {
            Self::Whole(batch)
        } else {
            Self::Rows(batch, rows.into())
        }
    }
}

/// The rows of a batch to be.
pub(super) struct Joined<'a> {
    pub len: usize,
    pub build: Side<'a>,
    pub probe: Side<'a>,
    pub mark: Option<BooleanArray>,
}

impl Joined<'_> {
    pub(super) fn gather(
        &self,
        schema: &SchemaRef,
        sources: &[ColumnIndex],
    ) -> Result<RecordBatch> {
        let columns = sources.iter().zip(schema.fields()).map(|(source, field)| {
            let side = match (source.side, &self.mark) {
                (JoinSide::None, Some(mark)) => return Ok(Arc::new(mark.clone()) as ArrayRef),
                (JoinSide::Left, _) => &self.build,
                _ => &self.probe,
            };
            Ok(match side {
                Side::Whole(batch) => Arc::clone(batch.column(source.index)),
                Side::Rows(batch, rows) => take(batch.column(source.index), rows, None)?,
                Side::Nulls => new_null_array(field.data_type(), self.len),
            })
        });
        batch_of(schema, columns.collect::<Result<_>>()?, self.len)
    }
}

fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// Makes one batch of several. Each column's pieces are freed as soon as they are copied.
pub(super) fn merge(
    schema: &SchemaRef,
    batches: Vec<RecordBatch>,
    threads: Threads,
) -> Result<RecordBatch> {
    let rows = batches.iter().map(RecordBatch::num_rows).sum();
    let pieces = |index| batches.iter().map(|batch| Arc::clone(batch.column(index))).collect();
    let columns: Vec<Vec<_>> = (0..schema.fields().len()).map(pieces).collect();
    drop(batches);
    let columns =
        threads.map(columns.into_iter().zip(schema.fields().iter()), |(pieces, field)| {
            if pieces.is_empty() {
                Ok(new_empty_array(field.data_type()))
            } else {
                merge_column(pieces)
            }
        });
    batch_of(schema, columns.into_iter().collect::<Result<_>>()?, rows)
}

fn merge_column(mut pieces: Vec<ArrayRef>) -> Result<ArrayRef> {
    let whole = |pieces: &[ArrayRef]| concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    let buffers = |piece: &ArrayRef| match piece.data_type() {
        DataType::Utf8View => piece.as_string_view().data_buffers().len(),
        DataType::BinaryView => piece.as_binary_view().data_buffers().len(),
        _ => 0,
    };
    if pieces.iter().map(buffers).sum::<usize>() > MAX_STRING_BUFFERS {
        let mut copies = Vec::<ArrayRef>::new();
        let step = pieces.len().div_ceil(16);
        while !pieces.is_empty() {
            let part = whole(&pieces.drain(..step.min(pieces.len())).collect::<Vec<_>>())?;
            copies.push(match part.as_string_view_opt() {
                Some(strings) => Arc::new(strings.gc()),
                None => Arc::new(part.as_binary_view().gc()),
            });
        }
        pieces = copies;
    }
    Ok(whole(&pieces)?)
}

/// Runs the steps, and returns their rows in order, with small batches merged.
pub(super) fn coalesced(
    steps: Steps,
    schema: SchemaRef,
    batch_size: usize,
) -> impl Stream<Item = Result<RecordBatch>> {
    let state = Coalescer { steps: Some(steps), schema, enough: batch_size / 4, large: None };
    stream::try_unfold(state, async |mut state| Ok(state.next().await?.map(|rows| (rows, state))))
        .fuse()
}

struct Coalescer {
    /// It is dropped at its end, and the build side with it.
    steps: Option<Steps>,
    schema: SchemaRef,
    /// A batch with this many rows is passed on as it is.
    enough: usize,
    /// A batch that follows the small ones that were returned last.
    large: Option<RecordBatch>,
}

impl Coalescer {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let mut small = Vec::new();
        let mut rows = 0;
        while self.large.is_none()
            && rows <= 2 * self.enough
            && small.len() < MAX_WAITING_BATCHES
            && let Some(steps) = &mut self.steps
        {
            match steps.try_next().await? {
                Some(Some(batch)) if batch.num_rows() >= self.enough => self.large = Some(batch),
                Some(Some(batch)) => {
                    rows += batch.num_rows();
                    small.push(batch);
                }
                Some(None) => {}
                None => self.steps = None,
            }
            tokio::task::coop::consume_budget().await;
        }
        if small.len() > 1 {
            return merge(&self.schema, small, Threads::ONE).map(Some);
        }
        Ok(small.pop().or_else(|| self.large.take()))
    }
}
