//! Finds the rows that a range of commits has appended, for readers that use a table as a stream.

use std::collections::HashMap;

use delta_storage::{TableStore, tasks};
use serde::Deserialize;

use crate::actions::{FileEntry, Metadata};
use crate::changed_rows::{ChangedRows, with_feed_values};
use crate::commit_files::{CommitInfo, parse_lines};
use crate::error::{Error, Result};
use crate::file_list::FileList;
use crate::log_file::LogFile;
use crate::log_segment::Listing;
use crate::snapshot::Snapshot;
use crate::{history, loads};

/// The operation parameter in which the history-erasing commit of an ERASE statement saves
/// [`Snapshot::last_change`], since the older commits are then deleted.
pub(crate) const LAST_CHANGE: &str = "lastChangeVersion";

/// The placeholder that ERASE logs as the predicate of its DELETE commit, instead of the real
/// condition.
pub(crate) const HIDDEN_CONDITION: &str = "(not recorded)";

/// A summary of how a range of commits changed a table's rows. Compaction does not count as a
/// change.
#[derive(Debug)]
#[non_exhaustive]
pub struct Appends {
    /// The rows added by the commits that removed no rows.
    pub rows: ChangedRows,
    /// The version and operation name of the first commit that updated or deleted rows.
    pub first_change: Option<(u64, String)>,
    /// Whether an ERASE statement has deleted rows. `first_change` ignores such deletions, so that
    /// they do not stop a stream.
    pub has_erasure: bool,
    /// Whether a commit has changed the table's columns or properties.
    pub is_redefined: bool,
    /// Whether the range's first commit is older than half of the log retention period. A reader
    /// should then advance its position past the range, even if the range has no rows, before log
    /// clean-up deletes the commit.
    pub expires_soon: bool,
}

struct Commit {
    version: u64,
    info: CommitInfo,
    time: Option<i64>,
    metadata: Option<Metadata>,
    added: Vec<FileEntry>,
    removes_rows: bool,
}

impl Commit {
    async fn read(table: TableStore, file: LogFile, file_time: Option<i64>) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Line {
            add: Option<FileEntry>,
            remove: Option<FileEntry>,
            meta_data: Option<Metadata>,
        }
        let location = file.location(&table)?;
        let bytes = location.read().await?;
        let info = CommitInfo::parse(&location, &bytes)?;
        let time = file_time.or(info.in_commit_timestamp());
        let mut commit = Self {
            version: file.version,
            info,
            time,
            metadata: None,
            added: Vec::new(),
            removes_rows: false,
        };
        for line in parse_lines(&location, &bytes)? {
            let Line { add, remove, meta_data } = line?;
            commit.added.extend(add.filter(|file| file.data_change));
            commit.removes_rows |= remove.is_some_and(|file| file.data_change);
            commit.metadata = meta_data.or(commit.metadata);
        }
        Ok(commit)
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.info.0.get("operationParameters")?.get(name)?.as_str()
    }

    /// Returns whether this is the DELETE commit with which an ERASE statement starts.
    fn erases_rows(&self) -> bool {
        self.parameter("predicate") == Some(&format!("[\"{HIDDEN_CONDITION}\"]"))
    }
}

impl Snapshot {
    /// Returns how the commits from version `first` up to this snapshot changed the table's rows.
    /// The appended rows have this snapshot's schema.
    ///
    /// # Errors
    ///
    /// Fails if a commit in the range is missing or unreadable, or if rows were appended with a
    /// schema or partitioning that is incompatible with this snapshot's.
    pub async fn appends_since(&self, first: u64) -> Result<Appends> {
        self.appends(first).await.map_err(|error| error.in_table(self.table()))
    }

    async fn appends(&self, first: u64) -> Result<Appends> {
        let table = self.table();
        let files = if first > self.version() {
            Vec::new()
        } else {
            history::commits_since(self, first).await?
        };
        let reads = files.into_iter().map(|(file, time)| Commit::read(table.clone(), file, time));
        let commits = tasks::in_parallel(reads.collect(), table.concurrency()).await?;
        let halfway = table
            .environment()
            .now()
            .saturating_sub(self.metadata().properties.log_retention() / 2);
        let expires_soon =
            commits.first().and_then(|commit| commit.time).is_some_and(|time| time < halfway);
        let has_erasure = commits.iter().any(Commit::erases_rows);
        let is_redefined = commits.iter().any(|commit| commit.metadata.is_some());
        let mut added = Vec::new();
        let mut first_change = None;
        for commit in commits.into_iter().filter(|commit| !commit.erases_rows()) {
            // This commit changes the metadata, so the files collected so far may be incompatible
            // with the snapshot's schema.
            if commit.metadata.is_some() && !added.is_empty() {
                self.check_columns(
                    Self::at_version(table, commit.version - 1).await?.metadata(),
                    commit.version - 1,
                )?;
            }
            if commit.removes_rows {
                let operation = commit.info.text("operation").unwrap_or("a write").to_owned();
                first_change.get_or_insert((commit.version, operation));
            } else {
                added.extend(commit.added);
            }
        }
        let rows = ChangedRows {
            schema: self.schema().clone(),
            files: FileList::of_entries(table, &added)?,
            only: HashMap::new(),
        };
        Ok(Appends { rows, first_change, has_erasure, is_redefined, expires_soon })
    }

