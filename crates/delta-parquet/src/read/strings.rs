//! Builds string arrays from the plain values and the dictionary of a flat column.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, LargeStringArray, StringViewArray, UInt32Array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::errors::Result;

use super::selection::Wanted;
use super::values::{Values, too_short};

/// The maximum length of a string that is stored inline in its view.
const INLINE: i64 = 12;

/// For a string up to this size, copying this fixed number of bytes and truncating is faster than
/// copying its exact length.
const SHORT_STRING_BYTES: usize = 96;

#[derive(Default)]
pub(super) struct Strings {
    /// Whether the arrays are `Utf8`, as in structs, rather than `Utf8View`.
    has_offsets: bool,
    dictionary: Option<ArrayRef>,
    /// The position of the page's next string, and its byte offset.
    next: (usize, usize),
    bytes: Vec<u8>,
    /// The end offset of each string in `bytes`, after a leading zero.
    ends: Vec<i64>,
    /// The size of the previous array's strings, from which that of the next is guessed.
    last_size: usize,
}

impl Strings {
    pub(super) fn with_offsets() -> Self {
        Self { has_offsets: true, ..Self::default() }
    }

    fn nulls(&self, count: usize) -> ArrayRef {
        new_null_array(if self.has_offsets { &DataType::Utf8 } else { &DataType::Utf8View }, count)
    }

    fn push_at(&mut self, page: &[u8], positions: impl Iterator<Item = usize>) -> Option<()> {
        let mut next = self.next.0;
        let mut rest = page.get(self.next.1..)?;
        let mut bytes = std::mem::take(&mut self.bytes);
        for position in positions {
            while next < position {
                let (size, after) = rest.split_first_chunk()?;
                rest = after.get(u32::from_le_bytes(*size) as usize..)?;
                next += 1;
            }
            let (size, after) = rest.split_first_chunk()?;
            let size = u32::from_le_bytes(*size) as usize;
            rest = after.get(size..)?;
            next += 1;
            let end = bytes.len() + size;
            match after.first_chunk::<SHORT_STRING_BYTES>().filter(|_| size <= SHORT_STRING_BYTES) {
                Some(more) => bytes.extend_from_slice(more),
                None => bytes.extend_from_slice(&after[..size]),
            }
            bytes.truncate(end);
            self.ends.push(end as i64);
        }
        self.bytes = bytes;
        self.next = (next, page.len() - rest.len());
        Some(())
    }
}

impl Values for Strings {
    fn set_dictionary(&mut self, plain: &Bytes, count: usize) -> Result<()> {
        let mut texts =
            Self { has_offsets: self.has_offsets, last_size: plain.len(), ..Self::default() };
        texts.push(plain, &Wanted::All(0..count), count.min(plain.len()))?;
        self.dictionary = Some(texts.finish()?);
        Ok(())
    }

    fn look_up(&self, keys: &UInt32Array) -> Result<ArrayRef> {
        match &self.dictionary {
            Some(dictionary) if !dictionary.is_empty() => Ok(take(dictionary, keys, None)?),
            _ => Ok(self.nulls(keys.len())),
        }
    }

    fn start_page(&mut self) {
        self.next = (0, 0);
    }

    fn push(&mut self, page: &[u8], wanted: &Wanted, expected: usize) -> Result<()> {
        if self.ends.is_empty() {
            self.bytes.reserve_exact(self.last_size + self.last_size / 8 + SHORT_STRING_BYTES);
            self.ends.reserve_exact(expected + 1);
            self.ends.push(0);
        }
        let pushed = match wanted {
            Wanted::All(range) => self.push_at(page, range.clone()),
            Wanted::At(positions) => self.push_at(page, positions.iter().map(|at| *at as usize)),
        };
        pushed.ok_or_else(too_short)
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        if self.ends.is_empty() {
            return Ok(self.nulls(0));
        }
        let is_inline = self.ends.windows(2).all(|text| text[1] - text[0] <= INLINE);
        let offsets = OffsetBuffer::new(std::mem::take(&mut self.ends).into());
        let mut bytes = std::mem::take(&mut self.bytes);
        self.last_size = bytes.len();
        // Memory accounting counts a buffer's capacity, so release the unused part.
        bytes.shrink_to_fit();
        let texts = LargeStringArray::try_new(offsets, bytes.into(), None)?;
        if self.has_offsets {
            return Ok(cast(&texts, &DataType::Utf8)?);
        }
        let views = StringViewArray::from(&texts);
        // If all strings are inline in their views, `gc` drops the unused data buffer. Comparing
        // and grouping are faster for an array without data buffers.
        Ok(Arc::new(if is_inline { views.gc() } else { views }))
    }

    fn dictionary_bytes(&self) -> usize {
        self.dictionary.as_ref().map_or(0, |texts| texts.get_buffer_memory_size())
    }
}
