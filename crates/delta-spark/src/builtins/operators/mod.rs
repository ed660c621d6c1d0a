//! Operators, predicates and conditional functions.

mod arithmetic;
pub(crate) mod canonical;
mod casts;
mod comparisons;
mod conditionals;
mod decimals;
mod literals;
mod logic;
mod numbers;
mod sharing;
mod signs;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[
    arithmetic::FAMILY,
    signs::FAMILY,
    comparisons::FAMILY,
    logic::FAMILY,
    conditionals::FAMILY,
    casts::FAMILY,
];
