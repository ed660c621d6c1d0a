//! Conflict detection: checks a commit against the winners, which are the concurrent commits made
//! since the transaction's base version.

use std::collections::HashSet;

use delta_storage::{TableStore, tasks};

use super::{Changes, Pending};
use crate::actions::{FileAction, Metadata, Protocol};
use crate::commit_files::{Actions, CommitInfo};
use crate::error::{Cause, Conflict, Error, Result, if_present};
use crate::file_list::may_match;
use crate::loads::loader_of;
use crate::log_segment::Listing;
use crate::log_source::source_of;
use crate::paths::identity;
use crate::snapshot::{Snapshot, read_schema};
use crate::table_state::TableState;
use crate::vacuum_runs::STARTED as VACUUM_STARTED;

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

/// A concurrent commit that was published after the transaction's base version.
struct Winner {
    version: u64,
    info: CommitInfo,
    actions: Actions,
}

impl Winner {
    async fn read(table: TableStore, version: u64) -> Result<Option<Self>> {
        let Some(file) = source_of(&table).find_commit(&table, version).await? else {
            return Ok(None);
        };
        let Some(bytes) = file.read_if_present().await? else { return Ok(None) };
        let info = CommitInfo::parse(&file, &bytes)?;
        let actions = Actions::of_commit(&file, &bytes, version)?;
        Ok(Some(Self { version, info, actions }))
    }

    fn conflict(&self, conflict: Conflict, what: &'static str) -> Error {
        let by = match (self.info.text("operation"), self.info.text("engineInfo")) {
            (Some(operation), Some(engine)) => Some(format!("{operation} by {engine}")),
            (operation, _) => operation.map(str::to_owned),
        };
        Cause::Conflict { conflict, version: self.version, by, what }.into()
    }
}

impl Pending<'_> {
    /// Checks the commits after `seen` for conflicts, and returns the version after the latest. A
    /// missing commit file does not prove that a version is free, since log clean-up or DROP TABLE
    /// may have deleted it.
    pub(super) async fn catch_up(&self, seen: Option<&Snapshot>) -> Result<Slot> {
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
            for winner in tasks::in_parallel(reads.collect(), table.concurrency()).await? {
                has_gap |= winner.is_none();
                winner.map(|winner| self.check_against(&winner)).transpose()?;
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
        } else if let Some(conflict) = self.loses_files_to(actions) {
            (conflict, "changed or removed rows that this statement read")
        } else if self.misses_rows_of(winner) {
            (Conflict::ConcurrentAppend, "added rows that this statement should have read")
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

    /// Returns the conflict if `winner` removed a file that this commit read or removes. Only paths
    /// are compared, because a new deletion vector also changes a file's rows.
    fn loses_files_to(&self, winner: &Actions) -> Option<Conflict> {
        if winner.removes.is_empty() || self.is_blind_append() {
            return None;
        }
        let batches = winner.removes.iter().map(|removes| &removes.files);
        let removed: HashSet<_> =
            batches.flat_map(|files| (0..files.len).map(|row| identity(files.path(row)))).collect();
        let is_removed = |path: &str| removed.contains(identity(path));
        let Changes { actions, reads } = self.changes;
        if reads.iter().flat_map(|read| read.iter()).any(|file| is_removed(file.path())) {
            return Some(Conflict::ConcurrentDeleteRead);
        }
        actions
            .iter()
            .any(|action| matches!(action, FileAction::Remove(file) if is_removed(&file.path)))
            .then_some(Conflict::ConcurrentDeleteDelete)
    }

    /// Returns whether `winner` added rows that may match what this transaction read. This is the
    /// only check that depends on the isolation level.
    fn misses_rows_of(&self, winner: &Winner) -> bool {
        let transaction = self.transaction;
        let may_come_later = transaction.state.metadata.properties.is_write_serializable()
            && winner.info.is_blind_append()
            && !transaction.changes_metadata();
        if !winner.actions.has_new_rows || may_come_later || self.only_rearranges() {
            return false;
        }
        self.changes.reads.iter().any(|read| match &read.filter {
            Some(filter) => winner
                .actions
                .adds
                .iter()
                .any(|adds| may_match(filter.as_ref(), &adds.files).count_set_bits() > 0),
            None => true,
        })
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
