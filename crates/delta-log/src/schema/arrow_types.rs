//! Conversion between Delta types and Arrow types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{
    DataType as Arrow, Field as ArrowField, Fields, IntervalUnit, Schema as ArrowSchema, TimeUnit,
};
use delta_error::ErrorClass;
use delta_parquet::ParquetFile;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::{ColumnMapping, DataType, Field, Schema};
use crate::error::{Error, Result};

const EXTENSION_KEY: &str = "ARROW:extension:name";

/// The purpose of an Arrow schema, which decides its names, metadata and nested types.
#[derive(Clone, Copy)]
enum Target<'a> {
    /// The schema that queries see. Every column is nullable, as in Spark: writers have not always
    /// enforced NOT NULL, and a column may be missing from an old file.
    Query { time_zone: &'a str },
    /// The schema of data files, which has physical names and field ids, and no void fields.
    File(ColumnMapping),
}

impl Schema {
    /// Returns the Arrow schema that queries see. TIMESTAMP columns get the zone `time_zone`.
    pub fn to_arrow(&self, time_zone: &str) -> ArrowSchema {
        ArrowSchema::new(
            self.fields.iter().map(|field| field.to_arrow(time_zone)).collect::<Fields>(),
        )
    }

    pub(crate) fn to_file_schema(&self, with_partition_columns: bool) -> ArrowSchema {
        let columns = self.fields.iter().enumerate();
        let data = columns
            .filter(|(index, _)| with_partition_columns || !self.partition_columns.contains(index));
        ArrowSchema::new(struct_fields(
            data.map(|(_, field)| field),
            Target::File(self.mapping),
            true,
        ))
    }
}

impl DataType {
    /// Returns the Arrow type of a top-level column of this type. A TIMESTAMP gets the zone
    /// `time_zone`.
    pub fn to_arrow(&self, time_zone: &str) -> Arrow {
        arrow_type(self, Target::Query { time_zone }, true)
    }
}

impl Field {
    /// Returns the Arrow field that queries see. A TIMESTAMP gets the zone `time_zone`.
    pub fn to_arrow(&self, time_zone: &str) -> ArrowField {
        arrow_field(self, Target::Query { time_zone }, true)
    }

    /// Returns the nullable Delta field that can hold an Arrow field's values. Unsigned integers
    /// take the next wider type, and timestamps become microseconds.
    ///
    /// # Errors
    ///
    /// Fails if the field has a type that Delta cannot store, such as an interval.
    pub fn from_arrow(field: &ArrowField) -> Result<Self> {
        let data_type = delta_type(field).map_err(|inner| {
            Error::refused(ErrorClass::DeltaUnsupportedDataTypes, format!(
                "the column `{}` holds the type {inner}, which Delta tables cannot store. Cast it \
                 to another type, such as STRING",
                field.name()
            )).about(field.name())
        })?;
        Ok(Self::new(field.name(), data_type))
    }
}

fn struct_fields<'a>(fields: impl Iterator<Item = &'a Field>, target: Target, top: bool) -> Fields {
    let is_stored = |field: &&Field| field.data_type != DataType::Void;
    let fields = fields.filter(|field| matches!(target, Target::Query { .. }) || is_stored(field));
    fields.map(|field| arrow_field(field, target, top)).collect()
}

fn arrow_field(field: &Field, target: Target, top: bool) -> ArrowField {
    let mut metadata = HashMap::new();
    let name = match target {
        Target::Query { .. } => {
            if field.data_type == DataType::Variant {
                metadata.insert(EXTENSION_KEY.to_owned(), ParquetFile::VARIANT.to_owned());
            }
            // Queries need the declared length to pad the values that they compare with a CHAR(n)
            // column.
            if let Some(declared) =
                field.declared_type().filter(|declared| top && declared.starts_with("char("))
            {
                metadata.insert(super::CHAR_VARCHAR.to_owned(), declared.to_owned());
            }
            &field.name
        }
        Target::File(mapping) => {
            if let Some(id) = field.id().filter(|_| mapping != ColumnMapping::None) {
                metadata.insert(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string());
            }
            field.physical_name(mapping)
        }
    };
    ArrowField::new(name, arrow_type(&field.data_type, target, top), true).with_metadata(metadata)
}

