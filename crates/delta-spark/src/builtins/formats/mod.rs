//! Functions on JSON, CSV, XML and variants.

mod paths;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[];
