//! Combines several statements into one commit. Each statement runs on a preview (an uncommitted
//! snapshot) of the earlier ones, and their actions are reduced to the net change.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use delta_storage::FileLocation;
use serde_json::json;

use super::new_files::Uncommitted;
use super::{Changes, Transaction};
use crate::actions::{AppVersion, FileAction};
use crate::commit_files::Actions;
use crate::error::{Error, Result};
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

fn path_of(action: &FileAction) -> &str {
    identity(action.file().path())
}

fn paths(changes: &Changes, wanted: fn(&FileAction) -> bool) -> HashSet<&str> {
    changes.actions.iter().filter(|action| wanted(action)).map(path_of).collect()
}

/// Returns whether some `add` or `remove` has `dataChange = false`, as those of OPTIMIZE do.
fn rearranges(changes: &Changes) -> bool {
    let mut of_data = changes.actions.iter().filter(|action| is_add(action) || is_remove(action));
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
    /// Fails with the reason if `next` was not made on this transaction's preview, or if one
    /// commit cannot hold both.
    pub fn check_next(&self, changes: &Changes, next: &Self, later: &Changes) -> Result<()> {
        let refuse = |reason: &str| Err(Error::invalid_input(reason).in_table(&self.table));
        if next.base.as_ref().and_then(Snapshot::preview_id) != Some(self.preview_id) {
            return refuse(
                "the second write was not made on the preview of the first. Plan it again on that preview",
            );
        }
        if self.restores || next.restores {
            return refuse("RESTORE cannot share a commit with another write. Commit it by itself");
        }
        let both_change_files = !changes.actions.is_empty() && !later.actions.is_empty();
        if both_change_files && (rearranges(changes) || rearranges(later)) {
            return refuse(
                "OPTIMIZE cannot share a commit with another change of files, since streams skip what it writes. Commit it by itself",
            );
        }
        if let (Some((first, _)), Some((second, _))) = (&self.app, &next.app)
            && first != second
        {
            return refuse("one commit records one txnAppId. Commit the first write by itself");
        }

        let added = paths(changes, is_add);
        let removed = paths(changes, is_remove);
        let added_later = paths(later, is_add);
        let removed_later = paths(later, is_remove);
        let own = self.files.paths()?;
        // A file that the transaction did not write may already be in the table.
        let is_new = |action: &FileAction| {
            self.base.is_none()
                || self
                    .table
                    .locate(action.file().path())
                    .is_ok_and(|file| own.contains(file.path()))
        };
        let loses_borrowed_file = changes.actions.iter().any(|action| {
            is_add(action)
                && removed_later.contains(path_of(action))
                && !removed.contains(path_of(action))
                && !is_new(action)
        });
        let adds_again = added_later.iter().any(|path| {
            !removed_later.contains(path) && (added.contains(path) || removed.contains(path))
        });
        if loses_borrowed_file || adds_again {
            return refuse(
                "both writes change a file that neither has written, as after CLONE. Commit the first write by itself",
            );
        }
        if removed_later.iter().any(|path| !added.contains(path)) && !rearranges(later) {
            self.check_removable()?;
        }
        let keeps_new_files =
            added.iter().any(|path| !removed_later.contains(path) || added_later.contains(path));
        if keeps_new_files
            && next.state.stores_partition_columns()
            && !self.state.stores_partition_columns()
            && !self.state.schema.partition_columns().is_empty()
        {
            return refuse(
                "the first write's files lack the partition columns that the second promises. Commit the first write by itself",
            );
        }
        Ok(())
    }

    /// Combines this transaction with one that was made on its [preview](Self::preview).
    ///
    /// A file that is added and then removed cancels out, and the later deletion vector and table
    /// definition win. If both transactions change files, their change data files are dropped, so
    /// that readers of the change feed derive the net change from the data files. Otherwise the
    /// changes of both statements would share one version, and could not be ordered.
    ///
    /// # Errors
    ///
    /// Fails if [`Self::check_next`] does, or if either transaction has ended.
    pub fn then(self, changes: Changes, next: Self, later: Changes) -> Result<(Self, Changes)> {
        self.check_next(&changes, &next, &later)?;
        let keeps_feed = self.base.is_some()
            && !next.replaces
            && (changes.actions.is_empty() || later.actions.is_empty());
        let cancelled: HashSet<_> = (paths(&changes, is_add)
            .intersection(&paths(&later, is_remove)))
        .map(|path| (*path).to_owned())
        .collect();
        let is_cancelled = |action: &FileAction| cancelled.contains(path_of(action));
        let first =
            changes.actions.into_iter().filter(|action| !(is_add(action) && is_cancelled(action)));
        let second =
            later.actions.into_iter().filter(|action| !(is_remove(action) && is_cancelled(action)));
        let actions = first
            .chain(second)
            .filter(|action| keeps_feed || !matches!(action, FileAction::Cdc(_)));
        let combined =
            Changes { actions: actions.collect(), reads: [changes.reads, later.reads].concat() };

        // Replacing a table discards its earlier load records.
        let mut loads = if next.replaces { Vec::new() } else { self.loads };
        let newer: HashSet<_> = next.loads.iter().map(|load| &load.app_id).collect();
        loads.retain(|load| !newer.contains(&load.app_id));
        loads.extend(next.loads.iter().cloned());

        let transaction = Self {
            files: Arc::new(Uncommitted::of(self.files.take()?)),
            table: next.table,
            state: next.state,
            base: self.base,
            replaces: self.replaces || next.replaces,
            is_marker: self.is_marker || next.is_marker,
            restores: false,
            converts: self.converts,
            is_combined: true,
            clustering: next.clustering.or(self.clustering),
            app: next.app.or(self.app),
            loads,
            // The combined transaction has the same preview as `next`, so a write on that preview
            // can be combined with it.
            preview_id: next.preview_id,
        };
        let later_files = next.files.take()?;
        transaction.files.edit(|files| files.extend(later_files))?;
        Ok((transaction, combined))
    }

    /// Splits the transaction's new files into those that the actions refer to, and those that a
    /// later statement has superseded.
    pub(super) fn split_superseded(
        &self,
        files: Vec<FileLocation>,
        changes: &Changes,
    ) -> (Vec<FileLocation>, Vec<FileLocation>) {
        let named = || {
            let mut named = HashSet::new();
            for action in changes.actions.iter().filter(|action| !is_remove(action)) {
                let file = action.file();
                named.insert(self.table.locate(file.path())?.path().clone());
                if let Some(vector) = &file.deletion_vector {
                    named.extend(vector.location(&self.table)?.map(|file| file.path().clone()));
                }
            }
            Ok::<_, Error>(named)
        };
        // If a path cannot be resolved, keep every file. VACUUM deletes the unreferenced files
        // later.
        match self.is_combined.then(named) {
            Some(Ok(named)) => files.into_iter().partition(|file| named.contains(file.path())),
            _ => (files, Vec::new()),
        }
    }
}
