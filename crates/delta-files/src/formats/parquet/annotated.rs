//! Decodes the Parquet logical types whose raw bytes are not usable as is: UUID, INTERVAL and
//! VARIANT.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, IntervalDayTime};
use delta_error::{Error, ErrorClass, Result};
use delta_parquet::ParquetFile;
use delta_spark::{try_cast, variant};

use super::{conform, inferred_type};

/// Whether `field` or any field nested in it satisfies `test`.
fn holds(field: &Field, test: fn(&Field) -> bool) -> bool {
    test(field)
        || match field.data_type() {
            DataType::Struct(fields) => fields.iter().any(|field| holds(field, test)),
            DataType::List(part) | DataType::Map(part, _) => holds(part, test),
            _ => false,
        }
}

/// Whether a field is or contains a shredded variant, that is, a variant with a `typed_value`
/// field.
pub(crate) fn holds_shredded_variant(field: &Field) -> bool {
    holds(field, |field| {
        field.extension_type_name() == Some(ParquetFile::VARIANT)
            && matches!(field.data_type(), DataType::Struct(parts) if parts.find("typed_value").is_some())
    })
}

/// Converts UUIDs and intervals to strings and unshreds variants, at any nesting depth.
pub(super) fn decode(values: &ArrayRef, stored: &Field) -> Result<ArrayRef> {
    let texts = |text: fn(&[u8]) -> Option<String>| -> Result<ArrayRef> {
        let invalid = || {
            Error::new(
                ErrorClass::MalformedRecordInParsing,
                "a value does not fit its Parquet annotation",
            )
        };
        let all = values.as_fixed_size_binary_opt().ok_or_else(invalid)?.iter();
        let all = all.map(|bytes| bytes.map(|bytes| text(bytes).ok_or_else(invalid)).transpose());
        Ok(Arc::new(all.collect::<Result<StringArray>>()?))
    };
    match stored.extension_type_name() {
        Some(ParquetFile::UUID) => {
            texts(|bytes| Some(uuid::Uuid::from_slice(bytes).ok()?.to_string()))
        }
        Some(ParquetFile::INTERVAL) => texts(interval),
        Some(ParquetFile::VARIANT) => Ok(variant::unshred(values)?),
        None if holds(stored, |field| field.extension_type_name().is_some())
            && let Ok(inferred_type) = inferred_type(stored) =>
        {
            let to = inferred_type.data_type(None).to_arrow("UTC");
            conform(values, stored, &to, &|values, stored, to| {
                try_cast(&decode(values, stored)?, to, false)
            })
        }
        _ => Ok(Arc::clone(values)),
    }
}

/// Like [`decode`], for values that will be cast to `to`. A UUID that is read as binary keeps its
/// bytes.
pub(super) fn decode_for(values: &ArrayRef, stored: &Field, to: &DataType) -> Result<ArrayRef> {
    match values.as_struct_opt() {
        // Writers without variant support copy variants as plain structs, so recognize a variant by
        // its `metadata` field.
        Some(parts) if variant::is_variant(to) && parts.column_by_name("metadata").is_some() => {
            Ok(variant::unshred(values)?)
        }
        _ if to.is_binary() && stored.extension_type_name() == Some(ParquetFile::UUID) => {
            Ok(Arc::clone(values))
        }
        _ => decode(values, stored),
    }
}

/// Formats a 12-byte Parquet INTERVAL, such as `14 mons 3 days 1.500 secs`.
fn interval(bytes: &[u8]) -> Option<String> {
    let ([months, days, millis], []) = bytes.as_chunks() else { return None };
    let [months, days, millis] = [months, days, millis].map(|part| i32::from_le_bytes(*part));
    let rest =
        arrow::array::IntervalDayTimeArray::from_value(IntervalDayTime::new(days, millis), 1);
    let rest = arrow::util::display::array_value_to_string(&rest, 0).ok()?;
    Some(match (months, days, millis) {
        (0, ..) => rest,
        (_, 0, 0) => format!("{months} mons"),
        _ => format!("{months} mons {rest}"),
    })
}
