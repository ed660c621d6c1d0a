//! A table's columns and their types.

mod arrow_types;
mod data_type;
mod field;
mod identity;
mod json;
mod lengths;
mod nested_ids;
mod widening;

use std::collections::HashSet;
use std::sync::Arc;

use delta_error::ErrorClass;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Access, Cause, Error, Result};

pub use data_type::DataType;
pub use field::Field;
pub use identity::Identity;

const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
const FIELD_ID: &str = "delta.columnMapping.id";

const CHAR_VARCHAR: &str = "__CHAR_VARCHAR_TYPE_STRING";

pub(crate) const CHANGE_FEED_COLUMNS: [&str; 3] =
    ["_change_type", "_commit_version", "_commit_timestamp"];

/// The column mapping mode, which decides how a table's column is found in a data file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ColumnMapping {
    /// By the name that users see.
    #[default]
    None,
    /// By a physical name that never changes.
    Name,
    /// By its Parquet field id.
    Id,
}

/// A table's columns, how they are mapped to files, and which of them partition it.
///
/// Its serialized form is for another process of the same release, and not for storage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    fields: Vec<Field>,
    mapping: ColumnMapping,
    partition_columns: Vec<usize>,
    tracking_columns: Option<usize>,
}

/// A column, or a field inside of structs, that can have statistics or partition values.
#[derive(Debug, Clone, PartialEq)]
pub struct Leaf {
    pub(crate) physical_path: Vec<String>,
    pub(crate) data_type: DataType,
    pub(crate) is_partition: bool,
    /// Whether the column was widened from FLOAT to DOUBLE, so that old statistics have only FLOAT
    /// precision.
    pub(crate) was_float: bool,
    /// The length of a CHAR(n) partition column.
    pub(crate) padded_to: Option<usize>,
    pub(crate) zone: Zone,
}

/// The time zone in which to read TIMESTAMP partition values that were logged without a zone.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Zone {
    #[default]
    Utc,
    Named(Arc<str>),
    /// No zone may be assumed, so values without a zone are read as NULL.
    Unknown,
}

impl Leaf {
    /// The leaf's type.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Whether the leaf is a partition column.
    pub fn is_partition(&self) -> bool {
        self.is_partition
    }

    /// Sets the time zone for TIMESTAMP partition values that were logged without a zone. The
    /// default is UTC.
    #[must_use]
    pub fn in_time_zone(self, time_zone: &str) -> Self {
        self.with_zone(if time_zone == "UTC" { Zone::Utc } else { Zone::Named(time_zone.into()) })
    }

    /// Makes TIMESTAMP partition values that were logged without a zone read as NULL.
    #[must_use]
    pub fn without_local_times(self) -> Self {
        self.with_zone(Zone::Unknown)
    }

    fn with_zone(self, zone: Zone) -> Self {
        let has_instants = self.is_partition && self.data_type == DataType::Timestamp;
        if has_instants { Self { zone, ..self } } else { self }
    }
}

/// Visits the columns and struct fields at every depth, parents first. Array elements, map keys and
/// map values are entered but not visited: `are_members` is false if `fields` are such parts. As in
/// Spark, the fields of a user-defined type are skipped.
fn for_each_member(fields: Vec<&mut Field>, are_members: bool, visit: &mut dyn FnMut(&mut Field)) {
    for field in fields {
        if are_members {
            visit(field);
        }
        if field.is_user_defined() {
            continue;
        }
        let is_struct = matches!(field.data_type, DataType::Struct(_));
        for_each_member(field.data_type.children_mut(), is_struct, visit);
    }
}

/// Compares names as Delta does: without regard to case.
pub fn same_name(left: &str, right: &str) -> bool {
    left.eq_ignore_ascii_case(right)
        || (!left.is_ascii() && left.to_lowercase() == right.to_lowercase())
}

pub(crate) fn position(fields: &[Field], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name == name);
    exact.or_else(|| fields.iter().position(|field| same_name(&field.name, name)))
}

