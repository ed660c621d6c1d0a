//! Brings whole partitions into the order of a window, in memory or through the external sort.

use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortColumn, concat_batches};
use datafusion::error::Result;
use futures::TryStreamExt;

use super::calls::{Rank, Top, Window};
use super::functions::Arranged;
use super::marks::Marks;
use super::table::Table;
use super::task::{MAX_BUFFERS, NAME, Task};
use crate::operators::buckets::{Buckets, Stored};
use crate::operators::memory::{Memory, with_few_buffers};
use crate::operators::sort::external::{Sorter, rows_per_batch, stream_of, trimmed};
use crate::operators::sort::kernel::{BYTES_PER_ROW, Sorted, sort, sort_columns, take_rows};

/// More rows are divided, or sorted on all cores, even if they fit in memory.
const MAX_ROWS_IN_MEMORY: usize = 1 << 19;
const MAX_BYTES_IN_MEMORY: usize = 128 << 20;

/// Returns the memory for [`in_memory`], unless `rows` are too many.
pub(super) fn reserve(task: &Task, rows: &Stored) -> Option<Memory> {
    let memory = task.memory();
    let bytes = 2 * rows.bytes() + BYTES_PER_ROW * rows.num_rows();
    if rows.bytes() <= memory.batch_bytes() && rows.num_rows() <= MAX_ROWS_IN_MEMORY {
        memory.resize(bytes);
        return Some(memory);
    }
    let is_small = rows.num_rows() <= MAX_ROWS_IN_MEMORY && rows.bytes() <= MAX_BYTES_IN_MEMORY;
    (is_small && memory.try_resize(bytes)).then_some(memory)
}

pub(super) fn in_memory(
    task: &Task,
    window: &Window,
    rows: Stored,
    memory: Memory,
) -> Result<Arranged> {
    let _timer = task.time.timer();
    let all = concat_batches(&window.rows_schema, &rows.batches().collect::<Result<Vec<_>>>()?)?;
    drop(rows);
    let all = with_few_buffers(all, MAX_BUFFERS)?;
    let mut keys = partition_keys(task, &all)?;
    let partition_keys = keys.len();
    keys.extend(sort_columns(&window.order_by, &all)?);
    let mut sorted = sort(&keys, all.num_rows())?;
    let mut starts = Starts::new(partition_keys, keys.len());
    if let Some(top) = window.top {
        keep_top(&mut sorted, top, &starts);
    }
    starts.append(&sorted.shared);
    let chunks = sorted.order.chunks(rows_per_batch(&all, memory.batch_bytes(), &task.context));
    let max_held = memory.share() / 8;
    let rows = chunks.map(|rows| trimmed(take_rows(&all, rows)?, max_held));
    let rows: Arc<[_]> = rows.collect::<Result<_>>()?;
    let inputs = rows.iter().map(|rows| window.inputs_of(rows)).collect::<Result<_>>()?;
    Ok(starts.finish(Table::Memory(rows), Table::Memory(inputs), memory))
}

/// Returns keys that bring the rows of each partition together.
fn partition_keys(task: &Task, rows: &RecordBatch) -> Result<Vec<SortColumn>> {
    let keys = sort_columns(&task.partition_by, rows)?;
    // Strings are numbered faster than they are sorted. A small result looks better sorted.
    if task.is_one_batch(rows.num_rows())
        || keys.iter().all(|key| key.values.data_type().is_primitive())
    {
        return Ok(keys);
    }
    let keys: Vec<_> = keys.into_iter().map(|key| key.values).collect();
    let mut groups = Vec::new();
    task.grouper()?.intern(&keys, rows.num_rows(), &mut groups)?;
    let numbers = UInt32Array::from_iter_values(groups.into_iter().map(|group| group as u32));
    Ok(vec![SortColumn { values: Arc::new(numbers), options: None }])
}

