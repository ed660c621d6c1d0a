//! The provider on a plain `SessionContext`, over tables that are built by hand as other engines
//! would write them.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers may fail loudly")]

mod checkpoints;
mod columns;
mod deletion_vectors;
mod embedding;
mod fixture;
mod log_replay;
mod pruning_property;
mod skipping;
mod time_travel;
mod writing;
