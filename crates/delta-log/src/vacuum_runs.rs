//! Finds unfinished VACUUM runs in a table's history, so that other operations can tell which files
//! may be about to be deleted.

use crate::error::{Error, Result};
use crate::history::Commit;
use crate::snapshot::Snapshot;

pub(crate) const STARTED: &str = "VACUUM START";
pub(crate) const ENDED: &str = "VACUUM END";

/// The operation parameter of a `VACUUM END` commit that holds the version of the matching
/// `VACUUM START`. It is needed because runs may overlap.
pub(crate) const START_VERSION: &str = "startVersion";

/// Fails if an unfinished VACUUM may delete the files of the snapshot `old`.
pub(crate) async fn check_not_expiring(latest: &Snapshot, old: &Snapshot) -> Result<()> {
    let later = latest.version().saturating_sub(old.version());
    let history = latest.history(usize::try_from(later).ok()).await?;
    // The files of `old` were in use at least until the next commit.
    let last_use = history.last().map_or(i64::MAX, |next| next.timestamp);
    let running = unfinished_runs(&history);
    let Some(start) = running.iter().find(|start| last_use <= cutoff_of(start)) else {
        return Ok(());
    };
    Err(Error::invalid_input(format!(
        "the VACUUM of version {} has not ended, and may delete the files of version {1}. If it \
         was interrupted, copy the rows with INSERT OVERWRITE .. SELECT * FROM .. VERSION \
         AS OF {1}",
        start.version,
        old.version()
    ))
    .in_table(latest.table()))
}

fn parameter(commit: &Commit, name: &str) -> Option<i64> {
    let value = commit.info.get("operationParameters")?.get(name)?;
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn cutoff_of(start: &Commit) -> i64 {
    let retention = parameter(start, "specifiedRetentionMillis")
        .or_else(|| parameter(start, "defaultRetentionMillis"));
    start.timestamp.saturating_sub(retention.unwrap_or(0))
}

/// Returns the `VACUUM START` commits of the runs that may still delete files. `history` must be
/// newest first.
fn unfinished_runs(history: &[Commit]) -> Vec<&Commit> {
    let mut running: Vec<&Commit> = Vec::new();
    for commit in history.iter().rev() {
        match commit.info.get("operation").and_then(|name| name.as_str()) {
            Some(STARTED) => running.push(commit),
            Some(ENDED) => {
                let named = parameter(commit, START_VERSION).map(i64::cast_unsigned);
                let start =
                    running.iter().rfind(|start| named.is_none_or(|named| named == start.version));
                // An earlier run whose cutoff is no later counts as finished too, since this run
                // has deleted every file that the earlier run could.
                if let Some(ended) = start.copied() {
                    running.retain(|other| {
                        other.version > ended.version || cutoff_of(other) > cutoff_of(ended)
                    });
                }
            }
            _ => {}
        }
    }
    running
}
