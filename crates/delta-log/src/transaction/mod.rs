//! Transactions, through which every commit is made.
//!
//! ```text
//! new files ──▶ catch up with the log ──▶ the table's Committer ──▶ won ──▶ its hooks
//!                 ▲  conflicts, reconcile        publish             │
//!                 └──────────────────────── lost ◀───────────────────┘
//! ```

mod attempts;
mod cloning;
mod combine;
mod conflicts;
mod deep_clone;
mod downgrade;
mod iceberg;
mod inspector;
mod new_files;
mod operation;
mod publish;
mod rebase;
mod reconcile;
mod restore;
mod row_tracking;
mod statistics;
mod totals;
mod winner;

use std::sync::Arc;

use delta_error::ErrorClass;
use delta_storage::TableStore;

use crate::actions::{AppVersion, DomainMetadata, FileAction, Protocol};
use crate::clustering::{DOMAIN as CLUSTERING, NO_KEYS as NOT_CLUSTERED};
use crate::definition::{self, TableChange, TableDefinition};
use crate::error::{Error, Result};
use crate::file_list::FileList;
use crate::loads::{self, LoadRecord};
use crate::properties::{APPEND_ONLY, ERASED_BEFORE};
use crate::snapshot::Snapshot;
use crate::table_features::ProtocolRequest;
use crate::table_state::TableState;
use new_files::Uncommitted;

pub use combine::Combination;
pub use downgrade::Downgrade;
pub use inspector::{RowInspector, RowSet, RowsByFile};
pub use new_files::{FileKind, NewFile};
pub use operation::Operation;
pub use totals::FileTotals;

/// A set of changes that is committed atomically as one new table version.
///
/// Clones of a transaction share its new files, which are deleted if the last clone is dropped
/// without a commit. The caller must enforce NOT NULL, constraints and generated columns.
#[derive(Debug, Clone)]
pub struct Transaction {
    table: TableStore,
    state: TableState,
    /// The version that the transaction started from, or `None` if it creates the table.
    base: Option<Snapshot>,
    /// When the transaction started, in milliseconds. None of its files is older.
    started_at: i64,
    /// Whether the transaction replaces the table's definition and all of its rows.
    replaces: bool,
    /// Whether to commit even without changes, in order to record the operation in the history.
    is_marker: bool,
    /// Whether this is a RESTORE, which re-adds files that a concurrent VACUUM could be deleting.
    restores: bool,
    /// Whether the new table is converted from data files that are already in its folder.
    converts: bool,
    /// Whether the transaction combines several statements, so that some of its new files may be
    /// superseded.
    is_combined: bool,
    /// Distinguishes this transaction's previews from those of other transactions.
    preview_id: u64,
    /// The new configuration of the clustering metadata domain, if the transaction sets it.
    clustering: Option<String>,
    app: Option<(String, i64)>,
    /// The `txn` actions that update the table's record of loaded files.
    loads: Vec<AppVersion>,
    files: Arc<Uncommitted>,
    inspector: Option<Arc<dyn RowInspector>>,
    /// See [`Self::with_rewrite_groups`].
    groups: Arc<[Vec<String>]>,
}

/// The file actions of a commit, and the reads that they depend on.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Changes {
    /// The files to add and to remove.
    pub actions: Vec<FileAction>,
    /// The results of the transaction's file listings. The commit fails if a concurrent commit
    /// removed one of these files, or added a file that matches a listing's filter. Include empty
    /// listings too, since their filters may match a new file. With a [`RowInspector`], a listing
    /// that has a row predicate conflicts only if a removed or added row satisfies it.
    pub reads: Vec<FileList>,
}

/// The result of a successful commit.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Committed {
    /// The new version.
    pub version: u64,
    /// The error of a post-commit hook, such as checkpointing or UniForm. The commit itself has
    /// still succeeded.
    pub maintenance_error: Option<Error>,
    /// The number of concurrent commits that touched the same files, but not the same rows.
    pub reconciled: u64,
    /// The committed files, if reconciliation has changed the actions.
    pub totals: Option<FileTotals>,
}

/// The contents of a commit that stay the same across attempts at different versions.
#[derive(Clone)]
struct Pending<'a> {
    transaction: &'a Transaction,
    operation: &'a Operation,
    changes: &'a Changes,
    domains: Vec<DomainMetadata>,
    loads: Vec<AppVersion>,
    id: String,
    /// The path of a data file that no other commit can have added. Finding it in the table proves
    /// that this commit succeeded.
    unique_file: Option<&'a str>,
}

