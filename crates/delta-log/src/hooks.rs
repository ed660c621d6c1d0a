//! Hooks that run after each commit: publishing, checkpoints, UniForm, and a table's custom hooks.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use delta_storage::TableStore;
use tracing::Instrument;

use crate::catalog_managed;
use crate::error::Result;
use crate::maintenance::{self, NewCommit};
use crate::snapshot::Snapshot;
use crate::uniform;

/// Keeps something outside of the log up to date with a table.
///
/// Every table has built-in hooks for checkpoints and UniForm. Custom hooks run after the built-in
/// hooks.
#[async_trait]
pub trait PostCommitHook: fmt::Debug + Send + Sync {
    /// Returns the hook's name in traces.
    fn name(&self) -> &'static str;

    /// Runs after a successful commit.
    ///
    /// # Errors
    ///
    /// An error becomes the commit's `maintenance_error`. The commit stands, and later hooks run.
    async fn run(&self, commit: &NewCommit<'_>) -> Result<()>;

    /// Processes commits that the hook has missed, such as commits by other engines. Runs before
    /// VACUUM deletes files, after ERASE, and in [`Snapshot::checkpoint`].
    ///
    /// # Errors
    ///
    /// An error fails the caller, and so keeps VACUUM from deleting anything.
    async fn catch_up(&self, _snapshot: &Snapshot) -> Result<()> {
        Ok(())
    }

    /// Returns the files written by this hook that have not been needed since `cutoff`, as paths
    /// relative to the table's root. VACUUM deletes each such file if it is also older than
    /// `cutoff`, which is in milliseconds since 1970. A dry run calls this method too, so it must
    /// change nothing.
    ///
    /// # Errors
    ///
    /// An error fails the VACUUM.
    async fn expired_files(&self, _snapshot: &Snapshot, _cutoff: i64) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// Publishes the ratified commits of a catalog-managed table.
#[derive(Debug)]
struct Publishing;

#[async_trait]
impl PostCommitHook for Publishing {
    fn name(&self) -> &'static str {
        "publishing"
    }

    async fn run(&self, commit: &NewCommit<'_>) -> Result<()> {
        catalog_managed::publish(commit.table).await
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

/// The extension of a `TableStore` that holds the table's custom hooks.
#[derive(Clone, Default)]
pub(crate) struct CustomHooks(pub Vec<Arc<dyn PostCommitHook>>);

/// Returns a table's hooks in the order in which they run.
pub(crate) fn hooks_of(table: &TableStore) -> Vec<&dyn PostCommitHook> {
    let mut hooks: Vec<&dyn PostCommitHook> = vec![&Checkpoints, &UniForm];
    if catalog_managed::managed_log_of(table).is_some() {
        // Only a published version may get a checkpoint.
        hooks.insert(0, &Publishing);
    }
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
    /// Writes a checkpoint of this version unless one exists, deletes the log files that are older
    /// than the log retention, and lets the hooks [catch up](Self::catch_up_hooks). Returns the
    /// number of deleted log files.
    ///
    /// No checkpoint is written if the version is not in `_delta_log`, as after log clean-up or
    /// DROP, or while only a custom log source holds the commit. The commits of a catalog-managed
    /// table are published first.
    ///
    /// # Errors
    ///
    /// Fails if the table needs an unsupported writer feature, or if the store or a hook fails.
    pub async fn checkpoint(&self) -> Result<usize> {
        let table = self.table();
        let is_staged = !self.is_published() && !self.is_preview();
        let deleted = if is_staged && catalog_managed::managed_log_of(table).is_some() {
            catalog_managed::publish(table).await?;
            maintenance::checkpoint(&Self::at_version(table, self.version()).await?).await?
        } else {
            maintenance::checkpoint(self).await?
        };
        self.catch_up_hooks().await?;
        Ok(deleted)
    }

    /// Lets the table's hooks process the commits that they have missed. For UniForm, this writes
    /// the Iceberg metadata of the newest version.
    ///
    /// # Errors
    ///
    /// Fails if this snapshot is an uncommitted preview, or if a hook fails.
    pub async fn catch_up_hooks(&self) -> Result<()> {
        self.check_committed()?;
        for hook in hooks_of(self.table()) {
            let span = tracing::info_span!("hook", hook = hook.name(), version = self.version());
            hook.catch_up(self).instrument(span).await?;
        }
        Ok(())
    }
}
