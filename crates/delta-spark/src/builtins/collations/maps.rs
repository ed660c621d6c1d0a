//! Maps whose keys have a collation.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, MapBuilder, StringBuilder, StructArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use delta_error::{Error, ErrorClass, Result};

use super::keys::{check_comparable, keys_of};
use super::search::{split, split_once};
use crate::builtins::collections::Duplicates;
use crate::expression::{Batch, Context, Kernel, Typed};
use crate::types::Type;

pub(super) const KERNELS: &[Kernel] = &[WITH_KEYS, CHECKED, STR_TO_MAP];

/// Replaces the keys of maps by their collation keys.
const WITH_KEYS: Kernel = Kernel::new("collation_map_keys", |batch| {
    let (maps, keys) = with_collation_keys(batch)?;
    let (field, offsets, entries, nulls, is_sorted) = maps.into_parts();
    let (fields, mut columns, _) = entries.into_parts();
    columns[0] = keys;
    let entries = StructArray::try_new(fields, columns, None)?;
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, is_sorted)?))
});

/// Returns its maps, or fails if one has keys that are equal under their collation.
const CHECKED: Kernel = Kernel::new("collation_checked_map", |batch| {
    let (maps, keys) = with_collation_keys(batch)?;
    let mut duplicates = Duplicates::new(&keys)?;
    for row in (0..maps.len()).filter(|row| maps.is_valid(*row)) {
        let [start, end] = [row, row + 1].map(|at| maps.value_offsets()[at] as usize);
        let mut firsts = duplicates.firsts(start..end).iter().enumerate();
        if let Some((position, _)) = firsts.find(|(position, first)| position != *first) {
            let key = array_value_to_string(maps.keys(), start + position)?;
            let message = format!(
                "the key `{key}` occurs twice in a map, as its collation compares. Remove the duplicate"
            );
            return Err(Error::new(ErrorClass::DuplicatedMapKey, message));
        }
    }
    Ok(Arc::new(maps))
});

/// Unlike under UTF8_BINARY, the delimiters are no regular expressions.
pub(super) const STR_TO_MAP: Kernel = Kernel::new("lcase_str_to_map", |batch| {
    let texts = |index| Ok::<_, Error>(cast(&batch.array(index)?, &DataType::Utf8View)?);
    let arguments = [texts(0)?, texts(1)?, texts(2)?];
    let [texts, between, inside] = arguments.each_ref().map(|own| own.as_string_view());
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for ((text, between), inside) in texts.iter().zip(between).zip(inside) {
        let row = text.zip(between).zip(inside);
        if let Some(((text, between), inside)) = row {
            for (key, value) in split(text, between).map(|entry| split_once(entry, inside)) {
                maps.keys().append_value(key);
                maps.values().append_option(value);
            }
        }
        maps.append(row.is_some())?;
    }
    Ok(Arc::new(maps.finish()))
});

/// Returns the maps of the first argument, and the collation keys of all their keys.
fn with_collation_keys(batch: &Batch) -> Result<(MapArray, ArrayRef)> {
    match (batch.array(0)?.as_map_opt(), batch.ty(0)) {
        (Some(maps), Type::Map(key, _)) => Ok((maps.clone(), keys_of(maps.keys(), key)?)),
        (_, other) => Err(Error::internal(format!("{other} is no map"))),
    }
}

/// Returns the types of the keys and values of a map whose keys have a collation.
pub(super) fn collated_entries(ty: &Type) -> Option<(&Type, &Type)> {
    match ty {
        Type::Map(key, value) if key.has_collation() => Some((key, value)),
        _ => None,
    }
}

/// Makes a map that a function has built fail if its collation makes two keys equal.
pub(super) fn checked(cx: &Context, map: Typed) -> Result<Typed> {
    let Some((key, _)) = collated_entries(&map.ty) else { return Ok(map) };
    check_comparable(key)?;
    let ty = map.ty.clone();
    Ok(cx.kernel(CHECKED, [map], ty))
}

/// Returns a map and a key to look up by bytes, in place of `key` in `container`. They stay as they
/// are unless `container` is a map whose keys have a collation.
pub(crate) fn for_lookup(cx: &Context, container: Typed, key: Typed) -> Result<[Typed; 2]> {
    let Some((wanted, value)) = collated_entries(&container.ty) else {
        return Ok([container, key]);
    };
    let key = cx.collation_key(cx.cast(key, wanted)?)?;
    let ty = Type::map(key.ty.clone(), value.clone());
    Ok([cx.kernel(WITH_KEYS, [container], ty), key])
}
