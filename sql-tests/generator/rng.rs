//! Random choices that are the same for a seed on every machine.

use fastrand::Rng;

/// Returns true with a probability of `percent` in 100.
pub(crate) fn chance(rng: &mut Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

/// Returns a random element of `choices`, which must not be empty.
pub(crate) fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    // Draw a `u32`, since a `usize` would give different choices on 32-bit and 64-bit machines.
    choices[rng.u32(..choices.len() as u32) as usize].clone()
}
