//! Hashes, encryption, random values, and functions on the session.

mod digests;
mod encryption;
mod hashes;
mod murmur3;
mod random;
mod session;
mod stateful;
mod xorshift;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] =
    &[random::FAMILY, digests::FAMILY, hashes::FAMILY, encryption::FAMILY, session::FAMILY];
