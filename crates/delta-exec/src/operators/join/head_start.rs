//! Builds the joins of one chain side by side.
//!
//! A join starts its probe side only after its build side, so the joins of a chain would be built one
//! after the other. But a small table is read on one thread, and from an object store mostly waited for.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};

use super::run::{Built, Run};

/// A build that runs ahead of its join. It is owned by the join above that started it, and stops
/// if that join ends without needing its probe side.
pub(super) struct Running(Mutex<Option<SpawnedTask<Result<Built>>>>);

/// Where a join finds its build, if that was started for it.
#[derive(Debug, Default)]
pub(super) struct HeadStart(Mutex<Weak<Running>>);

impl HeadStart {
    /// Starts the build, unless that has been done.
    pub(super) fn start(&self, run: impl FnOnce() -> Run) -> Option<Arc<Running>> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if slot.strong_count() > 0 {
            return None;
        }
        let running = Arc::new(Running(Mutex::new(Some(SpawnedTask::spawn(run().build())))));
        *slot = Arc::downgrade(&running);
        Some(running)
    }

    /// Returns the result of the build that was started, or else builds now.
    pub(super) async fn finish(&self, run: &Run) -> Result<Built> {
        let running = self.0.lock().unwrap_or_else(PoisonError::into_inner).upgrade();
        let task =
            running.and_then(|own| own.0.lock().unwrap_or_else(PoisonError::into_inner).take());
        match task {
            Some(task) => task
                .join_unwind()
                .await
                .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?,
            None => run.clone().build().await,
        }
    }
}
