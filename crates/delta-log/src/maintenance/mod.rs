//! Maintenance after a commit: the version checksum, checkpoints and log clean-up. These steps do
//! not change the table's contents, so their failure does not fail the commit.

mod checkpoint_rows;
pub(crate) mod checkpoints;
mod checksum;
pub(crate) mod log_cleanup;

use delta_storage::TableStore;

use crate::actions::FileAction;
use crate::error::Result;
use crate::snapshot::Snapshot;
use crate::table_state::TableState;

/// A commit that has just succeeded, as passed to a [`crate::PostCommitHook`].
#[derive(Debug)]
pub struct NewCommit<'a> {
    pub(crate) table: &'a TableStore,
    pub(crate) version: u64,
    pub(crate) previous: Option<&'a Snapshot>,
    pub(crate) state: &'a TableState,
    pub(crate) id: &'a str,
    /// The commit's in-commit timestamp, if the table has them enabled.
    pub(crate) time: Option<i64>,
    /// The commit's file actions, or `None` if they may re-add a live file or remove a file that is
    /// not live.
    pub(crate) actions: Option<&'a [FileAction]>,
    /// Whether the commit only adds an entry to the history, such as `VACUUM START`, and changes
    /// neither files nor metadata.
    pub(crate) is_mark: bool,
}

impl NewCommit<'_> {
    /// Returns the table's storage location.
    pub fn table(&self) -> &TableStore {
        self.table
    }

    /// Returns the new version.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Returns the snapshot of the previous version, or `None` if the commit created the table.
    pub fn previous(&self) -> Option<&Snapshot> {
        self.previous
    }

    /// Returns the table's protocol, metadata and schema after the commit.
    pub fn state(&self) -> &TableState {
        self.state
    }

    /// Returns the commit's file actions, or `None` if they may not be the exact difference from
    /// the previous version, as in a RESTORE. In that case, compare the two versions' files.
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
        // A commit that only the catalog holds gets no checkpoint, since readers that list the log
        // would see a gap before it.
        if snapshot.is_published() && checkpoints::write(snapshot).await? {
            log_cleanup::run(snapshot, snapshot.metadata().properties.log_retention()).await
        } else {
            Ok(0)
        }
    };
    done.await.map_err(|error| error.in_table(snapshot.table()))
}
