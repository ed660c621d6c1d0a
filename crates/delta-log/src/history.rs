//! A table's commit history, and time travel by timestamp.
//!
//! A commit's time is the modification time of its file, adjusted to be strictly increasing. From
//! the version that enabled in-commit timestamps, the in-commit timestamp is used instead.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use delta_storage::{FileLocation, TableStore, tasks};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::commit_files::{CommitInfo, parse_lines};
use crate::error::{Cause, Error, Result};
use crate::log_file::LogFile;
use crate::log_segment::Listing;
use crate::snapshot::Snapshot;

/// One entry of a table's history.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Commit {
    /// The version that the commit created.
    pub version: u64,
    /// The commit's time as used for time travel, in milliseconds since 1970.
    pub timestamp: i64,
    /// The fields of the commit's `commitInfo` action. Empty if the commit has no such action.
    pub info: Map<String, Value>,
}

/// The commit files up to a snapshot's version.
struct Timeline {
    table: TableStore,
    /// The commit files, oldest first.
    commits: Vec<LogFile>,
    /// The adjusted modification times of the leading `commits`, which predate in-commit
    /// timestamps.
    file_times: Vec<i64>,
    earliest_readable: u64,
}

impl Timeline {
    async fn of(snapshot: &Snapshot) -> Result<Self> {
        snapshot.check_committed()?;
        let table = snapshot.table().clone();
        let listing = Listing::from_version(&table, 0).await?;
        let earliest_readable = listing.earliest().ok_or(Cause::NotATable)?;
        let mut commits = listing.commits;
        commits.retain(|commit| commit.version <= snapshot.version());
        let since = snapshot.metadata().properties.in_commit_timestamps_since().unwrap_or(u64::MAX);
        let mut file_times: Vec<i64> = Vec::new();
        for commit in commits.iter().take_while(|commit| commit.version < since) {
            let modified = commit.status(&table).await?.modified_millis();
            file_times.push(
                file_times.last().map_or(modified, |last| modified.max(last.saturating_add(1))),
            );
        }
        Ok(Self { table, commits, file_times, earliest_readable })
    }

    /// Returns the index and time of the first commit with an in-commit timestamp, if the log has
    /// commits both with and without one. Copying a table gives the earlier commits newer
    /// modification times, so a search for this time or a later time must exclude those commits.
    async fn first_in_commit_timestamp(&self) -> Result<Option<(usize, i64)>> {
        let index = self.file_times.len();
        if index == 0 || index == self.commits.len() {
            return Ok(None);
        }
        Ok(Some((index, self.time(index).await?)))
    }

    async fn time(&self, index: usize) -> Result<i64> {
        match self.file_times.get(index) {
            Some(time) => Ok(*time),
            None => Ok(read_commit(self.table.clone(), self.commits[index].clone(), None)
                .await?
                .timestamp),
        }
    }
}

async fn read(table: &TableStore, file: &LogFile) -> Result<(FileLocation, Bytes)> {
    let location = file.location(table)?;
    let bytes = location.read().await?;
    Ok((location, bytes))
}

pub(crate) async fn read_commit(
    table: TableStore,
    file: LogFile,
    file_time: Option<i64>,
) -> Result<Commit> {
    let (location, bytes) = read(&table, &file).await?;
    let info = CommitInfo::parse(&location, &bytes)?;
    let timestamp = file_time.or(info.in_commit_timestamp());
    let timestamp =
        timestamp.ok_or_else(|| location.damaged("it lacks its in-commit timestamp"))?;
    Ok(Commit { version: file.version, timestamp, info: info.0 })
}

/// Returns the commit files from version `first` up to `snapshot`. Each comes with its adjusted
/// modification time, or with `None` if the commit has an in-commit timestamp.
pub(crate) async fn commits_since(
    snapshot: &Snapshot,
    first: u64,
) -> Result<Vec<(LogFile, Option<i64>)>> {
    let Timeline { commits, file_times, .. } = Timeline::of(snapshot).await?;
    let timed =
        commits.into_iter().enumerate().map(|(index, file)| (file, file_times.get(index).copied()));
    let wanted: Vec<_> = timed.filter(|(file, _)| file.version >= first).collect();
    let mut versions = wanted.iter().map(|(file, _)| file.version);
    match (first..=snapshot.version()).find(|version| versions.next() != Some(*version)) {
        Some(missing) => Err(Cause::LogGap { missing }.into()),
        None => Ok(wanted),
    }
}

/// Returns when the snapshot's version was committed.
pub(crate) async fn time_of(snapshot: &Snapshot) -> Result<DateTime<Utc>> {
    let timeline = Timeline::of(snapshot).await?;
    let last = timeline
        .commits
        .len()
        .checked_sub(1)
        .ok_or(Cause::LogGap { missing: snapshot.version() })?;
    Ok(DateTime::from_timestamp_millis(timeline.time(last).await?).unwrap_or_default())
}

