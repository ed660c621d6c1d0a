//! Functions on dates, times and intervals.

mod arithmetic;

pub(crate) use arithmetic::plan_arithmetic;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[];
