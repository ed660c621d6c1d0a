//! The hashes and random numbers of the JVM that show in the results of Spark's aggregates.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use delta_error::Result;

/// The generator of `java.util.Random`.
pub(super) struct Random(u64);

impl Random {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;

    pub(super) fn new(seed: i64) -> Self {
        Self(seed.cast_unsigned() ^ Self::MULTIPLIER)
    }

    pub(super) fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        self.0 >> (48 - count)
    }

    /// Returns a number from 0 up to 1.
    pub(super) fn fraction(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1_u64 << 53) as f64
    }
}

/// Returns Spark's variant of the 32-bit MurmurHash3, which mixes each byte after the last whole
/// word as a word of its own.
pub(super) fn murmur3(bytes: &[u8], seed: u32) -> u32 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|word| u32::from_le_bytes(*word));
    let rest = rest.iter().map(|byte| i32::from(byte.cast_signed()).cast_unsigned());
    let hash = words.chain(rest).fold(seed, |hash, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    let hash = hash ^ bytes.len() as u32;
    let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}

/// Returns `hashCode` of each value, if they are integers.
pub(super) fn hash_codes(values: &dyn Array) -> Result<Option<Vec<i32>>> {
    if !values.data_type().is_integer() {
        return Ok(None);
    }
    let is_long = *values.data_type() == DataType::Int64;
    let code = |value: &i64| (if is_long { value ^ (value >> 32) } else { *value }) as i32;
    let values = cast(values, &DataType::Int64)?;
    Ok(Some(values.as_primitive::<Int64Type>().values().iter().map(code).collect()))
}
