//! VACUUM: deletes the files that no retained version needs.

use std::collections::BTreeMap;
use std::time::Duration;

use delta_error::ErrorClass;
use delta_storage::{Inventory, TableStore, tasks};

use super::usage::{Usage, checksum_of, is_hidden, is_own_folder};
use crate::catalog_managed::Maintenance;
use crate::error::{Cause, Conflict, Error, ErrorKind, Result, if_present};
use crate::hooks::hooks_of;
use crate::log_folder::LOG_FOLDER;
use crate::snapshot::Snapshot;
use crate::transaction::{Operation, Transaction};
use crate::vacuum_runs::{ENDED, START_VERSION, STARTED};

/// Options for VACUUM. By default it lists the whole folder and uses the table's retention period.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct VacuumOptions {
    /// How long files are kept after their last use. `None` means the table's retention period.
    pub retention: Option<Duration>,
    /// Whether `retention` may be shorter than `delta.deletedFileRetentionDuration`. Running
    /// writers and readers may then lose their files.
    pub allows_short_retention: bool,
    /// Whether to look only at the files that the log names, without listing the folder.
    pub is_lite: bool,
}

/// What VACUUM would do. Nothing changes until it is executed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Vacuum {
    /// The size of each file to delete, by its path relative to the table's root.
    pub expired: BTreeMap<String, u64>,
    /// The number of files that are kept only because older versions or running writers may need
    /// them.
    pub kept_files: u64,
    /// The total size of the files counted in `kept_files`.
    pub kept_bytes: u64,
    /// When the last of the kept files expires, in milliseconds since the Unix epoch.
    pub kept_until: Option<i64>,
    /// The oldest version that stays readable, along with all later versions.
    pub oldest_version: u64,
    /// The files of the newest version that are missing from the folder's listing. If there are
    /// any, nothing is deleted.
    pub missing: Vec<String>,
    /// The files that stay because the table did not write them. Hidden files, whose names start
    /// with `_` or `.`, stay too but are not listed.
    pub foreign: Vec<String>,
    snapshot: Snapshot,
    inventory: Inventory,
    cutoff: i64,
    start: Operation,
}

impl Snapshot {
    /// Plans a VACUUM by finding the files that are past their retention period.
    ///
    /// # Errors
    ///
    /// Fails if the retention is too short, if the snapshot is a preview, if the table needs an
    /// unsupported writer feature or its catalog forbids VACUUM, or on a storage error.
    pub async fn plan_vacuum(&self, options: &VacuumOptions) -> Result<Vacuum> {
        Vacuum::plan(self, options).await.map_err(|error| error.in_table(self.table()))
    }
}

fn retention(snapshot: &Snapshot, options: &VacuumOptions) -> Result<i64> {
    let own = snapshot.metadata().properties.deleted_file_retention();
    let given =
        options.retention.map_or(own, |time| i64::try_from(time.as_millis()).unwrap_or(i64::MAX));
    if given >= own || options.allows_short_retention {
        return Ok(given);
    }
    Err(Error::refused(
        ErrorClass::DeltaVacuumRetentionPeriodTooShort,
        format!(
            "the retention is shorter than the table's {} hours, so running writers and readers could lose their files. \
         If none is running, SET spark.databricks.delta.retentionDurationCheck.enabled = false",
            own as f64 / 3_600_000.0
        ),
    ))
}

