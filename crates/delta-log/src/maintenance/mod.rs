//! What follows a commit: a checksum, a checkpoint, and clean-up of the log. None of it changes
//! the table, so none of it can fail a commit.

mod checkpoint_rows;
pub(crate) mod checkpoints;
mod checksum;
pub(crate) mod log_cleanup;

use delta_storage::TableStore;

use crate::actions::FileAction;
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::table_state::TableState;

/// A commit that has just won, as a [`crate::PostCommitHook`] sees it.
#[derive(Debug)]
pub struct NewCommit<'a> {
    pub(crate) table: &'a TableStore,
    pub(crate) version: u64,
    pub(crate) previous: Option<&'a Snapshot>,
    pub(crate) state: &'a TableState,
    pub(crate) id: &'a str,
    /// Its in-commit timestamp.
    pub(crate) time: Option<i64>,
    /// `None` if they may add a file that the table has, or remove one that it lacks.
    pub(crate) actions: Option<&'a [FileAction]>,
    /// Whether the commit is nothing but an entry in the history.
    pub(crate) is_mark: bool,
}

impl NewCommit<'_> {
    /// Returns where the table is.
    pub fn table(&self) -> &TableStore {
        self.table
    }

    /// Returns the new version.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Returns the version before, unless the commit has created the table.
    pub fn previous(&self) -> Option<&Snapshot> {
        self.previous
    }

    /// Returns the table's protocol, metadata and schema after the commit.
    pub fn state(&self) -> &TableState {
        self.state
    }

    /// Returns the files that were added and removed. It is `None` if the actions are not an exact
    /// difference, as in a RESTORE. Compare the two versions' files then.
    pub fn actions(&self) -> Option<&[FileAction]> {
        self.actions
    }
}

pub(crate) async fn after(commit: &NewCommit<'_>) -> Result<()> {
    let checksum = match commit.previous.filter(|previous| previous.has_checksums()) {
        Some(previous) => checksum::write(previous, commit).await,
        None => Ok(()),
    };
    if commit.version > 0
        && commit.version.is_multiple_of(commit.state.metadata.properties.checkpoint_interval())
    {
        checkpoint(&Snapshot::at_version(commit.table, commit.version).await?).await?;
    }
    checksum
}

/// Writes a checkpoint and cleans up the log. Returns the number of log files that were deleted.
pub(crate) async fn checkpoint(snapshot: &Snapshot) -> Result<usize> {
    let done = async {
        snapshot.check_committed()?;
        snapshot.protocol().check_writable()?;
        // Readers that list the log would see a gap before a checkpoint of a catalog's commit.
        if snapshot.is_published() && checkpoints::write(snapshot).await? {
            log_cleanup::run(snapshot, snapshot.metadata().properties.log_retention()).await
        } else {
            Ok(0)
        }
    };
    done.await.map_err(|error| error.in_table(snapshot.table()))
}
