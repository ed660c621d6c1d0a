//! Lets the partitions of an operator work together.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, TryFutureExt, TryStreamExt};

type Run<T> = Shared<BoxFuture<'static, Result<Arc<T>, Arc<DataFusionError>>>>;

/// A result that is computed once for all partitions of an operator, by whichever is polled.
pub(crate) struct Once<T> {
    /// The computation, and how many partitions have asked for it.
    run: Mutex<Option<(Run<T>, usize)>>,
    partitions: usize,
}

impl<T: Send + Sync + 'static> Once<T> {
    pub(crate) fn new(partitions: usize) -> Self {
        Self { run: Mutex::new(None), partitions }
    }

    /// Returns the result of the `work` that the first caller gave. Each partition calls this once,
    /// in `execute`. After the last call only the callers hold the result, so it goes with them.
    pub(crate) fn get<W>(&self, work: W) -> BoxFuture<'static, Result<Arc<T>>>
    where
        W: Future<Output = Result<T>> + Send + 'static,
    {
        let mut slot = self.run.lock().unwrap_or_else(PoisonError::into_inner);
        let start = || (work.map_ok(Arc::new).map_err(Arc::new).boxed().shared(), 0);
        let (run, callers) = slot.take().unwrap_or_else(start);
        if callers + 1 < self.partitions {
            *slot = Some((run.clone(), callers + 1));
        }
        run.map_err(DataFusionError::Shared).boxed()
    }
}

impl<T> fmt::Debug for Once<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Once")
    }
}

/// Runs `consume` on the number and the rows of each partition of `input`, side by side.
pub(crate) async fn each_partition<T, W>(
    input: &Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
    mut consume: impl FnMut(usize, SendableRecordBatchStream) -> W,
) -> Result<Vec<T>>
where
    T: Send + 'static,
    W: Future<Output = Result<T>> + Send + 'static,
{
    let mut jobs = Vec::new();
    for partition in 0..input.output_partitioning().partition_count() {
        jobs.push(consume(partition, input.execute(partition, Arc::clone(context))?));
    }
    side_by_side(jobs).await
}

/// Runs each job as a task, and returns their results in order. The first error stops them all, and
/// so does dropping the future.
pub(crate) async fn side_by_side<T, W>(jobs: Vec<W>) -> Result<Vec<T>>
where
    T: Send + 'static,
    W: Future<Output = Result<T>> + Send + 'static,
{
    let finish = |task: SpawnedTask<Result<T>>| async move {
        task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
    };
    let tasks: Vec<_> = jobs.into_iter().map(SpawnedTask::spawn).map(finish).collect();
    // Results are taken as they come, so that an error does not wait for earlier jobs.
    let numbered = tasks.into_iter().enumerate();
    let running = numbered.map(|(index, task)| task.map_ok(move |result| (index, result)));
    let mut results: Vec<_> = running.collect::<FuturesUnordered<_>>().try_collect().await?;
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Jobs that any partition may take, in order.
#[derive(Debug)]
pub(crate) struct Queue<T>(Mutex<std::vec::IntoIter<T>>);

impl<T> Queue<T> {
    pub(crate) fn new(jobs: Vec<T>) -> Self {
        Self(Mutex::new(jobs.into_iter()))
    }

    pub(crate) fn pop(&self) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).next()
    }
}
