//! Builds Arrow arrays from the non-null plain values and dictionary keys of a flat column.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, LargeStringArray, PrimitiveArray, StringViewArray,
    UInt32Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};

use super::pages::invalid;

/// An array builder for the non-null values of one column.
pub(super) trait Values: Send {
    fn set_dictionary(&mut self, plain: &Bytes, count: usize) -> Result<()>;

    fn push_keys(&mut self, keys: &[u32]) -> Result<()>;

    /// Appends the first `count` values in `plain`, or only those at the indices `picks`. Returns
    /// the encoded size in bytes of all `count` values.
    fn push_plain(&mut self, plain: &[u8], count: usize, picks: Option<&[u32]>) -> Result<usize>;

    fn reserve(&mut self, count: usize);

    /// Returns an array of the values appended since the last call.
    fn finish(&mut self) -> Result<ArrayRef>;
}

/// Returns an array builder for a column's type, or `None` if the `parquet` crate must decode it.
pub(super) fn for_type(stored: Physical, wanted: &DataType) -> Option<Box<dyn Values>> {
    Some(match (stored, wanted) {
        (Physical::INT32, DataType::Int32) => fixed::<Int32Type, 4>(wanted, i32::from_le_bytes),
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
        (Physical::BYTE_ARRAY, DataType::Utf8View) => Box::<Strings>::default(),
        _ => return None,
    })
}

fn too_short() -> ParquetError {
    invalid("a page has fewer values than it says")
}

