//! The commit: tries one version after another, until it wins one or finds a conflict.

use std::borrow::Cow;
use std::collections::HashSet;

use delta_storage::{Committing, FileLocation};
use serde_json::json;

use super::conflicts::Slot;
use super::reconcile::Reconciler;
use super::{
    Changes, Committed, FileTotals, Operation, Pending, Transaction, new_files, row_tracking,
};
use crate::actions::{AppVersion, FileAction};
use crate::error::{Conflict, Error, ErrorKind, Result};
use crate::hooks;
use crate::maintenance::NewCommit;
use crate::ownership::check_vacant;
use crate::properties::{TIMESTAMPS_SINCE_TIME, TIMESTAMPS_SINCE_VERSION};
use crate::snapshot::Snapshot;
use crate::table_state::TableState;

/// The maximum number of commit attempts. An attempt is lost when another writer commits first, so
/// only a starved writer reaches this limit.
const MAX_ATTEMPTS: u32 = 1_000;

/// How often the pause between attempts doubles. A writer that paused much longer than a commit
/// takes would be overtaken by the others again and again.
const MAX_DOUBLINGS: u32 = 5;

impl Transaction {
    /// Commits the changes, retrying after concurrent commits that do not conflict. Returns `None`
    /// if there is nothing to commit. A transaction can commit only once.
    ///
    /// After a failure the new files are deleted, unless the error's kind is
    /// [`ErrorKind::CommitUnknown`].
    ///
    /// # Errors
    ///
    /// Fails on a conflict, a storage error or cancellation, if the table's rules forbid the
    /// changes, or if the transaction has ended or is based on a preview.
    #[tracing::instrument(
        skip_all,
        fields(
            read_version = self.base.as_ref().map(Snapshot::version),
            actions = changes.actions.len(),
            attempts,
            version,
        )
    )]
    pub async fn commit(
        &self,
        operation: &Operation,
        changes: &Changes,
    ) -> Result<Option<Committed>> {
        if self.base.as_ref().is_some_and(Snapshot::is_preview) {
            let refusal = "a write on a preview cannot commit by itself. Combine it with the staged write, with `then`";
            return Err(Error::invalid_input(refusal).in_table(&self.table));
        }
        let committing = self.table.progress().begin_commit()?;
        // From here on, a cancellation must not delete the new files, since the commit may have
        // succeeded.
        let mut files = self.files.take()?;
        if self.is_combined {
            let superseded;
            (files, superseded) = self.split_superseded(files, &changes.actions);
            new_files::discard(superseded).await;
        }
        let outcome = async {
            if self.base.is_none() && !self.converts {
                check_vacant(&self.table).await?;
            }
            self.table.sync_folders_of(&files).await?;
            let mut changes =
                self.check_for_iceberg(changes).await?.map_or(Cow::Borrowed(changes), Cow::Owned);
            if let Some(base) = self.base.as_ref().filter(|_| self.starts_row_tracking()) {
                changes = Cow::Owned(row_tracking::with_backfill(base, &changes).await?);
            }
            self.try_versions(operation, &changes, &mut files, &committing).await
        };
        let outcome = outcome.await.map_err(|error| error.in_table(&self.table));
        match &outcome {
            Ok(Some(_)) => {}
            Err(error) if error.kind() == ErrorKind::CommitUnknown => {}
            _ => new_files::discard(files).await,
        }
        outcome
    }

    /// Aborts the transaction and deletes its new files.
    pub async fn roll_back(&self) {
        new_files::discard(self.files.take().unwrap_or_default()).await;
    }

    async fn try_versions(
        &self,
        operation: &Operation,
        changes: &Changes,
        own: &mut Vec<FileLocation>,
        committing: &Committing,
    ) -> Result<Option<Committed>> {
        let domains = self.changed_domains().await?;
        let loads = self.changed_loads().await?;
        let has_changes = !changes.actions.is_empty()
            || !loads.is_empty()
            || !domains.is_empty()
            || self.is_marker
            || self.app.is_some()
            || self.changes_metadata()
            || self.changes_protocol();
        if !has_changes || self.is_repeat().await? {
            return Ok(None);
        }
        if changes
            .actions
            .iter()
            .any(|action| matches!(action, FileAction::Remove(file) if file.data_change))
        {
            self.check_removable()?;
        }
        let environment = self.table.environment();
        let pending = Pending {
            transaction: self,
            operation,
            changes,
            domains,
            loads,
            id: environment.new_id().to_string(),
            unique_file: None,
        };
        let mut reconciler = Reconciler::new(self, changes);
        let mut seen = self.base.clone();
        for attempt in 0..MAX_ATTEMPTS {
            tracing::Span::current().record("attempts", attempt + 1);
            let slot = pending.catch_up(seen.as_ref(), &mut reconciler).await?;
            let rebased = match &mut reconciler.rebase {
                Some(rebase) => Some(rebase.actions(own).await?),
                None => None,
            };
            let actions = rebased.as_deref().unwrap_or(&changes.actions);
            let (reconciled, totals) =
                (reconciler.reconciled, rebased.as_deref().map(FileTotals::of));
            let noted = (reconciled > 0).then(|| operation.reconciled(reconciled, totals.as_ref()));
            let pending = Pending {
                operation: noted.as_ref().unwrap_or(operation),
                unique_file: self.unique_file(actions, own),
                ..pending.clone()
            };
            let (head, state, time) = pending.head(&slot);
            let text = head + &self.file_lines(actions, &slot, &state).await?;
            committing.check()?;
            if pending.publish(&slot, text.into()).await? {
                committing.landed(slot.version);
                tracing::Span::current().record("version", slot.version);
                if rebased.is_some() {
                    new_files::discard(self.split_superseded(std::mem::take(own), actions).1).await;
                }
                let commit = NewCommit {
                    table: &self.table,
                    version: slot.version,
                    previous: slot.previous.as_ref(),
                    state: &state,
                    id: &pending.id,
                    time,
                    actions: Some(actions).filter(|_| {
                        !self.starts_row_tracking()
                            && !self.restores
                            && (!self.is_marker || changes.actions.is_empty())
                    }),
                    is_mark: self.is_marker
                        && changes.actions.is_empty()
                        && !self.changes_metadata(),
                };
                let maintenance_error = hooks::run(&commit).await.err();
                let version = slot.version;
                return Ok(Some(Committed { version, maintenance_error, reconciled, totals }));
            }
            seen = slot.previous;
            // An attempt after a pause has many commits to catch up with, and is likely to lose. The
            // next has few, so it follows at once. A rewrite never pauses, since it depends on
            // whole files and so has work to do for nearly every winner.
            if attempt % 2 == 1 && self.groups.is_empty() {
                environment.back_off((attempt / 2).min(MAX_DOUBLINGS)).await;
            }
        }
        let latest = seen.map_or(0, |seen| seen.version() + 1);
        Err(Error::lost(
            Conflict::ConcurrentWrite,
            latest,
            "is the last of a thousand that got in first",
        ))
    }

    /// Returns the path of an added file that is among the transaction's `own` files.
    fn unique_file<'a>(&self, actions: &'a [FileAction], own: &[FileLocation]) -> Option<&'a str> {
        let own: HashSet<_> = own.iter().map(FileLocation::path).collect();
        let added = actions.iter().filter(|action| matches!(action, FileAction::Add(_)));
        added
            .map(|action| action.file().path())
            .find(|path| self.table.locate(path).is_ok_and(|file| own.contains(file.path())))
    }

    /// Returns the JSON lines of the file actions for a commit at `slot`, with their row ids.
    async fn file_lines(
        &self,
        actions: &[FileAction],
        slot: &Slot,
        state: &TableState,
    ) -> Result<String> {
        let mut actions = Cow::Borrowed(actions);
        let mut text = String::new();
        if state.assigns_row_ids() {
            let mark =
                row_tracking::assign(&self.table, slot.previous.as_ref(), actions.to_mut()).await?;
            text.extend(mark.map(|domain| format!("{}\n", json!({"domainMetadata": domain}))));
        }
        text.extend(actions.iter().map(|action| format!("{}\n", json!(action))));
        Ok(text)
    }
}

