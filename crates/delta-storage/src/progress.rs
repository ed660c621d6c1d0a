//! Lets another thread observe the progress of work on tables, and cancel it before it commits.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Notify;

use crate::error::{Cause, Error, Result};

/// The maximum number of file names, and of source names, that a [`Progress`] remembers. A table
/// that stays open reports all of its scans to one `Progress`, so the sets need a bound. Beyond it,
/// a new file is counted each time it is opened, and a new source is not counted.
const MAX_NAMES: usize = 1 << 18;

/// The progress and the cancellation flag of one statement. Clones share their state.
///
/// See [`crate::TableStore::with_progress`].
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// Set while `state` is locked, so that no commit can begin after a cancellation. Read without
    /// the lock, so that checks are cheap.
    is_cancelled: AtomicBool,
    /// Notified when [`Progress::check`] may have started to fail.
    changed: Notify,
    state: Mutex<State>,
    /// For a [relay](Progress::relay), the progress that it stands for. The other fields are unused.
    leader: Option<Mutex<Progress>>,
}

#[derive(Debug, Default)]
struct State {
    status: Status,
    /// The total amount of work in the current stage.
    expected: u64,
    /// The amount of work in the current stage that is finished.
    done: u64,
    /// How many [`Committing`] guards exist.
    guards: usize,
    /// The number of files in each scanned source, keyed by the hash of the source's name.
    sources: HashMap<u64, u64>,
    /// The hashes of the names of the files that have been opened.
    opened: HashSet<u64>,
}

/// A snapshot of a [`Progress`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Status {
    /// The name of the current stage, such as `rewriting`, or `None` while only reading.
    pub stage: Option<&'static str>,
    /// The finished fraction of the current stage, if its total amount of work is known.
    pub fraction: Option<f64>,
    /// How many different data files have been opened.
    pub files_read: u64,
    /// The total number of files in all scanned sources.
    pub files_total: u64,
    /// Whether a data file has been started, which must be deleted unless it is committed.
    pub has_started_file: bool,
    /// Whether a commit is in progress, so that its outcome is not known yet.
    pub is_committing: bool,
    /// Whether any commit has been started.
    pub has_tried_commit: bool,
    /// The last version that was committed.
    pub committed: Option<u64>,
}

/// A guard that defers cancellation while a commit is in progress. See [`Progress::begin_commit`].
#[derive(Debug)]
pub struct Committing(Progress);

fn hash(name: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(name)
}

impl Progress {
    /// Creates a progress that stands for whichever other one it [follows](Self::follow). It is for
    /// stores that outlive a statement, as those of a transaction do.
    #[doc(hidden)]
    pub fn relay() -> Self {
        Self(Arc::new(Shared { leader: Some(Mutex::default()), ..Shared::default() }))
    }

    /// Makes a [relay](Self::relay) stand for `leader` from now on.
    #[doc(hidden)]
    pub fn follow(&self, leader: &Self) {
        if let Some(current) = &self.0.leader {
            let leader = leader.current().into_owned();
            *current.lock().unwrap_or_else(PoisonError::into_inner) = leader;
        }
    }

    #[inline]
    fn current(&self) -> Cow<'_, Self> {
        match &self.0.leader {
            None => Cow::Borrowed(self),
            Some(leader) => {
                Cow::Owned(leader.lock().unwrap_or_else(PoisonError::into_inner).clone())
            }
        }
    }

    fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        action(&mut self.current().0.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    fn is_cancelled(&self) -> bool {
        self.current().0.is_cancelled.load(Ordering::Acquire)
    }

    /// Returns a snapshot of the progress so far.
    pub fn status(&self) -> Status {
        self.with(|state| Status {
            fraction: (state.expected > 0)
                .then(|| (state.done as f64 / state.expected as f64).min(1.0)),
            files_total: state.sources.values().sum(),
            ..state.status.clone()
        })
    }

    /// Cancels the work, which stops at its next file or batch. No commit starts after this call,
    /// but a commit in progress may still succeed. [`Status::committed`] shows whether it did.
    pub fn cancel(&self) {
        let own = self.current();
        own.with(|_| own.0.is_cancelled.store(true, Ordering::Release));
        own.0.changed.notify_waiters();
    }

    /// Checks for cancellation. Before a cancellation, this costs only one atomic load.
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

    /// Records that a data file is about to be created, and then checks for cancellation. So the
    /// status after [`Self::cancel`] tells whether there can be any such file.
    pub(crate) fn begin_file(&self) -> Result<()> {
        self.with(|state| state.status.has_started_file = true);
        self.check()
    }

    /// Waits until [`Self::check`] fails, and returns its error. The caller can then drop the work
    /// without interrupting a commit.
    pub async fn cancelled(&self) -> Error {
        let own = self.current();
        loop {
            // Create the future before the check, so that no notification in between is missed.
            let changed = own.0.changed.notified();
            if let Err(error) = own.check() {
                return error;
            }
            changed.await;
        }
    }

    /// Starts a new stage whose total amount of work is `work`, in any unit.
    pub fn begin(&self, stage: &'static str, work: u64) {
        self.with(|state| {
            (state.status.stage, state.expected, state.done) = (Some(stage), work, 0)
        });
    }

    /// Increases the total amount of work in the current stage.
    pub fn expect(&self, work: u64) {
        self.with(|state| state.expected = state.expected.saturating_add(work));
    }

    /// Records that this amount of the current stage's work is finished.
    pub fn advance(&self, work: u64) {
        self.with(|state| state.done = state.done.saturating_add(work));
    }

    /// Records the number of files in a scanned source, such as a table. A later call with the same
    /// `name` replaces that number.
    pub fn add_source(&self, name: impl Hash, files: u64) {
        self.with(|state| {
            if state.sources.len() < MAX_NAMES {
                state.sources.insert(hash(name), files);
            }
        });
    }

    /// Counts a file as opened, for `Status::files_read`. A repeated `name` is not counted again,
    /// unless it first came after the set of remembered names was full.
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

    /// Marks the start of a commit. Cancellation is deferred until the returned guard is dropped.
    ///
    /// # Errors
    ///
    /// Fails with [`Cause::Cancelled`] if [`Self::cancel`] has already been called.
    pub fn begin_commit(&self) -> Result<Committing> {
        let own = self.current();
        own.with(|state| {
            if own.is_cancelled() {
                return Err(Cause::Cancelled.into());
            }
            state.guards += 1;
            state.status.is_committing = true;
            state.status.has_tried_commit = true;
            Ok(Committing(Self::clone(&own)))
        })
    }
}

impl Committing {
    /// Checks for cancellation during a commit. Call this only while nothing has been sent to the
    /// store, so that the commit can still be abandoned.
    ///
    /// # Errors
    ///
    /// Fails with [`Cause::Cancelled`] if the work has been cancelled.
    pub fn check(&self) -> Result<()> {
        if self.0.is_cancelled() { Err(Cause::Cancelled.into()) } else { Ok(()) }
    }

    /// Records that the commit succeeded and created this table version.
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
