//! Aggregate and window functions.

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[];
