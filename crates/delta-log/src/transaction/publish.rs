//! One attempt to write `N.json`, which is won, lost or unknown.
//!
//! A store's answer alone does not tell which. A client may retry a request that had landed, and
//! then hear "exists". So each commit carries a unique id, and is read back after anything but a
//! plain success. And a success means nothing if log clean-up had freed the name. Clean-up deletes
//! the oldest files first, so that cannot have happened while the version before is still there.

use bytes::Bytes;

use super::Pending;
use super::conflicts::Slot;
use crate::commit_files::CommitInfo;
use crate::committer::{Outcome, committer_of};
use crate::error::{Cause, Error, Result};
use crate::log_file::commit_name;
use crate::log_folder::log_file;
use crate::log_segment::Listing;
use crate::log_source::source_of;
use crate::snapshot::Snapshot;

/// How often a request is repeated while its outcome is in doubt.
const TRIES: u32 = 6;

type Source = Box<dyn std::error::Error + Send + Sync>;

impl Pending<'_> {
    /// Returns whether the commit won. Fails for certain unless the error says that it is unknown.
    pub(super) async fn publish(&self, slot: &Slot, content: Bytes) -> Result<bool> {
        let table = &self.transaction.table;
        let unknown = |source| Error::from(Cause::CommitUnknown { version: slot.version, source });
        let committer = committer_of(table);
        let started = table.environment().now();
        let answer = committer.commit(table, slot.version, content.clone()).await?;
        let is_ours = self.settle(slot.version, content, answer).await.map_err(unknown)?;
        if !committer.reuses_versions() {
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
                        // It lies before the oldest checkpoint, or at the end of another table's log.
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

    /// Finds out whether the file is this commit, and repeats the request while there is none.
    /// S3 also answers "exists" while two writes race that may both fail.
    async fn settle(
        &self,
        version: u64,
        content: Bytes,
        mut answer: Outcome,
    ) -> Result<bool, Source> {
        let table = &self.transaction.table;
        let mut attempt = 0;
        loop {
            let mut doubt = match answer {
                Outcome::Won => return Ok(true),
                Outcome::Lost => "the store keeps reporting a conflict".into(),
                Outcome::Unknown(source) => source,
            };
            match self.read_back(version).await {
                Ok(Some(is_ours)) => return Ok(is_ours),
                Ok(None) => {}
                Err(error) => doubt = error.into(),
            }
            if attempt == TRIES {
                return Err(doubt);
            }
            table.environment().back_off(attempt).await;
            attempt += 1;
            answer = committer_of(table).commit(table, version, content.clone()).await?;
        }
    }

    /// Returns whether the commit of a version is this one, or `None` if there is no such commit.
    async fn read_back(&self, version: u64) -> Result<Option<bool>> {
        let table = &self.transaction.table;
        let Some(file) = source_of(table).find_commit(table, version).await? else {
            return Ok(None);
        };
        let Some(bytes) = file.read_if_present().await? else { return Ok(None) };
        let info = CommitInfo::parse(&file, &bytes).unwrap_or_default();
        Ok(Some(info.text("txnId") == Some(&self.id)))
    }

    /// Whether the commit is part of the table, or `None` if nothing shows that any more.
    async fn confirm(&self, slot: &Slot, is_ours: bool, started: i64) -> Result<Option<bool>> {
        let table = &self.transaction.table;
        let Some(previous) = &slot.previous else {
            if Listing::from_version(table, 1).await?.latest().is_none() {
                return Ok(Some(is_ours));
            }
            // A table keeps its id, even when it is replaced.
            let id = Snapshot::latest(table).await?.metadata().id.clone();
            return Ok((is_ours == (id == self.transaction.state.metadata.id)).then_some(is_ours));
        };
        if previous.is_still_in_log().await? {
            return Ok(Some(is_ours));
        }

        // Clean-up leaves a checkpoint. Without one, the table was dropped, and may have been made again.
        let later = Listing::from_version(table, slot.version).await?;
        if later.checkpoints.is_empty() {
            return Ok((later.latest() <= Some(slot.version)).then_some(false));
        }
        // A file of this commit, live or removed since, is the only other proof.
        let Some(witness) = self.witness else { return Ok(None) };
        let latest = Snapshot::latest(table).await?;
        let live = latest.files(None).await?;
        let removed = latest.tombstones(&live, i64::MIN).await?;
        if live.iter().chain(removed.iter()).any(|file| file.path() == witness) {
            return Ok(Some(true));
        }
        // An erasure keeps no tombstones.
        if latest.metadata().properties.erased_before() > slot.version {
            return Ok(None);
        }
        let elapsed = table.environment().now().saturating_sub(started);
        Ok((elapsed < latest.metadata().properties.deleted_file_retention()).then_some(false))
    }
}
