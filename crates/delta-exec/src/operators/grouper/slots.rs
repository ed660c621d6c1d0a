//! Finds the group of a packed key.

/// Any table may be an array of this many slots.
const SMALL_ARRAY: usize = 1 << 15;
/// A larger array may have this many slots for each group, since it is so much faster.
const SLOTS_PER_GROUP: usize = 32;
/// Beyond this many slots it may have only [`DENSE_SLOTS_PER_GROUP`], to bound its memory.
const LARGE_ARRAY: usize = 1 << 22;
const DENSE_SLOTS_PER_GROUP: usize = 8;

/// A slot holds a group's number plus one, or zero if it is free.
pub(super) enum Slots {
    /// Indexed by the key.
    Array(Vec<u32>),
    /// Open addressing with linear probing, at most half full. The length is a power of two.
    Hashed(Vec<(u64, u32)>),
}

impl Slots {
    /// Returns a table of the groups `keys`, which have `bits` bits, with room for `groups` groups.
    pub(super) fn of(keys: &[u64], bits: u32, groups: usize) -> Self {
        let numbered = keys.iter().copied().zip(1..);
        if Self::suits_array(bits, groups) {
            let mut slots = vec![0; 1 << bits];
            numbered.for_each(|(key, number)| slots[key as usize] = number);
            return Self::Array(slots);
        }
        let mut slots = vec![(0, 0); (2 * groups).next_power_of_two()];
        numbered.for_each(|(key, number)| *find(&mut slots, key) = (key, number));
        Self::Hashed(slots)
    }

    fn suits_array(bits: u32, groups: usize) -> bool {
        let sparse = (groups * SLOTS_PER_GROUP).clamp(SMALL_ARRAY, LARGE_ARRAY);
        bits <= sparse.max(groups * DENSE_SLOTS_PER_GROUP).ilog2()
    }

    /// Whether this is still the right table for `groups` groups.
    pub(super) fn suits(&self, bits: u32, groups: usize) -> bool {
        match self {
            Self::Array(_) => true,
            Self::Hashed(slots) => 2 * groups <= slots.len() && !Self::suits_array(bits, groups),
        }
    }

    /// Appends the group of each of `rows` to `groups`, and the key of each new group to `keys`.
    pub(super) fn intern(&mut self, rows: &[u64], keys: &mut Vec<u64>, groups: &mut Vec<usize>) {
        match self {
            Self::Array(slots) => groups.extend(rows.iter().map(|&key| {
                let number = &mut slots[key as usize];
                if *number == 0 {
                    keys.push(key);
                    *number = keys.len() as u32;
                }
                *number as usize - 1
            })),
            Self::Hashed(slots) => groups.extend(rows.iter().map(|&key| {
                let slot = find(slots, key);
                if slot.1 == 0 {
                    keys.push(key);
                    *slot = (key, keys.len() as u32);
                }
                slot.1 as usize - 1
            })),
        }
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Array(slots) => size_of_val(slots.as_slice()),
            Self::Hashed(slots) => size_of_val(slots.as_slice()),
        }
    }
}

/// Returns the slot of `key`, or else the free one where it belongs.
#[inline]
fn find(slots: &mut [(u64, u32)], key: u64) -> &mut (u64, u32) {
    let mask = slots.len() - 1;
    let product = u128::from(key ^ 0x243f_6a88_85a3_08d3) * 0xa076_1d64_78bd_642f;
    let mut place = ((product >> 64) ^ product) as usize & mask;
    while slots[place].1 != 0 && slots[place].0 != key {
        place = (place + 1) & mask;
    }
    &mut slots[place]
}
