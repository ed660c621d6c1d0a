//! Converts values between types, by a cast or beside one another.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{cast, try_cast};
use delta_error::Result;

use crate::expression::{Context, Typed};

use crate::types::{Type, common_type};

/// The first argument that a conversion applies to, the types that it converts, and its target.
type Conversion = (usize, fn(&Type) -> bool, Type);

fn is_fraction(ty: &Type) -> bool {
    ty.is_numeric() && !ty.is_integral()
}

fn may_hold_number(ty: &Type) -> bool {
    matches!(ty, Type::Boolean | Type::String)
}

/// Returns the type that only version 0.1.0 gave to a value of the type `own` beside one of `other`.
pub fn old_common_type(own: &Type, other: &Type) -> Option<Type> {
    match (own, other) {
        (Type::Date, number) | (number, Type::Date) if number.is_integral() => Some(Type::Date),
        (Type::Array(left), Type::Array(right))
            if left.is_atomic() && right.is_atomic() && left.is_string() != right.is_string() =>
        {
            Some(Type::Array(Box::new(Type::String)))
        }
        _ if own.is_interval() && other.is_interval() && common_type([own, other]).is_none() => {
            Some(Type::CalendarInterval)
        }
        _ => None,
    }
}

impl Context<'_> {
    /// Casts each of `values` that has an [`old_common_type`] with another to that type.
    ///
    /// # Errors
    /// If a constant among them cannot be computed.
    pub fn with_old_common_type(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let mut types: Vec<Type> = Vec::new();
        for Typed { ty, expr: _ } in &values {
            types.extend((!types.contains(ty)).then(|| ty.clone()));
        }
        let convert =
            |value: Typed| match types.iter().find_map(|other| old_common_type(&value.ty, other)) {
                Some(to) => self.old_cast(value, &to, false),
                None => Ok(value),
            };
        values.into_iter().map(convert).collect()
    }

    /// Returns the ways in which a call's arguments could be converted, the likeliest first.
    pub(super) fn old_conversions(&self, values: &[Typed]) -> impl Iterator<Item = Vec<Typed>> {
        let integer = values.iter().map(|value| &value.ty).find(|ty| ty.is_integral());
        let integer = integer.map_or(Type::BigInt, Type::clone);
        let conversions: [Conversion; _] = [
            (1, is_fraction, integer.clone()),
            (0, is_fraction, integer),
            (1, may_hold_number, Type::BigInt),
            (0, may_hold_number, Type::BigInt),
            (0, |ty| *ty == Type::Timestamp, Type::Double),
            (0, |ty| *ty == Type::Timestamp, Type::BigInt),
            (0, |ty| matches!(ty, Type::Array(_) | Type::Binary), Type::String),
        ];
        conversions.into_iter().filter_map(move |(first, applies, to)| {
            let values = values.iter().cloned().enumerate().map(|(at, value)| {
                if at >= first && applies(&value.ty) {
                    self.old_cast(value, &to, false)
                } else {
                    Ok(value)
                }
            });
            values.collect::<Result<_>>().ok()
        })
    }

    /// Like [`Self::cast`], or with `or_null` like [`Self::try_cast`], for a cast that version 0.1.0
    /// has stored.
    ///
    /// # Errors
    /// If neither version has the cast, or `value` is a constant that cannot be computed.
    pub fn old_cast(&self, value: Typed, to: &Type, or_null: bool) -> Result<Typed> {
        let by_arrow = |value: Typed| {
            let cast = if or_null { try_cast } else { cast };
            Typed::new(cast(value.expr, self.arrow(to)), to.clone())
        };
        let value = match (&value.ty, to) {
            (Type::YearMonth(..) | Type::DayTime(..), Type::CalendarInterval) => {
                let value = self.as_calendar_interval(value)?;
                if value.ty == *to { value } else { by_arrow(value) }
            }
            (Type::DayTime(..), Type::Double) => {
                Typed::new(cast(value.expr, DataType::Int64), Type::BigInt)
            }
            (number, Type::Date) if number.is_integral() => {
                self.call("date_from_unix_date", [self.cast(value, &Type::Int)?])?
            }
            (Type::Time(_), Type::Variant) => self.cast(value, &Type::String)?,
            (Type::Binary, Type::String) => self.call("make_valid_utf8", [value])?,
            // Arrow also knows `on` and `off`.
            (Type::String, Type::Boolean) => by_arrow(value),
            _ => value,
        };
        if or_null { self.try_cast(value, to) } else { self.cast(value, to) }
    }

    /// Reads the text of a literal as Arrow does, which takes nanoseconds and leap seconds.
    pub fn old_literal(&self, text: &str, ty: Type) -> Option<Typed> {
        let value = ScalarValue::try_from_string(text.to_owned(), &self.arrow(&ty)).ok()?;
        Some(Typed::literal(value, ty))
    }
}
