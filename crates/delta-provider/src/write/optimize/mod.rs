//! OPTIMIZE and REORG, which rewrite a table's files without changing its rows.

mod ordering;
mod outdated;
mod packing;
mod selection;
mod tree;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::utils::collect_columns;
use delta_log::{
    FileAction, FileKind, FileList, Layout, LocalTimes, Operation, Snapshot, Transaction,
};
use serde_json::json;

use super::basic_sql::BasicSql;
use super::job::{FileCounts, Job};
use super::lineage::Recorder;
use super::rewrite::{Edits, in_parallel};
use super::rules::Rules;
use super::table_writer::TableWriter;
use super::{SqlCompiler, StagedWrite, WriteReport};
use crate::error::{Error, Result};
use crate::scan::{self, FileScan, with_row_id};
use selection::{Candidate, Goal};

/// Rewrites a table's files without changing its rows, in one commit that does not conflict with
/// concurrent appends. Rows that are deleted or updated meanwhile are hidden in the new files with
/// deletion vectors. Where that is not possible, their partition is left as it is.
///
/// By default it compacts small files and files with many deleted rows. On a clustered table it
/// also clusters the files that are not clustered yet.
#[derive(Debug, Clone)]
#[must_use]
pub struct DeltaOptimize {
    snapshot: Snapshot,
    goal: Goal,
    /// Whether [`Self::purge`] was called after `zorder_by` or `full`, which it cannot be combined
    /// with. `purge` cannot return an error, so the error is reported later.
    has_two_goals: bool,
    compiler: Arc<dyn SqlCompiler>,
    partitions: Option<String>,
    user_metadata: Option<String>,
}

/// What a [`DeltaOptimize`] would rewrite.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct OptimizeEstimate {
    /// The number of files that would be rewritten.
    pub files: u64,
    /// How many of the files that would be rewritten are small, that is, below half of the target
    /// file size.
    pub small_files: u64,
    /// The number of partitions that were considered.
    pub partitions: u64,
}

const TWO_GOALS: &str = "an OPTIMIZE has one goal. Choose one of zorder_by, full and purge";

fn invalid<T>(message: &str) -> Result<T> {
    Err(Error::InvalidInput(message.to_owned()))
}

impl DeltaOptimize {
    /// Prepares to optimize a table.
    ///
    /// # Errors
    ///
    /// Fails if the table's clustering keys cannot be read from its log.
    pub async fn new(snapshot: &Snapshot) -> Result<Self> {
        let keys = snapshot.clustering_keys().await?;
        Ok(Self {
            snapshot: snapshot.clone(),
            goal: if keys.is_empty() {
                Goal::Pack { is_automatic: false }
            } else {
                Goal::Cluster { keys, is_full: false }
            },
            has_two_goals: false,
            compiler: Arc::new(BasicSql),
            partitions: None,
            user_metadata: None,
        })
    }

    /// Z-orders the rows of each partition by `columns`. Each column is a path of field names.
    ///
    /// # Errors
    ///
    /// Fails if the table is clustered, `zorder_by` or `purge` was already called, or `columns` is
    /// empty or names a column that cannot be used for file skipping.
    pub fn zorder_by(self, columns: &[Vec<String>]) -> Result<Self> {
        match self.goal {
            Goal::Cluster { .. } => {
                invalid("a clustered table is laid out by its own keys. Leave out ZORDER BY")
            }
            Goal::Purge(_) | Goal::ZOrder(_) => invalid(TWO_GOALS),
            _ if columns.is_empty() => invalid("ZORDER BY needs a column"),
            _ => {
                Ok(Self { goal: Goal::ZOrder(self.snapshot.state().layout_keys(columns)?), ..self })
            }
        }
    }

