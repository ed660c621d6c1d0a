//! A table's columns and their types.

mod arrow_types;
mod identity;
mod json;
mod lengths;
mod nested_ids;
mod widening;

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Cause, Error, Result};
pub use identity::Identity;

const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
const FIELD_ID: &str = "delta.columnMapping.id";

const GENERATION: &str = "delta.generationExpression";
const DEFAULT: &str = "CURRENT_DEFAULT";
const COMMENT: &str = "comment";
const CHAR_VARCHAR: &str = "__CHAR_VARCHAR_TYPE_STRING";

pub(crate) const CHANGE_FEED_COLUMNS: [&str; 3] =
    ["_change_type", "_commit_version", "_commit_timestamp"];

/// A Delta type. It displays as Spark SQL.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum DataType {
    /// Always NULL, and never stored.
    Void,
    /// True or false.
    Boolean,
    /// An 8-bit integer.
    Byte,
    /// A 16-bit integer.
    Short,
    /// A 32-bit integer.
    Integer,
    /// A 64-bit integer.
    Long,
    /// A 32-bit float.
    Float,
    /// A 64-bit float.
    Double,
    /// A decimal with a precision and a scale.
    Decimal(u8, u8),
    /// UTF-8 text.
    String,
    /// Bytes.
    Binary,
    /// A day.
    Date,
    /// An instant, in microseconds.
    Timestamp,
    /// A wall-clock time without a zone, in microseconds.
    TimestampNtz,
    /// A semi-structured value.
    Variant,
    /// A list. The field is its element.
    Array(Box<Field>),
    /// A map. The fields are its key and its value.
    Map(Box<Field>, Box<Field>),
    /// Named fields.
    Struct(Vec<Field>),
}

/// A column, or a part of a nested column.
#[derive(Debug, Clone)]
pub struct Field {
    name: String,
    data_type: DataType,
    nullable: bool,
    metadata: Map<String, Value>,
}

/// How far an identity column has counted is no part of what the column is.
impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        let is_within = |left: &Self, right: &Self| {
            left.metadata
                .iter()
                .all(|(key, value)| key == identity::MARK || right.metadata.get(key) == Some(value))
        };
        (&self.name, &self.data_type, self.nullable)
            == (&other.name, &other.data_type, other.nullable)
            && is_within(self, other)
            && is_within(other, self)
    }
}

/// How a column is found in a data file.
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
    /// Old statistics of such a DOUBLE have only the digits of a FLOAT.
    pub(crate) was_float: bool,
    /// The length of a CHAR(n) partition column.
    pub(crate) padded_to: Option<usize>,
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
}

impl DataType {
    /// A list whose elements may be NULL.
    pub fn array(element: DataType) -> Self {
        Self::Array(Box::new(Field::new("element", element)))
    }

    /// A map whose values may be NULL.
    pub fn map(key: DataType, value: DataType) -> Self {
        Self::Map(
            Box::new(Field::new("key", key).with_nullable(false)),
            Box::new(Field::new("value", value)),
        )
    }

    /// A decimal type, if Delta allows these numbers.
    pub fn decimal(precision: u64, scale: u64) -> Option<Self> {
        ((1..=38).contains(&precision) && scale <= precision)
            .then_some(Self::Decimal(precision as u8, scale as u8))
    }

