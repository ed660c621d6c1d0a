//! SHALLOW CLONE: a table whose log names the files of another.

use std::collections::HashSet;

use delta_error::ErrorClass;
use delta_storage::TableStore;

use super::{CLUSTERING, Changes, NOT_CLUSTERED, Transaction};
use crate::actions::{DeletionVector, FileAction, FileEntry, Protocol};
use crate::error::{Error, Result};
use crate::file_list::FileList;
use crate::properties::TRACKING_COLUMNS;
use crate::snapshot::Snapshot;
use crate::table_features::ProtocolRequest;

impl Transaction {
    /// Starts to make `table` a copy of `source` that shares its files, and returns the changes to
    /// commit. `replaced` is the newest version of `table`, if that exists. Rows get new ids.
    pub async fn shallow_clone(
        source: &Snapshot,
        table: TableStore,
        replaced: Option<&Snapshot>,
    ) -> Result<(Self, Changes)> {
        source.check_committed()?;
        source.protocol().check_writable().map_err(|error| error.in_table(source.table()))?;
        if table.url() == source.table().url() {
            return Err(Error::refused(
                ErrorClass::DeltaUnsupportedCloneReplaceSameTable,
                "a table cannot be a clone of itself. To go back to a version, use RESTORE",
            ));
        }
        let (mut state, environment) = (source.state().clone(), table.environment());
        (state.metadata.id, state.metadata.name) = (environment.new_id().to_string(), None);
        state.metadata.created_time = Some(environment.now());
        state.continue_from(replaced.map(Snapshot::state));
        TRACKING_COLUMNS.into_iter().for_each(|key| drop(state.metadata.properties.remove(key)));
        state.metadata.properties.name_tracking_columns(environment);
        if let Some(base) = replaced {
            Self::new(base)?.check_removable()?;
            let request = ProtocolRequest::of(source.protocol());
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

        let mut entries = borrowed(&source.files(None).await?)?;
        let mut changes = Changes::default();
        if let Some(base) = replaced {
            // One commit cannot both add and remove a file.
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
}

/// The files as another table has to name them.
fn borrowed(files: &FileList) -> Result<Vec<FileEntry>> {
    // Spark changes a local file only if the log spells it with one slash.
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
