//! Functions on arrays, maps and structs, and generators.

mod access;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[];
