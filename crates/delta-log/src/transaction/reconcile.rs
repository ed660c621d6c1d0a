//! Row-level concurrency: lets a commit follow winners that touched its files but not its rows.
//!
//! The commit is as good as one made after the winners if each of its reads would return the same
//! rows there. That holds if no row that the winners removed or added satisfies the read's
//! predicate. What remains is to [rebase](super::rebase) its actions on the winners' files.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use super::inspector::{RowInspector, RowSet};
use super::rebase::Rebase;
use super::winner::{FileChange, FileChanges, Suspect, Winner};
use super::{Changes, Transaction};
use crate::actions::{FileAction, FileEntry};
use crate::error::{Conflict, Result, if_present};
use crate::file_list::{DataFile, FileList};
use crate::paths::identity;

/// The state of one commit's reconciliation, which lasts across its attempts. It costs nothing
/// until there is a winner.
pub(super) struct Reconciler<'a> {
    transaction: &'a Transaction,
    changes: &'a Changes,
    inspector: Option<&'a dyn RowInspector>,
    files: OnceLock<OwnFiles<'a>>,
    /// The paths that the suspects have added. Their rows may have come from files that were read.
    arrived: HashSet<String>,
    /// Each file that the checked suspects changed, as they left it, or `None` if it is gone.
    latest: HashMap<String, Option<FileEntry>>,
    /// The commit's actions, once a winner has made them change.
    pub rebase: Option<Rebase<'a>>,
    /// The number of winners that were checked row by row.
    pub reconciled: u64,
}

/// The files that the commit depends on, by path.
struct OwnFiles<'a> {
    /// The files of the reads that have a row predicate.
    read: HashMap<&'a str, DataFile<'a>>,
    removed: HashMap<&'a str, &'a FileEntry>,
}

impl<'a> Reconciler<'a> {
    pub(super) fn new(transaction: &'a Transaction, changes: &'a Changes) -> Self {
        let starts_over = transaction.replaces || transaction.restores;
        Self {
            transaction,
            changes,
            inspector: transaction.inspector.as_deref().filter(|_| !starts_over),
            files: OnceLock::new(),
            arrived: HashSet::new(),
            latest: HashMap::new(),
            rebase: None,
            reconciled: 0,
        }
    }

    pub(super) fn is_active(&self) -> bool {
        self.inspector.is_some()
    }

    /// Returns whether conflicts with `read` are detected by row, and not by file.
    pub(super) fn checks_rows_of(&self, read: &FileList) -> bool {
        self.is_active() && read.row_predicate().is_some()
    }

