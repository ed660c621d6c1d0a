//! A stable sort of any number of rows, on all cores and within the memory limit.
//!
//! The input is sorted in runs, which go to disk when memory is short, and the runs are merged.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::utils::memory::{RecordBatchMemoryCounter, get_record_batch_memory_size};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::metrics::Time;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::task::coop::consume_budget;

use super::kernel::{BYTES_PER_ROW, sort, sort_columns, take_rows};
use super::merge::Steps;
use crate::operators::buckets::{Buckets, Stored};
use crate::operators::memory::{Memory, compact, size_of_batch};
use crate::operators::tasks::side_by_side;

pub(crate) type BatchStream = BoxStream<'static, Result<RecordBatch>>;

pub(super) const NAME: &str = "Sort";

/// Larger runs, or steps of a merge, no longer fit in the cache.
const MAX_RUN_ROWS: usize = 1 << 18;
const MAX_RUN_BYTES: usize = 32 << 20;

/// A merge holds a block of each run. Smaller ones cost more in bookkeeping than in copying.
const MIN_BLOCK_BYTES: usize = 16 << 10;
const BLOCKS_PER_RUN: usize = 32;

/// How many runs are merged at once, whatever the memory.
const FAN_IN: std::ops::RangeInclusive<usize> = 8..=256;

/// Sorting a run takes this many times its size: as it came, in one batch, and in order.
const COPIES: usize = 3;

/// One sort.
#[derive(Clone)]
pub(crate) struct Sorter {
    pub(crate) schema: SchemaRef,
    pub(crate) keys: Vec<PhysicalSortExpr>,
    /// How many of the first rows are wanted.
    pub(crate) fetch: usize,
    pub(crate) context: Arc<TaskContext>,
    pub(crate) time: Time,
}

/// Streams `batches`, and lets other tasks run in between.
pub(crate) fn stream_of(
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> BatchStream {
    let pause = |batch| async {
        consume_budget().await;
        batch
    };
    stream::iter(batches).then(pause).boxed()
}

/// Returns how many rows like those of `batch` make a batch of at most `bytes` bytes.
pub(crate) fn rows_per_batch(batch: &RecordBatch, bytes: usize, context: &TaskContext) -> usize {
    let row_bytes = size_of_batch(batch) / batch.num_rows().max(1);
    (bytes / row_bytes.max(1)).clamp(1, context.session_config().batch_size())
}

/// Copies the strings of `batch` if it keeps more than `bytes` bytes of other rows alive.
pub(crate) fn trimmed(batch: RecordBatch, bytes: usize) -> Result<RecordBatch> {
    if get_record_batch_memory_size(&batch) > bytes { compact(batch) } else { Ok(batch) }
}

async fn spawn<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let task = SpawnedTask::spawn(async { work() });
    task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}

impl Sorter {
    /// Reads all `inputs` side by side, and returns their rows in order.
    pub(crate) async fn sort(self, inputs: Vec<BatchStream>) -> Result<BatchStream> {
        let sorter = Arc::new(self);
        let memory = Memory::new(NAME, &sorter.context);
        let tasks = (sorter.threads() / inputs.len().max(1)).max(1);
        let run_bytes = run_bytes(memory.share(), tasks * inputs.len());
        let jobs =
            inputs.into_iter().map(|input| Arc::clone(&sorter).runs(input, run_bytes, tasks));
        let mut runs: Vec<_> = side_by_side(jobs.collect()).await?.into_iter().flatten().collect();
        let block_bytes = block_bytes(run_bytes);
        let fan_in = (memory.share() / (2 * block_bytes)).clamp(*FAN_IN.start(), *FAN_IN.end());
        while runs.len() > fan_in {
            runs = sorter.merge_some(runs, fan_in, block_bytes).await?;
        }
        sorter.merge(runs, block_bytes)
    }

    fn threads(&self) -> usize {
        self.context.session_config().target_partitions()
    }

    /// Sorts `input` in runs of about `run_bytes` bytes, up to `tasks` of them at a time.
    async fn runs(
        self: Arc<Self>,
        input: BatchStream,
        run_bytes: usize,
        tasks: usize,
    ) -> Result<Vec<Stored>> {
        let memory = Arc::new(Memory::new(NAME, &self.context));
        let block_bytes = block_bytes(run_bytes);
        let read = |mut input: stream::Fuse<BatchStream>| {
            let memory = Arc::clone(&memory);
            async move {
                let mut batches = Vec::new();
                let mut buffers = RecordBatchMemoryCounter::new();
                let mut rows = 0;
                let mut bytes = 0;
                while rows < MAX_RUN_ROWS
                    && bytes.max(buffers.memory_usage() / 2) < run_bytes
                    && let Some(batch) = input.try_next().await?
                {
                    let batch = trimmed(batch, run_bytes / 4)?;
                    buffers.count_batch(&batch);
                    rows += batch.num_rows();
                    bytes += size_of_batch(&batch) + batch.num_rows() * BYTES_PER_ROW / COPIES;
                    memory.resize(memory.size().max(tasks * COPIES * bytes));
                    batches.push(batch);
                }
                Ok((rows > 0).then_some((batches, input)))
            }
        };
        let sort = |batches| {
            let sorter = Arc::clone(&self);
            spawn(move || sorter.sort_batches(batches, block_bytes, 0))
        };
        let sorted = stream::try_unfold(input.fuse(), read).map_ok(sort).try_buffered(tasks);
        let mut sorted = sorted.boxed();
        let mut runs = Buckets::new(NAME, Arc::clone(&self.schema), 0, &self.context);
        while let Some(blocks) = sorted.try_next().await? {
            let _timer = self.time.timer();
            let run = runs.add_bucket(block_bytes);
            blocks.into_iter().try_for_each(|block| runs.push(run, block))?;
        }
        runs.finish()
    }

