//! Spark's variant of the 32-bit MurmurHash3.

/// Hashes `bytes`. Unlike in the original, each byte after the last whole block of four is mixed in
/// as a block of its own, with its sign.
#[inline]
pub(crate) fn hash(seed: u32, bytes: &[u8]) -> u32 {
    let (blocks, tail) = bytes.as_chunks();
    let blocks = blocks.iter().map(|block| u32::from_le_bytes(*block));
    let tail = tail.iter().map(|byte| i32::from(byte.cast_signed()).cast_unsigned());
    let mut hash = blocks.chain(tail).fold(seed, |hash, block| {
        let block = block.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ block).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    hash ^= bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}
