//! Spark's ANSI rules for the type that several values are brought to.

use super::{MAX_PRECISION, StructField, Type};

/// The numeric types other than decimals, from the narrowest to the widest.
const NUMBERS: [Type; 6] =
    [Type::TinyInt, Type::SmallInt, Type::Int, Type::BigInt, Type::Float, Type::Double];

/// Returns the type that all of `types` are cast to where they must agree, as in a comparison,
/// CASE or UNION. Without any types, that is VOID.
pub fn common_type<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    types.into_iter().try_fold(Type::Null, |common, next| wider(&common, next))
}

/// Returns the type in which two values are compared. Unlike in [`common_type`], the fields of
/// structs may have different names.
pub fn common_type_by_position(left: &Type, right: &Type) -> Option<Type> {
    match (left, right) {
        (Type::Array(left), Type::Array(right)) => {
            common_type_by_position(left, right).map(Type::array)
        }
        (Type::Struct(left), Type::Struct(right)) if left.len() == right.len() => {
            let fields = left.iter().zip(right).map(|(left, right)| {
                Some((&left.name, common_type_by_position(&left.ty, &right.ty)?))
            });
            fields.collect::<Option<Vec<_>>>().map(Type::structure)
        }
        _ => wider(left, right),
    }
}

/// Returns the common type of two types if that needs neither a string to be parsed nor a
/// decimal's digits to change.
pub fn tightest_common_type(left: &Type, right: &Type) -> Option<Type> {
    use Type::{Date, DayTime, Decimal, Null, Timestamp, TimestampNtz, YearMonth};
    let rank = |ty| NUMBERS.iter().position(|number| number == ty);
    match (left, right) {
        _ if left == right => Some(left.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (decimal @ Decimal(precision, scale), integer)
        | (integer, decimal @ Decimal(precision, scale))
            if integer.is_integral() =>
        {
            (precision - scale >= integer.digits()?.0).then(|| decimal.clone())
        }
        // FLOAT would lose digits of an INT, so the two meet in DOUBLE.
        _ if let Some((left, right)) = rank(left).zip(rank(right)) => {
            let wider = &NUMBERS[left.max(right)];
            Some(if *wider == Type::Float { Type::Double } else { wider.clone() })
        }
        (Timestamp, Date | TimestampNtz) | (Date | TimestampNtz, Timestamp) => Some(Timestamp),
        (TimestampNtz, Date) | (Date, TimestampNtz) => Some(TimestampNtz),
        (Type::Time(left), Type::Time(right)) => Some(Type::Time(*left.max(right))),
        (YearMonth(a, b), YearMonth(c, d)) => Some(YearMonth(*a.min(c), *b.max(d))),
        (DayTime(a, b), DayTime(c, d)) => Some(DayTime(*a.min(c), *b.max(d))),
        (Type::Geometry(_), Type::Geometry(_)) => Some(Type::Geometry(None)),
        (Type::Geography(_), Type::Geography(_)) => Some(Type::Geography(None)),
        _ => part_by_part(left, right, tightest_common_type),
    }
}

fn wider(left: &Type, right: &Type) -> Option<Type> {
    tightest_common_type(left, right)
        .or_else(|| wider_decimal(left, right))
        .or_else(|| with_string(left, right))
        .or_else(|| with_string(right, left))
        .or_else(|| part_by_part(left, right, wider))
}

fn wider_decimal(left: &Type, right: &Type) -> Option<Type> {
    if let (Type::Decimal(..), float) | (float, Type::Decimal(..)) = (left, right)
        && float.is_floating()
    {
        return Some(Type::Double);
    }
    let (left_precision, left_scale) = left.digits()?;
    let (right_precision, right_scale) = right.digits()?;
    let whole = (left_precision - left_scale).max(right_precision - right_scale);
    // Where 38 digits are too few, those before the point are kept.
    let scale = left_scale.max(right_scale).min(MAX_PRECISION - whole);
    Some(Type::Decimal(whole + scale, scale))
}

/// Returns the type that `string` is read as beside a value of the type `other`.
fn with_string(string: &Type, other: &Type) -> Option<Type> {
    match other {
        _ if !string.is_string() => None,
        _ if other.is_integral() => Some(Type::BigInt),
        _ if other.is_numeric() => Some(Type::Double),
        _ if other.is_string() || other.is_ansi_interval() => None,
        _ => other.is_atomic().then(|| other.clone()),
    }
}

/// Combines two nested types of the same shape by applying `combine` to their parts.
fn part_by_part(
    left: &Type,
    right: &Type,
    combine: fn(&Type, &Type) -> Option<Type>,
) -> Option<Type> {
    match (left, right) {
        (Type::Array(left), Type::Array(right)) => combine(left, right).map(Type::array),
        (Type::Map(left_key, left_value), Type::Map(right_key, right_value)) => {
            let key = combine(left_key, right_key)?;
            if may_become_null(left_key, &key) || may_become_null(right_key, &key) {
                return None;
            }
            Some(Type::map(key, combine(left_value, right_value)?))
        }
        (Type::Struct(left), Type::Struct(right)) if left.len() == right.len() => {
            let fields = left.iter().zip(right).map(|(left, right)| {
                let ty = combine(&left.ty, &right.ty)?;
                delta_log::same_name(&left.name, &right.name)
                    .then(|| StructField { name: left.name.clone(), ty })
            });
            fields.collect::<Option<_>>().map(Type::Struct)
        }
        _ => None,
    }
}

/// Returns whether Spark fears that the cast of a value to a common type gives NULL, which a map's
/// key must not be.
fn may_become_null(from: &Type, to: &Type) -> bool {
    match (from, to) {
        // Rounding can carry into one more digit before the point.
        (Type::Decimal(p1, s1), Type::Decimal(p2, s2)) => s1 > s2 && p1 - s1 >= p2 - s2,
        _ => from.is_string() && !to.is_string() && *to != Type::Binary,
    }
}

/// Returns whether the standard's store assignment allows a value of the type `from` where `to`
/// is wanted. A function's argument is cast under the same rule.
pub(crate) fn can_store_assign(from: &Type, to: &Type) -> bool {
    match (from, to) {
        _ if from == to => true,
        (Type::Null, _) | (Type::Time(_), Type::Time(_)) => true,
        _ if to.is_string() => !from.is_nested(),
        (Type::Array(from), Type::Array(to)) => can_store_assign(from, to),
        (Type::Map(from_key, from_value), Type::Map(to_key, to_value)) => {
            can_store_assign(from_key, to_key) && can_store_assign(from_value, to_value)
        }
        (Type::Struct(from), Type::Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(from, to)| can_store_assign(&from.ty, &to.ty))
        }
        _ => (from.is_numeric() && to.is_numeric()) || (from.is_datetime() && to.is_datetime()),
    }
}
