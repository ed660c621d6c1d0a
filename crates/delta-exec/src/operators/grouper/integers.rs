//! Converts columns whose values are whole numbers underneath to and from `i64`.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type, IntervalUnit};
use datafusion::error::Result;

pub(super) fn is_integral(data_type: &DataType) -> bool {
    use DataType::{Boolean, Date32, Decimal128, Duration, Interval, Time64, Timestamp};
    data_type.is_integer()
        || matches!(data_type, Boolean | Date32 | Decimal128(..) | Duration(_) | Time64(_))
        || matches!(data_type, Timestamp(..) | Interval(IntervalUnit::YearMonth))
}

/// Appends the values of `column` to `values`, with any number for a NULL. Returns false if one of
/// them does not fit.
pub(super) fn widen(column: &dyn Array, values: &mut Vec<i64>) -> bool {
    fn extend<T: ArrowNativeType + Into<i64>>(column: &dyn Array, values: &mut Vec<i64>) {
        let data = column.to_data();
        values.extend(data.buffer::<T>(0)[..data.len()].iter().map(|&value| value.into()));
    }
    match column.data_type().primitive_width() {
        None => values.extend(column.as_boolean().values().iter().map(i64::from)),
        Some(1) => extend::<i8>(column, values),
        Some(2) => extend::<i16>(column, values),
        Some(4) => extend::<i32>(column, values),
        Some(8) => extend::<i64>(column, values),
        Some(_) => {
            let decimals = column.as_primitive::<Decimal128Type>().values();
            values.extend(decimals.iter().map(|&value| value as i64));
            return decimals.iter().fold(true, |fits, &value| fits & i64::try_from(value).is_ok());
        }
    }
    true
}

/// The inverse of [`widen`].
pub(super) fn narrow(
    values: Vec<i64>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    fn buffer<T: ArrowNativeType>(values: &[i64], convert: impl Fn(i64) -> T) -> Buffer {
        Buffer::from_vec(values.iter().map(|&value| convert(value)).collect())
    }
    let data = ArrayData::builder(data_type.clone()).len(values.len());
    let values = match data_type.primitive_width() {
        None => {
            let values = values.iter().map(|&value| value != 0).collect();
            return Ok(Arc::new(BooleanArray::new(values, nulls)));
        }
        Some(1) => buffer(&values, |value| value as i8),
        Some(2) => buffer(&values, |value| value as i16),
        Some(4) => buffer(&values, |value| value as i32),
        Some(8) => Buffer::from_vec(values),
        Some(_) => buffer(&values, i128::from),
    };
    Ok(make_array(data.add_buffer(values).nulls(nulls).build()?))
}
