//! Corrects list functions that mishandle sliced arrays, NULL lists, or the element field's name.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, NullArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, is_null, nullif, take};
use arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::exec_err;
use datafusion::common::utils::{list_ndims, take_function_args};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::change_value;
use super::floats::on_normalized_floats;

/// For each list, the positions of its elements in `lists.values()`. A NULL list has none.
pub fn element_ranges(lists: &ListArray) -> impl Iterator<Item = Range<usize>> + Clone {
    let bounds = lists.value_offsets().windows(2).enumerate();
    bounds.map(|(row, ends)| ends[0] as usize..ends[usize::from(lists.is_valid(row))] as usize)
}

/// Drops the child values that no list uses: those outside a sliced array's range or under a NULL
/// list. An array that is not a `List` is returned unchanged.
///
/// # Errors
///
/// Fails if Arrow cannot copy the elements.
pub fn compact_lists(values: &ArrayRef) -> Result<ArrayRef> {
    let (DataType::List(field), Some(lists)) = (values.data_type(), values.as_list_opt::<i32>())
    else {
        return Ok(Arc::clone(values));
    };
    let ranges = element_ranges(lists);
    if ranges.clone().map(|range| range.len()).sum::<usize>() == lists.values().len() {
        return Ok(Arc::clone(values));
    }
    let positions: UInt32Array = ranges.clone().flatten().map(|at| at as u32).collect();
    Ok(Arc::new(ListArray::try_new(
        Arc::clone(field),
        OffsetBuffer::from_lengths(ranges.map(|range| range.len())),
        take(lists.values(), &positions, None)?,
        lists.nulls().cloned(),
    )?))
}

/// Calls `original` after applying [`compact_lists`] to its array arguments.
pub(super) fn on_compact_lists(
    original: &ScalarUDF,
    mut call: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    for value in &mut call.args {
        if let ColumnarValue::Array(values) = value {
            *values = compact_lists(values)?;
        }
    }
    original.invoke_with_args(call)
}

/// Corrects `array_has_all` and `array_has_any` to normalize floats and to return NULL for a NULL
/// list. DataFusion's versions overlook a NULL list if the other list is empty.
pub(super) fn compare(original: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let arguments = call.args.clone();
    let rows = call.number_rows;
    let mut result = on_normalized_floats(original, call)?.into_array(rows)?;
    for argument in arguments {
        if !matches!(&argument, ColumnarValue::Scalar(list) if !list.is_null()) {
            result = nullif(&result, &is_null(&argument.into_array(rows)?)?)?;
        }
    }
    Ok(result.into())
}

/// Corrects `array_concat` by casting its arguments first. DataFusion's version needs the element
/// fields of nested lists to match those of its return type.
pub(super) fn concat(original: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    for value in &mut call.args {
        let depth = list_ndims(&value.data_type());
        let mut to = call.return_field.data_type();
        while let DataType::List(element) | DataType::LargeList(element) = to
            && list_ndims(to) > depth
        {
            to = element.data_type();
        }
        if depth > 0 {
            change_value(value, |lists| Ok(cast(lists, to)?))?;
        }
    }
    original.invoke_with_args(call)
}

/// Corrects `array(a, b)` for columns of type `Null`, for which `original` returns a single row.
pub(super) fn array_of_untyped_nulls(
    original: &ScalarUDF,
    call: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    match call.return_type() {
        DataType::List(element) if element.data_type().is_null() => {
            let length = call.args.len();
            let rows = call.number_rows;
            Ok(ColumnarValue::Array(Arc::new(ListArray::try_new(
                Arc::clone(element),
                OffsetBuffer::from_lengths(repeat_n(length, rows)),
                Arc::new(NullArray::new(length * rows)),
                None,
            )?)))
        }
        _ => original.invoke_with_args(call),
    }
}

/// Reimplements `array_repeat`. The original fails if the element is a list, and loses a NULL
/// element.
pub(super) fn repeat(original: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let [elements, counts] = take_function_args(original.name(), &call.args)?;
    let elements = elements.to_array(call.number_rows)?;
    let counts = counts.cast_to(&DataType::Int64, None)?.into_array(call.number_rows)?;
    let lengths = || {
        let counts = counts.as_primitive::<Int64Type>().iter();
        counts.map(|count| usize::try_from(count.unwrap_or(0)).unwrap_or(0))
    };
    if i32::try_from(lengths().fold(0, usize::saturating_add)).is_err() {
        return exec_err!("the arrays of `array_repeat` would have too many elements");
    }
    let positions: UInt32Array =
        lengths().enumerate().flat_map(|(row, length)| repeat_n(row as u32, length)).collect();
    let lists = ListArray::try_new(
        Arc::new(Field::new_list_field(elements.data_type().clone(), true)),
        OffsetBuffer::from_lengths(lengths()),
        take(&elements, &positions, None)?,
        counts.nulls().cloned(),
    )?;
    Ok(cast(&lists, call.return_type())?.into())
}

/// Corrects `shuffle`. The original wrongly reads a child value for each NULL list, and shuffles a
/// constant list only once for all rows.
pub(super) fn shuffle(original: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let rows = call.number_rows;
    let Some(first) =
        call.args.first_mut().filter(|first| matches!(first.data_type(), DataType::List(_)))
    else {
        return original.invoke_with_args(call);
    };
    let lists = compact_lists(&first.to_array(rows)?)?;
    let (field, offsets, elements, _) = lists.as_list::<i32>().clone().into_parts();
    *first = ColumnarValue::Array(Arc::new(ListArray::try_new(field, offsets, elements, None)?));
    let shuffled = original.invoke_with_args(call)?.into_array(rows)?;
    Ok(nullif(&shuffled, &is_null(&lists)?)?.into())
}
