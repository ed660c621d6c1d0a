//! The [`LogSource`] trait, which finds a table's commits in `_delta_log` or asks a catalog that
//! owns the newest commits.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use delta_storage::{FileLocation, FileStatus, TableStore};

use crate::error::Result;
use crate::log_file::{Kind, LogFile, commit_name};
use crate::log_folder::{LOG_FOLDER, log_file};

/// Lists a table's commits. The default is [`ListedLog`].
///
/// An implementation for a catalog that owns the newest commits should query the catalog first,
/// then call [`LogTail::listed`], and add the catalog's commits to the result. In that order, no
/// commit is missed while it is being published to `_delta_log`.
#[async_trait]
pub trait LogSource: fmt::Debug + Send + Sync {
    /// Returns the log files after `version`, or the whole log if `version` is `None`.
    ///
    /// # Errors
    ///
    /// Fails if the store or the catalog cannot be asked.
    async fn commits_after(&self, table: &TableStore, version: Option<u64>) -> Result<LogTail>;

    /// Returns where the commit file for `version` would be, or `None` if the source knows that
    /// there is no such commit. The file need not exist: the default source does not check.
    ///
    /// # Errors
    ///
    /// Fails if the store or the catalog cannot be asked.
    async fn find_commit(&self, table: &TableStore, version: u64) -> Result<Option<FileLocation>> {
        let tail = self.commits_after(table, version.checked_sub(1)).await?;
        let commit = tail.files.iter().find(|file| file.is_commit_of(version));
        commit.map(|file| file.location(table)).transpose()
    }
}

/// The commits and checkpoints of a table after some version.
#[derive(Debug)]
pub struct LogTail {
    first_version: u64,
    /// The log files, in order of version.
    pub(crate) files: Vec<LogFile>,
}

impl LogTail {
    /// Lists the files in `_delta_log` after `version`, or all files if `version` is `None`.
    ///
    /// # Errors
    ///
    /// Fails if the disk or the store refuses the request.
    pub async fn listed(table: &TableStore, version: Option<u64>) -> Result<Self> {
        Ok(Self::of(version, table.list_after(LOG_FOLDER, Self::first_name(version)).await?))
    }

    /// Returns the name at which a listing of the files after `version` starts.
    pub(crate) fn first_name(version: Option<u64>) -> String {
        format!("{:020}", version_after(version))
    }

    /// Builds the tail from a listing that started at [`Self::first_name`].
    pub(crate) fn of(version: Option<u64>, listed: Vec<(String, Option<FileStatus>)>) -> Self {
        let mut files: Vec<_> =
            listed.into_iter().filter_map(|(name, status)| LogFile::parse(name, status)).collect();
        files.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        Self { first_version: version_after(version), files }
    }

    /// Adds a commit stored at `path` below `_delta_log`, such as `_staged_commits/7.json`,
    /// replacing any listed commit of the same version. A version before the start of this tail is
    /// ignored.
    #[must_use]
    pub fn with_commit(mut self, version: u64, path: impl Into<String>) -> Self {
        if version < self.first_version {
            return self;
        }
        let commit = LogFile { name: path.into(), version, kind: Kind::Commit, status: None };
        self.files.retain(|file| !file.is_commit_of(version));
        let position = self.files.partition_point(|file| file.version <= version);
        self.files.insert(position, commit);
        self
    }
}

fn version_after(version: Option<u64>) -> u64 {
    version.map_or(0, |version| version.saturating_add(1))
}

/// The default [`LogSource`]: the listing of `_delta_log`.
#[derive(Debug, Clone, Copy, Default)]
pub struct ListedLog;

#[async_trait]
impl LogSource for ListedLog {
    async fn commits_after(&self, table: &TableStore, version: Option<u64>) -> Result<LogTail> {
        LogTail::listed(table, version).await
    }

    async fn find_commit(&self, table: &TableStore, version: u64) -> Result<Option<FileLocation>> {
        log_file(table, &commit_name(version)).map(Some)
    }
}

/// The extension of a `TableStore` that holds a log source other than the default.
pub(crate) struct CustomSource(pub Arc<dyn LogSource>);

pub(crate) fn source_of(table: &TableStore) -> &dyn LogSource {
    table.extension::<CustomSource>().map_or(&ListedLog, |custom| custom.0.as_ref())
}

/// Fails for a table with a custom log source, whose old commits this crate cannot delete.
pub(crate) fn check_owns_log(table: &TableStore) -> Result<()> {
    if table.extension::<CustomSource>().is_none() {
        return Ok(());
    }
    let refusal = "this rewrites the table's history, which its catalog owns. Ask the catalog";
    Err(crate::error::Error::invalid_input(refusal).in_table(table))
}
