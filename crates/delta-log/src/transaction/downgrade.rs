//! DROP FEATURE, which lets engines that lack a table feature use the table again.
//!
//! ```text
//! disable the feature ──▶ the caller rewrites files ──▶ write checkpoints ──────▶ lower protocol
//!                                                  └──▶ or delete the history ──┘
//! ```
//!
//! Each step leaves a valid table, and running the statement again completes an interrupted run.

use std::collections::{BTreeSet, HashSet};

use arrow::array::Array;
use delta_error::ErrorClass;

use super::{Changes, Committed, Operation, Transaction};
use crate::actions::{FileAction, FileEntry, Metadata, Protocol};
use crate::commit_files;
use crate::error::{Conflict, Error, Result};
use crate::file_batch::FileBatch;
use crate::file_list::FileList;
use crate::log_segment::Listing;
use crate::log_source::check_owns_log;
use crate::maintenance::{self, log_cleanup};
use crate::properties::{
    CHECKPOINT_POLICY, DELETION_VECTORS, IN_COMMIT_TIMESTAMPS, PROTECTED_BEFORE,
    TIMESTAMPS_SINCE_TIME, TIMESTAMPS_SINCE_VERSION, TYPE_WIDENING,
};
use crate::schema::{Field, Schema};
use crate::snapshot::{Snapshot, read_schema};

const PROTECTION: &str = "checkpointProtection";

/// How many checkpoints are written before the protocol is lowered. Spark falls back on up to two
/// older checkpoints, and none of those may use the feature.
const BARRIER_CHECKPOINTS: usize = 3;

/// A table feature that can be dropped.
#[derive(Debug)]
struct Removable {
    name: &'static str,
    /// The feature's table properties. The first is the property that enables it.
    properties: &'static [&'static str],
    /// Whether older versions stay unreadable without the feature after it is dropped. They must
    /// then be deleted, or be followed by protected checkpoints.
    affects_history: bool,
}

const REMOVABLE: &[Removable] = &[
    Removable { name: "checkConstraints", properties: &[], affects_history: false },
    Removable { name: PROTECTION, properties: &[PROTECTED_BEFORE], affects_history: false },
    Removable { name: "deletionVectors", properties: &[DELETION_VECTORS], affects_history: true },
    Removable {
        name: "inCommitTimestamp",
        properties: &[IN_COMMIT_TIMESTAMPS, TIMESTAMPS_SINCE_VERSION, TIMESTAMPS_SINCE_TIME],
        affects_history: false,
    },
    Removable { name: "typeWidening", properties: &[TYPE_WIDENING], affects_history: true },
    Removable { name: "typeWidening-preview", properties: &[TYPE_WIDENING], affects_history: true },
    Removable { name: "v2Checkpoint", properties: &[CHECKPOINT_POLICY], affects_history: true },
    Removable { name: "vacuumProtocolCheck", properties: &[], affects_history: false },
];

/// The removal of a feature from a table's protocol.
#[derive(Debug)]
pub struct Downgrade {
    feature: &'static Removable,
    truncates: bool,
}

impl Downgrade {
    /// Prepares to drop `feature` from the table. If `truncates` is true, older versions are
    /// deleted. Otherwise they are kept, under `checkpointProtection` where necessary.
    ///
    /// # Errors
    ///
    /// Fails if the table is not writable or lacks the feature, if the feature cannot be dropped,
    /// if it is `checkConstraints` and the table still has a constraint, or if `truncates` is not
    /// valid for the feature.
    pub fn new(table: &Snapshot, feature: &str, truncates: bool) -> Result<Self> {
        Transaction::new(table)?;
        let present = table.protocol().features();
        let refuse = |class, problem: String| {
            Err(Error::refused(class, problem).about(feature).in_table(table.table()))
        };
        let Some(name) = present.iter().find(|name| name.eq_ignore_ascii_case(feature)) else {
            return refuse(
                ErrorClass::DeltaFeatureDropFeatureNotPresent,
                format!("it has no feature `{feature}`. DESCRIBE DETAIL lists those that it has"),
            );
        };
        let Some(feature) = REMOVABLE.iter().find(|feature| feature.name == *name) else {
            let names: Vec<_> = REMOVABLE.iter().map(|feature| feature.name).collect();
            return refuse(
                ErrorClass::DeltaFeatureDropNonremovableFeature,
                format!(
                    "the feature `{name}` cannot be dropped. These can: {}. Copy the table with CREATE TABLE AS",
                    names.join(", ")
                ),
            );
        };
        if let Some((constraint, _)) =
            table.metadata().properties.constraints().next().filter(|_| *name == "checkConstraints")
        {
            return refuse(
                ErrorClass::DeltaCannotDropCheckConstraintFeature,
                format!("it has the constraint `{constraint}`. Drop its constraints first"),
            );
        }
        match (truncates, feature.affects_history, *name == PROTECTION) {
            (false, _, true) => refuse(
                ErrorClass::DeltaFeatureCanOnlyDropCheckpointProtectionWithHistoryTruncation,
                format!("`{name}` can be dropped only with TRUNCATE HISTORY"),
            ),
            (true, false, false) => refuse(
                ErrorClass::DeltaFeatureDropHistoryTruncationNotAllowed,
                format!(
                    "`{name}` can be dropped without losing history. Leave out TRUNCATE HISTORY"
                ),
            ),
            _ => Ok(Self { feature, truncates }),
        }
    }

