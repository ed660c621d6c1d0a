//! Finishes a commit of several statements: writes its net change to the change data feed, and
//! packs the small files that the statements have left.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use datafusion::execution::TaskContext;
use delta_log::{Changes, FileAction, FileEntry, FileList, Operation, Transaction};
use roaring::RoaringTreemap;

use super::basic_sql::BasicSql;
use super::job::Job;
use super::lineage::{Lineage, trace};
use super::rewrite::{copy, in_parallel};
use super::rules::Rules;
use super::table_writer::ChangeType;
use crate::error::{Error, Result};
use crate::scan::Rows;

/// A partition's new files are packed if at least this many statements and small files come
/// together.
const MIN_TO_PACK: usize = 8;
const SMALL_FILE: u64 = 1024 * 1024;

/// Completes `changes`, which combine the file actions of `statements`.
pub(super) async fn complete(
    transaction: &Transaction,
    changes: &mut Changes,
    statements: &[Lineage],
    context: &Arc<TaskContext>,
) -> Result<()> {
    changes.actions.retain(|action| !matches!(action, FileAction::Cdc(_)));
    // The rows of a new or replaced table are all inserts, which readers derive from the files.
    let has_feed = transaction.state().records_changes() && !transaction.starts_anew();
    let small = small_files(transaction, changes, statements);
    if !has_feed && small.is_empty() {
        return Ok(());
    }
    // Old and new files are both read with the final schema, as readers of the feed do.
    let writer = Transaction::new(&transaction.preview(changes).await?)?;
    let rules = Rules::new(writer.state(), &BasicSql);
    let job = Arc::new(Job { origins: None, ..Job::new(writer, rules, Operation::new("COMMIT")) });
    let written = async {
        let mut actions = Vec::new();
        if has_feed {
            actions = write_feed(&job, &changes.actions, statements, context).await?;
        }
        let files = FileList::of_entries(transaction.table(), &small)?;
        let all =
            (0..files.len()).map(|file| (file, Rows::Except(RoaringTreemap::new()))).collect();
        actions.extend(copy(&job, &files, all, None, &mut None, context).await?);
        Ok::<_, Error>(actions)
    };
    let written = written.await;
    transaction.adopt_files(&job.transaction)?;
    let packed: HashSet<_> = small.iter().map(FileEntry::path).collect();
    changes.actions.retain(|action| !packed.contains(action.file().path()));
    changes.actions.extend(written?);
    Ok(())
}

/// Returns the new files that are worth packing, ordered by partition.
fn small_files(
    transaction: &Transaction,
    changes: &Changes,
    statements: &[Lineage],
) -> Vec<FileEntry> {
    if statements.len() < MIN_TO_PACK {
        return Vec::new();
    }
    let state = transaction.state();
    let schema = state.schema();
    let limit = SMALL_FILE.min(state.metadata().properties.target_file_size() / 2);
    let written = statements.iter().flat_map(|statement| &statement.written);
    let written: HashSet<_> = written.map(String::as_str).collect();
    let mut partitions = BTreeMap::<Vec<_>, Vec<_>>::new();
    for action in &changes.actions {
        if let FileAction::Add(file) = action
            && file.size() < limit
            && written.contains(file.path())
        {
            let columns =
                schema.partition_fields().map(|field| field.physical_name(schema.mapping()));
            let values = columns.map(|column| file.partition_value(column)).collect();
            partitions.entry(values).or_default().push(file);
        }
    }
    partitions.into_values().filter(|files| files.len() >= MIN_TO_PACK).flatten().cloned().collect()
}

/// Data files, with the rows that their deletion vectors hide.
struct Side {
    files: FileList,
    hidden: Vec<RoaringTreemap>,
    paths: Vec<String>,
}

impl Side {
    async fn of(job: &Job, entries: Vec<FileEntry>, context: &TaskContext) -> Result<Self> {
        let table = job.transaction.table();
        let files = FileList::of_entries(table, &entries)?;
        let loads = files.iter().map(|file| {
            let (vector, table) = (file.deletion_vector(), table.clone());
            async move {
                match vector {
                    Some(vector) => Ok::<_, Error>(vector.load(&table).await?),
                    None => Ok(RoaringTreemap::new()),
                }
            }
        });
        let loads: Vec<_> = loads.collect();
        let hidden = in_parallel(loads, context).await?;
        Ok(Self {
            files,
            hidden,
            paths: entries.iter().map(|file| file.path().to_owned()).collect(),
        })
    }
}