    /// Reclusters all files, including those that are already clustered.
    ///
    /// # Errors
    ///
    /// Fails if the table is not clustered, or [`Self::purge`] was called.
    pub fn full(self) -> Result<Self> {
        match self.goal {
            Goal::Cluster { keys, .. } => {
                Ok(Self { goal: Goal::Cluster { keys, is_full: true }, ..self })
            }
            Goal::Purge(_) => invalid(TWO_GOALS),
            _ => invalid("FULL is for tables with CLUSTER BY. Leave it out"),
        }
    }

    /// Rewrites only the files that hold deleted rows, dropped columns or columns whose type has
    /// since been widened, or that do not meet the table's Iceberg compatibility requirements.
    pub fn purge(self) -> Self {
        let has_two_goals = self.has_two_goals
            || matches!(self.goal, Goal::ZOrder(_) | Goal::Cluster { is_full: true, .. });
        Self { goal: Goal::Purge(HashSet::new()), has_two_goals, ..self }
    }

    /// Restricts the rewrite to the partitions that match a predicate in Spark SQL.
    pub fn in_partitions(
        self,
        condition: impl Into<String>,
        compiler: Arc<dyn SqlCompiler>,
    ) -> Self {
        Self { partitions: Some(condition.into()), compiler, ..self }
    }

    /// Adds a note to the commit, which the table's history shows.
    pub fn with_user_metadata(self, note: impl Into<String>) -> Self {
        Self { user_metadata: Some(note.into()), ..self }
    }

    /// Prepares the compaction that follows a write to a table with
    /// `delta.autoOptimize.autoCompact`.
    pub(super) async fn automatic(snapshot: &Snapshot) -> Result<Self> {
        Ok(Self { goal: Goal::Pack { is_automatic: true }, ..Self::new(snapshot).await? })
    }

    async fn files(&self, rules: &Rules) -> Result<FileList> {
        if self.has_two_goals {
            return invalid(TWO_GOALS);
        }
        let Some(sql) = &self.partitions else { return Ok(self.snapshot.files(None).await?) };
        let condition = self.compiler.compile(sql, rules.schema(), &DataType::Boolean)?;
        let partitions = self.snapshot.schema().partition_columns();
        if let Some(column) =
            collect_columns(&condition).iter().find(|column| !partitions.contains(&column.index()))
        {
            return invalid(&format!(
                "WHERE chooses whole partitions here, and `{}` is not a partition column",
                column.name()
            ));
        }
        scan::matching_files(&self.snapshot, rules.schema(), &[condition], &[]).await
    }

    /// Returns the files to rewrite, grouped by partition, and the number of partitions considered.
    fn groups(&self, files: &FileList) -> Result<(Vec<Vec<Candidate>>, usize)> {
        let target = self.snapshot.metadata().properties.target_file_size();
        let partitions = selection::by_partition(&self.snapshot, files, self.compiler.time_zone())?;
        let count = partitions.len();
        Ok((
            partitions
                .into_iter()
                .filter_map(|files| selection::group(files, &self.goal, target))
                .collect(),
            count,
        ))
    }

    /// Estimates what would be rewritten, from the log alone. For a purge, this counts only the
    /// files with deletion vectors, because finding dropped or widened columns means opening the
    /// files.
    ///
    /// # Errors
    ///
    /// Fails if a purge was combined with `zorder_by` or `full`, the partition predicate is
    /// invalid, or the log cannot be read.
    pub async fn estimate(&self) -> Result<OptimizeEstimate> {
        let rules = Rules::new(self.snapshot.state(), self.compiler.as_ref());
        let (groups, partitions) = self.groups(&self.files(&rules).await?)?;
        let files = || groups.iter().flatten();
        Ok(OptimizeEstimate {
            files: files().count() as u64,
            small_files: files().filter(|file| file.is_small).count() as u64,
            partitions: partitions as u64,
        })
    }

    /// Rewrites the files and commits. The context provides the parallelism and memory pool.
    ///
    /// # Errors
    ///
    /// Fails if [`Self::stage`] or [`StagedWrite::commit`] fails.
    pub async fn execute(self, context: Arc<TaskContext>) -> Result<WriteReport> {
        self.stage(context).await?.commit().await
    }

