//! Evaluates Spark's ANSI casts on arrays.

mod allowed;
mod atoms;
mod numbers;

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt64Array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif, take};
use arrow::datatypes::DataType;
use delta_error::{Error, ErrorClass, Result};

pub(crate) use allowed::can_cast;

use crate::convert::{parse, text, variant};
use crate::expression::conform;
use crate::types::Type;

/// The settings of a cast, which also apply to the children of nested values.
#[derive(Clone, Copy)]
pub(crate) struct Mode<'a> {
    /// Whether a value that cannot be cast becomes NULL. Otherwise it is an error.
    pub or_null: bool,
    /// The session's time zone.
    pub zone: &'a str,
}

/// Applies Spark's ANSI cast to an array. With `or_null`, values that cannot be cast become NULL.
/// The time zone is that of a timestamp in either type, or else UTC.
///
/// # Errors
///
/// Fails if the cast between the two types is not allowed or, without `or_null`, if a value cannot
/// be cast.
pub fn try_cast(values: &ArrayRef, to: &DataType, or_null: bool) -> Result<ArrayRef> {
    let from = values.data_type();
    if from == to {
        return Ok(Arc::clone(values));
    }
    let encode = |values: &ArrayRef, to: &DataType| -> Result<ArrayRef> {
        if to.is_nested() || to.is_null() {
            return conform(values, to);
        }
        Ok(cast_with_options(values, to, &CastOptions { safe: or_null, ..Default::default() })?)
    };
    let (Ok(source), Ok(target)) = (Type::from_arrow(from), Type::from_arrow(to)) else {
        return encode(values, to);
    };
    if !can_cast(&source, &target) {
        return Err(no_such_cast(&source, &target));
    }
    let zone = zone_in(to).or_else(|| zone_in(from)).unwrap_or("UTC");
    let values = encode(values, &source.to_arrow(zone))?;
    encode(&cast_as(&values, &source, &target, Mode { or_null, zone })?, to)
}

fn zone_in(data_type: &DataType) -> Option<&str> {
    match data_type {
        DataType::Timestamp(_, zone) => zone.as_deref(),
        DataType::List(part) | DataType::Map(part, _) => zone_in(part.data_type()),
        DataType::Struct(fields) => fields.iter().find_map(|field| zone_in(field.data_type())),
        _ => None,
    }
}

/// Returns the error for two types that [`can_cast`] refuses.
pub(crate) fn no_such_cast(from: &Type, to: &Type) -> Error {
    Error::new(ErrorClass::DatatypeMismatch, format!("{from} cannot be cast to {to}"))
}

/// Casts values of the type `from` to `to`, which [`can_cast`] must allow. The result has the Arrow
/// type of `to`.
pub(crate) fn cast_as(values: &ArrayRef, from: &Type, to: &Type, mode: Mode) -> Result<ArrayRef> {
    let cast = Cast { mode, advice: ". Use TRY_CAST to get NULL instead" };
    cast.run(values, from, to, &to.to_arrow(mode.zone))
}

/// Casts values for writing to the table column `column`, which any error names.
pub(crate) fn store(
    values: &ArrayRef,
    [from, to]: [&Type; 2],
    column: &str,
    zone: &str,
) -> Result<ArrayRef> {
    let cast = Cast { mode: Mode { or_null: false, zone }, advice: "" };
    cast.run(values, from, to, &to.to_arrow(zone)).map_err(|error| {
        let relation = if to.is_nested() { "in" } else { "the type of" };
        let message = format!("{error}, {relation} the column `{column}`. Nothing was written");
        error.with_message(message)
    })
}

#[derive(Clone, Copy)]
struct Cast<'a> {
    mode: Mode<'a>,
    /// What ends the message about a value that cannot be cast.
    advice: &'a str,
}

