//! Ends a statement's work early, when it is cancelled or when it panics.

use std::panic::AssertUnwindSafe;
use std::pin::pin;

use delta_error::{Error, Result};
use delta_log::Progress;
use futures::FutureExt;
use futures::future::{Either, select};

/// Runs `work` until it ends or `progress` is cancelled. A panic in it becomes an error.
///
/// If `work` has already attempted a commit, cancellation waits for `work` to end, because only
/// `work` can tell whether the commit succeeded. It then starts no further commit, and stops at its
/// next file.
pub(crate) async fn interruptible<T>(
    progress: &Progress,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    progress.check()?;
    let work = pin!(AssertUnwindSafe(work).catch_unwind());
    let outcome = match select(work, pin!(progress.cancelled())).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right((_, work)) if progress.status().has_tried_commit => work.await,
        Either::Right((cancelled, _)) => return Err(cancelled.into()),
    };
    let outcome = outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
    outcome.map_err(|error| match progress.status().committed {
        Some(version) if error.is_cancellation() => {
            error.with_advice(&format!("It had committed version {version} by then"))
        }
        _ => error,
    })
}

#[cfg(test)]
mod tests {
    use delta_error::ErrorClass;

    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_an_error_with_its_place() {
        delta_error::panic::record_locations();
        let work = async { Ok(Vec::<u8>::new()[std::hint::black_box(7)]) };
        let error = interruptible(&Progress::default(), work).await.unwrap_err();
        assert_eq!(error.class(), ErrorClass::InternalError);
        assert!(error.to_string().contains(&format!("(a panic at {}:", file!())), "{error}");
    }

    #[tokio::test]
    async fn work_that_is_cancelled_during_its_commit_reports_its_own_outcome() {
        let progress = Progress::default();
        let work = async {
            let committing = progress.begin_commit()?;
            progress.cancel();
            committing.landed(3);
            drop(committing);
            tokio::task::yield_now().await;
            Ok(3)
        };
        assert_eq!(interruptible(&progress, work).await.unwrap(), 3);
    }
}
