//! Functions on arrays, maps and structs, and generators.

mod access;
mod arrays;
mod coercion;
mod elements;
mod equality;
mod generators;
mod lambdas;
mod lists;
mod maps;
mod ordering;
mod sequence;
mod sets;

pub(crate) use arrays::{concat_arrays, reverse_array};
pub(crate) use elements::out_of_bounds;
pub(crate) use equality::Duplicates;
pub use lambdas::higher_order_functions;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[
    arrays::FAMILY,
    ordering::FAMILY,
    sets::FAMILY,
    sequence::FAMILY,
    maps::FAMILY,
    elements::FAMILY,
    access::FAMILY,
    lambdas::FAMILY,
    generators::FAMILY,
];
