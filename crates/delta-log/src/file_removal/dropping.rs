//! DROP TABLE: deletes a table's own files, and leaves whatever else lies in its folder.
//!
//! ```text
//! list the files in a marker ──▶ delete the log ──▶ delete the listed files ──▶ delete the marker
//! ```
//!
//! The table ceases to exist when its log is deleted. The marker file lets a later run complete an
//! interrupted drop.

use std::collections::BTreeSet;

use delta_storage::Cause::{Internal, Unreachable};
use delta_storage::{FileStatus, TableStore};
use serde::{Deserialize, Serialize};

use super::usage::Usage;
use super::vacuum;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::log_folder::{LOG_FOLDER, delete_folder, has_log};
use crate::ownership::last_name;
use crate::snapshot::Snapshot;

const MARKER: &str = "_unfinished_drop.json";
const MARKER_VERSION: u64 = 1;

/// Name prefixes of the table features under which a catalog, and not the log folder, holds the
/// newest commits.
const CATALOG_FEATURES: [&str; 3] = ["catalog", "coordinatedCommits", "managedCommit"];

#[derive(Serialize, Deserialize)]
struct Marker {
    version: u64,
    files: BTreeSet<String>,
}

/// What dropping a table would do. Nothing changes until it is committed.
#[derive(Debug)]
#[non_exhaustive]
pub struct PlannedDrop {
    /// The files and links in the folder that the table did not write. They stay.
    pub foreign: Vec<String>,
    table: TableStore,
    /// The version that the plan is based on, or `None` if the log is damaged or names files in a
    /// store that cannot be reached.
    snapshot: Option<Snapshot>,
    own: BTreeSet<String>,
}

/// Finds the files that dropping the table would delete. If the log is damaged, the table's files
/// are recognized by their names.
///
/// # Errors
///
/// Fails if the table belongs to a catalog or needs an unknown feature, if another table lies
/// inside of its folder, or if the store fails.
pub async fn plan_drop(table: &TableStore) -> Result<PlannedDrop> {
    let inventory = table.inventory(LOG_FOLDER).await?;
    if let Some(inner) = inventory.foreign.iter().find_map(|path| path.strip_suffix('/')) {
        return Err(Error::invalid_input(format!(
            "`{table}/{inner}` is another table, whose files would be deleted too. Move it away first"
        )));
    }
    let (snapshot, usage) = match read_usage(table).await {
        Ok((snapshot, usage)) => (Some(snapshot), usage),
        Err(error) if is_damage(&error) => (None, Usage::of_unknown_table()),
        Err(error) => return Err(error),
    };
    let is_own = |path: &str, status: &FileStatus| {
        usage.live.contains(path)
            || usage.is_logged(path)
            || usage.is_left_by_a_writer(path, status)
    };
    let mut own = read_marker(table).await?.unwrap_or_default();
    let mut foreign = Vec::new();
    for (path, status) in &inventory.files {
        if is_own(path, status)
            || checksummed_file(path).is_some_and(|path| is_own(&path, status))
            || path.starts_with("_probe-")
        {
            own.insert(path.clone());
        } else if !own.contains(path) && !is_bookkeeping(path) {
            foreign.push(path.clone());
        }
    }
    foreign.extend(inventory.foreign.into_iter().filter(|path| !is_bookkeeping(path)));
    Ok(PlannedDrop { foreign, table: table.clone(), snapshot, own })
}

/// Whether a table was dropped here, and [`finish_drop`] has yet to delete its files.
///
/// # Errors
///
/// Fails on a storage error, or if the marker file of the drop is damaged.
pub async fn has_unfinished_drop(table: &TableStore) -> Result<bool> {
    Ok(read_marker(table).await?.is_some() && !has_log(table).await?)
}

/// Checks that no drop of the table has begun.
///
/// # Errors
///
/// Fails if one is under way or was interrupted, or on a storage error.
pub async fn check_not_dropping(table: &TableStore) -> Result<()> {
    if table.file(MARKER)?.read_if_present().await?.is_none() {
        return Ok(());
    }
    let problem = format!(
        "a DROP of it is under way or was interrupted. Run DROP again, or keep the table by \
         deleting `{table}/{MARKER}`"
    );
    Err(Error::invalid_input(problem).in_table(table))
}

