//! Spark's data types, how they map to Arrow's, and how they are coerced.

mod arrow;
mod coercion;
mod collation;
mod names;

pub(crate) use coercion::can_store_assign;
pub use coercion::{common_type, common_type_by_position, tightest_common_type};
pub use collation::Collation;
use delta_error::Result;
use delta_syntax::ast;
pub use delta_syntax::ast::IntervalField;
pub(crate) use names::recorded_type;
pub use names::{name_of, timestamp, type_name, with_type};
use serde::{Deserialize, Serialize};

/// The most digits that a decimal has.
pub const MAX_PRECISION: u8 = 38;

/// A Spark data type. Every value may be NULL.
///
/// It says more than the [Arrow type](Self::to_arrow) that holds its values, which has neither
/// an interval's fields nor a collation.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// VOID, the type of the literal NULL.
    Null,
    /// BOOLEAN.
    Boolean,
    /// TINYINT.
    TinyInt,
    /// SMALLINT.
    SmallInt,
    /// INT.
    Int,
    /// BIGINT.
    BigInt,
    /// FLOAT.
    Float,
    /// DOUBLE.
    Double,
    /// DECIMAL, with its precision and scale.
    Decimal(u8, u8),
    /// STRING with the default collation, which compares bytes.
    String,
    /// STRING with another collation.
    Collated(Collation),
    /// BINARY.
    Binary,
    /// DATE.
    Date,
    /// TIME, with the number of digits after the seconds.
    Time(u8),
    /// TIMESTAMP, an instant.
    Timestamp,
    /// TIMESTAMP_NTZ, a date and time without a zone.
    TimestampNtz,
    /// An interval of months, with its first and last field.
    YearMonth(IntervalField, IntervalField),
    /// An interval of microseconds, with its first and last field.
    DayTime(IntervalField, IntervalField),
    /// An interval of months, days and microseconds, which has no order.
    CalendarInterval,
    /// VARIANT.
    Variant,
    /// GEOMETRY, with its spatial reference system if all values have the same.
    Geometry(Option<i32>),
    /// GEOGRAPHY, with its spatial reference system if all values have the same.
    Geography(Option<i32>),
    /// ARRAY, with the type of its elements.
    Array(Box<Type>),
    /// MAP, with the types of its keys and values.
    Map(Box<Type>, Box<Type>),
    /// STRUCT.
    Struct(Vec<StructField>),
}

/// A field of a struct type.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StructField {
    /// The field's name.
    pub name: String,
    /// The field's type.
    pub ty: Type,
}

impl Type {
    /// INTERVAL YEAR TO MONTH.
    pub const YEAR_TO_MONTH: Self = Self::YearMonth(IntervalField::Year, IntervalField::Month);
    /// INTERVAL DAY TO SECOND.
    pub const DAY_TO_SECOND: Self = Self::DayTime(IntervalField::Day, IntervalField::Second);

    /// Returns `ARRAY<element>`.
    pub fn array(element: Self) -> Self {
        Self::Array(Box::new(element))
    }