impl Vacuum {
    async fn plan(first: &Snapshot, options: &VacuumOptions) -> Result<Self> {
        first.check_committed()?;
        let table = first.table();
        Maintenance::Vacuum.check(table)?;
        let retention = retention(first, options)?;
        let cutoff = table.environment().now().saturating_sub(retention);
        let mut inventory = if options.is_lite {
            Inventory::default()
        } else {
            table.inventory(LOG_FOLDER).await?
        };
        let mut live = first.files(None).await?;
        let mut usage = Usage::of_live(&live)?;
        let is_missing = |path: &&String| !options.is_lite && !inventory.files.contains_key(*path);
        let mut missing: Vec<_> = usage.live.iter().filter(is_missing).cloned().collect();
        missing.sort_unstable();

        // Refresh, since a listed file may have been committed after the version `first`.
        let snapshot = first.refresh().await?;
        snapshot.protocol().check_writable()?;
        if snapshot.version() != first.version() {
            live = snapshot.files(None).await?;
            usage.add_live(&live)?;
        }
        usage.add_history(&snapshot, &live).await?;
        if options.is_lite {
            inventory = look_up(table, &usage).await?;
        }

        let mut expired = BTreeMap::new();
        let mut kept = Vec::new();
        let keeps_iceberg =
            snapshot.metadata().properties.get(crate::properties::UNIVERSAL_FORMATS).is_some();
        let mut foreign = Vec::new();
        for (path, status) in &inventory.files {
            if usage.is_live(path) || (keeps_iceberg && path.starts_with("metadata/")) {
                continue;
            }
            if !usage.is_logged(path) {
                if is_hidden(path, snapshot.schema()) {
                    continue;
                }
                if !usage.is_left_by_a_writer(path, status) {
                    foreign.push(path.clone());
                    continue;
                }
            }
            let removed = usage.removed.get(path).map_or(i64::MIN, |removal| removal.time);
            match removed.max(status.modified_millis()) {
                used if used <= cutoff => drop(expired.insert(path.clone(), status.size)),
                used => kept.push((status.size, used.saturating_add(retention))),
            }
        }
        for hook in hooks_of(table) {
            for path in hook.expired_files(&snapshot, cutoff).await? {
                let is_tables =
                    usage.is_live(&path) || usage.is_logged(&path) || path.starts_with(LOG_FOLDER);
                if let Some(status) = inventory.files.get(&path)
                    && status.modified_millis() <= cutoff
                    && !is_tables
                {
                    foreign.retain(|other| *other != path);
                    expired.insert(path, status.size);
                }
            }
        }
        inventory.folders.retain(|path, _| is_own_folder(path, snapshot.schema()));
        let is_lost = |path: &String| {
            !usage.is_live(path)
                && (expired.contains_key(path) || !inventory.files.contains_key(path))
        };
        let lost = usage.removed.iter().filter(|(path, _)| is_lost(path));
        let own = snapshot.metadata().properties.deleted_file_retention();
        let start = Operation::new(STARTED)
            .with_parameter("retentionCheckEnabled", (!options.allows_short_retention).to_string())
            .with_parameter("defaultRetentionMillis", own.to_string());
        Ok(Self {
            oldest_version: lost
                .map(|(_, removal)| removal.version)
                .fold(usage.earliest_version, u64::max),
            kept_files: kept.len() as u64,
            kept_bytes: kept.iter().map(|(size, _)| size).sum(),
            kept_until: kept.iter().map(|(_, until)| *until).max(),
            start: options.retention.iter().fold(start, |start, _| {
                start.with_parameter("specifiedRetentionMillis", retention.to_string())
            }),
            expired,
            missing,
            foreign,
            snapshot,
            inventory,
            cutoff,
        })
    }

    /// Returns the table version that the plan is based on, whose files are all kept.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Checks that the plan is safe to execute.
    ///
    /// # Errors
    ///
    /// Fails if files of the newest version are missing, since the listing may then be incomplete.
    pub fn check(&self) -> Result<()> {
        self.missing.first().map_or(Ok(()), |file| Err(not_listed(self.snapshot.table(), file)))
    }

