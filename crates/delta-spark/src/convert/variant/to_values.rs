//! Casts variants to other types. A value inside a variant follows the cast rules of its SQL type.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ListArray, MapArray, StringArray, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Date32Type};
use delta_error::{Error, ErrorClass};
use parquet_variant::Variant;

use super::json::write_json;
use super::{Result, decode, encode_all};
use crate::convert::cast_kernel::{Mode, can_cast, cast_as};
use crate::convert::column::{Column, Scalar};
use crate::types::Type;
use crate::zones::{MICROS_PER_SECOND, Zone};

/// Casts an array of variants to the type `to`. See [`cast`].
pub(crate) fn to_values(
    values: &ArrayRef,
    to: &Type,
    or_null: bool,
    time_zone: &str,
) -> Result<ArrayRef> {
    cast(decode(values)?, to, or_null, time_zone)
}

/// Casts variants to the type `to`, in the encoding that it has inside of a nested value.
///
/// A value that cannot be cast is an error, or becomes NULL with `or_null`. A JSON `null` becomes
/// NULL even without `or_null`, unless `to` is VARIANT.
pub(crate) fn cast(
    mut values: Vec<Option<Variant>>,
    to: &Type,
    or_null: bool,
    time_zone: &str,
) -> Result<ArrayRef> {
    if *to == Type::Variant {
        return encode_all(&values);
    }
    for value in &mut values {
        value.take_if(|value| matches!(value, Variant::Null));
    }
    let objects = || values.iter().map(|value| value.as_ref()?.as_object());
    let has_object = || Some(objects().map(|object| object.is_some()).collect::<NullBuffer>());
    let data_type = to.to_nested_field("", time_zone).data_type().clone();
    let result: ArrayRef = match (to, data_type) {
        (Type::Array(element), DataType::List(field)) => {
            let lists = || values.iter().map(|value| value.as_ref()?.as_list());
            let elements = lists().flatten().flat_map(|list| list.iter()).map(Some).collect();
            let elements = cast(elements, element, or_null, time_zone)?;
            let lengths = lists().map(|list| list.map_or(0, |list| list.len()));
            let nulls = Some(lists().map(|list| list.is_some()).collect());
            let offsets = OffsetBuffer::from_lengths(lengths);
            Arc::new(ListArray::try_new(field, offsets, elements, nulls)?)
        }
        (Type::Struct(members), DataType::Struct(fields)) => {
            let columns = members.iter().map(|member| {
                let parts = objects().map(|object| object?.get(&member.name)).collect();
                cast(parts, &member.ty, or_null, time_zone)
            });
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields, columns, has_object(), values.len())?)
        }
        (Type::Map(_, item), DataType::Map(ref field, _))
            if let DataType::Struct(parts) = field.data_type() =>
        {
            let members = objects().flatten().flat_map(|object| object.iter());
            let (keys, items): (Vec<_>, _) = members.map(|(key, item)| (key, Some(item))).unzip();
            let keys: ArrayRef = Arc::new(StringArray::from(keys));
            let columns = vec![keys, cast(items, item, or_null, time_zone)?];
            let entries = StructArray::try_new(parts.clone(), columns, None)?;
            let lengths = objects().map(|object| object.map_or(0, |object| object.len()));
            let offsets = OffsetBuffer::from_lengths(lengths);
            Arc::new(MapArray::try_new(Arc::clone(field), offsets, entries, has_object(), false)?)
        }
        (_, data_type) => primitives(&values, to, &data_type, time_zone)?,
    };
    let mut rows = values.iter().enumerate();
    let invalid = rows.find_map(|(row, own)| own.as_ref().filter(|_| result.is_null(row)));
    let Some(invalid) = invalid.filter(|_| !or_null) else { return Ok(result) };
    let mut json = String::new();
    write_json(invalid, Zone::named(time_zone)?, &mut json);
    let message = format!(
        "the variant {json:.100} cannot be cast to {to}. \
         Use try_variant_get or TRY_CAST to get NULL instead"
    );
    Err(Error::new(ErrorClass::InvalidVariantCast, message).into())
}

/// Returns the digits and the scale of a decimal, without zeros at the end of its fraction.
pub(crate) fn decimal(value: &Variant) -> Option<(i128, u8)> {
    let (mut digits, mut scale) = match value {
        Variant::Decimal4(number) => (number.integer().into(), number.scale()),
        Variant::Decimal8(number) => (number.integer().into(), number.scale()),
        Variant::Decimal16(number) => (number.integer(), number.scale()),
        _ => return None,
    };
    while scale > 0 && digits % 10 == 0 {
        digits /= 10;
        scale -= 1;
    }
    Some((digits, scale))
}

