//! Runs tasks in parallel, and turns their panics into errors.

use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinError;

use crate::error::{Cause, Error, Result};

/// Returns how many threads can run at once.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Runs at most `width` tasks at a time and returns their results in order.
///
/// # Errors
///
/// Returns the first error of a task, or an internal error if a task panics.
pub async fn in_parallel<T, E, F>(tasks: Vec<F>, width: usize) -> Result<Vec<T>, E>
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
    F: Future<Output = Result<T, E>> + Send + 'static,
{
    let mut results: Vec<(usize, T)> = stream::iter(tasks.into_iter().enumerate())
        .map(|(index, task)| async move {
            Ok::<_, E>((index, tokio::spawn(task).await.map_err(internal)??))
        })
        .buffer_unordered(width)
        .try_collect()
        .await?;
    results.sort_unstable_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Runs `work` on Tokio's thread pool for blocking calls.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(internal)?
}

/// Converts a failed task into an internal error, with the message and location of its panic.
fn internal(error: JoinError) -> Error {
    Cause::Internal(error.into()).into()
}

#[cfg(test)]
mod tests {
    use delta_error::ErrorClass;

    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_an_internal_error_with_its_message() {
        let task = async { panic!("out of luck") };
        let error = in_parallel::<(), Error, _>(vec![task], 1).await.unwrap_err();
        assert_eq!(error.class(), ErrorClass::InternalError);
        assert!(error.to_string().contains("out of luck"), "{error}");
    }
}
