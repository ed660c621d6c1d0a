//! Tests of the built-in functions' definitions, and of the reference page that is made from them.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers may fail loudly")]

mod examples;
mod reference;
