//! Tables that take their definition from another: CREATE TABLE LIKE, and SHALLOW CLONE, whose log
//! refers to the other table's data files.

use std::collections::HashSet;

use delta_error::ErrorClass;
use delta_storage::TableStore;

use super::{CLUSTERING, Changes, NOT_CLUSTERED, Transaction};
use crate::actions::{DeletionVector, FileAction, FileEntry, Protocol};
use crate::error::{Error, Result};
use crate::file_list::FileList;
use crate::properties::TRACKING_COLUMNS;
use crate::schema::Field;
use crate::snapshot::Snapshot;
use crate::table_features::ProtocolRequest;

impl Transaction {
    /// Starts a transaction that makes `table` a shallow clone of `source`, and returns it with the
    /// changes to commit. `replaced` is the newest version of `table`, if the table exists. Rows
    /// get new row ids.
    ///
    /// # Errors
    ///
    /// Fails if `source` is a preview or is `table` itself, if either table has an unsupported
    /// writer feature, if `replaced` is append-only, or if a log cannot be read.
    pub async fn shallow_clone(
        source: &Snapshot,
        table: TableStore,
        replaced: Option<&Snapshot>,
    ) -> Result<(Self, Changes)> {
        source.check_committed()?;
        let transaction = Self::with_definition_of(source, table, replaced).await?;
        transaction.check_removable()?;
        let mut entries = absolute_entries(&source.files(None).await?)?;
        let mut changes = Changes::default();
        if let Some(base) = replaced {
            // One commit cannot both add and remove a file, so a file that the replaced table
            // already shares with the source gets neither action.
            let identity = |file: &FileEntry| {
                (file.path.clone(), file.deletion_vector.as_ref().map(DeletionVector::unique_id))
            };
            let (current, mut missing): (_, HashSet<_>) =
                (base.files(None).await?, entries.iter().map(identity).collect());
            let removals = current.iter().map(|file| file.removal());
            changes
                .actions
                .extend(removals.filter(|removal| !missing.remove(&identity(removal.file()))));
            entries.retain(|file| missing.contains(&identity(file)));
            changes.reads.push(current);
        }
        changes.actions.extend(entries.into_iter().map(FileAction::Add));
        Ok((transaction, changes))
    }

    /// Starts a transaction that makes `table` an empty table with the definition of `source`, and
    /// returns it with the changes to commit. `replaced` is as for [`Self::shallow_clone`].
    ///
    /// # Errors
    ///
    /// Fails as [`Self::shallow_clone`] does, except that `source` may be a preview.
    pub async fn like(
        source: &Snapshot,
        table: TableStore,
        replaced: Option<&Snapshot>,
    ) -> Result<(Self, Changes)> {
        let mut transaction = Self::with_definition_of(source, table, replaced).await?;
        transaction.check_removable()?;
        transaction
            .state
            .edit_columns(|columns| columns.iter_mut().for_each(Field::reset_identity));
        let mut changes = Changes::default();
        if let Some(base) = replaced {
            let current = base.files(None).await?;
            changes.actions.extend(current.iter().map(|file| file.removal()));
            changes.reads.push(current);
        }
        Ok((transaction, changes))
    }

    /// Starts a transaction that creates or replaces `table`, with the definition of `source`.
    pub(super) async fn with_definition_of(
        source: &Snapshot,
        table: TableStore,
        replaced: Option<&Snapshot>,
    ) -> Result<Self> {
        source.protocol().check_writable().map_err(|error| error.in_table(source.table()))?;
        if table.url() == source.table().url() {
            return Err(Error::refused(
                ErrorClass::DeltaUnsupportedCloneReplaceSameTable,
                "a table cannot be a clone of itself. To go back to a version, use RESTORE",
            ));
        }
        let mut state = source.state().copied_to(&table)?;
        let environment = table.environment();
        (state.metadata.id, state.metadata.name) = (environment.new_id().to_string(), None);
        state.metadata.created_time = Some(environment.now());
        state.continue_from(replaced.map(Snapshot::state));
        for key in TRACKING_COLUMNS {
            state.metadata.properties.remove(key);
        }
        state.metadata.properties.name_tracking_columns(environment);
        if let Some(base) = replaced {
            let request = ProtocolRequest::of(&state.protocol);
            state.protocol = Protocol::lowest_for(
                Some(base.protocol()),
                &request,
                &state.schema,
                &state.metadata.properties,
            );
        }
        let mut transaction =
            Self { replaces: replaced.is_some(), ..Self::start(table, state, replaced.cloned()) };
        transaction.clustering =
            Some(source.domain(CLUSTERING).await?.unwrap_or(NOT_CLUSTERED.to_owned()));
        Ok(transaction)
    }
}

/// Returns the log entries by which a clone refers to `files`: with absolute paths, and without row
/// ids.
fn absolute_entries(files: &FileList) -> Result<Vec<FileEntry>> {
    // Spark can modify the rows of a local file only if its logged URL has a single slash
    // (`file:/path`).
    let absolute = |path: &str| {
        let url = files.table().absolute(path);
        url.strip_prefix("file:///").map_or_else(|| url.clone(), |path| format!("file:/{path}"))
    };
    let entries = files.iter().map(|file| {
        let mut entry = file.entry();
        entry.path = absolute(&entry.path);
        (entry.base_row_id, entry.default_row_commit_version) = (None, None);
        if let Some(vector) = &mut entry.deletion_vector
            && let Some(path) = vector.logged_path()?
        {
            (vector.storage_type, vector.path_or_inline_dv) = ("p".to_owned(), absolute(&path));
        }
        Ok(entry)
    });
    entries.collect()
}
