//! Functions on numbers and their bits.

mod bitwise;
mod floats;
mod formats;
mod integers;
mod powers;
mod rounding;
mod trigonometry;

use crate::registry::Family;

const TITLE: &str = "Mathematics";

pub(super) const FAMILIES: &[Family] = &[
    rounding::FAMILY,
    powers::FAMILY,
    trigonometry::FAMILY,
    integers::FAMILY,
    bitwise::FAMILY,
    formats::FAMILY,
];
