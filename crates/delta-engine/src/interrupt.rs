//! Ends a statement's work early, when it is cancelled or when it panics.

use std::panic::AssertUnwindSafe;
use std::pin::pin;

use delta_error::{Error, Result};
use delta_log::Progress;
use futures::FutureExt;
use futures::future::{Either, select};

/// Runs `work` until it ends or `progress` is cancelled. A panic in it becomes an error.
///
/// Once a commit has been started, the work is left to end by itself, since only it can tell whether the
/// commit has landed. It starts no further commit, and stops at its next file.
pub(crate) async fn interruptible<T>(
    progress: &Progress,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    progress.check()?;
    let work = pin!(AssertUnwindSafe(work).catch_unwind());
    let outcome = match select(work, pin!(progress.cancelled())).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right((_, work)) => {
            if !progress.status().has_tried_commit {
                progress.check()?;
            }
            work.await
        }
    };
    outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
}
