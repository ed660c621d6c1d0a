//! Adapts a commit's file actions to what the winners did to the files that it removes.
//!
//! | The commit | The winners | The result |
//! |---|---|---|
//! | hides rows of a file | hide other rows | the union of the deletion vectors |
//! | deletes rows of a file | move them | their copies are hidden |
//! | moves rows | delete some | their copies are hidden, or the rewrite is left out |

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use delta_storage::{FileLocation, TableStore};
use roaring::RoaringTreemap;

use super::Transaction;
use super::inspector::{FileRows, RowInspector, RowSet, RowsByFile};
use super::row_tracking::rows_in_footer;
use super::winner::{FileChange, FileChanges, hidden_rows};
use crate::actions::{FileAction, FileEntry};
use crate::error::Result;
use crate::paths::identity;

/// How often deletions are carried over to one group's new files before the group is left out, so
/// that a busy partition does not hold up the others.
const MAX_CARRIES: u32 = 32;

/// A commit's file actions, in a form that can be edited.
pub(super) struct Rebase<'a> {
    transaction: &'a Transaction,
    inspector: &'a dyn RowInspector,
    edits: BTreeMap<String, Edit>,
    feed: Vec<FileAction>,
    /// For each rewrite group, how often deletions were carried over.
    carries: HashMap<usize, u32>,
}

/// What the commit does to one data file.
#[derive(Default)]
struct Edit {
    /// The place of the file's actions in the commit.
    position: usize,
    group: Option<usize>,
    removed: Option<FileEntry>,
    added: Option<FileEntry>,
    /// The deletion vector that `added` is to have, if it has been loaded.
    vector: Option<Vector>,
}

struct Vector {
    hidden: RoaringTreemap,
    /// The number of rows in the Parquet file.
    rows: u64,
    /// Whether the entry's descriptor refers to a stored copy of `hidden`.
    is_stored: bool,
}

impl Edit {
    /// Returns the deletion vector of the added file, for changing it.
    async fn vector(&mut self, table: &TableStore) -> Result<Option<&mut RoaringTreemap>> {
        let Some(file) = &self.added else { return Ok(None) };
        let (hidden, rows) = match self.vector.take() {
            Some(Vector { hidden, rows, .. }) => (hidden, rows),
            // Take the row count from the footer, since a count that is too low would remove a file
            // with live rows.
            None => futures::try_join!(hidden_rows(table, file), rows_in_footer(table, file))?,
        };
        Ok(Some(&mut self.vector.insert(Vector { hidden, rows, is_stored: false }).hidden))
    }

    fn hides_all_rows(&self) -> bool {
        self.vector.as_ref().is_some_and(|vector| vector.hidden.len() >= vector.rows)
    }
}

/// Returns the `remove` action's entry for the file that `added` describes.
fn removal(table: &TableStore, added: &FileEntry, data_change: bool) -> FileEntry {
    FileEntry {
        modification_time: None,
        deletion_timestamp: Some(table.environment().now()),
        extended_file_metadata: Some(true),
        clustering_provider: None,
        data_change,
        ..added.clone()
    }
}

impl<'a> Rebase<'a> {
    pub(super) fn new(
        transaction: &'a Transaction,
        inspector: &'a dyn RowInspector,
        actions: &[FileAction],
    ) -> Self {
        let mut edits = BTreeMap::new();
        let mut feed = Vec::new();
        for (position, action) in actions.iter().enumerate() {
            if matches!(action, FileAction::Cdc(_)) {
                feed.push(action.clone());
                continue;
            }
            let path = identity(action.file().path()).to_owned();
            let edit = edits.entry(path).or_insert_with(|| Edit { position, ..Edit::default() });
            let is_add = matches!(action, FileAction::Add(_));
            *(if is_add { &mut edit.added } else { &mut edit.removed }) =
                Some(action.file().clone());
        }
        for (group, paths) in transaction.groups.iter().enumerate() {
            for path in paths {
                if let Some(edit) = edits.get_mut(identity(path)) {
                    edit.group = Some(group);
                }
            }
        }
        Self { transaction, inspector, edits, feed, carries: HashMap::new() }
    }

    /// Adapts the actions to `changes`, and returns whether that is possible. `moves_rows` tells
    /// whether the winner only moved rows between files.
    pub(super) async fn follow(&mut self, changes: &FileChanges, moves_rows: bool) -> Result<bool> {
        let table = &self.transaction.table;
        let allows_vectors = self.transaction.state.allows_deletion_vectors();
        let mut moved = Vec::new();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (path, change) in changes {
            let Some(edit) = self.edits.get_mut(path) else { continue };
            let Some((removed, before)) = edit.removed.clone().zip(change.before.as_ref()) else {
                return Ok(false);
            };
            if removed.deletion_vector != before.deletion_vector {
                return Ok(false);
            }
            match (edit.group, &change.after) {
                // The file was only added again, as when it gets new statistics or row ids.
                (_, Some(after)) if after.deletion_vector == before.deletion_vector => {
                    edit.removed = Some(removal(table, after, removed.data_change));
                    if let Some(added) = &mut edit.added {
                        added.base_row_id = after.base_row_id;
                        added.default_row_commit_version = after.default_row_commit_version;
                    }
                }
                (Some(group), _) => groups.entry(group).or_default().push((path.as_str(), change)),
                _ if !removed.data_change || !allows_vectors => return Ok(false),
                (None, Some(after)) => {
                    let Some(hidden) = edit.vector(table).await? else { return Ok(false) };
                    *hidden -= &change.old;
                    if !hidden.is_disjoint(&change.new) {
                        return Ok(false);
                    }
                    *hidden |= &change.new;
                    edit.removed = Some(removal(table, after, true));
                    edit.added = Some(FileEntry { data_change: true, ..after.clone() });
                }
                (None, None) if moves_rows => {
                    let rows = match edit.vector(table).await? {
                        Some(hidden) => Some(&*hidden - hidden_rows(table, before).await?),
                        None => None,
                    };
                    moved.push((before.clone(), rows));
                    self.edits.remove(path);
                }
                (None, None) => return Ok(false),
            }
        }
        if !moved.is_empty() && !self.hide_moved(moved, changes).await? {
            return Ok(false);
        }
        for (group, changed) in groups {
            if moves_rows || !allows_vectors || !self.carry_over(group, &changed).await? {
                self.edits.retain(|_, edit| edit.group != Some(group));
            }
        }
        Ok(self.edits.values().any(|edit| edit.removed.is_some()))
    }

