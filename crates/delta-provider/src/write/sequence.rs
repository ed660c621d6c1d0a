//! The staged writes of one open SQL transaction.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use delta_log::{Combination, Snapshot};

use super::{StagedWrite, WriteReport};
use crate::error::Result;
use crate::read_log::ReadLog;

/// Each preview is a layer on an earlier one, and a scan visits all layers. So whenever this many
/// layers of one size have piled up, they are merged into one.
const LAYERS: usize = 16;

/// Staged writes to one table, each made on the preview of those before, which become one commit.
///
/// Dropping the sequence deletes the files of its writes.
#[derive(Debug, Default)]
pub struct WriteSequence {
    /// Each write, with the table as it is after that write.
    steps: Vec<(StagedWrite, Snapshot)>,
    /// The net effect of `steps`, against which the next write is checked. It is rebuilt if missing.
    combination: Option<Combination>,
    /// What the undone writes read.
    undone: Vec<ReadLog>,
}

impl WriteSequence {
    /// Appends a write that was made on [`Self::preview`], and returns the new preview.
    ///
    /// # Errors
    ///
    /// Fails if the write cannot share a commit with the earlier ones. The sequence is then
    /// unchanged, and the files of `write` are deleted.
    pub async fn push(&mut self, write: StagedWrite) -> Result<Snapshot> {
        match self.admit(&write).await {
            Ok(preview) => {
                self.steps.push((write, preview.clone()));
                Ok(preview)
            }
            Err(error) => {
                self.undo(vec![write]).await;
                Err(error)
            }
        }
    }

    /// Adds `write` to the combination, and returns the new preview.
    async fn admit(&mut self, write: &StagedWrite) -> Result<Snapshot> {
        let Some(((first, _), rest)) = self.steps.split_first() else {
            return write.preview().await;
        };
        let mut combination = match self.combination.take() {
            Some(combination) => combination,
            None => first.combination(rest.iter().map(|(write, _)| write))?,
        };
        combination.push(&write.transaction, &write.changes)?;

        let count = self.steps.len() + 1;
        let mut merged = 1;
        while count.is_multiple_of(merged * LAYERS) {
            merged *= LAYERS;
        }
        let layer = self.steps[count - merged..].split_first().and_then(|((first, _), rest)| {
            first.combination(rest.iter().map(|(write, _)| write).chain([write])).ok()
        });
        let preview = match layer.map(Combination::finish) {
            Some((transaction, changes)) => transaction.preview(&changes).await?,
            None => write.preview().await?,
        };
        self.combination = Some(combination);
        Ok(preview)
    }

    async fn undo(&mut self, writes: Vec<StagedWrite>) {
        self.undone.extend(writes.iter().flat_map(StagedWrite::read_logs));
        for write in writes {
            write.transaction.roll_back().await;
        }
    }

    /// Returns the table as it would be after the commit, or `None` if there are no writes.
    pub fn preview(&self) -> Option<&Snapshot> {
        self.steps.last().map(|(_, preview)| preview)
    }

    /// Returns the number of writes.
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// Returns whether there are no writes.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Undoes all but the first `len` writes, and deletes their files. What they read still counts
    /// for conflicts.
    pub async fn truncate(&mut self, len: usize) {
        if len < self.steps.len() {
            self.combination = None;
            let later = self.steps.drain(len..).map(|(write, _)| write).collect();
            self.undo(later).await;
        }
    }

    /// Commits all writes as one version. `reads` has what the transaction's statements read, on
    /// the table's snapshot and on previews. Without writes, nothing is committed.
    ///
    /// `context` provides the memory pool for writing the change data feed, packing small files and
    /// checking concurrent commits.
    ///
    /// # Errors
    ///
    /// Fails as [`StagedWrite::commit`] does.
    pub async fn commit(self, reads: &ReadLog, context: Arc<TaskContext>) -> Result<WriteReport> {
        let mut writes = self.steps.into_iter().map(|(write, _)| write);
        let Some(first) = writes.next() else { return Ok(WriteReport::default()) };
        let later: Vec<_> = writes.collect();
        let all = if later.is_empty() { first } else { first.then_all(later)? };
        let all = self.undone.iter().chain([reads]).fold(all, StagedWrite::with_read_log);
        all.with_context(context).commit().await
    }
}
