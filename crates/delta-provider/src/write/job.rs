//! The state that the operators of one write share, and the step that stages the write.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use delta_log::{Changes, FileAction, Operation, Snapshot, Transaction};
use futures::future::BoxFuture;

use super::dictionaries::Dictionaries;
use super::lineage::Recorder;
use super::removal::Removal;
use super::rewrite::Edits;
use super::rules::Rules;
use super::{StagedWrite, WriteReport};
use crate::error::Result;
use crate::read_log::ReadLog;

/// The state that all operators and tasks of one write share.
#[derive(Debug)]
pub(super) struct Job {
    pub transaction: Transaction,
    pub rules: Rules,
    pub removal: Removal,
    pub operation: Operation,
    pub reads: ReadLog,
    /// Whether the write has an input plan, even if that plan yields no rows.
    pub has_rows: bool,
    pub dictionaries: Dictionaries,
    /// Records where rewritten rows come from, if a change data feed or a conflict may need it.
    pub origins: Option<Recorder>,
}

/// The file counts of a commit, as the operation metrics in the table's history report them.
#[derive(Debug, Default)]
pub(super) struct FileCounts {
    pub added: u64,
    pub added_bytes: u64,
    pub removed: u64,
    pub removed_bytes: u64,
    pub change_files: u64,
}

impl FileCounts {
    /// Counts the files in `edits`. A file that only gets a new deletion vector counts as neither
    /// added nor removed.
    pub(super) fn of(edits: &Edits) -> Self {
        let mut counts = Self::default();
        for action in &edits.actions {
            let size = action.file().size();
            match action {
                FileAction::Add(_) => {
                    counts.added += 1;
                    counts.added_bytes += size;
                }
                FileAction::Remove(_) => {
                    counts.removed += 1;
                    counts.removed_bytes += size;
                }
                _ => counts.change_files += 1,
            }
        }
        counts
    }
}

/// Deletes a transaction's files when a write is dropped before it ends. The write's tasks share
/// the transaction, and may take a long time to notice that they were aborted.
struct Abandon<'a>(&'a Transaction);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        // This takes the files from all clones. There are none once the write has ended.
        drop(self.0.clone().detach());
    }
}

impl Job {
    /// Creates a job that has no input and removes nothing.
    pub(super) fn new(transaction: Transaction, rules: Rules, operation: Operation) -> Self {
        Self {
            origins: transaction.state().records_changes().then(Recorder::default),
            transaction,
            rules,
            removal: Removal::None,
            operation,
            reads: ReadLog::default(),
            has_rows: false,
            dictionaries: Dictionaries::default(),
        }
    }

    /// Runs `write`, unless the table has already recorded the write's application version. If the
    /// write fails or is dropped, its files are deleted.
    #[tracing::instrument(
        skip_all,
        fields(
            read_version = self.transaction.base().map(Snapshot::version),
            files_added,
            files_removed,
            rows_inserted,
            rows_updated,
            rows_deleted,
        )
    )]
    pub(super) async fn stage(
        &self,
        write: BoxFuture<'_, Result<StagedWrite>>,
    ) -> Result<StagedWrite> {
        if let Some(base) = self.transaction.base()
            && self.transaction.is_repeat().await?
        {
            // Use a fresh transaction, so that a skipped write does not alter the table either.
            let nothing = StagedWrite::new(
                Transaction::new(base)?,
                self.operation.clone(),
                Changes::default(),
            )?;
            return Ok(
                nothing.with_report(WriteReport { is_repeat: true, ..WriteReport::default() })
            );
        }
        let _abandon = Abandon(&self.transaction);
        let outcome = write.await;
        match outcome.as_ref().map(StagedWrite::report) {
            Ok(report) => {
                tracing::Span::current()
                    .record("files_added", report.files_added)
                    .record("files_removed", report.files_removed)
                    .record("rows_inserted", report.rows_inserted)
                    .record("rows_updated", report.rows_updated)
                    .record("rows_deleted", report.rows_deleted);
            }
            Err(_) => self.transaction.roll_back().await,
        }
        outcome
    }

    /// Returns the snapshot and schema for reading rows that will be rewritten. They include the
    /// row tracking columns if the table has row tracking.
    pub(super) fn stored(&self, snapshot: &Snapshot) -> (Snapshot, SchemaRef) {
        let snapshot = snapshot.with_row_tracking().unwrap_or_else(|| snapshot.clone());
        let schema = Arc::new(snapshot.schema().to_arrow(self.rules.time_zone()));
        (snapshot, schema)
    }

    /// Returns whether inserted rows must also be written to change data files. Once a commit has
    /// any change file, readers take all of the commit's changes from change files.
    pub(super) fn records_inserts(&self) -> bool {
        self.transaction.state().records_changes() && matches!(self.removal, Removal::Rows(_))
    }

    /// Builds the [`StagedWrite`] after all files have been written.
    pub(super) fn staged(
        &self,
        operation: Operation,
        edits: Edits,
        rows_inserted: u64,
    ) -> Result<StagedWrite> {
        let counts = FileCounts::of(&edits);
        let mut lineage = self.origins.as_ref().map(Recorder::take).unwrap_or_default();
        let added = edits.actions.iter().filter(|action| matches!(action, FileAction::Add(_)));
        lineage.written = added.map(|action| action.file().path().to_owned()).collect();
        let mut changes = Changes::default();
        changes.actions = [edits.actions, edits.vector_actions].into_iter().flatten().collect();
        let marks = self.rules.identity_marks();
        let transaction = marks.fold(self.transaction.clone(), |transaction, (column, mark)| {
            transaction.with_identity_mark(column, mark)
        });
        let report = WriteReport {
            rows_inserted,
            rows_deleted: edits.rows_deleted,
            files_added: counts.added,
            bytes_added: counts.added_bytes,
            files_removed: counts.removed,
            ..WriteReport::default()
        };
        let staged = StagedWrite::new(transaction, operation, changes)?.with_read_log(&self.reads);
        Ok(staged.with_report(report).with_rows(edits.touched, lineage))
    }
}
