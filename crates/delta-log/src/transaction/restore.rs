//! RESTORE: a new commit that brings back an old version's files and definition.

use std::collections::HashMap;

use delta_storage::tasks;

use super::{CLUSTERING, Changes, NOT_CLUSTERED, Transaction};
use crate::actions::{FileAction, FileEntry, Protocol};
use crate::error::{Error, Result, if_present};
use crate::loads;
use crate::properties::{
    ERASED_BEFORE, IN_COMMIT_TIMESTAMPS, MAX_COLUMN_ID, PROTECTED_BEFORE, TIMESTAMPS_SINCE_TIME,
    TIMESTAMPS_SINCE_VERSION,
};
use crate::snapshot::Snapshot;
use crate::table_features::ProtocolRequest;
use crate::table_state::TableState;
use crate::vacuum_runs::check_not_expiring;

impl TableState {
    /// Adapts a state copied from another version or table so that it can follow `base`. The table
    /// id and the properties that describe the log come from `base`, and the highest column id and
    /// identity high-water marks never move back.
    pub(super) fn continue_from(&mut self, base: Option<&TableState>) {
        for key in [
            IN_COMMIT_TIMESTAMPS,
            TIMESTAMPS_SINCE_VERSION,
            TIMESTAMPS_SINCE_TIME,
            PROTECTED_BEFORE,
            ERASED_BEFORE,
        ] {
            match base.and_then(|base| base.metadata.properties.get(key)) {
                Some(value) => self.metadata.properties.insert(key, value.to_owned()),
                None if base.is_none() && key == IN_COMMIT_TIMESTAMPS => {}
                None => drop(self.metadata.properties.remove(key)),
            }
        }
        let Some(base) = base else { return };
        let last_id =
            |state: &TableState| state.metadata.properties.get(MAX_COLUMN_ID)?.parse::<i64>().ok();
        if let Some(id) = last_id(base).max(last_id(self)) {
            self.metadata.properties.insert(MAX_COLUMN_ID, id.to_string());
        }
        self.metadata.id.clone_from(&base.metadata.id);
        self.edit_columns(|columns| {
            columns.iter_mut().for_each(|column| column.keep_mark_of(base.schema.fields()))
        });
    }
}

impl Transaction {
    /// Starts a transaction that restores the table to the version `old`, and returns it with the
    /// changes to commit. The protocol is never lowered.
    ///
    /// # Errors
    ///
    /// Fails if `old` has been erased, if one of its files is missing or may be deleted by a
    /// running VACUUM, if either snapshot is a preview, or if the table does not allow the change.
    pub async fn restore(base: &Snapshot, old: &Snapshot) -> Result<(Self, Changes)> {
        base.check_committed()?;
        old.check_committed()?;
        if old.version() < base.metadata().properties.erased_before() {
            return Err(Error::invalid_input(format!(
                "version {} has been erased. Choose a newer one",
                old.version()
            ))
            .in_table(base.table()));
        }
        let mut transaction = Self { restores: true, ..Self::new(base)? };
        let state = &mut transaction.state;
        (state.metadata, state.schema) = (old.metadata().clone(), old.schema().clone());

        state.continue_from(Some(base.state()));
        old.protocol().check_writable()?;
        state.protocol = Protocol::lowest_for(
            Some(base.protocol()),
            &ProtocolRequest::of(old.protocol()),
            &state.schema,
            &state.metadata.properties,
        );
        state.check_writable()?;
        transaction.clustering =
            Some(old.domain(CLUSTERING).await?.unwrap_or(NOT_CLUSTERED.to_owned()));

        transaction.loads = loads::rewind(base, Some(old)).await?;

        let current = base.files(None).await?;
        let wanted = old.files(None).await?;
        let [has, wants] = [&current, &wanted].map(|files| {
            let ids =
                files.iter().map(|file| (file.batch.identity(file.row), file.tracking_defaults()));
            ids.collect::<HashMap<_, _>>()
        });
        let mut actions: Vec<_> = current
            .iter()
            .filter(|file| !wants.contains_key(&file.batch.identity(file.row)))
            .map(|file| file.removal())
            .collect();
        let mut needed = Vec::new();
        for file in wanted.iter() {
            if let Some(present) = has.get(&file.batch.identity(file.row)) {
                // A live file can have other row ids than in `old`, if an earlier RESTORE went back
                // to before row tracking. Re-add such a file with the ids that it has in `old`.
                if file.tracking_defaults().is_some_and(|ids| Some(ids) != *present) {
                    actions.push(FileAction::Add(FileEntry { data_change: false, ..file.entry() }));
                }
                continue;
            }
            needed.push(file.location()?);
            needed.extend(
                file.deletion_vector()
                    .map(|vector| vector.location(base.table()))
                    .transpose()?
                    .flatten(),
            );
            actions.push(FileAction::Add(file.entry()));
        }
        if actions.iter().any(|action| matches!(action, FileAction::Remove(_))) {
            transaction.check_removable()?;
        }
        if !needed.is_empty() {
            check_not_expiring(base, old).await?;
        }
        let checks = needed.into_iter().map(|file| async move {
            Ok::<_, Error>(if_present(file.status().await)?.is_none().then_some(file))
        });
        let missing: Vec<_> = tasks::in_parallel(checks.collect(), base.table().concurrency())
            .await?
            .into_iter()
            .flatten()
            .collect();
        if let Some(first) = missing.first() {
            return Err(
                Error::unrestorable(old.version(), missing.len(), first).in_table(base.table())
            );
        }
        drop((has, wants));
        Ok((transaction, Changes { actions, reads: vec![current] }))
    }
}
