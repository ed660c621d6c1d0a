//! Keys, whose bytes compare as the strings do under their collation.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewBuilder, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use delta_error::{Error, Result};

use super::precedence::align;
use crate::expression::{Context, Kernel, Typed, conform};
use crate::types::{Collation, Type};

pub(super) const KEY: Kernel =
    Kernel::new("collation_key", |batch| keys_of(&batch.array(0)?, batch.ty(0)));

/// Returns a struct of a value's key, the second argument and the value, or NULL for NULL.
const RANKED: Kernel = Kernel::new("collation_ranked", |batch| {
    let values = batch.array(0)?;
    let nulls = values.logical_nulls();
    let columns = vec![keys_of(&values, batch.ty(0))?, batch.array(1)?, values];
    let fields = columns.iter().map(|own| Field::new("", own.data_type().clone(), true));
    Ok(Arc::new(StructArray::try_new(fields.collect(), columns, nulls)?))
});

pub(super) const KERNELS: &[Kernel] = &[KEY, RANKED];

/// Returns what UTF8_LCASE compares in place of a character. Both small sigmas are the same.
pub(super) fn lower_case(character: char) -> impl Iterator<Item = char> {
    if character == 'ς' { 'σ' } else { character }.to_lowercase()
}

pub(super) fn push_key(text: &str, key: &mut String) {
    if text.is_ascii() {
        let start = key.len();
        key.push_str(text);
        key[start..].make_ascii_lowercase();
    } else {
        key.extend(text.chars().flat_map(lower_case));
    }
}

/// Replaces each collated string in `values` by its key.
pub(super) fn keys_of(values: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    Ok(match ty {
        Type::Collated(_) => {
            let mut keys = StringViewBuilder::with_capacity(values.len());
            let mut key = String::new();
            for text in cast(values, &DataType::Utf8View)?.as_string_view() {
                key.clear();
                push_key(text.unwrap_or_default(), &mut key);
                keys.append_option(text.map(|_| &key));
            }
            conform(&(Arc::new(keys.finish()) as _), values.data_type())?
        }
        Type::Array(element) if let Some(lists) = values.as_list_opt::<i32>() => {
            let (field, offsets, elements, nulls) = lists.clone().into_parts();
            Arc::new(ListArray::try_new(field, offsets, keys_of(&elements, element)?, nulls)?)
        }
        Type::Struct(types) if let Some(structs) = values.as_struct_opt() => {
            let (fields, columns, nulls) = structs.clone().into_parts();
            let keys = columns.iter().zip(types).map(|(column, own)| keys_of(column, &own.ty));
            let keys = keys.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields, keys, nulls, values.len())?)
        }
        _ => Arc::clone(values),
    })
}

/// Fails unless all collations in `ty` are implemented.
pub(super) fn check_supported(ty: &Type) -> Result<()> {
    let is_known = |name: &&str| [Collation::BINARY, Collation::LOWER_CASE].contains(name);
    let unknown = ty.collations().into_iter().find(|name| !is_known(name));
    unknown.map_or(Ok(()), |name| Err(Collation::refusal(name)))
}

/// Fails unless values of the type `ty` have keys.
pub(super) fn check_comparable(ty: &Type) -> Result<()> {
    if ty.contains(&|part| matches!(part, Type::Map(..)) && part.has_collation()) {
        return Err(Error::unsupported("comparing maps that hold strings with a collation"));
    }
    check_supported(ty)
}

impl Context<'_> {
    /// Returns what to compare, sort or group by in place of `value`, so that its collation is
    /// honoured. That is `value` itself if it has none.
    ///
    /// # Errors
    /// If the collation is not supported, or indeterminate.
    pub fn collation_key(&self, value: Typed) -> Result<Typed> {
        if !value.ty.has_collation() {
            return Ok(value);
        }
        check_comparable(&value.ty)?;
        let ty = value.ty.without_collation();
        Ok(self.kernel(KEY, [value], ty))
    }

    /// Replaces `values`, which are compared with each other, by their keys.
    pub(crate) fn use_collation_keys(&self, values: &mut [&mut Typed]) -> Result<()> {
        if !values.iter().any(|value| value.ty.has_collation()) {
            return Ok(());
        }
        // Beside a number or a date, a string is parsed as it is.
        let is_parsed = values.iter().any(|own| own.ty.is_atomic() && !own.ty.is_string());
        if !is_parsed {
            align(values)?;
        }
        for value in values {
            if is_parsed {
                value.ty = value.ty.without_collation();
            }
            **value = self.collation_key(std::mem::replace(*value, Typed::null()))?;
        }
        Ok(())
    }
}

/// Wraps `value` in a struct that sorts by its key, and then by `rank`. [`unranked`] unwraps it.
pub(super) fn ranked(cx: &Context, value: Typed, rank: Typed) -> Result<Typed> {
    check_comparable(&value.ty)?;
    let plain = value.ty.without_collation();
    let ty = Type::structure([("key", plain.clone()), ("rank", Type::Int), ("value", plain)]);
    Ok(cx.kernel(RANKED, [value, rank], ty))
}

pub(super) fn unranked(cx: &Context, ranked: Typed, ty: Type) -> Result<Typed> {
    Ok(Typed::new(cx.field_at(ranked, 2)?.expr, ty))
}
