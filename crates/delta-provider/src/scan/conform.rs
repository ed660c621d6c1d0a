//! Converts a column from its type in a data file to its current type in the table: renames nested
//! fields, fills missing fields with NULL, and widens types.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, ListArray, MapArray, StringViewArray, StructArray,
    new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options, is_null, nullif};
use arrow::datatypes::{DataType as Arrow, Field as ArrowField, Fields, Float32Type, Float64Type};
use arrow::error::ArrowError;
use delta_log::{ColumnMapping, DataType, Field};
use delta_parquet::{Calendar, ParquetFile};
use parquet_variant_compute::{VariantArray, unshred_variant};

use super::columns::find;

type Result<T> = std::result::Result<T, ArrowError>;

/// The column mapping mode and the calendar (Julian or Gregorian) that a data file was written
/// with.
#[derive(Debug, Clone, Copy)]
pub(super) struct Conventions {
    mapping: ColumnMapping,
    calendar: Calendar,
}

impl Conventions {
    pub(super) fn of(file: &ParquetFile, table: &delta_log::Schema) -> Self {
        Self { mapping: table.mapping(), calendar: file.calendar() }
    }
}

/// Converts `stored` to `target`, the Arrow type that queries expect for `field`. To pad CHAR
/// values, `field` must come from `Field::with_lengths_on_strings`.
pub(super) fn conform(
    stored: &ArrayRef,
    field: &Field,
    target: &Arrow,
    writer: Conventions,
) -> Result<ArrayRef> {
    Ok(match (field.data_type(), target, stored.data_type()) {
        (DataType::Void, ..) | (.., Arrow::Null) => new_null_array(target, stored.len()),
        (DataType::Variant, Arrow::Struct(fields), Arrow::Struct(_)) => variant(stored, fields)?,
        (DataType::Struct(children), Arrow::Struct(fields), Arrow::Struct(_)) => {
            let stored = stored.as_struct();
            let columns = children.iter().zip(fields).map(|(child, target)| {
                match find(child, stored.fields(), writer.mapping) {
                    Some(index) => {
                        conform(&field_of(stored, index)?, child, target.data_type(), writer)
                    }
                    None => Ok(new_null_array(target.data_type(), stored.len())),
                }
            });
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                stored.nulls().cloned(),
                stored.len(),
            )?)
        }
        (DataType::Array(element), Arrow::List(target), Arrow::List(_)) => {
            let list = stored.as_list::<i32>();
            let values = conform(list.values(), element, target.data_type(), writer)?;
            Arc::new(ListArray::try_new(
                Arc::clone(target),
                list.offsets().clone(),
                values,
                list.nulls().cloned(),
            )?)
        }
        (DataType::Map(key, value), Arrow::Map(entries, _), Arrow::Map(..)) => {
            let map = stored.as_map();
            let Arrow::Struct(fields) = entries.data_type() else {
                return Err(mismatch(stored, field));
            };
            let parts = [(map.keys(), key), (map.values(), value)].into_iter().zip(fields);
            let parts = parts
                .map(|((stored, part), target)| conform(stored, part, target.data_type(), writer));
            let pairs = StructArray::try_new(fields.clone(), parts.collect::<Result<_>>()?, None)?;
            Arc::new(MapArray::try_new(
                Arc::clone(entries),
                map.offsets().clone(),
                pairs,
                map.nulls().cloned(),
                false,
            )?)
        }
        (DataType::String, ..) if let Some(length) = field.padded_length() => {
            let texts = primitive(stored, field, &Arrow::Utf8View)?;
            let padded =
                texts.as_string_view().iter().map(|text| Some(format!("{:length$}", text?)));
            cast(&padded.collect::<StringViewArray>(), target)?
        }
        // Convert the calendar before the cast: a date may be widened to a timestamp without a
        // zone, to which the calendar conversion does not apply.
        (.., Arrow::Date32) => {
            primitive(&writer.calendar.rebase(Arc::clone(stored))?, field, target)?
        }
        _ => with_plain_nan(writer.calendar.rebase(primitive(stored, field, target)?)?),
    })
}

