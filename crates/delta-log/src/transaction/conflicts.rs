//! Conflict detection: checks a commit against the winners, which are the concurrent commits made
//! since the transaction's base version.

use std::collections::HashSet;

use delta_storage::tasks;

use super::Pending;
use super::reconcile::Reconciler;
use super::winner::Winner;
use crate::actions::{FileAction, Metadata, Protocol};
use crate::commit_files::{Actions, CommitInfo};
use crate::error::{Conflict, Error, Result, if_present};
use crate::loads::loader_of;
use crate::log_segment::Listing;
use crate::log_source::source_of;
use crate::paths::identity;
use crate::snapshot::{Snapshot, read_schema};
use crate::table_state::TableState;
use crate::vacuum_runs::{STARTED as VACUUM_STARTED, may_delete_since};

/// How many concurrent commits are read into memory at once.
const WINNERS_PER_STEP: usize = 64;

/// The version at which to attempt a commit, with what the commit needs from the version before.
pub(super) struct Slot {
    pub version: u64,
    /// The snapshot of the preceding version, or `None` for a new table.
    pub previous: Option<Snapshot>,
    /// The preceding version's commit time, which an in-commit timestamp must exceed. `None` if the
    /// time is not needed or not known.
    pub previous_time: Option<i64>,
}