    /// Returns `MAP<key, value>`.
    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(Box::new(key), Box::new(value))
    }

    /// Returns the struct type with these names and types.
    pub fn structure<N: Into<String>>(fields: impl IntoIterator<Item = (N, Self)>) -> Self {
        let fields = fields.into_iter().map(|(name, ty)| StructField { name: name.into(), ty });
        Self::Struct(fields.collect())
    }

    /// Converts a type as SQL writes it. CHAR and VARCHAR become STRING, as in Spark's queries.
    ///
    /// # Errors
    /// If the type has a collation that is not supported.
    pub fn from_syntax(data_type: &ast::DataType) -> Result<Self> {
        use ast::DataType as Sql;
        Ok(match data_type {
            Sql::Void => Self::Null,
            Sql::Boolean => Self::Boolean,
            Sql::TinyInt => Self::TinyInt,
            Sql::SmallInt => Self::SmallInt,
            Sql::Int => Self::Int,
            Sql::BigInt => Self::BigInt,
            Sql::Float => Self::Float,
            Sql::Double => Self::Double,
            Sql::Decimal(precision, scale) => Self::Decimal(*precision, *scale),
            Sql::String(None) | Sql::Char(_) | Sql::Varchar(_) => Self::String,
            Sql::String(Some(name)) => Self::collated(Collation::resolve(name)?),
            Sql::Binary => Self::Binary,
            Sql::Date => Self::Date,
            Sql::Time(precision) => Self::Time(*precision),
            Sql::Timestamp => Self::Timestamp,
            Sql::TimestampNtz => Self::TimestampNtz,
            Sql::Interval(first, last) if *first < IntervalField::Day => {
                Self::YearMonth(*first, *last)
            }
            Sql::Interval(first, last) => Self::DayTime(*first, *last),
            Sql::CalendarInterval => Self::CalendarInterval,
            Sql::Variant => Self::Variant,
            Sql::Geometry(srid) => Self::Geometry(*srid),
            Sql::Geography(srid) => Self::Geography(*srid),
            Sql::Array(element) => Self::array(Self::from_syntax(element)?),
            Sql::Map(key, value) => Self::map(Self::from_syntax(key)?, Self::from_syntax(value)?),
            Sql::Struct(fields) => {
                let fields = fields
                    .iter()
                    .map(|field| Ok((field.name.as_str(), Self::from_syntax(&field.data_type)?)));
                Self::structure(fields.collect::<Result<Vec<_>>>()?)
            }
        })
    }

    /// Returns whether this is TINYINT, SMALLINT, INT or BIGINT.
    pub fn is_integral(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    /// Returns whether this is FLOAT or DOUBLE.
    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// Returns whether this is an integer, a float or a decimal.
    pub fn is_numeric(&self) -> bool {
        self.is_integral() || self.is_floating() || matches!(self, Self::Decimal(..))
    }

    /// Returns whether this is STRING, with any collation.
    pub fn is_string(&self) -> bool {
        matches!(self, Self::String | Self::Collated(_))
    }

    /// Returns whether this is DATE or a timestamp.
    pub fn is_datetime(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampNtz)
    }

    /// Returns whether this is an interval with fields.
    pub fn is_ansi_interval(&self) -> bool {
        matches!(self, Self::YearMonth(..) | Self::DayTime(..))
    }

    /// Returns whether this is an interval of any kind, also a calendar interval.
    pub fn is_interval(&self) -> bool {
        self.is_ansi_interval() || *self == Self::CalendarInterval
    }

    /// Returns whether this is an array, a map or a struct.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    /// Returns whether this is what Spark calls atomic: neither nested, nor VOID, nor a calendar
    /// interval.
    pub fn is_atomic(&self) -> bool {
        !self.is_nested() && !matches!(self, Self::Null | Self::CalendarInterval)
    }

    /// Returns whether values of this type can be sorted, and so compared.
    pub fn is_orderable(&self) -> bool {
        !self.contains(&|part| {
            matches!(
                part,
                Self::Map(..)
                    | Self::CalendarInterval
                    | Self::Variant
                    | Self::Geometry(_)
                    | Self::Geography(_)
            )
        })
    }

    /// Returns whether `test` holds for this type, or for one inside of it at any depth.
    pub fn contains(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(element) => element.contains(test),
                Self::Map(key, value) => key.contains(test) || value.contains(test),
                Self::Struct(fields) => fields.iter().any(|field| field.ty.contains(test)),
                _ => false,
            }
    }

    /// Returns the precision and scale of the decimal type that stands for an integer or decimal
    /// type in arithmetic.
    pub fn digits(&self) -> Option<(u8, u8)> {
        match self {
            Self::TinyInt => Some((3, 0)),
            Self::SmallInt => Some((5, 0)),
            Self::Int => Some((10, 0)),
            Self::BigInt => Some((20, 0)),
            Self::Decimal(precision, scale) => Some((*precision, *scale)),
            _ => None,
        }
    }
}
