//! Maps Spark's types to Arrow's and back.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use delta_error::{Error, ErrorClass, Result};

use super::{MAX_PRECISION, Type, timestamp};

impl Type {
    /// Returns the Arrow type of an expression or a column of this type, which is also the one
    /// that a Delta table's scan gives, but for arrays of variants. A string is `Utf8View`, but
    /// `Utf8` inside of a nested value.
    pub fn to_arrow(&self, time_zone: &str) -> DataType {
        if self.is_string() { DataType::Utf8View } else { self.to_nested_arrow(time_zone) }
    }

    /// Returns the Arrow field that holds values of this type inside of a nested value.
    pub(crate) fn to_nested_field(&self, name: &str, time_zone: &str) -> Field {
        if *self == Self::Variant {
            return delta_log::Field::new(name, delta_log::DataType::Variant).to_arrow(time_zone);
        }
        Field::new(name, self.to_nested_arrow(time_zone), true)
    }

    fn to_nested_arrow(&self, time_zone: &str) -> DataType {
        let field = |name, ty: &Self| ty.to_nested_field(name, time_zone);
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => {
                DataType::Decimal128(*precision, scale.cast_signed())
            }
            Self::String | Self::Collated(_) => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time(_) => DataType::Time64(TimeUnit::Nanosecond),
            Self::Timestamp => timestamp(time_zone),
            Self::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::YearMonth(..) => DataType::Interval(IntervalUnit::YearMonth),
            Self::DayTime(..) => DataType::Duration(TimeUnit::Microsecond),
            Self::CalendarInterval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Variant => delta_log::DataType::Variant.to_arrow(time_zone),
            Self::Geometry(_) | Self::Geography(_) => DataType::Struct(
                vec![field("srid", &Self::Int), field("wkb", &Self::Binary)].into(),
            ),
            // Elements are not marked as variants. DataFusion drops their metadata wherever it takes
            // a single value, as in a window or a cross join, and then finds two different types.
            Self::Array(element) => DataType::new_list(element.to_nested_arrow(time_zone), true),
            Self::Map(key, value) => {
                let entry = vec![field("key", key).with_nullable(false), field("value", value)];
                DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
            }
            Self::Struct(fields) => {
                DataType::Struct(fields.iter().map(|own| field(&own.name, &own.ty)).collect())
            }
        }
    }

    /// Returns the type that holds the values of an Arrow type. An unsigned integer takes the next
    /// wider type.
    ///
    /// # Errors
    /// If Spark has no such type, as for a union or a decimal of more than 38 digits.
    pub fn from_arrow(data_type: &DataType) -> Result<Self> {
        use DataType as Arrow;
        let of = |field: &FieldRef| Self::from_arrow(field.data_type());
        Ok(match data_type {
            Arrow::Null => Self::Null,
            Arrow::Boolean => Self::Boolean,
            Arrow::Int8 => Self::TinyInt,
            Arrow::Int16 | Arrow::UInt8 => Self::SmallInt,
            Arrow::Int32 | Arrow::UInt16 => Self::Int,
            Arrow::Int64 | Arrow::UInt32 => Self::BigInt,
            Arrow::UInt64 => Self::Decimal(20, 0),
            Arrow::Float16 | Arrow::Float32 => Self::Float,
            Arrow::Float64 => Self::Double,
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale)
                if *precision <= MAX_PRECISION && *scale >= 0 =>
            {
                Self::Decimal(*precision, scale.cast_unsigned())
            }
            Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => Self::String,
            Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
                Self::Binary
            }
            Arrow::Date32 | Arrow::Date64 => Self::Date,
            Arrow::Time32(_) | Arrow::Time64(_) => Self::Time(6),
            Arrow::Timestamp(_, Some(_)) => Self::Timestamp,
            Arrow::Timestamp(_, None) => Self::TimestampNtz,
            Arrow::Interval(IntervalUnit::YearMonth) => Self::YEAR_TO_MONTH,
            Arrow::Interval(_) => Self::CalendarInterval,
            Arrow::Duration(_) => Self::DAY_TO_SECOND,
            Arrow::Dictionary(_, values) => Self::from_arrow(values)?,
            Arrow::List(element)
            | Arrow::LargeList(element)
            | Arrow::ListView(element)
            | Arrow::LargeListView(element)
            | Arrow::FixedSizeList(element, _) => Self::array(of(element)?),
            Arrow::Map(entries, _)
                if let Arrow::Struct(entry) = entries.data_type()
                    && let [key, value] = &entry[..] =>
            {
                Self::map(of(key)?, of(value)?)
            }
            Arrow::Struct(fields)
                if fields.len() == 2
                    && !fields[0].is_nullable()
                    && *data_type == Self::Variant.to_arrow("UTC") =>
            {
                Self::Variant
            }
            Arrow::Struct(fields) => {
                let fields = fields.iter().map(|field| Ok((field.name(), of(field)?)));
                Self::structure(fields.collect::<Result<Vec<_>>>()?)
            }
            other => {
                return Err(Error::new(
                    ErrorClass::UnsupportedDatatype,
                    format!("Arrow's type {other} is not supported, since Spark has none like it"),
                ));
            }
        })
    }
}
