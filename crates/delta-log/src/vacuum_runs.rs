//! Finds unfinished VACUUM runs in a table's history, so that other operations can tell which files
//! may be about to be deleted.

use serde_json::{Map, Value};

use crate::commit_files::CommitInfo;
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

/// Returns whether the commit with `info` starts a VACUUM that may delete a file which was written at
/// `time` and is not committed.
pub(crate) fn may_delete_since(info: &CommitInfo, time: i64) -> bool {
    let started = info.0.get("timestamp").and_then(Value::as_i64);
    info.text("operation") == Some(STARTED)
        && started.is_some_and(|started| time <= started.saturating_sub(retention_of(&info.0)))
}

fn parameter(info: &Map<String, Value>, name: &str) -> Option<i64> {
    let value = info.get("operationParameters")?.get(name)?;
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn retention_of(info: &Map<String, Value>) -> i64 {
    let specified = parameter(info, "specifiedRetentionMillis");
    specified.or_else(|| parameter(info, "defaultRetentionMillis")).unwrap_or(0)
}

fn cutoff_of(start: &Commit) -> i64 {
    start.timestamp.saturating_sub(retention_of(&start.info))
}

/// Returns the `VACUUM START` commits of the runs that may still delete files. `history` must be
/// newest first.
fn unfinished_runs(history: &[Commit]) -> Vec<&Commit> {
    let mut running: Vec<&Commit> = Vec::new();
    for commit in history.iter().rev() {
        match commit.info.get("operation").and_then(|name| name.as_str()) {
            Some(STARTED) => running.push(commit),
            Some(ENDED) => {
                let named = parameter(&commit.info, START_VERSION).map(i64::cast_unsigned);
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
