//! Turns the values of a column into unsigned integers of the same order.

use arrow::array::{Array, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType, IntervalUnit};

/// Whether the values of a type are stored as signed integers of the same order.
pub(crate) fn is_stored_signed(data_type: &DataType) -> bool {
    use DataType::{Decimal32, Decimal64, Decimal128, Interval};
    match data_type {
        Decimal32(..) | Decimal64(..) | Decimal128(..) => true,
        Interval(unit) => *unit == IntervalUnit::YearMonth,
        other => other.is_signed_integer() || other.is_temporal(),
    }
}

/// Returns the values of a primitive array whose type is as wide as `T`.
pub(crate) fn natives<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// Returns a code for each row, and how many bits the codes of this type have. Returns `None` if
/// that would be more than 64. The code of a NULL is arbitrary.
pub(crate) fn codes_of(array: &dyn Array) -> Option<(Vec<u64>, u32)> {
    fn map<T: ArrowNativeType>(array: &dyn Array, code: impl Fn(T) -> u64) -> (Vec<u64>, u32) {
        (natives(array).iter().map(|value| code(*value)).collect(), 8 * size_of::<T>() as u32)
    }
    let data_type = array.data_type();
    Some(match data_type {
        DataType::Boolean => (array.as_boolean().values().iter().map(u64::from).collect(), 1),
        DataType::UInt8 => map::<u8>(array, u64::from),
        DataType::UInt16 => map::<u16>(array, u64::from),
        DataType::UInt32 => map::<u32>(array, u64::from),
        DataType::UInt64 => map::<u64>(array, u64::from),
        // Floats have the order of `total_cmp`, as everywhere in Arrow.
        DataType::Float32 => {
            map(array, |bits: i32| (bits ^ ((bits >> 31) | i32::MIN)).cast_unsigned().into())
        }
        DataType::Float64 => {
            map(array, |bits: i64| (bits ^ ((bits >> 63) | i64::MIN)).cast_unsigned())
        }
        _ if is_stored_signed(data_type) => match data_type.primitive_width()? {
            1 => map(array, |value: i8| (value ^ i8::MIN).cast_unsigned().into()),
            2 => map(array, |value: i16| (value ^ i16::MIN).cast_unsigned().into()),
            4 => map(array, |value: i32| (value ^ i32::MIN).cast_unsigned().into()),
            8 => map(array, code_of),
            _ => return None,
        },
        _ => return None,
    })
}

#[inline]
pub(crate) fn code_of(value: i64) -> u64 {
    (value ^ i64::MIN).cast_unsigned()
}

/// Returns the bytes of each row, if `array` holds strings or binary values. NULL has none.
pub(crate) fn bytes_of(array: &dyn Array) -> Option<Vec<&[u8]>> {
    fn all<'a, T: AsRef<[u8]> + ?Sized + 'a>(
        values: impl IntoIterator<Item = Option<&'a T>>,
    ) -> Vec<&'a [u8]> {
        values.into_iter().map(|value| value.map_or(&[][..], T::as_ref)).collect()
    }
    Some(match array.data_type() {
        DataType::Utf8View => all(array.as_string_view()),
        DataType::Utf8 => all(array.as_string::<i32>()),
        DataType::LargeUtf8 => all(array.as_string::<i64>()),
        DataType::BinaryView => all(array.as_binary_view()),
        DataType::Binary => all(array.as_binary::<i32>()),
        DataType::LargeBinary => all(array.as_binary::<i64>()),
        _ => return None,
    })
}

/// Returns the first 16 bytes as a number of the same order, with zeros for those that are missing.
#[inline]
pub(crate) fn leading_bytes(bytes: &[u8]) -> u128 {
    u128::from_be_bytes(bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    }))
}
