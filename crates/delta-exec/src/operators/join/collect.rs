//! Reads the build side: into memory if it fits, and else into buckets.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::JoinSide;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::Plan;
use super::keys;
use super::spec::Spec;
use crate::operators::buckets::{Buckets, Stored};
use crate::operators::hashing::{BUCKETS, buckets_of};
use crate::operators::memory::{Memory, compact, size_of_batch};
use crate::operators::tasks::{each_partition, side_by_side};
use crate::sizes::size_of_array;

/// Rows in buckets go to the file once they take this much. Larger writes would be no faster, and
/// the memory is of more use to the joins below and above.
const MAX_WAITING_BYTES: usize = 16 << 20;

pub(super) enum Collected {
    InMemory(Vec<RecordBatch>, Memory),
    Spilled(Vec<Stored>),
}

/// The size of the rows that are to become one build side.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Size {
    rows: usize,
    bytes: usize,
    /// The bytes of the columns with offsets, which have 32 bits.
    offset_bytes: usize,
}

impl Size {
    pub(super) fn of(batch: &RecordBatch) -> Self {
        let mut size = Self { rows: batch.num_rows(), ..Self::default() };
        for column in batch.columns() {
            let bytes = size_of_array(column);
            size.bytes += bytes;
            let data_type = column.data_type();
            if !data_type.is_primitive() && *data_type != DataType::Utf8View {
                size.offset_bytes += bytes;
            }
        }
        size
    }

    /// Adds `more` and reserves the memory for all. Returns false if they cannot be one build side.
    pub(super) fn grow(&mut self, more: Self, spec: &Spec, memory: &Memory) -> bool {
        self.rows += more.rows;
        self.bytes += more.bytes;
        self.offset_bytes += more.offset_bytes;
        self.rows.max(self.offset_bytes) < i32::MAX as usize
            && memory.try_resize(spec.footprint(self.rows, self.bytes))
    }
}

/// The memory of all partitions together.
struct Budget {
    memory: Memory,
    /// It is `None` from the first batch that did not fit.
    size: Mutex<Option<Size>>,
}

impl Budget {
    fn admits(&self, batch: &RecordBatch, spec: &Spec) -> bool {
        let more = Size::of(batch);
        let mut size = self.size.lock().unwrap_or_else(PoisonError::into_inner);
        size.take_if(|size| !size.grow(more, spec, &self.memory));
        size.is_some()
    }
}

pub(super) async fn collect(
    spec: &Arc<Spec>,
    input: &Plan,
    context: &Arc<TaskContext>,
) -> Result<Collected> {
    let size = Mutex::new(Some(Size::default()));
    let budget = Arc::new(Budget { memory: Memory::new("a join", context), size });
    // Each partition stops at the first batch that does not fit, and returns the rest of its input.
    let partitions = each_partition(input, context, |_, mut input| {
        let spec = Arc::clone(spec);
        let budget = Arc::clone(&budget);
        async move {
            let mut batches = Vec::new();
            while let Some(batch) = input.try_next().await? {
                let batch = compact(batch)?;
                let fits = budget.admits(&batch, &spec);
                batches.push(batch);
                if !fits {
                    return Ok((batches, Some(input)));
                }
            }
            Ok((batches, None))
        }
    });
    let partitions = partitions.await?;
    if partitions.iter().all(|(_, rest)| rest.is_none()) {
        let memory = Memory::new("a join", context);
        memory.resize(budget.memory.size());
        let batches = partitions.into_iter().flat_map(|(batches, _)| batches);
        return Ok(Collected::InMemory(batches.collect(), memory));
    }
    drop(budget);
    let jobs = partitions.into_iter().map(|(batches, rest)| {
        let rows = stream::iter(batches).map(Ok).chain(stream::iter(rest).flatten());
        divide(rows, Arc::clone(spec), JoinSide::Left, 0, Arc::clone(context))
    });
    Ok(Collected::Spilled(Stored::unite(side_by_side(jobs.collect()).await?)))
}

/// Divides the `rows` of one side into buckets by their keys. Without keys there is one bucket.
pub(super) async fn divide(
    rows: impl Stream<Item = Result<RecordBatch>>,
    spec: Arc<Spec>,
    side: JoinSide,
    level: u32,
    context: Arc<TaskContext>,
) -> Result<Vec<Stored>> {
    let is_build = side == JoinSide::Left;
    let schema = Arc::clone(if is_build { &spec.build } else { &spec.probe });
    let evaluate = if is_build { keys::of_build } else { keys::of_probe };
    let count = if spec.keys.is_empty() { 1 } else { BUCKETS };
    let mut buckets = Buckets::new("a join", schema, count, &context);
    let mut waiting = 0;
    let mut rows = pin!(rows);
    while let Some(batch) = rows.try_next().await? {
        waiting += size_of_batch(&batch);
        if spec.keys.is_empty() {
            buckets.push(0, batch)?;
        } else {
            let keys = evaluate(&spec.keys, &batch)?;
            buckets.scatter(&batch, &buckets_of(&keys, batch.num_rows(), level)?)?;
        }
        if waiting > MAX_WAITING_BYTES {
            buckets.spill()?;
            waiting = 0;
        }
        tokio::task::coop::consume_budget().await;
    }
    buckets.finish()
}
