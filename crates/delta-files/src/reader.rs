//! What the layers that turn a file into text pass to one another.

use std::io::Read;

pub(crate) type Input = Box<dyn Read + Send>;

pub(crate) const BUFFER_BYTES: usize = 64 * 1024;
