//! The rows that a range of commits has appended, for readers that follow a table.

use std::collections::HashMap;

use serde::Deserialize;

use crate::actions::{FileEntry, Metadata};
use crate::changed_rows::{ChangedRows, labelled};
use crate::commit_files::{CommitInfo, parse_lines};
use crate::error::Result;
use crate::file_list::FileList;
use crate::log_file::LogFile;
use crate::snapshot::Snapshot;
use crate::storage::TableStore;
use crate::{history, tasks};

/// What a range of commits did to a table's rows. Compaction does nothing to them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Appends {
    /// The rows of the commits that only added some.
    pub rows: ChangedRows,
    /// The first commit that updated or deleted rows, with the name of its operation.
    pub first_change: Option<(u64, String)>,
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
        let (mut added, mut first_change) = (Vec::new(), None);
        for commit in commits {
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
        Ok(Appends { rows, first_change, is_ageing })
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