impl Transaction {
    /// Starts a transaction that creates a table. The commit fails unless the folder is
    /// [vacant](crate::ownership::check_vacant) or the definition uses [`TableDefinition::of_existing_files`].
    ///
    /// # Errors
    ///
    /// Fails if the definition has invalid columns, properties or clustering keys.
    pub fn create(table: TableStore, definition: TableDefinition) -> Result<Self> {
        let keys = definition.clustering_keys.clone();
        let converts = definition.has_files;
        let state = definition.into_state(None, &table)?;
        Self { converts, ..Self::start(table, state, None) }.cluster_by(&keys)
    }

    /// Starts a transaction that changes the table at the version `base`.
    ///
    /// # Errors
    ///
    /// Fails if the table needs a writer feature that is not supported.
    pub fn new(base: &Snapshot) -> Result<Self> {
        let table = base.table().clone();
        let state = base.state().clone();
        state.check_writable().map_err(|error| error.in_table(&table))?;
        state.check_managed(&table)?;
        Ok(Self::start(table, state, Some(base.clone())))
    }

    /// Starts a transaction that replaces a table's definition. The commit must remove all of the
    /// table's files.
    ///
    /// # Errors
    ///
    /// Fails if the table needs an unsupported writer feature, or if the definition is invalid.
    pub fn replace(base: &Snapshot, definition: TableDefinition) -> Result<Self> {
        let table = base.table().clone();
        base.protocol().check_writable().map_err(|error| error.in_table(&table))?;
        let keys = definition.clustering_keys.clone();
        let state = definition.into_state(Some(base.state()), &table)?;
        Self { replaces: true, ..Self::start(table, state, Some(base.clone())) }.cluster_by(&keys)
    }

    fn start(table: TableStore, state: TableState, base: Option<Snapshot>) -> Self {
        Self {
            started_at: table.environment().now(),
            table,
            state,
            base,
            replaces: false,
            is_marker: false,
            restores: false,
            converts: false,
            is_combined: false,
            preview_id: combine::new_preview_id(),
            clustering: None,
            app: None,
            loads: Vec::new(),
            files: Arc::default(),
            inspector: None,
            groups: Arc::default(),
        }
    }

    /// Changes the table's definition, and raises its protocol as far as the changes need.
    ///
    /// # Errors
    ///
    /// Fails if a change is not allowed or leaves an invalid definition.
    pub fn alter(mut self, changes: impl IntoIterator<Item = TableChange>) -> Result<Self> {
        self.state = definition::alter(&self.state, changes.into_iter().collect(), &self.table)?;
        Ok(self)
    }

    /// Sets the clustering keys, by which OPTIMIZE arranges rows. Each key is a path of field
    /// names, and an empty list removes the keys.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be clustered, or if the columns are not valid clustering keys.
    pub fn cluster_by(mut self, columns: &[Vec<String>]) -> Result<Self> {
        let state = &mut self.state;
        if columns.is_empty() && !state.protocol.supports("clustering") {
            return Ok(self);
        }
        state.check_clustering(NOT_CLUSTERED)?;
        self.clustering = Some(state.clustering_domain(columns)?);
        let request = ProtocolRequest::clustering();
        state.protocol = Protocol::lowest_for(
            Some(&state.protocol),
            &request,
            &state.schema,
            &state.metadata.properties,
        );
        Ok(self)
    }

    /// The clustering keys that this transaction sets, each a path of names.
    pub fn new_clustering_keys(&self) -> Vec<Vec<String>> {
        self.state.keys_in(self.clustering.as_deref().unwrap_or_default())
    }

    /// Commits `operation` as a history entry without any changes, and returns the new version.
    pub(crate) async fn mark(base: &Snapshot, operation: &Operation) -> Result<Option<u64>> {
        let start = Self::start(base.table().clone(), base.state().clone(), Some(base.clone()));
        let committed =
            Self { is_marker: true, ..start }.commit(operation, &Changes::default()).await?;
        Ok(committed.map(|committed| committed.version))
    }

    /// Sets the table property which records that all versions before this commit are erased.
    pub(crate) fn erasing_history(mut self) -> Self {
        let next = self.base.as_ref().map_or(0, |base| base.version() + 1);
        self.state.metadata.properties.insert(ERASED_BEFORE, next.to_string());
        self
    }

    /// Advances the high-water mark of the identity column at index `column` to `value`.
    #[must_use]
    pub fn with_identity_mark(mut self, column: usize, value: i64) -> Self {
        self.state.edit_columns(|columns| {
            if let Some(column) = columns.get_mut(column) {
                column.advance_identity(value);
            }
        });
        self
    }