fn arrow_type(data_type: &DataType, target: Target, top: bool) -> Arrow {
    match data_type {
        DataType::Void => Arrow::Null,
        DataType::Boolean => Arrow::Boolean,
        DataType::Byte => Arrow::Int8,
        DataType::Short => Arrow::Int16,
        DataType::Integer => Arrow::Int32,
        DataType::Long => Arrow::Int64,
        DataType::Float => Arrow::Float32,
        DataType::Double => Arrow::Float64,
        DataType::Decimal(precision, scale) => Arrow::Decimal128(*precision, scale.cast_signed()),
        // String views decode and filter faster, but functions on nested values support `Utf8`
        // better.
        DataType::String if top => Arrow::Utf8View,
        DataType::String => Arrow::Utf8,
        DataType::Binary => Arrow::Binary,
        DataType::Date => Arrow::Date32,
        DataType::Timestamp => {
            let zone = if let Target::Query { time_zone } = target { time_zone } else { "UTC" };
            Arrow::Timestamp(TimeUnit::Microsecond, Some(zone.into()))
        }
        DataType::TimestampNtz => Arrow::Timestamp(TimeUnit::Microsecond, None),
        DataType::Variant => Arrow::Struct(
            ["metadata", "value"]
                .map(|name| ArrowField::new(name, Arrow::Binary, false))
                .into_iter()
                .collect(),
        ),
        DataType::Array(element) => {
            let field = arrow_field(element, target, false);
            let name = if let Target::File(_) = target {
                "element"
            } else {
                ArrowField::LIST_FIELD_DEFAULT_NAME
            };
            Arrow::List(Arc::new(field.with_name(name)))
        }
        DataType::Map(key, value) => {
            let entry = [
                arrow_field(key, target, false).with_nullable(false),
                arrow_field(value, target, false),
            ];
            let name = if let Target::File(_) = target { "key_value" } else { "entries" };
            Arrow::Map(
                Arc::new(ArrowField::new(name, Arrow::Struct(entry.into_iter().collect()), false)),
                false,
            )
        }
        DataType::Struct(fields) => Arrow::Struct(struct_fields(fields.iter(), target, false)),
    }
}

/// Converts an Arrow field's type to a Delta type. The error is the innermost Arrow type that Delta
/// cannot store.
fn delta_type(field: &ArrowField) -> Result<DataType, Arrow> {
    // An expression drops the variant extension name, so a variant is also recognized by its struct
    // type. This is unambiguous, since structs built in SQL have only nullable fields.
    if field.extension_type_name() == Some(ParquetFile::VARIANT)
        || *field.data_type() == DataType::Variant.to_arrow("")
    {
        return Ok(DataType::Variant);
    }
    if field.extension_type_name() == Some(ParquetFile::INTERVAL) {
        return Err(Arrow::Interval(IntervalUnit::MonthDayNano));
    }
    let unsupported = || field.data_type().clone();
    Ok(match field.data_type() {
        Arrow::Null => DataType::Void,
        Arrow::Boolean => DataType::Boolean,
        Arrow::Int8 => DataType::Byte,
        Arrow::Int16 | Arrow::UInt8 => DataType::Short,
        Arrow::Int32 | Arrow::UInt16 => DataType::Integer,
        Arrow::Int64 | Arrow::UInt32 => DataType::Long,
        Arrow::UInt64 => DataType::Decimal(20, 0),
        Arrow::Float16 | Arrow::Float32 => DataType::Float,
        Arrow::Float64 => DataType::Double,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale)
        | Arrow::Decimal256(precision, scale) => {
            let scale = u64::try_from(*scale).map_err(|_| unsupported())?;
            DataType::decimal((*precision).into(), scale).ok_or_else(unsupported)?
        }
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => DataType::String,
        Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
            DataType::Binary
        }
        Arrow::Date32 | Arrow::Date64 => DataType::Date,
        Arrow::Timestamp(_, Some(_)) => DataType::Timestamp,
        Arrow::Timestamp(_, None) => DataType::TimestampNtz,
        Arrow::Dictionary(_, values) => {
            delta_type(&field.clone().with_data_type(values.as_ref().clone()))?
        }
        Arrow::List(element) | Arrow::LargeList(element) | Arrow::FixedSizeList(element, _) => {
            DataType::array(delta_type(element)?)
        }
        Arrow::Map(entries, _) => match delta_type(entries)?.children().as_slice() {
            [key, value] => DataType::map(key.data_type.clone(), value.data_type.clone()),
            _ => return Err(unsupported()),
        },
        Arrow::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| Ok(Field::new(field.name(), delta_type(field)?)))
                .collect::<Result<_, Arrow>>()?,
        ),
        _ => return Err(unsupported()),
    })
}
