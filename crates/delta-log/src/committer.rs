//! The [`Committer`] trait, through which the object store or a catalog decides which commit gets a
//! version.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use delta_storage::{Created, TableStore};

use crate::error::{Cause, Result};
use crate::log_file::commit_name;
use crate::log_folder::log_file;

/// The outcome of one commit attempt by a [`Committer`].
#[derive(Debug)]
pub enum Outcome {
    /// The actions were committed as the requested version.
    Won,
    /// The requested version already exists.
    Lost,
    /// The commit may or may not have happened, as after a timeout.
    Unknown(Box<dyn std::error::Error + Send + Sync>),
}

/// Commits actions as a given version of a table, unless that version exists. The default is
/// [`PutIfAbsent`].
///
/// The calling transaction handles conflict checks and retries. After any outcome other than
/// [`Outcome::Won`], the transaction reads the version back through the table's log source, and may
/// then repeat the same attempt.
#[async_trait]
pub trait Committer: fmt::Debug + Send + Sync {
    /// Tries once to commit `actions`, the content of a commit file, as `version`.
    ///
    /// # Errors
    ///
    /// Must fail only if the commit has certainly not happened, because any error except one of the
    /// kind `CommitUnknown` makes the transaction delete its data files.
    async fn commit(&self, table: &TableStore, version: u64, actions: Bytes) -> Result<Outcome>;

    /// Returns whether a version number can be committed again after log clean-up or DROP has
    /// deleted its commit file. If so, a success may be void, so the transaction also checks that
    /// the previous version is still in the log.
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
            // The local commit file is visible, but a power failure could still undo its creation,
            // so reading it back would prove nothing.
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
