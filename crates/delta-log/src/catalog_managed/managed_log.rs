//! Reads, stages and publishes the commits of a catalog-managed table.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use delta_error::ErrorClass;
use delta_storage::{FileLocation, TableStore};
use serde::Deserialize;

use super::{ManagingCatalog, Proposal, Ratified, StagedCommit, Verdict};
use crate::actions::{DomainMetadata, Metadata, Protocol};
use crate::commit_files::parse_lines;
use crate::committer::Outcome;
use crate::error::{Cause, Error, Result};
use crate::log_file::commit_name;
use crate::log_folder::{LOG_FOLDER, log_file};
use crate::log_source::{LogSource, LogTail};
use crate::table_state::TableState;

pub(crate) const STAGED_COMMITS: &str = "_staged_commits";

/// How often a commit publishes the commits of other writers in order to make room for itself.
const MAX_BACKLOGS: u32 = 5;

/// The log of a catalog-managed table.
#[derive(Debug)]
pub(crate) struct ManagedLog {
    pub catalog: Arc<dyn ManagingCatalog>,
    /// The catalog's last answer. It cannot tell the newest version, but a version that it covers
    /// never changes, so such a version's commit is found without a request.
    known: Mutex<Option<Ratified>>,
}

pub(crate) fn managed_log_of(table: &TableStore) -> Option<&ManagedLog> {
    table.extension::<Arc<ManagedLog>>().map(Arc::as_ref)
}

/// Publishes the unpublished commits that a table's catalog last named, if it has a catalog.
pub(crate) async fn publish(table: &TableStore) -> Result<()> {
    match managed_log_of(table) {
        Some(log) => log.publish(table).await.map_err(|error| error.in_table(table)),
        None => Ok(()),
    }
}

impl StagedCommit {
    /// Returns the file's path below `_delta_log`.
    fn path(&self) -> String {
        format!("{STAGED_COMMITS}/{}", self.file_name)
    }
}

impl Ratified {
    /// Sorts the commits, and checks that they are plain file names and end at the newest version
    /// without a gap.
    fn checked(mut self) -> Result<Self> {
        self.unpublished.sort_by_key(|commit| commit.version);
        let is_valid = self.unpublished.iter().rev().zip(0..).all(|(commit, age)| {
            self.latest.checked_sub(age) == Some(commit.version)
                && !commit.file_name.contains(['/', '\\'])
        });
        if is_valid {
            return Ok(self);
        }
        Err(Error::invalid_log(format!(
            "the commits that the catalog names do not lead up to version {}",
            self.latest
        )))
    }

    fn path_of(&self, version: u64) -> Option<String> {
        let staged = self.unpublished.iter().find(|commit| commit.version == version);
        (version <= self.latest)
            .then(|| staged.map_or_else(|| commit_name(version), StagedCommit::path))
    }
}

