//! Operators, predicates and conditional functions.

mod syntax;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[];