fn keep_top(sorted: &mut Sorted, top: Top, starts: &Starts) {
    let mut kept = 0;
    let mut number = 0;
    let mut rank = 0;
    for place in 0..sorted.order.len() {
        let shared = sorted.shared[place];
        if shared < starts.partition_keys {
            number = 0;
            rank = 0;
        }
        number += 1;
        if number == 1 || shared < starts.all_keys || top.rank == Rank::RowNumber {
            rank = if top.rank == Rank::Dense { rank + 1 } else { number };
        }
        sorted.order[kept] = sorted.order[place];
        sorted.shared[kept] = shared;
        kept += usize::from(rank <= top.count);
    }
    sorted.order.truncate(kept);
    sorted.shared.truncate(kept);
}

/// Only two bits of each row stay in memory for certain.
pub(super) async fn externally(task: &Task, window: &Window, rows: Stored) -> Result<Arranged> {
    let keys = [&task.partition_by[..], &window.order_by].concat();
    let schema = &window.rows_schema;
    let mut batches = stream_of(rows.batches());
    drop(rows);
    if !keys.is_empty() {
        let sorter = Sorter {
            schema: Arc::clone(schema),
            keys: keys.clone(),
            fetch: usize::MAX,
            context: Arc::clone(&task.context),
            time: task.time.clone(),
        };
        batches = sorter.sort(vec![batches]).await?;
    }
    let mut rows = Buckets::new(NAME, Arc::clone(schema), 1, &task.context);
    let mut inputs = Buckets::new(NAME, Arc::clone(&window.inputs_schema), 0, &task.context);
    let memory = task.memory();
    // Each call has several readers, each of which holds a batch.
    let bucket = inputs.add_bucket(memory.batch_bytes() / window.calls.len());
    let mut starts = Starts::new(task.partition_by.len(), keys.len());
    let mut last: Option<RecordBatch> = None;
    while let Some(batch) = batches.try_next().await? {
        let _timer = task.time.timer();
        let shared = |batch: &RecordBatch| -> Result<_> {
            Ok(sort(&sort_columns(&keys, batch)?, batch.num_rows())?.shared)
        };
        let mut own = shared(&batch)?;
        if let Some(last) = &last {
            own[0] = shared(&concat_batches(schema, [last, &batch.slice(0, 1)])?)?[1];
        }
        starts.append(&own);
        memory.resize(starts.peers.len() / 4);
        last = Some(batch.slice(batch.num_rows() - 1, 1));
        if !window.inputs.is_empty() {
            inputs.push(bucket, window.inputs_of(&batch)?)?;
        }
        rows.push(0, batch)?;
    }
    drop(batches);
    let table = |buckets: Buckets| -> Result<_> { Ok(Table::Stored(buckets.finish()?.remove(0))) };
    Ok(starts.finish(table(rows)?, table(inputs)?, memory))
}

/// Notes which rows start a partition, and which a group of peers.
struct Starts {
    partition_keys: u16,
    all_keys: u16,
    partitions: BooleanBufferBuilder,
    peers: BooleanBufferBuilder,
}

impl Starts {
    fn new(partition_keys: usize, all_keys: usize) -> Self {
        Self {
            partition_keys: partition_keys as u16,
            all_keys: all_keys as u16,
            partitions: BooleanBufferBuilder::new(0),
            peers: BooleanBufferBuilder::new(0),
        }
    }

    /// `shared` says how many keys each row has in common with the one before.
    fn append(&mut self, shared: &[u16]) {
        let both = [(&mut self.partitions, self.partition_keys), (&mut self.peers, self.all_keys)];
        for (starts, keys) in both {
            starts.append_buffer(&BooleanBuffer::collect_bool(shared.len(), |row| {
                shared[row] < keys
            }));
            if !starts.is_empty() {
                starts.set_bit(0, true);
            }
        }
    }

    fn finish(mut self, rows: Table, inputs: Table, memory: Memory) -> Arranged {
        let partitions = Marks::new(&self.partitions.finish());
        Arranged { rows, inputs, partitions, peers: Marks::new(&self.peers.finish()), memory }
    }
}
