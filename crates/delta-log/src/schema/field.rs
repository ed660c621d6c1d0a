//! A column or nested field, with accessors for its Delta metadata.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::json::ExtraJson;
use super::{CHAR_VARCHAR, ColumnMapping, DataType, FIELD_ID, PHYSICAL_NAME, identity, same_name};

const GENERATION: &str = "delta.generationExpression";
const DEFAULT: &str = "CURRENT_DEFAULT";
const COMMENT: &str = "comment";

/// A column, or a part of a nested column.
#[derive(Debug, Clone)]
pub struct Field {
    pub(super) name: String,
    pub(super) data_type: DataType,
    pub(super) nullable: bool,
    pub(super) metadata: Map<String, Value>,
    /// The parts of the field's JSON that are not interpreted, kept so that a schema change can
    /// write them back.
    pub(super) extra_json: Option<Arc<ExtraJson>>,
}

/// Equality ignores the high-water mark of an identity column, which changes with ordinary writes.
impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        let is_within = |left: &Self, right: &Self| {
            left.metadata.iter().all(|(key, value)| {
                key == identity::HIGH_WATER_MARK || right.metadata.get(key) == Some(value)
            })
        };
        (&self.name, &self.data_type, self.nullable)
            == (&other.name, &other.data_type, other.nullable)
            && is_within(self, other)
            && is_within(other, self)
    }
}

impl Field {
    /// Creates a nullable field without metadata.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type,
            nullable: true,
            metadata: Map::new(),
            extra_json: None,
        }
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

    /// Makes this a generated column, which writers compute from other columns with a Spark SQL
    /// expression.
    #[must_use]
    pub fn generated_as(mut self, expression: impl Into<String>) -> Self {
        self.metadata.insert(GENERATION.to_owned(), expression.into().into());
        self
    }

    /// Sets the column's default value, as a Spark SQL expression.
    #[must_use]
    pub fn with_default(mut self, expression: impl Into<String>) -> Self {
        self.set_default(Some(expression.into()));
        self
    }

    /// Records the type as it was declared, such as `array<varchar(3)>`. The field's own data type
    /// has `string` in place of each `char(n)` and `varchar(n)`.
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

    /// Returns the Spark SQL expression that computes the column, if it is a generated column.
    pub fn generation_expression(&self) -> Option<&str> {
        self.metadata.get(GENERATION)?.as_str()
    }

    /// Returns the column's default value, as a Spark SQL expression.
    pub fn default_expression(&self) -> Option<&str> {
        self.metadata.get(DEFAULT)?.as_str()
    }

    /// Returns the type as it was declared, if that contains `char(n)` or `varchar(n)`.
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

    /// Returns whether the expression `sql` may refer to this field. It only searches the text for
    /// the field's name, so there can be false positives.
    pub(crate) fn is_named_in(&self, sql: &str) -> bool {
        let is_plain = |character: char| character.is_alphanumeric() || character == '_';
        if self.name.chars().all(is_plain) {
            sql.split(|character| !is_plain(character)).any(|word| same_name(word, &self.name))
        } else {
            sql.to_lowercase().contains(&self.name.to_lowercase())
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