    /// The fields directly inside of a struct, array or map.
    pub fn children(&self) -> Vec<&Field> {
        match self {
            Self::Struct(fields) => fields.iter().collect(),
            Self::Array(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            _ => Vec::new(),
        }
    }

    pub(crate) fn children_mut(&mut self) -> Vec<&mut Field> {
        match self {
            Self::Struct(fields) => fields.iter_mut().collect(),
            Self::Array(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// The type as Spark SQL. A string is spelled as `own` says, or inside as `declared` says.
    fn spelled(&self, own: Option<&str>, declared: &dyn Fn(&Field) -> Option<&str>) -> String {
        let of = |field: &Field| field.data_type.spelled(declared(field), declared);
        match self {
            Self::Byte => "tinyint".to_owned(),
            Self::Short => "smallint".to_owned(),
            Self::Integer => "int".to_owned(),
            Self::Long => "bigint".to_owned(),
            Self::String => own.unwrap_or("string").to_owned(),
            Self::Array(element) => format!("array<{}>", of(element)),
            Self::Map(key, value) => format!("map<{},{}>", of(key), of(value)),
            Self::Struct(fields) => {
                let member = |field: &Field| match field
                    .name
                    .chars()
                    .all(|c| c.is_alphanumeric() || c == '_')
                {
                    true => format!("{}:{}", field.name, of(field)),
                    false => format!("`{}`:{}", field.name.replace('`', "``"), of(field)),
                };
                format!("struct<{}>", fields.iter().map(member).collect::<Vec<_>>().join(","))
            }
            primitive => json::primitive_name(primitive),
        }
    }

    /// Whether a value is a single number, text, time or the like.
    pub fn is_primitive(&self) -> bool {
        !matches!(
            self,
            Self::Void | Self::Variant | Self::Array(_) | Self::Map(..) | Self::Struct(_)
        )
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(None, &|_| None))
    }
}

impl Field {
    /// A field that may be NULL.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, nullable: true, metadata: Map::new() }
    }

    /// Sets whether the field may be NULL.
    #[must_use]
    pub fn with_nullable(mut self, nullable: bool) -> Self {
        self.nullable = nullable;
        self
    }

    /// Sets the field's comment.
    #[must_use]
    pub fn with_comment(mut self, comment: impl Into<String>) -> Self {
        self.metadata.insert(COMMENT.to_owned(), comment.into().into());
        self
    }

    /// Makes the column generated: writers compute it from other columns, by Spark SQL.
    #[must_use]
    pub fn generated_as(mut self, expression: impl Into<String>) -> Self {
        self.metadata.insert(GENERATION.to_owned(), expression.into().into());
        self
    }

    /// Sets the value that writers store if they are given none, as Spark SQL.
    #[must_use]
    pub fn with_default(mut self, expression: impl Into<String>) -> Self {
        self.set_default(Some(expression.into()));
        self
    }

    /// Records a declared type with `char(n)` or `varchar(n)` in it, which is stored as `string`.
    #[must_use]
    pub fn with_declared_type(mut self, declared: impl Into<String>) -> Self {
        self.metadata.insert(CHAR_VARCHAR.to_owned(), declared.into().into());
        self
    }

    /// The name that users see.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The field's type.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Whether writers may store NULL.
    pub fn is_nullable(&self) -> bool {
        self.nullable
    }

    /// The field's comment.
    pub fn comment(&self) -> Option<&str> {
        self.metadata.get(COMMENT)?.as_str()
    }

    /// See [`Self::generated_as`].
    pub fn generation_expression(&self) -> Option<&str> {
        self.metadata.get(GENERATION)?.as_str()
    }

    /// See [`Self::with_default`].
    pub fn default_expression(&self) -> Option<&str> {
        self.metadata.get(DEFAULT)?.as_str()
    }

    /// See [`Self::with_declared_type`].
    pub fn declared_type(&self) -> Option<&str> {
        self.metadata.get(CHAR_VARCHAR)?.as_str()
    }

    /// A value from the field's metadata, such as `delta.generationExpression`.
    pub fn metadata(&self, key: &str) -> Option<&Value> {
        self.metadata.get(key)
    }

    /// The field's name in data files, statistics and partition values.
    pub fn physical_name(&self, mapping: ColumnMapping) -> &str {
        let mapped =
            (mapping != ColumnMapping::None).then(|| self.metadata.get(PHYSICAL_NAME)?.as_str());
        mapped.flatten().unwrap_or(&self.name)
    }

    /// The field's id under column mapping.
    pub fn id(&self) -> Option<i64> {
        self.metadata.get(FIELD_ID)?.as_i64()
    }

    /// Whether this field, or a field of a struct in it, is NOT NULL.
    pub(crate) fn has_not_null(&self) -> bool {
        !self.nullable
            || matches!(&self.data_type, DataType::Struct(fields) if fields.iter().any(Self::has_not_null))
    }

    /// Whether an expression may refer to the field. It is enough that the name is in it.
    pub(crate) fn is_named_in(&self, sql: &str) -> bool {
        let is_plain = |character: char| character.is_alphanumeric() || character == '_';
        match self.name.chars().all(is_plain) {
            true => {
                sql.split(|character| !is_plain(character)).any(|word| same_name(word, &self.name))
            }
            false => sql.to_lowercase().contains(&self.name.to_lowercase()),
        }
    }

    pub(crate) fn rename(&mut self, name: &str) {
        name.clone_into(&mut self.name);
    }

    pub(crate) fn set_comment(&mut self, comment: Option<String>) {
        match comment {
            Some(comment) => self.metadata.insert(COMMENT.to_owned(), comment.into()),
            None => self.metadata.shift_remove(COMMENT),
        };
    }

    pub(crate) fn set_default(&mut self, expression: Option<String>) {
        match expression {
            Some(expression) => self.metadata.insert(DEFAULT.to_owned(), expression.into()),
            None => self.metadata.shift_remove(DEFAULT),
        };
    }

    pub(crate) fn data_type_mut(&mut self) -> &mut DataType {
        &mut self.data_type
    }
}

/// Visits the fields of a struct and of all structs inside, parents first.
fn for_each_member(fields: Vec<&mut Field>, are_members: bool, visit: &mut dyn FnMut(&mut Field)) {
    for field in fields {
        if are_members {
            visit(field);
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
    /// Builds a schema, or says in a few words what is wrong with it.
    pub(crate) fn new(
        fields: Vec<Field>,
        mapping: ColumnMapping,
        partition_columns: &[String],
    ) -> Result<Self, String> {
        let mut schema =
            Self { fields, mapping, partition_columns: Vec::new(), tracking_columns: None };
        nested_ids::hand_down(&mut schema.fields);
        for name in partition_columns {
            let index = position(&schema.fields, name).ok_or_else(|| {
                format!("the partition column `{name}` is not a column of the table")
            })?;
            let data_type = &schema.fields[index].data_type;
            if !data_type.is_primitive() {
                return Err(format!(
                    "`{name}` has the type {data_type}, which cannot partition a table"
                ));
            }
            if schema.partition_columns.contains(&index) {
                return Err(format!("the partition column `{name}` is listed twice"));
            }
            schema.partition_columns.push(index);
        }
        for fields in schema.structs() {
            let mut seen = HashSet::new();
            if let Some(field) = fields.iter().find(|field| !seen.insert(field.name.to_lowercase()))
            {
                return Err(format!(
                    "two columns are named `{}`, and names ignore case",
                    field.name
                ));
            }
            let unmapped = |field: &&Field| match mapping {
                ColumnMapping::None => false,
                ColumnMapping::Name => !field.metadata.contains_key(PHYSICAL_NAME),
                ColumnMapping::Id => {
                    !field.metadata.contains_key(PHYSICAL_NAME) || field.id().is_none()
                }
            };
            if let Some(field) = fields.iter().find(unmapped) {
                return Err(format!(
                    "column mapping is on, but `{}` has no physical name or id",
                    field.name
                ));
            }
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
                    return Err(Cause::Unsupported { action: "reading", what }.into());
                }
            }
        }
        Ok(schema)
    }

    /// Gives each field that lacks them a physical name and an unused id. Returns the highest id.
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

    /// Appends the columns of the change data feed. They are the same throughout a file, like
    /// partition columns, except for the type of change in a change file.
    pub(crate) fn with_feed_columns(&self, of_change_files: bool) -> Self {
        let (mut schema, types) =
            (self.clone(), [DataType::String, DataType::Long, DataType::Timestamp]);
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

    /// Appends the id and the commit version of each row, under the names that files keep them by.
    pub(crate) fn with_tracking_columns(&self, names: [&str; 2]) -> Self {
        let mut schema = self.clone();
        schema.tracking_columns = Some(self.fields.len());
        schema.fields.extend(names.map(|name| Field::new(name, DataType::Long)));
        schema
    }

    /// The position of the row id, which the commit version follows. See [`crate::Snapshot::with_row_tracking`].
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

    /// The same, as [`crate::FileList::stats`] takes them.
    pub fn partition_leaves(&self) -> Vec<Leaf> {
        self.partition_fields().filter_map(|field| self.leaf(&[field.name()])).collect()
    }

    /// The invariants, an older kind of constraint: each field's name, and its condition in Spark SQL.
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

    /// The primitive column or struct field at a path of names.
    pub fn leaf(&self, path: &[impl AsRef<str>]) -> Option<Leaf> {
        let (first, rest) = path.split_first()?;
        // What a file stores of the tracking columns is not all of their values.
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

    /// The columns, and the fields of every struct.
    pub(crate) fn structs(&self) -> Vec<&[Field]> {
        let nested = self.all_fields().into_iter().filter_map(|field| match &field.data_type {
            DataType::Struct(fields) => Some(fields.as_slice()),
            _ => None,
        });
        std::iter::once(self.fields.as_slice()).chain(nested).collect()
    }
}
