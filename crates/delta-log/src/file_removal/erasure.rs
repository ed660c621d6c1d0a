//! ERASE: deletes a table's history, so that no trace of deleted rows remains.
//!
//! ```text
//! list ──▶ commit ──▶ checkpoint ──▶ delete the older log ──▶ delete listed files that are not live
//! ```
//!
//! The commit changes a table property, so every writer that started before it fails with a
//! conflict. Any uncommitted file in the listing belongs to such a writer, and is safe to delete.
//! Each step leaves a valid table, and running ERASE again completes an interrupted run.

use std::collections::HashSet;

use delta_storage::Inventory;

use super::usage::{Usage, checksum_of, is_own_folder};
use super::vacuum;
use crate::appends::{self, LAST_CHANGE};
use crate::error::{Conflict, Error, Result};
use crate::file_list::FileList;
use crate::log_folder::LOG_FOLDER;
use crate::log_segment::LAST_CHECKPOINT;
use crate::log_source::{LogTail, check_owns_log};
use crate::maintenance::checkpoints;
use crate::snapshot::Snapshot;
use crate::transaction::{Changes, Operation, Transaction};

const LOG: &str = "_delta_log/";

/// A plan to erase all earlier versions of a table. Nothing changes until it is executed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Erasure {
    /// The oldest version that the log has.
    pub oldest_version: u64,
    /// How many of the table's files outside of the log the newest version does not need, such as
    /// old data, deletion vector and change data files.
    pub old_files: u64,
    /// The total size of the files counted in `old_files`.
    pub old_bytes: u64,
    /// The paths in the table's folder that are not erased because the table did not write them,
    /// such as hidden files, links and other tables.
    pub out_of_reach: Vec<String>,
    /// The partition folders that have no live data file, but remain because they hold files that
    /// are not the table's.
    pub kept_partitions: Vec<String>,
    snapshot: Snapshot,
    live: FileList,
    inventory: Inventory,
    /// The paths of the files counted in `old_files`, sorted for binary search.
    old: Vec<String>,
    /// Hadoop checksum files whose data files are gone. They would prevent the removal of a
    /// partition's folder.
    stray_checksums: Vec<String>,
}

/// Returns the partition folders that contain `path`, outermost first.
fn partitions_of(path: &str) -> impl Iterator<Item = &str> {
    let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    folders.filter(|folder| folder.rsplit('/').next().is_some_and(|name| name.contains('=')))
}

fn is_data_checksum(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with('.') && (name.ends_with(".parquet.crc") || name.ends_with(".bin.crc"))
}

impl Snapshot {
    /// Finds the files that erasing the table's history would delete.
    ///
    /// # Errors
    ///
    /// Fails if the snapshot is a preview, if the table is append-only, not writable or managed by
    /// a catalog, if a live file is missing, or on a storage error.
    pub async fn plan_erasure(&self) -> Result<Erasure> {
        self.check_committed()?;
        check_owns_log(self.table())?;
        Transaction::new(self)?.check_removable()?;
        let table = self.table();
        let live = self.files(None).await?;
        let mut inventory = table.inventory(LOG_FOLDER).await?;
        let mut usage = Usage::of_live(&live)?;
        if let Some(file) = usage.live.iter().find(|path| !inventory.files.contains_key(*path)) {
            return Err(vacuum::not_listed(table, file));
        }
        usage.add_history(self, &live).await?;
        let others =
            inventory.files.keys().filter(|path| !usage.is_live(path) && !path.starts_with(LOG));
        let (hidden, old): (Vec<_>, Vec<_>) =
            others.cloned().partition(|path| usage.is_foreign(path, self.schema()));
        // Hadoop checksum files contain no row values, so they need not be reported.
        let (checksums, mut out_of_reach): (Vec<_>, Vec<_>) =
            hidden.into_iter().partition(|path| path.ends_with(".crc"));
        out_of_reach.extend(inventory.foreign.iter().cloned());
        let in_use: HashSet<_> = inventory.files.keys().map(|path| checksum_of(path)).collect();
        let (stray_checksums, others): (Vec<_>, Vec<_>) = checksums
            .into_iter()
            .filter(|path| !in_use.contains(path))
            .partition(|path| is_data_checksum(path));
        let live_partitions: HashSet<_> =
            usage.live.iter().flat_map(|path| partitions_of(path)).collect();
        let mut kept_partitions: Vec<_> = out_of_reach
            .iter()
            .chain(&others)
            .filter_map(|path| partitions_of(path).find(|folder| !live_partitions.contains(folder)))
            .filter(|folder| is_own_folder(folder, self.schema()))
            .map(str::to_owned)
            .collect();
        kept_partitions.sort_unstable();
        kept_partitions.dedup();
        inventory.folders.retain(|path, _| is_own_folder(path, self.schema()));
        Ok(Erasure {
            oldest_version: usage.earliest_version,
            old_files: old.len() as u64,
            old_bytes: old
                .iter()
                .filter_map(|path| inventory.files.get(path))
                .map(|file| file.size)
                .sum(),
            out_of_reach,
            kept_partitions,
            stray_checksums,
            snapshot: self.clone(),
            live,
            inventory,
            old,
        })
    }
}

