//! The patterns of Java's `DecimalFormat`, such as `#,##0.00`, for the United States.

use std::iter::Peekable;
use std::str::Chars;

use delta_error::{Error, ErrorClass, Result};

use crate::float_digits;

/// Java writes no more digits after the point of a double.
const MAX_FLOAT_PLACES: usize = 340;

#[derive(Clone, Copy)]
pub(super) enum Number {
    /// A decimal's unscaled value and scale.
    Exact(i128, u8),
    Float(f64),
}

/// A parsed pattern.
#[derive(Default)]
pub(super) struct Pattern {
    /// The text before and after a number that is not negative.
    positive: [String; 2],
    negative: [String; 2],
    /// The power of ten that a number is multiplied by, for percent or per mille.
    shift: u8,
    min_whole: usize,
    /// The number of digits before the point in the pattern, which matters with an exponent.
    max_whole: usize,
    min_places: usize,
    max_places: usize,
    /// The number of digits between commas, or 0 for no commas.
    group: usize,
    always_has_point: bool,
    /// The least number of digits in the exponent, or 0 for no exponent.
    exponent: usize,
}

type Input<'a> = Peekable<Chars<'a>>;

impl Pattern {
    /// Returns the pattern with commas between thousands and this many digits after the point.
    pub(super) fn with_places(places: usize) -> Self {
        let negative = ["-".to_owned(), String::new()];
        Self {
            negative,
            min_whole: 1,
            min_places: places,
            max_places: places,
            group: 3,
            ..Self::default()
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::with_places(0));
        }
        Self::both_signs(&mut text.chars().peekable()).ok_or_else(|| {
            let message = format!("`{text}` is not a number pattern, such as `#,##0.00`");
            Error::new(ErrorClass::InvalidFormat, message)
        })
    }

    fn both_signs(input: &mut Input) -> Option<Self> {
        let mut pattern = Self::one_sign(input)?;
        let has_negative = input.next_if_eq(&';').is_some() && input.peek().is_some();
        let negative = if has_negative { Some(Self::one_sign(input)?.positive) } else { None };
        let [prefix, suffix] = &pattern.positive;
        pattern.negative = negative
            .filter(|negative| *negative != pattern.positive)
            .unwrap_or_else(|| [format!("-{prefix}"), suffix.clone()]);
        input.peek().is_none().then_some(pattern)
    }

    fn one_sign(input: &mut Input) -> Option<Self> {
        let mut pattern = Self::default();
        let prefix = pattern.affix(input)?;
        let digits: String =
            std::iter::from_fn(|| input.next_if(|next| "#0,.".contains(*next))).collect();
        pattern.set_digits(&digits)?;
        if input.next_if_eq(&'E').is_some() {
            pattern.exponent = std::iter::from_fn(|| input.next_if_eq(&'0')).count();
            if pattern.exponent == 0 {
                return None;
            }
        }
        pattern.positive = [prefix, pattern.affix(input)?];
        Some(pattern)
    }

    /// Reads the text before or after the digits.
    fn affix(&mut self, input: &mut Input) -> Option<String> {
        let mut text = String::new();
        let mut is_quoted = false;
        while let Some(next) = input.next_if(|next| is_quoted || !"#0,.;".contains(*next)) {
            match next {
                '\'' if input.next_if_eq(&'\'').is_some() => text.push('\''),
                '\'' => is_quoted = !is_quoted,
                _ if is_quoted => text.push(next),
                '¤' => text += if input.next_if_eq(&'¤').is_some() { "USD" } else { "$" },
                '%' | '‰' if self.shift > 0 => return None,
                '%' | '‰' => {
                    self.shift = if next == '%' { 2 } else { 3 };
                    text.push(next);
                }
                _ => text.push(next),
            }
        }
        (!is_quoted).then_some(text)
    }

    fn set_digits(&mut self, digits: &str) -> Option<()> {
        let has_point = digits.contains('.');
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        self.group = whole.rsplit_once(',').map_or(0, |(_, last)| last.len());
        let has_last_comma = whole.ends_with(',');
        let whole = whole.replace(',', "");
        let required = [whole.trim_start_matches('#'), fraction.trim_end_matches('#')];
        if has_last_comma || required.concat().contains(|digit| digit != '0') {
            return None;
        }
        [self.min_whole, self.min_places] = required.map(str::len);
        [self.max_whole, self.max_places] = [whole.len(), fraction.len()];
        self.always_has_point = has_point && (whole.is_empty() || fraction.is_empty());
        // Without any `0`, the digit next to the point is taken for one.
        if has_point && !digits.contains('0') {
            if whole.is_empty() {
                self.min_places = fraction.len().min(1);
            } else {
                self.min_whole = 1;
            }
        }
        Some(())
    }

    pub(super) fn write(&self, number: Number) -> String {
        let (is_negative, body) = match number {
            Number::Float(value) if value.is_nan() => return "NaN".to_owned(),
            Number::Float(value) => {
                let size = value.abs() * f64::from(10_u32.pow(self.shift.into()));
                let body = if size.is_infinite() {
                    "∞".to_owned()
                } else {
                    self.body(Digits::of_float(size))
                };
                (value.is_sign_negative(), body)
            }
            Number::Exact(digits, scale) => {
                let text = digits.unsigned_abs().to_string();
                let point = text.len() as i64 - i64::from(scale) + i64::from(self.shift);
                (digits < 0, self.body(Digits::new(text.into_bytes(), point, None)))
            }
        };
        let [prefix, suffix] = if is_negative { &self.negative } else { &self.positive };
        [prefix.as_str(), &body, suffix].concat()
    }

    fn body(&self, mut digits: Digits) -> String {
        if self.exponent > 0 {
            return self.scientific(digits);
        }
        let limit = if digits.float.is_some() { MAX_FLOAT_PLACES } else { usize::MAX };
        digits.round(digits.point + self.max_places.min(limit) as i64);
        let whole = digits.point.max(self.min_whole as i64);
        let places = (digits.count() - digits.point).max(self.min_places.min(limit) as i64);
        let mut out = String::new();
        // `left` counts the digits up to the point, this one included.
        for left in (1..=whole.max((places == 0).into())).rev() {
            out.push(digits.at(digits.point - left));
            if left > 1 && (left - 1).checked_rem(self.group as i64) == Some(0) {
                out.push(',');
            }
        }
        out.extend((places > 0 || self.always_has_point).then_some('.'));
        out.extend((0..places).map(|place| digits.at(digits.point + place)));
        out
    }

    fn scientific(&self, mut digits: Digits) -> String {
        digits.round((self.max_whole + self.max_places).max(1) as i64);
        let step = self.max_whole as i64;
        // Optional digits before the point make the exponent a multiple of all digits there.
        let is_stepped = self.max_whole > self.min_whole.max(1);
        let whole = match digits.count() {
            _ if !is_stepped => self.min_whole as i64,
            0 => 1,
            _ => (digits.point - 1).rem_euclid(step) + 1,
        };
        let exponent = if digits.count() == 0 { 0 } else { digits.point - whole };
        let count = digits.count().max(whole).max((self.min_whole + self.min_places) as i64);
        let mut out: String = (0..whole).map(|index| digits.at(index)).collect();
        out.extend((count > whole || self.always_has_point).then_some('.'));
        out.extend((whole..count).map(|index| digits.at(index)));
        let size = exponent.unsigned_abs().to_string();
        let zeros = "0".repeat(self.exponent.saturating_sub(size.len()));
        [out.as_str(), if exponent < 0 { "E-" } else { "E" }, &zeros, &size].concat()
    }
}

