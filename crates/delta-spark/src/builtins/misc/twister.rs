//! The Mersenne Twister, from which Spark draws `uuid` and `shuffle` for a seed.

const SIZE: usize = 624;
const SHIFT: usize = 397;

pub(crate) struct Twister {
    state: [u32; SIZE],
    index: usize,
}

impl Twister {
    /// Starts from the two halves of `seed`, as Apache Commons Math does.
    pub(crate) fn new(seed: i64) -> Self {
        let key = [(seed >> 32) as u32, seed as u32];
        let spread = |word: u32, factor: u32| (word ^ (word >> 30)).wrapping_mul(factor);
        let mut state = [19_650_218; SIZE];
        for at in 1..SIZE {
            state[at] = spread(state[at - 1], 1_812_433_253).wrapping_add(at as u32);
        }
        for (step, at) in (1..SIZE).cycle().take(2 * SIZE - 1).enumerate() {
            state[at] = if step < SIZE {
                let added = key[step % 2].wrapping_add(step as u32 % 2);
                (state[at] ^ spread(state[at - 1], 1_664_525)).wrapping_add(added)
            } else {
                (state[at] ^ spread(state[at - 1], 1_566_083_941)).wrapping_sub(at as u32)
            };
            if at == SIZE - 1 {
                state[0] = state[at];
            }
        }
        state[0] = 1 << 31;
        Self { state, index: 0 }
    }

    fn word(&mut self) -> u32 {
        let at = self.index;
        self.index = (at + 1) % SIZE;
        let joined = (self.state[at] & (1 << 31)) | (self.state[self.index] & (u32::MAX >> 1));
        let mut word =
            self.state[(at + SHIFT) % SIZE] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        self.state[at] = word;
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }

    pub(super) fn bytes(&mut self) -> [u8; 16] {
        (0..4).fold(0_u128, |bits, _| (bits << 32) | u128::from(self.word())).to_be_bytes()
    }

    /// Returns a number below `bound`, which must be from 1 to 2^31 - 1.
    fn below(&mut self, bound: u64) -> u64 {
        loop {
            let bits = u64::from(self.word() >> 1);
            if bound.is_power_of_two() {
                return (bound * bits) >> 31;
            }
            // The last, incomplete run of remainders would favor the low ones.
            if bits - bits % bound + bound <= 1 << 31 {
                return bits % bound;
            }
        }
    }

    /// Shuffles `items` by the inside-out method, which also draws a number for the first.
    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        for at in 0..items.len() {
            items.swap(at, self.below(at as u64 + 1) as usize);
        }
    }
}
