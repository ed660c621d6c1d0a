//! A radix sort of words, from their highest bits down.

/// Up to this many words, comparing them is faster.
const MAX_COMPARED: usize = 96;

/// With more bits in a pass, the places that it writes to no longer fit in the cache.
const MAX_PASS_BITS: u32 = 12;

/// Sorts `words`, whose low `row_bits` bits are ascending already. `scratch` is at least as long.
pub(super) fn sort_words(words: &mut [u64], scratch: &mut [u64], row_bits: u32) {
    if words.len() <= MAX_COMPARED {
        return words.sort_unstable();
    }
    if words.is_sorted() {
        return;
    }
    let differing = words.iter().fold(0, |bits, word| bits | (word ^ words[0])) >> row_bits;
    let all_bits = u64::BITS - differing.leading_zeros();
    let bits = all_bits.min(words.len().ilog2() - 1).min(MAX_PASS_BITS);
    let shift = row_bits + all_bits - bits;
    let mut ends = vec![0_u32; 1 << bits];
    let mask = ends.len() - 1;
    words.iter().for_each(|word| ends[(word >> shift) as usize & mask] += 1);
    let mut total = 0;
    for count in &mut ends {
        total += std::mem::replace(count, total);
    }
    let scratch = &mut scratch[..words.len()];
    for &word in words.iter() {
        let next = &mut ends[(word >> shift) as usize & mask];
        scratch[*next as usize] = word;
        *next += 1;
    }
    words.copy_from_slice(scratch);
    if bits < all_bits {
        let mut start = 0;
        for end in ends.into_iter().map(|end| end as usize) {
            if end - start > 1 {
                sort_words(&mut words[start..end], scratch, row_bits);
            }
            start = end;
        }
    }
}