/// The significant digits of a number's size, of which zero has none.
struct Digits {
    digits: Vec<u8>,
    /// The number of digits before the point, which is negative if zeros follow the point.
    point: i64,
    /// The double whose text they are.
    float: Option<f64>,
}

impl Digits {
    fn new(digits: Vec<u8>, point: i64, float: Option<f64>) -> Self {
        let mut own = Self { digits, point, float };
        own.trim();
        own
    }

    fn of_float(size: f64) -> Self {
        Self::of_text(&float_digits::scientific(size), Some(size))
    }

    fn of_text(scientific: &str, float: Option<f64>) -> Self {
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
        let digits = mantissa.bytes().filter(u8::is_ascii_digit).collect();
        Self::new(digits, exponent.parse().unwrap_or(0) + 1, float)
    }

    fn trim(&mut self) {
        while self.digits.pop_if(|last| *last == b'0').is_some() {}
        if self.digits.is_empty() {
            self.point = 0;
        }
    }

    fn count(&self) -> i64 {
        self.digits.len() as i64
    }

    fn at(&self, index: i64) -> char {
        let digit = usize::try_from(index).ok().and_then(|index| self.digits.get(index));
        digit.map_or('0', |digit| (*digit).into())
    }

    /// Keeps the first `count` digits, and rounds a half to the even neighbour.
    fn round(&mut self, count: i64) {
        if count >= self.count() {
            return;
        }
        let mut is_half = self.at(count) == '5' && count + 1 == self.count();
        if self.float.is_some_and(|size| size.fract() == 0.0 && size < i64::MAX as f64) {
            // Java takes the digits of a whole double as cut short, so it rounds their half up.
            is_half = false;
        } else if is_half && let Some(size) = self.float {
            // The binary value decides, and a double has fewer than 800 digits.
            *self = Self::of_text(&format!("{size:.800e}"), None);
            is_half = self.at(count) == '5' && count + 1 == self.count();
        }
        let is_up =
            if is_half { "13579".contains(self.at(count - 1)) } else { self.at(count) >= '5' };
        self.digits.truncate(count.try_into().unwrap_or(0));
        if is_up {
            while self.digits.pop_if(|last| *last == b'9').is_some() {}
            if let Some(last) = self.digits.last_mut() {
                *last += 1;
            } else {
                self.digits.push(b'1');
                self.point += 1;
            }
        }
        self.trim();
    }
}
