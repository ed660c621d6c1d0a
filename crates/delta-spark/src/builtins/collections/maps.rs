//! Builds maps and takes them apart.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_empty_array};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use delta_error::{Error, ErrorClass, Result};
use delta_exec::functions::normalize_floats;

use super::arrays::{align, concat, row_by_row};
use super::coercion::{element_type, entry_types, map_type};
use super::equality::{Duplicates, comparator};
use super::lists::{Lists, Shape, extend, gather, pick};
use crate::expression::{Batch, Context, Kernel, Typed, conform};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Maps",
    kind: Kind::Scalar,
    kernels: &[SORT_MAPS],
    functions: &[
        Function {
            names: &["map", "make_map"],
            signatures: &["map(key_or_value ANY...)"],
            doc: "Returns a map, given each key and its value in turn. A key that is NULL or that \
                  repeats is an error, as in every function that builds a map.",
            examples: &[("map('a', 1, 'b', NULL)", "{a -> 1, b -> null}"), ("map()", "{}")],
            body: Body::Prepared(prepare_map, map),
        },
        Function {
            names: &["map_from_arrays"],
            signatures: &["map_from_arrays(keys ARRAY, values ARRAY)"],
            doc: "Returns a map that pairs the elements of two arrays of the same length.",
            examples: &[("map_from_arrays(array('a', 'b'), array(4, 5))", "{a -> 4, b -> 5}")],
            body: Body::Prepared(
                |call| map_type(element_type(call, 0)?, element_type(call, 1)?),
                from_arrays,
            ),
        },
        Function {
            names: &["map_from_entries"],
            signatures: &["map_from_entries(entries ARRAY)"],
            doc: "Returns a map, given an array of structs that each have a key and a value. Returns \
                  NULL if a struct is NULL.",
            examples: &[("map_from_entries(array(struct('a', 4)))", "{a -> 4}")],
            body: Body::Prepared(prepare_from_entries, from_entries),
        },
        Function {
            names: &["map_concat"],
            signatures: &["map_concat(map MAP...)"],
            doc: "Returns a map with the entries of all the maps, which must not share a key.",
            examples: &[("map_concat(map('a', 4), map('b', 5))", "{a -> 4, b -> 5}")],
            body: Body::Prepared(prepare_concat, concat_maps),
        },
        Function {
            names: &["map_keys"],
            signatures: &["map_keys(map MAP)"],
            doc: "Returns the keys of a map as an array.",
            examples: &[("map_keys(map('a', 4, 'b', 5))", "[a, b]")],
            body: Body::Prepared(
                |call| Ok(Type::array(entry_types(call, 0)?.0)),
                |batch| Shape::split(&batch.array(0)?)?.0.list(Arc::clone(batch.maps(0)?.keys())),
            ),
        },
        Function {
            names: &["map_values"],
            signatures: &["map_values(map MAP)"],
            doc: "Returns the values of a map as an array, in the order of `map_keys`.",
            examples: &[("map_values(map('a', 4, 'b', 5))", "[4, 5]")],
            body: Body::Prepared(
                |call| Ok(Type::array(entry_types(call, 0)?.1)),
                |batch| Shape::split(&batch.array(0)?)?.0.list(Arc::clone(batch.maps(0)?.values())),
            ),
        },
        Function {
            names: &["map_entries"],
            signatures: &["map_entries(map MAP)"],
            doc: "Returns the entries of a map as an array of structs with `key` and `value`.",
            examples: &[("map_entries(map('a', 4))", "[{a, 4}]")],
            body: Body::Prepared(
                |call| {
                    let (key, value) = entry_types(call, 0)?;
                    Ok(Type::array(Type::structure([("key", key), ("value", value)])))
                },
                |batch| {
                    let (shape, entries) = Shape::split(&batch.array(0)?)?;
                    shape.list(entries)
                },
            ),
        },
    ],
};

/// Builds maps, or fails if a key is NULL or repeats in its map. All keys must belong to a row.
pub(super) fn checked_map(shape: &Shape, keys: &ArrayRef, values: &ArrayRef) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return Err(Error::new(ErrorClass::NullMapKey, "the key of a map cannot be NULL"));
    }
    // Spark stores the key -0.0 as 0.0.
    let keys = if keys.data_type().is_floating() { &normalize_floats(keys)? } else { keys };
    let mut duplicates = Duplicates::new(keys)?;
    for range in (0..shape.rows()).filter_map(|row| shape.range(row)) {
        let firsts = duplicates.firsts(range.clone());
        if let Some(position) = (0..range.len()).find(|position| firsts[*position] != *position) {
            let key = array_value_to_string(keys, range.start + position)?;
            let message = format!("the key `{key}` occurs twice in a map. Remove the duplicate");
            return Err(Error::new(ErrorClass::DuplicatedMapKey, message));
        }
    }
    shape.map(Arc::clone(keys), Arc::clone(values))
}

