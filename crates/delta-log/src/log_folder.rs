//! Locates files in a table's `_delta_log` folder, and deletes tables in a safe order.

use delta_storage::{FileLocation, TableStore};
use object_store::path::Path;

use crate::error::Result;

pub(crate) const LOG_FOLDER: &str = "_delta_log";

/// Returns the file of this name in the log.
pub(crate) fn log_file(table: &TableStore, name: &str) -> Result<FileLocation> {
    Ok(table.file(&format!("{LOG_FOLDER}/{name}"))?)
}

/// Returns the sidecar file that a checkpoint names by this path.
pub(crate) fn sidecar(table: &TableStore, logged: &str) -> Result<FileLocation> {
    Ok(table.locate_from("_delta_log/_sidecars/", logged)?)
}

/// Returns whether a folder has a log, which need not be readable.
///
/// # Errors
///
/// Fails if the disk or the store refuses the request.
pub async fn has_log(table: &TableStore) -> Result<bool> {
    // Pass `json` so that an empty commit file counts as a log. Other empty objects may be mere
    // folder markers.
    Ok(table.has_folder(LOG_FOLDER, "json").await?)
}

/// Deletes the folder `name` in `parent` recursively. For a symbolic link, only the link is
/// deleted.
///
/// If the deletion is interrupted, a table in the folder is intact, gone or unreadable, but never
/// appears to be at an older version.
///
/// # Errors
///
/// Fails if the disk or the store refuses a request.
pub async fn delete_folder(parent: &TableStore, name: &str) -> Result<()> {
    Ok(parent.delete_child(name, deletion_stage).await?)
}

/// Returns the stage in which a file is deleted: 0 for version 0 and checkpoints, 1 for the rest of
/// a log, and 2 for data. Once the first commit and the checkpoints are gone, the rest of a log
/// cannot be mistaken for a valid table.
fn deletion_stage(path: &Path) -> u8 {
    if !path.parts().any(|part| part.as_ref() == LOG_FOLDER) {
        return 2;
    }
    let starts_log = |name: &str| name.contains("checkpoint") || name.starts_with(&"0".repeat(20));
    if path.filename().is_some_and(starts_log) { 0 } else { 1 }
}
