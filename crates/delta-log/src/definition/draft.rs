//! A table's metadata while it is being put together, and the checks that it must pass.

use crate::actions::{Metadata, Protocol};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::properties::{
    CHANGE_DATA_FEED, CONSTRAINT_PREFIX, IN_COMMIT_TIMESTAMPS, MAX_COLUMN_ID, Properties,
    READER_VERSION, STATS_COLUMNS, TIMESTAMPS_SINCE_TIME, TIMESTAMPS_SINCE_VERSION, WRITER_VERSION,
    without_prefix,
};
use crate::schema::{CHANGE_FEED_COLUMNS, ColumnMapping, DataType, Field, Schema};
use crate::table_features::ProtocolRequest;
use crate::table_state::TableState;

/// Deeper schemas exceed the nesting limit of JSON parsers, ours included.
const DEEPEST_TYPE: usize = 32;

/// Spark refuses these in a column's name unless the column is mapped.
const NEEDS_MAPPING: &[char] = &[' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

impl Field {
    /// Whether its name, or that of a field inside of it, can be stored only with column mapping.
    pub fn needs_mapping(&self) -> bool {
        self.name().contains(NEEDS_MAPPING)
            || self.data_type().children().into_iter().any(Self::needs_mapping)
    }
}

pub(super) struct Draft {
    pub metadata: Metadata,
    /// Each string has its own declared length here, so that fields can come and go.
    pub columns: Vec<Field>,
    request: ProtocolRequest,
}

impl Draft {
    pub(super) fn new(metadata: Metadata, columns: Vec<Field>) -> Self {
        let columns = columns.iter().map(Field::with_lengths_on_strings).collect();
        Self { metadata, columns, request: ProtocolRequest::default() }
    }

    /// Some keys are not stored: they stand for the comment, or ask for a protocol.
    pub(super) fn set_property(&mut self, key: &str, value: &str) -> Result<()> {
        let properties = &mut self.metadata.properties;
        if let Some(name) = without_prefix(key, "delta.feature.") {
            if !["supported", "enabled"].iter().any(|word| value.eq_ignore_ascii_case(word)) {
                return Err(Error::invalid_input(format!(
                    "the table property `{key}` must be supported, not `{value}`"
                )));
            }
            return self.request.add_feature(name);
        }
        if key == "comment" {
            self.metadata.description = Some(value.to_owned());
            return Ok(());
        }
        properties.set(key, value)?;
        let mut version = |key| properties.remove(key).and_then(|version| version.parse().ok());
        self.request.reader = version(READER_VERSION).or(self.request.reader);
        self.request.writer = version(WRITER_VERSION).or(self.request.writer);
        Ok(())
    }

    pub(super) fn add_constraint(&mut self, name: &str, condition: &str) -> Result<()> {
        let (properties, name) = (&mut self.metadata.properties, name.to_lowercase());
        if let Some((_, condition)) =
            properties.constraints().find(|(known, _)| known.to_lowercase() == name)
        {
            return Err(Error::invalid_input(format!(
                "the constraint `{name}` exists already, as CHECK ({condition}). Drop it first, or choose another name"
            )));
        }
        properties.insert(&format!("{CONSTRAINT_PREFIX}{name}"), condition.to_owned());
        Ok(())
    }

    /// Gives the fields that have none an id and a physical name.
    pub(super) fn map_columns(&mut self, physical_name: &dyn Fn(&Field) -> String) {
        let properties = &mut self.metadata.properties;
        let recorded = properties.get(MAX_COLUMN_ID).and_then(|id| id.parse().ok());
        let highest =
            Schema::assign_mapping(&mut self.columns, recorded.unwrap_or(0), physical_name);
        properties.insert(MAX_COLUMN_ID, highest.to_string());
    }

    pub(super) fn finish(
        mut self,
        current: Option<&Protocol>,
        environment: &(dyn Environment + 'static),
    ) -> Result<TableState> {
        let mapping = self.metadata.properties.column_mapping()?;
        if mapping != ColumnMapping::None {
            self.map_columns(&|_| format!("col-{}", environment.new_id()));
        }
        let Self { mut metadata, columns, request } = self;
        if !metadata.properties.is_on(IN_COMMIT_TIMESTAMPS) {
            metadata.properties.remove(TIMESTAMPS_SINCE_VERSION);
            metadata.properties.remove(TIMESTAMPS_SINCE_TIME);
        }
        let columns = columns.into_iter().map(Field::with_lengths_on_column).collect();
        let schema = Schema::new(columns, mapping, &metadata.partition_columns)
            .map_err(Error::invalid_input)?;
        check_columns(&schema, &metadata.properties).map_err(Error::invalid_input)?;
        metadata.schema_string = schema.to_json();
        metadata.partition_columns =
            schema.partition_fields().map(|field| field.name().to_owned()).collect();
        let protocol = Protocol::lowest_for(current, &request, &schema, &metadata.properties);
        let state = TableState { protocol, metadata, schema };
        state.check_writable()?;
        Ok(state)
    }
}

/// Spark refuses every later change to the schema of a table that has such a field.
pub(super) fn check_no_nested_not_null(field: &Field, is_in_collection: bool) -> Result<()> {
    let is_struct = matches!(field.data_type(), DataType::Struct(_));
    for child in field.data_type().children() {
        if is_struct && is_in_collection && !child.is_nullable() {
            return Err(Error::invalid_input(format!(
                "`{}` cannot be NOT NULL, because it is inside of an array or map",
                child.name()
            )));
        }
        check_no_nested_not_null(child, is_in_collection || !is_struct)?;
    }
    Ok(())
}

fn check_columns(schema: &Schema, properties: &Properties) -> Result<(), String> {
    // One with no columns at all waits for its first load.
    if !schema.fields().is_empty() && schema.fields().len() == schema.partition_columns().len() {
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
                 Rename it with AS, or set TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
                field.name()
            ));
        }
    }
    if properties.is_on(CHANGE_DATA_FEED)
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
