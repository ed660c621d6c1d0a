//! Functions on arrays. A NULL array gives NULL, and float elements are compared as `=` compares
//! them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, StringArray, StructArray,
    UInt32Array, make_comparator, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::length::length;
use arrow::compute::{SortOptions, interleave, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::internal_err;
use datafusion::error::Result;
use delta_exec::functions::{compact_lists, element_ranges, normalize_floats};

use super::{Builtin, Call, Parameter, Types, fixed};
use crate::expr::coercion::any_common_type;

pub(super) const ALL: &[Builtin] = &[
    CONCAT,
    Builtin { name: "array_append", types: array_and_element, compute: |call| join(call, [0, 1]) },
    Builtin { name: "array_prepend", types: array_and_element, compute: |call| join(call, [1, 0]) },
    Builtin { name: "array_remove", types: array_and_element, compute: remove },
    Builtin {
        name: "__array_position",
        types: |given| Some((array_and_element(given)?.0, DataType::Int64)),
        compute: position,
    },
    Builtin { name: "array_intersect", types: two_arrays, compute: intersect },
    Builtin {
        name: "arrays_overlap",
        types: |given| Some((two_arrays(given)?.0, DataType::Boolean)),
        compute: overlap,
    },
    Builtin { name: "array_join", types: array_join_types, compute: array_join },
    Builtin { name: "arrays_zip", types: zip_types, compute: zip },
    Builtin { name: "flatten", types: flatten_types, compute: flatten },
    Builtin { name: "size", types: size_types, compute: size },
];

/// Spark's `concat`, for arrays, strings or binary values.
pub(crate) const CONCAT: Builtin = Builtin { name: "concat", types: concat_types, compute: concat };

fn element_of(array: &DataType) -> Option<FieldRef> {
    match array {
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::FixedSizeList(element, _) => Some(Arc::clone(element)),
        DataType::Null => Some(Arc::new(Field::new("element", DataType::Null, true))),
        _ => None,
    }
}

/// Returns an array type that can hold the elements of all `arrays`, and values of the type
/// `value`.
fn common_array(arrays: &[DataType], value: &DataType) -> Option<DataType> {
    let elements = arrays.iter().map(element_of).collect::<Option<Vec<_>>>()?;
    let types = elements.iter().map(|element| element.data_type()).chain([value]);
    let common = any_common_type(&types.cloned().collect::<Vec<_>>())?;
    let element = elements.first()?.as_ref().clone().with_data_type(common).with_nullable(true);
    Some(DataType::List(Arc::new(element)))
}

fn array_and_element(given: &[DataType]) -> Option<Types> {
    let [_, value] = given else { return None };
    let array = common_array(&given[..1], value)?;
    Some((vec![array.clone(), element_of(&array)?.data_type().clone()], array))
}

fn two_arrays(given: &[DataType]) -> Option<Types> {
    let array = common_array(given, &DataType::Null).filter(|_| given.len() == 2)?;
    Some((vec![array.clone(); 2], array))
}

/// Returns the argument at `index` as a list array without unused child values.
pub(super) fn lists(call: &Call, index: usize) -> Result<ListArray> {
    Ok(compact_lists(&call.array(index)?)?.as_list().clone())
}

/// Builds a list array from the indices of the source elements that make up each row.
pub(super) struct ListIndices<T> {
    /// The source index of every element of the result, row after row.
    indices: Vec<T>,
    /// The number of elements in each row, or `None` for a NULL array.
    lengths: Vec<Option<usize>>,
}

impl<T> ListIndices<T> {
    /// Collects each row's element indices. A row of `None` is a NULL array.
    pub(super) fn of<I: Iterator<Item = T>>(rows: impl Iterator<Item = Option<I>>) -> Self {
        let mut indices = Vec::new();
        let lengths = rows.map(|row| {
            let start = indices.len();
            indices.extend(row?);
            Some(indices.len() - start)
        });
        let lengths = lengths.collect();
        Self { indices, lengths }
    }

    fn with_elements(&self, call: &Call, elements: ArrayRef) -> Result<ArrayRef> {
        let DataType::List(field) = call.result_type() else {
            return internal_err!("the result is not an array");
        };
        let offsets =
            OffsetBuffer::from_lengths(self.lengths.iter().map(|length| length.unwrap_or(0)));
        let nulls: NullBuffer = self.lengths.iter().map(Option::is_some).collect();
        Ok(Arc::new(ListArray::try_new(Arc::clone(field), offsets, elements, Some(nulls))?))
    }
}

impl ListIndices<usize> {
    pub(super) fn take_from(&self, call: &Call, elements: &ArrayRef) -> Result<ArrayRef> {
        let indices: UInt32Array = self.indices.iter().map(|&index| index as u32).collect();
        self.with_elements(call, take(elements, &indices, None)?)
    }
}

/// Returns the range of a row's elements in the child array, or `None` for a NULL array.
pub(super) fn range_at(lists: &ListArray, row: usize) -> Option<Range<usize>> {
    let offsets = lists.value_offsets();
    lists.is_valid(row).then(|| offsets[row] as usize..offsets[row + 1] as usize)
}

fn concat_types(given: &[DataType]) -> Option<Types> {
    if given.iter().any(DataType::is_nested) {
        let array = common_array(given, &DataType::Null)?;
        return Some((vec![array.clone(); given.len()], array));
    }
    let types = datafusion_spark::function::string::concat().coerce_types(given).ok()?;
    let result = datafusion::functions::string::concat().return_type(&types).ok()?;
    Some((types, result))
}

fn concat(call: &Call) -> Result<ArrayRef> {
    if call.result_type().is_nested() {
        return join(call, 0..call.arity());
    }
    let texts = datafusion_spark::function::string::concat().invoke_with_args(call.0.clone())?;
    texts.into_array(call.rows())
}

/// Concatenates the arguments whose indices `order` lists. Each is an array or a single element.
fn join(call: &Call, order: impl IntoIterator<Item = usize>) -> Result<ArrayRef> {
    let parts = order.into_iter().map(|index| call.array(index)).collect::<Result<Vec<_>>>()?;
    let arrays: Vec<Option<&ListArray>> = parts
        .iter()
        .map(|part| (part.data_type() == call.result_type()).then(|| part.as_list()))
        .collect();
    let selection = ListIndices::of((0..call.rows()).map(|row| {
        let ranges = arrays.iter().map(move |array| match array {
            Some(array) => range_at(array, row),
            None => Some(row..row + 1),
        });
        let is_known = ranges.clone().all(|range| range.is_some());
        let indices = ranges.flatten().enumerate();
        is_known.then(|| indices.flat_map(|(part, range)| range.map(move |at| (part, at))))
    }));
    let sources: Vec<&dyn Array> = parts
        .iter()
        .zip(&arrays)
        .map(|(part, array)| array.map_or(part, ListArray::values).as_ref())
        .collect();
    selection.with_elements(call, interleave(&sources, &selection.indices)?)
}

/// The prepared arguments of a function that searches an array (its first argument) for a value
/// (its second).
struct Search {
    lists: ListArray,
    wanted: Option<NullBuffer>,
    order: arrow::array::DynComparator,
}

impl Search {
    fn new(call: &Call) -> Result<Self> {
        let lists = lists(call, 0)?;
        let wanted = normalize_floats(&call.array(1)?)?;
        let order =
            make_comparator(&normalize_floats(lists.values())?, &wanted, SortOptions::default())?;
        Ok(Self { lists, wanted: wanted.logical_nulls(), order })
    }

    /// Returns the range of elements to search in `row`, or `None` if either argument is NULL.
    fn range(&self, row: usize) -> Option<Range<usize>> {
        range_at(&self.lists, row).filter(|_| is_valid(self.wanted.as_ref(), row))
    }
}

fn is_valid(nulls: Option<&NullBuffer>, index: usize) -> bool {
    nulls.is_none_or(|nulls| nulls.is_valid(index))
}

fn position(call: &Call) -> Result<ArrayRef> {
    let search = Search::new(call)?;
    let positions = (0..call.rows()).map(|row| {
        let found = search.range(row)?.position(|at| (search.order)(at, row).is_eq());
        Some(found.map_or(0, |index| index as i64 + 1))
    });
    Ok(Arc::new(positions.collect::<Int64Array>()))
}

fn remove(call: &Call) -> Result<ArrayRef> {
    let search = &Search::new(call)?;
    let kept = (0..call.rows())
        .map(|row| Some(search.range(row)?.filter(move |&at| (search.order)(at, row).is_ne())));
    ListIndices::of(kept).take_from(call, search.lists.values())
}

/// A list array, together with its elements in Arrow's row format so that they can be hashed.
struct Keyed {
    lists: ListArray,
    keys: Rows,
}

impl Keyed {
    fn both(call: &Call) -> Result<[Self; 2]> {
        let left = lists(call, 0)?;
        let right = lists(call, 1)?;
        let converter = RowConverter::new(vec![SortField::new(left.value_type())])?;
        let keyed = |lists: ListArray| -> Result<Self> {
            let keys = converter.convert_columns(&[normalize_floats(lists.values())?])?;
            Ok(Self { lists, keys })
        };
        Ok([keyed(left)?, keyed(right)?])
    }

    fn set(&self, range: Range<usize>) -> HashSet<arrow::row::Row<'_>> {
        range.map(|at| self.keys.row(at)).collect()
    }
}

