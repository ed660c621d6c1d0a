//! Decides whether, and when, a statement that lost a race with another writer is run again.

use std::pin::pin;
use std::time::{Duration, Instant};

use delta_error::{Error, Result};
use delta_log::Progress;
use futures::future::{Either, select};

const MIN_PAUSE_LIMIT: Duration = Duration::from_millis(10);
const MAX_PAUSE_LIMIT: Duration = Duration::from_secs(5);

/// The runs of one statement so far.
pub(crate) struct Runs {
    reruns: u32,
    last_start: Instant,
}

impl Runs {
    pub(crate) fn start() -> Self {
        Self { reruns: 0, last_start: Instant::now() }
    }

    /// Waits until the statement should run again after `conflict`, or returns the error to report.
    ///
    /// The pause is random, so that the losers do not meet again. Its limit starts at the length of
    /// a run and doubles, which after a few rounds leaves room for many writers to take turns.
    pub(crate) async fn pause(
        &mut self,
        conflict: Error,
        limit: u32,
        progress: &Progress,
    ) -> Result<()> {
        if self.reruns >= limit {
            return Err(match limit {
                0 => conflict,
                _ => conflict
                    .with_advice(&format!("It was run {} times, and lost each time", limit + 1)),
            });
        }
        let run = self.last_start.elapsed().clamp(MIN_PAUSE_LIMIT, MAX_PAUSE_LIMIT);
        let pause = (run * (1 << self.reruns.min(6))).min(MAX_PAUSE_LIMIT).mul_f64(fastrand::f64());
        self.reruns += 1;
        tracing::info!(rerun = self.reruns, class = conflict.class().name(), "lost a race");
        if let Either::Right((cancelled, _)) =
            select(pin!(tokio::time::sleep(pause)), pin!(progress.cancelled())).await
        {
            return Err(cancelled.into());
        }
        self.last_start = Instant::now();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use delta_error::ErrorClass;

    use super::*;

    #[tokio::test]
    async fn reruns_end_at_the_limit_or_with_a_cancellation() {
        let conflict = || Error::new(ErrorClass::DeltaConcurrentAppend, "lost");
        let progress = Progress::default();
        let mut runs = Runs::start();
        runs.pause(conflict(), 1, &progress).await.unwrap();
        let error = runs.pause(conflict(), 1, &progress).await.unwrap_err();
        assert_eq!(error.to_string(), "lost. It was run 2 times, and lost each time");

        progress.cancel();
        let mut runs = Runs { reruns: 9, last_start: Instant::now() };
        assert!(runs.pause(conflict(), 100, &progress).await.unwrap_err().is_cancellation());
    }
}
