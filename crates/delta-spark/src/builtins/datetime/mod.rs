//! Functions on dates, times and intervals.

mod arithmetic;
mod constructors;
mod current;
mod day_texts;
mod differences;
mod epoch;
mod extract;
mod formatting;
mod intervals;
mod offsets;
mod operations;
mod parsing;
mod parts;
mod rows;
mod scaling;
mod time_zones;
mod truncation;
mod units;
mod windows;

pub(crate) use arithmetic::plan_arithmetic;

use crate::registry::Family;

const TITLE: &str = "Dates and times";

pub(super) const FAMILIES: &[Family] = &[
    current::FAMILY,
    parts::FAMILY,
    extract::FAMILY,
    truncation::FAMILY,
    offsets::FAMILY,
    differences::FAMILY,
    constructors::FAMILY,
    intervals::FAMILY,
    parsing::FAMILY,
    formatting::FAMILY,
    epoch::FAMILY,
    time_zones::FAMILY,
    windows::FAMILY,
];
