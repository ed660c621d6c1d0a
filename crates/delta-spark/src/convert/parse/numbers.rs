//! Parses booleans, floats and decimals.

use std::str::FromStr;

use super::{is_digits, signed, trim};

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let text = trim(text);
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_among(["t", "true", "y", "yes", "1"]);
    (is_true || is_among(["f", "false", "n", "no", "0"])).then_some(is_true)
}

/// Parses a FLOAT or DOUBLE as Java does, which allows a suffix as in `1.5d`, and hexadecimal.
pub(crate) fn float<T: FromStr>(text: &str) -> Option<T> {
    let text = text.trim_matches(|next| next <= ' ');
    let (is_negative, size) = signed(text);
    if size.eq_ignore_ascii_case("nan") {
        return (size == text || size == "NaN").then(|| size.parse().ok())?;
    }
    if !size.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        return text.parse().ok();
    }
    let Some(digits) = size.strip_prefix("0x").or_else(|| size.strip_prefix("0X")) else {
        return without_suffix(text).parse().ok();
    };
    let size = hexadecimal(without_suffix(digits))?;
    format!("{:e}", if is_negative { -size } else { size }).parse().ok()
}

fn without_suffix(number: &str) -> &str {
    number.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(number)
}

/// Parses what follows `0x` in a float such as `0x1.8p3`.
fn hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = Some([whole, fraction].concat()).filter(|digits| !digits.starts_with('+'))?;
    let digits = u128::from_str_radix(&digits, 16).ok()?;
    let exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let exponent = exponent.clamp(-2000, 2000) as i32;
    // The power alone can be out of range where the product is not.
    Some(digits as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2))
}

/// Parses a decimal, rounds it half up to `scale`, and returns its unscaled value.
pub(crate) fn decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    short_decimal(text, precision, scale)
        .or_else(|| Digits::parse(text)?.unscaled(precision, scale))
}

/// Parses the usual decimal, which has no spaces or exponent, fits in 64 bits and needs no rounding.
fn short_decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    let (is_negative, digits) = signed(text);
    let mut size = 0_u64;
    let mut point = None;
    for (at, byte) in digits.bytes().enumerate() {
        match byte {
            b'0'..=b'9' if at < 19 => size = size * 10 + u64::from(byte - b'0'),
            b'.' if at > 0 && point.is_none() => point = Some(at),
            _ => return None,
        }
    }
    let last = digits.len().checked_sub(1)?;
    let missing = usize::from(scale).checked_sub(last - point.unwrap_or(last))?;
    let size = size.checked_mul(10_u64.checked_pow(missing as u32)?)?;
    let fits = size.checked_ilog10().unwrap_or(0) < precision.into();
    fits.then(|| if is_negative { -i128::from(size) } else { size.into() })
}

/// A number in decimal notation, with any number of digits.
pub(crate) struct Digits<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl<'a> Digits<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let (is_negative, size) = signed(text.trim_matches(|next| next <= ' '));
        let (mantissa, exponent) = size.split_once(['e', 'E']).unwrap_or((size, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let exponent = exponent.parse().ok()?;
        let is_valid = is_digits(whole) && is_digits(fraction) && whole.len() + fraction.len() > 0;
        is_valid.then_some(Self { is_negative, whole, fraction, exponent })
    }

    fn significant(&self) -> impl Iterator<Item = u8> {
        let digits = self.whole.bytes().chain(self.fraction.bytes());
        digits.map(|digit| digit - b'0').skip_while(|digit| *digit == 0)
    }

    fn scale(&self) -> i64 {
        self.fraction.len() as i64 - i64::from(self.exponent)
    }

    /// Returns the precision and scale that the number has as a literal.
    pub(crate) fn precision_and_scale(&self) -> (i64, i64) {
        let digits = self.significant().count().max(1) as i64;
        let scale = self.scale();
        if scale < 0 { (digits - scale, 0) } else { (digits.max(scale), scale) }
    }

    /// Rounds half up to `scale`. Returns `None` if that leaves more than `precision` digits.
    pub(crate) fn unscaled(&self, precision: u8, scale: u8) -> Option<i128> {
        let count = self.significant().count() as i64;
        let kept = count + i64::from(scale) - self.scale();
        if count == 0 || kept < 0 {
            return Some(0);
        }
        if kept > i64::from(precision) {
            return None;
        }
        let mut digits = self.significant().chain(std::iter::repeat(0));
        let size = digits.by_ref().take(kept as usize);
        let size = size.fold(0, |size, digit| size * 10 + i128::from(digit));
        let size = size + i128::from(digits.next() >= Some(5));
        (size < 10_i128.pow(precision.into())).then_some(if self.is_negative {
            -size
        } else {
            size
        })
    }
}
