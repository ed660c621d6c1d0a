//! Builds a table's protocol and metadata from a new definition or a list of changes.

mod change;
mod draft;
mod iceberg;

pub(crate) use change::alter;
pub use change::{ColumnPosition, TableChange};
use delta_storage::TableStore;

use crate::actions::{Format, Metadata};
use crate::catalog_managed::rules_of;
use crate::error::Result;
use crate::properties::{
    CONSTRAINT_PREFIX, ERASED_BEFORE, IN_COMMIT_TIMESTAMPS, MAX_COLUMN_ID, PROTECTED_BEFORE,
    Properties, TIMESTAMPS_SINCE_TIME, TIMESTAMPS_SINCE_VERSION, without_prefix,
};
use crate::schema::{ColumnMapping, Field};
use crate::table_state::TableState;
use draft::Draft;

/// The declaration of a new table.
#[derive(Debug, Clone)]
pub struct TableDefinition {
    columns: Vec<Field>,
    partition_columns: Vec<String>,
    pub(crate) clustering_keys: Vec<Vec<String>>,
    properties: Vec<(String, String)>,
    comment: Option<String>,
    pub(crate) has_files: bool,
}

impl TableDefinition {
    /// A table with these columns.
    pub fn new(columns: Vec<Field>) -> Self {
        Self {
            columns,
            partition_columns: Vec::new(),
            clustering_keys: Vec::new(),
            properties: Vec::new(),
            comment: None,
            has_files: false,
        }
    }

    /// Partitions the table by these columns.
    #[must_use]
    pub fn partitioned_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.partition_columns = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the clustering keys, by which OPTIMIZE arranges rows. Each key is a path of field
    /// names.
    #[must_use]
    pub fn clustered_by(mut self, columns: Vec<Vec<String>>) -> Self {
        self.clustering_keys = columns;
        self
    }

    /// Sets a table property. `delta.constraints.<name>` is a CHECK constraint.
    #[must_use]
    pub fn with_property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.push((key.into(), value.into()));
        self
    }

    /// Validates a table property without setting it.
    ///
    /// # Errors
    ///
    /// Fails if a `delta.*` property is unknown or cannot have this value.
    pub fn check_property(key: &str, value: &str) -> Result<()> {
        Properties::default().set(key, value)
    }

    /// Sets the table's comment.
    #[must_use]
    pub fn with_comment(mut self, comment: impl Into<String>) -> Self {
        self.comment = Some(comment.into());
        self
    }

    /// Declares that the table is created from existing data files. Its folder then need not be
    /// empty, and column mapping uses the column names as physical names.
    #[must_use]
    pub fn of_existing_files(mut self) -> Self {
        self.has_files = true;
        self
    }

    /// Validates the definition and builds the table's state. If the definition replaces a table,
    /// the result keeps the table id of `replaced` and never lowers its protocol.
    pub(crate) fn into_state(
        self,
        replaced: Option<&TableState>,
        table: &TableStore,
    ) -> Result<TableState> {
        let environment = table.environment();
        let metadata = Metadata {
            id: replaced
                .map_or_else(|| environment.new_id().to_string(), |old| old.metadata.id.clone()),
            name: None,
            description: self.comment,
            format: Format::default(),
            schema_string: String::new(),
            partition_columns: self.partition_columns,
            properties: Properties::default(),
            created_time: Some(environment.now()),
        };
        self.columns
            .iter()
            .try_for_each(|column| draft::check_no_nested_not_null(column, false))?;
        let mut draft = Draft::new(metadata, self.columns);
        // A replaced table keeps its history, so keep the properties that describe commit
        // timestamps, protected checkpoints, erased versions and used column ids.
        let lasting = [
            IN_COMMIT_TIMESTAMPS,
            TIMESTAMPS_SINCE_VERSION,
            TIMESTAMPS_SINCE_TIME,
            MAX_COLUMN_ID,
            PROTECTED_BEFORE,
            ERASED_BEFORE,
        ];
        for key in lasting {
            if let Some(value) = replaced.and_then(|old| old.metadata.properties.get(key)) {
                draft.metadata.properties.insert(key, value.to_owned());
            }
        }
        if let Some(rules) = rules_of(table) {
            let suggested = rules.suggested.iter().filter(|_| !self.has_files);
            for (key, value) in suggested.chain(&rules.required) {
                draft.set_property(key, value)?;
            }
            for name in &rules.features {
                draft.set_property(&format!("delta.feature.{name}"), "supported")?;
            }
        }
        for (key, value) in &self.properties {
            match without_prefix(key, CONSTRAINT_PREFIX) {
                Some(name) => draft.add_constraint(name, value)?,
                None => draft.set_property(key, value)?,
            }
        }
        draft.imply_properties(&Properties::default())?;
        if self.has_files && draft.metadata.properties.column_mapping()? != ColumnMapping::None {
            draft.map_columns(&|field| field.name().to_owned());
        }
        let state = draft.finish(replaced.map(|old| &old.protocol), environment)?;
        state.check_catalog_rules(table)?;
        replaced.map_or(Ok(()), |old| iceberg::check_same_partitions(old, &state)).map(|()| state)
    }
}
