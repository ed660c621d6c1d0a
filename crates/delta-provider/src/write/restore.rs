//! Restores a table to an earlier version.

use delta_log::{Changes, FileAction, Operation, Snapshot, TableState, Transaction};

use super::rewrite::count_live_rows;
use super::{StagedWrite, WriteReport};
use crate::error::Result;

/// Restores a table to an earlier version, in a new commit. No data is copied.
#[derive(Debug)]
#[must_use]
pub struct DeltaRestore {
    transaction: Transaction,
    changes: Changes,
    operation: Operation,
    rows: (u64, u64),
}

impl DeltaRestore {
    /// Prepares to restore the table from `current` to `old`, without changing anything yet.
    ///
    /// # Errors
    ///
    /// Fails if a file of the `old` version no longer exists, or the log cannot be read.
    pub async fn prepare(current: &Snapshot, old: &Snapshot) -> Result<Self> {
        let (transaction, changes) = Transaction::restore(current, old).await?;
        let before = current.files(None).await?;
        let after = old.files(None).await?;
        let rows = (count_live_rows(&before).await?, count_live_rows(&after).await?);
        let restore = Self { transaction, changes, operation: Operation::new("RESTORE"), rows };
        let restored = restore.totals(true);
        let removed = restore.totals(false);
        let operation = (restore.operation.with_parameter("version", old.version().to_string()))
            .with_metric("tableSizeAfterRestore", after.bytes())
            .with_metric("numOfFilesAfterRestore", after.len() as u64)
            .with_metric("numRestoredFiles", restored.0)
            .with_metric("restoredFilesSize", restored.1)
            .with_metric("numRemovedFiles", removed.0)
            .with_metric("removedFilesSize", removed.1);
        Ok(Self { operation, ..restore })
    }

    /// Adds a note to the commit, which the table's history shows.
    pub fn with_user_metadata(self, note: impl Into<String>) -> Self {
        Self { operation: self.operation.with_user_metadata(note), ..self }
    }

    /// Returns the protocol, metadata and schema that the table will have after the restore.
    pub fn state(&self) -> &TableState {
        self.transaction.state()
    }

    /// Returns the table's row counts before and after the restore.
    pub fn rows(&self) -> (u64, u64) {
        self.rows
    }

    /// Returns the numbers of restored and removed files. A file whose deletion vector changes
    /// counts as both.
    pub fn files(&self) -> (u64, u64) {
        (self.totals(true).0, self.totals(false).0)
    }

    /// Returns the number and total size of the added files if `of_adds`, else of the removed
    /// files.
    fn totals(&self, of_adds: bool) -> (u64, u64) {
        let files = self
            .changes
            .actions
            .iter()
            .filter(|action| matches!(action, FileAction::Add(_)) == of_adds);
        files.fold((0, 0), |(count, bytes), action| (count + 1, bytes + action.file().size()))
    }

    /// Commits the restore. The report counts only files; use [`crate::table_diff`] to find the
    /// changed rows.
    ///
    /// # Errors
    ///
    /// Fails if another commit conflicts or the store fails.
    pub async fn execute(self) -> Result<WriteReport> {
        self.stage()?.commit().await
    }

    /// Stages the restore for the caller to commit.
    ///
    /// # Errors
    ///
    /// Fails if [`StagedWrite::new`] fails.
    pub fn stage(self) -> Result<StagedWrite> {
        let (files_added, bytes_added) = self.totals(true);
        let (files_removed, _) = self.totals(false);
        let report =
            WriteReport { files_added, bytes_added, files_removed, ..WriteReport::default() };
        Ok(StagedWrite::new(self.transaction, self.operation, self.changes)?.with_report(report))
    }
}