impl Schema {
    /// Builds a schema. Fails on an invalid partition column, a duplicate name, or a field that
    /// lacks the physical name or id that `mapping` needs.
    pub(crate) fn new(
        fields: Vec<Field>,
        mapping: ColumnMapping,
        partition_columns: &[String],
    ) -> Result<Self> {
        let mut schema =
            Self { fields, mapping, partition_columns: Vec::new(), tracking_columns: None };
        nested_ids::copy_to_parts(&mut schema.fields);
        for name in partition_columns {
            let index = position(&schema.fields, name).ok_or_else(|| {
                Error::refused(
                    ErrorClass::DeltaPartitionColumnNotFound,
                    format!("the partition column `{name}` is not a column of the table"),
                )
                .about(name)
            })?;
            let data_type = &schema.fields[index].data_type;
            if !data_type.is_primitive() {
                return Err(Error::refused(
                    ErrorClass::DeltaInvalidPartitionColumnType,
                    format!("`{name}` has the type {data_type}, which cannot partition a table"),
                )
                .about(name));
            }
            if schema.partition_columns.contains(&index) {
                return Err(Error::refused(
                    ErrorClass::ColumnAlreadyExists,
                    format!("the partition column `{name}` is listed twice"),
                )
                .about(name));
            }
            schema.partition_columns.push(index);
        }
        for fields in schema.structs() {
            let mut seen = HashSet::new();
            if let Some(field) = fields.iter().find(|field| !seen.insert(field.name.to_lowercase()))
            {
                return Err(Error::refused(
                    ErrorClass::ColumnAlreadyExists,
                    format!("two columns are named `{}`, and names ignore case", field.name),
                )
                .about(&field.name));
            }
        }
        let mut unmapped = None;
        for_each_member(schema.fields.iter_mut().collect(), true, &mut |field| {
            let has_name = field.metadata.contains_key(PHYSICAL_NAME);
            let is_mapped = match mapping {
                ColumnMapping::None => true,
                ColumnMapping::Name => has_name,
                ColumnMapping::Id => has_name && field.id().is_some(),
            };
            if !is_mapped {
                unmapped.get_or_insert_with(|| field.name.clone());
            }
        });
        if let Some(name) = unmapped {
            return Err(Error::invalid_input(format!(
                "column mapping is on, but `{name}` has no physical name or id"
            )));
        }
        Ok(schema)
    }

    pub(crate) fn parse(
        text: &str,
        mapping: ColumnMapping,
        partition_columns: &[String],
    ) -> Result<Self> {
        let schema = Self::new(json::parse(text)?, mapping, partition_columns)
            .map_err(Error::invalid_log)?;
        for field in schema.all_fields() {
            for (from, to) in field.type_changes() {
                let types = json::primitive(from).zip(json::primitive(to));
                if !types.is_some_and(|(from, to)| from == to || from.widens_to(&to)) {
                    let what = format!("the change of `{}` from {from} to {to}", field.name);
                    return Err(Cause::Unsupported { action: Access::Reading, what }.into());
                }
            }
        }
        Ok(schema)
    }

    /// Assigns a physical name and an unused id to each field that has none. Returns the highest id
    /// in use.
    pub(crate) fn assign_mapping(
        fields: &mut [Field],
        mut last_id: i64,
        physical_name: &dyn Fn(&Field) -> String,
    ) -> i64 {
        for_each_member(fields.iter_mut().collect(), true, &mut |field| {
            last_id = nested_ids::all_of(field).chain(field.id()).fold(last_id, i64::max)
        });
        for_each_member(fields.iter_mut().collect(), true, &mut |field| {
            if field.id().is_none() {
                last_id += 1;
                field.metadata.insert(FIELD_ID.to_owned(), last_id.into());
            }
            let name = physical_name(field);
            field.metadata.entry(PHYSICAL_NAME).or_insert(name.into());
        });
        last_id
    }

    /// Returns the schema with the change data feed columns appended. They are treated as partition
    /// columns because they are constant within a file, except for `_change_type` in a change file.
    pub(crate) fn with_feed_columns(&self, of_change_files: bool) -> Self {
        let mut schema = self.clone();
        let types = [DataType::String, DataType::Long, DataType::Timestamp];
        schema.fields.extend(
            CHANGE_FEED_COLUMNS
                .into_iter()
                .zip(types)
                .map(|(name, data_type)| Field::new(name, data_type)),
        );
        schema
            .partition_columns
            .extend(self.fields.len() + usize::from(of_change_files)..schema.fields.len());
        schema
    }

    /// Returns the schema with the row id and row commit version columns appended. `names` are
    /// their names in data files.
    pub(crate) fn with_tracking_columns(&self, names: [&str; 2]) -> Self {
        let mut schema = self.clone();
        schema.tracking_columns = Some(self.fields.len());
        schema.fields.extend(names.map(|name| Field::new(name, DataType::Long)));
        schema
    }

