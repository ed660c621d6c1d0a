//! The generator that gives Spark's random numbers for a seed.

use super::murmur3;

pub(super) struct XorShift {
    state: u64,
    /// Normal values come in pairs, of which this is the second.
    spare_normal: Option<f64>,
}

impl XorShift {
    pub(super) fn new(seed: i64) -> Self {
        let low = murmur3::hash(0x3c07_4a61, &seed.to_be_bytes());
        let high = murmur3::hash(low, &seed.to_be_bytes());
        Self { state: (u64::from(high) << 32) | u64::from(low), spare_normal: None }
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.state ^= self.state << 21;
        self.state ^= self.state >> 35;
        self.state ^= self.state << 4;
        self.state & ((1 << count) - 1)
    }

    /// Returns a number that is at least 0 and less than 1.
    pub(super) fn uniform(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1_u64 << 53) as f64
    }

    /// Returns a number from the standard normal distribution, by Marsaglia's polar method.
    pub(super) fn normal(&mut self) -> f64 {
        if let Some(spare) = self.spare_normal.take() {
            return spare;
        }
        loop {
            let x = 2.0 * self.uniform() - 1.0;
            let y = 2.0 * self.uniform() - 1.0;
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let factor = (-2.0 * libm::log(square) / square).sqrt();
                self.spare_normal = Some(y * factor);
                return x * factor;
            }
        }
    }

    /// Returns a digit or an ASCII letter.
    pub(super) fn alphanumeric(&mut self) -> char {
        let symbols = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
        symbols[(self.bits(32) as i32).unsigned_abs() as usize % symbols.len()].into()
    }
}
