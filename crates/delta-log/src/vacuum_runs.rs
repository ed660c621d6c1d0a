//! How a run of VACUUM appears in the history, from which other commits tell what it may delete.

use crate::error::{Error, Result};
use crate::history::Commit;
use crate::snapshot::Snapshot;

pub(crate) const STARTED: &str = "VACUUM START";
pub(crate) const ENDED: &str = "VACUUM END";

/// The parameter by which the end of a run names its start, since runs may overlap.
pub(crate) const START_VERSION: &str = "startVersion";

/// Fails if a VACUUM has started and not ended that may delete the files of `old`.
pub(crate) async fn check_not_expiring(latest: &Snapshot, old: &Snapshot) -> Result<()> {
    let later = latest.version().saturating_sub(old.version());
    let history = latest.history(usize::try_from(later).ok()).await?;
    // The version's files were in use until the commit after it.
    let last_use = history.last().map_or(i64::MAX, |next| next.timestamp);
    let running = unfinished_runs(&history);
    let Some(start) = running.iter().find(|start| last_use <= cutoff_of(start)) else {
        return Ok(());
    };
    Err(Error::invalid_input(format!(
        "the VACUUM of version {} has not ended, and may delete the files of version {1}. If it was \
         interrupted, copy the rows with INSERT OVERWRITE .. SELECT * FROM .. VERSION AS OF {1}",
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

/// The starts of the runs that may still delete files. `history` is newest first.
fn unfinished_runs(history: &[Commit]) -> Vec<&Commit> {
    let mut running: Vec<&Commit> = Vec::new();
    for commit in history.iter().rev() {
        match commit.info.get("operation").and_then(|name| name.as_str()) {
            Some(STARTED) => running.push(commit),
            Some(ENDED) => {
                let named = parameter(commit, START_VERSION).map(i64::cast_unsigned);
                let start =
                    running.iter().rfind(|start| named.is_none_or(|named| named == start.version));
                // The run has also deleted all that an earlier one with an earlier cutoff could.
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
