//! A table's metadata while it is being put together, and the checks that it must pass.

use delta_error::ErrorClass;
use delta_storage::Environment;

use crate::actions::{Metadata, Protocol};
use crate::error::{Error, Result};
use crate::properties::{
    CHANGE_DATA_FEED, COLUMN_MAPPING_MODE, CONSTRAINT_PREFIX, ICEBERG_COMPAT, IN_COMMIT_TIMESTAMPS,
    MAX_COLUMN_ID, Properties, READER_VERSION, ROW_TRACKING, ROW_TRACKING_SUSPENDED, STATS_COLUMNS,
    TIMESTAMPS_SINCE_TIME, TIMESTAMPS_SINCE_VERSION, UNIVERSAL_FORMATS, WRITER_VERSION,
    without_prefix,
};
use crate::schema::{CHANGE_FEED_COLUMNS, ColumnMapping, DataType, Field, Schema};
use crate::table_features::ProtocolRequest;
use crate::table_state::TableState;

/// The maximum nesting depth of a type. Deeper schemas exceed the recursion limit of JSON parsers,
/// including ours.
const MAX_TYPE_DEPTH: usize = 32;

/// The characters that Spark allows in a column name only with column mapping.
const NEEDS_MAPPING: &[char] = &[' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

impl Field {
    /// Returns whether the field's name, or a nested field's name, can be stored only with column
    /// mapping.
    pub fn needs_mapping(&self) -> bool {
        self.name().contains(NEEDS_MAPPING)
            || self.data_type().children().into_iter().any(Self::needs_mapping)
    }
}

/// A table definition that is being edited and has not been validated yet.
pub(super) struct Draft {
    pub metadata: Metadata,
    /// The columns, with each declared CHAR or VARCHAR length kept on its own string field, so that
    /// fields can be added and removed.
    pub columns: Vec<Field>,
    request: ProtocolRequest,
}

impl Draft {
    pub(super) fn new(metadata: Metadata, columns: Vec<Field>) -> Self {
        let columns = columns.iter().map(Field::with_lengths_on_strings).collect();
        Self { metadata, columns, request: ProtocolRequest::default() }
    }

    /// Sets a table property. `comment`, `delta.feature.*` and the protocol version keys are not
    /// stored as properties: they set the table's comment or request a protocol.
    pub(super) fn set_property(&mut self, key: &str, value: &str) -> Result<()> {
        let properties = &mut self.metadata.properties;
        if let Some(name) = without_prefix(key, "delta.feature.") {
            if !["supported", "enabled"].iter().any(|word| value.eq_ignore_ascii_case(word)) {
                return Err(Error::refused(
                    ErrorClass::DeltaUnsupportedFeatureStatus,
                    format!("the table property `{key}` must be supported, not `{value}`"),
                )
                .about(key));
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
        let properties = &mut self.metadata.properties;
        let name = name.to_lowercase();
        if let Some((_, condition)) =
            properties.constraints().find(|(known, _)| known.to_lowercase() == name)
        {
            return Err(Error::refused(ErrorClass::DeltaConstraintAlreadyExists, format!(
                "the constraint `{name}` exists already, as CHECK ({condition}). Drop it first, or choose another name"
            )).about(&name));
        }
        properties.insert(&format!("{CONSTRAINT_PREFIX}{name}"), condition.to_owned());
        Ok(())
    }

    /// Sets the properties that UniForm and Iceberg compatibility need, if these are enabled now
    /// but not in `old`. Also ends a suspension of row tracking if row tracking is on.
    pub(super) fn imply_properties(&mut self, old: &Properties) -> Result<()> {
        let properties = &mut self.metadata.properties;
        let is_new = |key| properties.get(key).is_some() && old.get(key).is_none();
        if is_new(UNIVERSAL_FORMATS) && properties.get(ICEBERG_COMPAT).is_none() {
            properties.set(ICEBERG_COMPAT, "true")?;
        }
        if properties.is_on(ICEBERG_COMPAT)
            && !old.is_on(ICEBERG_COMPAT)
            && properties.get(COLUMN_MAPPING_MODE).is_none()
        {
            properties.set(COLUMN_MAPPING_MODE, "name")?;
        }
        if properties.is_on(ROW_TRACKING) {
            properties.remove(ROW_TRACKING_SUSPENDED);
        }
        Ok(())
    }

    /// Assigns a column mapping id and a physical name to each field that has none, and records the
    /// highest id in the table's properties.
    pub(super) fn map_columns(&mut self, physical_name: &dyn Fn(&Field) -> String) {
        let properties = &mut self.metadata.properties;
        let recorded = properties.get(MAX_COLUMN_ID).and_then(|id| id.parse().ok());
        let mut highest =
            Schema::assign_mapping(&mut self.columns, recorded.unwrap_or(0), physical_name);
        if properties.is_on(ICEBERG_COMPAT) {
            highest = Schema::assign_nested_ids(&mut self.columns, highest);
        }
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
        let Self { mut metadata, mut columns, request } = self;
        Schema::gather_type_changes(&mut columns);
        metadata.properties.name_tracking_columns(environment);
        if !metadata.properties.is_on(IN_COMMIT_TIMESTAMPS) {
            metadata.properties.remove(TIMESTAMPS_SINCE_VERSION);
            metadata.properties.remove(TIMESTAMPS_SINCE_TIME);
        }
        let columns = columns.into_iter().map(Field::with_lengths_on_column).collect();
        let schema = Schema::new(columns, mapping, &metadata.partition_columns)?;
        check_columns(&schema, &metadata.properties)?;
        metadata.schema_string = schema.to_json();
        metadata.partition_columns =
            schema.partition_fields().map(|field| field.name().to_owned()).collect();
        let protocol = Protocol::lowest_for(current, &request, &schema, &metadata.properties);
        let state = TableState { protocol, metadata, schema };
        state.check_writable()?;
        super::iceberg::check(&state)?;
        Ok(state)
    }
}

/// Fails if a struct field inside an array or map is NOT NULL. Spark refuses every later schema
/// change to a table that has such a field.
pub(super) fn check_no_nested_not_null(field: &Field, is_in_collection: bool) -> Result<()> {
    let is_struct = matches!(field.data_type(), DataType::Struct(_));
    for child in field.data_type().children() {
        if is_struct && is_in_collection && !child.is_nullable() {
            return Err(Error::refused(
                ErrorClass::DeltaNestedNotNullConstraint,
                format!(
                    "`{}` cannot be NOT NULL, because it is inside of an array or map",
                    child.name()
                ),
            )
            .about(child.name()));
        }
        check_no_nested_not_null(child, is_in_collection || !is_struct)?;
    }
    Ok(())
}

fn check_columns(schema: &Schema, properties: &Properties) -> Result<()> {
    // A table without any columns is allowed, because its first load supplies them.
    if !schema.fields().is_empty() && schema.fields().len() == schema.partition_columns().len() {
        return Err(Error::refused(
            ErrorClass::DeltaCannotUseAllColumnsForPartition,
            "a table needs at least one column that is not a partition column",
        ));
    }
    if let Some(field) =
        schema.fields().iter().find(|field| depth(field.data_type()) > MAX_TYPE_DEPTH)
    {
        return Err(Error::invalid_input(format!(
            "the type of `{}` is nested more than {MAX_TYPE_DEPTH} levels deep",
            field.name()
        ))
        .about(field.name()));
    }
    if let Some(field) = schema.all_fields().iter().find(|field| !field.keeps_user_defined_type()) {
        return Err(Error::invalid_input(format!(
            "`{}` has a user-defined type of Spark's, whose fields cannot be changed. Add a column instead",
            field.name()
        )).about(field.name()));
    }
    for field in schema.structs().into_iter().flatten() {
        if field.name().is_empty() {
            return Err(Error::invalid_input("a column's name cannot be empty"));
        }
        if schema.mapping() == ColumnMapping::None && field.name().contains(NEEDS_MAPPING) {
            return Err(Error::refused(ErrorClass::DeltaInvalidCharactersInColumnNames, format!(
                "the column name `{}` has a space or one of ,;{{}}()=, which needs column mapping. \
                 Rename it with AS, or set TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
                field.name()
            )).about(field.name()));
        }
    }
    (0..schema.fields().len()).try_for_each(|index| check_value_source(schema, index))?;
    if properties.is_on(CHANGE_DATA_FEED)
        && let Some(name) = CHANGE_FEED_COLUMNS.iter().find(|name| schema.index_of(name).is_some())
    {
        return Err(Error::refused(
            ErrorClass::DeltaTableAlreadyContainsCdcColumns,
            format!("the change data feed reserves the column name `{name}`. Rename the column"),
        )
        .about(name));
    }
    for path in properties.stats_columns().unwrap_or_default() {
        let is_data = path.first().and_then(|name| schema.index_of(name)).is_some_and(|index| {
            !schema.partition_columns().contains(&index)
                && (path.len() == 1 || schema.leaf(&path).is_some())
        });
        if !is_data {
            return Err(Error::invalid_input(format!(
                "`{STATS_COLUMNS}` names `{}`, which is not a data column",
                path.join(".")
            ))
            .about(path.join(".")));
        }
    }
    Ok(())
}

/// Checks that a column has at most one of DEFAULT, GENERATED and IDENTITY, and that an identity
/// column is valid.
fn check_value_source(schema: &Schema, index: usize) -> Result<()> {
    let field = &schema.fields()[index];
    let origins = [
        field.identity().is_some(),
        field.generation_expression().is_some(),
        field.default_expression().is_some(),
    ];
    let problem = match field.identity() {
        _ if origins.into_iter().filter(|has| *has).count() > 1 => {
            "can have only one of DEFAULT, GENERATED and IDENTITY"
        }
        Some(_) if *field.data_type() != DataType::Long => {
            "must be BIGINT to be an identity column"
        }
        Some(identity) if identity.step == 0 => "cannot count with INCREMENT BY 0",
        Some(_) if schema.partition_columns().contains(&index) => {
            "is an identity column, and cannot partition the table"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid_input(format!("the column `{}` {problem}", field.name()))
        .about(field.name()))
}

fn depth(data_type: &DataType) -> usize {
    data_type.children().iter().map(|field| 1 + depth(field.data_type())).max().unwrap_or(0)
}
