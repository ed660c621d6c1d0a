//! Packs the start of each row's sort keys into one number, which compares across batches.

use arrow::array::Array;
use arrow::compute::SortColumn;
use arrow::datatypes::DataType;

use crate::operators::sort::codes::{bytes_of, code_of, codes_of, leading_bytes, natives};

/// The top bit stays clear, so that `u128::MAX` is beyond every prefix.
const BITS: u32 = u128::BITS - 1;

/// A decimal of up to this many digits fits in 64 bits.
const MAX_NARROW_DIGITS: u8 = 18;

/// A row with a smaller prefix sorts earlier.
pub(super) struct Prefixes {
    pub(super) values: Vec<u128>,
    /// Whether rows with equal prefixes are peers.
    pub(super) is_exact: bool,
    bits: u32,
}

impl Prefixes {
    pub(super) fn of(keys: &[SortColumn], rows: usize) -> Self {
        let mut prefixes = Self { values: vec![0; rows], is_exact: true, bits: 0 };
        for key in keys {
            if prefixes.is_exact {
                prefixes.add_key(key);
            }
        }
        prefixes
    }

    fn add_key(&mut self, SortColumn { values, options }: &SortColumn) {
        let options = options.unwrap_or_default();
        let (columns, is_exact) = leading_codes(values);
        let nulls = values.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        match &nulls {
            Some(nulls) => {
                self.add(nulls.iter().map(|own| u64::from(own == options.nulls_first)), 1)
            }
            None => self.add(std::iter::repeat(u64::from(options.nulls_first)), 1),
        }
        for (mut codes, bits) in columns {
            if let Some(nulls) = &nulls {
                (!nulls.inner()).set_indices().for_each(|row| codes[row] = 0);
            }
            let flip = if options.descending { u64::MAX >> (u64::BITS - bits) } else { 0 };
            self.add(codes.into_iter().map(|code| code ^ flip), bits);
        }
        self.is_exact &= is_exact;
    }

    fn add(&mut self, codes: impl Iterator<Item = u64>, bits: u32) {
        let kept = bits.min(BITS - self.bits);
        self.is_exact &= kept == bits;
        self.bits += kept;
        if kept > 0 {
            let shift = BITS - self.bits;
            for (prefix, code) in self.values.iter_mut().zip(codes) {
                *prefix |= u128::from(code >> (bits - kept)) << shift;
            }
        }
    }
}

/// Returns codes for the start of the values, each with its width, and whether that is all of them.
fn leading_codes(values: &dyn Array) -> (Vec<(Vec<u64>, u32)>, bool) {
    if let Some(codes) = codes_of(values) {
        (vec![codes], true)
    } else if let DataType::Decimal128(digits, _) = values.data_type() {
        let code = |value: &i128| code_of((*value).clamp(i64::MIN.into(), i64::MAX.into()) as i64);
        let codes = natives::<i128>(values).iter().map(code).collect();
        (vec![(codes, u64::BITS)], *digits <= MAX_NARROW_DIGITS)
    } else if let Some(bytes) = bytes_of(values) {
        let halves = |start: u128| ((start >> u64::BITS) as u64, start as u64);
        let (high, low) = bytes.into_iter().map(leading_bytes).map(halves).unzip();
        (vec![(high, u64::BITS), (low, u64::BITS)], false)
    } else {
        (Vec::new(), false)
    }
}
