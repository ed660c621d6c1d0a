//! A write whose files are complete, and which its caller commits.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use delta_log::{Changes, ErrorKind, FileAction, Operation, Snapshot, TableState, Transaction};
use roaring::RoaringTreemap;

use super::optimize::DeltaOptimize;
use super::report::WriteReport;
use crate::error::{Error, Result};
use crate::read_log::ReadLog;

/// A write whose files are complete, and which no reader sees until [`Self::commit`].
///
/// Dropping it deletes its files.
#[derive(Debug)]
#[must_use = "a staged write is discarded unless it is committed"]
pub struct StagedWrite {
    transaction: Transaction,
    /// One for each statement that has changed something.
    operations: Vec<Operation>,
    changes: Changes,
    /// By path, the deleted or updated rows of each file that gets a new deletion vector.
    touched: HashMap<String, RoaringTreemap>,
    report: WriteReport,
    /// Runs the compaction after the commit, if the table asks for one.
    compaction: Option<Arc<TaskContext>>,
}

impl StagedWrite {
    /// Stages a transaction that was put together by hand, such as an ALTER TABLE.
    ///
    /// # Errors
    ///
    /// Fails if the transaction has ended.
    pub fn new(transaction: Transaction, operation: Operation, changes: Changes) -> Result<Self> {
        Ok(Self {
            transaction,
            operations: vec![operation],
            changes,
            touched: HashMap::new(),
            report: WriteReport::default(),
            compaction: None,
        })
    }

    pub(super) fn with_report(self, report: WriteReport) -> Self {
        Self { report, ..self }
    }

    pub(super) fn report_mut(&mut self) -> &mut WriteReport {
        &mut self.report
    }

    pub(super) fn with_touched_rows(self, touched: HashMap<String, RoaringTreemap>) -> Self {
        Self { touched, ..self }
    }

    pub(super) fn with_compaction(self, context: Arc<TaskContext>) -> Self {
        Self { compaction: Some(context), ..self }
    }

    /// Counts what is in this log as read too, so that a commit which changes it is a conflict.
    pub fn with_read_log(mut self, reads: &ReadLog) -> Self {
        self.changes.reads.extend(reads.reads_of(self.transaction.table()));
        self
    }

    /// Returns the counts of rows and files. The fields that describe a commit are still empty.
    pub fn report(&self) -> &WriteReport {
        &self.report
    }

    /// Returns what the table will be after the commit.
    pub fn state(&self) -> &TableState {
        self.transaction.state()
    }

    /// Returns the path of each file that loses rows, with the physical numbers of the rows that
    /// are deleted or updated. `None` stands for all rows: the file is removed or rewritten.
    pub fn touched_rows(&self) -> impl Iterator<Item = (&str, Option<&RoaringTreemap>)> {
        self.changes.actions.iter().filter_map(|action| match action {
            FileAction::Remove(file) => Some((file.path(), self.touched.get(file.path()))),
            _ => None,
        })
    }

    /// Commits, and then packs small files if the table asks for that.
    ///
    /// # Errors
    ///
    /// Fails if another commit conflicts or the store fails. The files are then deleted, unless
    /// the outcome of the commit is unknown.
    #[tracing::instrument(name = "commit_write", skip_all, fields(statements = self.operations.len()))]
    pub async fn commit(self) -> Result<WriteReport> {
        let Self { transaction, operations, changes, touched: _, mut report, compaction } = self;
        if report.is_repeat {
            return Ok(report);
        }
        let outcome = delta_iceberg::commit(&transaction, &operations[0], &changes).await;
        if outcome.is_err() {
            transaction.roll_back().await;
        }
        if let Some(committed) = outcome? {
            report.version = Some(committed.version);
            report.maintenance_error = committed.maintenance_error.map(|error| error.to_string());
        }
        let state = transaction.state();
        report.new_protocol = transaction
            .base()
            .filter(|base| base.protocol() != state.protocol())
            .map(|_| state.protocol().clone());
        if let Some(context) = compaction
            && report.files_added > 0
            && state.metadata().properties.compacts_itself()
        {
            match compact(&transaction, context).await {
                Ok(compacted) => report.compacted_in = compacted.version,
                // Another writer is at the same files, and the next write tries again.
                Err(Error::Log(error)) if error.kind() == ErrorKind::Conflict => {}
                Err(error) => drop(report.maintenance_error.get_or_insert(error.to_string())),
            }
        }
        Ok(report)
    }
}

/// Packs the table's small files. The future is boxed because the compaction commits too.
fn compact(
    transaction: &Transaction,
    context: Arc<TaskContext>,
) -> futures::future::BoxFuture<'_, Result<WriteReport>> {
    Box::pin(async move {
        let latest = Snapshot::latest(transaction.table()).await?;
        DeltaOptimize::automatic(&latest).await?.execute(context).await
    })
}
