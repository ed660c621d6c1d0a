//! Divides the rows into jobs of whole partitions, and runs a job through the windows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::yield_now;

use super::functions::Results;
use super::task::{NAME, Task};
use super::top::Pruner;
use super::{arrange, totals};
use crate::operators::buckets::{Buckets, Stored};
use crate::operators::hashing::{BUCKETS, MAX_LEVEL, bucket_of, buckets_of, hash_keys};
use crate::operators::sort::external::{BatchStream, stream_of};
use crate::operators::tasks::each_partition;

/// Smaller buckets are put together, if they are also small in bytes.
const MIN_JOB_ROWS: usize = 1 << 14;

/// The rows of some whole partitions.
#[derive(Debug)]
pub(super) struct Job {
    rows: Stored,
    /// The level of the hash that can divide the rows further, if there is any.
    next_level: Option<u32>,
}

/// Reads all of `input`.
pub(super) async fn jobs_of(task: Arc<Task>, input: Arc<dyn ExecutionPlan>) -> Result<Vec<Job>> {
    let read = |_, rows| scatter(Arc::clone(&task), rows);
    let buckets = Stored::unite(each_partition(&input, &task.context, read).await?);
    Ok(into_jobs(&task, buckets, (!task.partition_by.is_empty()).then_some(1)))
}

async fn scatter(task: Arc<Task>, mut input: SendableRecordBatchStream) -> Result<Vec<Stored>> {
    let window = &task.windows[0];
    let count = if task.partition_by.is_empty() { 1 } else { BUCKETS };
    let mut buckets = Buckets::new(NAME, Arc::clone(&window.rows_schema), count, &task.context);
    let mut store = |batch: RecordBatch| {
        if task.partition_by.is_empty() {
            return buckets.push(0, batch);
        }
        buckets.scatter(&batch, &buckets_of(&task.partition_keys(&batch)?, batch.num_rows(), 0)?)
    };
    let mut pruner = window.top.map(|top| Pruner::new(&task, top)).transpose()?;
    while let Some(batch) = input.try_next().await? {
        let _timer = task.time.timer();
        match &mut pruner {
            Some(pruner) => pruner.push(batch)?.into_iter().try_for_each(&mut store)?,
            None => store(batch)?,
        }
    }
    drop(input);
    let _timer = task.time.timer();
    if let Some(pruner) = pruner {
        pruner.finish()?.into_iter().try_for_each(store)?;
    }
    buckets.finish()
}

fn into_jobs(task: &Task, buckets: Vec<Stored>, next_level: Option<u32>) -> Vec<Job> {
    let max_bytes = task.memory().batch_bytes();
    let mut jobs: Vec<Job> = Vec::new();
    for rows in buckets.into_iter().filter(|rows| rows.num_rows() > 0) {
        match jobs.last_mut() {
            Some(job)
                if job.rows.num_rows() + rows.num_rows() <= MIN_JOB_ROWS
                    && job.rows.bytes() + rows.bytes() <= max_bytes =>
            {
                job.rows.append(rows);
            }
            _ => jobs.push(Job { rows, next_level }),
        }
    }
    jobs
}

/// Divides `rows` by their hash. A partition that seems to have most of them gets a job of its own,
/// so that it is not copied again at each level.
async fn split(task: &Task, rows: Stored, level: u32) -> Result<Vec<Job>> {
    let schema = Arc::clone(&task.windows[0].rows_schema);
    let mut buckets = Buckets::new(NAME, schema, BUCKETS + 1, &task.context);
    let mut batches = stream_of(rows.batches());
    drop(rows);
    let mut hashes = Vec::new();
    let mut commonest = None;
    while let Some(batch) = batches.try_next().await? {
        let _timer = task.time.timer();
        hash_keys(&task.partition_keys(&batch)?, batch.num_rows(), &mut hashes)?;
        // A value that most rows have is also their median.
        let median = || *hashes.clone().select_nth_unstable(hashes.len() / 2).1;
        let commonest = *commonest.get_or_insert_with(median);
        let bucket =
            |hash: &u64| if *hash == commonest { BUCKETS as u32 } else { bucket_of(*hash, level) };
        buckets.scatter(&batch, &hashes.iter().map(bucket).collect::<Vec<_>>())?;
    }
    let mut buckets = buckets.finish()?;
    let single = buckets.pop().map(|rows| Job { rows, next_level: None });
    let others = into_jobs(task, buckets, (level < MAX_LEVEL).then_some(level + 1));
    Ok(others.into_iter().chain(single).collect())
}

/// Returns the rows of `job` with the results of all windows.
pub(super) fn run(task: Arc<Task>, Job { mut rows, next_level }: Job) -> BatchStream {
    let work = async move {
        yield_now().await;
        if let Some(level) = next_level.filter(|_| arrange::reserve(&task, &rows).is_none()) {
            let jobs = stream::iter(split(&task, rows, level).await?);
            return Ok(jobs.flat_map(move |job| run(Arc::clone(&task), job)).boxed());
        }
        let last = task.windows.len() - 1;
        for (index, window) in task.windows[..last].iter().enumerate() {
            let mut results = apply(&task, index, rows).await?;
            let mut kept = Buckets::new(NAME, Arc::clone(&window.schema), 1, &task.context);
            while let Some(batch) = results.try_next().await? {
                kept.push(0, batch)?;
            }
            rows = kept.finish()?.remove(0);
        }
        apply(&task, last, rows).await
    };
    stream::once(work).try_flatten().boxed()
}

async fn apply(task: &Arc<Task>, index: usize, rows: Stored) -> Result<BatchStream> {
    let window = &task.windows[index];
    // A small result looks better with the rows of each partition together.
    if let Some(aggregates) = totals::aggregates_of(window)
        && !task.is_one_batch(rows.num_rows())
    {
        return totals::with_totals(Arc::clone(task), window, aggregates, rows).await;
    }
    let arranged = match arrange::reserve(task, &rows) {
        Some(memory) => arrange::in_memory(task, window, rows, memory)?,
        None => arrange::externally(task, window, rows).await?,
    };
    let mut results = Results::new(window, arranged, task.memory())?;
    let time = task.time.clone();
    Ok(stream_of(std::iter::from_fn(move || {
        let _timer = time.timer();
        results.next()
    })))
}
