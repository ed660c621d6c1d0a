//! Reads a table incrementally, so that each row is returned once.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use delta_log::Snapshot;

use super::ChosenRows;
use crate::error::{Error, Result};
use crate::table::DeltaTable;

/// An incremental reader of a table, which remembers the next version to read. The commits may come
/// from any writer.
///
/// To copy each row exactly once, commit [`Increment::version`] with the rows that you write:
///
/// ```no_run
/// # use datafusion::prelude::SessionContext;
/// # use delta_provider::{DeltaStream, DeltaWrite};
/// # use delta_provider::delta_log::{LoadRecord, Snapshot};
/// # async fn example(context: SessionContext, source: Snapshot, target: Snapshot) -> delta_provider::Result<()> {
/// let id = &source.metadata().id;
/// let mut stream = match target.loads("copier").await?.position(id) {
///     Some(version) => DeltaStream::starting_at(version + 1),
///     None => DeltaStream::new(),
/// };
/// let increment = stream.read(&source).await?;
/// if increment.is_new {
///     let record = LoadRecord::new("copier").with_position(id, increment.version);
///     let rows = context.read_table(increment.rows)?.execute_stream().await?;
///     DeltaWrite::append(&target)?.with_load(&record).execute_stream(rows, context.task_ctx()).await?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct DeltaStream {
    /// The next version to read, or `None` to start with the whole table.
    next: Option<u64>,
    skips_changes: bool,
    is_feed: bool,
    time_zone: Option<String>,
}

/// The result of one [`DeltaStream::read`]: what was committed since the previous read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Increment {
    /// The new rows, with the columns of the newest version. There may be none.
    pub rows: Arc<dyn TableProvider>,
    /// The version up to which the table has now been read.
    pub version: u64,
    /// Whether the caller should record `version` as its new position. This is usually false if no
    /// row has changed, as after a compaction. It is true even then if log clean-up may soon delete
    /// the commits that were read, or if ERASE has removed commits that were unread.
    pub is_new: bool,
    /// Whether the table's columns or properties have changed since the last increment.
    pub is_redefined: bool,
}

impl DeltaStream {
    /// Creates a stream whose first increment is the whole table.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a stream that starts with the commit of `version`.
    pub fn starting_at(version: u64) -> Self {
        Self { next: Some(version), ..Self::default() }
    }

    /// Skips commits that update or delete rows, including any rows that they add. By default such
    /// a commit causes [`Error::NotAnAppend`].
    pub fn skipping_change_commits(self) -> Self {
        Self { skips_changes: true, ..self }
    }

    /// Yields the change data feed, as [`crate::table_changes`] does.
    pub fn of_changes(self) -> Self {
        Self { is_feed: true, ..self }
    }

    /// Sets the time zone of the Arrow type of TIMESTAMP columns. The default is UTC.
    pub fn with_time_zone(self, zone: &str) -> Self {
        Self { time_zone: Some(zone.to_owned()), ..self }
    }

    /// Returns the new rows up to the version of `latest`, and advances the stream past that
    /// version. Deletions by the ERASE statement do not make the stream fail.
    ///
    /// # Errors
    ///
    /// Fails if the stream is ahead of `latest`, a needed commit cannot be read, or a commit
    /// updates or deletes rows and the stream takes only appends.
    pub async fn read(&mut self, latest: &Snapshot) -> Result<Increment> {
        let version = latest.version();
        let zone = self.time_zone.as_deref().unwrap_or("UTC");
        let chosen = |parts| ChosenRows::provider(parts, version, zone);
        let mut is_redefined = false;
        let (rows, is_new) = match self.next {
            None if self.is_feed => (chosen(vec![latest.as_inserts().await?])?, true),
            None => (
                Arc::new(DeltaTable::from_snapshot(latest.clone()).with_time_zone(zone)) as _,
                true,
            ),
            Some(next) if next > version + 1 => {
                return Err(Error::InvalidInput(format!(
                    "table `{}`: the stream is to go on at version {next}, and the newest is {version}",
                    latest.table()
                )));
            }
            Some(wanted) => {
                let next = latest.resume_at(wanted).await?;
                let appends = latest.appends_since(next).await?;
                is_redefined = appends.is_redefined;
                let has_changed = appends.first_change.is_some() || !appends.rows.files.is_empty();
                let parts = match appends.first_change {
                    _ if self.is_feed && has_changed => latest.changes_since(next).await?,
                    _ if self.is_feed => vec![latest.no_changes()?],
                    Some((version, operation)) if !self.skips_changes => {
                        return Err(Error::NotAnAppend { version, operation });
                    }
                    _ => vec![appends.rows],
                };
                (chosen(parts)?, has_changed || appends.expires_soon || next != wanted)
            }
        };
        self.next = Some(version + 1);
        Ok(Increment { rows, version, is_new, is_redefined })
    }
}