/// Returns the SQL type of a primitive variant, with the most digits for a decimal.
pub(crate) fn source_type(value: &Variant) -> Option<Type> {
    Some(match value {
        Variant::BooleanTrue | Variant::BooleanFalse => Type::Boolean,
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
            Type::BigInt
        }
        Variant::Float(_) => Type::Float,
        Variant::Double(_) => Type::Double,
        Variant::String(_) | Variant::ShortString(_) => Type::String,
        Variant::Binary(_) => Type::Binary,
        Variant::Date(_) => Type::Date,
        Variant::TimestampMicros(_) | Variant::TimestampNanos(_) => Type::Timestamp,
        Variant::TimestampNtzMicros(_) | Variant::TimestampNtzNanos(_) => Type::TimestampNtz,
        _ => Type::Decimal(38, decimal(value)?.1),
    })
}

/// Returns a primitive variant as a value of its [`source_type`].
fn scalar<'a>(value: &'a Variant) -> Option<Scalar<'a>> {
    Some(match value {
        Variant::BooleanTrue => Scalar::Integer(1),
        Variant::BooleanFalse => Scalar::Integer(0),
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
            Scalar::Integer(value.as_int64()?)
        }
        Variant::Float(number) => Scalar::Float((*number).into()),
        Variant::Double(number) => Scalar::Float(*number),
        Variant::String(_) | Variant::ShortString(_) => {
            Scalar::Bytes(value.as_string()?.as_bytes())
        }
        Variant::Binary(bytes) => Scalar::Bytes(bytes),
        Variant::Date(day) => Scalar::Integer(Date32Type::from_naive_date(*day).into()),
        Variant::TimestampMicros(time) | Variant::TimestampNanos(time) => {
            Scalar::Integer(time.timestamp_micros())
        }
        Variant::TimestampNtzMicros(time) | Variant::TimestampNtzNanos(time) => {
            Scalar::Integer(time.and_utc().timestamp_micros())
        }
        _ => Scalar::Decimal(decimal(value)?.0),
    })
}

/// Returns whether a number of seconds is too large for a timestamp. A plain cast would clamp it.
fn overflows_timestamp(value: &Variant) -> bool {
    let whole = decimal(value).map(|(digits, scale)| digits / 10_i128.pow(scale.into()));
    let seconds = whole.or_else(|| value.as_int64().map(i128::from));
    seconds.is_some_and(|seconds| seconds.abs() > (i64::MAX / MICROS_PER_SECOND).into())
}

/// Casts variants to a primitive type, with NULL for values that cannot be cast. The values are
/// grouped by their SQL type, so that each group is cast as one array.
fn primitives(
    values: &[Option<Variant>],
    to: &Type,
    data_type: &DataType,
    time_zone: &str,
) -> Result<ArrayRef> {
    let mut types = vec![Type::Null];
    let groups = values.iter().map(|value| {
        let value =
            value.as_ref().filter(|own| *to != Type::Timestamp || !overflows_timestamp(own));
        let ty = value.and_then(|own| source_type(own).or(to.is_string().then_some(Type::String)));
        let ty = ty.unwrap_or(Type::Null);
        types.iter().position(|own| *own == ty).unwrap_or_else(|| {
            types.push(ty);
            types.len() - 1
        })
    });
    let groups: Vec<_> = groups.collect();

    let zone = Zone::named(time_zone)?;
    let mut columns: Vec<_> = types.iter().map(Column::new).collect();
    let mut indices = Vec::with_capacity(values.len());
    let mut text = String::new();
    for (value, group) in values.iter().zip(groups) {
        let column = &mut columns[group];
        indices.push((group, column.len()));
        match value.as_ref().filter(|_| group > 0) {
            None => column.push_null(),
            Some(Variant::Uuid(id)) => column.push_text(&id.to_string()),
            Some(Variant::Time(time)) => column.push_text(&time.to_string()),
            Some(value) if let Some(scalar) = scalar(value) => column.push(scalar),
            Some(value) => {
                text.clear();
                write_json(value, zone, &mut text);
                column.push_text(&text);
            }
        }
    }
    let converted = columns.into_iter().map(|column| {
        let from = column.ty();
        let values = column.finish(time_zone)?;
        if *from == Type::Null || !can_cast(from, to) {
            return Ok(new_null_array(data_type, values.len()));
        }
        if from == to {
            return Ok(values);
        }
        let mode = Mode { or_null: true, zone: time_zone };
        arrow::compute::cast(&cast_as(&values, from, to, mode)?, data_type)
    });
    let converted = converted.collect::<Result<Vec<_>>>()?;
    interleave(&converted.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &indices)
}