fn unknown_key() -> ParquetError {
    invalid("a page has a key that its dictionary lacks")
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

/// Converts the items at `positions` and appends them to `output`. Returns whether all positions
/// were in bounds.
pub(super) fn gather<T: Copy, U: Default>(
    items: &[T],
    positions: &[u32],
    convert: impl Fn(T) -> U,
    output: &mut Vec<U>,
) -> bool {
    let mut all_in_bounds = true;
    output.extend(positions.iter().map(|position| match items.get(*position as usize) {
        Some(item) => convert(*item),
        None => {
            std::hint::cold_path();
            all_in_bounds = false;
            U::default()
        }
    }));
    all_in_bounds
}

impl<T: ArrowPrimitiveType, F: Fn([u8; SIZE]) -> T::Native + Send, const SIZE: usize> Values
    for Fixed<T, F, SIZE>
{
    fn set_dictionary(&mut self, plain: &Bytes, count: usize) -> Result<()> {
        self.dictionary =
            plain.slice_ref(plain.get(..count.saturating_mul(SIZE)).ok_or_else(too_short)?);
        Ok(())
    }

    fn push_keys(&mut self, keys: &[u32]) -> Result<()> {
        let all_in_bounds =
            gather(self.dictionary.as_chunks().0, keys, &self.convert, &mut self.values);
        all_in_bounds.then_some(()).ok_or_else(unknown_key)
    }

    fn push_plain(&mut self, plain: &[u8], count: usize, picks: Option<&[u32]>) -> Result<usize> {
        let stored = plain.as_chunks().0.get(..count).ok_or_else(too_short)?;
        match picks {
            None => self.values.extend(stored.iter().copied().map(&self.convert)),
            Some(picks) if gather(stored, picks, &self.convert, &mut self.values) => {}
            Some(_) => return Err(too_short()),
        }
        Ok(count * SIZE)
    }

    fn reserve(&mut self, count: usize) {
        self.values.reserve_exact(count);
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let values = PrimitiveArray::<T>::new(std::mem::take(&mut self.values).into(), None);
        Ok(Arc::new(values.with_data_type(self.data_type.clone())))
    }
}

/// Builds a string view array. `parts` holds the finished arrays. The values after them are pending
/// either as dictionary `keys` or as plain `bytes` and `ends`, never both.
#[derive(Default)]
struct Strings {
    dictionary: Option<ArrayRef>,
    parts: Vec<ArrayRef>,
    keys: Vec<u32>,
    bytes: Vec<u8>,
    /// The end offset of each string in `bytes`, after a leading zero.
    ends: Vec<i64>,
    expected: usize,
}

/// The maximum length of a string that is stored inline in its view.
const INLINE: i64 = 12;

/// For a string up to this size, copying this fixed number of bytes and truncating is faster than
/// copying its exact length.
const SHORT_STRING_BYTES: usize = 48;

impl Strings {
    fn flush_keys(&mut self) -> Result<()> {
        if !self.keys.is_empty() {
            let keys = std::mem::take(&mut self.keys);
            let is_known = |size: u32| keys.iter().fold(true, |all, key| all & (*key < size));
            let dictionary = self.dictionary.as_ref().filter(|texts| is_known(texts.len() as u32));
            self.parts.push(take(
                dictionary.ok_or_else(unknown_key)?,
                &UInt32Array::from(keys),
                None,
            )?);
        }
        Ok(())
    }

    fn flush_plain(&mut self) -> Result<()> {
        if !self.ends.is_empty() {
            let is_inline = self.ends.windows(2).all(|text| text[1] - text[0] <= INLINE);
            let offsets = OffsetBuffer::new(std::mem::take(&mut self.ends).into());

            // Memory accounting counts a buffer's capacity, so release the unused part.
            self.bytes.shrink_to_fit();
            let texts =
                LargeStringArray::try_new(offsets, std::mem::take(&mut self.bytes).into(), None)?;
            let views = StringViewArray::from(&texts);
            // If all strings are inline in their views, `gc` drops the unused data buffer.
            // Comparing and grouping are faster for an array without data buffers.
            self.parts.push(Arc::new(if is_inline { views.gc() } else { views }));
        }
        Ok(())
    }
}

impl Values for Strings {
    fn set_dictionary(&mut self, plain: &Bytes, count: usize) -> Result<()> {
        let mut texts = Self { expected: count.min(plain.len()), ..Self::default() };
        texts.push_plain(plain, count, None)?;
        self.flush_keys()?;
        self.dictionary = Some(texts.finish()?);
        Ok(())
    }

    fn push_keys(&mut self, keys: &[u32]) -> Result<()> {
        self.flush_plain()?;
        self.keys.extend_from_slice(keys);
        Ok(())
    }

    fn push_plain(&mut self, plain: &[u8], count: usize, picks: Option<&[u32]>) -> Result<usize> {
        self.flush_keys()?;
        if self.ends.is_empty() {
            self.ends.reserve_exact(self.expected + 1);
            self.ends.push(0);
        }
        let mut rest = plain;
        let mut picks = picks.map(|picks| picks.iter().peekable());
        for index in 0..count {
            let (size, after) = rest.split_first_chunk().ok_or_else(too_short)?;
            let size = u32::from_le_bytes(*size) as usize;
            rest = after.get(size..).ok_or_else(too_short)?;
            if picks
                .as_mut()
                .is_none_or(|picks| picks.next_if(|pick| **pick as usize == index).is_some())
            {
                let end = self.bytes.len() + size;
                match after
                    .first_chunk::<SHORT_STRING_BYTES>()
                    .filter(|_| size <= SHORT_STRING_BYTES)
                {
                    Some(more) => self.bytes.extend_from_slice(more),
                    None => self.bytes.extend_from_slice(&after[..size]),
                }
                self.bytes.truncate(end);
                self.ends.push(end as i64);
            }
        }
        Ok(plain.len() - rest.len())
    }

    fn reserve(&mut self, count: usize) {
        self.expected = count;
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        self.flush_keys()?;
        self.flush_plain()?;
        match std::mem::take(&mut self.parts).as_slice() {
            [] => Ok(Arc::new(StringViewArray::new_null(0))),
            [whole] => Ok(Arc::clone(whole)),
            parts => Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
        }
    }
}
