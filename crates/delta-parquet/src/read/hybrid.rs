//! Decodes Parquet's RLE/bit-packing hybrid, which stores dictionary keys and definition levels.

use std::ops::Range;

use bytes::Buf;

use super::selection::Wanted;

/// Reads a ULEB128 integer of up to five bytes.
#[inline]
pub(super) fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0_u64;
    for shift in [0, 7, 14, 21, 28] {
        let byte = bytes.try_get_u8().ok()?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return number.try_into().ok();
        }
    }
    None
}

/// Returns the eight bytes at `offset`, padded with zeros.
#[inline]
pub(super) fn load(bytes: &[u8], offset: usize) -> u64 {
    let rest = bytes.get(offset..).unwrap_or_default();
    u64::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
        std::hint::cold_path();
        let mut word = [0; 8];
        word[..rest.len()].copy_from_slice(rest);
        word
    }))
}

/// The number of bytes read to unpack one group: eight keys of up to 32 bits, plus slack for the
/// last 64-bit load.
const WINDOW: usize = 40;

type Unpack = fn(&[u8], &mut [[u32; 8]]);

fn unpack<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; 8]]) {
    for (index, group) in groups.iter_mut().enumerate() {
        let rest = bytes.get(index * WIDTH..).unwrap_or_default();
        let mut padded = None;
        let window: &[u8; WINDOW] = rest.first_chunk().unwrap_or_else(|| {
            let window = padded.insert([0; WINDOW]);
            window[..rest.len()].copy_from_slice(rest);
            window
        });
        *group = std::array::from_fn(|key| {
            let word =
                window[key * WIDTH / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            ((word >> (key * WIDTH % 8)) & ((1 << WIDTH) - 1)) as u32
        });
    }
}

macro_rules! by_width {
    ($($width:literal)*) => { [$(unpack::<$width>),*] };
}

const UNPACK: [Unpack; 33] = by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);

/// If at most one in this many keys is wanted, they are extracted one by one.
const SPARSE: usize = 4;

/// Runs are written in blocks of this many keys. The next run overwrites what was too much.
const BLOCK: usize = 16;

/// A position in the keys of one page. It only moves forward.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    width: usize,
    /// The positions of the current run's first key, and of the next run's.
    start: usize,
    end: usize,
    is_packed: bool,
    /// The byte offsets of the current run's data, and of the next run's header.
    data: usize,
    next_header: usize,
}

impl Cursor {
    /// Starts at the first key of `page`, which may be empty if it holds only NULLs.
    pub(super) fn new(page: &[u8]) -> Self {
        Self {
            width: page.first().map_or(0, |width| (*width).into()),
            next_header: 1,
            ..Self::default()
        }
    }

    /// Starts at the first of some definition levels, which do not state their width.
    pub(super) fn for_levels(max_level: usize) -> Self {
        Self { width: (usize::BITS - max_level.leading_zeros()) as usize, ..Self::default() }
    }

    /// Returns whether the first run of `page` repeats `key` at least `count` times.
    pub(super) fn starts_with(mut self, page: &[u8], key: u32, count: usize) -> bool {
        self.seek(page, 0).is_some()
            && !self.is_packed
            && self.end >= count
            && self.key(page, 0) == key
    }

    /// Appends the `wanted` keys of `page` to `keys`. Returns `None` if the page is corrupt or has
    /// too few.
    pub(super) fn read(&mut self, page: &[u8], wanted: &Wanted, keys: &mut Vec<u32>) -> Option<()> {
        let span = wanted.span();
        match wanted {
            _ if span.is_empty() => {}
            Wanted::All(_) => self.read_all(page, span, keys)?,
            Wanted::At(positions) if positions.len() * SPARSE <= span.len() => {
                self.read_each(page, positions, keys)?;
            }
            Wanted::At(positions) => {
                let mut all = Vec::new();
                self.read_all(page, span.clone(), &mut all)?;
                keys.extend(positions.iter().map(|position| all[*position as usize - span.start]));
            }
        }
        Some(())
    }

    fn read_all(&mut self, page: &[u8], span: Range<usize>, keys: &mut Vec<u32>) -> Option<()> {
        let unpack = UNPACK.get(self.width)?;
        let before = keys.len();
        keys.resize(before + span.len() + BLOCK, 0);
        let mut cursor = *self;
        let mut position = span.start;
        while position < span.end {
            cursor.seek(page, position)?;
            let room = &mut keys[before + position - span.start..];
            let mut count = cursor.end.min(span.end) - position;
            let offset = position - cursor.start;
            if !cursor.is_packed {
                let key = cursor.key(page, position);
                let blocks = room[..count.next_multiple_of(BLOCK)].as_chunks_mut().0;
                blocks.iter_mut().for_each(|block| *block = [key; BLOCK]);
            } else if offset.is_multiple_of(8) {
                let groups = room[..count.next_multiple_of(8)].as_chunks_mut().0;
                unpack(&page[cursor.data + offset / 8 * cursor.width..], groups);
            } else {
                room[0] = cursor.key(page, position);
                count = 1;
            }
            position += count;
        }
        keys.truncate(before + span.len());
        *self = cursor;
        Some(())
    }

    fn read_each(&mut self, page: &[u8], positions: &[u32], keys: &mut Vec<u32>) -> Option<()> {
        UNPACK.get(self.width)?;
        let before = keys.len();
        keys.resize(before + positions.len(), 0);
        let mut cursor = *self;
        for (key, position) in keys[before..].iter_mut().zip(positions) {
            cursor.seek(page, *position as usize)?;
            *key = cursor.key(page, *position as usize);
        }
        *self = cursor;
        Some(())
    }

    /// Returns the key at `position`, which must be in the current run.
    #[inline]
    fn key(&self, page: &[u8], position: usize) -> u32 {
        if !self.is_packed {
            // The padding is kept, so that a key that is too large is found to be unknown.
            let mask = (1 << self.width.next_multiple_of(8)) - 1;
            return (load(page, self.data) & mask) as u32;
        }
        let bit = (position - self.start) * self.width;
        ((load(page, self.data + bit / 8) >> (bit % 8)) & ((1 << self.width) - 1)) as u32
    }

    /// Moves to the run that holds `position`.
    #[inline]
    fn seek(&mut self, page: &[u8], position: usize) -> Option<()> {
        while self.end <= position {
            let mut rest = page.get(self.next_header..)?;
            let header = varint(&mut rest)?;
            self.is_packed = header & 1 == 1;
            let mut count = header >> 1;
            let mut size = self.width.div_ceil(8);
            if self.is_packed {
                (count, size) = (count.checked_mul(8)?, count.checked_mul(self.width)?);
            }
            if size > rest.len() {
                // Some writers leave out the padding of a page's last group.
                size = self.is_packed.then_some(rest.len())?;
                count = size * 8 / self.width;
            }
            self.data = page.len() - rest.len();
            self.next_header = self.data + size;
            (self.start, self.end) = (self.end, self.end.checked_add(count)?);
        }
        Some(())
    }
}
