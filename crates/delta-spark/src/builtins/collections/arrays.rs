//! Builds arrays from values and from other arrays.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder, new_empty_array, new_null_array};
use arrow::datatypes::{DataType, Int32Type};
use delta_error::{Error, ErrorClass, Result};

use super::coercion::{element_type, same_type, unify_with_element};
use super::lists::{
    Lists, Shape, Values, check_size, extend, gather, interleave, is_valid, pick, pick_or_null,
    structs,
};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

/// The most bytes that `array_repeat` builds for one batch.
const MAX_REPEATED_BYTES: usize = 2_000_000_000;

pub(super) const FAMILY: Family = Family {
    title: "Arrays",
    kind: Kind::Scalar,
    kernels: &[CONCAT, REVERSE],
    functions: &[
        Function {
            names: &["array"],
            signatures: &["array(element ANY...)"],
            doc: "Returns an array of the arguments, cast to their common type.",
            examples: &[("array(4, 5.5, NULL)", "[4.0, 5.5, null]"), ("array()", "[]")],
            body: Body::Prepared(|call| call.unify().map(Type::array), array),
        },
        Function {
            names: &["array_append"],
            signatures: &["array_append(array ARRAY, element ANY)"],
            doc: "Returns the array with `element` added at its end, even if that is NULL.",
            examples: &[("array_append(array(4), 5)", "[4, 5]")],
            body: Body::Prepared(
                |call| unify_with_element(call, 1),
                |batch| insert(batch, repeat_n(Some(-1), batch.rows())),
            ),
        },
        Function {
            names: &["array_prepend"],
            signatures: &["array_prepend(array ARRAY, element ANY)"],
            doc: "Returns the array with `element` added at its start, even if that is NULL.",
            examples: &[("array_prepend(array(4), NULL)", "[null, 4]")],
            body: Body::Prepared(
                |call| unify_with_element(call, 1),
                |batch| insert(batch, repeat_n(Some(1), batch.rows())),
            ),
        },
        Function {
            names: &["array_insert"],
            signatures: &["array_insert(array ARRAY, position INT, element ANY)"],
            doc: "Returns the array with `element` added so that it is at `position`, counted from \
                  1, or from the end if it is negative. NULLs fill any gap.",
            examples: &[
                ("array_insert(array(4, 5), 2, 9)", "[4, 9, 5]"),
                ("array_insert(array(4, 5), -4, 9)", "[9, null, 4, 5]"),
            ],
            body: Body::Prepared(
                |call| unify_with_element(call, 2),
                |batch| insert(batch, batch.primitives::<Int32Type>(1)?.iter()),
            ),
        },
        Function {
            names: &["array_compact"],
            signatures: &["array_compact(array ARRAY)"],
            doc: "Returns the array without its NULL elements.",
            examples: &[("array_compact(array(NULL, 4, NULL))", "[4]")],
            body: Body::Prepared(same_type, compact),
        },
        Function {
            names: &["array_repeat"],
            signatures: &["array_repeat(element ANY, count INT)"],
            doc: "Returns an array that has `element` `count` times.",
            examples: &[("array_repeat('x', 3)", "[x, x, x]"), ("array_repeat('x', -1)", "[]")],
            body: Body::Prepared(|call| same_type(call).map(Type::array), repeat),
        },
        Function {
            names: &["array_join"],
            signatures: &[
                "array_join(array ARRAY<STRING>, delimiter STRING) -> STRING",
                "array_join(array ARRAY<STRING>, delimiter STRING, null_replacement STRING) -> STRING",
            ],
            doc: "Joins the elements with `delimiter` between them. A NULL element is left out, \
                  unless there is a `null_replacement`.",
            examples: &[
                ("array_join(array('x', NULL, 'y'), '-')", "x-y"),
                ("array_join(array(4, NULL), '-', '?')", "4-?"),
            ],
            body: Body::Kernel(join),
        },
        Function {
            names: &["arrays_zip"],
            signatures: &["arrays_zip(array ARRAY...)"],
            doc: "Returns an array of structs that pair the arrays' elements by position, with NULL \
                  where an array is too short. A field takes the name of its column, and otherwise \
                  `0`, `1` and so on.",
            examples: &[("arrays_zip(array(4, 5), array('x'))", "[{4, x}, {5, null}]")],
            body: Body::Prepared(prepare_zip, |batch| zip(batch, false)),
        },
        Function {
            names: &["flatten"],
            signatures: &["flatten(arrays ARRAY)"],
            doc: "Concatenates the arrays in an array. Returns NULL if one of them is NULL.",
            examples: &[("flatten(array(array(4), array(5, 6)))", "[4, 5, 6]")],
            body: Body::Prepared(prepare_flatten, flatten),
        },
        Function {
            names: &["slice"],
            signatures: &["slice(array ARRAY, start INT, length INT)"],
            doc: "Returns up to `length` elements from `start` on, which counts from 1, or from the \
                  end if it is negative.",
            examples: &[
                ("slice(array(4, 5, 6), -2, 5)", "[5, 6]"),
                ("slice(array(4), -2, 2)", "[]"),
            ],
            body: Body::Prepared(same_type, slice),
        },
    ],
};

