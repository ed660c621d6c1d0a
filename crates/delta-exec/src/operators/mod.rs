//! Physical operators that take the place of DataFusion's, and keep to the memory limit by spilling.
//!
//! They need no shuffle or sort below them. Their partitions work together through shared state,
//! and none ever waits for another to be polled.

pub(crate) mod aggregate;
pub(crate) mod buckets;
pub(crate) mod grouper;
pub(crate) mod hashing;
pub(crate) mod join;
pub(crate) mod memory;
pub(crate) mod pool;
pub(crate) mod sort;
mod spill_file;
pub(crate) mod tasks;
pub(crate) mod window;
