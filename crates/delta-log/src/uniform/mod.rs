//! UniForm: Iceberg 2 metadata over the Parquet files of a Delta table.
//!
//! ```text
//! Delta commit ──▶ manifests ──▶ manifest list ──▶ v<version + 1>.metadata.json ──▶ version-hint.text
//! ```
//!
//! The Delta log is the truth, and nothing here writes to it. Each metadata file describes one Delta
//! version whole, and depends on an older one only for the manifests that it can use again. So after
//! a crash or a race, the next write brings the metadata up to date.

mod avro;
mod manifest;
mod metadata;
mod mirror;
mod schema;
mod values;

use std::collections::HashSet;

use crate::error::Result;
use crate::maintenance::NewCommit;
use crate::snapshot::Snapshot;
use metadata::Metadata;

/// Writes the table's Iceberg metadata after a commit, if it has any.
pub(crate) async fn after(commit: &NewCommit<'_>) -> Result<()> {
    let properties = &commit.state.metadata().properties;
    let before = commit.previous.map(|previous| &previous.metadata().properties);
    if !properties.has_iceberg_metadata() {
        if before.is_some_and(|before| before.has_iceberg_metadata()) {
            // Readers should find no table, rather than one that has stopped in time.
            metadata::hint(commit.table)?.delete().await?;
        }
        return Ok(());
    }
    // An erasure goes on to delete the manifests that new metadata would use, and then catches up.
    let erases = before.is_some_and(|before| before.erased_before() < properties.erased_before());
    // Metadata for the marks of a VACUUM would leave files for the next VACUUM, without end.
    if erases || commit.is_mark {
        return Ok(());
    }
    let latest = match commit.previous {
        Some(previous) => previous.refresh().await?,
        None => Snapshot::latest(commit.table).await?,
    };
    mirror::run(&latest, commit.actions.filter(|_| latest.version() == commit.version)).await
}

/// Writes the Iceberg metadata of the newest version, unless the table has none or has it already.
pub(crate) async fn catch_up(snapshot: &Snapshot) -> Result<()> {
    if !snapshot.metadata().properties.has_iceberg_metadata() {
        return Ok(());
    }
    mirror::run(&snapshot.refresh().await?, None).await
}

/// Returns the paths of the metadata that was last current before `cutoff`.
pub(crate) async fn expired_files(snapshot: &Snapshot, cutoff: i64) -> Result<Vec<String>> {
    let table = snapshot.table();
    if !snapshot.metadata().properties.has_iceberg_metadata() {
        return Ok(Vec::new());
    }
    let Some(current) = metadata::hinted_number(table).await? else { return Ok(Vec::new()) };
    let entries = table.child(metadata::FOLDER)?.entries().await?;
    let mut numbers: Vec<_> =
        entries.iter().filter_map(|entry| metadata::number_of(&entry.name)).collect();
    numbers.sort_unstable();
    let mut needed = HashSet::new();
    for number in numbers.into_iter().rev() {
        let Some(kept) = Metadata::read(table, number).await? else { continue };
        needed.extend(manifest::file_names(table, &kept).await?);
        if number <= current && kept.written_at() <= cutoff {
            break;
        }
    }
    let names = entries.iter().map(|entry| entry.name.as_str());
    let expired = names.filter(|name| metadata::is_own(name) && !needed.contains(*name));
    Ok(expired.map(|name| format!("{}/{name}", metadata::FOLDER)).collect())
}
