//! Turns logged minima and maxima into safe bounds. Writers cut, round and omit values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type, TimestampMicrosecondType};

use crate::schema::{DataType, Leaf};

/// Integers below this limit (15 digits) survive a round trip through a double.
const EXACT_IN_A_DOUBLE: i128 = 10_i128.pow(15);

/// The characters that writers append to a truncated string maximum. Older writers use U+FFFD,
/// which sorts below emoji and so does not give a true upper bound.
const TIE_BREAKERS: [char; 3] = ['\u{7f}', '\u{fffd}', char::MAX];

pub(super) fn lower(minima: &ArrayRef, leaf: &Leaf) -> ArrayRef {
    widen(minima, leaf, -1)
}

pub(super) fn upper(maxima: &ArrayRef, leaf: &Leaf) -> ArrayRef {
    match leaf.data_type {
        // Writers round timestamps down to milliseconds, so add one millisecond to the maximum.
        DataType::Timestamp | DataType::TimestampNtz => {
            let times = maxima.as_primitive::<TimestampMicrosecondType>();
            let later =
                times.unary::<_, TimestampMicrosecondType>(|time| time.saturating_add(1_000));
            Arc::new(later.with_data_type(maxima.data_type().clone()))
        }
        DataType::String => {
            let prefixes = maxima
                .as_string_view()
                .iter()
                .map(|text| Some(text?.trim_end_matches(TIE_BREAKERS)));
            Arc::new(prefixes.collect::<StringViewArray>())
        }
        _ => widen(maxima, leaf, 1),
    }
}

fn widen(values: &ArrayRef, leaf: &Leaf, direction: i8) -> ArrayRef {
    match leaf.data_type {
        // delta-rs logs decimals as doubles, so widen long values by the possible rounding error.
        DataType::Decimal(..) => {
            let widened =
                values.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(|value| {
                    let margin = value.saturating_abs() / EXACT_IN_A_DOUBLE * 10;
                    value.saturating_add(margin * i128::from(direction))
                });
            Arc::new(widened.with_data_type(values.data_type().clone()))
        }
        DataType::Float => Arc::new(
            values
                .as_primitive::<Float32Type>()
                .unary_opt::<_, Float32Type>(|value| (!value.is_nan()).then_some(value)),
        ),
        DataType::Double => {
            Arc::new(values.as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(|value| {
                let value = match (leaf.was_float, direction) {
                    (false, _) => value,
                    (true, 1) => value.max((value as f32).next_up().into()),
                    (true, _) => value.min((value as f32).next_down().into()),
                };
                (!value.is_nan()).then_some(value)
            }))
        }
        _ => Arc::clone(values),
    }
}