    /// Rewrites the files, and leaves the commit to the caller.
    ///
    /// # Errors
    ///
    /// Fails if a purge was combined with `zorder_by` or `full`, or a file cannot be read or
    /// written.
    pub async fn stage(mut self, context: Arc<TaskContext>) -> Result<StagedWrite> {
        delta_log::Maintenance::Rewrite.check(self.snapshot.table())?;
        let rules = Rules::new(self.snapshot.state(), self.compiler.as_ref());
        // Sorting scatters the rows, so that their origins would take too much memory.
        let records_origins = matches!(self.goal, Goal::Pack { .. })
            && self.snapshot.state().allows_deletion_vectors();
        let job = Arc::new(Job {
            origins: records_origins.then(Recorder::default),
            ..Job::new(Transaction::new(&self.snapshot)?, rules, self.operation())
        });
        let files = self.files(&job.rules).await?;
        if let Goal::Purge(chosen) = &mut self.goal {
            *chosen = outdated::find(&self.snapshot, &files, &context).await?;
        }
        job.stage(Box::pin(self.rewrite(&job, &files, context))).await
    }

    async fn rewrite(
        &self,
        job: &Arc<Job>,
        files: &FileList,
        context: Arc<TaskContext>,
    ) -> Result<StagedWrite> {
        let (groups, _) = self.groups(files)?;
        let old = || groups.iter().flatten().filter_map(|file| files.get(file.index));
        let mut actions: Vec<_> =
            old().map(|file| file.removal().rearranging(&Layout::default())).collect();
        let vectors = old().filter(|file| file.deletion_vector().is_some()).count() as u64;

        // Ordering by keys takes three passes over the data: sampling, sorting and writing.
        let passes = if self.goal.keys().is_empty() { 1 } else { 3 };
        files
            .table()
            .progress()
            .begin("rewriting", passes * old().map(|file| file.size()).sum::<u64>());

        let (stored, mut schema) = job.stored(&self.snapshot);
        if let Some(origins) = &job.origins {
            schema = with_row_id(&schema);
            let indexes = groups.iter().flatten().map(|file| file.index);
            indexes.zip(old()).for_each(|(index, file)| origins.name(false, index, file.path()));
        }
        let config = context.session_config();
        let scan = |columns: Vec<usize>| {
            FileScan::new((&stored, &schema, files), &columns, Vec::new(), HashMap::new(), &context)
        };
        let keys: BTreeSet<_> = self
            .goal
            .keys()
            .iter()
            .filter_map(|key| self.snapshot.schema().index_of(key.first()?))
            .collect();
        let work = Work {
            job: Arc::clone(job),
            goal: Arc::new(self.goal.clone()),
            scan: scan((0..schema.fields().len()).collect())?,
            key_scan: scan(keys.into_iter().collect())?,
            readers: config.target_partitions().div_ceil(groups.len().max(1)).max(1),
            local_times: LocalTimes::default(),
            context: Arc::clone(&context),
        };
        let paths_of = |group: &Vec<Candidate>| -> Vec<String> {
            let old = group.iter().filter_map(|file| files.get(file.index));
            old.map(|file| file.path().to_owned()).collect()
        };
        let mut paths: Vec<_> = groups.iter().map(paths_of).collect();
        let tasks = groups.into_iter().map(|group| work.clone().run(group));
        for (paths, written) in paths.iter_mut().zip(in_parallel(tasks.collect(), &context).await?)
        {
            paths.extend(written.iter().map(|action| action.file().path().to_owned()));
            actions.extend(written);
        }
        // A purge promises files without deleted rows, so it conflicts instead of hiding some.
        if matches!(self.goal, Goal::Purge(_)) {
            paths.clear();
        }

        let added = actions.iter().filter(|action| matches!(action, FileAction::Add(_)));
        let mut sizes: Vec<_> = added.map(|action| action.file().size()).collect();
        sizes.sort_unstable();
        let quartile =
            |step: usize| sizes.get(sizes.len().saturating_sub(1) * step / 4).copied().unwrap_or(0);
        let edits = Edits { actions, ..Edits::default() };
        let counts = FileCounts::of(&edits);
        let metrics = [
            ("numAddedFiles", counts.added),
            ("numAddedBytes", counts.added_bytes),
            ("numRemovedFiles", counts.removed),
            ("numRemovedBytes", counts.removed_bytes),
            ("numDeletionVectorsRemoved", vectors),
            ("minFileSize", quartile(0)),
            ("p25FileSize", quartile(1)),
            ("p50FileSize", quartile(2)),
            ("p75FileSize", quartile(3)),
            ("maxFileSize", quartile(4)),
        ];
        let staged = job.staged(job.operation.clone().with_metrics(metrics), edits, 0)?;
        Ok(staged.with_rewrite_groups(paths).with_context(context))
    }

