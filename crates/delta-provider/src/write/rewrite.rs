//! The one way to take rows out of files. A bitmap of touched rows for each file becomes a deletion
//! vector, or selects the rows to copy.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use delta_log::{DeletionVector, FileAction, FileKind, FileList, FileLocation};
use delta_parquet::ParquetFile;
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use super::job::Job;
use super::table_writer::{ChangeType, TableWriter};
use crate::error::{Error, Result};
use crate::scan::{FileScan, Rows};

/// Physical row numbers of one file.
#[derive(Debug, Default)]
pub(super) struct Touched {
    pub deleted: RoaringTreemap,
    /// Their new values are written elsewhere.
    pub updated: RoaringTreemap,
}

/// What has to be committed, apart from new rows.
#[derive(Debug, Default)]
pub(super) struct Edits {
    pub actions: Vec<FileAction>,
    /// A `remove` and an `add` for each file that gets a new deletion vector.
    pub vector_actions: Vec<FileAction>,
    /// By path, the rows that each of the new deletion vectors adds to the old one.
    pub touched: HashMap<String, RoaringTreemap>,
    /// How many files had a deletion vector and were removed, or got another.
    pub vectors_removed: u64,
    pub vectors_updated: u64,
    pub rows_deleted: u64,
    pub rows_copied: u64,
}

impl Edits {
    /// Removes whole files, which opens none of them unless its statistics lack a count.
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

/// Runs tasks on all of the session's threads, and returns their results in order.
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

pub(super) async fn count_live_rows(files: &FileList) -> Result<u64> {
    let (stats, mut total) = (files.stats(&[])?, 0_u64);
    for (file, logged) in files.iter().zip(stats.num_records()) {
        let rows = match logged {
            Some(rows) => rows.cast_unsigned(),
            // A file that is gone can still be removed, which is how a table is repaired.
            None => physical_rows((file.location()?, file.size())).await.unwrap_or(0),
        };
        total = total.saturating_add(rows.saturating_sub(file.deleted_rows().cast_unsigned()));
    }
    Ok(total)
}

/// A touched file, with all rows that are no longer to be seen in it.
struct Affected {
    index: usize,
    rows: u64,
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
    // The footer and not the log, since a count that is too low would remove a file with live rows.
    Ok(Affected { index, rows: physical_rows(file).await?, hidden })
}

/// `touched` is keyed by position in `files`. If few rows are to be copied, `open` takes them and
/// is finished, so that a small change does not split a file in two.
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
        let (mut deleted, mut updated) = (HashMap::new(), HashMap::new());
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
    let (mut vectors, mut survivors) = (Vec::new(), HashMap::new());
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

/// Writes chosen rows to new data files, or with a change type to the change data feed.
async fn copy(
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
    let groups = neighbours(job, files, &chosen, context);
    let bytes = chosen.keys().filter_map(|index| Some(files.get(*index)?.size())).sum();
    files.table().progress().begin("rewriting", bytes);
    // The base's columns: evolution may have added some, which the writer fills with NULL.
    let (base, schema) = job.stored(base);
    let columns: Vec<_> = (0..schema.fields().len()).collect();
    let scan = FileScan::new(
        (&base, &schema, files),
        &columns,
        Vec::new(),
        chosen,
        context.session_config().options(),
    )?;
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
        let (job, scan, context, open) =
            (Arc::clone(job), scan.clone(), Arc::clone(context), open.take());
        async move {
            let mut writer =
                open.unwrap_or_else(|| TableWriter::new(&job, kind, &context).keeping_row_ids());
            for (times, group) in by_times {
                writer.keep_local_times(&times);
                let mut rows = scan.read(&group)?;
                while let Some(batch) = rows.next().await? {
                    writer.write(&job.rules.conform_stored(&batch)?, change).await?;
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

/// Groups files that follow one another, so that new files keep the order and the narrow bounds of
/// the old, while small ones are joined.
fn neighbours(
    job: &Job,
    files: &FileList,
    chosen: &HashMap<usize, Rows>,
    context: &TaskContext,
) -> Vec<Vec<usize>> {
    /// Less work than this is not worth a file of its own.
    const MIN_GROUP: u64 = 4 * 1024 * 1024;
    let mut sized: Vec<_> =
        chosen.keys().filter_map(|&index| Some((index, files.get(index)?.size()))).collect();
    sized.sort_unstable();
    let share = sized.iter().map(|(_, size)| size).sum::<u64>()
        / (4 * context.session_config().target_partitions().max(1) as u64);
    let limit =
        share.max(MIN_GROUP).min(job.transaction.state().metadata().properties.target_file_size());
    let (mut groups, mut bytes) = (Vec::<Vec<usize>>::new(), 0);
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
