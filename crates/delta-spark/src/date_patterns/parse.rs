//! Parses a timestamp with a date pattern, as strictly as Spark does: `yyyy` does not match `24`.

use std::ops::RangeInclusive;

use arrow::array::timezone::Tz;
use chrono::format::Parsed;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Weekday};
use delta_error::{Error, ErrorClass, Result};

use super::{DatePattern, Token, abbreviate, names};
use crate::zones::{instant_of, parse_zone};

impl DatePattern {
    /// Parses `text`, and returns the timestamp as an ISO 8601 string. If the text has a zone, the
    /// result is in UTC and ends in `Z`.
    ///
    /// Missing fields default to 1970-01-01 00:00:00, and a two-digit year is from 2000 to 2099.
    pub(crate) fn parse(&self, text: &str) -> Result<String> {
        let mut reader = Reader { rest: text, fields: Parsed::new(), zone: None };
        let time = reader.read(&self.tokens).and_then(|()| reader.finish());
        time.ok_or_else(|| {
            let start: String = text.chars().take(100).collect();
            Error::new(
                ErrorClass::CannotParseTimestamp,
                format!("'{start}' does not fit the date pattern '{}'", self.source),
            )
        })
    }
}

#[derive(Clone)]
struct Reader<'a> {
    rest: &'a str,
    fields: Parsed,
    zone: Option<Tz>,
}

/// Returns how many digits a numeric field accepts, or `None` for any other token.
fn digit_counts(token: &Token) -> Option<RangeInclusive<usize>> {
    let Token::Field(letter, count) = *token else { return None };
    Some(match (letter, count) {
        ('M' | 'L', 3..) => return None,
        ('S', _) => 1..=count,
        ('y', 1 | 3) => count..=6,
        ('D', _) => count..=3,
        ('y', _) => count..=count,
        ('M' | 'L' | 'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's', _) => count..=2,
        _ => return None,
    })
}

impl<'a> Reader<'a> {
    fn read(&mut self, tokens: &[Token]) -> Option<()> {
        for (index, token) in tokens.iter().enumerate() {
            match *token {
                Token::Character(expected) => {
                    let first = self.rest.chars().next()?;
                    self.take(first.eq_ignore_ascii_case(&expected).then(|| first.len_utf8())?);
                }
                Token::Optional(ref inner) => {
                    let mut attempt = self.clone();
                    if attempt.read(inner).is_some() {
                        *self = attempt;
                    }
                }
                Token::Field(letter, count) => match digit_counts(token) {
                    Some(counts) => {
                        // Reserve digits for directly following numeric fields, such as `ddyyyy` in
                        // `Mddyyyy`.
                        let following = tokens[index + 1..].iter().map_while(digit_counts);
                        let digits =
                            self.digits(counts, following.map(|range| *range.start()).sum())?;
                        self.set_number(letter, count, digits)?;
                    }
                    None => self.read_text(letter, count)?,
                },
            }
        }
        Some(())
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn digits(&mut self, counts: RangeInclusive<usize>, reserved: usize) -> Option<&'a str> {
        let available = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let count = available.checked_sub(reserved)?.min(*counts.end());
        counts.contains(&count).then(|| self.take(count))
    }

    fn set_number(&mut self, letter: char, count: usize, digits: &str) -> Option<()> {
        let number = digits.parse::<i64>().ok()?;
        let fields = &mut self.fields;
        let outcome = match (letter, number) {
            ('y', _) => fields.set_year(if count == 2 { 2000 + number } else { number }),
            ('M' | 'L', _) => fields.set_month(number),
            ('D', _) => fields.set_ordinal(number),
            ('d', _) => fields.set_day(number),
            ('H', _) => fields.set_hour(number),
            ('k', 1..=24) => fields.set_hour(number % 24),
            ('h', _) => fields.set_hour12(number),
            ('K', 0..=11) => fields.set_hour12((number + 11) % 12 + 1),
            ('m', _) => fields.set_minute(number),
            ('s', 0..60) => fields.set_second(number),
            ('S', _) => fields.set_nanosecond(number * 10_i64.pow(9 - digits.len() as u32)),
            _ => return None,
        };
        outcome.ok()
    }

    fn read_text(&mut self, letter: char, count: usize) -> Option<()> {
        if matches!(letter, 'O' | 'V' | 'X' | 'x' | 'Z' | 'z') {
            return self.read_zone(letter);
        }
        let choices: &[&str] = match letter {
            'a' | 'E' | 'L' | 'M' => names(letter),
            'G' => &["AD"],
            _ => return None,
        };
        let index = choices.iter().map(|name| abbreviate(name, count)).position(|name| {
            self.rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
        })?;
        self.take(abbreviate(choices[index], count).len());
        match letter {
            'a' => self.fields.set_ampm(index == 1).ok(),
            'E' => self.fields.set_weekday(Weekday::try_from(index as u8).ok()?).ok(),
            'G' => Some(()),
            _ => self.fields.set_month(index as i64 + 1).ok(),
        }
    }

    /// Consumes the longest prefix of the remaining text that is a valid time zone.
    fn read_zone(&mut self, letter: char) -> Option<()> {
        const MAX_LENGTH: usize = 32;
        let is_offset = matches!(letter, 'X' | 'x' | 'Z');
        let is_part = |byte: &u8| match byte {
            b'0'..=b'9' | b'+' | b'-' | b':' | b'Z' => true,
            other => !is_offset && (other.is_ascii_alphabetic() || b"/_".contains(other)),
        };
        let longest = self.rest.bytes().take(MAX_LENGTH).take_while(is_part).count();
        let (length, zone) = (1..=longest)
            .rev()
            .find_map(|length| Some((length, parse_zone(&self.rest[..length])?)))?;
        self.take(length);
        self.zone = Some(zone);
        Some(())
    }

    fn finish(&self) -> Option<String> {
        let time = self.wall_clock().filter(|_| self.rest.is_empty())?;
        let Some(zone) = &self.zone else { return Some(time.to_string()) };
        let instant = instant_of(time.and_utc().timestamp_micros(), zone)?;
        Some(format!("{}Z", DateTime::from_timestamp_micros(instant)?.naive_utc()))
    }

    fn wall_clock(&self) -> Option<NaiveDateTime> {
        let fields = &self.fields;
        let year = fields.year().unwrap_or(1970);
        let month = fields.month();
        let day = fields.day();
        let date = match fields.ordinal() {
            Some(ordinal) => NaiveDate::from_yo_opt(year, ordinal)?,
            None => NaiveDate::from_ymd_opt(year, month.unwrap_or(1), day.unwrap_or(1))?,
        };
        let fields_agree = month.is_none_or(|month| month == date.month())
            && day.is_none_or(|day| day == date.day())
            && fields.weekday().is_none_or(|weekday| weekday == date.weekday());
        let time = date.and_hms_nano_opt(
            12 * fields.hour_div_12().unwrap_or(0) + fields.hour_mod_12().unwrap_or(0),
            fields.minute().unwrap_or(0),
            fields.second().unwrap_or(0),
            fields.nanosecond().unwrap_or(0),
        );
        time.filter(|_| fields_agree)
    }
}
