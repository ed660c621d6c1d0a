//! A write whose files are complete, and which its caller commits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::execution::TaskContext;
use delta_log::{
    Changes, Combination, ErrorKind, FileAction, FileList, FileTotals, Operation, Snapshot,
    TableState, Transaction,
};
use roaring::RoaringTreemap;

use super::inspector::Inspector;
use super::lineage::Lineage;
use super::net_change;
use super::optimize::DeltaOptimize;
use super::report::WriteReport;
use crate::error::{Error, Result};
use crate::read_log::ReadLog;
use crate::scan::Keys;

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
    pub(super) transaction: Transaction,
    /// The history entry of each statement in this write.
    operations: Vec<Operation>,
    pub(super) changes: Changes,
    /// The logs whose reads join those in `changes` at the commit. Statements may share a log.
    reads: Vec<ReadLog>,
    /// Keeps alive the keys that narrow the reads.
    keys: Vec<Arc<Keys>>,
    /// One entry for each statement that changed files.
    lineages: Vec<Lineage>,
    /// By path, the deleted or updated rows of each file that gets a new deletion vector.
    touched: HashMap<String, RoaringTreemap>,
    report: WriteReport,
    /// The context for the work that the commit may have to do.
    context: Option<Arc<TaskContext>>,
    /// Whether to run auto compaction after the commit, if the table enables it.
    compacts: bool,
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
            lineages: changes.actions.first().map(|_| Lineage::default()).into_iter().collect(),
            changes,
            reads: Vec::new(),
            keys: Vec::new(),
            touched: HashMap::new(),
            report: WriteReport::default(),
            context: None,
            compacts: false,
        })
    }

    pub(super) fn with_report(self, report: WriteReport) -> Self {
        Self { report, ..self }
    }

    pub(super) fn report_mut(&mut self) -> &mut WriteReport {
        &mut self.report
    }

    pub(super) fn with_rows(
        mut self,
        touched: HashMap<String, RoaringTreemap>,
        lineage: Lineage,
    ) -> Self {
        if let Some(own) = self.lineages.first_mut() {
            *own = lineage;
        }
        Self { touched, ..self }
    }

    pub(super) fn with_keys(self, keys: Vec<Arc<Keys>>) -> Self {
        Self { keys, ..self }
    }

    pub(super) fn with_rewrite_groups(self, groups: Vec<Vec<String>>) -> Self {
        Self { transaction: self.transaction.with_rewrite_groups(groups), ..self }
    }

    pub(super) fn with_context(self, context: Arc<TaskContext>) -> Self {
        Self { context: Some(context), ..self }
    }

    pub(super) fn with_compaction(self) -> Self {
        Self { compacts: true, ..self }
    }

    /// Includes what `reads` holds at the time of the commit in conflict detection, so that this
    /// write fails if a concurrent commit changes the data that was read.
    pub fn with_read_log(mut self, reads: &ReadLog) -> Self {
        self.reads.push(reads.clone());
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
    /// The combined report sums the row counts, and counts the net added and removed files. The
    /// change data feed shows the net change of each row.
    ///
    /// # Errors
    ///
    /// Fails if [`Self::check_next`] fails. The files of both writes are then deleted.
    pub fn then(self, next: Self) -> Result<Self> {
        self.then_all(vec![next])
    }

    /// Returns the net effect of this write and `later`, which all keep their files.
    pub(super) fn combination<'a>(
        &self,
        later: impl IntoIterator<Item = &'a Self>,
    ) -> Result<Combination> {
        let mut combination = Combination::new(&self.transaction, &self.changes);
        for next in later {
            combination.push(&next.transaction, &next.changes)?;
        }
        Ok(combination)
    }

    /// Like [`Self::then`] for each of `later`, in linear time.
    pub(super) fn then_all(mut self, later: Vec<Self>) -> Result<Self> {
        let (transaction, changes) = self.combination(&later)?.finish();
        transaction.adopt_files(&self.transaction)?;
        // A write that was skipped as a retry did nothing, so omit it from the history.
        if self.report.is_repeat {
            self.operations.clear();
        }
        for next in later {
            transaction.adopt_files(&next.transaction)?;
            if !next.report.is_repeat {
                self.operations.extend(next.operations);
            }
            self.reads.extend(next.reads);
            self.keys.extend(next.keys);
            self.lineages.extend(next.lineages);
            for (path, rows) in next.touched {
                *self.touched.entry(path).or_default() |= rows;
            }
            self.report.rows_inserted += next.report.rows_inserted;
            self.report.rows_updated += next.report.rows_updated;
            self.report.rows_deleted += next.report.rows_deleted;
            self.report.is_repeat &= next.report.is_repeat;
            self.context = next.context.or(self.context);
            self.compacts |= next.compacts;
        }
        // A file that keeps some rows has both a `remove` and an `add`.
        let mut seen = HashSet::new();
        let paths = changes.actions.iter().map(|action| action.file().path());
        let kept: HashSet<_> = paths.filter(|path| !seen.insert(*path)).collect();
        self.touched.retain(|path, _| kept.contains(path.as_str()));
        self.report.set_files(&FileTotals::of(&changes.actions));
        Ok(Self { transaction, changes, ..self })
    }

    /// Returns what the write has read.
    pub(super) fn read_logs(&self) -> Vec<ReadLog> {
        let own = ReadLog::default();
        self.changes.reads.iter().for_each(|files| own.record(files));
        // OPTIMIZE records no reads. Yet a statement on its preview read the old files' rows.
        if self.reads.iter().all(ReadLog::is_empty) {
            let removed = self.changes.actions.iter().filter_map(|action| match action {
                FileAction::Remove(file) => Some(file.clone()),
                _ => None,
            });
            let files =
                FileList::of_entries(self.transaction.table(), &removed.collect::<Vec<_>>());
            files.iter().filter(|files| !files.is_empty()).for_each(|files| own.record(files));
        }
        self.reads.iter().cloned().chain([own]).collect()
    }

    /// Commits, and then compacts small files if the table enables auto compaction.
    ///
    /// A concurrent commit conflicts only if it changed a row that this write read, or added a row
    /// that it would have read. With deletion vectors, changes to other rows of the same files are
    /// reconciled, and so is a concurrent OPTIMIZE.
    ///
    /// # Errors
    ///
    /// Fails if another commit conflicts or the store fails. The files are then deleted, unless
    /// the outcome of the commit is unknown.
    #[tracing::instrument(name = "commit_write", skip_all, fields(statements = self.operations.len()))]
    pub async fn commit(self) -> Result<WriteReport> {
        let Self { operations, mut changes, mut reads, lineages, mut report, .. } = self;
        if report.is_repeat {
            return Ok(report);
        }
        let context = self.context.unwrap_or_default();
        let inspector = Arc::new(Inspector { context: Arc::clone(&context), lineages });
        let lineages = &inspector.lineages;
        let transaction = self.transaction.with_inspector(Arc::clone(&inspector) as _);
        let mut seen = HashSet::new();
        reads.retain(|log| seen.insert(log.id()));
        changes.reads.extend(reads.iter().flat_map(|log| log.reads_of(transaction.table())));
        let outcome = async {
            if lineages.len() > 1 {
                Box::pin(net_change::complete(&transaction, &mut changes, lineages, &context))
                    .await?;
                report.set_files(&FileTotals::of(&changes.actions));
            }
            Ok::<_, Error>(
                transaction.commit(&Operation::of_statements(operations), &changes).await?,
            )
        };
        let outcome = outcome.await;
        drop(self.keys);
        if outcome.is_err() {
            transaction.roll_back().await;
        }
        if let Some(committed) = outcome? {
            report.version = Some(committed.version);
            report.commits_reconciled = committed.reconciled;
            if let Some(totals) = &committed.totals {
                report.set_files(totals);
            }
            report.maintenance_error = committed.maintenance_error.map(|error| error.to_string());
        }
        let state = transaction.state();
        report.new_protocol = transaction
            .base()
            .filter(|base| base.protocol() != state.protocol())
            .map(|_| state.protocol().clone());
        if self.compacts
            && report.files_added > 0
            && state.metadata().properties.compacts_itself()
            && delta_log::Maintenance::Rewrite.is_allowed(transaction.table())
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