    fn is_deletion_vectors(&self) -> bool {
        self.feature.name == "deletionVectors"
    }

    fn is_type_widening(&self) -> bool {
        self.feature.name.starts_with("typeWidening")
    }

    /// Returns whether the caller must rewrite the files that use the feature, between
    /// [`Self::turn_off`] and [`Self::finish`].
    pub fn needs_purge(&self) -> bool {
        self.is_deletion_vectors() || self.is_type_widening()
    }

    /// Unsets the feature's table properties so that writers stop using it, and returns the newest
    /// version.
    ///
    /// # Errors
    ///
    /// Fails if the drop must change the history of a log that a catalog manages, or if the commit
    /// fails.
    pub async fn turn_off(&self, table: &Snapshot) -> Result<Snapshot> {
        if self.feature.affects_history || self.truncates {
            check_owns_log(table.table())?;
        }
        let mut transaction = Transaction::new(table)?;
        let keys = if self.feature.name == PROTECTION { &[] } else { self.feature.properties };
        for key in keys {
            transaction.state.metadata.properties.remove(key);
        }
        let operation = Operation::new("UNSET TBLPROPERTIES")
            .with_parameter("properties", serde_json::json!(keys).to_string());
        transaction.commit(&operation, &Changes::default()).await?;
        table.refresh().await
    }

    /// Lowers the protocol, and returns the commit that does so. No data file of `purged` may still
    /// need the feature.
    ///
    /// # Errors
    ///
    /// Fails if the feature is in use again, if versions that use it are too recent to truncate, or
    /// if a commit or checkpoint fails.
    pub async fn finish(&self, purged: &Snapshot) -> Result<Committed> {
        let operation = Operation::new("DROP FEATURE")
            .with_parameter("featureName", self.feature.name)
            .with_parameter("truncateHistory", self.truncates.to_string());
        let mut table = self.remove_traces(purged).await?;
        let protects = self.feature.affects_history && !self.truncates;
        for _ in 0..if protects { BARRIER_CHECKPOINTS } else { usize::from(self.truncates) } {
            Transaction::mark(&table, &Operation::new("Empty Commit")).await?;
            table = table.refresh().await?;
            maintenance::checkpoint(&table).await?;
        }
        if self.truncates {
            self.truncate(&table).await?;
            table = table.refresh().await?;
        }

        let mut transaction = Transaction::new(&table)?;
        let live = table.files(None).await?;
        if self.is_used(table.protocol(), table.metadata(), live.batches()) {
            return Err(Error::lost(
                Conflict::MetadataChanged,
                table.version(),
                "uses the feature again",
            )
            .in_table(table.table()));
        }
        let mut names: BTreeSet<_> = table
            .protocol()
            .features()
            .into_iter()
            .filter(|name| table.protocol().supports(name))
            .collect();
        names.remove(self.feature.name);
        names.extend(protects.then_some(PROTECTION));
        transaction.state.protocol = Protocol::of_features(&names);
        let properties = &mut transaction.state.metadata.properties;
        for key in self.feature.properties {
            properties.remove(key);
        }
        if protects {
            properties.insert(PROTECTED_BEFORE, (table.version() + 1).to_string());
        }
        let committed = transaction
            .commit(&operation, &Changes { reads: vec![live], ..Changes::default() })
            .await?;
        let committed =
            committed.unwrap_or(Committed { version: table.version(), ..Committed::default() });
        if self.feature.affects_history {
            maintenance::checkpoint(&Snapshot::at_version(table.table(), committed.version).await?)
                .await?;
        }
        Ok(committed)
    }

