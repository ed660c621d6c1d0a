//! What follows each commit: checkpoints, UniForm, and the hooks that a table was given.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use delta_storage::TableStore;
use tracing::Instrument;

use crate::error::Result;
use crate::maintenance::{self, NewCommit};
use crate::snapshot::Snapshot;
use crate::uniform;

/// Keeps something outside of the log up to date with a table.
///
/// Every table has the hooks for checkpoints and UniForm, and runs any others after those.
#[async_trait]
pub trait PostCommitHook: fmt::Debug + Send + Sync {
    /// Returns the hook's name in traces.
    fn name(&self) -> &'static str;

    /// Runs after a commit has won.
    ///
    /// # Errors
    ///
    /// An error becomes the commit's `maintenance_error`. The commit stands, and later hooks run.
    async fn run(&self, commit: &NewCommit<'_>) -> Result<()>;

    /// Makes up for commits that the hook has missed, such as those of other engines. It runs
    /// before VACUUM deletes files, after an erasure, and with [`Snapshot::checkpoint`].
    ///
    /// # Errors
    ///
    /// An error fails the caller, and so keeps VACUUM from deleting anything.
    async fn catch_up(&self, _snapshot: &Snapshot) -> Result<()> {
        Ok(())
    }

    /// Returns the hook's own files that nobody has needed since `cutoff`, by their paths below
    /// the table's root. VACUUM deletes those that are as old. `cutoff` is in milliseconds since
    /// 1970. This also runs for a dry run, so it must change nothing.
    ///
    /// # Errors
    ///
    /// An error fails the VACUUM.
    async fn expired_files(&self, _snapshot: &Snapshot, _cutoff: i64) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// Writes checksums and checkpoints, and cleans up the log.
#[derive(Debug)]
struct Checkpoints;

#[async_trait]
impl PostCommitHook for Checkpoints {
    fn name(&self) -> &'static str {
        "checkpoints"
    }

    async fn run(&self, commit: &NewCommit<'_>) -> Result<()> {
        maintenance::after(commit).await
    }
}

/// Writes the Iceberg metadata of a table that has UniForm on.
#[derive(Debug)]
struct UniForm;

#[async_trait]
impl PostCommitHook for UniForm {
    fn name(&self) -> &'static str {
        "uniform"
    }

    async fn run(&self, commit: &NewCommit<'_>) -> Result<()> {
        uniform::after(commit).await
    }

    async fn catch_up(&self, snapshot: &Snapshot) -> Result<()> {
        uniform::catch_up(snapshot).await
    }

    async fn expired_files(&self, snapshot: &Snapshot, cutoff: i64) -> Result<Vec<String>> {
        uniform::expired_files(snapshot, cutoff).await
    }
}

/// The extension of a `TableStore` that holds the hooks it was given.
#[derive(Clone, Default)]
pub(crate) struct CustomHooks(pub Vec<Arc<dyn PostCommitHook>>);

/// Returns a table's hooks in the order in which they run.
pub(crate) fn hooks_of(table: &TableStore) -> Vec<&dyn PostCommitHook> {
    let mut hooks: Vec<&dyn PostCommitHook> = vec![&Checkpoints, &UniForm];
    if let Some(custom) = table.extension::<CustomHooks>() {
        hooks.extend(custom.0.iter().map(Arc::as_ref));
    }
    hooks
}

/// Runs all hooks, and returns the first failure.
pub(crate) async fn run(commit: &NewCommit<'_>) -> Result<()> {
    let mut outcome = Ok(());
    for hook in hooks_of(commit.table) {
        let span = tracing::info_span!("hook", hook = hook.name(), version = commit.version);
        outcome = outcome.and(hook.run(commit).instrument(span).await);
    }
    outcome
}

impl Snapshot {
    /// Writes a checkpoint of this version unless it has one, and then deletes the log files that
    /// are older than the table's retention. Returns how many those were. Writes none if the
    /// version is not in `_delta_log`: after clean-up or DROP, or while a catalog owns its commit.
    /// Afterwards the hooks [catch up](Self::catch_up_hooks).
    ///
    /// # Errors
    ///
    /// Fails if the table needs a writer feature that is lacking, or if the store or a hook fails.
    pub async fn checkpoint(&self) -> Result<usize> {
        let deleted = maintenance::checkpoint(self).await?;
        self.catch_up_hooks().await?;
        Ok(deleted)
    }

    /// Lets the table's hooks make up for missed commits. For UniForm, this writes the Iceberg
    /// metadata of the newest version.
    ///
    /// # Errors
    ///
    /// Fails if this is a preview, or if a hook fails.
    pub async fn catch_up_hooks(&self) -> Result<()> {
        self.check_committed()?;
        for hook in hooks_of(self.table()) {
            let span = tracing::info_span!("hook", hook = hook.name(), version = self.version());
            hook.catch_up(self).instrument(span).await?;
        }
        Ok(())
    }
}
