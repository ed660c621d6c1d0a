//! Removes rows from data files, for every kind of write. Each file's bitmap of deleted and updated
//! rows either becomes a deletion vector, or determines which rows are copied to a new file.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use delta_error::ErrorKind;
use delta_log::ErrorKind::{Corrupt, MissingFile};
use delta_log::{DeletionVector, FileAction, FileKind, FileList, FileLocation};
use delta_parquet::ParquetFile;
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use super::job::Job;
use super::table_writer::{ChangeType, TableWriter};
use crate::error::{Error, Result};
use crate::scan::{FileScan, Rows, with_row_id};

/// The deleted and updated rows of one data file, by their position in the Parquet file.
#[derive(Debug, Default)]
pub(super) struct Touched {
    pub deleted: RoaringTreemap,
    /// The old versions of updated rows. The caller writes the new versions.
    pub updated: RoaringTreemap,
}

/// The file actions and metrics that result from removing rows. Callers add the actions of their
/// new files.
#[derive(Debug, Default)]
pub(super) struct Edits {
    pub actions: Vec<FileAction>,
    /// A `remove` and an `add` for each file that gets a new deletion vector.
    pub vector_actions: Vec<FileAction>,
    /// For each file that gets a new deletion vector, by path: the rows that are newly hidden.
    pub touched: HashMap<String, RoaringTreemap>,
    /// The number of existing deletion vectors that were removed with their file or replaced.
    pub vectors_removed: u64,
    /// The number of existing deletion vectors that were replaced.
    pub vectors_updated: u64,
    pub rows_deleted: u64,
    pub rows_copied: u64,
}

impl Edits {
    /// Returns the edits that remove whole files. A file is opened only if its statistics lack a
    /// row count.
    pub(super) async fn removing(files: &FileList) -> Result<Self> {
        Ok(Self {
            actions: files.iter().map(|file| file.removal()).collect(),
            rows_deleted: count_live_rows(files).await?,
            vectors_removed: files.iter().filter(|file| file.deletion_vector().is_some()).count()
                as u64,
            ..Self::default()
        })
    }
}

/// Runs up to `target_partitions` tasks at a time, and returns their results in input order.
pub(super) async fn in_parallel<T, F>(tasks: Vec<F>, context: &TaskContext) -> Result<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let spawned =
        futures::stream::iter(tasks.into_iter().enumerate()).map(|(index, task)| async move {
            Ok::<_, Error>((index, SpawnedTask::spawn(task).await??))
        });
    let width = context.session_config().target_partitions().max(1);
    let results: BTreeMap<_, _> = spawned.buffer_unordered(width).try_collect().await?;
    Ok(results.into_values().collect())
}

async fn physical_rows((file, size): (FileLocation, u64)) -> Result<u64> {
    Ok(ParquetFile::open(&file, Some(size))
        .await?
        .metadata()
        .file_metadata()
        .num_rows()
        .cast_unsigned())
}

/// Returns the number of rows in `files`, excluding the rows that deletion vectors hide.
pub(super) async fn count_live_rows(files: &FileList) -> Result<u64> {
    let stats = files.stats(&[])?;
    let mut total = 0_u64;
    for (file, logged) in files.iter().zip(stats.num_records()) {
        let rows = match logged {
            Some(rows) => rows.cast_unsigned(),
            // Count a missing or corrupt file as empty instead of failing, because removing such a
            // file is how a table is repaired.
            None => match physical_rows((file.location()?, file.size())).await {
                Err(error)
                    if matches!(error.class().kind(), ErrorKind::Table(MissingFile | Corrupt)) =>
                {
                    0
                }
                rows => rows?,
            },
        };
        total = total.saturating_add(rows.saturating_sub(file.deleted_rows().cast_unsigned()));
    }
    Ok(total)
}

/// A file that loses rows.
struct Affected {
    index: usize,
    /// The number of rows in the Parquet file, including hidden rows.
    rows: u64,
    /// The rows that this write removes, plus those in the file's existing deletion vector.
    hidden: RoaringTreemap,
}

async fn inspect(
    index: usize,
    file: (FileLocation, u64),
    old: Option<DeletionVector>,
    mut hidden: RoaringTreemap,
    job: Arc<Job>,
) -> Result<Affected> {
    if let Some(vector) = old {
        hidden |= vector.load(job.transaction.table()).await?;
    }
    // Take the row count from the footer rather than the log, since a count that is too low would
    // remove a file with live rows.
    Ok(Affected { index, rows: physical_rows(file).await?, hidden })
}

