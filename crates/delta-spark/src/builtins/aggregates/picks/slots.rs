//! One value for each group, which a later row can replace.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, UInt64Array,
    make_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use delta_error::Result;

use crate::builtins::aggregates::rows::Codec;

/// Replaced bytes are dropped once they are more than this, and more than the others.
const MIN_GARBAGE: usize = 64 << 10;

#[derive(Clone, Copy, Default)]
struct Span {
    start: usize,
    length: u32,
    capacity: u32,
}

/// Bytes of any length for each group, in one buffer.
#[derive(Default)]
pub(super) struct ByteSlots {
    spans: Vec<Span>,
    bytes: Vec<u8>,
    garbage: usize,
}

impl ByteSlots {
    pub(super) fn grow(&mut self, count: usize) {
        self.spans.resize(count, Span::default());
    }

    #[inline]
    pub(super) fn get(&self, group: usize) -> &[u8] {
        let Span { start, length, .. } = self.spans[group];
        &self.bytes[start..][..length as usize]
    }

    #[inline]
    pub(super) fn set(&mut self, group: usize, value: &[u8]) {
        let span = &mut self.spans[group];
        // No value of an Arrow array is longer.
        let length = value.len() as u32;
        if length <= span.capacity {
            span.length = length;
            return self.bytes[span.start..][..value.len()].copy_from_slice(value);
        }
        self.garbage += span.capacity as usize;
        *span = Span { start: self.bytes.len(), length, capacity: length };
        self.bytes.extend_from_slice(value);
        if self.garbage > MIN_GARBAGE.max(self.bytes.len() / 2).max(self.spans.len()) {
            self.drop_garbage();
        }
    }

    #[cold]
    fn drop_garbage(&mut self) {
        let mut bytes = Vec::with_capacity(self.bytes.len() - self.garbage);
        for span in &mut self.spans {
            let value = &self.bytes[span.start..][..span.capacity as usize];
            span.start = bytes.len();
            bytes.extend_from_slice(value);
        }
        self.bytes = bytes;
        self.garbage = 0;
    }

    pub(super) fn to_array(&self, is_valid: impl Fn(usize) -> bool) -> Result<BinaryViewArray> {
        let mut values = BinaryViewBuilder::with_capacity(self.spans.len());
        for group in 0..self.spans.len() {
            if is_valid(group) {
                values.try_append_value(self.get(group))?;
            } else {
                values.append_null();
            }
        }
        Ok(values.finish())
    }

    pub(super) fn heap_size(&self) -> usize {
        self.spans.capacity() * size_of::<Span>() + self.bytes.capacity()
    }
}

enum Storage {
    /// Values of this many bytes each.
    Fixed(usize, Vec<u8>),
    Texts(ByteSlots),
    Encoded(Codec, ByteSlots),
}

/// A value of any type, or NULL, for each group.
pub(super) struct Slots {
    data_type: DataType,
    is_valid: Vec<bool>,
    storage: Storage,
}

impl Slots {
    pub(super) fn new(data_type: &DataType) -> Result<Self> {
        let storage = match data_type.primitive_width() {
            Some(width) => Storage::Fixed(width, Vec::new()),
            None if *data_type == DataType::Utf8View => Storage::Texts(ByteSlots::default()),
            None => Storage::Encoded(Codec::new(data_type)?, ByteSlots::default()),
        };
        Ok(Self { data_type: data_type.clone(), is_valid: Vec::new(), storage })
    }

    pub(super) fn grow(&mut self, count: usize) {
        self.is_valid.resize(count, false);
        match &mut self.storage {
            Storage::Fixed(width, bytes) => bytes.resize(count * *width, 0),
            Storage::Texts(slots) | Storage::Encoded(_, slots) => slots.grow(count),
        }
    }

    /// Makes the value in each of `rows` that of its group, one after another.
    pub(super) fn set(
        &mut self,
        values: &ArrayRef,
        rows: &[usize],
        groups: &[usize],
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let nulls = values.logical_nulls();
        for &row in rows {
            self.is_valid[groups[row]] = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        }
        match &mut self.storage {
            Storage::Fixed(width, bytes) => {
                let data = values.to_data();
                let source = &data.buffers()[0][data.offset() * *width..];
                // With a constant width, a copy is one instruction.
                match *width {
                    4 => copy(4, source, bytes, rows, groups),
                    8 => copy(8, source, bytes, rows, groups),
                    16 => copy(16, source, bytes, rows, groups),
                    width => copy(width, source, bytes, rows, groups),
                }
            }
            Storage::Texts(slots) => {
                let texts = values.as_string_view();
                for &row in rows.iter().filter(|row| texts.is_valid(**row)) {
                    slots.set(groups[row], texts.value(row).as_bytes());
                }
            }
            Storage::Encoded(codec, slots) => {
                let indices = UInt64Array::from_iter_values(rows.iter().map(|row| *row as u64));
                let encoded = codec.encode(&take(values, &indices, None)?)?;
                for (row, value) in rows.iter().zip(&encoded) {
                    slots.set(groups[*row], value.data());
                }
            }
        }
        Ok(())
    }

    pub(super) fn to_array(&self) -> Result<ArrayRef> {
        Ok(match &self.storage {
            Storage::Fixed(_, bytes) => {
                let data = ArrayData::builder(self.data_type.clone())
                    .len(self.is_valid.len())
                    .add_buffer(Buffer::from_slice_ref(bytes))
                    .nulls(Some(NullBuffer::from(&self.is_valid[..])));
                make_array(data.align_buffers(true).build()?)
            }
            Storage::Texts(slots) => {
                Arc::new(slots.to_array(|group| self.is_valid[group])?.to_string_view()?)
            }
            Storage::Encoded(codec, slots) => {
                let groups = self.is_valid.iter().enumerate();
                codec.decode(groups.map(|(group, is_valid)| is_valid.then(|| slots.get(group))))?
            }
        })
    }

    pub(super) fn heap_size(&self) -> usize {
        let values = match &self.storage {
            Storage::Fixed(_, bytes) => bytes.capacity(),
            Storage::Texts(slots) | Storage::Encoded(_, slots) => slots.heap_size(),
        };
        self.is_valid.capacity() + values
    }
}

#[inline(always)]
fn copy(width: usize, source: &[u8], target: &mut [u8], rows: &[usize], groups: &[usize]) {
    for &row in rows {
        target[groups[row] * width..][..width].copy_from_slice(&source[row * width..][..width]);
    }
}
