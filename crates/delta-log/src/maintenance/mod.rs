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

pub(crate) struct NewCommit<'a> {
    pub version: u64,
    pub previous: Option<&'a Snapshot>,
    pub state: &'a TableState,
    pub id: &'a str,
    /// Its in-commit timestamp.
    pub time: Option<i64>,
    /// `None` if they may add a file that the table has, or remove one that it lacks.
    pub actions: Option<&'a [FileAction]>,
}

pub(crate) async fn after(table: &TableStore, commit: &NewCommit<'_>) -> Result<()> {
    let checksum = match commit.previous.filter(|previous| previous.has_checksums()) {
        Some(previous) => checksum::write(previous, commit).await,
        None => Ok(()),
    };
    if commit.version > 0
        && commit.version.is_multiple_of(commit.state.metadata.properties.checkpoint_interval())
    {
        Snapshot::at_version(table, commit.version).await?.checkpoint().await?;
    }
    checksum
}

impl Snapshot {
    /// Writes a checkpoint of this version unless it has one, and then deletes the log files that
    /// are older than the table's retention. Returns how many those were. Does nothing if the
    /// version has left the log, by clean-up or because the table was dropped.
    pub async fn checkpoint(&self) -> Result<usize> {
        let done = async {
            self.protocol().check_writable()?;
            if checkpoints::write(self).await? {
                log_cleanup::run(self, self.metadata().properties.log_retention()).await
            } else {
                Ok(0)
            }
        };
        done.await.map_err(|error| error.in_table(self.table()))
    }
}
