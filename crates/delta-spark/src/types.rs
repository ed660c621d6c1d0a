//! Maps Spark's types to Arrow's, and Arrow's types to their SQL names.

use arrow::datatypes::{DataType, TimeUnit};

/// Returns the Arrow type of Spark's TIMESTAMP in the given time zone.
pub fn timestamp(time_zone: &str) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(time_zone.into()))
}

/// Returns the SQL name of a field's type.
pub fn type_name(field: &arrow::datatypes::Field) -> String {
    match (delta_log::Field::from_arrow(field), field.data_type()) {
        (Ok(field), _) => field.data_type().to_string(),
        (_, DataType::Interval(_) | DataType::Duration(_)) => "interval".to_owned(),
        (_, DataType::Time32(_) | DataType::Time64(_)) => "time".to_owned(),
        (_, other) => other.to_string().to_lowercase(),
    }
}

/// Returns the SQL name of an Arrow type.
pub fn name_of(data_type: &DataType) -> String {
    type_name(&arrow::datatypes::Field::new("", data_type.clone(), true))
}

/// Returns the precision and scale of a decimal type that holds every value of the type `number`,
/// or `None` unless that is an integer, `Decimal128` or `Null`.
pub(crate) fn digits_of(number: &DataType) -> Option<(u8, i8)> {
    Some(match number {
        DataType::Decimal128(precision, scale) => (*precision, *scale),
        DataType::Null => (1, 0),
        DataType::Int8 | DataType::UInt8 => (3, 0),
        DataType::Int16 | DataType::UInt16 => (5, 0),
        DataType::Int32 | DataType::UInt32 => (10, 0),
        DataType::Int64 | DataType::UInt64 => (20, 0),
        _ => return None,
    })
}
