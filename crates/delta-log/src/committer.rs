//! Who decides which commit gets a version: the store, or a catalog.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use delta_storage::{Created, TableStore};

use crate::error::{Cause, Result};
use crate::log_file::commit_name;
use crate::log_folder::log_file;

/// What a [`Committer`] has heard about one attempt.
#[derive(Debug)]
pub enum Outcome {
    /// The actions have become the version.
    Won,
    /// The version was taken already.
    Lost,
    /// The request may or may not have landed, as after a timeout.
    Unknown(Box<dyn std::error::Error + Send + Sync>),
}

/// Makes actions a version of a table, unless that version exists. The default is [`PutIfAbsent`].
///
/// The transaction checks for conflicts and retries. After anything but a win it reads the version
/// back through the table's log source, so it may send the same attempt again.
#[async_trait]
pub trait Committer: fmt::Debug + Send + Sync {
    /// Makes one attempt. `actions` is the content of a commit file.
    ///
    /// # Errors
    ///
    /// Fails only if the commit has certainly not happened. Its files are then deleted.
    async fn commit(&self, table: &TableStore, version: u64, actions: Bytes) -> Result<Outcome>;

    /// Returns whether a version can be won again once log clean-up or DROP has deleted its file.
    /// The transaction then confirms each outcome by the version before.
    fn reuses_versions(&self) -> bool {
        false
    }
}

/// The default [`Committer`]: creates `_delta_log/N.json` if there is no such file.
#[derive(Debug, Clone, Copy, Default)]
pub struct PutIfAbsent;

#[async_trait]
impl Committer for PutIfAbsent {
    async fn commit(&self, table: &TableStore, version: u64, actions: Bytes) -> Result<Outcome> {
        let file = log_file(table, &commit_name(version))?;
        if version == 0 {
            file.create_folders()?;
        }
        Ok(match file.create(actions).await? {
            Created::Yes => Outcome::Won,
            Created::Exists => Outcome::Lost,
            // The link is there, but a power cut could undo it, so reading it back proves nothing.
            Created::Unknown(source) if table.is_local() => {
                return Err(Cause::CommitUnknown { version, source }.into());
            }
            Created::Unknown(source) => Outcome::Unknown(source),
        })
    }

    fn reuses_versions(&self) -> bool {
        true
    }
}

/// The extension of a `TableStore` that holds a committer other than the default.
pub(crate) struct CustomCommitter(pub Arc<dyn Committer>);

pub(crate) fn committer_of(table: &TableStore) -> &dyn Committer {
    table.extension::<CustomCommitter>().map_or(&PutIfAbsent, |custom| custom.0.as_ref())
}
