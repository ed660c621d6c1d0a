//! The reader type and buffer size shared by fetching, decompression and charset conversion.

use std::io::Read;

pub(crate) type Input = Box<dyn Read + Send>;

pub(crate) const BUFFER_BYTES: usize = 64 * 1024;
