//! Lets another thread follow work on tables, and stop it short of its commit.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Cause, Result};

/// How far one statement has come. Clones share their state, and the default records nothing.
///
/// See [`crate::TableStore::with_progress`].
#[derive(Debug, Clone, Default)]
pub struct Progress(Option<Arc<Mutex<State>>>);

#[derive(Debug, Default)]
struct State {
    status: Status,
    expected: u64,
    done: u64,
    is_cancelled: bool,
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
    /// One that records.
    pub fn recording() -> Self {
        Self(Some(Arc::default()))
    }

    fn with<T: Default>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let state =
            self.0.as_ref().map(|state| state.lock().unwrap_or_else(PoisonError::into_inner));
        state.map(|mut state| action(&mut state)).unwrap_or_default()
    }

    /// What has been recorded.
    pub fn status(&self) -> Status {
        self.with(|state| Status {
            fraction: (state.expected > 0)
                .then(|| (state.done as f64 / state.expected as f64).min(1.0)),
            files_read: state.opened.len() as u64,
            files_total: state.sources.values().sum(),
            ..state.status.clone()
        })
    }

    /// No commit starts after this. One that is under way may still land.
    pub fn cancel(&self) {
        self.with(|state| state.is_cancelled = true);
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
        self.with(|state| state.sources.insert(hash(name), files));
    }

    /// Notes that a file was opened. Each name counts once.
    pub fn add_opened(&self, name: impl Hash) {
        self.with(|state| state.opened.insert(hash(name)));
    }

    /// Marks a step that must not be cut short, until the result is dropped. Fails after [`Self::cancel`].
    pub fn begin_commit(&self) -> Result<Committing> {
        let is_cancelled = self.with(|state| {
            state.status.is_committing = !state.is_cancelled;
            state.status.has_tried_commit |= !state.is_cancelled;
            state.is_cancelled
        });
        if is_cancelled { Err(Cause::Cancelled.into()) } else { Ok(Committing(self.clone())) }
    }
}

impl Committing {
    /// Fails if the work has been cancelled since, for as long as nothing has been sent.
    ///
    /// # Errors
    ///
    /// Fails with [`Cause::Cancelled`].
    pub fn check(&self) -> Result<()> {
        if self.0.with(|state| state.is_cancelled) { Err(Cause::Cancelled.into()) } else { Ok(()) }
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
        self.0.with(|state| state.status.is_committing = false);
    }
}
