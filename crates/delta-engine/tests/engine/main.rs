//! Seeded tests of whole statements, and tests that need more than SQL can set up.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers may fail loudly")]

mod dialects;
mod dynamic_sql;
mod errors;
mod foreign_parquet;
mod loading;
mod model;
mod sandbox;
mod sessions;
