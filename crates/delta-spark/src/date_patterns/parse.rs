//! Reads the fields of a date pattern from a text, as strictly as Java does: `yyyy` does not match
//! `24`.

use std::cell::Cell;

use delta_error::{Error, Result};

use super::resolve::{Fields, ParsedTime};
use super::{DatePattern, Token, name_of};

/// The most digits that a number of no fixed width has.
const MAX_DIGITS: usize = 19;

impl DatePattern {
    /// Parses `text`, or returns `None` if it does not fit. Fails if it has the name of a zone that
    /// only Java may know.
    ///
    /// Missing fields default to 1970-01-01 00:00:00, and a two-digit year is from 2000 to 2099.
    pub(crate) fn parse_or_refuse(&self, text: &str) -> Result<Option<ParsedTime>> {
        let has_unknown_zone = &Cell::new(false);
        let mut reader = Reader { rest: text, fields: Fields::default(), has_unknown_zone };
        if reader.read(&self.tokens).is_some() && reader.rest.is_empty() {
            return Ok(reader.fields.resolve(self.has_era));
        }
        if has_unknown_zone.get() {
            return Err(Error::unsupported(format!("the name of the time zone in '{text}'"))
                .with_advice("Replace it by an offset, or by a region such as Europe/Vienna"));
        }
        Ok(None)
    }

    /// Returns the message for a text that does not fit.
    pub(crate) fn mismatch(&self, text: &str) -> String {
        let start: String = text.chars().take(100).collect();
        format!("'{start}' does not fit the date pattern '{}'", self.source)
    }
}

#[derive(Clone)]
pub(super) struct Reader<'a> {
    pub rest: &'a str,
    pub fields: Fields,
    pub has_unknown_zone: &'a Cell<bool>,
}

/// Returns the least and the most digits of a number, or `None` for any other token. A fraction
/// counts as a number only if its width is fixed.
fn width(token: &Token) -> Option<(usize, usize)> {
    let Token::Field(letter, count) = *token else { return None };
    match (letter, count) {
        ('M' | 'L', 3..) | ('S', 2..) => None,
        ('D', 2..) => Some((count, 3)),
        ('S', _) | ('y' | 'M' | 'L' | 'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's', 2) => {
            Some((count, count))
        }
        ('y' | 'M' | 'L' | 'D' | 'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's', _) => {
            Some((count, MAX_DIGITS))
        }
        _ => None,
    }
}

/// Returns how many digits a number leaves for the numbers directly after it, as `yyyy` does in
/// `yyyyMMdd`. It leaves none unless all of them have a fixed width.
fn reserved_digits(following: &[Token]) -> usize {
    let widths = following.iter().map_while(width);
    widths.map(|(least, most)| (least == most).then_some(most)).sum::<Option<_>>().unwrap_or(0)
}

impl Reader<'_> {
    fn read(&mut self, tokens: &[Token]) -> Option<()> {
        for (index, token) in tokens.iter().enumerate() {
            match *token {
                Token::Character(expected) => {
                    self.rest = self.rest.strip_prefix(|first: char| {
                        first == expected || first.to_lowercase().eq(expected.to_lowercase())
                    })?;
                }
                Token::Optional(ref inner) => {
                    let mut attempt = self.clone();
                    if attempt.read(inner).is_some() {
                        *self = attempt;
                    }
                }
                Token::Field('S', count) => {
                    let digits = self.count_digits(count).max(1);
                    let nanos = self.number(digits)? * 10_i64.pow(9 - digits as u32);
                    self.fields.set('S', nanos)?;
                }
                Token::Field(letter @ ('O' | 'V' | 'X' | 'x' | 'Z' | 'z'), count) => {
                    self.read_zone(letter, count)?;
                }
                Token::Field(letter, count) => {
                    let value = match width(token) {
                        Some((2, 2)) if letter == 'y' => 2000 + self.number(2)?,
                        Some((least, most)) if least == most => self.number(most)?,
                        Some(width) => self.varying_number(width, &tokens[index + 1..])?,
                        None => self.name(letter, count)? + i64::from(matches!(letter, 'M' | 'L')),
                    };
                    self.fields.set(letter, value)?;
                }
            }
        }
        Some(())
    }

    /// Consumes `expected`, in either case, if it comes next.
    pub(super) fn eat(&mut self, expected: &str) -> bool {
        match self.rest.split_at_checked(expected.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(expected) => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    pub(super) fn count_digits(&self, most: usize) -> usize {
        self.rest.bytes().take(most).take_while(u8::is_ascii_digit).count()
    }

    /// Consumes a number of exactly `digits` digits.
    pub(super) fn number(&mut self, digits: usize) -> Option<i64> {
        let (text, rest) = self.rest.split_at_checked(digits)?;
        let number = text.bytes().try_fold(0_i64, |number, byte| {
            number.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
        })?;
        self.rest = rest;
        Some(number)
    }

    fn varying_number(&mut self, (least, most): (usize, usize), after: &[Token]) -> Option<i64> {
        // A year of four or more letters has a plus exactly if it has more digits than letters.
        let is_padded = least >= 4;
        let is_negative = most == MAX_DIGITS && self.eat("-");
        let has_plus = is_padded && !is_negative && self.eat("+");
        let reserved = reserved_digits(after);
        let digits = self.count_digits(most + reserved).saturating_sub(reserved).max(least);
        let number = self.number(digits)?;
        if is_negative {
            return (number != 0).then_some(-number);
        }
        (!is_padded || has_plus == (digits > least)).then_some(number)
    }

    /// Consumes the name of a field's value, and returns its index.
    fn name(&mut self, letter: char, count: usize) -> Option<i64> {
        let mut names = (0..).map_while(|index| name_of(letter, count, index));
        names.position(|name| self.eat(name)).map(|index| index as i64)
    }
}