    /// A UUID from the table's source of randomness.
    pub fn new_id(&self) -> String {
        self.table.environment().new_id().to_string()
    }

    /// Records an application's transaction version with the commit, which makes the write
    /// idempotent. See [`Self::is_repeat`].
    #[must_use]
    pub fn with_app_version(mut self, app_id: impl Into<String>, version: i64) -> Self {
        self.app = Some((app_id.into(), version));
        self
    }

    /// Adds `record` to the table's record of loads as part of the commit. See [`Snapshot::loads`].
    #[must_use]
    pub fn with_load(mut self, record: &LoadRecord) -> Self {
        self.loads.extend(record.actions());
        self
    }

    /// Returns whether the table already has the version given to [`Self::with_app_version`], or a
    /// later one. If so, committing does nothing.
    ///
    /// # Errors
    ///
    /// Fails if the log cannot be read.
    pub async fn is_repeat(&self) -> Result<bool> {
        let Some(((app_id, version), base)) = self.app.as_ref().zip(self.base.as_ref()) else {
            return Ok(false);
        };
        Ok(base.app_version(app_id).await? >= Some(*version))
    }

    /// Returns the table's storage location.
    pub fn table(&self) -> &TableStore {
        &self.table
    }

    /// The version that the changes are made to, unless the table is new.
    pub fn base(&self) -> Option<&Snapshot> {
        self.base.as_ref()
    }

    /// Returns the protocol, metadata and schema that the table will have after the commit.
    pub fn state(&self) -> &TableState {
        &self.state
    }

    /// Checks that rows may be changed or removed.
    ///
    /// # Errors
    ///
    /// Fails if the table is append-only.
    pub fn check_removable(&self) -> Result<()> {
        if !self.base.as_ref().is_some_and(|base| base.metadata().properties.is_append_only()) {
            return Ok(());
        }
        let refusal = format!(
            "it is append-only, so its rows cannot be changed or removed. To allow that, run ALTER \
             TABLE .. UNSET TBLPROPERTIES ('{APPEND_ONLY}')"
        );
        Err(Error::refused(ErrorClass::DeltaCannotModifyAppendOnly, refusal).in_table(&self.table))
    }

    /// Returns whether the transaction creates the table or replaces its definition.
    pub fn starts_anew(&self) -> bool {
        self.replaces || self.base.is_none()
    }

    fn changes_metadata(&self) -> bool {
        self.replaces
            || self.base.as_ref().is_none_or(|base| *base.metadata() != self.state.metadata)
    }

    fn starts_row_tracking(&self) -> bool {
        self.state.tracking_columns().is_some()
            && self.base.as_ref().is_some_and(|base| base.state().tracking_columns().is_none())
    }

    fn changes_protocol(&self) -> bool {
        self.base.as_ref().is_none_or(|base| *base.protocol() != self.state.protocol)
    }

    /// Returns the `txn` actions that update the record of loads. Replacing a table also resets its
    /// existing records.
    async fn changed_loads(&self) -> Result<Vec<AppVersion>> {
        let Some(base) = self.base.as_ref().filter(|_| self.replaces) else {
            return Ok(self.loads.clone());
        };
        let mut loads = loads::rewind(base, None).await?;
        loads.retain(|old| self.loads.iter().all(|new| new.app_id != old.app_id));
        Ok([loads, self.loads.clone()].concat())
    }

    async fn changed_domains(&self) -> Result<Vec<DomainMetadata>> {
        if !self.state.protocol.supports("clustering")
            || (self.clustering.is_none() && !self.changes_metadata())
        {
            return Ok(Vec::new());
        }
        let current = match &self.base {
            Some(base) => base.domain(CLUSTERING).await?,
            None => None,
        };
        let configuration =
            self.clustering.clone().or(current.clone()).unwrap_or(NOT_CLUSTERED.to_owned());
        self.state.check_clustering(&configuration)?;
        Ok((current.as_ref() != Some(&configuration))
            .then(|| DomainMetadata {
                domain: CLUSTERING.to_owned(),
                configuration,
                removed: false,
            })
            .into_iter()
            .collect())
    }
}

impl Pending<'_> {
    fn is_blind_append(&self) -> bool {
        let Changes { actions, reads } = self.changes;
        reads.is_empty() && actions.iter().all(|action| matches!(action, FileAction::Add(_)))
    }

    /// Returns whether the commit only moves rows between files, so that concurrently added rows
    /// cannot conflict with it.
    fn only_rearranges(&self) -> bool {
        let actions = &self.changes.actions;
        !actions.is_empty()
            && !self.transaction.changes_metadata()
            && actions.iter().all(|action| !action.file().data_change)
    }
}
