//! Mathematical functions.

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[];
