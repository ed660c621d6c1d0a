//! Lets another thread follow work on tables, and stop it short of its commit.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Notify;

use crate::error::{Cause, Error, Result};

/// A table that is open for a long time reports all of its scans to one progress. Beyond this many
/// names, a file counts each time that it is opened, and a new source does not count.
const MAX_NAMES: usize = 1 << 18;

/// How far one statement has come, and whether it is cancelled. Clones share their state.
///
/// See [`crate::TableStore::with_progress`].
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// Set while `state` is locked, and read without the lock.
    is_cancelled: AtomicBool,
    /// Notified when [`Progress::check`] may have started to fail.
    changed: Notify,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    status: Status,
    expected: u64,
    done: u64,
    /// How many [`Committing`] guards exist.
    guards: usize,
    /// By the hashes of their names.
    sources: HashMap<u64, u64>,
    opened: HashSet<u64>,
}

/// A [`Progress`] at one moment.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Status {
    /// What is being done, such as `rewriting`, if it is more than reading.
    pub stage: Option<&'static str>,
    /// The share of the stage that is done, if its size is known.
    pub fraction: Option<f64>,
    /// How many different data files have been opened.
    pub files_read: u64,
    /// How many the sources have in all.
    pub files_total: u64,
    /// Whether a commit is under way. Until it ends, its outcome is open.
    pub is_committing: bool,
    /// Whether one has been started.
    pub has_tried_commit: bool,
    /// The last version that was committed.
    pub committed: Option<u64>,
}

/// A commit that is under way. See [`Progress::begin_commit`].
#[derive(Debug)]
pub struct Committing(Progress);

fn hash(name: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(name)
}

impl Progress {
    fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        action(&mut self.0.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Acquire)
    }

    /// What has been recorded.
    pub fn status(&self) -> Status {
        self.with(|state| Status {
            fraction: (state.expected > 0)
                .then(|| (state.done as f64 / state.expected as f64).min(1.0)),
            files_total: state.sources.values().sum(),
            ..state.status.clone()
        })
    }

    /// Stops the work at its next file or batch. No commit starts after this, but one that is
    /// under way may still land, which [`Status::committed`] tells.
    pub fn cancel(&self) {
        self.with(|_| self.0.is_cancelled.store(true, Ordering::Release));
        self.0.changed.notify_waiters();
    }

    /// Checks whether the work may go on. Until it is cancelled, this costs one atomic load.
    ///
    /// # Errors
    ///
    /// Fails with [`Cause::Cancelled`] after [`Self::cancel`], except during a
    /// [commit](Self::begin_commit), which must be able to read its outcome back.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() && self.with(|state| state.guards == 0) {
            return Err(Cause::Cancelled.into());
        }
        Ok(())
    }

    /// Waits until [`Self::check`] fails, and returns its error. The work can then be dropped
    /// without cutting a commit short.
    pub async fn cancelled(&self) -> Error {
        loop {
            // The future is notified from its creation on, so no change after the check is missed.
            let changed = self.0.changed.notified();
            if let Err(error) = self.check() {
                return error;
            }
            changed.await;
        }
    }

    /// Starts a stage with an amount of work, in any unit.
    pub fn begin(&self, stage: &'static str, work: u64) {
        self.with(|state| {
            (state.status.stage, state.expected, state.done) = (Some(stage), work, 0)
        });
    }

    /// Adds work to the stage.
    pub fn expect(&self, work: u64) {
        self.with(|state| state.expected = state.expected.saturating_add(work));
    }

    /// Counts work as done.
    pub fn advance(&self, work: u64) {
        self.with(|state| state.done = state.done.saturating_add(work));
    }

    /// Notes how many files a source has. Each name counts once.
    pub fn add_source(&self, name: impl Hash, files: u64) {
        self.with(|state| {
            if state.sources.len() < MAX_NAMES {
                state.sources.insert(hash(name), files);
            }
        });
    }

    /// Notes that a file was opened. Each name counts once.
    pub fn add_opened(&self, name: impl Hash) {
        let name = hash(name);
        self.with(|state| {
            let is_new = if state.opened.len() < MAX_NAMES {
                state.opened.insert(name)
            } else {
                !state.opened.contains(&name)
            };
            state.status.files_read += u64::from(is_new);
        });
    }

    /// Marks a step that must not be cut short, until the result is dropped. Fails after [`Self::cancel`].
    pub fn begin_commit(&self) -> Result<Committing> {
        self.with(|state| {
            if self.is_cancelled() {
                return Err(Cause::Cancelled.into());
            }
            state.guards += 1;
            state.status.is_committing = true;
            state.status.has_tried_commit = true;
            Ok(Committing(self.clone()))
        })
    }
}

impl Committing {
    /// Fails if the work has been cancelled since, for as long as nothing has been sent.
    ///
    /// # Errors
    ///
    /// Fails with [`Cause::Cancelled`].
    pub fn check(&self) -> Result<()> {
        if self.0.is_cancelled() { Err(Cause::Cancelled.into()) } else { Ok(()) }
    }

    /// Records that the commit has made this version.
    pub fn landed(&self, version: u64) {
        self.0.with(|state| {
            (state.status.committed, state.status.is_committing) = (Some(version), false)
        });
    }
}

impl Drop for Committing {
    fn drop(&mut self) {
        self.0.with(|state| {
            state.guards -= 1;
            state.status.is_committing &= state.guards > 0;
        });
        self.0.0.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::error::ErrorKind;

    #[tokio::test]
    async fn a_cancellation_wakes_a_waiter() {
        let progress = Progress::default();
        let mut cancelled = Box::pin(progress.cancelled());
        assert!((&mut cancelled).now_or_never().is_none() && progress.check().is_ok());
        progress.clone().cancel();
        assert_eq!(cancelled.await.kind(), ErrorKind::Cancelled);
        assert!(progress.check().is_err() && progress.begin_commit().is_err());
    }

    #[tokio::test]
    async fn a_cancellation_waits_for_a_commit_that_is_under_way() {
        let progress = Progress::default();
        let committing = progress.begin_commit().unwrap();
        progress.cancel();
        let mut cancelled = Box::pin(progress.cancelled());
        assert!((&mut cancelled).now_or_never().is_none() && progress.check().is_ok());
        assert!(committing.check().is_err());
        drop(committing);
        assert_eq!(cancelled.await.kind(), ErrorKind::Cancelled);
    }
}