/// Evaluates `array_intersect`. The result keeps the order of the first array.
fn intersect(call: &Call) -> Result<ArrayRef> {
    let [left, right] = &Keyed::both(call)?;
    let shared = (0..call.rows()).map(|row| {
        let mut unseen = right.set(range_at(&right.lists, row)?);
        Some(range_at(&left.lists, row)?.filter(move |&at| unseen.remove(&left.keys.row(at))))
    });
    ListIndices::of(shared).take_from(call, &normalize_floats(left.lists.values())?)
}

/// Evaluates `arrays_overlap`. If two non-empty arrays share no value and either has a NULL
/// element, the result is NULL.
fn overlap(call: &Call) -> Result<ArrayRef> {
    let [left, right] = &Keyed::both(call)?;
    let [left_nulls, right_nulls] = [left, right].map(|side| side.lists.values().logical_nulls());
    let results = (0..call.rows()).map(|row| {
        let mut ours = range_at(&left.lists, row)?;
        let mut theirs = range_at(&right.lists, row)?;
        if ours.is_empty() || theirs.is_empty() {
            return Some(false);
        }
        let others = right.set(theirs.clone());
        let is_known = |at| is_valid(left_nulls.as_ref(), at);
        if ours.clone().any(|at| is_known(at) && others.contains(&left.keys.row(at))) {
            return Some(true);
        }
        (ours.all(is_known) && theirs.all(|at| is_valid(right_nulls.as_ref(), at))).then_some(false)
    });
    Ok(Arc::new(results.collect::<BooleanArray>()))
}

