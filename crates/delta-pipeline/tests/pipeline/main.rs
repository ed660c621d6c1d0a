//! Pipelines on scratch warehouses.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers may fail loudly")]

mod changes;
mod edits;
mod expectations;
mod graph;
mod lake;
mod stored;
mod streams;
mod views;
