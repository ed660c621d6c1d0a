//! UniForm: Iceberg 2 metadata over the Parquet files of a Delta table.
//!
//! ```text
//! commit ──▶ manifests ──▶ manifest list ──▶ v<version + 1>.metadata.json ──▶ version-hint.text
//! ```
//!
//! The Delta log is the source of truth, and this module never writes to it. Each metadata file
//! fully describes one Delta version, and depends on older metadata only for the manifests that it
//! reuses. So after a crash or a race, the next write brings the metadata up to date.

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

/// Writes the table's Iceberg metadata after a commit, if UniForm is enabled.
pub(crate) async fn after(commit: &NewCommit<'_>) -> Result<()> {
    let properties = &commit.state.metadata().properties;
    let before = commit.previous.map(|previous| &previous.metadata().properties);
    if !properties.has_iceberg_metadata() {
        if before.is_some_and(|before| before.has_iceberg_metadata()) {
            // UniForm was turned off. Iceberg readers should find no table instead of a stale
            // version.
            metadata::hint(commit.table)?.delete().await?;
        }
        return Ok(());
    }
    // Skip the commit of ERASE, which is about to delete the manifests that new metadata would
    // reuse, and writes the metadata itself afterwards.
    let erases = before.is_some_and(|before| before.erased_before() < properties.erased_before());
    // Also skip commits that only add a history entry, such as VACUUM's. Otherwise each VACUUM
    // would leave outdated metadata files for the next to delete.
    if erases || commit.is_mark {
        return Ok(());
    }
    let latest = match commit.previous {
        Some(previous) => previous.refresh().await?,
        None => Snapshot::latest(commit.table).await?,
    };
    mirror::run(&latest, commit.actions.filter(|_| latest.version() == commit.version)).await
}

/// Writes the Iceberg metadata of the newest version, unless UniForm is off or the metadata is up
/// to date.
pub(crate) async fn catch_up(snapshot: &Snapshot) -> Result<()> {
    if !snapshot.metadata().properties.has_iceberg_metadata() {
        return Ok(());
    }
    mirror::run(&snapshot.refresh().await?, None).await
}

/// Returns the paths of the Iceberg metadata files that this crate wrote and that were last needed
/// before `cutoff`, which is in milliseconds since 1970.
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
