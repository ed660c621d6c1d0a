//! Looks up an element of an array or a value of a map.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int32Array, Int64Array};
use arrow::datatypes::Int64Type;
use delta_error::{Error, ErrorClass, Result};

use super::coercion::{check_orderable, element_type, unify_with_element, unify_with_key};
use super::equality::comparator;
use super::lists::{Lists, Shape, Values, is_valid, pick_or_null};
use crate::expression::{Batch, Kernel};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Arrays and maps",
    kind: Kind::Scalar,
    kernels: &[SUBSCRIPT],
    functions: &[
        Function {
            names: &["size", "cardinality"],
            signatures: &["size(collection ARRAY|MAP) -> INT"],
            doc: "Returns the number of an array's elements or of a map's entries.",
            examples: &[("size(array(4, NULL))", "2"), ("cardinality(map('a', 1))", "1")],
            body: Body::Kernel(size),
        },
        Function {
            names: &["array_size"],
            signatures: &["array_size(array ARRAY) -> INT"],
            doc: "Returns the number of an array's elements.",
            examples: &[("array_size(array(4, 5, 6))", "3")],
            body: Body::Kernel(size),
        },
        Function {
            names: &["element_at"],
            signatures: &[
                "element_at(array ARRAY, index INTEGRAL)",
                "element_at(map MAP, key ANY)",
            ],
            doc: "Returns the element at `index`, counted from 1, or from the end if it is negative. \
                  An index outside of the array is an error. For a map, returns the value of `key`, \
                  or NULL.",
            examples: &[
                ("element_at(array(4, 5, 6), -1)", "6"),
                ("element_at(map(1, 'x'), 1)", "x"),
            ],
            body: Body::Prepared(prepare_lookup, |batch| lookup(batch, 1, false)),
        },
        Function {
            names: &["try_element_at"],
            signatures: &[
                "try_element_at(array ARRAY, index INTEGRAL)",
                "try_element_at(map MAP, key ANY)",
            ],
            doc: "Like `element_at`, but returns NULL for an index outside of the array. The index 0 \
                  is still an error.",
            examples: &[("try_element_at(array(4, 5), 3) IS NULL", "true")],
            body: Body::Prepared(prepare_lookup, |batch| lookup(batch, 1, true)),
        },
        Function {
            names: &["get"],
            signatures: &["get(array ARRAY, index INTEGRAL|INT)"],
            doc: "Returns the element at `index`, counted from 0, or NULL if there is none.",
            examples: &[("get(array(4, 5), 1)", "5"), ("get(array(4, 5), -1) IS NULL", "true")],
            body: Body::Prepared(prepare_lookup, |batch| lookup(batch, 0, true)),
        },
        Function {
            names: &["array_contains"],
            signatures: &["array_contains(array ARRAY, value ANY) -> BOOLEAN"],
            doc: "Returns whether an element equals `value`, or NULL if none does and one is NULL.",
            examples: &[
                ("array_contains(array(4, 5), 5)", "true"),
                ("array_contains(array(4, NULL), 5) IS NULL", "true"),
            ],
            body: Body::Prepared(|call| prepare_search(call).map(|_| Type::Boolean), contains),
        },
        Function {
            names: &["array_position"],
            signatures: &["array_position(array ARRAY, value ANY) -> BIGINT"],
            doc: "Returns the position of the first element that equals `value`, counted from 1, or \
                  0 if there is none.",
            examples: &[("array_position(array('x', 'y', 'y'), 'y')", "2")],
            body: Body::Prepared(|call| prepare_search(call).map(|_| Type::BigInt), position),
        },
        Function {
            names: &["array_remove"],
            signatures: &["array_remove(array ARRAY, value ANY)"],
            doc: "Returns the array without the elements that equal `value`, or NULL if that is NULL.",
            examples: &[("array_remove(array(4, 5, NULL, 4), 4)", "[5, null]")],
            body: Body::Prepared(prepare_search, remove),
        },
        Function {
            names: &["map_contains_key"],
            signatures: &["map_contains_key(map MAP, key ANY) -> BOOLEAN"],
            doc: "Returns whether the map has the key.",
            examples: &[("map_contains_key(map('a', NULL), 'a')", "true")],
            body: Body::Prepared(|call| unify_with_key(call).map(|_| Type::Boolean), contains),
        },
    ],
};

/// `array[index]` and `map[key]`.
pub(super) const SUBSCRIPT: Kernel = Kernel::new("subscript", |batch| lookup(batch, 0, false));

fn size(batch: &Batch) -> Result<ArrayRef> {
    let (Shape { offsets, nulls }, _) = Shape::split(&batch.array(0)?)?;
    Ok(Arc::new(Int32Array::new(offsets.lengths().map(|length| length as i32).collect(), nulls)))
}