    fn files(&self) -> &OwnFiles<'a> {
        let changes = self.changes;
        self.files.get_or_init(|| {
            let reads = changes.reads.iter().filter(|read| self.checks_rows_of(read));
            let read = reads.flat_map(FileList::iter);
            let removed = changes.actions.iter().filter_map(|action| match action {
                FileAction::Remove(file) => Some((identity(&file.path), file)),
                _ => None,
            });
            OwnFiles {
                read: read.map(|file| (identity(file.batch.path(file.row)), file)).collect(),
                removed: removed.collect(),
            }
        })
    }

    /// Returns whether `winner` must be passed to [`Self::reconcile`]. `sees_new_rows` tells whether
    /// the rows that it adds can conflict.
    pub(super) fn suspects(&mut self, winner: &Winner, sees_new_rows: bool) -> bool {
        if !self.is_active() {
            return false;
        }
        let is_own = |path: &str| {
            let OwnFiles { read, removed } = self.files();
            read.contains_key(path) || removed.contains_key(path) || self.arrived.contains(path)
        };
        let mut reads = self.changes.reads.iter().filter(|read| self.checks_rows_of(read));
        let is_suspect = winner.removed_paths().any(is_own)
            || (winner.actions.has_rearranging_add && winner.added_paths().any(is_own))
            || (sees_new_rows && reads.any(|read| winner.adds_to(read)));
        if is_suspect {
            self.arrived.extend(winner.added_paths().map(str::to_owned));
        }
        is_suspect
    }

    /// Checks the rows that `winners` changed, and rebases the commit on them.
    pub(super) async fn reconcile(&mut self, winners: Vec<Winner>) -> Result<()> {
        let Some(inspector) = self.inspector else { return Ok(()) };
        let suspects = winners.into_iter().map(Suspect::new).collect::<Result<Vec<_>>>()?;
        // Only the net effect of consecutive changes matters, so they are checked together. A
        // commit that moves rows stands alone, since its removed and added rows are no change.
        let mut rest = &suspects[..];
        while let Some(first) = rest.first() {
            let changing = rest.iter().take_while(|suspect| !suspect.only_rearranges()).count();
            let run;
            (run, rest) = rest.split_at(changing.max(1));
            // VACUUM or ERASE may have deleted a file that the check needs.
            let outcome = if_present(self.follow(run, inspector).await)?;
            outcome
                .ok_or_else(|| first.winner.conflict_over_rows(Conflict::ConcurrentDeleteRead))?;
            self.reconciled += run.len() as u64;
        }
        Ok(())
    }

    async fn follow(&mut self, run: &[Suspect], inspector: &'a dyn RowInspector) -> Result<()> {
        let Some(last) = run.last() else { return Ok(()) };
        let changes = self.net_effect(run).await?;
        let moves_rows = last.only_rearranges();
        if !moves_rows && let Some(conflict) = self.check_reads(&changes, inspector).await? {
            // Find the winner to name in the error.
            for suspect in &run[..run.len() - 1] {
                let changes = self.net_effect(std::slice::from_ref(suspect)).await?;
                if let Some(conflict) = self.check_reads(&changes, inspector).await? {
                    return Err(suspect.winner.conflict_over_rows(conflict));
                }
            }
            return Err(last.winner.conflict_over_rows(conflict));
        }
        if self.rebase.is_some()
            || changes.keys().any(|path| self.files().removed.contains_key(path.as_str()))
        {
            let (transaction, own) = (self.transaction, self.changes);
            let rebase = self
                .rebase
                .get_or_insert_with(|| Rebase::new(transaction, inspector, &own.actions));
            if !rebase.follow(&changes, moves_rows).await? {
                let conflict = if own.reads.is_empty() {
                    Conflict::ConcurrentDeleteDelete
                } else {
                    Conflict::ConcurrentDeleteRead
                };
                return Err(last.winner.conflict_over_rows(conflict));
            }
        }
        self.latest.extend(changes.into_iter().map(|(path, change)| (path, change.after)));
        Ok(())
    }

    /// A file that was neither listed by a read nor added since holds no row that was read, so its
    /// removal is left out.
    async fn net_effect(&self, run: &[Suspect]) -> Result<FileChanges> {
        let OwnFiles { read, removed } = self.files();
        let known = |path: &str| match (self.latest.get(path), removed.get(path)) {
            (Some(latest), _) => latest.clone(),
            (None, Some(file)) => Some(FileEntry::clone(file)),
            (None, None) => read.get(path).map(DataFile::entry),
        };
        FileChange::of(&self.transaction.table, run, known).await
    }

    /// Returns the conflict if a read would return other rows after `changes`.
    async fn check_reads(
        &self,
        changes: &FileChanges,
        inspector: &dyn RowInspector,
    ) -> Result<Option<Conflict>> {
        let table = &self.transaction.table;
        let reads = &self.changes.reads;
        if !reads.iter().any(|read| self.checks_rows_of(read)) {
            return Ok(None);
        }
        let lost = RowSet::of(table, changes.values().filter_map(FileChange::lost))?;
        let gained = RowSet::of(table, changes.values().filter_map(FileChange::gained))?;
        let (has_lost, has_gained) = futures::try_join!(
            inspector.matches_any(reads, &lost),
            inspector.matches_any(reads, &gained)
        )?;
        Ok(if has_lost {
            Some(Conflict::ConcurrentDeleteRead)
        } else {
            has_gained.then_some(Conflict::ConcurrentAppend)
        })
    }
}