    /// Returns the version before which ERASE has deleted the table's history, or 0 if the history
    /// has never been erased.
    pub fn erased_before(&self) -> u64 {
        self.metadata().properties.erased_before()
    }

    /// Returns the last version that may have changed rows, ignoring deletions by ERASE. A stream
    /// that has read up to that version misses nothing when the history is erased.
    ///
    /// # Errors
    ///
    /// Fails if this snapshot is an uncommitted preview, or if a commit cannot be read.
    pub async fn last_change(&self) -> Result<u64> {
        self.check_committed()?;
        let table = self.table();
        let mut version = self.version();
        let mut files = Listing::from_version(table, 0).await?.commits;
        files.retain(|file| file.version <= version);
        while let Some(file) = files.pop().filter(|file| file.version == version && version > 0) {
            let commit = Commit::read(table.clone(), file, None).await?;
            if version == self.erased_before() {
                let earlier = commit.parameter(LAST_CHANGE).and_then(|text| text.parse().ok());
                return Ok(earlier.unwrap_or(version - 1));
            }
            if !commit.erases_rows() && (commit.removes_rows || !commit.added.is_empty()) {
                break;
            }
            version -= 1;
        }
        Ok(version)
    }

    /// Returns the version at which a stream should resume, given the `next` version that it has
    /// not read. The result is later than `next` if ERASE has deleted commits that changed no rows.
    ///
    /// # Errors
    ///
    /// Fails if ERASE has deleted unread commits that changed rows, or if the log cannot be read.
    pub async fn resume_at(&self, next: u64) -> Result<u64> {
        let first = self.erased_before();
        if next >= first {
            return Ok(next);
        }
        if Self::at_version(self.table(), first).await?.last_change().await? < next {
            return Ok(first);
        }
        Err(Error::invalid_input(format!(
            "the stream is to go on at version {next}, and ERASE has removed the versions \
             before {first}"
        ))
        .in_table(self.table()))
    }

    /// Returns the id of each source table whose rows have been loaded into this table, with the
    /// version up to which the source has been read. A source appears once for each loader that
    /// reads it.
    ///
    /// # Errors
    ///
    /// Fails if the log cannot be read.
    pub async fn source_positions(&self) -> Result<Vec<(String, u64)>> {
        let positions = self.apps().await?.into_iter().filter_map(|app| {
            let id = app.app_id.strip_prefix(loads::loader_of(&app)?)?.strip_prefix('t')?;
            Some((id.to_owned(), app.version.try_into().ok()?))
        });
        Ok(positions.collect())
    }

    /// Returns all rows of this snapshot as a change data feed, as if this version had inserted
    /// them.
    ///
    /// # Errors
    ///
    /// Fails if the change data feed is off at this version, or if the log cannot be read.
    pub async fn as_inserts(&self) -> Result<ChangedRows> {
        self.check_feed(self.metadata(), self.version())?;
        let time = history::time_of(self).await?;
        let files = self.files(None).await?;
        let entries = files
            .iter()
            .map(|file| with_feed_values(file.entry(), Some("insert"), self.version(), time));
        let files = FileList::of_entries(self.table(), &entries.collect::<Vec<_>>())?;
        Ok(ChangedRows {
            schema: self.schema().with_feed_columns(false),
            files,
            only: HashMap::new(),
        })
    }

    /// Returns an empty change data feed with this snapshot's schema.
    ///
    /// # Errors
    ///
    /// Does not fail in practice, since there are no file entries to convert.
    pub fn no_changes(&self) -> Result<ChangedRows> {
        let files = FileList::of_entries(self.table(), &[])?;
        Ok(ChangedRows {
            schema: self.schema().with_feed_columns(false),
            files,
            only: HashMap::new(),
        })
    }
}
