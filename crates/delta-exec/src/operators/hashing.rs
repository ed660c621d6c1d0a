//! Hashes keys, and chooses buckets by their hashes.

use arrow::array::ArrayRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;

/// How many buckets rows are divided into at each level.
pub(crate) const BUCKETS: usize = 64;

/// Rows that are still together at this level have the same hash, so dividing them is no use.
pub(crate) const MAX_LEVEL: u32 = 6;

/// Sets `hashes` to a hash of each of the `rows` rows of `keys`. Equal keys of the same types get
/// equal hashes, in any batch.
pub(crate) fn hash_keys(keys: &[ArrayRef], rows: usize, hashes: &mut Vec<u64>) -> Result<()> {
    hashes.clear();
    hashes.resize(rows, 0);
    create_hashes(keys, &RandomState::with_seed(0x5eed), hashes)?;
    Ok(())
}

/// Returns a number below [`BUCKETS`]. Each `level` up to [`MAX_LEVEL`] divides rows anew, and none
/// uses the hash's bits as they are, so a hash table over one bucket stays evenly filled.
#[inline]
pub(crate) fn bucket_of(hash: u64, level: u32) -> u32 {
    let mixed = (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed.rotate_left((level + 1) * BUCKETS.ilog2()) % BUCKETS as u64) as u32
}

/// Returns the bucket of each of the `rows` rows of `keys`.
pub(crate) fn buckets_of(keys: &[ArrayRef], rows: usize, level: u32) -> Result<Vec<u32>> {
    let mut hashes = Vec::new();
    hash_keys(keys, rows, &mut hashes)?;
    Ok(hashes.into_iter().map(|hash| bucket_of(hash, level)).collect())
}