impl ManagedLog {
    pub(crate) fn new(catalog: Arc<dyn ManagingCatalog>) -> Self {
        Self { catalog, known: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, Option<Ratified>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn ask(&self, table: &TableStore) -> Result<Option<Ratified>> {
        let ratified = self.catalog.ratified(table).await?.map(Ratified::checked).transpose()?;
        self.known().clone_from(&ratified);
        Ok(ratified)
    }

    /// Stages `actions` and proposes them as `version`. The staged file is named after the
    /// transaction's `id`, so a repeated attempt proposes the same file.
    pub(crate) async fn commit(
        &self,
        table: &TableStore,
        version: u64,
        id: &str,
        previous: Option<&TableState>,
        actions: Bytes,
    ) -> Result<Outcome> {
        let (file_name, path) = if version == 0 {
            (commit_name(0), commit_name(0))
        } else {
            let file_name = format!("{version:020}.{id}.json");
            (file_name.clone(), format!("{STAGED_COMMITS}/{file_name}"))
        };
        let file = log_file(table, &path)?;
        let is_first_attempt = file.create_new(actions.clone()).await?;
        let commit = StagedCommit { version, file_name };
        let proposal = describe(commit, &file, &actions, previous, table.environment().now())?;
        let outcome = self.propose(table, &proposal).await;
        if outcome.is_err() && is_first_attempt {
            // The catalog has refused the file, so no reader will ever ask for it.
            let _ = file.delete().await;
        }
        outcome
    }

    async fn propose(&self, table: &TableStore, proposal: &Proposal<'_>) -> Result<Outcome> {
        for _ in 0..MAX_BACKLOGS {
            let (known, outcome) = match self.catalog.propose(table, proposal).await? {
                Verdict::Ratified(ratified) => (ratified.checked().ok(), Outcome::Won),
                Verdict::Taken => (None, Outcome::Lost),
                Verdict::Unknown(source) => (None, Outcome::Unknown(source)),
                Verdict::TooManyUnpublished => {
                    self.ask(table).await?;
                    self.publish(table).await?;
                    continue;
                }
            };
            *self.known() = known;
            return Ok(outcome);
        }
        Err(Error::refused(
            ErrorClass::CatalogRequestFailed,
            "the catalog keeps refusing the commit, because too many commits are unpublished. \
             Nothing was written; run the statement again",
        ))
    }

    /// Copies the known unpublished commits into `_delta_log` in order, whoever wrote them. Only
    /// then is the catalog told, since it may forget them at once.
    async fn publish(&self, table: &TableStore) -> Result<()> {
        let known = self.known().clone();
        let Some(Ratified { latest, unpublished }) = known else { return Ok(()) };
        if unpublished.is_empty() {
            return Ok(());
        }
        for commit in &unpublished {
            let content = log_file(table, &commit.path())?.read().await?;
            let file = log_file(table, &commit_name(commit.version))?;
            if !file.create_new(content.clone()).await? {
                // Usually another writer has published the same bytes. Any other file is no part of
                // the table, and would take the ratified commit's place after the report.
                let ratified = content.clone();
                file.replace(content, move |present| present == ratified).await?;
                table.sync_folders_of(&[file]).await?;
            }
        }
        self.catalog.report_published(table, latest).await?;
        if let Some(known) = self.known().as_mut() {
            known.unpublished.retain(|commit| commit.version > latest);
        }
        Ok(())
    }
}

#[async_trait]
impl LogSource for ManagedLog {
    /// Asks the catalog before listing, so that no commit is missed while it is being published.
    async fn commits_after(&self, table: &TableStore, version: Option<u64>) -> Result<LogTail> {
        let Some(Ratified { latest, unpublished }) = self.ask(table).await? else {
            return Ok(LogTail::of(version, Vec::new()));
        };
        let first = LogTail::first_name(version);
        let listed = table.list_until(LOG_FOLDER, first, Some(STAGED_COMMITS)).await?;
        let mut tail = LogTail::of(version, listed);
        tail.files.retain(|file| file.end() <= latest);
        for commit in &unpublished {
            tail = tail.with_commit(commit.version, commit.path());
        }
        // Without this check, an older version would pass for the newest.
        if version < Some(latest) && tail.files.iter().all(|file| !file.is_commit_of(latest)) {
            return Err(Cause::LogGap { missing: latest }.into());
        }
        Ok(tail)
    }

    async fn find_commit(&self, table: &TableStore, version: u64) -> Result<Option<FileLocation>> {
        let mut path = self.known().as_ref().and_then(|known| known.path_of(version));
        if path.is_none() {
            path = self.ask(table).await?.and_then(|ratified| ratified.path_of(version));
        }
        path.map(|path| log_file(table, &path)).transpose()
    }
}

/// The actions of a commit that a catalog keeps a copy of.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    commit_info: Option<Info>,
    protocol: Option<Protocol>,
    meta_data: Option<Metadata>,
    domain_metadata: Option<DomainMetadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    in_commit_timestamp: i64,
}

fn describe<'a>(
    commit: StagedCommit,
    file: &FileLocation,
    actions: &[u8],
    previous: Option<&'a TableState>,
    now: i64,
) -> Result<Proposal<'a>> {
    let mut proposal = Proposal {
        commit,
        size: actions.len() as u64,
        written_at: now,
        timestamp: now,
        previous,
        protocol: None,
        metadata: None,
        domains: Vec::new(),
    };
    for line in parse_lines(file, actions)? {
        let Line { commit_info, protocol, meta_data, domain_metadata } = line?;
        if let Some(info) = commit_info {
            proposal.timestamp = info.in_commit_timestamp;
        }
        proposal.protocol = protocol.or(proposal.protocol);
        proposal.metadata = meta_data.or(proposal.metadata);
        proposal.domains.extend(
            domain_metadata
                .map(|action| (action.domain, (!action.removed).then_some(action.configuration))),
        );
    }
    Ok(proposal)
}
