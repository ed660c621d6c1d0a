//! Tests of the real binary.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers may fail loudly")]

mod commands;
mod piped;
#[cfg(unix)]
mod pseudo_terminal;
mod scripts;
#[cfg(unix)]
mod shell;