    /// Returns the operation for the table's history, with the names and parameters that Spark
    /// uses.
    fn operation(&self) -> Operation {
        let optimize = |zorder: Vec<String>, cluster: Vec<String>| {
            Operation::new("OPTIMIZE")
                .with_parameter("zOrderBy", json!(zorder).to_string())
                .with_parameter("clusterBy", json!(cluster).to_string())
                .with_parameter(
                    "auto",
                    matches!(self.goal, Goal::Pack { is_automatic: true }).to_string(),
                )
        };
        let operation = match &self.goal {
            Goal::Purge(_) => Operation::new("REORG").with_parameter("applyPurge", "true"),
            Goal::Cluster { is_full, .. } => optimize(Vec::new(), self.goal.key_names())
                .with_parameter("isFull", is_full.to_string()),
            Goal::Pack { .. } | Goal::ZOrder(_) => optimize(self.goal.key_names(), Vec::new()),
        };
        let operation =
            operation.with_parameter("predicate", json!(self.partitions.as_slice()).to_string());
        self.user_metadata.iter().fold(operation, Operation::with_user_metadata)
    }
}

/// The state that the tasks of one OPTIMIZE share.
#[derive(Clone)]
struct Work {
    job: Arc<Job>,
    goal: Arc<Goal>,
    scan: FileScan,
    key_scan: FileScan,
    /// The number of concurrent read tasks for each group of files.
    readers: usize,
    /// The zoneless timestamp partition values, which all files of the current group share.
    local_times: LocalTimes,
    context: Arc<TaskContext>,
}

impl Work {
    fn target_size(&self) -> u64 {
        self.job.transaction.state().metadata().properties.target_file_size()
    }

    fn writer(&self) -> TableWriter {
        let mut writer = TableWriter::new(&self.job, FileKind::Data, &self.context);
        writer.keep_local_times(&self.local_times);
        writer.keeping_row_ids().recording_origins(&self.job)
    }

    async fn run(mut self, group: Vec<Candidate>) -> Result<Vec<FileAction>> {
        self.local_times = group.first().map(|file| file.local_times.clone()).unwrap_or_default();
        let mut layout = Layout::default();
        let (written, full) = if self.goal.keys().is_empty() {
            let written = packing::rewrite(&self, group).await?;
            let full = written.len().saturating_sub(1);
            (written, full)
        } else {
            (layout.keys, layout.run) =
                (self.goal.key_names(), Some(self.job.transaction.new_id()));
            layout.is_clustered = matches!(*self.goal, Goal::Cluster { .. });
            let (written, are_full) = ordering::rewrite(&self, group).await?;
            (written, if are_full { usize::MAX } else { 0 })
        };
        let tagged = written.into_iter().enumerate().map(|(index, action)| {
            layout.filled_to = (index < full).then(|| self.target_size());
            action.rearranging(&layout)
        });
        Ok(tagged.collect())
    }
}
