//! Converts values to variants.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::temporal_conversions::date32_to_datetime;
use chrono::DateTime;
use delta_error::{Error, ErrorClass};
use parquet_variant::{
    ObjectFieldBuilder, Variant, VariantBuilderExt, VariantDecimal4, VariantDecimal8,
    VariantDecimal16,
};
use parquet_variant_compute::VariantArrayBuilder;

use super::{Result, encode, is_variant};
use crate::types::name_of;

/// Converts an array to variants. NULL stays NULL, but becomes JSON's `null` inside of a value.
pub(crate) fn from_values(values: &ArrayRef) -> Result<ArrayRef> {
    if is_variant(values.data_type()) {
        return Ok(Arc::clone(values));
    }
    let mut builder = VariantArrayBuilder::new(values.len());
    for row in 0..values.len() {
        if is_null(values, row) {
            builder.append_null();
        } else {
            append(values, row, &mut builder)?;
        }
    }
    encode(builder.build())
}

fn is_null(values: &dyn Array, row: usize) -> bool {
    values.data_type().is_null() || values.is_null(row)
}

fn append(values: &dyn Array, row: usize, builder: &mut impl VariantBuilderExt) -> Result<()> {
    let range = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
    match values.data_type() {
        _ if is_null(values, row) => builder.append_value(Variant::Null),
        given if is_variant(given) => {
            let part = |index| values.as_struct().column(index).as_binary::<i32>().value(row);
            builder.append_value(Variant::try_new(part(0), part(1))?);
        }
        DataType::List(_) => {
            let lists = values.as_list::<i32>();
            let mut list = builder.try_new_list()?;
            for index in range(lists.value_offsets()) {
                append(lists.values(), index, &mut list)?;
            }
            list.finish();
        }
        DataType::Struct(fields) => {
            let members = fields.iter().zip(values.as_struct().columns());
            let members = members.map(|(field, values)| (field.name().as_str(), values, row));
            append_object(members.collect(), builder)?;
        }
        DataType::Map(..) if let Some(keys) = values.as_map().keys().as_string_opt::<i32>() => {
            let maps = values.as_map();
            let members = range(maps.value_offsets()).map(|at| (keys.value(at), maps.values(), at));
            append_object(members.collect(), builder)?;
        }
        _ => builder.append_value(primitive(values, row)?),
    }
    Ok(())
}

/// Appends an object. Each member is a key, an array, and the value's index in that.
fn append_object(
    mut members: Vec<(&str, &ArrayRef, usize)>,
    builder: &mut impl VariantBuilderExt,
) -> Result<()> {
    members.sort_unstable_by_key(|(key, ..)| *key);
    if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let message = format!("a variant cannot have the key \"{}\" twice", pair[0].0);
        return Err(Error::new(ErrorClass::VariantDuplicateKey, message).into());
    }
    let mut object = builder.try_new_object()?;
    for (key, values, index) in members {
        append(values, index, &mut ObjectFieldBuilder::new(key, &mut object))?;
    }
    object.finish();
    Ok(())
}

fn primitive(values: &dyn Array, row: usize) -> Result<Variant<'_, '_>> {
    let too_far = || Error::unsupported("a variant with a year beyond 262,000");
    Ok(match values.data_type() {
        DataType::Boolean => values.as_boolean().value(row).into(),
        DataType::Int8 => integer(values.as_primitive::<Int8Type>().value(row).into()),
        DataType::Int16 => integer(values.as_primitive::<Int16Type>().value(row).into()),
        DataType::Int32 => integer(values.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => integer(values.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => values.as_primitive::<Float32Type>().value(row).into(),
        DataType::Float64 => values.as_primitive::<Float64Type>().value(row).into(),
        DataType::Decimal128(_, scale) => {
            decimal(values.as_primitive::<Decimal128Type>().value(row), scale.cast_unsigned())?
        }
        DataType::Utf8 => values.as_string::<i32>().value(row).into(),
        DataType::Utf8View => values.as_string_view().value(row).into(),
        DataType::Binary => Variant::Binary(values.as_binary::<i32>().value(row)),
        DataType::Date32 => {
            let days = values.as_primitive::<Date32Type>().value(row);
            Variant::Date(date32_to_datetime(days).ok_or_else(too_far)?.date())
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let micros = values.as_primitive::<TimestampMicrosecondType>().value(row);
            let time = DateTime::from_timestamp_micros(micros).ok_or_else(too_far)?;
            if zone.is_some() {
                Variant::TimestampMicros(time)
            } else {
                Variant::TimestampNtzMicros(time.naive_utc())
            }
        }
        other => {
            let message = format!("{} cannot be cast to variant", name_of(other));
            return Err(Error::new(ErrorClass::DatatypeMismatch, message).into());
        }
    })
}

/// Returns an integer in the narrowest encoding that holds it.
pub(super) fn integer(number: i64) -> Variant<'static, 'static> {
    let small = i8::try_from(number).map(Variant::from);
    let small = small.or_else(|_| i16::try_from(number).map(Variant::from));
    small.or_else(|_| i32::try_from(number).map(Variant::from)).unwrap_or(number.into())
}

/// Returns a decimal in the narrowest encoding that holds it.
pub(super) fn decimal(digits: i128, scale: u8) -> Result<Variant<'static, 'static>> {
    let short = || Some(VariantDecimal4::try_new(digits.try_into().ok()?, scale).ok()?.into());
    let medium = || Some(VariantDecimal8::try_new(digits.try_into().ok()?, scale).ok()?.into());
    short().or_else(medium).map_or_else(|| Ok(VariantDecimal16::try_new(digits, scale)?.into()), Ok)
}