/// Returns a struct's child array, with NULL wherever the struct is NULL. The decoder fills a
/// required child with zero or empty values there, which `s.a` would otherwise return.
fn field_of(parent: &StructArray, index: usize) -> Result<ArrayRef> {
    let values = parent.column(index);
    if parent.null_count() == 0 || parent.fields()[index].is_nullable() {
        return Ok(Arc::clone(values));
    }
    nullif(values, &is_null(parent)?)
}

/// Casts a non-nested column to `target`, or fails if the cast could change its values.
fn primitive(stored: &ArrayRef, field: &Field, target: &Arrow) -> Result<ArrayRef> {
    let checked = CastOptions { safe: false, ..CastOptions::default() };
    let keeps_values = match (stored.data_type(), target) {
        (from, to) if from == to => return Ok(Arc::clone(stored)),
        // The table's schema decides whether a timestamp has a zone, because writers label
        // timestamps wrongly in files.
        (Arrow::Timestamp(unit, _), Arrow::Timestamp(_, zone)) => {
            let relabelled =
                cast(&cast(stored, &Arrow::Int64)?, &Arrow::Timestamp(*unit, zone.clone()))?;
            return cast_with_options(&relabelled, target, &checked);
        }
        (Arrow::Decimal128(_, from) | Arrow::Decimal256(_, from), Arrow::Decimal128(_, to)) => {
            from <= to
        }
        // Old writers leave out Parquet's logical type, so a TINYINT may be stored as a plain
        // INT32, and a string as binary.
        (from, to) if from.is_integer() => to.is_integer() || widens(from, field),
        (from, to) if from.is_binary() || from.is_string() => to.is_binary() || to.is_string(),
        (from, _) => widens(from, field),
    };
    if keeps_values {
        cast_with_options(stored, target, &checked)
    } else {
        Err(mismatch(stored, field))
    }
}

fn widens(from: &Arrow, field: &Field) -> bool {
    Field::from_arrow(&ArrowField::new("", from.clone(), true))
        .is_ok_and(|from| from.data_type().widens_to(field.data_type()))
}

fn mismatch(stored: &ArrayRef, field: &Field) -> ArrowError {
    let name = field.name();
    let declared = field.data_type();
    ArrowError::SchemaError(format!(
        "`{name}` is {declared} in the table but {} in the file",
        stored.data_type()
    ))
}

/// Replaces every NaN with the positive NaN. In SQL, NaN is greater than every number, but Arrow
/// sorts a NaN whose sign bit is set below all numbers.
fn with_plain_nan(values: ArrayRef) -> ArrayRef {
    macro_rules! plain {
        ($arrow:ty, $nan:expr) => {{
            let floats = values.as_primitive::<$arrow>();
            if floats.values().iter().fold(false, |found, value| found | value.is_nan()) {
                return Arc::new(
                    floats.unary::<_, $arrow>(|value| if value.is_nan() { $nan } else { value }),
                );
            }
        }};
    }
    match values.data_type() {
        Arrow::Float32 => plain!(Float32Type, f32::NAN),
        Arrow::Float64 => plain!(Float64Type, f64::NAN),
        _ => {}
    }
    values
}

/// Converts a stored VARIANT, shredded or not, to a struct of `metadata` and `value`.
fn variant(stored: &ArrayRef, fields: &Fields) -> Result<ArrayRef> {
    let mut whole = stored.as_struct().clone();
    if whole.column_by_name("typed_value").is_some() {
        whole = unshred_variant(&VariantArray::try_new(stored)?)?.into_inner();
    }
    let parts = fields.iter().map(|field| {
        let missing = || ArrowError::SchemaError(format!("a variant has no `{}`", field.name()));
        let bytes = cast(whole.column_by_name(field.name()).ok_or_else(missing)?, &Arrow::Binary)?;
        // Drop the child's null buffer, because `metadata` and `value` are not nullable. Only the
        // enclosing struct marks a NULL variant.
        let (offsets, values, _) = bytes.as_binary::<i32>().clone().into_parts();
        Ok(Arc::new(BinaryArray::try_new(offsets, values, None)?) as ArrayRef)
    });
    Ok(Arc::new(StructArray::try_new(
        fields.clone(),
        parts.collect::<Result<_>>()?,
        stored.nulls().cloned(),
    )?))
}
