//! What a catalog requires of a table's definition, and which maintenance it allows.

use std::collections::BTreeSet;

use delta_error::ErrorClass;
use delta_storage::TableStore;

use super::managed_log::managed_log_of;
use crate::actions::Protocol;
use crate::error::{Error, Result};
use crate::properties::IN_COMMIT_TIMESTAMPS;
use crate::table_features::{CATALOG_MANAGED, ProtocolRequest};
use crate::table_state::TableState;

/// The properties by which catalogs identify a table.
const CATALOG_PROPERTIES: [&str; 2] = ["io.unitycatalog.tableId", "ucTableId"];

/// What a catalog requires of one table, and the maintenance that it allows.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CatalogRules {
    /// The table features that a new table must have.
    pub features: Vec<String>,
    /// The properties that the table must have. They are set when it is created or replaced.
    pub required: Vec<(String, String)>,
    /// The properties that a new table gets, unless its definition sets them.
    pub suggested: Vec<(String, String)>,
    /// The maintenance that clients may do, besides writing checkpoints and checksums.
    pub allowed: Vec<Maintenance>,
}

/// Work on a catalog-managed table that needs its catalog's permission.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Maintenance {
    /// Rewriting data files or their statistics, as OPTIMIZE, REORG and auto compaction do.
    Rewrite,
    /// Deleting old data files.
    Vacuum,
    /// Deleting old log files.
    LogCleanup,
    /// Giving up the rows of missing files.
    Repair,
    /// Lowering the protocol.
    DropFeature,
}

impl Maintenance {
    /// Returns whether a client may do this work on `table`, as it always may without a catalog.
    pub fn is_allowed(self, table: &TableStore) -> bool {
        rules_of(table).is_none_or(|rules| rules.allowed.contains(&self))
    }

    /// Checks that a client may do this work on `table`.
    ///
    /// # Errors
    ///
    /// Fails if a catalog manages the table and does not allow the work.
    pub fn check(self, table: &TableStore) -> Result<()> {
        if self.is_allowed(table) {
            return Ok(());
        }
        let work = match self {
            Self::Rewrite => "OPTIMIZE, REORG or COMPUTE DELTA STATISTICS",
            Self::Vacuum => "VACUUM",
            Self::LogCleanup => "log clean-up",
            Self::Repair => "FSCK REPAIR TABLE",
            Self::DropFeature => "DROP FEATURE",
        };
        Err(blocked(format!(
            "its catalog does not let clients run {work}. Leave that to the catalog"
        ))
        .in_table(table))
    }
}

fn blocked(message: impl Into<String>) -> Error {
    Error::refused(ErrorClass::DeltaUnsupportedCatalogManagedTableOperation, message)
}

pub(crate) fn rules_of(table: &TableStore) -> Option<&CatalogRules> {
    managed_log_of(table).map(|log| log.catalog.rules())
}

/// Fails if a catalog-managed table was opened without its catalog. Its folder may lack the newest
/// commits, and a commit there would bypass the catalog.
pub(crate) fn check_not_by_path(protocol: &Protocol, table: &TableStore) -> Result<()> {
    if managed_log_of(table).is_some() || !protocol.supports(CATALOG_MANAGED) {
        return Ok(());
    }
    Err(Error::refused(
        ErrorClass::DeltaPathBasedAccessToCatalogManagedTableBlocked,
        "it has the feature `catalogManaged`, so only its catalog knows its newest version. Use \
         the table's name in that catalog, after ATTACH '<url>' AS c (TYPE unity, CATALOG '<name>')",
    ))
}

impl TableState {
    /// Returns this state without what ties a table to its catalog: the feature `catalogManaged`,
    /// and the properties by which the catalog identifies the table. A copy of a table starts from
    /// this.
    #[must_use]
    pub fn without_catalog(&self) -> Self {
        let mut state = self.clone();
        for key in CATALOG_PROPERTIES {
            state.metadata.properties.remove(key);
        }
        let mut features: BTreeSet<_> = self.protocol.features().into_iter().collect();
        if features.remove(CATALOG_MANAGED) {
            state.protocol = Protocol::of_features(&features);
        }
        state
    }

    /// Returns this state for a copy of the table at `table`: without the source's ties to its
    /// catalog, and with what the catalog of `table` requires.
    pub(crate) fn copied_to(&self, table: &TableStore) -> Result<Self> {
        let mut state = self.without_catalog();
        let Some(rules) = rules_of(table) else { return Ok(state) };
        let mut request = ProtocolRequest::default();
        rules.features.iter().try_for_each(|name| request.add_feature(name))?;
        for (key, value) in &rules.required {
            state.metadata.properties.set(key, value)?;
        }
        let Self { protocol, metadata, schema } = &state;
        state.protocol =
            Protocol::lowest_for(Some(protocol), &request, schema, &metadata.properties);
        Ok(state)
    }

    /// Checks that a commit to `table` may leave this state, as far as its catalog is concerned.
    pub(crate) fn check_managed(&self, table: &TableStore) -> Result<()> {
        let properties = &self.metadata.properties;
        let error = match managed_log_of(table) {
            None if self.protocol.supports(CATALOG_MANAGED) => Error::refused(
                ErrorClass::DeltaUnsupportedCatalogManagedTableCreation,
                "the feature `catalogManaged` cannot be turned on by a property. A table has it \
                 if it is created in Unity Catalog without a LOCATION",
            ),
            Some(_) if !properties.is_on(IN_COMMIT_TIMESTAMPS) => Error::refused(
                ErrorClass::DeltaCannotModifyTableProperty,
                format!("a catalog-managed table needs `{IN_COMMIT_TIMESTAMPS}` to be true"),
            )
            .about(IN_COMMIT_TIMESTAMPS),
            // The catalog would have to be given the Iceberg metadata together with each commit.
            Some(_) if properties.names_iceberg_format() => blocked(
                "writing to a catalog-managed table with UniForm is not supported. Use an engine \
                 that does, or a table without UniForm",
            ),
            _ => return Ok(()),
        };
        Err(error.in_table(table))
    }

    /// Like [`Self::check_managed`], for a definition that a user has given or changed.
    pub(crate) fn check_catalog_rules(&self, table: &TableStore) -> Result<()> {
        self.check_managed(table)?;
        let mut required = rules_of(table).into_iter().flat_map(|rules| &rules.required);
        let Some((key, value)) =
            required.find(|(key, value)| !self.metadata.properties.is(key, value))
        else {
            return Ok(());
        };
        Err(Error::refused(
            ErrorClass::DeltaCannotModifyTableProperty,
            format!("the table's catalog needs `{key}` to be `{value}`. Leave that property out"),
        )
        .about(key))
    }
}