/// Writes the change data files for the difference between the table before and after `actions`.
async fn write_feed(
    job: &Arc<Job>,
    actions: &[FileAction],
    statements: &[Lineage],
    context: &Arc<TaskContext>,
) -> Result<Vec<FileAction>> {
    let (added, removed): (Vec<_>, Vec<_>) =
        actions.iter().partition(|action| matches!(action, FileAction::Add(_)));
    let entries = |actions: Vec<&FileAction>| -> Vec<FileEntry> {
        actions.into_iter().map(|action| action.file().clone()).collect()
    };
    let (removed, added) = (entries(removed), entries(added));
    let old = Side::of(job, removed, context).await?;
    let new = Side::of(job, added, context).await?;
    let old_paths: HashSet<_> = old.paths.iter().map(String::as_str).collect();
    let traced = trace(statements, &old_paths, &new.paths.iter().map(String::as_str).collect());

    // By path: the old rows that live on in a new file, and those of them that were updated.
    let mut surviving = HashMap::<&str, RoaringTreemap>::new();
    let mut updated = HashMap::<&str, RoaringTreemap>::new();
    let mut final_vectors = HashMap::new();
    let [mut inserts, mut postimages, mut preimages, mut deletes] =
        [(); 4].map(|()| HashMap::new());
    let only =
        |file: usize, rows: RoaringTreemap| (!rows.is_empty()).then_some((file, Rows::Only(rows)));
    for (file, (path, hidden)) in new.paths.iter().zip(&new.hidden).enumerate() {
        if old_paths.contains(path.as_str()) {
            final_vectors.insert(path, hidden);
            continue;
        }
        let (mut descended, mut changed) = (RoaringTreemap::new(), RoaringTreemap::new());
        for part in traced.get(path.as_str()).into_iter().flatten() {
            descended.insert_range(part.position..part.position + part.len);
            for (start, len) in gaps(hidden, part.position, part.len) {
                let first = part.source_row + (start - part.position);
                surviving.entry(part.source).or_default().insert_range(first..first + len);
                if part.is_updated {
                    updated.entry(part.source).or_default().insert_range(first..first + len);
                    changed.insert_range(start..start + len);
                }
            }
        }
        inserts.insert(file, Rows::Except(descended));
        postimages.extend(only(file, changed));
    }
    // Whole files that were added or removed are their own feed.
    if surviving.is_empty() && new.hidden.iter().all(RoaringTreemap::is_empty) {
        return Ok(Vec::new());
    }
    for (file, (path, hidden)) in old.paths.iter().zip(&old.hidden).enumerate() {
        let surviving = surviving.remove(path.as_str()).unwrap_or_default();
        deletes.extend(match final_vectors.get(path) {
            Some(last) => only(file, *last - hidden - surviving),
            None => Some((file, Rows::Except(surviving))),
        });
        preimages.extend(only(file, updated.remove(path.as_str()).unwrap_or_default()));
    }
    let mut feed = Vec::new();
    for (files, rows, change) in [
        (&old.files, deletes, ChangeType::Delete),
        (&old.files, preimages, ChangeType::UpdatePreimage),
        (&new.files, postimages, ChangeType::UpdatePostimage),
        (&new.files, inserts, ChangeType::Insert),
    ] {
        feed.extend(copy(job, files, rows, Some(change), &mut None, context).await?);
    }
    Ok(feed)
}

/// Returns the start and length of each stretch of the `len` rows from `start` that is not hidden.
fn gaps(hidden: &RoaringTreemap, mut start: u64, len: u64) -> Vec<(u64, u64)> {
    let end = start + len;
    let mut rows = hidden.iter();
    rows.advance_to(start);
    let mut gaps = Vec::new();
    for stop in rows.take_while(|row| *row < end).chain([end]) {
        gaps.extend((stop > start).then(|| (start, stop - start)));
        start = stop + 1;
    }
    gaps
}
