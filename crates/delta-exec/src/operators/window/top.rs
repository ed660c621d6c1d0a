//! Drops rows that cannot be among the first of their partition, before they are stored or sorted.
//!
//! It keeps the smallest key prefixes of each partition, and drops the rows with a larger one. Rows
//! that it lets pass are ranked as usual, so it may forget what it knows, or give up, at any time.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::error::Result;

use super::calls::{Rank, Top};
use super::prefixes::Prefixes;
use super::task::Task;
use crate::operators::grouper::Grouper;
use crate::operators::memory::{Memory, compact};
use crate::operators::sort::kernel::{sort_columns, take_rows};

/// With more prefixes, looking them up takes longer than sorting the rows would.
const MAX_PREFIXES: usize = 1 << 21;

/// A dense rank has to search all prefixes of a partition for each row that it keeps.
const MAX_DENSE_COUNT: usize = 128;

/// After this many rows it is clear whether nearly every row has a partition of its own.
const SAMPLE_ROWS: usize = 1 << 17;

/// Rows are thinned out when this many are held for each that must stay, and a few batches more.
const HELD_PER_KEPT: usize = 3;
const SPARE_ROWS: usize = 1 << 16;

pub(super) struct Pruner<'a> {
    task: &'a Task,
    top: Top,
    /// `None` once it has given up.
    grouper: Option<Grouper>,
    /// For each partition, a heap of its `top.count` smallest prefixes, with the largest first.
    heaps: Vec<u128>,
    held: Vec<Held>,
    held_rows: usize,
    buffers: RecordBatchMemoryCounter,
    /// How many rows have come since it last forgot everything.
    seen: usize,
    memory: Memory,
}

/// A batch, and those of its rows that were among the first when they came.
struct Held {
    batch: RecordBatch,
    candidates: Vec<Candidate>,
}

#[derive(Clone, Copy)]
#[repr(Rust, packed(8))]
struct Candidate {
    prefix: u128,
    heap: u32,
    row: u32,
}

impl<'a> Pruner<'a> {
    pub(super) fn new(task: &'a Task, top: Top) -> Result<Self> {
        let max_count = if top.rank == Rank::Dense { MAX_DENSE_COUNT } else { MAX_PREFIXES };
        Ok(Self {
            task,
            top,
            grouper: (top.count <= max_count).then(|| task.grouper()).transpose()?,
            heaps: Vec::new(),
            held: Vec::new(),
            held_rows: 0,
            buffers: RecordBatchMemoryCounter::new(),
            seen: 0,
            memory: task.memory(),
        })
    }

