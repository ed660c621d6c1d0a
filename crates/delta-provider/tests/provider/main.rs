//! Tests the provider on a plain `SessionContext`. Many of the tables are built by hand, as other
//! engines would write them.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers may fail loudly")]

mod changing_rows;
mod checkpoints;
mod columns;
mod commit_path;
mod conflicts;
mod counting_store;
mod deletion_vectors;
mod embedding;
mod faulty_store;
mod fixture;
mod log_maintenance;
mod log_replay;
mod model;
mod operations;
mod panics;
mod protection;
mod pruning_property;
mod requests;
mod row_conflicts;
mod row_simulation;
mod sequences;
mod simulation;
mod skipping;
mod staging;
mod statements;
mod time_travel;
mod writing;
