//! Decodes Parquet's RLE/bit-packing hybrid, which stores dictionary keys and definition levels.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use bytes::{Buf, Bytes};

/// Reads a ULEB128 integer of up to five bytes.
fn varint(bytes: &mut impl Buf) -> Option<usize> {
    let mut number = 0_u64;
    for shift in (0..35).step_by(7) {
        let byte = bytes.try_get_u8().ok()?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return number.try_into().ok();
        }
    }
    None
}

/// Decodes one-bit definition levels into a validity bitmap of `rows` bits. Returns `None` if the
/// levels are corrupt.
pub(super) fn presence(mut levels: &[u8], rows: usize) -> Option<BooleanBuffer> {
    let mut present = BooleanBufferBuilder::new(rows);
    while present.len() < rows {
        let header = varint(&mut levels)?;
        let left = rows - present.len();
        if header & 1 == 0 {
            let level = levels.try_get_u8().ok().filter(|level| *level <= 1)?;
            present.append_n((header >> 1).min(left), level == 1);
        } else {
            let count = (header >> 1).saturating_mul(8).min(left);
            present.append_packed_range(0..count, levels.split_off(..count.div_ceil(8))?);
        }
    }
    Some(present.finish())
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

/// The decoder for the dictionary keys of one page.
#[derive(Default)]
pub(super) struct Keys {
    bytes: Bytes,
    width: usize,
    /// How many more times the current RLE run repeats the key `repeated`.
    repeats: usize,
    repeated: u32,
    /// How many groups of eight keys are left in the current bit-packed run.
    groups: usize,
    /// Decoded keys. `..taken` were returned by the last call, and `taken..filled` are up to seven
    /// keys left over from a bit-packed group.
    buffer: Vec<u32>,
    taken: usize,
    filled: usize,
}

impl Keys {
    /// Starts decoding a new page. `bytes` may be empty if the page holds only nulls.
    pub(super) fn restart(&mut self, mut bytes: Bytes) {
        let width = bytes.try_get_u8().map_or(0, usize::from);
        *self = Self { bytes, width, buffer: std::mem::take(&mut self.buffer), ..Self::default() };
    }

    /// Returns the next `count` keys, or `None` if the page is corrupt or has too few.
    pub(super) fn take(&mut self, count: usize) -> Option<&[u32]> {
        self.buffer.copy_within(self.taken..self.filled, 0);
        (self.filled, self.taken) = (self.filled - self.taken, count);
        self.buffer.resize(self.buffer.len().max(count + 8), 0);
        while self.filled < count {
            let room = &mut self.buffer[self.filled..];
            let missing = count - self.filled;
            if self.repeats > 0 {
                let repeats = self.repeats.min(missing);
                room[..repeats].fill(self.repeated);
                self.repeats -= repeats;
                self.filled += repeats;
            } else if self.groups > 0 {
                let groups = self.groups.min(missing.div_ceil(8));
                UNPACK.get(self.width)?(&self.bytes, room[..groups * 8].as_chunks_mut().0);
                // Some writers leave out the padding of a page's last group.
                let size = (groups * self.width).min(self.bytes.len());
                let keys = (size * 8).checked_div(self.width).unwrap_or(groups * 8);
                self.bytes.advance(size);
                self.groups = if keys < groups * 8 { 0 } else { self.groups - groups };
                self.filled += keys;
            } else {
                self.start_run()?;
            }
        }
        Some(&self.buffer[..count])
    }

    fn start_run(&mut self) -> Option<()> {
        let header = varint(&mut self.bytes).filter(|_| self.width < UNPACK.len())?;
        if header & 1 == 1 {
            self.groups = header >> 1;
        } else {
            self.repeats = header >> 1;
            self.repeated = self.bytes.try_get_uint_le(self.width.div_ceil(8)).ok()? as u32;
        }
        Some(())
    }
}
