//! Integration tests that run pipelines on temporary warehouses.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers may fail loudly")]

mod changes;
mod edits;
mod erasure;
mod expectations;
mod graph;
mod lake;
mod owners;
mod stored;
mod streams;
mod views;