const CONCAT: Kernel = Kernel::new("concat_arrays", |batch| {
    let (shape, elements) = concat(batch)?;
    shape.list(elements)
});

const REVERSE: Kernel = Kernel::new("reverse_array", |batch| {
    Lists::of(batch, 0)?.select(batch.rows(), |_, range, kept| Ok(extend(kept, Some(range.rev()))))
});

/// Plans `concat` of arrays.
pub(crate) fn concat_arrays(mut call: Call) -> Result<Typed> {
    let result = call.unify()?;
    if !matches!(result, Type::Array(_)) {
        return Err(call.mismatch("arrays"));
    }
    Ok(call.cx.kernel(CONCAT, call.args, result))
}

/// Plans `reverse` of an array.
pub(crate) fn reverse_array(call: Call) -> Result<Typed> {
    let result = Type::array(element_type(&call, 0)?);
    Ok(call.cx.kernel(REVERSE, call.args, result))
}

fn array(batch: &Batch) -> Result<ArrayRef> {
    let shape = Shape::of_lengths(repeat_n(Some(batch.arity()), batch.rows()))?;
    shape.list(row_by_row(batch, 0..batch.arity())?)
}

/// Returns the values of some arguments for the first row, then those for the second, and so on.
pub(super) fn row_by_row(
    batch: &Batch,
    arguments: impl Iterator<Item = usize>,
) -> Result<ArrayRef> {
    let values = arguments.map(|index| Values::of(batch, index)).collect::<Result<Vec<_>>>()?;
    if values.is_empty() {
        return Ok(new_empty_array(&DataType::Null));
    }
    let of_row = |row| values.iter().enumerate().map(move |(part, own)| (part, own.index(row)));
    let indices: Vec<_> = (0..batch.rows()).flat_map(of_row).collect();
    interleave(values.iter().map(|own| &own.array), &indices)
}

/// Concatenates the arguments, which are at least one array or map.
pub(super) fn concat(batch: &Batch) -> Result<(Shape, ArrayRef)> {
    let parts = Lists::all(batch)?;
    let length = |row| parts.iter().map(|part| Some(part.range(row)?.len())).sum();
    let shape = Shape::of_lengths((0..batch.rows()).map(length))?;
    let mut indices = Vec::with_capacity(shape.total());
    for row in (0..batch.rows()).filter(|row| shape.range(*row).is_some()) {
        for (index, part) in parts.iter().enumerate() {
            indices.extend(part.range(row).unwrap_or_default().map(|at| (index, at)));
        }
    }
    Ok((shape, interleave(parts.iter().map(|part| &part.elements), &indices)?))
}

/// Inserts the last argument into the first, at a position for each row.
fn insert(batch: &Batch, mut positions: impl Iterator<Item = Option<i32>>) -> Result<ArrayRef> {
    const GAP: (usize, usize) = (2, 0);
    let lists = Lists::of(batch, 0)?;
    let added = Values::of(batch, batch.arity() - 1)?;
    let (shape, indices) = gather(batch.rows(), |row, indices| {
        let Some((position, range)) = positions.next().flatten().zip(lists.range(row)) else {
            return Ok(false);
        };
        let Some(skipped) = (position.unsigned_abs() as usize).checked_sub(1) else {
            let message = "the position 0 is not valid, since array_insert counts from 1";
            return Err(Error::new(ErrorClass::InvalidIndexOfZero, message));
        };
        check_size(indices.len() + skipped)?;
        let gap = skipped.saturating_sub(range.len());
        let (split, gap_before, gap_after) = if position > 0 {
            (range.start + skipped - gap, gap, 0)
        } else {
            (range.end + gap - skipped, 0, gap)
        };
        indices.extend((range.start..split).map(|at| (0, at)).chain(repeat_n(GAP, gap_before)));
        indices.push((1, added.index(row)));
        indices.extend(repeat_n(GAP, gap_after).chain((split..range.end).map(|at| (0, at))));
        Ok(true)
    })?;
    let null = new_null_array(added.array.data_type(), 1);
    shape.list(interleave([&lists.elements, &added.array, &null], &indices)?)
}

fn compact(batch: &Batch) -> Result<ArrayRef> {
    let lists = Lists::of(batch, 0)?;
    let nulls = lists.elements.logical_nulls();
    lists.select(batch.rows(), |_, range, kept| {
        kept.extend(range.filter(|at| is_valid(nulls.as_ref(), *at)));
        Ok(true)
    })
}

fn repeat(batch: &Batch) -> Result<ArrayRef> {
    let values = Values::of(batch, 0)?;
    let counts = batch.primitives::<Int32Type>(1)?;
    let shape = Shape::of_lengths(counts.iter().map(|count| Some(count?.max(0) as usize)))?;
    let average_size = values.array.to_data().get_slice_memory_size()? / values.array.len();
    if average_size.saturating_mul(shape.total()) > MAX_REPEATED_BYTES {
        return Err(Error::new(
            ErrorClass::CollectionSizeLimitExceeded,
            format!("array_repeat would exceed the limit of {MAX_REPEATED_BYTES} bytes in a batch"),
        ));
    }
    shape.list(pick(&values.array, shape.places().map(|(row, _)| values.index(row)))?)
}