    async fn locate(&self, rows: Vec<FileRows>, among: &RowSet) -> Result<Option<RowsByFile>> {
        let Some(base) = &self.transaction.base else { return Ok(None) };
        let rows = RowSet::of(base.table(), rows)?;
        self.inspector.locate(base, &rows, among).await
    }

    /// Hides the copies of `rows` in the files to which a winner has moved them.
    async fn hide_moved(&mut self, rows: Vec<FileRows>, changes: &FileChanges) -> Result<bool> {
        let table = &self.transaction.table;
        let new = changes.values().filter(|change| change.before.is_none());
        let new: Vec<_> = new.filter_map(|change| change.after.clone()).collect();
        let among = RowSet::of(table, new.iter().map(|file| (file.clone(), None)))?;
        let Some(mut found) = self.locate(rows, &among).await? else { return Ok(false) };
        for (index, file) in new.into_iter().enumerate() {
            let Some(rows) = found.remove(&index) else { continue };
            let edit = self.edits.entry(identity(&file.path).to_owned()).or_default();
            edit.removed = Some(removal(table, &file, true));
            edit.added = Some(FileEntry { data_change: true, ..file });
            let Some(hidden) = edit.vector(table).await? else { return Ok(false) };
            *hidden |= rows;
        }
        Ok(true)
    }

    /// Hides in a group's new files the rows that winners have deleted from its old files.
    async fn carry_over(&mut self, group: usize, changed: &[(&str, &FileChange)]) -> Result<bool> {
        let table = &self.transaction.table;
        let carries = self.carries.entry(group).or_default();
        *carries += 1;
        let is_starving =
            *carries > MAX_CARRIES && self.edits.values().any(|edit| edit.group != Some(group));
        if is_starving || changed.iter().any(|(_, change)| change.gained().is_some()) {
            return Ok(false);
        }
        let (mut paths, mut files, mut except) = (Vec::new(), Vec::new(), RowsByFile::new());
        for (path, edit) in self.edits.iter().filter(|(_, edit)| edit.group == Some(group)) {
            let Some(file) = &edit.added else { continue };
            except.extend(edit.vector.as_ref().map(|vector| (files.len(), vector.hidden.clone())));
            paths.push(path.clone());
            files.push((FileEntry { deletion_vector: None, ..file.clone() }, None));
        }
        let among = RowSet { except, ..RowSet::of(table, files)? };
        let lost = changed.iter().filter_map(|(_, change)| change.lost()).collect();
        let Some(mut found) = self.locate(lost, &among).await? else { return Ok(false) };
        for (index, path) in paths.iter().enumerate() {
            let Some((rows, edit)) = found.remove(&index).zip(self.edits.get_mut(path)) else {
                continue;
            };
            let Some(hidden) = edit.vector(table).await? else { return Ok(false) };
            *hidden |= rows;
        }
        for (path, change) in changed {
            match (&change.after, self.edits.get_mut(*path)) {
                (Some(after), Some(edit)) => edit.removed = Some(removal(table, after, false)),
                _ => drop(self.edits.remove(*path)),
            }
        }
        Ok(true)
    }

    /// Stores the changed deletion vectors, and returns the actions to commit. The new files are
    /// appended to `own`, also after a failure.
    pub(super) async fn actions(&mut self, own: &mut Vec<FileLocation>) -> Result<Vec<FileAction>> {
        let (mut changed, mut vectors) = (Vec::new(), Vec::new());
        for edit in self.edits.values_mut() {
            if !edit.hides_all_rows()
                && let (Some(file), Some(vector)) = (&mut edit.added, &mut edit.vector)
                && !vector.is_stored
            {
                vectors.push((file.clone(), vector.rows, vector.hidden.clone()));
                vector.is_stored = true;
                changed.push(file);
            }
        }
        let writer = Transaction { files: Arc::default(), ..self.transaction.clone() };
        let stored = writer.with_vectors(vectors).await;
        let files = writer.files.take()?;
        own.extend(files.iter().cloned());
        for (file, stored) in changed.into_iter().zip(stored?) {
            *file = stored;
        }
        writer.table.sync_folders_of(&files).await?;

        let mut edits: Vec<_> = self.edits.values().collect();
        edits.sort_by_key(|edit| edit.position);
        let mut actions = self.feed.clone();
        for edit in edits {
            actions.extend(edit.removed.clone().map(FileAction::Remove));
            actions
                .extend(edit.added.clone().filter(|_| !edit.hides_all_rows()).map(FileAction::Add));
        }
        Ok(actions)
    }
}
