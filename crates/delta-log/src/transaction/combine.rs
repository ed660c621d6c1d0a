//! Combines several statements into one commit. Each statement runs on a preview (an uncommitted
//! snapshot) of the earlier ones, and their actions are reduced to the net change.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;

use super::new_files::Uncommitted;
use super::{Changes, Transaction};
use crate::actions::{AppVersion, FileAction};
use crate::commit_files::Actions;
use crate::error::{Error, Result};
use crate::file_list::FileList;
use crate::log_folder::log_file;
use crate::paths::identity;
use crate::snapshot::Snapshot;

/// Returns a number that no other transaction of this process has.
pub(super) fn new_preview_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn is_add(action: &FileAction) -> bool {
    matches!(action, FileAction::Add(_))
}

fn is_remove(action: &FileAction) -> bool {
    matches!(action, FileAction::Remove(_))
}

fn is_cdc(action: &FileAction) -> bool {
    matches!(action, FileAction::Cdc(_))
}

fn path_of(action: &FileAction) -> &str {
    identity(action.file().path())
}

fn paths(changes: &Changes, wanted: fn(&FileAction) -> bool) -> HashSet<&str> {
    changes.actions.iter().filter(|action| wanted(action)).map(path_of).collect()
}

/// Returns whether some `add` or `remove` has `dataChange = false`, as those of OPTIMIZE do.
fn rearranges(changes: &Changes) -> bool {
    let mut of_data = changes.actions.iter().filter(|action| !is_cdc(action));
    of_data.any(|action| !action.file().data_change)
}

impl Transaction {
    /// Ends this transaction and all its clones, and returns a copy that is the sole owner of the
    /// uncommitted files. Dropping the copy without a commit deletes those files.
    ///
    /// # Errors
    ///
    /// Fails if the transaction has ended.
    pub fn detach(self) -> Result<Self> {
        let files = Arc::new(Uncommitted::of(self.files.take()?));
        Ok(Self { files, preview_id: new_preview_id(), ..self })
    }

    /// Returns the table as it would be after a commit of these changes, and writes nothing.
    ///
    /// The preview can be scanned and written to. To commit such a write, combine it with this
    /// transaction through [`Self::then`]. Rows that get their row ids only at commit time have no
    /// row id or commit version in the preview.
    ///
    /// # Errors
    ///
    /// Fails if the checkpoint cannot be read, or if the clustering keys are invalid for the new
    /// schema.
    pub async fn preview(&self, changes: &Changes) -> Result<Snapshot> {
        let version = Snapshot::preview_order(self.base.as_ref());
        let lines = changes.actions.iter().map(|action| format!("{}\n", json!(action)));
        let text: String = lines.collect();
        let mut actions = if text.is_empty() {
            Actions::default()
        } else {
            Actions::of_commit(&log_file(&self.table, "preview")?, text.as_bytes(), version)?
        };
        let last_updated = Some(self.table.environment().now());
        let app = self.app.clone();
        actions.apps = self.changed_loads().await?;
        actions.apps.extend(app.map(|(app_id, version)| AppVersion {
            app_id,
            version,
            last_updated,
        }));
        actions.domains = self.changed_domains().await?;
        Snapshot::preview(&self.table, self.base.as_ref(), &self.state, actions, self.preview_id)
            .await
    }

    /// Checks that [`Self::then`] can combine the two transactions.
    ///
    /// # Errors
    ///
    /// Fails as [`Combination::check`] does.
    pub fn check_next(&self, changes: &Changes, next: &Self, later: &Changes) -> Result<()> {
        Combination::new(self, changes).check(next, later)
    }

    /// Combines this transaction with one that was made on its [preview](Self::preview). See
    /// [`Combination`] for the rules.
    ///
    /// # Errors
    ///
    /// Fails if [`Self::check_next`] does, or if either transaction has ended.
    pub fn then(self, changes: Changes, next: Self, later: Changes) -> Result<(Self, Changes)> {
        let mut combination = Combination::new(&self, &changes);
        combination.push(&next, &later)?;
        let (transaction, changes) = combination.finish();
        transaction.adopt_files(&self)?;
        transaction.adopt_files(&next)?;
        Ok((transaction, changes))
    }
}

/// The net effect of transactions that were each made on the preview of those before. Adding one
/// takes time in proportion to its own actions.
///
/// A file that is added and then removed cancels out, and the later deletion vector and table
/// definition win. If several transactions change files, their change data files are dropped, since
/// changes that share a version cannot be ordered. Unless the caller adds files with the net change,
/// readers of the change feed then derive it from the data files.
#[derive(Debug)]
pub struct Combination {
    /// The combined transaction, which owns no files yet.
    transaction: Transaction,
    /// The `add` and `remove` actions, with `None` in place of those that have cancelled out.
    actions: Vec<Option<FileAction>>,
    feed: Vec<FileAction>,
    reads: Vec<FileList>,
    added: HashMap<String, Added>,
    removed: HashSet<String>,
    rearranges: bool,
}

#[derive(Debug)]
struct Added {
    /// The position of the file's `add` in `actions`.
    position: usize,
    /// Whether the file may be in the table already, because no statement has written it.
    is_borrowed: bool,
}

impl Combination {
    /// Starts with one transaction, which keeps its files.
    pub fn new(first: &Transaction, changes: &Changes) -> Self {
        let mut combination = Self {
            transaction: Transaction { files: Arc::default(), ..first.clone() },
            actions: Vec::new(),
            feed: Vec::new(),
            reads: Vec::new(),
            added: HashMap::new(),
            removed: HashSet::new(),
            rearranges: false,
        };
        combination.apply(first, changes);
        combination
    }