fn array_join_types(given: &[DataType]) -> Option<Types> {
    let (array, texts) = given.split_first()?;
    let element = element_of(array).filter(|element| !element.data_type().is_nested())?;
    let array = DataType::List(Arc::new(element.as_ref().clone().with_data_type(DataType::Utf8)));
    let (texts, result) = fixed(texts, &[Parameter::Text; 2], 1, DataType::Utf8)?;
    Some(([vec![array], texts].concat(), result))
}

/// Evaluates `array_join(array, separator [, null_replacement])`.
fn array_join(call: &Call) -> Result<ArrayRef> {
    let lists = lists(call, 0)?;
    let separators = call.texts(1)?;
    let replacements = (call.arity() > 2).then(|| call.texts(2)).transpose()?;
    let texts = lists.values().as_string::<i32>();
    let joined = separators.iter().enumerate().map(|(row, separator)| {
        let replacement = match &replacements {
            Some(texts) if texts.is_null(row) => return None,
            other => other.as_ref().map(|texts| texts.value(row)),
        };
        let text_at = |at| if texts.is_valid(at) { Some(texts.value(at)) } else { replacement };
        Some(range_at(&lists, row)?.filter_map(text_at).collect::<Vec<_>>().join(separator?))
    });
    Ok(Arc::new(joined.collect::<StringArray>()))
}

