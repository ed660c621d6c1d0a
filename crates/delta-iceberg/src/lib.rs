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

use delta_log::{Changes, Committed, Operation, Result, Snapshot, Transaction, Vacuum};

use metadata::Metadata;

/// Commits, and then writes the table's Iceberg metadata if it has any. A failure of that is the
/// commit's `maintenance_error`.
pub async fn commit(
    transaction: &Transaction,
    operation: &Operation,
    changes: &Changes,
) -> Result<Option<Committed>> {
    let mut committed = transaction.commit(operation, changes).await?;
    let Some(done) = &mut committed else { return Ok(None) };
    let mirrored = async {
        if transaction.state().metadata().properties.has_iceberg_metadata() {
            let latest = match transaction.base() {
                Some(base) => base.refresh().await?,
                None => Snapshot::latest(transaction.table()).await?,
            };
            mirror::run(
                &latest,
                Some(&changes.actions[..]).filter(|_| latest.version() == done.version),
            )
            .await
        } else if transaction
            .base()
            .is_some_and(|base| base.metadata().properties.has_iceberg_metadata())
        {
            // Readers should find no table, rather than one that has stopped in time.
            Ok(metadata::hint(transaction.table())?.delete().await?)
        } else {
            Ok(())
        }
    };
    let failure = Box::pin(mirrored).await.err();
    done.maintenance_error = done.maintenance_error.take().or(failure);
    Ok(committed)
}

/// Writes the Iceberg metadata of a version, unless the table has none or has it already.
pub async fn update(snapshot: &Snapshot) -> Result<()> {
    mirror::run(snapshot, None).await
}

/// Has a VACUUM also delete the metadata that was last current before its retention.
pub async fn add_expired(vacuum: &mut Vacuum) -> Result<()> {
    let table = vacuum.snapshot().table().clone();
    if !vacuum.snapshot().metadata().properties.has_iceberg_metadata() {
        return Ok(());
    }
    let Some(current) = metadata::hinted_number(&table).await? else { return Ok(()) };
    let entries = table.child(metadata::FOLDER)?.entries().await?;
    let mut numbers: Vec<_> =
        entries.iter().filter_map(|entry| metadata::number_of(&entry.name)).collect();
    numbers.sort_unstable();
    let mut needed = HashSet::new();
    for number in numbers.into_iter().rev() {
        let Some(kept) = Metadata::read(&table, number).await? else { continue };
        needed.extend(manifest::file_names(&table, &kept).await?);
        if number <= current && kept.written_at() <= vacuum.cutoff() {
            break;
        }
    }
    vacuum.expire_where(|path| {
        let name = path.strip_prefix(metadata::FOLDER).and_then(|rest| rest.strip_prefix('/'));
        name.is_some_and(|name| metadata::is_own(name) && !needed.contains(name))
    });
    Ok(())
}
