//! RESTORE.

use delta_log::{Changes, FileAction, Operation, Snapshot, TableState, Transaction};

use super::rewrite::count_live_rows;
use super::{StagedWrite, WriteReport};
use crate::error::Result;

/// Makes a table what it was at an older version, in a new commit. No data is copied.
#[derive(Debug)]
#[must_use]
pub struct DeltaRestore {
    transaction: Transaction,
    changes: Changes,
    operation: Operation,
    rows: (u64, u64),
}

impl DeltaRestore {
    /// Changes nothing yet. Fails if a file of the `old` version is gone.
    pub async fn prepare(current: &Snapshot, old: &Snapshot) -> Result<Self> {
        let (transaction, changes) = Transaction::restore(current, old).await?;
        let (before, after) = (current.files(None).await?, old.files(None).await?);
        let rows = (count_live_rows(&before).await?, count_live_rows(&after).await?);
        let restore = Self { transaction, changes, operation: Operation::new("RESTORE"), rows };
        let (restored, removed) = (restore.totals(true), restore.totals(false));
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

    /// What the table will be.
    pub fn state(&self) -> &TableState {
        self.transaction.state()
    }

    /// How many rows the table has, and how many it will have.
    pub fn rows(&self) -> (u64, u64) {
        self.rows
    }

    /// How many files come back, and how many go. One that gets another deletion vector is in both.
    pub fn files(&self) -> (u64, u64) {
        (self.totals(true).0, self.totals(false).0)
    }

    fn totals(&self, of_adds: bool) -> (u64, u64) {
        let files = self
            .changes
            .actions
            .iter()
            .filter(|action| matches!(action, FileAction::Add(_)) == of_adds);
        files.fold((0, 0), |(count, bytes), action| (count + 1, bytes + action.file().size()))
    }

    /// Commits. The report counts files only: [`crate::table_diff`] tells which rows changed.
    pub async fn execute(self) -> Result<WriteReport> {
        self.stage()?.commit().await
    }

    /// Leaves the commit to the caller.
    ///
    /// # Errors
    ///
    /// Fails where [`StagedWrite::new`] does.
    pub fn stage(self) -> Result<StagedWrite> {
        let (files_added, bytes_added) = self.totals(true);
        let (files_removed, _) = self.totals(false);
        let report =
            WriteReport { files_added, bytes_added, files_removed, ..WriteReport::default() };
        Ok(StagedWrite::new(self.transaction, self.operation, self.changes)?.with_report(report))
    }
}
