//! End-to-end tests that run the `delta-sql` binary.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers may fail loudly")]

mod commands;
mod logging;
mod piped;
mod pipelines;
#[cfg(unix)]
mod pseudo_terminal;
mod scripts;
#[cfg(unix)]
mod shell;
