//! Winners, which are the concurrent commits made since a transaction's base version, and their net
//! effect on each file.

use std::collections::BTreeMap;

use bytes::Bytes;
use delta_storage::{FileLocation, TableStore, tasks};
use roaring::RoaringTreemap;
use serde::Deserialize;

use super::inspector::FileRows;
use crate::actions::FileEntry;
use crate::commit_files::{Actions, CommitInfo, Files, parse_lines};
use crate::error::{Cause, Conflict, Error, Result};
use crate::file_list::{FileList, may_match};
use crate::log_source::source_of;
use crate::paths::identity;

/// A concurrent commit that was published after the transaction's base version.
pub(super) struct Winner {
    pub version: u64,
    pub info: CommitInfo,
    pub actions: Actions,
    file: FileLocation,
    bytes: Bytes,
}

fn paths(batches: &[Files]) -> impl Iterator<Item = &str> {
    batches
        .iter()
        .flat_map(|Files { files, .. }| (0..files.len).map(|row| identity(files.path(row))))
}

impl Winner {
    pub(super) async fn read(table: TableStore, version: u64) -> Result<Option<Self>> {
        let Some(file) = source_of(&table).find_commit(&table, version).await? else {
            return Ok(None);
        };
        let Some(bytes) = file.read_if_present().await? else { return Ok(None) };
        let info = CommitInfo::parse(&file, &bytes)?;
        let actions = Actions::of_commit(&file, &bytes, version)?;
        Ok(Some(Self { version, info, actions, file, bytes }))
    }

    pub(super) fn conflict(&self, conflict: Conflict, what: &'static str) -> Error {
        let by = match (self.info.text("operation"), self.info.text("engineInfo")) {
            (Some(operation), Some(engine)) => Some(format!("{operation} by {engine}")),
            (operation, _) => operation.map(str::to_owned),
        };
        Cause::Conflict { conflict, version: self.version, by, what }.into()
    }

    /// Returns the error for a conflict over files or rows.
    pub(super) fn conflict_over_rows(&self, conflict: Conflict) -> Error {
        let what = match conflict {
            Conflict::ConcurrentAppend => "added rows that this statement should have read",
            _ => "changed or removed rows that this statement read",
        };
        self.conflict(conflict, what)
    }

    pub(super) fn added_paths(&self) -> impl Iterator<Item = &str> {
        paths(&self.actions.adds)
    }

    pub(super) fn removed_paths(&self) -> impl Iterator<Item = &str> {
        paths(&self.actions.removes)
    }

    /// Returns whether the listing `read` would have selected a file that this commit adds.
    pub(super) fn adds_to(&self, read: &FileList) -> bool {
        read.filter.as_ref().is_none_or(|filter| {
            let mut adds = self.actions.adds.iter();
            adds.any(|adds| may_match(filter.as_ref(), &adds.files).has_true())
        })
    }
}

/// A winner whose actions have been parsed in full, for a check of rows.
pub(super) struct Suspect {
    pub winner: Winner,
    adds: Vec<FileEntry>,
    removes: Vec<FileEntry>,
}

impl Suspect {
    pub(super) fn new(winner: Winner) -> Result<Self> {
        #[derive(Deserialize)]
        struct Line {
            add: Option<FileEntry>,
            remove: Option<FileEntry>,
        }
        let (mut adds, mut removes) = (Vec::new(), Vec::new());
        for line in parse_lines(&winner.file, &winner.bytes)? {
            let Line { add, remove } = line?;
            adds.extend(add);
            removes.extend(remove);
        }
        Ok(Self { winner, adds, removes })
    }

    /// Returns whether the commit only moves rows between files.
    pub(super) fn only_rearranges(&self) -> bool {
        self.adds.iter().chain(&self.removes).all(|file| !file.data_change)
    }
}

/// What consecutive winners did to one data file.
#[derive(Debug, Default)]
pub(super) struct FileChange {
    /// The file before the winners, or `None` if it is new or its old rows do not matter.
    pub before: Option<FileEntry>,
    /// The file after the winners, or `None` if they removed it.
    pub after: Option<FileEntry>,
    /// The deletion vectors of `before` and `after`. They are loaded only if there are both.
    pub old: RoaringTreemap,
    pub new: RoaringTreemap,
}

/// The changed files, by path.
pub(super) type FileChanges = BTreeMap<String, FileChange>;

/// Returns the rows that the deletion vector of `file` hides.
pub(super) async fn hidden_rows(table: &TableStore, file: &FileEntry) -> Result<RoaringTreemap> {
    match &file.deletion_vector {
        Some(vector) => vector.load(table).await,
        None => Ok(RoaringTreemap::new()),
    }
}

impl FileChange {
    /// Returns the net effect of `run`. `known` describes the files whose rows matter, since a
    /// `remove` need not have a size, partition values or statistics.
    pub(super) async fn of(
        table: &TableStore,
        run: &[Suspect],
        known: impl Fn(&str) -> Option<FileEntry>,
    ) -> Result<FileChanges> {
        let mut changes = FileChanges::new();
        for Suspect { adds, removes, .. } in run {
            for file in removes {
                let path = identity(&file.path);
                let change = changes.entry(path.to_owned()).or_insert_with(|| {
                    let deletion_vector = file.deletion_vector.clone();
                    let before = known(path).map(|known| FileEntry { deletion_vector, ..known });
                    Self { before, ..Self::default() }
                });
                change.after = None;
            }
            for file in adds {
                let path = identity(&file.path);
                let change = changes.entry(path.to_owned());
                change.or_insert_with(|| Self { before: known(path), ..Self::default() }).after =
                    Some(file.clone());
            }
        }
        let (kept, mut changes): (FileChanges, FileChanges) = changes
            .into_iter()
            .partition(|(_, change)| change.before.is_some() && change.after.is_some());
        let loads = kept.into_iter().map(|(path, change)| change.with_vectors(path, table.clone()));
        let loads: Vec<_> = loads.collect();
        changes.extend(tasks::in_parallel(loads, table.concurrency()).await?);
        Ok(changes)
    }

    async fn with_vectors(mut self, path: String, table: TableStore) -> Result<(String, Self)> {
        if let (Some(before), Some(after)) = (&self.before, &self.after) {
            (self.old, self.new) =
                futures::try_join!(hidden_rows(&table, before), hidden_rows(&table, after))?;
        }
        Ok((path, self))
    }

    /// Returns the rows that the file no longer has.
    pub(super) fn lost(&self) -> Option<FileRows> {
        let rows = self.after.as_ref().map(|_| &self.new - &self.old);
        self.before.clone().zip(nonempty(rows))
    }

    /// Returns the rows that the file did not have before.
    pub(super) fn gained(&self) -> Option<FileRows> {
        let rows = self.before.as_ref().map(|_| &self.old - &self.new);
        self.after.clone().zip(nonempty(rows))
    }
}

/// Returns `rows`, in which `None` stands for a whole file, unless it is an empty selection.
fn nonempty(rows: Option<RoaringTreemap>) -> Option<Option<RoaringTreemap>> {
    rows.as_ref().is_none_or(|rows| !rows.is_empty()).then_some(rows)
}
