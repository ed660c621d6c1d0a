//! The staged writes of one open SQL transaction.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use delta_log::Snapshot;

use super::{StagedWrite, WriteReport};
use crate::error::Result;
use crate::read_log::ReadLog;

/// Staged writes to one table, each made on the preview of those before, which become one commit.
///
/// Dropping the sequence deletes the files of its writes.
#[derive(Debug, Default)]
pub struct WriteSequence {
    /// Each write, with the table as it is after that write.
    steps: Vec<(StagedWrite, Snapshot)>,
    /// What the undone writes read.
    undone: ReadLog,
}

impl WriteSequence {
    /// Appends a write that was made on [`Self::preview`], and returns the new preview.
    ///
    /// # Errors
    ///
    /// Fails if the write cannot share a commit with the earlier ones. The sequence is then
    /// unchanged, and the files of `write` are deleted.
    pub async fn push(&mut self, write: StagedWrite) -> Result<Snapshot> {
        let checked = self.steps.last().map_or(Ok(()), |(last, _)| last.check_next(&write));
        let preview = match checked {
            Ok(()) => write.preview().await,
            Err(error) => Err(error),
        };
        match &preview {
            Ok(preview) => self.steps.push((write, preview.clone())),
            Err(_) => write.roll_back(&self.undone).await,
        }
        preview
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
        for (write, _) in self.steps.split_off(len.min(self.steps.len())) {
            write.roll_back(&self.undone).await;
        }
    }

    /// Commits all writes as one version. `reads` has what the transaction's statements read, on
    /// the table's snapshot and on previews. Without writes, nothing is committed.
    ///
    /// # Errors
    ///
    /// Fails as [`StagedWrite::commit`] does.
    pub async fn commit(self, reads: &ReadLog, _context: Arc<TaskContext>) -> Result<WriteReport> {
        let mut writes = self.steps.into_iter().map(|(write, _)| write);
        let Some(first) = writes.next() else { return Ok(WriteReport::default()) };
        let combined = writes.try_fold(first, StagedWrite::then)?;
        combined.with_read_log(reads).with_read_log(&self.undone).commit().await
    }
}
