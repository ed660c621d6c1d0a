//! Snappy decompression of two pages at once.
//!
//! Where a tag starts is known only once the one before it is decoded, so a processor mostly waits.
//! Taking turns between two streams fills that time, which no Snappy crate offers.

use bytes::Bytes;

use super::hybrid::varint;

/// Short copies are done at one fixed size, so the output needs room past its end.
const SLACK: usize = 96;

/// No stream grows by more: three bytes stand for at most 64.
const MAX_GROWTH: usize = 22;

/// For the tag of a copy with an offset of one or two bytes: its length, and above that the tag's part of
/// the offset. Other tags have a length that no fast path takes.
const COPIES: [u16; 256] = {
    let (mut table, mut tag) = ([0xFF; 256], 0);
    while tag < 256 {
        match tag & 3 {
            1 => table[tag as usize] = (4 + ((tag >> 2) & 7)) | ((tag >> 5) << 8),
            2 => table[tag as usize] = (tag >> 2) + 1,
            _ => {}
        }
        tag += 1;
    }
    table
};

/// The positions in the input and in the output.
type Cursor = (usize, usize);

/// A stream that is being decompressed. Its methods return `None` if it is damaged.
pub(super) struct Stream {
    tags: Bytes,
    output: Vec<u8>,
    cursor: Cursor,
}

impl Stream {
    /// An empty one stays empty.
    pub(super) fn open(mut tags: Bytes) -> Option<Self> {
        let length = if tags.is_empty() { 0 } else { varint(&mut tags)? };
        if length > tags.len().saturating_mul(MAX_GROWTH) {
            return None;
        }
        Some(Self { tags, output: vec![0; length + SLACK], cursor: (0, 0) })
    }

    pub(super) fn is_done(&self) -> bool {
        self.cursor.0 >= self.tags.len()
    }

    /// Goes on with both until one is done.
    pub(super) fn run_beside(&mut self, other: &mut Self) -> Option<()> {
        let (first, x, mut a) = (&self.tags[..], &mut self.output[..], self.cursor);
        let (second, y, mut b) = (&other.tags[..], &mut other.output[..], other.cursor);
        while a.0 < first.len() && b.0 < second.len() {
            a = step(first, x, a)?;
            b = step(second, y, b)?;
        }
        (self.cursor, other.cursor) = (a, b);
        Some(())
    }

    pub(super) fn finish(self) -> Option<Vec<u8>> {
        let Self { tags, mut output, mut cursor } = self;
        let (input, room) = (&tags[..], &mut output[..]);
        while cursor.0 < input.len() {
            cursor = step(input, room, cursor)?;
        }
        output.truncate(output.len() - SLACK);
        (cursor.1 == output.len()).then_some(output)
    }
}

/// Decodes a short literal if there is one, and then a copy, without a branch on which comes.
#[inline(always)]
fn step(input: &[u8], output: &mut [u8], (read, written): Cursor) -> Option<Cursor> {
    let Some(window) = input.get(read..).and_then(<[u8]>::first_chunk::<24>) else {
        return any_tag(input, output, (read, written));
    };
    let is_literal = window[0] & 3 == 0;
    let literal = if is_literal { usize::from(window[0] >> 2) + 1 } else { 0 };
    if literal > 16 {
        return any_tag(input, output, (read, written));
    }
    output.get_mut(written..written + 16)?.copy_from_slice(&window[1..17]);
    let skip = literal + usize::from(is_literal);
    let (read, written) = (read + skip, written + literal);

    let word = u32::from_le_bytes(*window[skip..].first_chunk()?) as usize;
    let (kind, copy) = (word & 3, usize::from(COPIES[word & 0xFF]));
    let length = copy & 0xFF;
    let offset = (copy & 0x700) + ((word >> 8) & if kind == 1 { 0xFF } else { 0xFFFF });
    if length <= 16 && length <= offset && offset <= written {
        let output = output.get_mut(..written + 16)?;
        let bytes: [u8; 16] = *output[written - offset..].first_chunk()?;
        output[written..].copy_from_slice(&bytes);
    } else if offset == 8 && length <= 64 {
        // A run of one 64-bit value, as sorted columns have them.
        let (value, rest) = output.get_mut(written.checked_sub(8)?..written + 64)?.split_at_mut(8);
        rest.chunks_exact_mut(8).for_each(|next| next.copy_from_slice(value));
    } else {
        return any_tag(input, output, (read, written));
    }
    Some((read + 1 + kind, written + length))
}

#[inline(never)]
fn any_tag(input: &[u8], output: &mut [u8], (read, written): Cursor) -> Option<Cursor> {
    let (tag, mut read) = (usize::from(*input.get(read)?), read + 1);
    let mut number = |size: usize| {
        let bytes = input.get(read..read + size)?;
        read += size;
        Some(bytes.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte)))
    };
    let (length, offset) = match tag & 3 {
        0 => {
            let length = if tag < 60 << 2 { tag >> 2 } else { number((tag >> 2) - 59)? };
            let literal = input.get(read..)?.get(..=length)?;
            output.get_mut(written..)?.get_mut(..=length)?.copy_from_slice(literal);
            return Some((read + literal.len(), written + literal.len()));
        }
        1 => (4 + ((tag >> 2) & 7), (tag >> 5) << 8 | number(1)?),
        2 => ((tag >> 2) + 1, number(2)?),
        _ => ((tag >> 2) + 1, number(4)?),
    };
    let span = output.get_mut(written.checked_sub(offset)?..written + 64)?;
    if offset >= length {
        let bytes: [u8; 64] = *span.first_chunk()?;
        span[offset..].copy_from_slice(&bytes);
    } else if offset > 0 {
        (0..length).for_each(|index| span[offset + index] = span[index]);
    } else {
        return None;
    }
    Some((read, written + length))
}
