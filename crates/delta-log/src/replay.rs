//! Decides which `add` actions are live, given the commits after the checkpoint.
//!
//! An add is superseded if a later commit adds the same path, or removes the same path with the
//! same deletion vector. Actions within a commit are unordered, so a remove never cancels an add of
//! the same version. The hash indexes point into the commits' Arrow columns, so no path is copied.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::commit_files::{Actions, Files};
use crate::file_batch::FileBatch;
use crate::paths::identity;

/// The index of a batch, and the index of a row in that batch.
type Position = (u32, u32);

/// An index of the `add` and `remove` actions in the commits after a checkpoint.
#[derive(Debug)]
pub(crate) struct Replay {
    /// The batches of `add` actions, oldest first. Each is given as an `Actions` and an index into
    /// its `adds`.
    adds: Vec<(Arc<Actions>, usize)>,
    removes: Vec<(Arc<Actions>, usize)>,
    hasher: RandomState,
    newest_add: HashTable<Position>,
    all_removes: HashTable<Position>,
    /// Whether the commits remove or re-add files, and so are likely to supersede some of the
    /// checkpoint's `add` actions.
    pub hides_older_files: bool,
}

impl Replay {
    pub(crate) fn new(commits: &[Arc<Actions>]) -> Self {
        let batches = commits
            .iter()
            .flat_map(|actions| (0..actions.adds.len()).map(|index| (Arc::clone(actions), index)));
        let removes = commits.iter().flat_map(|actions| {
            (0..actions.removes.len()).map(|index| (Arc::clone(actions), index))
        });
        let removes: Vec<_> = removes.collect();
        let mut replay = Self {
            adds: batches.collect(),
            hides_older_files: !removes.is_empty()
                || commits.iter().any(|actions| actions.has_rearranging_add),
            removes,
            hasher: RandomState::default(),
            newest_add: HashTable::new(),
            all_removes: HashTable::new(),
        };
        replay.newest_add = replay.index_adds();
        replay.all_removes = replay.index_removes();
        replay
    }

    fn index_adds(&self) -> HashTable<Position> {
        let mut index = HashTable::with_capacity(self.batches().map(|adds| adds.files.len).sum());
        for (batch, adds) in self.batches().enumerate() {
            for row in 0..adds.files.len {
                let path = identity(adds.files.path(row));
                let same = |at: &Position| self.added_path(*at) == path;
                let rehash = |at: &Position| self.hasher.hash_one(self.added_path(*at));
                index
                    .entry(self.hasher.hash_one(path), same, rehash)
                    .insert((batch as u32, row as u32));
            }
        }
        index
    }

    fn index_removes(&self) -> HashTable<Position> {
        let hash = |at: &Position| {
            let (removes, row) = self.removed(*at);
            self.hasher.hash_one(identity(removes.files.path(row)))
        };
        let mut index = HashTable::new();
        for (batch, (actions, position)) in self.removes.iter().enumerate() {
            for row in 0..actions.removes[*position].files.len {
                let at = (batch as u32, row as u32);
                index.insert_unique(hash(&at), at, hash);
            }
        }
        index
    }

    /// Returns the commits' batches of `add` actions, oldest first.
    pub(crate) fn batches(&self) -> impl Iterator<Item = &Files> {
        self.adds.iter().map(|(actions, index)| &actions.adds[*index])
    }

    fn added_path(&self, (batch, row): Position) -> &str {
        let (actions, index) = &self.adds[batch as usize];
        identity(actions.adds[*index].files.path(row as usize))
    }

    fn removed(&self, (batch, row): Position) -> (&Files, usize) {
        let (actions, index) = &self.removes[batch as usize];
        (&actions.removes[*index], row as usize)
    }

    /// Returns a mask of the live rows in the batch at index `batch` of [`Self::batches`].
    pub(crate) fn live_in_commits(&self, batch: usize) -> BooleanBuffer {
        let (actions, index) = &self.adds[batch];
        let Files { files, versions } = &actions.adds[*index];
        BooleanBuffer::collect_bool(files.len, |row| {
            self.is_live(files, row, Some(((batch as u32, row as u32), versions[row])))
        })
    }

    /// Returns a mask of the live rows in `files`, a batch of a checkpoint's `add` actions.
    pub(crate) fn live_in_checkpoint(&self, files: &FileBatch) -> BooleanBuffer {
        if self.newest_add.is_empty() && self.all_removes.is_empty() {
            return BooleanBuffer::new_set(files.len);
        }
        BooleanBuffer::collect_bool(files.len, |row| self.is_live(files, row, None))
    }

    fn is_live(&self, files: &FileBatch, row: usize, origin: Option<(Position, u64)>) -> bool {
        let path = identity(files.path(row));
        let hash = self.hasher.hash_one(path);
        let newest = self.newest_add.find(hash, |at| self.added_path(*at) == path);
        let cancels_add = |at: &Position| {
            let (Files { files: removed, versions }, removal) = self.removed(*at);
            origin.is_none_or(|(_, added)| versions[removal] > added)
                && removed.identity(removal) == files.identity(row)
        };
        newest.copied() == origin.map(|(at, _)| at)
            && self.all_removes.find(hash, cancels_add).is_none()
    }
}
