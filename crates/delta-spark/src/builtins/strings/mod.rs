//! Functions on strings and bytes.

mod encodings;

pub(crate) use encodings::decode_bytes;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[];
