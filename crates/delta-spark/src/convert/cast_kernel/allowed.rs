//! Says between which types Spark has a cast in ANSI mode.

use crate::types::Type;

/// Returns whether there is a cast between two types, whatever the values.
pub(crate) fn can_cast(from: &Type, to: &Type) -> bool {
    use Type::{Boolean, DayTime, Geography, Geometry, Time, Timestamp, Variant, YearMonth};
    let is_exact = |ty: &Type| ty.digits().is_some();
    match (from, to) {
        _ if from == to || *from == Type::Null || to.is_string() => true,
        (Variant, _) => fits_variant(to, true),
        // Structs and maps need `to_variant_object`, since a variant object's keys have no order.
        (_, Variant) => fits_variant(from, false),
        (Type::Array(from), Type::Array(to)) => can_cast(from, to),
        (Type::Map(from_key, from_value), Type::Map(to_key, to_value)) => {
            can_cast(from_key, to_key) && can_cast(from_value, to_value)
        }
        (Type::Struct(from), Type::Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(from, to)| can_cast(&from.ty, &to.ty))
        }
        (Geometry(_), Geometry(None)) | (Geography(_), Geography(None)) => true,
        (Geography(from), Geometry(to)) => from == to,
        (_, Geometry(_) | Geography(_) | Type::Null) => false,
        _ if from.is_string() => !to.is_nested(),
        (Time(_), Time(_)) | (YearMonth(..), YearMonth(..)) | (DayTime(..), DayTime(..)) => true,
        (Time(_) | YearMonth(..) | DayTime(..), other) | (other, YearMonth(..) | DayTime(..)) => {
            is_exact(other)
        }
        (Boolean | Timestamp, other) | (other, Boolean | Timestamp) if other.is_numeric() => true,
        _ => (from.is_numeric() && to.is_numeric()) || (from.is_datetime() && to.is_datetime()),
    }
}

/// Returns whether a variant has values like those of `ty`.
fn fits_variant(ty: &Type, allows_objects: bool) -> bool {
    !ty.contains(&|part| match part {
        Type::Map(key, _) => !allows_objects || !key.is_string(),
        Type::Struct(_) => !allows_objects,
        Type::Time(_) | Type::CalendarInterval | Type::Geometry(_) | Type::Geography(_) => true,
        _ => part.is_ansi_interval(),
    })
}
