//! Turns the key of a RANGE frame, and its bounds, into numbers that ascend in the window's order.

use arrow::array::{Array, ArrayRef, Datum};
use arrow::compute::SortOptions;
use arrow::compute::kernels::numeric::{add, sub};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::error::Result;

use crate::operators::sort::codes::{codes_of, natives};

/// Beyond every value. NULLs lie further out still, so that no frame of a value reaches them.
const BEYOND: i128 = i128::MAX - 2;

/// Whether `offset` can be added to a key of the type `key`.
pub(super) fn can_shift(key: &DataType, offset: &ScalarValue) -> bool {
    match key {
        DataType::Date32 | DataType::Timestamp(..) => {
            matches!(offset, ScalarValue::IntervalMonthDayNano(_))
        }
        DataType::Float32 | DataType::Float64 | DataType::Decimal128(..) => {
            *key == offset.data_type()
        }
        _ => key.is_integer() && *key == offset.data_type(),
    }
}

pub(super) fn ordinals(keys: &ArrayRef, options: SortOptions) -> Result<Vec<i128>> {
    Ok(in_order(numbers(keys)?, keys, options))
}

/// Returns the ordinals of `keys` plus or minus `offset`. That of NULL stays as it is.
pub(super) fn shifted_ordinals(
    keys: &ArrayRef,
    options: SortOptions,
    offset: &ScalarValue,
    is_added: bool,
) -> Result<Vec<i128>> {
    let sign = if is_added { 1 } else { -1 };
    let shifted = if let Some(distance) = distance(keys.data_type(), offset)? {
        let shift = |key: i128| key.saturating_add(sign * distance).clamp(-BEYOND, BEYOND);
        numbers(keys)?.into_iter().map(shift).collect()
    } else {
        let offset = offset.to_scalar()?;
        let shift =
            |keys: &dyn Datum| if is_added { add(keys, &offset) } else { sub(keys, &offset) };
        // A time that cannot be represented lies beyond all others.
        let one = |row| shift(&keys.slice(row, 1)).map_or(Ok(sign * BEYOND), |key| number(&key));
        match shift(keys) {
            Ok(shifted) => numbers(&shifted)?,
            Err(_) => (0..keys.len()).map(one).collect::<Result<_>>()?,
        }
    };
    Ok(in_order(shifted, keys, options))
}

/// Returns by how much `offset` changes a key's number, if that is the same for all keys.
fn distance(key: &DataType, offset: &ScalarValue) -> Result<Option<i128>> {
    const NANOS_PER_DAY: i128 = 86_400_000_000_000;
    let ScalarValue::IntervalMonthDayNano(Some(interval)) = offset else {
        if key.is_floating() {
            return Ok(None);
        }
        return Ok(Some(
            number(&offset.to_array()?)? - number(&ScalarValue::new_zero(key)?.to_array()?)?,
        ));
    };
    let unit = match key {
        DataType::Date32 => NANOS_PER_DAY,
        // In other time zones, days differ in length.
        DataType::Timestamp(TimeUnit::Microsecond, zone)
            if interval.days == 0 || matches!(zone.as_deref(), None | Some("UTC" | "+00:00")) =>
        {
            1000
        }
        _ => return Ok(None),
    };
    let nanos = i128::from(interval.days) * NANOS_PER_DAY + i128::from(interval.nanoseconds);
    Ok((interval.months == 0 && nanos % unit == 0).then_some(nanos / unit))
}

fn number(value: &ArrayRef) -> Result<i128> {
    Ok(numbers(value)?[0])
}

fn numbers(keys: &ArrayRef) -> Result<Vec<i128>> {
    if matches!(keys.data_type(), DataType::Decimal128(..)) {
        return Ok(natives::<i128>(keys).to_vec());
    }
    let unfit = || internal_datafusion_err!("a RANGE frame has a key of {}", keys.data_type());
    Ok(codes_of(keys).ok_or_else(unfit)?.0.into_iter().map(i128::from).collect())
}

fn in_order(mut numbers: Vec<i128>, keys: &ArrayRef, options: SortOptions) -> Vec<i128> {
    if options.descending {
        numbers.iter_mut().for_each(|number| *number = number.saturating_neg());
    }
    if let Some(nulls) = keys.nulls() {
        let null = if options.nulls_first { -BEYOND - 1 } else { BEYOND + 1 };
        (!nulls.inner()).set_indices().for_each(|row| numbers[row] = null);
    }
    numbers
}