fn zip_fields(elements: impl Iterator<Item = DataType>) -> Fields {
    elements
        .enumerate()
        .map(|(index, element)| Field::new(index.to_string(), element, true))
        .collect()
}

fn zip_types(given: &[DataType]) -> Option<Types> {
    let elements = given.iter().map(element_of).collect::<Option<Vec<_>>>()?;
    let fields = zip_fields(elements.iter().map(|element| element.data_type().clone()));
    let result = DataType::List(Arc::new(Field::new("element", DataType::Struct(fields), true)));
    Some((elements.into_iter().map(DataType::List).collect(), result))
}

fn zip(call: &Call) -> Result<ArrayRef> {
    let arrays = (0..call.arity()).map(|index| lists(call, index)).collect::<Result<Vec<_>>>()?;
    let selection = ListIndices::of((0..call.rows()).map(|row| {
        let mut ranges = arrays.iter().map(|array| range_at(array, row));
        let longest =
            ranges.try_fold(0, |longest: usize, range| Some(longest.max(range?.len())))?;
        Some((0..longest).map(move |index| (row, index)))
    }));
    let columns = arrays.iter().map(|array| {
        let source_index =
            |&(row, index): &(usize, usize)| Some(range_at(array, row)?.nth(index)? as u32);
        take(
            array.values(),
            &selection.indices.iter().map(source_index).collect::<UInt32Array>(),
            None,
        )
    });
    let structs = StructArray::try_new_with_length(
        zip_fields(arrays.iter().map(ListArray::value_type)),
        columns.collect::<Result<_, _>>()?,
        None,
        selection.indices.len(),
    )?;
    selection.with_elements(call, Arc::new(structs))
}

fn flatten_types(given: &[DataType]) -> Option<Types> {
    let [outer] = given else { return None };
    let part = element_of(outer)?;
    let inner = DataType::List(element_of(part.data_type())?);
    let part = part.as_ref().clone().with_data_type(inner.clone());
    Some((vec![DataType::List(Arc::new(part))], inner))
}

fn flatten(call: &Call) -> Result<ArrayRef> {
    let outer = lists(call, 0)?;
    let inner = outer.values().as_list::<i32>();
    let rows = element_ranges(&outer).enumerate().map(|(row, parts)| {
        let is_known = outer.is_valid(row) && parts.clone().all(|part| inner.is_valid(part));
        let offsets = inner.value_offsets();
        is_known.then(|| offsets[parts.start] as usize..offsets[parts.end] as usize)
    });
    ListIndices::of(rows).take_from(call, inner.values())
}

fn size_types(given: &[DataType]) -> Option<Types> {
    let container = match given {
        [same @ (DataType::Map(..) | DataType::Null)] => same.clone(),
        [array] => DataType::List(element_of(array)?),
        _ => return None,
    };
    Some((vec![container], DataType::Int32))
}

fn size(call: &Call) -> Result<ArrayRef> {
    let containers = call.array(0)?;
    Ok(match containers.data_type() {
        DataType::Null => new_null_array(&DataType::Int32, call.rows()),
        DataType::Map(..) => {
            let lengths = containers.as_map().offsets().lengths().map(|length| length as i32);
            Arc::new(arrow::array::Int32Array::new(lengths.collect(), containers.nulls().cloned()))
        }
        _ => length(&containers)?,
    })
}
