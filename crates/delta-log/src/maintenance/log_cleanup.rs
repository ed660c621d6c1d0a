//! Log clean-up: deletes the log files before the newest checkpoint that is older than the log
//! retention period.

use std::collections::HashSet;

use delta_storage::TableStore;

use crate::catalog_managed::{Maintenance, STAGED_COMMITS, managed_log_of};
use crate::checkpoint::Checkpoint;
use crate::error::{Result, if_present};
use crate::history::read_commit;
use crate::log_file::LogFile;
use crate::log_folder::{LOG_FOLDER, log_file};
use crate::log_segment::Listing;
use crate::log_source::LogTail;
use crate::properties::PROTECTED_BEFORE;
use crate::snapshot::Snapshot;

const SIDECARS: &str = "_delta_log/_sidecars";

/// The minimum age of an unused sidecar before it is deleted. A newer sidecar may belong to a
/// checkpoint that is still being written.
const SIDECAR_GRACE_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// The maximum number of log files that one clean-up deletes from a remote store. Each delete is a
/// separate request that the statement waits for. The clean-up after the next checkpoint continues
/// the work.
const MAX_REMOTE_DELETES: usize = 1_000;

/// Cleans up the log with a retention in milliseconds, and returns the number of deleted files.
pub(crate) async fn run(snapshot: &Snapshot, retention: i64) -> Result<usize> {
    let table = snapshot.table();
    let properties = &snapshot.metadata().properties;
    if retention == i64::MAX || !Maintenance::LogCleanup.is_allowed(table) {
        return Ok(0);
    }
    let files = LogTail::listed(table, None).await?.files;
    let listing = Listing::new(files.clone());
    let Some(expired) = last_expired(snapshot, &listing, retention).await? else { return Ok(0) };
    let protected = properties.get(PROTECTED_BEFORE).and_then(|version| version.parse().ok());
    let usable = protected.unwrap_or(0)..=expired;
    let Some(parts) = listing.checkpoints.iter().rfind(|parts| usable.contains(&parts[0].version))
    else {
        return Ok(0);
    };
    let kept = parts[0].version;
    let old: Vec<_> = files
        .iter()
        .filter(|file| file.version < kept || file.version == kept && file.end() > kept)
        .collect();
    if old.is_empty() {
        return Ok(0);
    }
    // The remaining versions will depend on this checkpoint, so check that it is readable. If it is
    // gone, a concurrent clean-up has already deleted more.
    let readable =
        async { Checkpoint::open(table, parts.clone()).await?.open_sidecars(table).await };
    if if_present(readable.await)?.is_none() {
        return Ok(0);
    }
    let max_deletes =
        if table.is_local() || protected.is_some() { usize::MAX } else { MAX_REMOTE_DELETES };
    // Delete strictly oldest first. A writer relies on the previous version's file to prove that
    // its commit did not reuse a deleted version.
    for file in old.iter().take(max_deletes) {
        file.location(table)?.delete().await?;
    }
    let staged = delete_staged_commits(table, kept, max_deletes).await?;
    Ok(old.len().min(max_deletes) + staged + delete_unused_sidecars(table).await?)
}

/// Deletes up to `limit` staged commits of the versions before `kept`, which are all published.
async fn delete_staged_commits(table: &TableStore, kept: u64, limit: usize) -> Result<usize> {
    if managed_log_of(table).is_none() {
        return Ok(0);
    }
    let mut old = table.files_in(&format!("{LOG_FOLDER}/{STAGED_COMMITS}")).await?;
    old.retain(|(name, _)| LogFile::staged_version(name).is_some_and(|version| version < kept));
    old.truncate(limit);
    for (name, _) in &old {
        log_file(table, &format!("{STAGED_COMMITS}/{name}"))?.delete().await?;
    }
    Ok(old.len())
}

/// Returns the newest version whose commit, like all commits before it, is older than `retention`.
async fn last_expired(
    snapshot: &Snapshot,
    listing: &Listing,
    retention: i64,
) -> Result<Option<u64>> {
    let table = snapshot.table();
    let properties = &snapshot.metadata().properties;
    let cutoff = table.environment().now().saturating_sub(retention);
    let since = properties.in_commit_timestamps_since().unwrap_or(u64::MAX);
    let mut expired = None;
    let mut time = i64::MIN;
    for commit in listing.commits.iter().take_while(|commit| commit.version <= snapshot.version()) {
        let own = if commit.version >= since {
            read_commit(table.clone(), commit.clone(), None).await.map(|commit| commit.timestamp)
        } else {
            commit.status(table).await.map(|status| status.modified_millis())
        };
        let Some(own) = if_present(own)? else { continue };
        time = own.max(time.saturating_add(1));
        if time > cutoff {
            break;
        }
        expired = Some(commit.version);
    }
    Ok(expired)
}

async fn delete_unused_sidecars(table: &TableStore) -> Result<usize> {
    let cutoff = table.environment().now().saturating_sub(SIDECAR_GRACE_MILLIS);
    let mut old = table.files_in(SIDECARS).await?;
    old.retain(|(_, status)| status.modified_millis() < cutoff);
    if old.is_empty() {
        return Ok(0);
    }
    let mut used = HashSet::new();
    for parts in Listing::from_version(table, 0).await?.checkpoints {
        let sidecars = Checkpoint::open(table, parts).await?.sidecars(table)?;
        used.extend(
            sidecars.iter().filter_map(|(file, _)| file.path().filename().map(str::to_owned)),
        );
    }
    old.retain(|(name, _)| !used.contains(name));
    for (name, _) in &old {
        table.file(&format!("{SIDECARS}/{name}"))?.delete().await?;
    }
    Ok(old.len())
}