fn prepare_map(call: &mut Call) -> Result<Type> {
    if !call.args.len().is_multiple_of(2) {
        let message = format!("`{}` needs a value after each key", call.name);
        return Err(Error::new(ErrorClass::WrongNumArgs, message));
    }
    let mut parts = [Vec::new(), Vec::new()];
    for (index, argument) in call.args.drain(..).enumerate() {
        parts[index % 2].push(argument);
    }
    let [keys, values] = parts;
    let (keys, key) = call.cx.unify(keys, "the keys of a map")?;
    let (values, value) = call.cx.unify(values, "the values of a map")?;
    call.args.extend(keys.into_iter().zip(values).flat_map(<[_; 2]>::from));
    map_type(key, value)
}

fn map(batch: &Batch) -> Result<ArrayRef> {
    let shape = Shape::of_lengths(repeat_n(Some(batch.arity() / 2), batch.rows()))?;
    let keys = row_by_row(batch, (0..batch.arity()).step_by(2))?;
    checked_map(&shape, &keys, &row_by_row(batch, (1..batch.arity()).step_by(2))?)
}

fn from_arrays(batch: &Batch) -> Result<ArrayRef> {
    let arrays = Lists::all(batch)?;
    for row in 0..batch.rows() {
        if let Some((keys, values)) = arrays[0].range(row).zip(arrays[1].range(row))
            && keys.len() != values.len()
        {
            let message = format!(
                "map_from_arrays needs arrays of the same length, and was given {} and {} elements",
                keys.len(),
                values.len()
            );
            return Err(Error::new(ErrorClass::InvalidParameterValue, message));
        }
    }
    let (shape, columns) = align(&arrays, batch.rows(), false)?;
    checked_map(&shape, &columns[0], &columns[1])
}

fn prepare_from_entries(call: &mut Call) -> Result<Type> {
    match &element_type(call, 0)? {
        Type::Struct(fields) if let [key, value] = &fields[..] => {
            map_type(key.ty.clone(), value.ty.clone())
        }
        _ => Err(call.mismatch("an array of structs with two fields")),
    }
}

fn from_entries(batch: &Batch) -> Result<ArrayRef> {
    let lists = Lists::of(batch, 0)?;
    let is_complete = |range: &Range<usize>| {
        lists.elements.nulls().is_none_or(|nulls| range.clone().all(|at| nulls.is_valid(at)))
    };
    let (shape, kept) =
        gather(batch.rows(), |row, kept| Ok(extend(kept, lists.range(row).filter(is_complete))))?;
    let (keys, values) = lists.entries()?;
    checked_map(&shape, &pick(keys, kept.iter().copied())?, &pick(values, kept)?)
}

fn prepare_concat(call: &mut Call) -> Result<Type> {
    if call.args.is_empty() { Ok(Type::map(Type::String, Type::String)) } else { call.unify() }
}

fn concat_maps(batch: &Batch) -> Result<ArrayRef> {
    if batch.arity() == 0 {
        let none = new_empty_array(&DataType::Utf8);
        return Shape::of_lengths(repeat_n(Some(0), batch.rows()))?.map(Arc::clone(&none), none);
    }
    let (shape, entries) = concat(batch)?;
    let maps = Lists::new(&shape.list(entries)?)?;
    let (keys, values) = maps.entries()?;
    checked_map(&shape, keys, values)
}

const SORT_MAPS: Kernel =
    Kernel::new("sort_maps", |batch| sort_maps(&batch.array(0)?, batch.ty(0)));

impl Context<'_> {
    /// Plans `value` with the entries of each map in it sorted by key, so that maps with the same
    /// entries fall into one group.
    pub fn with_sorted_maps(&self, value: Typed) -> Typed {
        let ty = value.ty.clone();
        if has_map(&ty) { self.kernel(SORT_MAPS, [value], ty) } else { value }
    }
}

fn has_map(ty: &Type) -> bool {
    ty.contains(&|part| matches!(part, Type::Map(..)))
}

fn sort_maps(values: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let sorted = match ty {
        Type::Map(_, value) => {
            let maps = Lists::new(values)?;
            let (keys, values) = maps.entries()?;
            let compare = comparator(keys, keys)?;
            let mut order: Vec<_> = (0..keys.len()).collect();
            for range in (0..maps.shape().rows()).filter_map(|row| maps.range(row)) {
                order[range].sort_by(|a, b| compare(*a, *b));
            }
            let keys = pick(keys, order.iter().copied())?;
            maps.shape().map(keys, sort_maps(&pick(values, order)?, value)?)?
        }
        Type::Array(element) if has_map(ty) => {
            let lists = Lists::new(values)?;
            lists.shape().list(sort_maps(&lists.elements, element)?)?
        }
        Type::Struct(types) if has_map(ty) => {
            let (fields, columns, nulls) = values.as_struct().clone().into_parts();
            let columns = columns.iter().zip(types).map(|(own, field)| sort_maps(own, &field.ty));
            Arc::new(StructArray::try_new(fields, columns.collect::<Result<_>>()?, nulls)?)
        }
        _ => return Ok(Arc::clone(values)),
    };
    conform(&sorted, values.data_type())
}
