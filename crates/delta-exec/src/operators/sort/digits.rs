//! Reduces a sort key to the bits in which its rows differ.

use arrow::array::{Array, AsArray};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Decimal128Type};

use super::codes::{code_of, codes_of};

/// Arrow keeps a string of up to this many bytes in its view.
const MAX_INLINE_BYTES: u32 = 12;

/// A number for each row. Rows are in order if their digits are, compared one after the other.
pub(super) struct Digit {
    pub(super) values: Vec<u64>,
    /// How many of the low bits are yet to be sorted by. A new digit has no others.
    pub(super) bits: u32,
}

/// Returns the digit that puts the NULLs in their place, unless all or none of the rows are NULL.
pub(super) fn null_digit(nulls: &NullBuffer, options: SortOptions) -> Option<Digit> {
    let is_mixed = (1..nulls.len()).contains(&nulls.null_count());
    let is_later = |is_valid| u64::from(is_valid == options.nulls_first);
    is_mixed.then(|| Digit { values: nulls.iter().map(is_later).collect(), bits: 1 })
}

/// Returns the digits of the values, or `None` if they have no fixed width. All NULLs tie.
pub(super) fn value_digits(array: &dyn Array, options: SortOptions) -> Option<Vec<Digit>> {
    let columns = match array.data_type() {
        DataType::Null => Vec::new(),
        DataType::Decimal128(..) => wide_codes(array.as_primitive::<Decimal128Type>().values()),
        DataType::Utf8View => inline_codes(array.as_string_view().views())?,
        DataType::BinaryView => inline_codes(array.as_binary_view().views())?,
        _ => vec![codes_of(array)?.0],
    };
    let digit = |codes| narrowed(codes, array.nulls(), options.descending);
    Some(columns.into_iter().filter_map(digit).collect())
}

fn wide_codes(values: &[i128]) -> Vec<Vec<u64>> {
    if values.iter().all(|value| i64::try_from(*value).is_ok()) {
        return vec![values.iter().map(|value| code_of(*value as i64)).collect()];
    }
    let high = values.iter().map(|value| code_of((value >> 64) as i64)).collect();
    vec![high, values.iter().map(|value| *value as u64).collect()]
}

/// A view has the length in its low four bytes, and then the string, padded with zeros.
fn inline_codes(views: &[u128]) -> Option<Vec<Vec<u64>>> {
    let longest = views.iter().map(|view| *view as u32).max().unwrap_or(0);
    if longest > MAX_INLINE_BYTES {
        return None;
    }
    let first = |view: &u128| ((view >> 32) as u64).swap_bytes();
    let mut codes = vec![views.iter().map(first).collect()];
    if longest > u64::BITS / 8 {
        codes.push(views.iter().map(|view| ((view >> 96) as u32).swap_bytes().into()).collect());
    }
    codes.push(views.iter().map(|view| u64::from(*view as u32)).collect());
    Some(codes)
}

/// Subtracts the least code, and drops the low bits that all share. Returns `None` if all are equal.
fn narrowed(mut codes: Vec<u64>, nulls: Option<&NullBuffer>, descending: bool) -> Option<Digit> {
    let first = *codes.get(nulls.map_or(Some(0), |nulls| nulls.valid_indices().next())?)?;
    if let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| codes[row] = first);
    }
    let (least, most, differing) =
        codes.iter().fold((first, first, 0), |(least, most, differing), &code| {
            (least.min(code), most.max(code), differing | (code ^ first))
        });
    if differing == 0 {
        return None;
    }
    let shift = differing.trailing_zeros();
    if descending {
        codes.iter_mut().for_each(|code| *code = (most - *code) >> shift);
    } else {
        codes.iter_mut().for_each(|code| *code = (*code - least) >> shift);
    }
    Some(Digit { values: codes, bits: ((most - least) >> shift).ilog2() + 1 })
}
