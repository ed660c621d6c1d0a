//! The rows that a range of commits has appended, for readers that follow a table.

use std::collections::HashMap;

use delta_storage::{TableStore, tasks};
use serde::Deserialize;

use crate::actions::{FileEntry, Metadata};
use crate::changed_rows::{ChangedRows, labelled};
use crate::commit_files::{CommitInfo, parse_lines};
use crate::error::{Error, Result};
use crate::file_list::FileList;
use crate::log_file::LogFile;
use crate::log_segment::Listing;
use crate::snapshot::Snapshot;
use crate::{history, loads};

/// The parameter of an erasure's commit that holds [`Snapshot::last_change`].
pub(crate) const LAST_CHANGE: &str = "lastChangeVersion";

/// What the DELETE of an erasure logs in place of its condition.
pub(crate) const HIDDEN_CONDITION: &str = "(not recorded)";

/// What a range of commits did to a table's rows. Compaction does nothing to them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Appends {
    /// The rows of the commits that only added some.
    pub rows: ChangedRows,
    /// The first commit that updated or deleted rows, with the name of its operation.
    pub first_change: Option<(u64, String)>,
    /// Whether ERASE has deleted rows, which `first_change` leaves out.
    pub has_erasure: bool,
    /// Whether a commit has changed the table's columns or properties.
    pub is_redefined: bool,
    /// Whether the first commit is halfway to being cleaned from the log. A reader should then move past
    /// the range, even if it has no rows.
    pub is_ageing: bool,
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

    /// Whether this is the DELETE with which an erasure starts.
    fn erases_rows(&self) -> bool {
        self.parameter("predicate") == Some(&format!("[\"{HIDDEN_CONDITION}\"]"))
    }
}

impl Snapshot {
    /// What the commits from the version `first` up to this one did, with this one's columns.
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
        let is_ageing =
            commits.first().and_then(|commit| commit.time).is_some_and(|time| time < halfway);
        let has_erasure = commits.iter().any(Commit::erases_rows);
        let is_redefined = commits.iter().any(|commit| commit.metadata.is_some());
        let (mut added, mut first_change) = (Vec::new(), None);
        for commit in commits.into_iter().filter(|commit| !commit.erases_rows()) {
            // The files that were added before may not have these columns.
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
        Ok(Appends { rows, first_change, has_erasure, is_redefined, is_ageing })
    }

    /// The first version that an erasure has left, or 0 if there has been none.
    pub fn erased_before(&self) -> u64 {
        self.metadata().properties.erased_before()
    }

    /// The last version that may have changed rows, not counting what ERASE deleted. A reader that
    /// has come that far misses nothing when the history goes.
    ///
    /// # Errors
    /// If a commit cannot be read.
    pub async fn last_change(&self) -> Result<u64> {
        self.check_committed()?;
        let (table, mut version) = (self.table(), self.version());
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

    /// The version at which a reader goes on that wants `next`. That is a later one if an erasure
    /// has taken commits away that changed no rows.
    ///
    /// # Errors
    /// If commits with rows are gone, or the log cannot be read.
    pub async fn resume_at(&self, next: u64) -> Result<u64> {
        let first = self.erased_before();
        if next >= first {
            return Ok(next);
        }
        if Self::at_version(self.table(), first).await?.last_change().await? < next {
            return Ok(first);
        }
        Err(Error::invalid_input(format!(
            "the stream is to go on at version {next}, and ERASE has removed the versions before {first}"
        ))
        .in_table(self.table()))
    }

    /// For each loader of this table: the ids of the tables that it reads, and the version up to
    /// which it has read each.
    ///
    /// # Errors
    /// If the log cannot be read.
    pub async fn source_positions(&self) -> Result<Vec<(String, u64)>> {
        let positions = self.apps().await?.into_iter().filter_map(|app| {
            let id = app.app_id.strip_prefix(loads::loader_of(&app)?)?.strip_prefix('t')?;
            Some((id.to_owned(), app.version.try_into().ok()?))
        });
        Ok(positions.collect())
    }

    /// The change data feed of a table that had got all of its rows in this version.
    pub async fn as_inserts(&self) -> Result<ChangedRows> {
        self.check_feed(self.metadata(), self.version())?;
        let time = history::time_of(self).await?;
        let files = self.files(None).await?;
        let entries =
            files.iter().map(|file| labelled(file.entry(), Some("insert"), self.version(), time));
        let files = FileList::of_entries(self.table(), &entries.collect::<Vec<_>>())?;
        Ok(ChangedRows {
            schema: self.schema().with_feed_columns(false),
            files,
            only: HashMap::new(),
        })
    }

    /// A change data feed without rows.
    pub fn no_changes(&self) -> Result<ChangedRows> {
        let files = FileList::of_entries(self.table(), &[])?;
        Ok(ChangedRows {
            schema: self.schema().with_feed_columns(false),
            files,
            only: HashMap::new(),
        })
    }
}
