//! Functions on strings and bytes.

mod bar;
mod case;
mod characters;
mod concat;
mod encodings;
mod format;
mod formatter;
mod like;
mod regexps;
pub(super) mod rows;
mod search;
mod sentences;
mod sequence;
mod slices;
mod split;
mod unicode;
mod urls;

pub(super) use case::push_capitalized;
pub(super) use rows::{Ints, Texts, check_size, read};
pub(super) use search::{locate, translations};
pub(super) use slices::{nth_part, trim_arguments};
pub(crate) use unicode::decode_bytes;

use crate::registry::Family;

pub(super) const FAMILIES: &[Family] = &[
    concat::FAMILY,
    slices::FAMILY,
    search::FAMILY,
    case::FAMILY,
    characters::FAMILY,
    sentences::FAMILY,
    format::FAMILY,
    bar::FAMILY,
    like::FAMILY,
    regexps::FAMILY,
    encodings::FAMILY,
    unicode::FAMILY,
    urls::FAMILY,
];
