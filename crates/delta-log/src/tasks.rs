//! Parallel work whose panics become errors.

use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinError;

use crate::error::{Error, Result};

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Runs at most `width` tasks at a time and returns their results in order.
pub(crate) async fn in_parallel<T, F>(tasks: Vec<F>, width: usize) -> Result<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let mut results: Vec<(usize, T)> =
        stream::iter(tasks.into_iter().enumerate())
            .map(|(index, task)| async move {
                Ok::<_, Error>((index, joined(tokio::spawn(task).await)?))
            })
            .buffer_unordered(width)
            .try_collect()
            .await?;
    results.sort_unstable_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Runs `work` where it may block.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(work).await)
}

fn joined<T>(outcome: Result<Result<T>, JoinError>) -> Result<T> {
    outcome.map_err(|error| Error::invalid_log(format!("decoding it failed ({error})")))?
}
