//! Brings an array to the one Arrow encoding that its Spark type has.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::ScalarValue;
use delta_error::Result;

use super::kernel::Kernel;

/// Returns its argument, which the call of any kernel then conforms.
pub(crate) const CONFORM: Kernel = Kernel::new("conform", |batch| batch.array(0)).cheap();

/// Gives each NaN among floats the same bits. The processor makes NaNs with a minus sign, which
/// Arrow takes for the least float, while in SQL every NaN is the greatest.
pub(super) fn with_plain_nan(values: ArrayRef) -> ArrayRef {
    if let Some(floats) = values.as_primitive_opt::<Float32Type>() {
        return Arc::new(floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x }));
    }
    match values.as_primitive_opt::<Float64Type>() {
        Some(floats) if floats.values().iter().fold(false, |found, x| found | x.is_nan()) => {
            Arc::new(floats.unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x }))
        }
        _ => values,
    }
}

/// Returns the value of an array of one row.
pub(crate) fn single_value(values: &ArrayRef) -> Result<ScalarValue> {
    Ok(ScalarValue::try_from_array(values, 0)?)
}

/// Converts `values` to `to`, which must be another encoding of the same values. The fields of
/// structs correspond by position.
pub(crate) fn conform(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(match (values.data_type(), to) {
        (from, _) if from == to => Arc::clone(values),
        (DataType::Null, _) | (_, DataType::Null) => new_null_array(to, values.len()),
        (DataType::List(_), DataType::List(field)) => {
            let (_, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
            let elements = conform(&elements, field.data_type())?;
            Arc::new(ListArray::try_new(Arc::clone(field), offsets, elements, nulls)?)
        }
        (DataType::Map(..), DataType::Map(field, is_sorted)) => {
            let (_, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let entries = conform(&(Arc::new(entries) as _), field.data_type())?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(Arc::clone(field), offsets, entries, nulls, *is_sorted)?)
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let (_, columns, nulls) = values.as_struct().clone().into_parts();
            let columns = columns.iter().zip(fields).map(|(own, to)| conform(own, to.data_type()));
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                nulls,
                values.len(),
            )?)
        }
        // Only the label differs. Arrow's cast would read a value without a zone as a local time.
        (DataType::Timestamp(from, _), DataType::Timestamp(unit, _)) if from == unit => {
            make_array(values.to_data().into_builder().data_type(to.clone()).build()?)
        }
        _ => cast_with_options(values, to, &CastOptions { safe: false, ..Default::default() })?,
    })
}

/// Makes the fields of each NULL struct NULL, also inside of structs and arrays. Returns `None` if
/// they are already. DataFusion's `get_field` reads a field without looking at its struct.
pub(super) fn with_null_fields(values: &ArrayRef) -> Result<Option<ArrayRef>> {
    if let Some(lists) = values.as_list_opt::<i32>() {
        let Some(elements) = with_null_fields(lists.values())? else { return Ok(None) };
        let (field, offsets, _, nulls) = lists.clone().into_parts();
        return Ok(Some(Arc::new(ListArray::try_new(field, offsets, elements, nulls)?)));
    }
    let Some(structs) = values.as_struct_opt() else { return Ok(None) };
    let (fields, mut columns, nulls) = structs.clone().into_parts();
    for (column, field) in columns.iter_mut().zip(&fields) {
        if let Some(nulls) = nulls.as_ref().filter(|own| own.null_count() > 0)
            && field.is_nullable()
            && column.logical_nulls().is_none_or(|own| !own.contains(nulls))
        {
            *column = nullif(column, &is_null(structs)?)?;
        }
        if let Some(changed) = with_null_fields(column)? {
            *column = changed;
        }
    }
    if columns.iter().zip(structs.columns()).all(|(new, old)| Arc::ptr_eq(new, old)) {
        return Ok(None);
    }
    Ok(Some(Arc::new(StructArray::try_new(fields, columns, nulls)?)))
}