    fn changes_files(&self) -> bool {
        !self.added.is_empty() || !self.removed.is_empty()
    }

    /// Checks that `next` can be added.
    ///
    /// # Errors
    ///
    /// Fails with the reason if `next` was not made on the preview of the earlier transactions, or
    /// if one commit cannot hold them all.
    pub fn check(&self, next: &Transaction, later: &Changes) -> Result<()> {
        let Self { transaction: earlier, added, removed, .. } = self;
        let refuse = |reason: &str| Err(Error::invalid_input(reason).in_table(&earlier.table));
        if next.base.as_ref().and_then(Snapshot::preview_id) != Some(earlier.preview_id) {
            return refuse(
                "the second write was not made on the preview of the first. Plan it again on that preview",
            );
        }
        if earlier.restores || next.restores {
            return refuse("RESTORE cannot share a commit with another write. Commit it by itself");
        }
        let both_change_files = self.changes_files() && !later.actions.is_empty();
        if both_change_files && (self.rearranges || rearranges(later)) {
            return refuse(
                "OPTIMIZE cannot share a commit with another change of files, since streams skip what it writes. Commit it by itself",
            );
        }
        if let (Some((first, _)), Some((second, _))) = (&earlier.app, &next.app)
            && first != second
        {
            return refuse("one commit records one txnAppId. Commit the first write by itself");
        }

        let added_later = paths(later, is_add);
        let removed_later = paths(later, is_remove);
        let loses_borrowed_file = removed_later.iter().any(|path| {
            added.get(*path).is_some_and(|file| file.is_borrowed) && !removed.contains(*path)
        });
        let adds_again = added_later.iter().any(|path| {
            !removed_later.contains(path) && (added.contains_key(*path) || removed.contains(*path))
        });
        if loses_borrowed_file || adds_again {
            return refuse(
                "both writes change a file that neither has written, as after CLONE. Commit the first write by itself",
            );
        }
        if removed_later.iter().any(|path| !added.contains_key(*path)) && !rearranges(later) {
            earlier.check_removable()?;
        }
        let is_kept = |path: &str| !removed_later.contains(path) || added_later.contains(path);
        if next.state.stores_partition_columns()
            && !earlier.state.stores_partition_columns()
            && !earlier.state.schema.partition_columns().is_empty()
            && added.keys().any(|path| is_kept(path))
        {
            return refuse(
                "the first write's files lack the partition columns that the second promises. Commit the first write by itself",
            );
        }
        Ok(())
    }

    /// Adds a transaction, which keeps its files.
    ///
    /// # Errors
    ///
    /// Fails, and changes nothing, if [`Self::check`] does.
    pub fn push(&mut self, next: &Transaction, later: &Changes) -> Result<()> {
        self.check(next, later)?;
        let all = &mut self.transaction;
        // Replacing a table discards its earlier load records.
        if next.replaces || !next.loads.is_empty() {
            let newer: HashSet<_> = next.loads.iter().map(|load| &load.app_id).collect();
            all.loads.retain(|load| !next.replaces && !newer.contains(&load.app_id));
            all.loads.extend(next.loads.iter().cloned());
        }
        all.table = next.table.clone();
        all.state = next.state.clone();
        all.replaces |= next.replaces;
        all.is_marker |= next.is_marker;
        all.is_combined = true;
        all.clustering = next.clustering.clone().or(all.clustering.take());
        all.app = next.app.clone().or(all.app.take());
        all.groups = Arc::default();
        // The combination has the same preview as `next`, so a write on that preview can follow.
        all.preview_id = next.preview_id;
        self.apply(next, later);
        Ok(())
    }

    fn apply(&mut self, next: &Transaction, later: &Changes) {
        let keeps_feed =
            !self.transaction.starts_anew() && (!self.changes_files() || later.actions.is_empty());
        self.feed.extend(later.actions.iter().filter(|action| is_cdc(action)).cloned());
        if !keeps_feed {
            self.feed.clear();
        }
        self.reads.extend(later.reads.iter().cloned());
        self.rearranges |= rearranges(later);

        // Actions within a commit are unordered, and its removals refer to the version before.
        let mut cancelled = HashSet::new();
        for action in later.actions.iter().filter(|action| is_remove(action)) {
            let path = path_of(action);
            match self.added.remove(path) {
                Some(file) => {
                    self.actions[file.position] = None;
                    cancelled.insert(path);
                }
                None => {
                    self.removed.insert(path.to_owned());
                    self.actions.push(Some(action.clone()));
                }
            }
        }
        let written = next.files.paths().unwrap_or_default();
        for action in later.actions.iter().filter(|action| is_add(action)) {
            let location = || next.table.locate(action.file().path());
            let is_new = next.starts_anew()
                || cancelled.contains(path_of(action))
                || location().is_ok_and(|file| written.contains(file.path()));
            let added = Added { position: self.actions.len(), is_borrowed: !is_new };
            self.added.insert(path_of(action).to_owned(), added);
            self.actions.push(Some(action.clone()));
        }
    }

    /// Returns the combined transaction and its changes. Before it commits, it must
    /// [adopt](Transaction::adopt_files) the files of its parts.
    pub fn finish(self) -> (Transaction, Changes) {
        let actions = self.actions.into_iter().flatten().chain(self.feed).collect();
        (self.transaction, Changes { actions, reads: self.reads })
    }
}