async fn version_at(latest: &Snapshot, time: DateTime<Utc>) -> Result<u64> {
    let timeline = Timeline::of(latest).await?;
    let commits = &timeline.commits;
    let mut first = commits.partition_point(|commit| commit.version < timeline.earliest_readable);
    let Some(last) = commits.len().checked_sub(1).filter(|last| *last >= first) else {
        return Err(Error::invalid_input(
            "the log holds no commit with a time. Use a version instead",
        ));
    };
    let wanted = time.timestamp_millis();
    if let Some((index, in_commit_time)) = timeline.first_in_commit_timestamp().await?
        && index > first
        && (in_commit_time <= wanted || in_commit_time < timeline.time(first).await?)
    {
        first = index;
    }
    let first_time = timeline.time(first).await?;
    let last_time = timeline.time(last).await?;
    if !(first_time..=last_time).contains(&wanted) {
        return Err(Cause::TimeOutOfRange {
            wanted: show_time(wanted),
            is_too_early: wanted < first_time,
            earliest: (commits[first].version, show_time(first_time)),
            latest: (commits[last].version, show_time(last_time)),
        }
        .into());
    }
    let mut low = first;
    let mut high = last;
    while low < high {
        let middle = (low + high).div_ceil(2);
        if timeline.time(middle).await? <= wanted { low = middle } else { high = middle - 1 }
    }
    let version = commits[low].version;
    match commits.get(low + 1) {
        // The next version's commit is missing from the log, and may be the last at or before
        // `time`.
        Some(next) if next.version != version + 1 => {
            Err(Cause::LogGap { missing: version + 1 }.into())
        }
        _ => Ok(version),
    }
}

fn show_time(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis);
    time.map_or_else(
        || format!("{millis} ms"),
        |time| time.format("%Y-%m-%d %H:%M:%S%.3fZ").to_string(),
    )
}

impl Snapshot {
    /// Loads the table as of the last commit at or before `time`.
    ///
    /// # Errors
    ///
    /// Fails if `time` is before the earliest readable commit or after the latest commit, or if the
    /// log cannot be read.
    pub async fn at_time(table: &TableStore, time: DateTime<Utc>) -> Result<Self> {
        let latest = Self::latest(table).await?;
        match version_at(&latest, time).await.map_err(|error| error.in_table(table))? {
            version if version == latest.version() => Ok(latest),
            version => Self::at_version(table, version).await,
        }
    }

    /// Returns the last version committed at or before `time`, up to this snapshot's version.
    ///
    /// # Errors
    ///
    /// Fails if the log cannot be read, or if `time` is before the earliest readable commit, in
    /// which case the message gives the valid range.
    pub async fn version_at(&self, time: DateTime<Utc>) -> Result<u64> {
        match self.history(Some(1)).await?.first() {
            Some(newest) if newest.timestamp <= time.timestamp_millis() => Ok(self.version()),
            _ => version_at(self, time).await.map_err(|error| error.in_table(self.table())),
        }
    }

    /// Returns the first version committed at or after `time`, or `None` if all versions are older.
    ///
    /// # Errors
    ///
    /// Fails if the log cannot be read or no longer reaches back to `time`.
    pub async fn first_version_since(&self, time: DateTime<Utc>) -> Result<Option<u64>> {
        let timeline = Timeline::of(self).await?;
        let first_in_commit = timeline.first_in_commit_timestamp().await?;
        if let Some((index, _)) = first_in_commit
            .filter(|(_, since)| since.saturating_mul(1_000) == time.timestamp_micros())
        {
            return Ok(Some(timeline.commits[index].version));
        }
        // If the log still has version 0, an earlier time is not out of range and gives version 0.
        if first_in_commit.is_none_or(|(_, since)| time.timestamp_millis() < since)
            && timeline.commits.first().is_some_and(|first| first.version == 0)
            && timeline.time(0).await? >= time.timestamp_millis()
        {
            return Ok(Some(0));
        }
        let before = self.version_at(time - chrono::TimeDelta::microseconds(1)).await?;
        Ok((before < self.version()).then_some(before + 1))
    }

    /// Returns the commits up to this version that are still in the log, newest first, and at most
    /// `limit` of them.
    ///
    /// # Errors
    ///
    /// Fails if this snapshot is an uncommitted preview, or if a commit cannot be read.
    pub async fn history(&self, limit: Option<usize>) -> Result<Vec<Commit>> {
        let Timeline { table, commits, file_times, .. } =
            Timeline::of(self).await.map_err(|error| error.in_table(self.table()))?;
        let newest = commits.into_iter().enumerate().rev().take(limit.unwrap_or(usize::MAX));
        let reads = newest
            .map(|(index, file)| read_commit(table.clone(), file, file_times.get(index).copied()));
        tasks::in_parallel(reads.collect(), table.concurrency()).await
    }

    /// Returns every action of the commits up to this version that are still in the log, oldest
    /// first. Each item is the commit version, the action's name and its JSON.
    ///
    /// # Errors
    ///
    /// Fails if this snapshot is an uncommitted preview, or if a commit cannot be read.
    pub async fn logged_actions(&self) -> Result<Vec<(u64, String, String)>> {
        self.check_committed()?;
        let table = self.table();
        let mut commits = Listing::from_version(table, 0).await?.commits;
        commits.retain(|commit| commit.version <= self.version());
        let reads = commits.into_iter().map(|file| {
            let table = table.clone();
            async move {
                let (location, bytes) = read(&table, &file).await?;
                let mut actions = Vec::new();
                for line in parse_lines::<std::collections::BTreeMap<String, Option<&RawValue>>>(
                    &location, &bytes,
                )? {
                    let present = line?.into_iter().filter_map(|(kind, json)| {
                        Some((file.version, kind, json?.get().to_owned()))
                    });
                    actions.extend(present);
                }
                Ok::<_, Error>(actions)
            }
        });
        Ok(tasks::in_parallel(reads.collect(), table.concurrency())
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}