    /// Sorts `batches` into new ones of at most `bytes` bytes. Each gets strings of its own if it
    /// would keep more than `max_held` bytes alive.
    fn sort_batches(
        &self,
        batches: Vec<RecordBatch>,
        bytes: usize,
        max_held: usize,
    ) -> Result<Vec<RecordBatch>> {
        let _timer = self.time.timer();
        let all = concat_batches(&self.schema, &batches)?;
        drop(batches);
        let mut order = sort(&sort_columns(&self.keys, &all)?, all.num_rows())?.order;
        order.truncate(self.fetch);
        if order.len() == all.num_rows() && order.is_sorted() {
            // Slices would each be copied, for keeping the whole alive.
            return Ok(vec![all]);
        }
        let blocks = order.chunks(rows_per_batch(&all, bytes, &self.context));
        blocks.map(|rows| trimmed(take_rows(&all, rows)?, max_held)).collect()
    }

    /// Merges the first runs in groups of `fan_in`, until few enough are left or all have had a turn.
    async fn merge_some(
        self: &Arc<Self>,
        mut runs: Vec<Stored>,
        fan_in: usize,
        block_bytes: usize,
    ) -> Result<Vec<Stored>> {
        let mut merged = Buckets::new(NAME, Arc::clone(&self.schema), 0, &self.context);
        let mut excess = runs.len() - fan_in;
        while excess > 0 && runs.len() > 1 {
            let count = fan_in.min(excess + 1).min(runs.len());
            excess -= count - 1;
            let mut rows = self.merge(runs.drain(..count).collect(), block_bytes)?;
            let run = merged.add_bucket(block_bytes);
            while let Some(batch) = rows.try_next().await? {
                merged.push(run, batch)?;
            }
        }
        Ok(merged.finish()?.into_iter().chain(runs).collect())
    }

    fn merge(self: &Arc<Self>, runs: Vec<Stored>, block_bytes: usize) -> Result<BatchStream> {
        if let [run] = &runs[..] {
            return Ok(stream_of(run.batches()));
        }
        let memory = Memory::new(NAME, &self.context);
        let tasks = self.threads();
        let step_bytes = run_bytes(memory.share(), tasks);
        let bytes: usize = runs.iter().map(Stored::bytes).sum();
        let max_held = memory.share() / 16;
        memory.resize((bytes * COPIES).min(runs.len() * block_bytes + tasks * COPIES * step_bytes));
        let steps = Steps::new(runs, &self.keys, &self.schema, MAX_RUN_ROWS, step_bytes)?;
        let sorter = Arc::clone(self);
        let batch_bytes = memory.batch_bytes();
        let sort = move |step| {
            let sorter = Arc::clone(&sorter);
            spawn(move || sorter.sort_batches(step, batch_bytes, max_held))
        };
        let context = Arc::clone(&self.context);
        let split = move |batches: Vec<RecordBatch>| {
            let slices = batches.into_iter().flat_map(|batch| {
                let step = rows_per_batch(&batch, memory.batch_bytes(), &context);
                let starts = (0..batch.num_rows()).step_by(step);
                starts.map(move |start| Ok(batch.slice(start, step.min(batch.num_rows() - start))))
            });
            stream::iter(slices.collect::<Vec<_>>())
        };
        let sorted = stream::iter(steps).map_ok(sort).try_buffered(tasks);
        Ok(first_rows(sorted.map_ok(split).try_flatten().boxed(), self.fetch))
    }
}

/// Returns the size of a run, if `tasks` are sorted at once with `memory` bytes between them.
fn run_bytes(memory: usize, tasks: usize) -> usize {
    (memory / ((COPIES + 1) * tasks.max(1))).clamp(4 * MIN_BLOCK_BYTES, MAX_RUN_BYTES)
}

fn block_bytes(run_bytes: usize) -> usize {
    (run_bytes / BLOCKS_PER_RUN).max(MIN_BLOCK_BYTES)
}

fn first_rows(batches: BatchStream, count: usize) -> BatchStream {
    let next = |(mut batches, wanted): (BatchStream, usize)| async move {
        let batch = if wanted > 0 { batches.try_next().await? } else { None };
        Ok(batch.map(|batch| {
            let rows = wanted.min(batch.num_rows());
            (batch.slice(0, rows), (batches, wanted - rows))
        }))
    };
    stream::try_unfold((batches, count), next).boxed()
}
