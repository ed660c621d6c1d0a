//! Functions on JSON, CSV, XML, variants and geospatial values.

mod csv;
mod geospatial;
mod inference;
mod json;
mod options;
mod parsing;
mod paths;
mod records;
mod texts;
mod variant_schemas;
mod variants;
mod xml;

pub(super) use variant_schemas::aggregates;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[
    json::FAMILY,
    json::AGGREGATES,
    json::GENERATORS,
    variants::FAMILY,
    variants::GENERATORS,
    variant_schemas::FAMILY,
    variant_schemas::AGGREGATES,
    csv::FAMILY,
    xml::FAMILY,
    xml::XPATH,
    geospatial::FAMILY,
];
