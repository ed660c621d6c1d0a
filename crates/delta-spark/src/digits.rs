//! Writes and divides integers, several times as fast as `write!` and `/` do.

use std::fmt::{Result, Write};

const PAIRS: &str = "00010203040506070809101112131415161718192021222324252627282930313233\
    34353637383940414243444546474849505152535455565758596061626364656667686970717273747576777879\
    8081828384858687888990919293949596979899";

#[inline]
fn pair(number: u64) -> &'static str {
    &PAIRS[2 * number as usize..][..2]
}

/// Writes `number` with zeros before it up to `width` digits, which is at most 20.
#[inline]
pub(crate) fn write_padded(out: &mut impl Write, number: u64, width: usize) -> Result {
    match (width, number) {
        (2, ..100) => out.write_str(pair(number)),
        (4, ..10_000) => {
            out.write_str(pair(number / 100))?;
            out.write_str(pair(number % 100))
        }
        _ => write_any(out, number, width),
    }
}

fn write_any(out: &mut impl Write, mut number: u64, width: usize) -> Result {
    let length = width.max(number.checked_ilog10().unwrap_or(0) as usize + 1);
    let mut pairs = [0_u8; 10];
    let pairs = &mut pairs[..length / 2];
    for last in pairs.iter_mut().rev() {
        *last = (number % 100) as u8;
        number /= 100;
    }
    if length % 2 == 1 {
        out.write_str(&pair(number)[1..])?;
    }
    pairs.iter().try_for_each(|own| out.write_str(pair((*own).into())))
}

/// Divides by a positive number. Most operands fit in 64 bits, which one instruction divides.
#[inline]
pub(crate) fn quotient(dividend: i128, divisor: i128) -> i128 {
    match (i64::try_from(dividend), i64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) => (dividend / divisor).into(),
        _ => dividend / divisor,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_what_the_standard_library_does() {
        let powers = (0..20).map(|exponent| 10_u64.pow(exponent));
        for number in (0..200).chain(powers.flat_map(|own| [own - 1, own])).chain([u64::MAX]) {
            for width in 0..=20 {
                let mut text = String::new();
                write_padded(&mut text, number, width).unwrap();
                assert_eq!(text, format!("{number:0width$}"));
            }
        }
    }
}