    /// For type widening, commits the removal of the type change metadata. For deletion vectors,
    /// commits tombstones for the old vector files. Returns the newest version.
    async fn remove_traces(&self, purged: &Snapshot) -> Result<Snapshot> {
        let mut transaction = Transaction::new(purged)?;
        let mut changes = Changes::default();
        let mut name = "UPDATE COLUMN METADATA";
        if self.is_type_widening() {
            transaction.state.edit_columns(Schema::forget_type_changes);
        } else if self.is_deletion_vectors() {
            (changes.actions, name) = (
                vector_tombstones(purged, &purged.files(None).await?).await?,
                "Deletion Vector Tombstones",
            );
            transaction.is_marker = !changes.actions.is_empty();
        }
        transaction.commit(&Operation::new(name), &changes).await?;
        purged.refresh().await
    }

    fn is_used<'a>(
        &self,
        protocol: &Protocol,
        metadata: &Metadata,
        files: impl IntoIterator<Item = &'a FileBatch>,
    ) -> bool {
        let is_on =
            |key: &&str| metadata.properties.is_on(key) || metadata.properties.is(key, "v2");
        self.feature.properties.first().is_some_and(is_on)
            || (self.feature.name == "checkConstraints"
                && metadata.properties.constraints().next().is_some())
            || (self.is_type_widening()
                && read_schema(protocol, metadata)
                    .is_ok_and(|schema| schema.fields().iter().any(Field::was_widened)))
            || (self.is_deletion_vectors() && files.into_iter().any(has_vector))
    }

    /// Deletes the log files that are older than the history truncation retention. Fails if a
    /// remaining version still needs the feature.
    async fn truncate(&self, latest: &Snapshot) -> Result<()> {
        let table = latest.table();
        let properties = &latest.metadata().properties;
        let retention = properties.truncation_retention();
        while log_cleanup::run(latest, retention).await? > 0 {}
        let listing = Listing::from_version(table, 0).await?;
        let first = Snapshot::at_version(table, listing.earliest().unwrap_or(0)).await?;
        let mut is_needed =
            self.is_used(first.protocol(), first.metadata(), first.files(None).await?.batches());
        if self.feature.name == PROTECTION {
            is_needed = properties.get(PROTECTED_BEFORE).and_then(|version| version.parse().ok())
                > Some(first.version());
        }
        for actions in commit_files::read(table, &listing.commits).await? {
            let metadata = actions.metadata.as_ref().unwrap_or(latest.metadata());
            is_needed |= self.is_used(
                latest.protocol(),
                metadata,
                actions.adds.iter().map(|adds| &adds.files),
            );
        }
        if !is_needed {
            return Ok(());
        }
        Err(Error::refused(ErrorClass::DeltaFeatureDropWaitForRetentionPeriod, format!(
            "the newest version no longer needs `{}`, but older ones do, and running writers may be using them. Run the statement again in \
             {} hours. The property 'delta.dropFeatureTruncateHistory.retentionDuration' sets that time",
            self.feature.name,
            retention as f64 / 3_600_000.0
        )).about(self.feature.name)
        .in_table(table))
    }
}

fn has_vector(files: &FileBatch) -> bool {
    files.deletion_vector.as_ref().is_some_and(|vectors| {
        vectors.null_count() < vectors.len()
            && (0..files.len).any(|row| files.deletion_vector(row).is_some())
    })
}

/// Returns tombstones for the deletion vector files of older versions. Without them, a VACUUM that
/// does not support deletion vectors would delete these files as untracked.
async fn vector_tombstones(table: &Snapshot, live: &FileList) -> Result<Vec<FileAction>> {
    let now = table.table().environment().now();
    let removed = table
        .tombstones(live, now.saturating_sub(table.metadata().properties.deleted_file_retention()))
        .await?;
    let mut named: HashSet<_> = removed.iter().map(|file| file.path().to_owned()).collect();
    let mut actions = Vec::new();
    for vector in removed.iter().filter_map(|file| file.deletion_vector()) {
        if let Some(path) = vector.logged_path()?.filter(|path| named.insert(path.clone())) {
            actions.push(FileAction::Remove(FileEntry {
                path,
                deletion_timestamp: Some(now),
                ..FileEntry::default()
            }));
        }
    }
    Ok(actions)
}
