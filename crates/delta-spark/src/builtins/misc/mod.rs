//! Hashes, encryption, random values, and functions on the session.

mod compression;
mod digests;
mod encryption;
mod hashes;
pub(crate) mod murmur3;
mod random;
mod session;
pub(crate) mod stateful;
mod twister;
mod xorshift;

pub(crate) use hashes::xxhashes;
pub(crate) use random::twister;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[
    random::FAMILY,
    digests::FAMILY,
    hashes::FAMILY,
    encryption::FAMILY,
    compression::FAMILY,
    session::FAMILY,
];
