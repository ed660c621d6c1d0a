//! Casts from and to VARIANT. A value in a variant is cast as one of its own SQL type would be.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ListArray, MapArray, StringArray, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, interleave};
use arrow::datatypes::{DataType, Date32Type};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass};
use parquet_variant::Variant;
use parquet_variant_json::VariantToJson;

use super::{Result, decode, encode, encode_all, holds_variant, is_variant};
use crate::convert::cast_kernel::try_cast;
use crate::types::name_of;

pub(crate) fn from_values(values: &ArrayRef) -> Result<ArrayRef> {
    match values.data_type() {
        own if is_variant(own) => Ok(Arc::clone(values)),
        // The inner ones would be taken for structs of bytes.
        own if holds_variant(own) => {
            let field = arrow::datatypes::Field::new("", own.clone(), true);
            let texts = crate::convert::text::to_json_or_null(values, &field)
                .map_err(|error| ArrowError::CastError(error.to_string()))?;
            super::parse(&(Arc::new(texts) as ArrayRef), false)
        }
        DataType::Null => Ok(new_null_array(&super::data_type(), values.len())),
        _ => encode(parquet_variant_compute::cast_to_variant(values)?),
    }
}

/// With `or_null`, a value that does not fit gives NULL. JSON's `null` always does. A timestamp
/// becomes text or a date in `zone`.
pub(crate) fn to_values(
    values: &ArrayRef,
    to: &DataType,
    or_null: bool,
    zone: &str,
) -> Result<ArrayRef> {
    Cast { or_null, zone }.run(decode(values)?, to)
}

fn scalar(value: &Variant, zone: &str) -> Option<ScalarValue> {
    let decimal =
        |digits: i128, scale: u8| ScalarValue::Decimal128(Some(digits), 38, scale.cast_signed());
    Some(match value {
        Variant::BooleanTrue | Variant::BooleanFalse => value.as_boolean().into(),
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
            value.as_int64().into()
        }
        Variant::Float(number) => (*number).into(),
        Variant::Double(number) => (*number).into(),
        Variant::Decimal4(number) => decimal(number.integer().into(), number.scale()),
        Variant::Decimal8(number) => decimal(number.integer().into(), number.scale()),
        Variant::Decimal16(number) => decimal(number.integer(), number.scale()),
        Variant::String(_) | Variant::ShortString(_) => value.as_string().into(),
        Variant::Binary(bytes) => ScalarValue::Binary(Some(bytes.to_vec())),
        Variant::Date(day) => ScalarValue::Date32(Some(Date32Type::from_naive_date(*day))),
        Variant::TimestampMicros(time) | Variant::TimestampNanos(time) => {
            ScalarValue::TimestampMicrosecond(Some(time.timestamp_micros()), Some(zone.into()))
        }
        Variant::TimestampNtzMicros(time) | Variant::TimestampNtzNanos(time) => {
            ScalarValue::TimestampMicrosecond(Some(time.and_utc().timestamp_micros()), None)
        }
        Variant::Uuid(id) => id.to_string().into(),
        Variant::Null | Variant::Time(_) | Variant::Object(_) | Variant::List(_) => return None,
    })
}

#[derive(Clone, Copy)]
struct Cast<'a> {
    or_null: bool,
    zone: &'a str,
}

impl Cast<'_> {
    fn run(self, mut values: Vec<Option<Variant>>, to: &DataType) -> Result<ArrayRef> {
        if is_variant(to) {
            return encode_all(&values);
        }
        values
            .iter_mut()
            .filter(|value| matches!(value, Some(Variant::Null)))
            .for_each(|value| *value = None);
        let objects = || values.iter().map(|value| value.as_ref()?.as_object());
        let has_object = || Some(objects().map(|object| object.is_some()).collect::<NullBuffer>());
        let result: ArrayRef = match to {
            DataType::List(element) => {
                let lists = || values.iter().map(|value| value.as_ref()?.as_list());
                let elements = self.run(
                    lists().flatten().flat_map(|list| list.iter()).map(Some).collect(),
                    element.data_type(),
                )?;
                let offsets = OffsetBuffer::from_lengths(
                    lists().map(|list| list.map_or(0, |list| list.len())),
                );
                Arc::new(ListArray::try_new(
                    Arc::clone(element),
                    offsets,
                    elements,
                    Some(lists().map(|list| list.is_some()).collect()),
                )?)
            }
            DataType::Struct(fields) => {
                let columns = fields.iter().map(|field| {
                    self.run(
                        objects().map(|object| object?.get(field.name())).collect(),
                        field.data_type(),
                    )
                });
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns.collect::<Result<_>>()?,
                    has_object(),
                    values.len(),
                )?)
            }
            DataType::Map(entries, _)
                if let DataType::Struct(parts) = entries.data_type()
                    && parts[0].data_type().is_string() =>
            {
                let (keys, items): (Vec<_>, Vec<_>) = objects()
                    .flatten()
                    .flat_map(|object| object.iter())
                    .map(|(key, item)| (key, Some(item)))
                    .unzip();
                let columns = vec![
                    cast(&StringArray::from(keys), parts[0].data_type())?,
                    self.run(items, parts[1].data_type())?,
                ];
                let offsets = OffsetBuffer::from_lengths(
                    objects().map(|object| object.map_or(0, |object| object.len())),
                );
                Arc::new(MapArray::try_new(
                    Arc::clone(entries),
                    offsets,
                    StructArray::try_new(parts.clone(), columns, None)?,
                    has_object(),
                    false,
                )?)
            }
            _ => primitives(&values, to, self.zone)?,
        };
        let unfit = values.iter().enumerate().find_map(|(row, value)| {
            value.as_ref().filter(|_| !self.or_null && result.is_null(row))
        });
        let Some(unfit) = unfit else { return Ok(result) };
        let start: String = unfit.to_json_string()?.chars().take(100).collect();
        Err(ArrowError::from(Error::new(
            ErrorClass::InvalidVariantCast,
            format!(
                "the variant {start} cannot be cast to {}. Use try_variant_get or TRY_CAST to get NULL instead",
                name_of(to)
            ),
        )))
    }
}

/// What does not fit becomes NULL.
fn primitives(values: &[Option<Variant>], to: &DataType, zone: &str) -> Result<ArrayRef> {
    let (mut groups, mut places) =
        (HashMap::<DataType, (usize, Vec<ScalarValue>)>::new(), Vec::new());
    for value in values {
        let own = match value {
            Some(nested @ (Variant::Object(_) | Variant::List(_))) if to.is_string() => {
                Some(nested.to_json_string()?.into())
            }
            Some(
                number @ (Variant::Decimal4(_) | Variant::Decimal8(_) | Variant::Decimal16(_)),
            ) if to.is_string() => Some(number.to_json_string()?.into()),
            other => other.as_ref().and_then(|value| scalar(value, zone)),
        };
        let (own, next) = (own.unwrap_or(ScalarValue::Null), groups.len());
        let (group, members) = groups.entry(own.data_type()).or_insert((next, Vec::new()));
        places.push((*group, members.len()));
        members.push(own);
    }
    let mut converted = vec![new_null_array(to, 0); groups.len().max(1)];
    for (group, members) in groups.into_values() {
        let members = ScalarValue::iter_to_array(members)
            .map_err(|error| ArrowError::CastError(error.to_string()))?;
        converted[group] =
            try_cast(&members, to, true).unwrap_or_else(|_| new_null_array(to, members.len()));
    }
    interleave(&converted.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)
}
