//! Parses single values from text, by the grammars of Spark's casts and literals.

mod datetimes;
mod intervals;
mod numbers;

pub(crate) use datetimes::{Fields, date, special_value, time, timestamp, timestamp_ntz};
pub(crate) use intervals::{Amounts, ansi_interval, calendar_interval};
pub(crate) use numbers::{Digits, boolean, decimal, float};

/// Removes the spaces and control characters around a value.
pub(crate) fn trim(text: &str) -> &str {
    if let [b'!'..=b'~', .., b'!'..=b'~'] = text.as_bytes() {
        return text;
    }
    text.trim_matches(|next: char| next == ' ' || next.is_ascii_control())
}

/// Splits off a leading `+` or `-`, and returns whether it was `-`.
fn signed(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The part of a text that has not been read yet.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    /// Skips `separator` if it comes next, and returns whether it did.
    fn skip(&mut self, separator: char) -> bool {
        self.0.strip_prefix(separator).inspect(|rest| self.0 = rest).is_some()
    }

    fn digits(&mut self) -> &'a str {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        digits
    }

    /// Reads a number that has `lengths` digits.
    fn number<T: std::str::FromStr>(
        &mut self,
        lengths: std::ops::RangeInclusive<usize>,
    ) -> Option<T> {
        Some(self.digits()).filter(|digits| lengths.contains(&digits.len()))?.parse().ok()
    }
}

/// Converts the digits after a second's point to microseconds, and drops any finer ones.
fn micros_of_fraction(digits: &str) -> i64 {
    let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(6);
    padded.fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0'))
}
