//! Data types as SQL writes them.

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

/// A field of an interval type, from the largest to the smallest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize)]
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
