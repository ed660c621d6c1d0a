//! Merges and prints the types that the `schema_of_` functions infer.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use delta_error::Result;

use crate::expression::Batch;
use crate::types::{MAX_PRECISION, StructField, Type, tightest_common_type};

/// Infers the type of each text in a kernel's first argument, and prints it.
pub(super) fn describe_all(
    batch: &Batch,
    infer: impl Fn(&str) -> Result<Type>,
) -> Result<ArrayRef> {
    let describe = |text| Ok(to_sql(&infer(text)?, "STRUCT"));
    let texts = batch.texts(0)?;
    let schemas = texts.iter().map(|text| text.map(describe).transpose());
    Ok(Arc::new(schemas.collect::<Result<StringArray>>()?))
}

/// Returns a struct with its fields in Java's order of strings.
pub(super) fn sorted_struct(mut fields: Vec<StructField>) -> Type {
    fields.sort_by(|left, right| left.name.encode_utf16().cmp(right.name.encode_utf16()));
    Type::Struct(fields)
}

/// Returns a type that holds the values of both. For two that have nothing in common, it asks
/// `otherwise`.
#[recursive::recursive]
pub(super) fn merge(left: Type, right: Type, otherwise: &dyn Fn(Type, Type) -> Type) -> Type {
    match (left, right) {
        (Type::BigInt, Type::Float) | (Type::Float, Type::BigInt) => Type::Float,
        (left, right) if let Some(common) = tightest_common_type(&left, &right) => common,
        (Type::Array(left), Type::Array(right)) => Type::array(merge(*left, *right, otherwise)),
        (Type::Struct(mut fields), Type::Struct(others)) => {
            for other in others {
                if let Some(field) = fields.iter_mut().find(|field| field.name == other.name) {
                    let own = std::mem::replace(&mut field.ty, Type::Null);
                    field.ty = merge(own, other.ty, otherwise);
                } else {
                    fields.push(other);
                }
            }
            sorted_struct(fields)
        }
        (left, right) if left.is_numeric() && right.is_numeric() => {
            let Some((left, right)) = left.digits().zip(right.digits()) else {
                return Type::Double;
            };
            let scale = left.1.max(right.1);
            let precision = (left.0 - left.1).max(right.0 - right.1) + scale;
            if precision > MAX_PRECISION { Type::Double } else { Type::Decimal(precision, scale) }
        }
        (left, right) => otherwise(left, right),
    }
}

/// Removes structs without fields and fields without names. VOID becomes STRING, or is removed too.
#[recursive::recursive]
pub(super) fn tidy(ty: Type, drops_nulls: bool) -> Option<Type> {
    match ty {
        Type::Null => (!drops_nulls).then_some(Type::String),
        Type::Array(element) => tidy(*element, drops_nulls).map(Type::array),
        Type::Struct(fields) => {
            let named = fields.into_iter().filter(|field| !field.name.is_empty());
            let kept = named.filter_map(|field| Some((field.name, tidy(field.ty, drops_nulls)?)));
            Some(Type::structure(kept)).filter(|ty| *ty != Type::Struct(Vec::new()))
        }
        other => Some(other),
    }
}

/// Prints a type as SQL, with `keyword` for a struct.
#[recursive::recursive]
pub(super) fn to_sql(ty: &Type, keyword: &str) -> String {
    match ty {
        Type::Array(element) => format!("ARRAY<{}>", to_sql(element, keyword)),
        Type::Struct(fields) => {
            let field =
                |own: &StructField| format!("{}: {}", quote(&own.name), to_sql(&own.ty, keyword));
            format!("{keyword}<{}>", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string().to_uppercase(),
    }
}

fn quote(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}