impl Pending<'_> {
    /// Returns the JSON lines of the non-file actions for a commit at `slot`, the resulting table
    /// state, and the in-commit timestamp.
    fn head(&self, slot: &Slot) -> (String, TableState, Option<i64>) {
        let Self { transaction, domains, .. } = self;
        let mut state = transaction.state.clone();
        let now = transaction.table.environment().now();
        if let Some(previous) = slot.previous.as_ref().filter(|_| !transaction.changes_protocol()) {
            state.protocol = previous.protocol().clone();
        }
        // Take the latest metadata, since a concurrent commit may have advanced the high-water mark
        // of an identity column without causing a conflict.
        if let Some(previous) = slot.previous.as_ref().filter(|_| !transaction.changes_metadata()) {
            (state.metadata, state.schema) =
                (previous.metadata().clone(), previous.schema().clone());
        }
        let has_times =
            |state: &TableState| state.metadata.properties.in_commit_timestamps_since().is_some();
        let time = has_times(&state)
            .then(|| slot.previous_time.map_or(now, |time| now.max(time.saturating_add(1))));
        if let Some(time) =
            time.filter(|_| transaction.base.as_ref().is_some_and(|base| !has_times(base.state())))
        {
            state.metadata.properties.insert(TIMESTAMPS_SINCE_VERSION, slot.version.to_string());
            state.metadata.properties.insert(TIMESTAMPS_SINCE_TIME, time.to_string());
        }
        let mut actions = vec![json!({"commitInfo": self.commit_info(now, time)})];
        actions.extend(transaction.changes_protocol().then(|| json!({"protocol": state.protocol})));
        actions.extend(transaction.changes_metadata().then(|| json!({"metaData": state.metadata})));
        actions.extend(transaction.app.clone().map(|(app_id, version)| {
            json!({"txn": AppVersion { app_id, version, last_updated: Some(now) }})
        }));
        actions.extend(self.loads.iter().map(|load| json!({"txn": load})));
        actions.extend(domains.iter().map(|domain| json!({"domainMetadata": domain})));
        (actions.iter().map(|action| format!("{action}\n")).collect(), state, time)
    }
}