impl Pending<'_> {
    /// Checks the commits after `seen` for conflicts, and returns the version after the latest. A
    /// missing commit file does not prove that a version is free, since log clean-up or DROP TABLE
    /// may have deleted it.
    pub(super) async fn catch_up(
        &self,
        seen: Option<&Snapshot>,
        reconciler: &mut Reconciler<'_>,
    ) -> Result<Slot> {
        let table = &self.transaction.table;
        let Some(seen) = seen else {
            return match Listing::from_version(table, 0).await?.latest() {
                Some(_) => Err(Error::lost(Conflict::ProtocolChanged, 0, "created the table")),
                None => Ok(Slot { version: 0, previous: None, previous_time: None }),
            };
        };
        let latest = seen.refresh().await?;
        let versions: Vec<_> = (seen.version() + 1..=latest.version()).collect();
        let mut has_gap = false;
        for step in versions.chunks(WINNERS_PER_STEP) {
            let reads = step.iter().map(|&version| Winner::read(table.clone(), version));
            let mut suspects = Vec::new();
            for winner in tasks::in_parallel(reads.collect(), table.concurrency()).await? {
                has_gap |= winner.is_none();
                let Some(winner) = winner else { continue };
                self.check_against(&winner)?;
                self.check_files(&winner, reconciler)?;
                if reconciler.suspects(&winner, self.sees_rows_of(&winner)) {
                    suspects.push(winner);
                }
            }
            // After a gap only a blind append can go on, and it has no suspects.
            if !has_gap {
                reconciler.reconcile(suspects).await?;
            }
        }
        if latest.metadata().id != seen.metadata().id || latest.version() < seen.version() {
            return Err(Error::lost(
                Conflict::MetadataChanged,
                latest.version(),
                "belongs to a new table in this place",
            ));
        }
        if has_gap || (!versions.is_empty() && !seen.is_still_in_log().await?) {
            self.check_without_commits(seen, &latest).await?;
        }
        let previous_time = self.time_of(&latest).await?;
        Ok(Slot { version: latest.version() + 1, previous: Some(latest), previous_time })
    }

    fn check_against(&self, winner: &Winner) -> Result<()> {
        let transaction = self.transaction;
        let actions = &winner.actions;
        let breaks_protocol =
            actions.protocol.as_ref().is_some_and(|protocol| !self.holds_under(protocol));
        let only_advanced_identity = actions
            .metadata
            .as_ref()
            .is_some_and(|metadata| self.differs_only_in_identity_marks(metadata));
        let (conflict, what) = if only_advanced_identity && transaction.changes_metadata() {
            (
                Conflict::MetadataChanged,
                "took values of an identity column, which one writer can do at a time",
            )
        } else if actions.metadata.is_some() && !only_advanced_identity {
            (Conflict::MetadataChanged, "changed the table's schema or properties")
        } else if breaks_protocol {
            (Conflict::ProtocolChanged, "changed the table's protocol")
        } else if actions
            .apps
            .iter()
            .any(|app| transaction.app.as_ref().is_some_and(|(id, _)| *id == app.app_id))
        {
            (Conflict::ConcurrentTransaction, "wrote for the same txnAppId")
        } else if self.shares_a_loader_with(actions) {
            (Conflict::ConcurrentTransaction, "loaded into the table too")
        } else if actions
            .domains
            .iter()
            .any(|theirs| self.domains.iter().any(|ours| ours.domain == theirs.domain))
        {
            (Conflict::ConcurrentTransaction, "changed the same metadata domain")
        } else if transaction.restores && winner.info.text("operation") == Some(VACUUM_STARTED) {
            (Conflict::ConcurrentWrite, "may delete the files of the older version")
        } else if may_delete_since(&winner.info, transaction.started_at)
            && self.changes.actions.iter().any(|action| matches!(action, FileAction::Add(_)))
        {
            (Conflict::ConcurrentWrite, "may delete the files that were written for this commit")
        } else {
            return Ok(());
        };
        Err(winner.conflict(conflict, what))
    }

    /// Returns whether this commit is still valid under `protocol`, which a concurrent commit has
    /// set.
    fn holds_under(&self, protocol: &Protocol) -> bool {
        let old = &self.transaction.state;
        let new = TableState { protocol: protocol.clone(), ..old.clone() };
        let loses = |name: &&str| old.protocol.supports(name) && !protocol.supports(name);
        // Adding a feature can activate a table property that was already set but had no effect.
        let demands = |state: &TableState| {
            [
                state.records_changes(),
                state.is_iceberg_compatible(),
                state.tracking_columns().is_some(),
                state.stores_partition_columns() && !state.schema.partition_columns().is_empty(),
            ]
        };
        !self.transaction.changes_protocol()
            && protocol.check_writable().is_ok()
            && !old.protocol.features().iter().any(loses)
            && demands(old) == demands(&new)
            && read_schema(protocol, &old.metadata)
                .is_ok_and(|schema| schema.mapping() == old.schema.mapping())
    }

    /// Returns whether `theirs` differs from the base metadata only in identity high-water marks.
    fn differs_only_in_identity_marks(&self, theirs: &Metadata) -> bool {
        self.transaction.base.as_ref().is_some_and(|base| {
            let own = base.metadata();
            theirs.schema_string != own.schema_string
                && *own == Metadata { schema_string: own.schema_string.clone(), ..theirs.clone() }
                && base.schema().fields().iter().any(|field| field.identity().is_some())
                && read_schema(base.protocol(), theirs).is_ok_and(|schema| schema == *base.schema())
        })
    }

    /// Returns whether `winner` changed load records that this commit also changes or resets.
    fn shares_a_loader_with(&self, winner: &Actions) -> bool {
        let own: HashSet<_> = self.loads.iter().filter_map(loader_of).collect();
        let starts_over = self.transaction.replaces || self.transaction.restores;
        winner.apps.iter().filter_map(loader_of).any(|loader| starts_over || own.contains(loader))
    }

    /// Checks the reads and removals that `reconciler` does not check row by row. Only paths are
    /// compared, because a new deletion vector also changes a file's rows.
    fn check_files(&self, winner: &Winner, reconciler: &Reconciler) -> Result<()> {
        if self.is_blind_append() {
            return Ok(());
        }
        let removed: HashSet<_> = winner.removed_paths().collect();
        let is_removed = |path: &str| removed.contains(identity(path));
        let reads = || self.changes.reads.iter().filter(|read| !reconciler.checks_rows_of(read));
        let removes_too = |action: &FileAction| matches!(action, FileAction::Remove(file) if is_removed(&file.path));
        let conflict = if !removed.is_empty()
            && reads().flat_map(|read| read.iter()).any(|file| is_removed(file.path()))
        {
            Conflict::ConcurrentDeleteRead
        } else if !reconciler.is_active() && self.changes.actions.iter().any(removes_too) {
            Conflict::ConcurrentDeleteDelete
        } else if self.sees_rows_of(winner) && reads().any(|read| winner.adds_to(read)) {
            Conflict::ConcurrentAppend
        } else {
            return Ok(());
        };
        Err(winner.conflict_over_rows(conflict))
    }

    /// Returns whether `winner` added rows that conflict if they match what this transaction read.
    /// This is the only check that depends on the isolation level.
    fn sees_rows_of(&self, winner: &Winner) -> bool {
        let transaction = self.transaction;
        let may_come_later = transaction.state.metadata.properties.is_write_serializable()
            && winner.info.is_blind_append()
            && !transaction.changes_metadata();
        winner.actions.has_new_rows && !may_come_later && !self.only_rearranges()
    }

    /// Checks for conflicts when log clean-up has deleted the concurrent commits. Only a blind
    /// append can be validated without them.
    async fn check_without_commits(&self, seen: &Snapshot, latest: &Snapshot) -> Result<()> {
        let same_app = match &self.transaction.app {
            Some((id, _)) => latest.app_version(id).await? == seen.app_version(id).await?,
            None => true,
        };
        let is_unchanged =
            latest.metadata() == seen.metadata() && latest.protocol() == seen.protocol();
        if self.is_blind_append() && is_unchanged && same_app && self.loads.is_empty() {
            return Ok(());
        }
        Err(Error::lost(
            Conflict::ConcurrentWrite,
            seen.version() + 1,
            "has since been cleaned from the log",
        ))
    }

    async fn time_of(&self, previous: &Snapshot) -> Result<Option<i64>> {
        if self.transaction.state.metadata.properties.in_commit_timestamps_since().is_none() {
            return Ok(None);
        }
        let table = previous.table();
        let Some(file) = source_of(table).find_commit(table, previous.version()).await? else {
            return Ok(None);
        };
        // A missing commit file gives no time. That is safe, since `publish` also notices that the
        // previous version is gone.
        if previous.metadata().properties.in_commit_timestamps_since().is_none() {
            return Ok(if_present(file.status().await)?.map(|status| status.modified_millis()));
        }
        let info = file.read_if_present().await?.map(|bytes| CommitInfo::parse(&file, &bytes));
        Ok(info.transpose()?.and_then(|info| info.in_commit_timestamp()))
    }
}