fn prepare_lookup(call: &mut Call) -> Result<Type> {
    if let Type::Map(key, _) = &call.args[0].ty {
        if key.is_integral() && matches!(call.args[1].ty, Type::Decimal(_, 1..)) {
            return Err(call.mismatch("an integer as the key of this map"));
        }
        return unify_with_key(call);
    }
    call.cast(1, &Type::BigInt)?;
    element_type(call, 0)
}

fn prepare_search(call: &mut Call) -> Result<Type> {
    let array = unify_with_element(call, 1)?;
    check_orderable(call, &array)?;
    Ok(array)
}

/// Looks up a key in a map, or an index in an array whose first element has the index `first`.
fn lookup(batch: &Batch, first: i64, or_null: bool) -> Result<ArrayRef> {
    if matches!(batch.ty(0), Type::Map(..)) {
        let search = Search::new(batch)?;
        let found = (0..batch.rows()).map(|row| search.find(row)?.1);
        return pick_or_null(search.lists.entries()?.1, found);
    }
    let lists = Lists::of(batch, 0)?;
    let indices = batch.primitives::<Int64Type>(1)?;
    let found = indices.iter().enumerate().map(|(row, index)| {
        let Some((range, index)) = lists.range(row).zip(index) else { return Ok(None) };
        if first == 1 && index == 0 {
            let message = format!("the index 0 is not valid, since {} counts from 1", batch.name());
            return Err(Error::new(ErrorClass::InvalidIndexOfZero, message));
        }
        let length = range.len() as i64;
        let offset = if first == 1 && index < 0 { length + index } else { index - first };
        if (0..length).contains(&offset) {
            return Ok(Some(range.start + offset as usize));
        }
        if or_null { Ok(None) } else { Err(out_of_bounds(index, length, first)) }
    });
    pick_or_null(&lists.elements, found.collect::<Result<Vec<_>>>()?)
}

pub(crate) fn out_of_bounds(index: i64, length: i64, first: i64) -> Error {
    let (class, lenient) = if first == 0 {
        (ErrorClass::InvalidArrayIndex, "get")
    } else {
        (ErrorClass::InvalidArrayIndexInElementAt, "try_element_at")
    };
    let message = format!(
        "the index {index} is outside of an array of {length}, counted from {first}. \
         Use {lenient}() to get NULL instead"
    );
    Error::new(class, message)
}

/// Searches the elements or keys of the first argument for the second.
struct Search {
    lists: Lists,
    /// The elements, or the keys of maps.
    candidates: ArrayRef,
    wanted: Values,
    compare: arrow::array::DynComparator,
}

impl Search {
    fn new(batch: &Batch) -> Result<Self> {
        let lists = Lists::of(batch, 0)?;
        let is_map = matches!(batch.ty(0), Type::Map(..));
        let candidates = Arc::clone(if is_map { lists.entries()?.0 } else { &lists.elements });
        let wanted = Values::of(batch, 1)?;
        let compare = comparator(&candidates, &wanted.array)?;
        Ok(Self { lists, candidates, wanted, compare })
    }

    /// Returns a row's range and the first match in it, or `None` if either argument is NULL.
    fn find(&self, row: usize) -> Option<(Range<usize>, Option<usize>)> {
        let wanted = self.wanted.valid_index(row)?;
        let range = self.lists.range(row)?;
        Some((range.clone(), range.into_iter().find(|at| (self.compare)(*at, wanted).is_eq())))
    }
}

fn contains(batch: &Batch) -> Result<ArrayRef> {
    let search = Search::new(batch)?;
    let nulls = search.candidates.logical_nulls();
    let results = (0..batch.rows()).map(|row| match search.find(row)? {
        (_, Some(_)) => Some(true),
        (mut range, None) => range.all(|at| is_valid(nulls.as_ref(), at)).then_some(false),
    });
    Ok(Arc::new(results.collect::<BooleanArray>()))
}

fn position(batch: &Batch) -> Result<ArrayRef> {
    let search = Search::new(batch)?;
    let positions = (0..batch.rows()).map(|row| {
        let (range, found) = search.find(row)?;
        Some(found.map_or(0, |at| (at - range.start + 1) as i64))
    });
    Ok(Arc::new(positions.collect::<Int64Array>()))
}

fn remove(batch: &Batch) -> Result<ArrayRef> {
    let search = Search::new(batch)?;
    search.lists.select(batch.rows(), |row, range, kept| {
        let Some(wanted) = search.wanted.valid_index(row) else { return Ok(false) };
        kept.extend(range.filter(|at| (search.compare)(*at, wanted).is_ne()));
        Ok(true)
    })
}
