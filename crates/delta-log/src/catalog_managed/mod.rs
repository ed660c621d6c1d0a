//! The table feature `catalogManaged`, under which a catalog decides which commits a table has.
//!
//! ```text
//! stage ───────────────────────────▶ ratify ──────▶ publish ──────────▶ report
//! _staged_commits/N.UUID.json        the catalog    _delta_log/N.json   the catalog forgets N
//! ```
//!
//! This module has the protocol's side of those steps. A [`ManagingCatalog`] has the catalog's.

mod managed_log;
mod rules;

use std::fmt;

use async_trait::async_trait;
use delta_storage::TableStore;

use crate::actions::{Metadata, Protocol};
use crate::error::Result;
use crate::table_state::TableState;

pub(crate) use managed_log::{ManagedLog, STAGED_COMMITS, managed_log_of, publish};
pub use rules::{CatalogRules, Maintenance};
pub(crate) use rules::{check_not_by_path, rules_of};

/// The catalog of one catalog-managed table. See [`crate::CommitPath::managed_by`].
#[async_trait]
pub trait ManagingCatalog: fmt::Debug + Send + Sync {
    /// Returns what the catalog requires of the table, and the maintenance that it allows.
    fn rules(&self) -> &CatalogRules;

    /// Returns the table's ratified commits, or `None` if the table has not been created yet.
    ///
    /// # Errors
    ///
    /// Fails if the catalog cannot be asked, or no longer has the table.
    async fn ratified(&self, table: &TableStore) -> Result<Option<Ratified>>;

    /// Asks the catalog to ratify a commit. Version 0 creates the table. The same proposal may be
    /// made again after an unknown outcome.
    ///
    /// # Errors
    ///
    /// Must fail only if the commit has certainly not been ratified.
    async fn propose(&self, table: &TableStore, proposal: &Proposal<'_>) -> Result<Verdict>;

    /// Tells the catalog that all commits up to `version` are in `_delta_log`.
    ///
    /// # Errors
    ///
    /// Fails if the catalog cannot be told. It then keeps naming the staged commits.
    async fn report_published(&self, table: &TableStore, version: u64) -> Result<()>;
}

/// What a catalog has ratified.
#[derive(Debug, Clone, Default)]
pub struct Ratified {
    /// The table's newest version.
    pub latest: u64,
    /// The commits that may not be published yet, in any order. They end at `latest`.
    pub unpublished: Vec<StagedCommit>,
}

/// A commit file in `_delta_log/_staged_commits`.
#[derive(Debug, Clone)]
pub struct StagedCommit {
    /// The version that the commit creates.
    pub version: u64,
    /// The file's name, without a folder.
    pub file_name: String,
}

/// A commit that has been written to storage, for a catalog to ratify.
#[derive(Debug)]
#[non_exhaustive]
pub struct Proposal<'a> {
    /// The commit. That of version 0 is not staged, and lies directly in `_delta_log`.
    pub commit: StagedCommit,
    /// The size of the commit's file in bytes.
    pub size: u64,
    /// When the file was written, in milliseconds since 1970.
    pub written_at: i64,
    /// The commit's in-commit timestamp.
    pub timestamp: i64,
    /// The table before the commit, unless the commit creates it.
    pub previous: Option<&'a TableState>,
    /// The protocol, if the commit sets it.
    pub protocol: Option<Protocol>,
    /// The metadata, if the commit sets it.
    pub metadata: Option<Metadata>,
    /// The metadata domains that the commit changes, each with its configuration unless removed.
    pub domains: Vec<(String, Option<String>)>,
}

/// A catalog's answer to a [`Proposal`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// The commit is ratified, and this is the table's state afterwards.
    Ratified(Ratified),
    /// The version already has a commit.
    Taken,
    /// The catalog takes no commit until earlier ones are published.
    TooManyUnpublished,
    /// The commit may or may not be ratified, as after a timeout.
    Unknown(Box<dyn std::error::Error + Send + Sync>),
}