    /// Deletes the expired files between a `VACUUM START` and a `VACUUM END` commit. Returns the
    /// version of `VACUUM END`, or `None` if nothing has expired or that commit has a conflict.
    ///
    /// # Errors
    ///
    /// Fails if [`Self::check`] does, if a concurrent commit conflicts or needs an expired file, or
    /// on a storage error.
    pub async fn execute(&self) -> Result<Option<u64>> {
        self.check()?;
        // Update the Iceberg metadata first, since stale metadata would refer to files that are
        // about to be deleted.
        self.snapshot.catch_up_hooks().await?;
        if self.expired.is_empty() {
            return Ok(None);
        }
        let table = self.snapshot.table();
        let start = self.start.clone().with_metrics([
            ("numFilesToDelete", self.expired.len() as u64),
            ("sizeOfDataToDelete", self.expired.values().sum()),
        ]);
        let started = Transaction::mark(&self.snapshot, &start).await?;
        let latest = self.snapshot.refresh().await?;
        // Since planning, a RESTORE may have brought expired files back. Check recent tombstones
        // too, since such a file is retained even if a later commit has removed it again.
        let live = latest.files(None).await?;
        let mut usage = Usage::of_live(&live)?;
        if latest.version() > self.snapshot.version() + 1 {
            usage.add_live(&latest.tombstones(&live, self.cutoff).await?)?;
        }
        if self.expired.keys().any(|path| usage.is_live(path)) {
            return Err(Error::lost(
                Conflict::ConcurrentWrite,
                latest.version(),
                "needs files that had expired",
            )
            .in_table(table));
        }
        let folders = delete(table, &self.inventory, self.expired.keys(), self.cutoff).await?;
        let end = Operation::new(ENDED)
            .with_parameter("status", "COMPLETED")
            .with_parameter(START_VERSION, started.unwrap_or_default().to_string())
            .with_metric("numDeletedFiles", self.expired.len() as u64)
            .with_metric("numVacuumedDirectories", folders);
        match Transaction::mark(&latest.refresh().await?, &end).await {
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(None),
            outcome => outcome,
        }
    }
}

pub(super) fn not_listed(table: &TableStore, file: &str) -> Error {
    Error::invalid_input(format!(
        "the newest version needs `{file}`, which is missing or behind a link, so nothing is deleted. See DESCRIBE HEALTH"
    ))
    .in_table(table)
}

/// Builds the inventory for VACUUM LITE: the existing files that the log names and the newest
/// version does not need.
async fn look_up(table: &TableStore, usage: &Usage) -> Result<Inventory> {
    let paths = usage.removed.keys().chain(&usage.change_files).filter(|path| !usage.is_live(path));
    let lookups = paths.cloned().map(|path| {
        let table = table.clone();
        async move {
            Ok::<_, Error>(
                if_present(table.file(&path)?.status().await)?.map(|status| (path, status)),
            )
        }
    });
    let mut files = tasks::in_parallel(lookups.collect(), table.concurrency()).await?;
    files.retain(|file| file.as_ref().is_some_and(|(path, _)| !table.is_behind_link(path)));
    Ok(Inventory { files: files.into_iter().flatten().collect(), ..Inventory::default() })
}

/// Deletes `paths` with their Hadoop checksum files, and then the empty folders that were not
/// modified after `cutoff`. Returns the number of deleted folders.
pub(super) async fn delete<'a>(
    table: &TableStore,
    inventory: &Inventory,
    paths: impl Iterator<Item = &'a String>,
    cutoff: i64,
) -> Result<u64> {
    let with_checksum = |path: &String| {
        [
            Some(checksum_of(path)).filter(|path| inventory.files.contains_key(path)),
            Some(path.clone()),
        ]
    };
    let paths: Vec<_> = paths.flat_map(with_checksum).flatten().collect();
    table.delete_files(paths).await?;
    let folders = inventory.folders.iter().rev();
    Ok(folders
        .filter(|(path, changed)| **changed <= cutoff && table.remove_empty_folder(path))
        .count() as u64)
}

/// Replaces a missing-file error from reading `version` with an error that names the VACUUM that
/// deleted the file, if the log shows such a VACUUM. Returns other errors unchanged.
pub async fn explain_missing_file(table: &TableStore, error: Error, version: u64) -> Error {
    let Cause::Storage(delta_storage::Cause::MissingFile(file)) = error.cause() else {
        return error;
    };
    let vacuumed = async {
        let latest = Snapshot::latest(table).await.ok()?;
        let later = usize::try_from(latest.version().checked_sub(version)? + 1).ok();
        let history = latest.history(later).await.ok()?;
        let is_vacuum = |name: &serde_json::Value| *name == STARTED || *name == ENDED;
        let vacuum =
            history.iter().find(|commit| commit.info.get("operation").is_some_and(is_vacuum))?;
        let usage = Usage::of_live(&latest.files(None).await.ok()?).ok()?;
        (!usage.is_live(file)).then_some(vacuum.version)
    };
    match vacuumed.await {
        Some(by) => Error::from(Cause::Vacuumed { file: file.clone(), by }).in_table(table),
        None => error,
    }
}
