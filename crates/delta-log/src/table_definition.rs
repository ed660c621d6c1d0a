//! From what a user declares to the protocol and metadata of a new table.

use crate::actions::{Format, Metadata, Protocol};
use crate::error::{Error, Result};
use crate::properties::{MAX_COLUMN_ID, Properties, STATS_COLUMNS};
use crate::schema::{ColumnMapping, DataType, Field, Schema};
use crate::transaction::TableState;

/// Deeper schemas exceed the nesting limit of JSON parsers, ours included.
const DEEPEST_TYPE: usize = 32;

/// Spark refuses these in a column's name unless the column is mapped.
const NEEDS_MAPPING: &[char] = &[' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

const CHANGE_FEED_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

/// The declaration of a table that does not exist yet.
#[derive(Debug, Clone)]
pub struct TableDefinition {
    columns: Vec<Field>,
    partition_columns: Vec<String>,
    properties: Vec<(String, String)>,
    comment: Option<String>,
}

impl TableDefinition {
    /// A table with these columns.
    pub fn new(columns: Vec<Field>) -> Self {
        Self { columns, partition_columns: Vec::new(), properties: Vec::new(), comment: None }
    }

    /// Partitions the table by these columns.
    #[must_use]
    pub fn partitioned_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.partition_columns = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Sets a table property.
    #[must_use]
    pub fn with_property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.push((key.into(), value.into()));
        self
    }

    /// Sets the table's comment.
    #[must_use]
    pub fn with_comment(mut self, comment: impl Into<String>) -> Self {
        self.comment = Some(comment.into());
        self
    }

    pub(crate) fn into_state(mut self) -> Result<TableState> {
        let mut properties = Properties::default();
        for (key, value) in &self.properties {
            properties.set(key, value)?;
        }
        let mapping = properties.column_mapping()?;
        if mapping != ColumnMapping::None {
            let highest_id = Schema::assign_mapping(&mut self.columns);
            properties.insert(MAX_COLUMN_ID, highest_id.to_string());
        }
        let schema = Schema::new(self.columns, mapping, &self.partition_columns)
            .map_err(Error::invalid_input)?;
        check_columns(&schema, &properties).map_err(Error::invalid_input)?;

        let partition_columns = schema.partition_columns().iter();
        let partition_columns =
            partition_columns.map(|&index| schema.fields()[index].name().to_owned());
        let protocol = Protocol::lowest_for(&schema, &properties);
        let metadata = Metadata {
            id: uuid::Uuid::new_v4().to_string(),
            name: None,
            description: self.comment,
            format: Format::default(),
            schema_string: schema.to_json(),
            partition_columns: partition_columns.collect(),
            properties,
            created_time: Some(chrono::Utc::now().timestamp_millis()),
        };
        Ok(TableState { protocol, metadata, schema })
    }
}

fn check_columns(schema: &Schema, properties: &Properties) -> Result<(), String> {
    if schema.fields().len() == schema.partition_columns().len() {
        return Err("a table needs at least one column that is not a partition column".to_owned());
    }
    if let Some(field) =
        schema.fields().iter().find(|field| depth(field.data_type()) > DEEPEST_TYPE)
    {
        return Err(format!(
            "the type of `{}` is nested more than {DEEPEST_TYPE} levels deep",
            field.name()
        ));
    }
    for field in schema.structs().into_iter().flatten() {
        if field.name().is_empty() {
            return Err("a column's name cannot be empty".to_owned());
        }
        if schema.mapping() == ColumnMapping::None && field.name().contains(NEEDS_MAPPING) {
            return Err(format!(
                "the column name `{}` has a space or one of ,;{{}}()=, which needs column mapping. \
                 Rename it with AS, or add TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
                field.name()
            ));
        }
    }
    if properties.is_on("delta.enableChangeDataFeed")
        && let Some(name) = CHANGE_FEED_COLUMNS.iter().find(|name| schema.index_of(name).is_some())
    {
        return Err(format!(
            "the change data feed reserves the column name `{name}`. Rename the column"
        ));
    }
    for path in properties.stats_columns().unwrap_or_default() {
        let is_data = path.first().and_then(|name| schema.index_of(name)).is_some_and(|index| {
            !schema.partition_columns().contains(&index)
                && (path.len() == 1 || schema.leaf(&path).is_some())
        });
        if !is_data {
            return Err(format!(
                "`{STATS_COLUMNS}` names `{}`, which is not a data column",
                path.join(".")
            ));
        }
    }
    Ok(())
}

fn depth(data_type: &DataType) -> usize {
    data_type.children().iter().map(|field| 1 + depth(field.data_type())).max().unwrap_or(0)
}