    /// Returns the index of the row id column, if the schema has the row tracking columns. The
    /// commit version is the next column. See [`crate::Snapshot::with_row_tracking`].
    pub fn tracking_columns(&self) -> Option<usize> {
        self.tracking_columns
    }

    pub(crate) fn fields_mut(&mut self) -> &mut [Field] {
        &mut self.fields
    }

    pub(crate) fn to_json(&self) -> String {
        json::struct_to_json(&self.fields).to_string()
    }

    /// The columns, in order.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The position of a column. Names ignore case.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        position(&self.fields, name)
    }

    /// How columns are found in data files.
    pub fn mapping(&self) -> ColumnMapping {
        self.mapping
    }

    /// The positions of the partition columns, in partitioning order.
    pub fn partition_columns(&self) -> &[usize] {
        &self.partition_columns
    }

    /// The partition columns, in partitioning order.
    pub fn partition_fields(&self) -> impl Iterator<Item = &Field> {
        self.partition_columns.iter().map(|&index| &self.fields[index])
    }

    /// Returns the partition columns as leaves, for use with [`crate::FileList::stats`].
    pub fn partition_leaves(&self) -> Vec<Leaf> {
        self.partition_fields().filter_map(|field| self.leaf(&[field.name()])).collect()
    }

    /// Returns the names of the columns that contain a string with a collation other than
    /// `UTF8_BINARY`.
    pub fn collated_columns(&self) -> Vec<&str> {
        fn is_collated(field: &Field) -> bool {
            let collations = field.metadata("__COLLATIONS").and_then(Value::as_object);
            let mut names = collations.into_iter().flat_map(|all| all.values());
            names.any(|name| name.as_str().is_some_and(|name| !name.contains("UTF8_BINARY")))
                || field.data_type.children().into_iter().any(is_collated)
        }
        self.fields.iter().filter(|field| is_collated(field)).map(Field::name).collect()
    }

    /// Returns the column invariants, an older kind of constraint, as pairs of a field name and a
    /// Spark SQL condition.
    ///
    /// # Errors
    ///
    /// Fails if an invariant's JSON is malformed.
    pub fn invariants(&self) -> Result<Vec<(&str, String)>> {
        let invariants = self.all_fields().into_iter().filter_map(|field| {
            let text = field.metadata("delta.invariants")?.as_str()?;
            let parsed: Value = serde_json::from_str(text).unwrap_or_default();
            let condition = parsed["expression"]["expression"]
                .as_str()
                .map(|sql| (field.name(), sql.to_owned()));
            Some(condition.ok_or_else(|| {
                Error::invalid_log(format!("the invariant of `{}` is malformed", field.name))
            }))
        });
        invariants.collect()
    }

    /// Returns the column or struct field at a path of names, or `None` if there is none, its type
    /// is not primitive, or it is a row tracking column.
    pub fn leaf(&self, path: &[impl AsRef<str>]) -> Option<Leaf> {
        let (first, rest) = path.split_first()?;
        // Data files store only some values of the row tracking columns, so these columns have no
        // usable statistics.
        let column = self
            .index_of(first.as_ref())
            .filter(|column| self.tracking_columns.is_none_or(|first| *column < first))?;
        let mut field = &self.fields[column];
        let mut physical_path = vec![field.physical_name(self.mapping).to_owned()];
        for name in rest {
            let DataType::Struct(fields) = &field.data_type else { return None };
            field = &fields[position(fields, name.as_ref())?];
            physical_path.push(field.physical_name(self.mapping).to_owned());
        }
        field.data_type.is_primitive().then(|| Leaf {
            physical_path,
            data_type: field.data_type.clone(),
            is_partition: self.partition_columns.contains(&column),
            padded_to: field.padded_length(),
            zone: Zone::Utc,
            was_float: field.type_changes().any(|(from, _)| from == "float"),
        })
    }

    /// Every field at every depth, parents first.
    pub(crate) fn all_fields(&self) -> Vec<&Field> {
        let mut fields: Vec<&Field> = self.fields.iter().collect();
        let mut next = 0;
        while let Some(&field) = fields.get(next) {
            fields.extend(field.data_type.children());
            next += 1;
        }
        fields
    }

    /// Returns every list of sibling fields: the top-level columns, and the fields of each struct.
    pub(crate) fn structs(&self) -> Vec<&[Field]> {
        let nested = self.all_fields().into_iter().filter_map(|field| match &field.data_type {
            DataType::Struct(fields) => Some(fields.as_slice()),
            _ => None,
        });
        std::iter::once(self.fields.as_slice()).chain(nested).collect()
    }
}
