//! Chooses the log files that make up a version: a checkpoint, then commits without a gap.

use std::collections::BTreeMap;

use delta_storage::TableStore;

use crate::error::{Cause, Result};
use crate::log_file::{Kind, LogFile};
use crate::log_folder::log_file;
use crate::log_source::source_of;

pub(crate) const LAST_CHECKPOINT: &str = "_last_checkpoint";

/// The files in `_delta_log`, from some version on.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// The commit files, in order of version.
    pub commits: Vec<LogFile>,
    compactions: Vec<LogFile>,
    /// The parts of each complete checkpoint, oldest first.
    pub checkpoints: Vec<Vec<LogFile>>,
    pub has_checksums: bool,
}

/// The log files from which one version of a table is built.
#[derive(Debug)]
pub(crate) struct LogSegment {
    pub version: u64,
    /// The parts of the checkpoint. Empty if the commits start at version 0.
    pub checkpoint: Vec<LogFile>,
    /// Commits and compactions after the checkpoint, oldest first.
    pub commits: Vec<LogFile>,
    /// This version's commit file, or else the compaction or checkpoint that ends at this version.
    /// A snapshot is valid for as long as this file is unchanged.
    pub newest: LogFile,
    pub has_checksums: bool,
}

impl Listing {
    pub(crate) async fn from_version(table: &TableStore, from: u64) -> Result<Self> {
        Ok(Self::new(source_of(table).commits_after(table, from.checked_sub(1)).await?.files))
    }

    /// Lists the log files needed for `version`, or for the latest version if `None`. On a remote
    /// store, the listing starts at the version in `_last_checkpoint` if possible.
    pub(crate) async fn for_version(table: &TableStore, version: Option<u64>) -> Result<Self> {
        // A local folder can only be listed whole, so `_last_checkpoint` would save nothing there.
        if !table.is_local()
            && let Some(hint) = last_checkpoint(table).await
            && version.is_none_or(|version| version >= hint)
        {
            let listing = Self::from_version(table, hint).await?;
            if listing.segment(version).is_ok() {
                return Ok(listing);
            }
        }
        let listing = Self::from_version(table, 0).await?;
        match listing.segment(version) {
            // A listing is not atomic: it can miss a commit that lands meanwhile, yet see the next.
            Err(error) if matches!(error.cause(), Cause::LogGap { .. }) => {
                Self::from_version(table, 0).await
            }
            _ => Ok(listing),
        }
    }

    pub(crate) fn new(files: Vec<LogFile>) -> Self {
        let mut listing = Self::default();
        let mut multi_part: BTreeMap<(u64, u32), Vec<LogFile>> = BTreeMap::new();
        for file in files {
            match file.kind {
                Kind::Commit => listing.commits.push(file),
                Kind::Checksum => listing.has_checksums = true,
                Kind::Compaction { .. } => listing.compactions.push(file),
                Kind::Checkpoint { parts: 1, .. } => listing.checkpoints.push(vec![file]),
                Kind::Checkpoint { parts, .. } => {
                    multi_part.entry((file.version, parts)).or_default().push(file)
                }
            }
        }
        let complete =
            multi_part.into_iter().filter(|((_, parts), files)| files.len() == *parts as usize);
        listing.checkpoints.extend(complete.map(|(_, files)| files));
        listing.checkpoints.sort_by_key(|parts| parts[0].version);
        listing
    }

    pub(crate) fn latest(&self) -> Option<u64> {
        let checkpoint = self.checkpoints.last().and_then(|parts| parts.first());
        self.commits
            .last()
            .into_iter()
            .chain(checkpoint)
            .chain(&self.compactions)
            .map(LogFile::end)
            .max()
    }

    /// Returns the oldest version that can be reconstructed.
    pub(crate) fn earliest(&self) -> Option<u64> {
        let first_commit = self.commits.first().filter(|commit| commit.version == 0);
        let compactions = self.compactions.iter().filter(|compaction| compaction.version == 0);
        let checkpoint = self.checkpoints.first().and_then(|parts| parts.first());
        first_commit.into_iter().chain(compactions).chain(checkpoint).map(LogFile::end).min()
    }

    /// Removes a checkpoint, given by its parts, from the listing.
    pub(crate) fn discard(&mut self, checkpoint: &[LogFile]) {
        let name = checkpoint.first().map(|part| &part.name);
        self.checkpoints.retain(|parts| Some(&parts[0].name) != name);
    }

    pub(crate) fn segment(&self, version: Option<u64>) -> Result<LogSegment> {
        let latest = self.latest().ok_or(Cause::NotATable)?;
        let earliest = self.earliest().ok_or(Cause::LogGap { missing: 0 })?;
        let wanted = version.unwrap_or(latest);
        if !(earliest..=latest).contains(&wanted) {
            return Err(Cause::VersionOutOfRange { wanted, earliest, latest }.into());
        }
        let checkpoint = self.checkpoints.iter().rfind(|parts| parts[0].version <= wanted);
        let first = checkpoint.map_or(0, |parts| parts[0].version + 1);
        let commits = self.commits_between(first, wanted).map_err(|gap| {
            // A slow writer's checkpoint can land among versions that have been cleaned up. The gap
            // after such a checkpoint is not damage, so report the version as out of range.
            let is_stray = first > 0 && starting_at(&self.commits, first - 1).is_empty();
            match self.checkpoints.iter().find(|parts| is_stray && parts[0].version > wanted) {
                Some(later) => {
                    Cause::VersionOutOfRange { wanted, earliest: later[0].version, latest }.into()
                }
                None => gap,
            }
        })?;
        let checkpoint = checkpoint.cloned().unwrap_or_default();
        let newest =
            starting_at(&self.commits, wanted).first().or(commits.last()).or(checkpoint.last());
        Ok(LogSegment {
            version: wanted,
            newest: newest.ok_or(Cause::NotATable)?.clone(),
            has_checksums: self.has_checksums,
            checkpoint,
            commits,
        })
    }

    /// Returns files that cover exactly the versions `first..=last`, preferring long compactions.
    pub(crate) fn commits_between(&self, first: u64, last: u64) -> Result<Vec<LogFile>> {
        let mut files = Vec::new();
        let mut next = first;
        while next <= last {
            let starting = |files| starting_at(files, next);
            let compaction = starting(&self.compactions).iter().rfind(|file| file.end() <= last);
            let file = compaction
                .or(starting(&self.commits).first())
                .ok_or(Cause::LogGap { missing: next })?;
            next = file.end() + 1;
            files.push(file.clone());
        }
        Ok(files)
    }
}

fn starting_at(sorted: &[LogFile], version: u64) -> &[LogFile] {
    let rest = &sorted[sorted.partition_point(|file| file.version < version)..];
    &rest[..rest.partition_point(|file| file.version == version)]
}

/// Returns the version in `_last_checkpoint`. The file is only a hint, so any error gives `None`.
async fn last_checkpoint(table: &TableStore) -> Option<u64> {
    hinted_version(&log_file(table, LAST_CHECKPOINT).ok()?.read().await.ok()?)
}

pub(crate) fn hinted_version(last_checkpoint: &[u8]) -> Option<u64> {
    serde_json::from_slice::<serde_json::Value>(last_checkpoint).ok()?["version"].as_u64()
}
