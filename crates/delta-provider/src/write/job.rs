//! What the operators of one write have in common, and its last step.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use delta_log::{Changes, ErrorKind, FileAction, Operation, Snapshot, Transaction};

use super::dictionaries::Dictionaries;
use super::removal::Removal;
use super::rewrite::Edits;
use super::rules::Rules;
use super::{DeltaOptimize, WriteReport};
use crate::error::{Error, Result};
use crate::read_log::ReadLog;

#[derive(Debug)]
pub(super) struct Job {
    pub transaction: Transaction,
    pub rules: Rules,
    pub removal: Removal,
    pub operation: Operation,
    pub reads: ReadLog,
    /// Whether there is an input, though it may be empty.
    pub has_rows: bool,
    pub dictionaries: Dictionaries,
}

/// The files of a commit, counted as its history does.
#[derive(Debug, Default)]
pub(super) struct FileCounts {
    pub added: u64,
    pub added_bytes: u64,
    pub removed: u64,
    pub removed_bytes: u64,
    pub change_files: u64,
}

impl FileCounts {
    /// A file that only gets a new deletion vector is neither added nor removed.
    pub(super) fn of(edits: &Edits) -> Self {
        let mut counts = Self::default();
        for action in &edits.actions {
            let size = action.file().size();
            match action {
                FileAction::Add(_) => {
                    (counts.added, counts.added_bytes) =
                        (counts.added + 1, counts.added_bytes + size)
                }
                FileAction::Remove(_) => {
                    (counts.removed, counts.removed_bytes) =
                        (counts.removed + 1, counts.removed_bytes + size)
                }
                _ => counts.change_files += 1,
            }
        }
        counts
    }
}

impl Job {
    /// Runs a write, unless it is a repeat. After a failure nothing is left of it.
    pub(super) async fn run(
        &self,
        write: impl Future<Output = Result<WriteReport>>,
    ) -> Result<WriteReport> {
        if self.transaction.is_repeat().await? {
            return Ok(WriteReport { is_repeat: true, ..WriteReport::default() });
        }
        let outcome = write.await;
        if outcome.is_err() {
            self.transaction.roll_back().await;
        }
        outcome
    }

    /// The same, and then packs small files if the table asks for that.
    pub(super) async fn run_and_compact(
        &self,
        write: impl Future<Output = Result<WriteReport>>,
        context: Arc<TaskContext>,
    ) -> Result<WriteReport> {
        let mut report = self.run(write).await?;
        if report.files_added == 0
            || !self.transaction.state().metadata().properties.compacts_itself()
        {
            return Ok(report);
        }
        let compact = async {
            let latest = Snapshot::latest(self.transaction.table()).await?;
            DeltaOptimize::automatic(&latest).await?.execute(context).await
        };
        match compact.await {
            Ok(compacted) => report.compacted_in = compacted.version,
            // Another writer is at the same files, and the next write tries again.
            Err(Error::Log(error)) if error.kind() == ErrorKind::Conflict => {}
            Err(error) => drop(report.maintenance_error.get_or_insert(error.to_string())),
        }
        Ok(report)
    }

    /// A version as rewriting reads it: with the ids of its rows, if it tracks them.
    pub(super) fn stored(&self, snapshot: &Snapshot) -> (Snapshot, SchemaRef) {
        let snapshot = snapshot.with_row_tracking().unwrap_or_else(|| snapshot.clone());
        let schema = Arc::new(snapshot.schema().to_arrow(self.rules.time_zone()));
        (snapshot, schema)
    }

    /// Whether new rows go to the change data feed as well. Once a commit has one change file,
    /// readers take all of its changes from those.
    pub(super) fn records_inserts(&self) -> bool {
        self.transaction.state().records_changes() && matches!(self.removal, Removal::Rows(_))
    }

    pub(super) async fn commit(
        &self,
        operation: &Operation,
        edits: Edits,
        rows_inserted: u64,
    ) -> Result<WriteReport> {
        let counts = FileCounts::of(&edits);
        let mut changes = Changes::default();
        changes.actions = [edits.actions, edits.vector_actions].into_iter().flatten().collect();
        changes.reads = self.reads.reads_of(self.transaction.table());
        let marks = self.rules.identity_marks();
        let transaction = marks.fold(self.transaction.clone(), |transaction, (column, mark)| {
            transaction.with_identity_mark(column, mark)
        });
        let committed = delta_iceberg::commit(&transaction, operation, &changes).await?;
        Ok(WriteReport {
            version: committed.as_ref().map(|committed| committed.version),
            rows_inserted,
            rows_updated: 0,
            rows_deleted: edits.rows_deleted,
            files_added: counts.added,
            bytes_added: counts.added_bytes,
            files_removed: counts.removed,
            new_protocol: self.transaction.base().and_then(|base| {
                Some(self.transaction.state().protocol().clone())
                    .filter(|new| new != base.protocol())
            }),
            is_repeat: false,
            compacted_in: None,
            maintenance_error: committed
                .and_then(|committed| Some(committed.maintenance_error?.to_string())),
        })
    }
}