impl Erasure {
    /// The placeholder that ERASE logs instead of the condition of its DELETE. Streams skip a
    /// commit with this condition.
    pub const HIDDEN_CONDITION: &str = appends::HIDDEN_CONDITION;

    /// Returns whether the file at `path`, relative to the table's root, is among the `old_files`
    /// that the erasure deletes. Log files are not among them.
    pub fn deletes(&self, path: &str) -> bool {
        self.old.binary_search_by(|old| old.as_str().cmp(path)).is_ok()
    }

    /// Erases the history, and returns the version that is now the table's oldest. Rows hidden by
    /// deletion vectors must have been purged first.
    ///
    /// # Errors
    ///
    /// Fails if a file still has a deletion vector, if the table's files were changed concurrently,
    /// if an old file remains afterwards, or on a storage error.
    pub async fn execute(&self, operation: &Operation) -> Result<Snapshot> {
        let table = self.snapshot.table();
        if self.live.iter().any(|file| file.deletion_vector().is_some()) {
            return Err(Error::lost(
                Conflict::ConcurrentWrite,
                self.snapshot.version(),
                "has rows that are only hidden",
            )
            .in_table(table));
        }
        let changes = Changes { reads: vec![self.live.clone()], ..Changes::default() };
        let last_change = self.snapshot.last_change().await?;
        let operation = operation.clone().with_parameter(LAST_CHANGE, last_change.to_string());
        let committed = Transaction::new(&self.snapshot)?
            .erasing_history()
            .commit(&operation, &changes)
            .await?;
        let version = committed.map_or(self.snapshot.version(), |committed| committed.version);
        let first = Snapshot::at_version(table, version).await?;
        if !checkpoints::write(&first).await? {
            return Err(Error::lost(Conflict::ConcurrentWrite, version + 1, "has cleaned the log")
                .in_table(table));
        }
        // Delete strictly oldest first. A writer relies on the previous version's file to prove
        // that its commit did not reuse a deleted version.
        for file in
            LogTail::listed(table, None).await?.files.iter().filter(|file| file.version < version)
        {
            file.location(table)?.delete().await?;
        }
        let to_delete =
            self.old.iter().chain(&self.stray_checksums).chain(self.old_log_files(version));
        vacuum::delete(table, &self.inventory, to_delete, i64::MAX).await?;
        let first = Snapshot::at_version(table, version).await?;
        self.verify(&first).await?;
        // The old Iceberg metadata, which held column bounds, has been deleted too, so write it
        // again.
        first.catch_up_hooks().await?;
        Ok(first)
    }

    /// Returns the log files that were listed during planning and either precede `first_version` or
    /// have no version, such as sidecars and the leftovers of crashed writers. `_last_checkpoint`
    /// is excluded.
    fn old_log_files(&self, first_version: u64) -> impl Iterator<Item = &String> {
        self.inventory.files.keys().filter(move |path| {
            path.strip_prefix(LOG).is_some_and(|name| {
                let version = name.get(..20).and_then(|digits| digits.parse().ok());
                name != LAST_CHECKPOINT && version < Some(first_version)
            })
        })
    }

    /// Lists the folder and reads the log again, and fails if either still has a file of an older
    /// version.
    async fn verify(&self, first: &Snapshot) -> Result<()> {
        let table = first.table();
        let live = first.files(None).await?;
        let left = table.inventory(LOG_FOLDER).await?.files;
        let stale = LogTail::listed(table, None)
            .await?
            .files
            .into_iter()
            .find(|file| file.version < first.version());
        let survivor = self
            .old
            .iter()
            .chain(self.old_log_files(first.version()))
            .find(|path| left.contains_key(*path));
        // A concurrent writer whose commit will now fail may have copied rows to new files after
        // the first listing.
        let mut usage = Usage::of_live(&live)?;
        usage.add_live(&first.refresh().await?.files(None).await?)?;
        let stray = left.keys().find(|path| {
            !(usage.is_live(path)
                || path.starts_with(LOG)
                || usage.is_foreign(path, first.schema()))
        });
        let tombstone = first.checkpoint_removes().await?.iter().any(|files| files.len > 0);
        let problem = match (
            stale.map(|file| file.name).or(survivor.or(stray).cloned()),
            first.checkpoint_version(),
        ) {
            (Some(file), _) => format!("`{file}` is still there"),
            (_, checkpoint)
                if tombstone
                    || checkpoint != Some(first.version())
                    || live.len() != self.live.len() =>
            {
                "the checkpoint names files of older versions".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::invalid_input(format!(
            "the erasure is not complete: {problem}. Stop other writers and run it again"
        ))
        .in_table(table))
    }
}