fn join(batch: &Batch) -> Result<ArrayRef> {
    let lists = Lists::of(batch, 0)?;
    let texts = lists.elements.as_string::<i32>();
    let delimiters = batch.texts(1)?;
    let replacements = (batch.arity() > 2).then(|| batch.texts(2)).transpose()?;
    let mut results = StringViewBuilder::with_capacity(batch.rows());
    let mut joined = String::new();
    for (row, delimiter) in delimiters.iter().enumerate() {
        let is_known = replacements.as_ref().is_none_or(|own| own.is_valid(row));
        let Some((range, delimiter)) = lists.range(row).zip(delimiter).filter(|_| is_known) else {
            results.append_null();
            continue;
        };
        let replacement = replacements.as_ref().map(|own| own.value(row));
        let text_at = |at| if texts.is_valid(at) { Some(texts.value(at)) } else { replacement };
        joined.clear();
        for (position, text) in range.filter_map(text_at).enumerate() {
            joined.extend([if position > 0 { delimiter } else { "" }, text]);
            if joined.len() > i32::MAX as usize {
                let message = "the result of array_join would exceed the limit of 2 GiB";
                return Err(Error::new(ErrorClass::ExceedLimitLength, message));
            }
        }
        results.append_value(&joined);
    }
    Ok(Arc::new(results.finish()))
}

fn prepare_zip(call: &mut Call) -> Result<Type> {
    let fields = call.labels.iter().enumerate().map(|(index, label)| {
        Ok((label.map_or_else(|| index.to_string(), From::from), element_type(call, index)?))
    });
    Ok(Type::array(Type::structure(fields.collect::<Result<Vec<_>>>()?)))
}

/// Pairs the elements of all arguments by position. A NULL array makes the result NULL, unless
/// `null_is_empty`.
pub(super) fn zip(batch: &Batch, null_is_empty: bool) -> Result<ArrayRef> {
    let (shape, columns) = align(&Lists::all(batch)?, batch.rows(), null_is_empty)?;
    shape.list(structs(columns, shape.total())?)
}

/// Pads each row's arrays with NULLs to the length of the longest, and returns their elements.
pub(super) fn align(
    arrays: &[Lists],
    rows: usize,
    null_is_empty: bool,
) -> Result<(Shape, Vec<ArrayRef>)> {
    let shape = Shape::of_lengths((0..rows).map(|row| {
        let mut ranges = arrays.iter().map(|own| own.range(row).or(null_is_empty.then_some(0..0)));
        ranges.try_fold(0, |longest: usize, range| Some(longest.max(range?.len())))
    }))?;
    let columns = arrays.iter().map(|own| {
        pick_or_null(&own.elements, shape.places().map(|(row, at)| own.range(row)?.nth(at)))
    });
    let columns = columns.collect::<Result<_>>()?;
    Ok((shape, columns))
}

fn prepare_flatten(call: &mut Call) -> Result<Type> {
    match element_type(call, 0)? {
        inner @ Type::Array(_) => Ok(inner),
        Type::Null => {
            call.cast(0, &Type::array(Type::array(Type::Null)))?;
            element_type(call, 0)
        }
        _ => Err(call.mismatch("an array of arrays")),
    }
}

fn flatten(batch: &Batch) -> Result<ArrayRef> {
    let outer = Lists::of(batch, 0)?;
    let inner = Lists::new(&outer.elements)?;
    let (shape, kept) = gather(batch.rows(), |row, kept| {
        Ok(outer.range(row).is_some_and(|mut parts| parts.all(|at| extend(kept, inner.range(at)))))
    })?;
    shape.list(pick(&inner.elements, kept)?)
}

fn slice(batch: &Batch) -> Result<ArrayRef> {
    let starts = batch.primitives::<Int32Type>(1)?;
    let lengths = batch.primitives::<Int32Type>(2)?;
    let invalid = |message: String| Error::new(ErrorClass::InvalidParameterValue, message);
    Lists::of(batch, 0)?.select(batch.rows(), |row, range, kept| {
        if starts.is_null(row) || lengths.is_null(row) {
            return Ok(false);
        }
        let skipped = match starts.value(row) {
            0 => return Err(invalid("the start 0 is not valid, since slice counts from 1".into())),
            start @ 1.. => Some(start as usize - 1),
            start => range.len().checked_sub(start.unsigned_abs() as usize),
        };
        let length = lengths.value(row);
        let length = usize::try_from(length)
            .map_err(|_| invalid(format!("the length of a slice is {length}, which is below 0")))?;
        extend(kept, skipped.map(|skipped| range.skip(skipped).take(length)));
        Ok(true)
    })
}
