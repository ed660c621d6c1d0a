//! Distinguishes files written by Delta writers from unrelated files in a table's folder.
//!
//! A file that the log names belongs to the table. A failed write leaves files that the log does
//! not name, and these are recognized by the naming patterns of Delta writers.

use delta_error::ErrorClass;
use delta_storage::TableStore;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::error::{Error, Result};
use crate::log_folder::LOG_FOLDER;
use crate::log_segment::Listing;

/// The length of the random folder names that Spark uses under column mapping.
const RANDOM_PREFIX_LENGTH: usize = 2;

pub(crate) fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns whether Delta writers put data files into folders with this name.
pub(crate) fn is_data_folder(name: &str) -> bool {
    name.contains('=')
        || ["_change_data", "_delta_index"].contains(&name)
        || (name.len() == RANDOM_PREFIX_LENGTH
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

pub(crate) fn is_in_data_folder(path: &str) -> bool {
    path.split('/').rev().skip(1).all(is_data_folder)
}

/// Returns whether a file's name follows the pattern of a Delta writer. All such writers put a UUID
/// into the name.
pub(crate) fn has_writers_name(path: &str) -> bool {
    let name = last_name(path);
    let mut parts = name.as_bytes().windows(Hyphenated::LENGTH);
    (name.ends_with(".parquet") || name.starts_with("deletion_vector_") || !name.contains('.'))
        && parts.any(|part| Uuid::try_parse_ascii(part).is_ok())
}

/// Returns whether a file's name follows the pattern that [`crate::Transaction::new_file`] uses for
/// data files.
pub(crate) fn has_our_name(path: &str) -> bool {
    let name = last_name(path).strip_prefix("part-").and_then(|rest| rest.split_once('.'));
    name.is_some_and(|(id, rest)| {
        Uuid::try_parse(id).is_ok() && rest.ends_with("parquet") && !rest.starts_with("c000")
    })
}

/// Returns whether a file could come from an uncommitted attempt to create the table. Such an
/// attempt may span several statements, and so may also write deletion vectors and change data.
fn is_from_create_attempt(path: &str) -> bool {
    let name = last_name(path);
    let is_auxiliary = name.starts_with("deletion_vector_") || name.starts_with("cdc-");
    has_our_name(path) || (is_auxiliary && has_writers_name(path))
}

pub(crate) fn is_iceberg_metadata(path: &str) -> bool {
    path.strip_prefix("metadata/").is_some_and(|name| {
        name == "version-hint.text" || name.ends_with(".metadata.json") || name.ends_with(".avro")
    })
}

/// Returns whether a file or folder with this name is hidden, so that no table would treat it as
/// data.
fn is_always_hidden(name: &str) -> bool {
    name.starts_with(['_', '.']) && !is_data_folder(name)
}

/// Checks that a new table's folder holds no unrelated files. Hidden files are allowed, and so are
/// the data files of another attempt to create the table.
///
/// # Errors
///
/// Fails if the folder holds any other file and is not a table, or if it cannot be listed.
pub async fn check_vacant(table: &TableStore) -> Result<()> {
    let Some(path) = first_unrelated_path(table).await? else { return Ok(()) };
    // If the folder is a table by now, another writer has created it. The commit will report that
    // as a conflict.
    if Listing::from_version(table, 0).await?.latest().is_some() {
        return Ok(());
    }
    Err(Error::refused(
        ErrorClass::DeltaCreateTableWithNonEmptyLocation,
        format!(
            "the folder `{table}` holds `{path}` and is not a Delta table. Choose an empty folder"
        ),
    ))
}

async fn first_unrelated_path(table: &TableStore) -> Result<Option<String>> {
    // Check the top level first, since a folder chosen by mistake may be too large to list
    // recursively.
    let mut entries = table.entries().await?;
    entries.retain(|entry| !is_always_hidden(&entry.name) && !is_from_create_attempt(&entry.name));
    if entries.is_empty() {
        return Ok(None);
    }
    if let Some(entry) = entries.into_iter().find(|entry| {
        !(entry.is_folder && (entry.name.contains('=') || entry.name == "_change_data"))
    }) {
        return Ok(Some(entry.name));
    }
    let all = table.inventory(LOG_FOLDER).await?;
    let mut paths = all.files.into_keys().chain(all.foreign);
    Ok(paths.find(|path| !path.split('/').any(is_always_hidden) && !is_from_create_attempt(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_of_each_writer_are_known_by_name() {
        let id = "3f0c6d1e-8a47-4b52-9d6e-0c1f2a3b4c5d";
        for (name, is_writers, is_ours) in [
            (format!("p=1/part-{id}.snappy.parquet"), true, true),
            (format!("part-00000-{id}-c000.snappy.parquet"), true, false),
            (format!("deletion_vector_{id}.bin"), true, false),
            (format!("20240115_100000_00001_abcde_{id}"), true, false),
            (format!("part-{id}.csv"), false, false),
            ("part-00000.parquet".to_owned(), false, false),
        ] {
            assert_eq!((has_writers_name(&name), has_our_name(&name)), (is_writers, is_ours));
        }
    }
}
