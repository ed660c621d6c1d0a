//! The types of columns.

use std::fmt;

use super::{Field, json};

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

    /// Returns a decimal type, or `None` unless `precision` is 1 to 38 and `scale` is at most
    /// `precision`.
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

    /// Formats the type as Spark SQL. If this type is a string, `own` replaces the name `string`,
    /// as in `varchar(3)`. `declared` returns that replacement for each nested field.
    pub(super) fn to_sql(
        &self,
        own: Option<&str>,
        declared: &dyn Fn(&Field) -> Option<&str>,
    ) -> String {
        let of = |field: &Field| field.data_type.to_sql(declared(field), declared);
        match self {
            Self::Byte => "tinyint".to_owned(),
            Self::Short => "smallint".to_owned(),
            Self::Integer => "int".to_owned(),
            Self::Long => "bigint".to_owned(),
            Self::String => own.unwrap_or("string").to_owned(),
            Self::Array(element) => format!("array<{}>", of(element)),
            Self::Map(key, value) => format!("map<{},{}>", of(key), of(value)),
            Self::Struct(fields) => {
                let member = |field: &Field| {
                    if field.name.chars().all(|c| c.is_alphanumeric() || c == '_') {
                        format!("{}:{}", field.name, of(field))
                    } else {
                        format!("`{}`:{}", field.name.replace('`', "``"), of(field))
                    }
                };
                format!("struct<{}>", fields.iter().map(member).collect::<Vec<_>>().join(","))
            }
            primitive => json::primitive_name(primitive),
        }
    }

    /// Returns whether this is a scalar type: any type but VOID, VARIANT, array, map and struct.
    pub fn is_primitive(&self) -> bool {
        !matches!(
            self,
            Self::Void | Self::Variant | Self::Array(_) | Self::Map(..) | Self::Struct(_)
        )
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_sql(None, &|_| None))
    }
}
