//! The SQL names of types.

use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};

use super::Type;

/// Writes the type as `typeof` gives it, such as `array<decimal(10,2)>`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spatial = |srid: &Option<i32>| srid.map_or("any".to_owned(), |srid| srid.to_string());
        f.write_str(match self {
            Self::Null => "void",
            Self::Boolean => "boolean",
            Self::TinyInt => "tinyint",
            Self::SmallInt => "smallint",
            Self::Int => "int",
            Self::BigInt => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::CalendarInterval => "interval",
            Self::Variant => "variant",
            Self::Decimal(precision, scale) => return write!(f, "decimal({precision},{scale})"),
            Self::Collated(collation) => return write!(f, "string collate {}", collation.name),
            Self::Time(precision) => return write!(f, "time({precision})"),
            Self::YearMonth(first, last) | Self::DayTime(first, last) if first == last => {
                return write!(f, "interval {}", first.name());
            }
            Self::YearMonth(first, last) | Self::DayTime(first, last) => {
                return write!(f, "interval {} to {}", first.name(), last.name());
            }
            Self::Geometry(srid) => return write!(f, "geometry({})", spatial(srid)),
            Self::Geography(srid) => return write!(f, "geography({})", spatial(srid)),
            Self::Array(element) => return write!(f, "array<{element}>"),
            Self::Map(key, value) => return write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|field| format!("{}:{}", field.name, field.ty));
                return write!(f, "struct<{}>", fields.collect::<Vec<_>>().join(","));
            }
        })
    }
}

/// Returns the Arrow type of Spark's TIMESTAMP in the given time zone.
pub fn timestamp(time_zone: &str) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(time_zone.into()))
}

/// The metadata key under which [`with_type`] records a type.
const TYPE_KEY: &str = "delta-sql.type";

/// Records `ty` in `field` if showing its values needs more than their Arrow type, as it does for
/// an interval with its fields.
pub fn with_type(mut field: arrow::datatypes::Field, ty: &Type) -> arrow::datatypes::Field {
    if ty.contains(&|part| part.is_ansi_interval() || matches!(part, Type::Time(_))) {
        field.metadata_mut().insert(TYPE_KEY.to_owned(), serde_json::json!(ty).to_string());
    }
    field
}

/// Returns the type that [`with_type`] has recorded in `field`.
pub(crate) fn recorded_type(field: &arrow::datatypes::Field) -> Option<Type> {
    serde_json::from_str(field.metadata().get(TYPE_KEY)?).ok()
}

/// Returns the SQL name of a field's type.
pub fn type_name(field: &arrow::datatypes::Field) -> String {
    if let Some(ty) = recorded_type(field) {
        return ty.to_string();
    }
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
