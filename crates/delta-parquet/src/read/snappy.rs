//! Decompresses Snappy's raw format.
//!
//! A page of plain numbers compresses to one short literal and one short copy for each value. This
//! decoder reads such a pair from a single word, which the `snap` crate takes two steps for.

/// An upper bound on Snappy's compression ratio: three bytes expand to at most 64.
const MAX_RATIO: usize = 22;

/// Bytes are copied in blocks of this size. The next element overwrites what was too much.
const BLOCK: usize = 16;

/// The room after the output for the blocks of its last element, which has up to 64 bytes.
const SLACK: usize = 64 + BLOCK;

/// What a tag says about a copy with an offset of one or two bytes.
#[derive(Clone, Copy)]
struct Tag {
    /// The length, or `u16::MAX` for a long copy and for any other element.
    length: u16,
    /// The offset's bits in the tag, and the mask for those in the next two bytes.
    high_offset: u16,
    mask: u32,
}

static TAGS: [Tag; 256] = {
    let mut tags = [Tag { length: u16::MAX, high_offset: 0, mask: 0 }; 256];
    let mut tag = 0;
    while tag < 256 {
        if tag & 3 == 1 {
            tags[tag as usize] =
                Tag { length: 4 + ((tag >> 2) & 7), high_offset: tag >> 5 << 8, mask: 0xFF };
        } else if tag & 3 == 2 && tag >> 2 < BLOCK as u16 {
            tags[tag as usize] = Tag { length: 1 + (tag >> 2), high_offset: 0, mask: 0xFFFF };
        }
        tag += 1;
    }
    tags
};

/// Decompresses a stream, or returns `None` if it is corrupt. The length that the stream claims is
/// checked first, so that a corrupt length cannot cause a huge allocation. An empty stream gives no
/// bytes.
pub(super) fn decompress(stream: &[u8]) -> Option<Vec<u8>> {
    if stream.is_empty() {
        return Some(Vec::new());
    }
    let max_size = stream.len().saturating_mul(MAX_RATIO);
    let size = snap::raw::decompress_len(stream).ok().filter(|size| *size <= max_size)?;
    let mut input = &stream[stream.iter().position(|byte| *byte < 0x80)? + 1..];
    let mut output = vec![0; size + SLACK];
    let mut filled = 0;
    while !input.is_empty() && filled < size {
        (input, filled) = match short_elements(input, &mut output, filled, size) {
            ([], filled) => (&[][..], filled),
            (input, filled) => any_element(input, &mut output, filled)?,
        };
    }
    output.truncate(size);
    (input.is_empty() && filled == size).then_some(output)
}

/// Decodes literals of up to four bytes and copies of up to a block, until it meets anything else.
/// Returns the rest of the input, and how much of the output is filled.
#[inline]
fn short_elements<'a>(
    mut input: &'a [u8],
    output: &mut [u8],
    mut filled: usize,
    size: usize,
) -> (&'a [u8], usize) {
    while let Some(next) = input.first_chunk::<8>()
        && filled < size
    {
        let mut word = u64::from_le_bytes(*next);
        let mut used = 0;
        if word & 0xF3 == 0 {
            let extra = ((word >> 2) & 3) as usize;
            output[filled..filled + 8].copy_from_slice(&(word >> 8).to_le_bytes());
            filled += extra + 1;
            used = extra + 2;
            word = word >> 16 >> (8 * extra);
        }
        let tag = TAGS[usize::from(word as u8)];
        let offset = (((word >> 8) as u32 & tag.mask) | u32::from(tag.high_offset)) as usize;
        if usize::from(tag.length) > offset || offset > filled {
            return (&input[used..], filled);
        }
        copy_block(output, filled - offset, filled);
        filled += usize::from(tag.length);
        input = &input[used + 1 + (word & 3) as usize..];
    }
    (input, filled)
}

#[inline]
fn copy_block(output: &mut [u8], from: usize, to: usize) {
    output.copy_within(from..from + BLOCK, to);
}

/// Decodes one literal or copy. Returns the rest of the input, and how much of the output is filled.
#[inline]
fn any_element<'a>(input: &'a [u8], output: &mut [u8], filled: usize) -> Option<(&'a [u8], usize)> {
    let (&tag, rest) = input.split_first()?;
    let number = |bytes: usize| {
        let (number, rest) = rest.split_at_checked(bytes)?;
        Some((number.iter().rfold(0, |number, byte| (number << 8) | usize::from(*byte)), rest))
    };
    let high = usize::from(tag >> 2);
    let (length, (offset, rest)) = match tag & 3 {
        0 => {
            if let Some(block) = rest.first_chunk::<BLOCK>().filter(|_| high < BLOCK) {
                *output.get_mut(filled..)?.first_chunk_mut()? = *block;
                return Some((&rest[high + 1..], filled + high + 1));
            }
            let (length, rest) = if high < 60 { (high, rest) } else { number(high - 59)? };
            let (literal, rest) = rest.split_at_checked(length.checked_add(1)?)?;
            output.get_mut(filled..filled + literal.len())?.copy_from_slice(literal);
            return Some((rest, filled + literal.len()));
        }
        1 => (4 + (high & 7), number(1).map(|(low, rest)| ((high >> 3 << 8) | low, rest))?),
        2 => (high + 1, number(2)?),
        _ => (high + 1, number(4)?),
    };
    let from = filled.checked_sub(offset).filter(|_| offset > 0)?;
    let room = output.get_mut(from..filled + SLACK)?;
    if offset >= BLOCK {
        let mut done = 0;
        while done < length {
            copy_block(room, done, offset + done);
            done += BLOCK;
        }
    } else if 8 % offset == 0 {
        // The copy repeats its last `offset` bytes, as it does for a run of equal numbers.
        let mut pattern =
            u64::from_le_bytes(*room.first_chunk()?) & (u64::MAX >> (64 - 8 * offset));
        let mut bits = 8 * offset;
        while bits < 64 {
            pattern |= pattern << bits;
            bits *= 2;
        }
        room[offset..offset + 64].as_chunks_mut().0.fill(pattern.to_le_bytes());
    } else {
        // Each step appends the whole repetitions that there are so far, as far as a block holds.
        let mut end = offset;
        while end < offset + length {
            copy_block(room, 0, end);
            end += end.min(BLOCK / offset * offset);
        }
    }
    Some((rest, filled + length))
}