impl Cast<'_> {
    /// Casts `values` from `from` to `to`, in the Arrow type `encoding`.
    fn run(
        self,
        values: &ArrayRef,
        from: &Type,
        to: &Type,
        encoding: &DataType,
    ) -> Result<ArrayRef> {
        let Mode { or_null, zone } = self.mode;
        let converted = match (from, to) {
            _ if from == to || (from.is_string() && to.is_string()) => Arc::clone(values),
            (Type::Null, _) => new_null_array(encoding, values.len()),
            (Type::Variant, _) => variant::to_values(values, to, or_null, zone)?,
            (_, Type::Variant) => variant::from_values(values)?,
            _ if to.is_string() => Arc::new(text::to_strings(values, from)?),
            (Type::Geometry(_) | Type::Geography(_), _) => Arc::clone(values),
            _ if from.is_nested() => self.nested(values, from, to, encoding)?,
            _ => {
                let converted = atoms::convert(values, from, to, encoding)?;
                if !or_null && converted.null_count() > values.null_count() {
                    self.check(values, &converted, from, to)?;
                }
                converted
            }
        };
        conform(&converted, encoding)
    }

    /// Fails for the first value that has become NULL, unless Spark gives NULL for it too.
    fn check(self, values: &ArrayRef, converted: &ArrayRef, from: &Type, to: &Type) -> Result<()> {
        for row in (0..values.len()).filter(|row| values.is_valid(*row) && converted.is_null(*row))
        {
            let texts = text::format_as(&values.slice(row, 1), from)?;
            let text = texts.value(0);
            let is_finite = !(from.is_floating() && (text == "NaN" || text.ends_with("Infinity")));
            let class = match to {
                Type::Decimal(..) if !is_finite => continue,
                Type::CalendarInterval if parse::calendar_interval(text).is_none() => continue,
                Type::Decimal(..) if !from.is_string() || parse::Digits::parse(text).is_some() => {
                    ErrorClass::NumericValueOutOfRange
                }
                _ if from.is_string() && to.is_ansi_interval() => ErrorClass::InvalidIntervalFormat,
                _ if from.is_string() => ErrorClass::CastInvalidInput,
                Type::Timestamp if !is_finite => ErrorClass::CastInvalidInput,
                _ => ErrorClass::CastOverflow,
            };
            let start: String = text.chars().take(100).collect();
            let message = format!("the {from} '{start}' cannot be cast to {to}{}", self.advice);
            return Err(Error::new(class, message));
        }
        Ok(())
    }

    /// Casts a struct, array or map by casting its children. Fields are matched by position.
    ///
    /// Child values under a NULL or outside of a slice belong to no row, and must not make the cast
    /// fail, so they are dropped first.
    fn nested(
        self,
        values: &ArrayRef,
        from: &Type,
        to: &Type,
        encoding: &DataType,
    ) -> Result<ArrayRef> {
        let dense = || {
            let rows = (0..values.len() as u64).collect::<Vec<_>>();
            let nulls = values.nulls().cloned();
            take(values, &UInt64Array::new(rows.into(), nulls), None)
        };
        Ok(match (from, to, encoding) {
            (Type::Struct(from), Type::Struct(to), DataType::Struct(fields)) => {
                let is_hidden = is_null(values)?;
                let columns = values.as_struct().columns().iter().zip(from).zip(to).zip(fields);
                let columns = columns.map(|(((column, from), to), field)| {
                    let has_hidden = values.null_count() > 0 && from.ty != Type::Null;
                    let column = if has_hidden { &nullif(column, &is_hidden)? } else { column };
                    self.run(column, &from.ty, &to.ty, field.data_type())
                });
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns.collect::<Result<_>>()?,
                    values.nulls().cloned(),
                    values.len(),
                )?)
            }
            (Type::Array(from), Type::Array(to), DataType::List(field)) => {
                let (_, offsets, elements, nulls) = dense()?.as_list::<i32>().clone().into_parts();
                let elements = self.run(&elements, from, to, field.data_type())?;
                Arc::new(ListArray::try_new(Arc::clone(field), offsets, elements, nulls)?)
            }
            (Type::Map(from_key, from), Type::Map(to_key, to), DataType::Map(field, _))
                if let DataType::Struct(parts) = field.data_type() =>
            {
                let (_, offsets, entries, nulls, _) = dense()?.as_map().clone().into_parts();
                let strict = Cast { mode: Mode { or_null: false, ..self.mode }, advice: "" };
                let keys = strict.run(entries.column(0), from_key, to_key, parts[0].data_type())?;
                if keys.null_count() > 0 {
                    let message = format!("a map's key becomes NULL as {to_key}");
                    return Err(Error::new(ErrorClass::NullMapKey, message));
                }
                let items = self.run(entries.column(1), from, to, parts[1].data_type())?;
                let entries = StructArray::try_new(parts.clone(), vec![keys, items], None)?;
                Arc::new(MapArray::try_new(Arc::clone(field), offsets, entries, nulls, false)?)
            }
            _ => return Err(no_such_cast(from, to)),
        })
    }
}
