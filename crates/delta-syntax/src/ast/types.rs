//! Data types as SQL writes them.

use std::fmt;

use crate::names::{quote_name, quote_text};

/// A data type in a cast, a typed literal or a schema given as text.
#[derive(Debug, Clone, PartialEq)]
pub enum DataType {
    /// `VOID`, the type of NULL.
    Void,
    /// `BOOLEAN`.
    Boolean,
    /// `TINYINT` or `BYTE`.
    TinyInt,
    /// `SMALLINT` or `SHORT`.
    SmallInt,
    /// `INT` or `INTEGER`.
    Int,
    /// `BIGINT` or `LONG`.
    BigInt,
    /// `FLOAT` or `REAL`.
    Float,
    /// `DOUBLE`.
    Double,
    /// `DECIMAL(precision, scale)`. The parser has checked both, and filled in the defaults.
    Decimal(u8, u8),
    /// `STRING`, with the name after `COLLATE`.
    String(Option<String>),
    /// `CHAR(n)`.
    Char(u32),
    /// `VARCHAR(n)`.
    Varchar(u32),
    /// `BINARY`.
    Binary,
    /// `DATE`.
    Date,
    /// `TIME(precision)`.
    Time(u8),
    /// `TIMESTAMP` or `TIMESTAMP_LTZ`.
    Timestamp,
    /// `TIMESTAMP_NTZ`.
    TimestampNtz,
    /// `INTERVAL first TO last`. Both fields are of one kind, and may be the same.
    Interval(IntervalField, IntervalField),
    /// `INTERVAL` without fields, which has months, days and a time.
    CalendarInterval,
    /// `VARIANT`.
    Variant,
    /// `GEOMETRY(srid)`, or `None` for `GEOMETRY(ANY)`.
    Geometry(Option<i32>),
    /// `GEOGRAPHY(srid)`, or `None` for `GEOGRAPHY(ANY)`.
    Geography(Option<i32>),
    /// `ARRAY<element>`.
    Array(Box<DataType>),
    /// `MAP<key, value>`.
    Map(Box<DataType>, Box<DataType>),
    /// `STRUCT<name: type, ..>`.
    Struct(Vec<StructField>),
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("VOID"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::TinyInt => f.write_str("TINYINT"),
            Self::SmallInt => f.write_str("SMALLINT"),
            Self::Int => f.write_str("INT"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal(precision, scale) => write!(f, "DECIMAL({precision},{scale})"),
            Self::String(None) => f.write_str("STRING"),
            Self::String(Some(collation)) => write!(f, "STRING COLLATE {}", quote_name(collation)),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::Varchar(length) => write!(f, "VARCHAR({length})"),
            Self::Binary => f.write_str("BINARY"),
            Self::Date => f.write_str("DATE"),
            Self::Time(precision) => write!(f, "TIME({precision})"),
            Self::Timestamp => f.write_str("TIMESTAMP"),
            Self::TimestampNtz => f.write_str("TIMESTAMP_NTZ"),
            Self::Interval(first, last) => {
                write!(f, "INTERVAL {}", first.name().to_uppercase())?;
                if first == last { Ok(()) } else { write!(f, " TO {}", last.name().to_uppercase()) }
            }
            Self::CalendarInterval => f.write_str("INTERVAL"),
            Self::Variant => f.write_str("VARIANT"),
            Self::Geometry(Some(srid)) => write!(f, "GEOMETRY({srid})"),
            Self::Geometry(None) => f.write_str("GEOMETRY(ANY)"),
            Self::Geography(Some(srid)) => write!(f, "GEOGRAPHY({srid})"),
            Self::Geography(None) => f.write_str("GEOGRAPHY(ANY)"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(StructField::to_string).collect();
                write!(f, "STRUCT<{}>", fields.join(", "))
            }
        }
    }
}

/// A field of a struct type, or a column of a schema given as text.
#[derive(Debug, Clone, PartialEq)]
pub struct StructField {
    /// The field's name.
    pub name: String,
    /// The field's type.
    pub data_type: DataType,
    /// Whether `NOT NULL` was left out.
    pub is_nullable: bool,
    /// The text after `COMMENT`.
    pub comment: Option<String>,
}

impl fmt::Display for StructField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, data_type, is_nullable, comment } = self;
        write!(f, "{}: {data_type}", quote_name(name))?;
        if !is_nullable {
            f.write_str(" NOT NULL")?;
        }
        comment.iter().try_for_each(|comment| write!(f, " COMMENT {}", quote_text(comment)))
    }
}

/// A field of an interval type, from the largest to the smallest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
#[expect(missing_docs, reason = "each variant is the keyword of its name")]
pub enum IntervalField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl IntervalField {
    /// Returns the months in a year or a month, or the microseconds in any other field.
    pub fn size(self) -> i64 {
        match self {
            Self::Year => 12,
            Self::Month => 1,
            Self::Day => 86_400_000_000,
            Self::Hour => 3_600_000_000,
            Self::Minute => 60_000_000,
            Self::Second => 1_000_000,
        }
    }

    /// Returns the field's keyword in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Minute => "minute",
            Self::Second => "second",
        }
    }
}
