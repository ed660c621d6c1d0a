//! Functions on arrays, maps and structs, and generators.

mod access;
mod arrays;
mod coercion;
mod elements;
mod equality;
mod lists;
mod maps;

pub(crate) use arrays::{concat_arrays, reverse_array};

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] =
    &[arrays::FAMILY, maps::FAMILY, elements::FAMILY, access::FAMILY];
