//! Tests the client against mock servers on loopback. `interop/` tests it against the real server.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers may fail loudly")]

mod commits;
mod credentials;
mod embedding;
mod fixture;
mod http;
mod mock_catalog;
mod mock_store;
mod requests;
mod simulation;
mod tables;