    /// Takes a batch, and returns the rows that it no longer holds.
    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        let Some(grouper) = &mut self.grouper else { return Ok(vec![batch]) };
        let mut groups = Vec::new();
        grouper.intern(&self.task.partition_keys(&batch)?, batch.num_rows(), &mut groups)?;
        let partitions = grouper.len();
        let prefixes = partitions * self.top.count;
        let table_bytes = grouper.size() + prefixes * size_of::<u128>();
        let is_futile = self.seen >= SAMPLE_ROWS && partitions > self.seen / 10 * 9;
        if is_futile || prefixes > MAX_PREFIXES || table_bytes > self.memory.share() {
            let mut released = self.forget()?;
            released.push(batch);
            return Ok(released);
        }
        self.heaps.resize(prefixes, u128::MAX);
        self.seen += batch.num_rows();
        let candidates = self.admit(&batch, &groups)?;
        self.hold(Held { batch, candidates })?;
        if self.held_rows > HELD_PER_KEPT * prefixes + SPARE_ROWS || !self.reserve(table_bytes) {
            self.thin_out()?;
            // Ties can be many, and with little room it would do nothing but thin out.
            if self.held_rows > 2 * prefixes + SPARE_ROWS / 2
                || !self.memory.try_resize(table_bytes + 2 * self.held_bytes())
            {
                return self.forget();
            }
        }
        Ok(Vec::new())
    }

    /// Returns the rows that it still holds.
    pub(super) fn finish(mut self) -> Result<Vec<RecordBatch>> {
        self.forget()
    }

    fn held_bytes(&self) -> usize {
        self.buffers.memory_usage() + self.held_rows * size_of::<Candidate>()
    }

    fn reserve(&self, table_bytes: usize) -> bool {
        self.memory.try_resize(table_bytes + self.held_bytes())
    }

    fn admit(&mut self, batch: &RecordBatch, groups: &[usize]) -> Result<Vec<Candidate>> {
        let Top { rank, count } = self.top;
        let keys = sort_columns(&self.task.windows[0].order_by, batch)?;
        let prefixes = Prefixes::of(&keys, batch.num_rows());
        let keeps_ties = rank != Rank::RowNumber || !prefixes.is_exact;
        let mut candidates = Vec::with_capacity(groups.len());
        for (row, (group, &prefix)) in (0..).zip(groups.iter().zip(&prefixes.values)) {
            let heap = &mut self.heaps[group * count..][..count];
            if prefix < heap[0] {
                if rank != Rank::Dense || !heap.contains(&prefix) {
                    replace_largest(heap, prefix);
                }
            } else if prefix > heap[0] || !keeps_ties {
                continue;
            }
            candidates.push(Candidate { prefix, heap: (group * count) as u32, row });
        }
        Ok(candidates)
    }

    fn hold(&mut self, mut held: Held) -> Result<()> {
        if held.candidates.is_empty() {
            return Ok(());
        }
        if held.candidates.len() < held.batch.num_rows() / 4 {
            held.batch = compact(held.take_candidates()?)?;
            held.renumber();
            held.candidates.shrink_to_fit();
        }
        self.held_rows += held.batch.num_rows();
        self.buffers.count_batch(&held.batch);
        self.held.push(held);
        Ok(())
    }

    /// Lets go of all rows, and returns those that are still among the first.
    fn survivors(&mut self) -> Result<Vec<Held>> {
        self.held_rows = 0;
        self.buffers = RecordBatchMemoryCounter::new();
        let mut survivors = Vec::new();
        for mut held in std::mem::take(&mut self.held) {
            held.candidates.retain(|own| { own.prefix } <= self.heaps[own.heap as usize]);
            if !held.candidates.is_empty() {
                held.batch = held.take_candidates()?;
                survivors.push(held);
            }
        }
        Ok(survivors)
    }

    fn thin_out(&mut self) -> Result<()> {
        let survivors = self.survivors()?;
        self.join(survivors)?.into_iter().try_for_each(|held| self.hold(held))
    }

    /// Puts small batches together.
    fn join(&self, survivors: Vec<Held>) -> Result<Vec<Held>> {
        let schema = &self.task.windows[0].rows_schema;
        let mut joined = Vec::new();
        let mut survivors = survivors.into_iter().peekable();
        while survivors.peek().is_some() {
            let mut batches = Vec::new();
            let mut candidates = Vec::new();
            while let Some(held) = survivors.next_if(|_| self.task.is_one_batch(candidates.len())) {
                batches.push(held.batch);
                candidates.extend(held.candidates);
            }
            let mut held = Held { batch: compact(concat_batches(schema, &batches)?)?, candidates };
            held.renumber();
            joined.push(held);
        }
        Ok(joined)
    }

    /// Returns the rows that it holds and starts anew, or gives up if it dropped too few.
    fn forget(&mut self) -> Result<Vec<RecordBatch>> {
        let survivors = self.survivors()?;
        let released: Vec<_> = self.join(survivors)?.into_iter().map(|held| held.batch).collect();
        let rows: usize = released.iter().map(RecordBatch::num_rows).sum();
        self.grouper = (rows < self.seen / 2).then(|| self.task.grouper()).transpose()?;
        self.heaps = Vec::new();
        self.seen = 0;
        self.memory.resize(0);
        Ok(released)
    }
}

impl Held {
    fn take_candidates(&self) -> Result<RecordBatch> {
        take_rows(&self.batch, &self.candidates.iter().map(|own| own.row).collect::<Vec<_>>())
    }

    /// Notes that the batch now has the candidates alone.
    fn renumber(&mut self) {
        self.candidates.iter_mut().zip(0..).for_each(|(candidate, row)| candidate.row = row);
    }
}

#[inline]
fn replace_largest(heap: &mut [u128], value: u128) {
    let mut place = 0;
    loop {
        let mut child = 2 * place + 1;
        if child + 1 < heap.len() && heap[child + 1] > heap[child] {
            child += 1;
        }
        if child >= heap.len() || heap[child] <= value {
            break;
        }
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = value;
}
