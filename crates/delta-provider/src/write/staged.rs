//! A write whose files are complete, and which its caller commits.

use std::collections::{HashMap, HashSet};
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
/// Dropping a staged write deletes its files. To commit several writes together, make each on the
/// [preview](Self::preview) of the earlier writes and combine them with [`Self::then`].
///
/// ```
/// # use datafusion::prelude::*;
/// # use delta_provider::{DeltaTable, DeltaWrite};
/// # use delta_provider::delta_log::{DataType, Field, TableDefinition, TableStore};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let context = SessionContext::new();
/// let definition = TableDefinition::new(vec![Field::new("id", DataType::Long)]);
/// let rows = context.sql("SELECT value AS id FROM range(10)").await?.execute_stream().await?;
/// let create = DeltaWrite::create(TableStore::local(folder.path())?, definition)?;
/// let created = create.plan_stream(rows)?.stage(context.task_ctx()).await?;
///
/// let table = DeltaTable::from_snapshot(created.preview().await?);
/// let deleted = table.delete().filter(col("id").lt(lit(3))).stage(&context).await?;
///
/// let report = created.then(deleted)?.commit().await?;
/// assert_eq!((report.version, report.rows_inserted, report.rows_deleted), (Some(0), 10, 3));
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a staged write is discarded unless it is committed"]
pub struct StagedWrite {
    transaction: Transaction,
    /// The history entry of each statement in this write.
    operations: Vec<Operation>,
    changes: Changes,
    /// By path, the deleted or updated rows of each file that gets a new deletion vector.
    touched: HashMap<String, RoaringTreemap>,
    report: WriteReport,
    /// The context for running auto compaction after the commit, if the table enables it.
    compaction: Option<Arc<TaskContext>>,
}

impl StagedWrite {
    /// Stages a transaction that the caller has built, such as an ALTER TABLE.
    ///
    /// # Errors
    ///
    /// Fails if the transaction has ended, as after a commit or a rollback.
    pub fn new(transaction: Transaction, operation: Operation, changes: Changes) -> Result<Self> {
        Ok(Self {
            transaction: transaction.detach()?,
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

    /// Includes the reads in `reads` in conflict detection, so that this write fails if a
    /// concurrent commit changes the data that was read.
    pub fn with_read_log(mut self, reads: &ReadLog) -> Self {
        self.changes.reads.extend(reads.reads_of(self.transaction.table()));
        self
    }

    /// Returns the counts of rows and files. The fields that `commit` fills in, such as `version`,
    /// are still `None`.
    pub fn report(&self) -> &WriteReport {
        &self.report
    }

    /// Returns the protocol, metadata and schema that the table will have after the commit.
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

    /// Returns the table as it would be after the commit, for the next statement to read.
    ///
    /// With row tracking, rows whose id and commit version are assigned at commit have NULL for
    /// both. The preview has no history or change data feed, and is readable only while the staged
    /// files exist.
    ///
    /// # Errors
    ///
    /// Fails if the table's checkpoint cannot be read.
    pub async fn preview(&self) -> Result<Snapshot> {
        Ok(self.transaction.preview(&self.changes).await?)
    }

    /// Checks that [`Self::then`] would accept `next`, without consuming either write.
    ///
    /// # Errors
    ///
    /// Fails if `next` was not made on this write's preview, either write is a RESTORE, one is an
    /// OPTIMIZE and the other changes files, or the two have different application ids.
    pub fn check_next(&self, next: &Self) -> Result<()> {
        Ok(self.transaction.check_next(&self.changes, &next.transaction, &next.changes)?)
    }

    /// Combines this write with one that was made on its [preview](Self::preview).
    ///
    /// The combined report sums the row counts, and counts the net added and removed files. If both
    /// writes change files, the change data feed shows their net effect as deletes and inserts.
    ///
    /// # Errors
    ///
    /// Fails if [`Self::check_next`] fails. The files of both writes are then deleted.
    pub fn then(self, next: Self) -> Result<Self> {
        let (transaction, changes) =
            self.transaction.then(self.changes, next.transaction, next.changes)?;
        let mut added = HashMap::new();
        let mut removed = HashSet::new();
        for action in &changes.actions {
            match action {
                FileAction::Add(file) => drop(added.insert(file.path(), file.size())),
                FileAction::Remove(file) => drop(removed.insert(file.path())),
                _ => {}
            }
        }
        let mut touched = self.touched;
        for (path, rows) in next.touched {
            *touched.entry(path).or_default() |= rows;
        }
        touched
            .retain(|path, _| removed.contains(path.as_str()) && added.contains_key(path.as_str()));
        let new_sizes =
            || added.iter().filter(|(path, _)| !removed.contains(*path)).map(|(_, size)| size);
        let report = WriteReport {
            rows_inserted: self.report.rows_inserted + next.report.rows_inserted,
            rows_updated: self.report.rows_updated + next.report.rows_updated,
            rows_deleted: self.report.rows_deleted + next.report.rows_deleted,
            files_added: new_sizes().count() as u64,
            bytes_added: new_sizes().sum(),
            files_removed: removed.iter().filter(|path| !added.contains_key(*path)).count() as u64,
            is_repeat: self.report.is_repeat && next.report.is_repeat,
            ..WriteReport::default()
        };
        // A write that was skipped as a retry did nothing, so omit it from the history.
        let statements = [(self.operations, self.report), (next.operations, next.report)];
        let done = statements.into_iter().filter(|(_, report)| !report.is_repeat);
        let operations = done.flat_map(|(operations, _)| operations).collect();
        let compaction = next.compaction.or(self.compaction);
        Ok(Self { transaction, operations, changes, touched, report, compaction })
    }

    /// Deletes the write's files, and records its reads in `reads`.
    pub(super) async fn roll_back(self, reads: &ReadLog) {
        self.changes.reads.iter().for_each(|files| reads.record(files));
        self.transaction.roll_back().await;
    }

    /// Commits, and then compacts small files if the table enables auto compaction.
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
        let outcome = transaction.commit(&Operation::of_statements(operations), &changes).await;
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
                // Another writer changed the same files. The next write retries the compaction.
                Err(Error::Log(error)) if error.kind() == ErrorKind::Conflict => {}
                Err(error) => drop(report.maintenance_error.get_or_insert(error.to_string())),
            }
        }
        Ok(report)
    }
}

/// Compacts the table's small files. The future is boxed because it is recursive: the compaction
/// calls [`StagedWrite::commit`] too.
fn compact(
    transaction: &Transaction,
    context: Arc<TaskContext>,
) -> futures::future::BoxFuture<'_, Result<WriteReport>> {
    Box::pin(async move {
        let latest = Snapshot::latest(transaction.table()).await?;
        DeltaOptimize::automatic(&latest).await?.execute(context).await
    })
}
