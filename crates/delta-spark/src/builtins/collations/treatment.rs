//! Lists how each function treats a string with a collation. One that is not listed refuses it.

use super::{maps, search};
use crate::builtins::{datetime, formats, math, misc};
use crate::expression::Kernel;
use crate::registry::Function;

#[derive(Clone, Copy)]
pub(super) enum Treatment {
    /// It only moves values, so it gets the collated types as they are.
    Moves,
    /// It reads the strings' bytes, and its result has the default collation.
    Reads,
    /// Like [`Self::Keeps`], but the arguments' collations may conflict, which leaves that of the
    /// result indeterminate.
    Joins,
    /// It computes the same under any collation, and its result has the arguments'.
    Keeps,
    /// The same, but only the first argument has a say in the collation.
    KeepsFirst,
    /// It compares its arguments with each other, and returns none of them.
    Compares,
    /// It compares the values of each argument from this one on, and returns none of them.
    ComparesRows(usize),
    /// It returns the least or the greatest value.
    Chooses,
    /// It compares its two arguments, and may return the first.
    NullIf,
    /// It matches the first argument against a pattern of LIKE.
    Like,
    /// It matches the first argument against a regular expression.
    Regexp,
    /// It treats arrays as sets.
    SetOperation,
    /// It may look up its second argument among the keys of a map.
    LooksUp,
    /// It sorts an array, or finds its least or greatest element.
    Orders,
    /// It removes the elements that equal a value.
    Removes,
    /// It returns the most frequent value.
    Mode,
    /// This kernel computes it under UTF8_LCASE.
    Searches(Kernel),
}

const MOVES: &str = "collate collation typeof isnull isnotnull case if coalesce nvl nvl2 \
    decode array struct named_struct map map_from_arrays map_from_entries map_concat map_keys \
    map_values map_entries size array_size get array_compact \
    array_repeat arrays_zip flatten slice shuffle explode posexplode inline stack unnest \
    transform filter exists forall aggregate zip_with map_filter transform_values first last \
    any_value collect_list nth_value transform_keys map_zip_with";

const READS: &str = "length octet_length bit_length ascii base64 unbase64 hex unhex encode \
    to_binary try_to_binary is_valid_utf8 luhn_check parse_url try_parse_url url_encode url_decode \
    try_url_decode boolean tinyint smallint int bigint float double decimal string binary date \
    time timestamp + - * / % div pmod try_add try_subtract try_multiply try_divide try_mod sum avg \
    try_sum try_avg";

const KEEPS: &str = "elt substring left right lpad rpad overlay repeat reverse upper lower mask \
    quote soundex make_valid_utf8 validate_utf8 try_validate_utf8 array_join \
    listagg array_append array_prepend array_insert lag lead conv";

const COMPARES: &str = "= != <=> < <= > >= in between array_contains array_position \
    arrays_overlap find_in_set";

const REGEXP: &str = "rlike regexp_count regexp_instr regexp_extract regexp_extract_all \
    regexp_substr regexp_replace split";

/// Returns whether `function` is of a family that parses or hashes strings, and never compares them.
fn only_reads(function: &Function) -> bool {
    let families = [math::FAMILIES, datetime::FAMILIES, formats::FAMILIES, misc::FAMILIES];
    let mut all = families.into_iter().flatten().flat_map(|family| family.functions);
    all.any(|own| own.names == function.names)
}

/// Returns whether no parameter of `function` can hold a string, so that any is cast first.
fn takes_no_string(function: &Function) -> bool {
    let holders = ["STRING", "ANY", "ARRAY", "MAP", "STRUCT"];
    !function.signatures.iter().any(|own| holders.iter().any(|holder| own.contains(holder)))
}

pub(super) fn treatment(function: &Function) -> Option<Treatment> {
    let name = function.names[0];
    let is_in = |names: &str| names.split(' ').any(|own| own == name);
    Some(match name {
        _ if is_in(MOVES) => Treatment::Moves,
        _ if is_in(READS) => Treatment::Reads,
        _ if is_in(KEEPS) => Treatment::Keeps,
        _ if is_in(COMPARES) => Treatment::Compares,
        _ if is_in(REGEXP) => Treatment::Regexp,
        "concat" | "concat_ws" | "levenshtein" => Treatment::Joins,
        "format_string" | "sentences" => Treatment::KeepsFirst,
        "count" | "approx_count_distinct" | "hll_sketch_agg" | "theta_sketch_agg" => {
            Treatment::ComparesRows(0)
        }
        "min_by" | "max_by" => Treatment::ComparesRows(1),
        "min" | "max" | "least" | "greatest" => Treatment::Chooses,
        "nullif" => Treatment::NullIf,
        "like" | "ilike" => Treatment::Like,
        "array_distinct" | "array_union" | "array_intersect" | "array_except" => {
            Treatment::SetOperation
        }
        "contains" => Treatment::Searches(search::CONTAINS),
        "startswith" => Treatment::Searches(search::STARTS_WITH),
        "endswith" => Treatment::Searches(search::ENDS_WITH),
        "locate" | "instr" => Treatment::Searches(search::LOCATE),
        "replace" => Treatment::Searches(search::REPLACE),
        "split_part" => Treatment::Searches(search::SPLIT_PART),
        "substring_index" => Treatment::Searches(search::SUBSTRING_INDEX),
        "trim" | "btrim" | "ltrim" | "rtrim" => Treatment::Searches(search::TRIM),
        "translate" => Treatment::Searches(search::TRANSLATE),
        "initcap" => Treatment::Searches(search::INITCAP),
        "sort_array" | "array_sort" | "array_min" | "array_max" => Treatment::Orders,
        "element_at" | "try_element_at" | "map_contains_key" => Treatment::LooksUp,
        "str_to_map" => Treatment::Searches(maps::STR_TO_MAP),
        "array_remove" => Treatment::Removes,
        "mode" => Treatment::Mode,
        _ if only_reads(function) || takes_no_string(function) => Treatment::Reads,
        _ => return None,
    })
}
