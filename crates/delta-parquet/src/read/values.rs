//! Builds Arrow arrays from the plain values and the dictionary of a flat column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, UInt32Array};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimeUnit, TimestampMicrosecondType,
};
use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use super::pages::invalid;
use super::selection::Wanted;
use super::strings::Strings;

/// An array builder for the values of one column.
pub(super) trait Values: Send {
    fn set_dictionary(&mut self, plain: &Bytes, count: usize) -> Result<()>;

    /// Returns the dictionary's values for `keys`. Each key that is not NULL must be in bounds.
    fn look_up(&self, keys: &UInt32Array) -> Result<ArrayRef>;

    /// Says that the next call of [`Self::push`] is for a new page.
    fn start_page(&mut self) {}

    /// Appends the `wanted` values of a plain page, which come after those of the previous call.
    /// `expected` is the most values that the array will have.
    fn push(&mut self, page: &[u8], wanted: &Wanted, expected: usize) -> Result<()>;

    /// Returns an array of the values appended since the last call.
    fn finish(&mut self) -> Result<ArrayRef>;

    /// Returns the size of the dictionary in memory.
    fn dictionary_bytes(&self) -> usize;
}

/// Returns an array builder for a column's type, or `None` if the `parquet` crate must decode it.
pub(super) fn for_type(column: &ColumnDescriptor, wanted: &DataType) -> Option<Box<dyn Values>> {
    Some(match (column.physical_type(), wanted) {
        (Physical::INT32, DataType::Int32) => fixed::<Int32Type, 4>(wanted, i32::from_le_bytes),
        (Physical::INT32, DataType::Int16) => {
            fixed::<Int16Type, 4>(wanted, |bytes| i32::from_le_bytes(bytes) as i16)
        }
        (Physical::INT32, DataType::Int8) => {
            fixed::<Int8Type, 4>(wanted, |bytes| i32::from_le_bytes(bytes) as i8)
        }
        (Physical::INT32, DataType::Date32) => fixed::<Date32Type, 4>(wanted, i32::from_le_bytes),
        (Physical::INT32, DataType::Decimal128(..)) => {
            fixed::<Decimal128Type, 4>(wanted, |bytes| i32::from_le_bytes(bytes).into())
        }
        (Physical::INT64, DataType::Int64) => fixed::<Int64Type, 8>(wanted, i64::from_le_bytes),
        (Physical::INT64, DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            fixed::<TimestampMicrosecondType, 8>(wanted, i64::from_le_bytes)
        }
        (Physical::INT64, DataType::Decimal128(..)) => {
            fixed::<Decimal128Type, 8>(wanted, |bytes| i64::from_le_bytes(bytes).into())
        }
        (Physical::FLOAT, DataType::Float32) => fixed::<Float32Type, 4>(wanted, f32::from_le_bytes),
        (Physical::DOUBLE, DataType::Float64) => {
            fixed::<Float64Type, 8>(wanted, f64::from_le_bytes)
        }
        (Physical::FIXED_LEN_BYTE_ARRAY, DataType::Decimal128(..)) => {
            macro_rules! by_size {
                ($($size:literal)*) => {
                    match column.type_length() {
                        $($size => fixed::<Decimal128Type, $size>(wanted, big_endian),)*
                        _ => return None,
                    }
                };
            }
            by_size!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
        }
        (Physical::BYTE_ARRAY, DataType::Utf8View) => Box::<Strings>::default(),
        (Physical::BYTE_ARRAY, DataType::Utf8) => Box::new(Strings::with_offsets()),
        _ => return None,
    })
}

pub(super) fn too_short() -> ParquetError {
    invalid("a page has fewer values than it says")
}

fn big_endian<const SIZE: usize>(bytes: [u8; SIZE]) -> i128 {
    let mut padded = [0; 16];
    padded[..SIZE].copy_from_slice(&bytes);
    i128::from_be_bytes(padded) >> (128 - 8 * SIZE)
}

fn fixed<T: ArrowPrimitiveType, const SIZE: usize>(
    data_type: &DataType,
    convert: impl Fn([u8; SIZE]) -> T::Native + Send + 'static,
) -> Box<dyn Values> {
    let data_type = data_type.clone();
    Box::new(Fixed::<T, _, SIZE> {
        data_type,
        convert,
        dictionary: Bytes::new(),
        values: Vec::new(),
    })
}

struct Fixed<T: ArrowPrimitiveType, F, const SIZE: usize> {
    data_type: DataType,
    convert: F,
    dictionary: Bytes,
    values: Vec<T::Native>,
}

impl<T: ArrowPrimitiveType, F: Fn([u8; SIZE]) -> T::Native + Send, const SIZE: usize> Values
    for Fixed<T, F, SIZE>
{
    fn set_dictionary(&mut self, plain: &Bytes, count: usize) -> Result<()> {
        self.dictionary =
            plain.slice_ref(plain.get(..count.saturating_mul(SIZE)).ok_or_else(too_short)?);
        Ok(())
    }

    fn look_up(&self, keys: &UInt32Array) -> Result<ArrayRef> {
        let stored = self.dictionary.as_chunks().0;
        // The key of a NULL is out of bounds. Clamping it is cheaper than a branch.
        let values: Vec<_> = match stored.len().checked_sub(1) {
            Some(last) => {
                let value = |key: &u32| (self.convert)(stored[last.min(*key as usize)]);
                keys.values().iter().map(value).collect()
            }
            None => vec![T::Native::default(); keys.len()],
        };
        let values = PrimitiveArray::<T>::try_new(values.into(), keys.nulls().cloned())?;
        Ok(Arc::new(values.with_data_type(self.data_type.clone())))
    }

    fn push(&mut self, page: &[u8], wanted: &Wanted, expected: usize) -> Result<()> {
        let span = wanted.span();
        let stored = page.as_chunks().0.get(..span.end).ok_or_else(too_short)?;
        self.values.reserve_exact(expected.saturating_sub(self.values.len()));
        match wanted {
            Wanted::All(_) => self.values.extend(stored[span].iter().copied().map(&self.convert)),
            Wanted::At(positions) => {
                let value = |position: &u32| (self.convert)(stored[*position as usize]);
                self.values.extend(positions.iter().map(value));
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let values = PrimitiveArray::<T>::new(std::mem::take(&mut self.values).into(), None);
        Ok(Arc::new(values.with_data_type(self.data_type.clone())))
    }

    fn dictionary_bytes(&self) -> usize {
        self.dictionary.len()
    }
}
