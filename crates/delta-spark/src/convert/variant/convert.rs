//! Casts from and to VARIANT. A value inside a variant follows the cast rules of its SQL type.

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

/// Converts an array of any type to variants.
pub(crate) fn from_values(values: &ArrayRef) -> Result<ArrayRef> {
    match values.data_type() {
        from if is_variant(from) => Ok(Arc::clone(values)),
        // Go through JSON, since `cast_to_variant` would treat nested variants as structs of binary
        // fields.
        from if holds_variant(from) => {
            let field = arrow::datatypes::Field::new("", from.clone(), true);
            let texts = crate::convert::text::to_json_or_null(values, &field)
                .map_err(|error| ArrowError::CastError(error.to_string()))?;
            super::parse(&(Arc::new(texts) as ArrayRef), false)
        }
        DataType::Null => Ok(new_null_array(&super::data_type(), values.len())),
        _ => encode(parquet_variant_compute::cast_to_variant(values)?),
    }
}

/// Casts variants to the type `to`. Timestamps are converted to text or dates in `zone`.
///
/// A value that cannot be cast is an error, or becomes NULL with `or_null`. A JSON `null` becomes
/// NULL even without `or_null`, unless `to` is VARIANT.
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
        for value in &mut values {
            if matches!(value, Some(Variant::Null)) {
                *value = None;
            }
        }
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
        let invalid = values.iter().enumerate().find_map(|(row, value)| {
            value.as_ref().filter(|_| !self.or_null && result.is_null(row))
        });
        let Some(invalid) = invalid else { return Ok(result) };
        let start: String = invalid.to_json_string()?.chars().take(100).collect();
        Err(ArrowError::from(Error::new(
            ErrorClass::InvalidVariantCast,
            format!(
                "the variant {start} cannot be cast to {}. \
                 Use try_variant_get or TRY_CAST to get NULL instead",
                name_of(to)
            ),
        )))
    }
}

/// Casts variants to a primitive type, with NULL for values that cannot be cast. The values are
/// grouped by their SQL type, so that each group is cast as one array.
fn primitives(values: &[Option<Variant>], to: &DataType, zone: &str) -> Result<ArrayRef> {
    let mut groups = HashMap::<DataType, (usize, Vec<ScalarValue>)>::new();
    let mut indices = Vec::new();
    for value in values {
        let typed = match value {
            Some(nested @ (Variant::Object(_) | Variant::List(_))) if to.is_string() => {
                Some(nested.to_json_string()?.into())
            }
            Some(
                number @ (Variant::Decimal4(_) | Variant::Decimal8(_) | Variant::Decimal16(_)),
            ) if to.is_string() => Some(number.to_json_string()?.into()),
            other => other.as_ref().and_then(|value| scalar(value, zone)),
        };
        let typed = typed.unwrap_or(ScalarValue::Null);
        let next = groups.len();
        let (group, members) = groups.entry(typed.data_type()).or_insert((next, Vec::new()));
        indices.push((*group, members.len()));
        members.push(typed);
    }
    let mut converted = vec![new_null_array(to, 0); groups.len().max(1)];
    for (group, members) in groups.into_values() {
        let members = ScalarValue::iter_to_array(members)
            .map_err(|error| ArrowError::CastError(error.to_string()))?;
        converted[group] =
            try_cast(&members, to, true).unwrap_or_else(|_| new_null_array(to, members.len()));
    }
    interleave(&converted.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &indices)
}
