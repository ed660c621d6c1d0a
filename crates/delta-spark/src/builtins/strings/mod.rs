//! Functions on strings and bytes.

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[];
