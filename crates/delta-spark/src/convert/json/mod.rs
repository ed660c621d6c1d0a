//! Reads and writes JSON as Spark's parser, Jackson, does.
//!
//! `serde_json` is not used, because it has none of Jackson's leniencies and cannot go on after a
//! bad value.

mod output;
mod reader;
mod scan;
mod token;

pub(crate) use output::{Escapes, copy, write_string};
pub(crate) use reader::{Malformed, Reader, Syntax};
pub(crate) use scan::{Found, Step, find};
pub(crate) use token::Token;