/// Deletes the files of a table that was dropped here, and the folder if that leaves it empty.
/// Does nothing without [an unfinished drop](has_unfinished_drop).
///
/// # Errors
///
/// Fails on a storage error, or if the marker file of the drop is damaged. After a storage error, a
/// second call completes the work.
pub async fn finish_drop(table: &TableStore) -> Result<()> {
    let Some(files) = read_marker(table).await? else { return Ok(()) };
    if has_log(table).await? {
        return Ok(());
    }
    let inventory = table.inventory(LOG_FOLDER).await?;
    let listed = inventory.files.keys();
    let to_delete = listed.filter(|path| files.contains(*path) || is_in_renamed_log(path));
    vacuum::delete(table, &inventory, to_delete, i64::MAX).await?;
    table.file(MARKER)?.delete().await?;
    table.remove_root_if_empty().await;
    Ok(())
}

async fn read_marker(table: &TableStore) -> Result<Option<BTreeSet<String>>> {
    let Some(bytes) = table.file(MARKER)?.read_if_present().await? else { return Ok(None) };
    match serde_json::from_slice(&bytes) {
        Ok(Marker { version: MARKER_VERSION, files }) => Ok(Some(files)),
        _ => Err(Error::invalid_input(format!(
            "`{table}/{MARKER}` is damaged or from a later release. Delete it, and the files of the dropped table"
        ))),
    }
}

impl PlannedDrop {
    /// Drops the table by deleting its log, unless `check` fails. [`finish_drop`] then deletes its files.
    ///
    /// `check` runs once [`check_not_dropping`] fails, so of a drop and another change that each look
    /// for the other, at least one gives way.
    ///
    /// # Errors
    ///
    /// Fails with the error of `check`, which leaves the table intact. After a storage error the table
    /// is intact, gone or unreadable, but never reverts to an older version.
    pub async fn commit_if<E: From<Error>>(
        self,
        check: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        let table = self.table.clone();
        if !self.announce().await? {
            return Ok(());
        }
        if let Err(refusal) = check.await {
            let withdrawal = async { Ok::<_, Error>(table.file(MARKER)?.delete().await?) };
            return withdrawal.await.map_err(E::from).and(Err(refusal));
        }
        Ok(delete_folder(&table, LOG_FOLDER).await?)
    }

    /// Writes the marker. Returns false if a concurrent statement has already dropped the table.
    async fn announce(self) -> Result<bool> {
        let Self { table, snapshot, mut own, .. } = self;
        if let Some(planned) = snapshot {
            let latest = match planned.refresh().await {
                Err(error) if error.kind() == ErrorKind::NotATable => return Ok(false),
                latest => latest?,
            };
            if latest.version() != planned.version() || latest.metadata() != planned.metadata() {
                own = plan_drop(&table).await?.own;
            }
        }
        let file = table.file(MARKER)?;
        let marker = serde_json::to_vec(&Marker { version: MARKER_VERSION, files: own });
        file.replace(marker.map_err(|error| file.write_failed(error))?.into(), |_| false).await?;
        Ok(true)
    }
}

async fn read_usage(table: &TableStore) -> Result<(Snapshot, Usage)> {
    let snapshot = Snapshot::latest(table).await?;
    let features = snapshot.protocol().features();
    if features.iter().any(|name| CATALOG_FEATURES.iter().any(|start| name.starts_with(start))) {
        snapshot.protocol().check_writable().map_err(|error| error.in_table(table))?;
    }
    let live = snapshot.files(None).await?;
    let mut usage = Usage::of_live(&live)?;
    usage.add_history(&snapshot, &live).await?;
    Ok((snapshot, usage))
}

/// Returns whether `error` must not prevent dropping the table: the log is damaged, or names files
/// in a store that cannot be reached.
fn is_damage(error: &Error) -> bool {
    // A shallow clone can be dropped without credentials for the store of its source.
    matches!(error.cause(), Cause::Storage(Unreachable { .. } | Internal(_)))
        || !matches!(
            error.kind(),
            ErrorKind::Unsupported | ErrorKind::Storage | ErrorKind::Cancelled
        )
}

/// Returns whether `path` is in a partly deleted log. On a local disk, [`delete_folder`] renames
/// the log folder before deleting it.
fn is_in_renamed_log(path: &str) -> bool {
    path.starts_with(".dropped-")
}

fn is_bookkeeping(path: &str) -> bool {
    path == MARKER || path.split('/').next() == Some(LOG_FOLDER) || is_in_renamed_log(path)
}

/// If `path` is a Hadoop checksum file (`.<name>.crc`), returns the path of the file that it
/// covers.
fn checksummed_file(path: &str) -> Option<String> {
    let name = last_name(path);
    let folder = path.strip_suffix(name)?;
    Some(format!("{folder}{}", name.strip_prefix('.')?.strip_suffix(".crc")?))
}