/// Removes the `touched` rows, which are keyed by position in `files`, and writes them to the
/// change data feed if it is enabled. `open` may hold the writer of the statement's new rows. If
/// the surviving rows are few enough for one task to copy, that writer is taken, given them too and
/// finished, so that a small change does not split a file in two.
pub(super) async fn apply(
    job: &Arc<Job>,
    files: &FileList,
    touched: BTreeMap<usize, Touched>,
    open: &mut Option<TableWriter>,
    context: &Arc<TaskContext>,
) -> Result<Edits> {
    let file = |index: usize| {
        files.get(index).ok_or_else(|| Error::InvalidInput("a row id names no file".to_owned()))
    };
    let mut edits = Edits {
        rows_deleted: touched.values().map(|rows| rows.deleted.len()).sum(),
        ..Edits::default()
    };
    let inspections = touched.iter().map(|(&index, rows)| {
        let file = file(index)?;
        Ok(inspect(
            index,
            (file.location()?, file.size()),
            file.deletion_vector(),
            &rows.deleted | &rows.updated,
            Arc::clone(job),
        ))
    });
    let affected = in_parallel(inspections.collect::<Result<_>>()?, context).await?;

    let state = job.transaction.state();
    for Affected { index, rows, hidden } in &affected {
        if let Some(touched) = touched.get(index)
            && hidden.len() < *rows
            && state.allows_deletion_vectors()
        {
            let path = file(*index)?.path().to_owned();
            edits.touched.insert(path, &touched.deleted | &touched.updated);
        }
    }
    if state.records_changes() {
        let mut deleted = HashMap::new();
        let mut updated = HashMap::new();
        for (index, rows) in touched {
            deleted.extend((!rows.deleted.is_empty()).then_some((index, Rows::Only(rows.deleted))));
            updated.extend((!rows.updated.is_empty()).then_some((index, Rows::Only(rows.updated))));
        }
        edits
            .actions
            .extend(copy(job, files, deleted, Some(ChangeType::Delete), &mut None, context).await?);
        edits.actions.extend(
            copy(job, files, updated, Some(ChangeType::UpdatePreimage), &mut None, context).await?,
        );
    }
    let mut vectors = Vec::new();
    let mut survivors = HashMap::new();
    for Affected { index, rows, hidden } in affected {
        let left = rows.saturating_sub(hidden.len());
        let had_vector = u64::from(file(index)?.deletion_vector().is_some());
        edits.vectors_removed += had_vector;
        if left > 0 && state.allows_deletion_vectors() {
            edits.vectors_updated += had_vector;
            vectors.push((file(index)?, rows, hidden));
            continue;
        }
        edits.actions.push(file(index)?.removal());
        edits.rows_copied += left;
        survivors.extend((left > 0).then_some((index, Rows::Except(hidden))));
    }
    edits.vector_actions = job.transaction.hide_rows(vectors).await?;
    edits.actions.extend(copy(job, files, survivors, None, open, context).await?);
    Ok(edits)
}

/// Copies the `chosen` rows to new data files, or to change data files if `change` is set.
pub(super) async fn copy(
    job: &Arc<Job>,
    files: &FileList,
    chosen: HashMap<usize, Rows>,
    change: Option<ChangeType>,
    open: &mut Option<TableWriter>,
    context: &Arc<TaskContext>,
) -> Result<Vec<FileAction>> {
    let Some(base) = job.transaction.base().filter(|_| !chosen.is_empty()) else {
        return Ok(Vec::new());
    };
    let groups = group_adjacent_files(job, files, &chosen, context);
    let bytes = chosen.keys().filter_map(|index| Some(files.get(*index)?.size())).sum();
    files.table().progress().begin("rewriting", bytes);
    // Read with the old schema. Columns that schema evolution has added are filled with NULL.
    let (base, mut schema) = job.stored(base);
    let recorder = job.origins.as_ref().filter(|_| change.is_none());
    if let Some(recorder) = recorder {
        schema = with_row_id(&schema);
        for (index, file) in chosen.keys().filter_map(|index| Some((*index, files.get(*index)?))) {
            recorder.name(false, index, file.path());
        }
    }
    let has_origins = recorder.is_some();
    let columns: Vec<_> = (0..schema.fields().len()).collect();
    let scan = FileScan::new((&base, &schema, files), &columns, Vec::new(), chosen, context)?;
    let mut open = open.take_if(|_| groups.len() == 1);
    let kind = if change.is_some() { FileKind::Changes } else { FileKind::Data };
    let local_times = |index: usize| {
        files.get(index).map(|file| file.local_times(base.schema(), job.rules.time_zone()))
    };
    let copies = groups.into_iter().map(|group| {
        let mut by_times = BTreeMap::<_, Vec<_>>::new();
        for index in group {
            by_times.entry(local_times(index).unwrap_or_default()).or_default().push(index);
        }
        let job = Arc::clone(job);
        let scan = scan.clone();
        let context = Arc::clone(context);
        let open = open.take();
        async move {
            let mut writer = open.unwrap_or_else(|| {
                TableWriter::new(&job, kind, &context).keeping_row_ids().recording_origins(&job)
            });
            for (times, group) in by_times {
                writer.keep_local_times(&times);
                let mut rows = scan.read(&group)?;
                while let Some(mut batch) = rows.next().await? {
                    let origins = has_origins.then(|| batch.remove_column(batch.num_columns() - 1));
                    writer.write_from(&job.rules.conform_stored(&batch)?, change, origins).await?;
                }
            }
            writer.finish().await
        }
    });
    Ok(in_parallel(copies.collect(), context)
        .await?
        .into_iter()
        .flatten()
        .map(|(action, _)| action)
        .collect())
}

/// Groups adjacent files to be rewritten together. This merges small files, while the new files
/// keep the row order and narrow min/max statistics of the old ones.
fn group_adjacent_files(
    job: &Job,
    files: &FileList,
    chosen: &HashMap<usize, Rows>,
    context: &TaskContext,
) -> Vec<Vec<usize>> {
    /// A group smaller than this many bytes is not worth a separate task and output file.
    const MIN_GROUP: u64 = 4 * 1024 * 1024;
    let mut sized: Vec<_> =
        chosen.keys().filter_map(|&index| Some((index, files.get(index)?.size()))).collect();
    sized.sort_unstable();
    let share = sized.iter().map(|(_, size)| size).sum::<u64>()
        / (4 * context.session_config().target_partitions().max(1) as u64);
    let limit =
        share.max(MIN_GROUP).min(job.transaction.state().metadata().properties.target_file_size());
    let mut groups = Vec::<Vec<usize>>::new();
    let mut bytes = 0;
    for (index, size) in sized {
        match groups.last_mut().filter(|_| bytes + size <= limit) {
            Some(group) => group.push(index),
            None => {
                groups.push(vec![index]);
                bytes = 0;
            }
        }
        bytes += size;
    }
    groups
}
