//! Gives up a table's history, so that nothing is left of the rows that it no longer has.
//!
//! ```text
//! list ──▶ commit ──▶ checkpoint ──▶ delete the older log ──▶ delete what was listed and is not live
//! ```
//!
//! The commit changes a property, so every writer that started before it conflicts. Only their files
//! can be in the listing. Each step leaves a valid table, and a second run completes a first.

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

/// The loss of all versions so far. Nothing changes until it is executed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Erasure {
    /// The oldest version that the log has.
    pub oldest_version: u64,
    /// How many data, vector and change files the newest version does not need.
    pub old_files: u64,
    /// Their total size.
    pub old_bytes: u64,
    /// What lies in the table's folder and is not the table's: hidden files, links and other tables.
    pub out_of_reach: Vec<String>,
    /// The partition folders that lose their last data file, and stay for what else they hold.
    pub kept_partitions: Vec<String>,
    snapshot: Snapshot,
    live: FileList,
    inventory: Inventory,
    /// In order.
    old: Vec<String>,
    /// Hadoop's checksums of data files that are gone. They would keep a partition's folder.
    stray_checksums: Vec<String>,
}

/// The partition folders on the way to a file, outermost first.
fn partitions_of(path: &str) -> impl Iterator<Item = &str> {
    let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    folders.filter(|folder| folder.rsplit('/').next().is_some_and(|name| name.contains('=')))
}

fn is_data_checksum(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with('.') && (name.ends_with(".parquet.crc") || name.ends_with(".bin.crc"))
}

impl Snapshot {
    /// Lists what would go with the table's history.
    pub async fn plan_erasure(&self) -> Result<Erasure> {
        self.check_committed()?;
        check_owns_log(self.table())?;
        Transaction::new(self)?.check_removable()?;
        let (table, live) = (self.table(), self.files(None).await?);
        let (mut inventory, mut usage) =
            (table.inventory(LOG_FOLDER).await?, Usage::of_live(&live)?);
        if let Some(file) = usage.live.iter().find(|path| !inventory.files.contains_key(*path)) {
            return Err(vacuum::not_listed(table, file));
        }
        usage.add_history(self, &live).await?;
        let others =
            inventory.files.keys().filter(|path| !usage.is_live(path) && !path.starts_with(LOG));
        let (hidden, old): (Vec<_>, Vec<_>) =
            others.cloned().partition(|path| usage.is_foreign(path, self.schema()));
        // Hadoop's checksums hold no values.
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
    /// What the DELETE of an erasure logs in place of its condition. Streams pass over such a commit.
    pub const HIDDEN_CONDITION: &str = appends::HIDDEN_CONDITION;

    /// Whether this file, by its path below the table's root, goes with the history.
    pub fn deletes(&self, path: &str) -> bool {
        self.old.binary_search_by(|old| old.as_str().cmp(path)).is_ok()
    }

    /// Returns the version that is now the table's first. Rows that deletion vectors hide must have
    /// been purged. Any concurrent change to the table's files is a conflict.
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
        // Strictly oldest first: a commit proves by its predecessor that it has not landed in a gap.
        for file in
            LogTail::listed(table, None).await?.files.iter().filter(|file| file.version < version)
        {
            file.location(table)?.delete().await?;
        }
        let doomed =
            self.old.iter().chain(&self.stray_checksums).chain(self.old_log_files(version));
        vacuum::delete(table, &self.inventory, doomed, i64::MAX).await?;
        let first = Snapshot::at_version(table, version).await?;
        self.verify(&first).await?;
        // The old Iceberg metadata, with its bounds, has gone with the history.
        first.catch_up_hooks().await?;
        Ok(first)
    }

    /// Sidecars and what crashed writers left are among them.
    fn old_log_files(&self, first_version: u64) -> impl Iterator<Item = &String> {
        self.inventory.files.keys().filter(move |path| {
            path.strip_prefix(LOG).is_some_and(|name| {
                let version = name.get(..20).and_then(|digits| digits.parse().ok());
                name != LAST_CHECKPOINT && version < Some(first_version)
            })
        })
    }

    /// Lists the folder and decodes the log again. Neither may have a file but the live ones.
    async fn verify(&self, first: &Snapshot) -> Result<()> {
        let (table, live) = (first.table(), first.files(None).await?);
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
        // A writer that the erasure has overtaken may have copied rows after the first listing.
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
