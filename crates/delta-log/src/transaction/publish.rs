//! One attempt to write the commit file `N.json`. The attempt wins, loses, or has an unknown
//! outcome.
//!
//! The store's response alone does not settle the outcome. A client may retry a request that had
//! succeeded, and then get "already exists". So each commit carries a unique id, and is read back
//! after any response but success.
//!
//! Even a success is void if log clean-up had deleted an earlier file of that name. Clean-up
//! deletes the oldest files first, so a success is valid if the previous version's file still
//! exists.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Pending;
use super::conflicts::Slot;
use crate::catalog_managed::managed_log_of;
use crate::commit_files::CommitInfo;
use crate::committer::{Outcome, committer_of};
use crate::error::{Cause, Error, Result};
use crate::log_file::commit_name;
use crate::log_folder::log_file;
use crate::log_segment::Listing;
use crate::log_source::source_of;
use crate::snapshot::Snapshot;

/// The limit on retries while a commit's outcome is in doubt. It applies separately to writing the
/// commit and to confirming it.
const TRIES: u32 = 6;

/// The time after which a commit in doubt is not tried again. It cannot be cancelled meanwhile.
const MAX_TIME_IN_DOUBT: Duration = Duration::from_secs(120);

type Source = Box<dyn std::error::Error + Send + Sync>;

impl Pending<'_> {
    /// Tries to publish the commit at `slot`, and returns whether it won. After any error but
    /// `CommitUnknown`, the commit has certainly not been made.
    pub(super) async fn publish(&self, slot: &Slot, content: Bytes) -> Result<bool> {
        let table = &self.transaction.table;
        let unknown = |source| Error::from(Cause::CommitUnknown { version: slot.version, source });
        self.transaction.state.check_managed(table)?;
        let started = table.environment().now();
        let answer = self.attempt(slot, content.clone()).await?;
        let is_ours = self.settle(slot, content, answer).await.map_err(unknown)?;
        if managed_log_of(table).is_some() || !committer_of(table).reuses_versions() {
            return Ok(is_ours);
        }
        let mut failure = None;
        for attempt in 0..TRIES {
            match self.confirm(slot, is_ours, started).await {
                Ok(Some(won)) => {
                    if is_ours
                        && !won
                        && let Ok(file) = log_file(table, &commit_name(slot.version))
                    {
                        // The commit file is void: it precedes the oldest checkpoint, or was added
                        // to the log of a recreated table.
                        let _ = file.delete().await;
                    }
                    return Ok(won);
                }
                Ok(None) => return Err(unknown("the log was cleaned meanwhile".into())),
                Err(error) => failure = Some(error.into()),
            }
            table.environment().back_off(attempt).await;
        }
        Err(unknown(failure.unwrap_or_else(|| "the store does not answer".into())))
    }

    async fn attempt(&self, slot: &Slot, content: Bytes) -> Result<Outcome> {
        let table = &self.transaction.table;
        let Some(log) = managed_log_of(table) else {
            return committer_of(table).commit(table, slot.version, content).await;
        };
        let previous = slot.previous.as_ref().map(Snapshot::state);
        log.commit(table, slot.version, &self.id, previous, content).await
    }

    /// Returns whether the commit file of `slot` holds this commit, and repeats the write while
    /// no such file exists. The file can be absent even after "already exists", which S3 also
    /// answers when two writes race and both fail.
    async fn settle(
        &self,
        slot: &Slot,
        content: Bytes,
        mut answer: Outcome,
    ) -> Result<bool, Source> {
        let table = &self.transaction.table;
        let started = Instant::now();
        let mut attempt = 0;
        loop {
            let mut doubt = match answer {
                Outcome::Won => return Ok(true),
                Outcome::Lost => "the store keeps reporting a conflict".into(),
                Outcome::Unknown(source) => source,
            };
            match self.read_back(slot.version).await {
                Ok(Some(is_ours)) => return Ok(is_ours),
                Ok(None) => {}
                Err(error) => doubt = error.into(),
            }
            if attempt == TRIES || started.elapsed() > MAX_TIME_IN_DOUBT {
                return Err(doubt);
            }
            table.environment().back_off(attempt).await;
            attempt += 1;
            answer = self.attempt(slot, content.clone()).await?;
        }
    }

    /// Reads the commit file of `version`, and returns whether it holds this commit, or `None` if
    /// there is no file.
    async fn read_back(&self, version: u64) -> Result<Option<bool>> {
        let table = &self.transaction.table;
        let Some(file) = source_of(table).find_commit(table, version).await? else {
            return Ok(None);
        };
        let Some(bytes) = file.read_if_present().await? else { return Ok(None) };
        let info = CommitInfo::parse(&file, &bytes).unwrap_or_default();
        Ok(Some(info.text("txnId") == Some(&self.id)))
    }

    /// Returns whether the commit is part of the table's history, allowing for a concurrent log
    /// clean-up or DROP TABLE. Returns `None` if the log no longer shows the answer.
    async fn confirm(&self, slot: &Slot, is_ours: bool, started: i64) -> Result<Option<bool>> {
        let table = &self.transaction.table;
        let Some(previous) = &slot.previous else {
            if Listing::from_version(table, 1).await?.latest().is_none() {
                return Ok(Some(is_ours));
            }
            // This commit creates the table, and later versions exist. A table keeps its id even
            // when it is replaced, so the id shows whether they follow this commit.
            let id = Snapshot::latest(table).await?.metadata().id.clone();
            return Ok((is_ours == (id == self.transaction.state.metadata.id)).then_some(is_ours));
        };
        if previous.is_still_in_log().await? {
            return Ok(Some(is_ours));
        }

        // Log clean-up always leaves a checkpoint. If there is none, the table was dropped and
        // possibly recreated.
        let later = Listing::from_version(table, slot.version).await?;
        if later.checkpoints.is_empty() {
            return Ok((later.latest() <= Some(slot.version)).then_some(false));
        }
        // The only remaining evidence is a data file of this commit, either live or as a tombstone.
        let Some(unique_file) = self.unique_file else { return Ok(None) };
        let latest = Snapshot::latest(table).await?;
        let live = latest.files(None).await?;
        let removed = latest.tombstones(&live, i64::MIN).await?;
        if live.iter().chain(removed.iter()).any(|file| file.path() == unique_file) {
            return Ok(Some(true));
        }
        // ERASE drops all tombstones, so a missing tombstone proves nothing.
        if latest.metadata().properties.erased_before() > slot.version {
            return Ok(None);
        }
        let elapsed = table.environment().now().saturating_sub(started);
        Ok((elapsed < latest.metadata().properties.deleted_file_retention()).then_some(false))
    }
}
