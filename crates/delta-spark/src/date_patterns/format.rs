//! Writes dates, times and timestamps with a date pattern.

use std::fmt::{self, Write};

use delta_error::{Error, ErrorClass, Result};

use super::{DatePattern, Token, name_of, zone_names};
use crate::calendar::{civil_from_days, day_of_year, weekday};
use crate::digits::write_padded;
use crate::zones::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, NamedZone, Zone};

/// The parts that a value has.
struct Value<'a> {
    /// The days since 1970, and the year, month and day.
    date: Option<(i32, (i32, u32, u32))>,
    /// The microseconds since midnight.
    time: Option<i64>,
    /// The zone, and the instant at which its offset is taken.
    zone: Option<(&'a NamedZone<'a>, i64)>,
}

impl DatePattern {
    /// Appends a TIMESTAMP to `out`, or a TIMESTAMP_NTZ if there is no zone.
    pub(crate) fn format(
        &self,
        micros: i64,
        zone: Option<&NamedZone>,
        out: &mut String,
    ) -> Result<()> {
        let (days, time) = zone.map_or(Zone::UTC, |named| named.zone).day_and_time(micros);
        let date = Some((days, civil_from_days(days)));
        self.write(&Value { date, time: Some(time), zone: zone.map(|zone| (zone, micros)) }, out)
    }

    /// Appends a DATE to `out`.
    pub(crate) fn format_date(&self, days: i32, out: &mut String) -> Result<()> {
        let date = Some((days, civil_from_days(days)));
        self.write(&Value { date, time: None, zone: None }, out)
    }

    /// Appends a time, in microseconds since midnight, to `out`.
    pub(crate) fn format_time(&self, micros: i64, out: &mut String) -> Result<()> {
        self.write(&Value { date: None, time: Some(micros), zone: None }, out)
    }

    fn write(&self, value: &Value, out: &mut String) -> Result<()> {
        self.write_tokens(&self.tokens, value, out).map_err(|letter| match value.zone {
            Some((zone, _)) => Error::unsupported(format!("writing the name of {}", zone.name))
                .with_advice("Use XXX for the offset or VV for the zone, in place of z"),
            None => Error::new(
                ErrorClass::InvalidDatetimePattern,
                format!("the value has no `{letter}` for the date pattern '{}'", self.source),
            ),
        })
    }

    /// Fails with the letter of a field that cannot be written.
    fn write_tokens(&self, tokens: &[Token], value: &Value, out: &mut String) -> Result<(), char> {
        for token in tokens {
            match *token {
                Token::Character(character) => out.push(character),
                Token::Field(letter, count) => {
                    self.write_field(letter, count, value, out).ok_or(letter)?;
                }
                Token::Optional(ref inner) => {
                    let start = out.len();
                    if let Err(letter) = self.write_tokens(inner, value, out) {
                        // A TIMESTAMP has all fields, so its zone's name is merely unknown.
                        if value.zone.is_some() {
                            return Err(letter);
                        }
                        out.truncate(start);
                    }
                }
            }
        }
        Ok(())
    }

    fn write_field(
        &self,
        letter: char,
        count: usize,
        value: &Value,
        out: &mut String,
    ) -> Option<()> {
        match letter {
            'y' => {
                let (_, (year, ..)) = value.date?;
                write_year(if self.has_era && year < 1 { 1 - year } else { year }, count, out);
            }
            'a' => out.push_str(name_of('a', 1, (value.time? / MICROS_PER_HOUR / 12) as usize)?),
            'H' | 'h' | 'K' | 'k' | 'm' | 's' | 'S' => {
                write_number(time_field(letter, count, value.time?), count, out);
            }
            'V' => out.push_str(value.zone?.0.name),
            'z' => {
                let (zone, instant) = value.zone?;
                out.push_str(zone_names::name_at(zone, instant, count == 4)?);
            }
            'O' | 'X' | 'x' | 'Z' => {
                let (named, instant) = value.zone?;
                let offset = named.zone.offset(instant) / MICROS_PER_SECOND;
                write_offset(offset, letter, count, out).ok()?;
            }
            _ => {
                let (days, (year, month, day)) = value.date?;
                let number = match letter {
                    'G' => u32::from(year > 0) + 1,
                    'E' => weekday(days) + 1,
                    'Q' | 'q' => month.div_ceil(3),
                    'M' | 'L' => month,
                    'D' => day_of_year(days),
                    'F' => (day - 1) % 7 + 1,
                    _ => day,
                };
                if matches!(letter, 'G' | 'E') || (count > 2 && letter != 'D') {
                    out.push_str(name_of(letter, count, number as usize - 1)?);
                } else {
                    write_number(number, count, out);
                }
            }
        }
        Some(())
    }
}

fn time_field(letter: char, count: usize, time: i64) -> u32 {
    let hour = time / MICROS_PER_HOUR;
    (match letter {
        'H' => hour,
        'h' => (hour + 11) % 12 + 1,
        'K' => hour % 12,
        'k' => (hour + 23) % 24 + 1,
        'm' => time / MICROS_PER_MINUTE % 60,
        's' => time / MICROS_PER_SECOND % 60,
        _ => time % MICROS_PER_SECOND * 1_000 / 10_i64.pow(9 - count as u32),
    }) as u32
}

fn write_year(year: i32, count: usize, out: &mut String) {
    let digits = year.unsigned_abs();
    if count == 2 {
        return write_number(digits % 100, count, out);
    }
    if year < 0 {
        out.push('-');
    } else if count >= 4 && digits >= 10_u32.pow(count as u32) {
        out.push('+');
    }
    write_number(digits, count, out);
}

#[inline]
fn write_number(number: u32, width: usize, out: &mut String) {
    // Writing to a string cannot fail.
    let _ = write_padded(out, number.into(), width);
}

fn write_offset(offset: i64, letter: char, count: usize, out: &mut String) -> fmt::Result {
    let sign = if offset < 0 { '-' } else { '+' };
    let size = offset.abs();
    let hours = size / 3_600;
    let minutes = size / 60 % 60;
    let seconds = size % 60;
    match (letter, count) {
        ('X', _) | ('Z', 5) if offset == 0 => out.write_char('Z'),
        ('O', _) | ('Z', 4) if offset == 0 => out.write_str("GMT"),
        ('O', 1) if seconds != 0 => write!(out, "GMT{sign}{hours}:{minutes:02}:{seconds:02}"),
        ('O', _) | ('Z', 4) if seconds != 0 => {
            write!(out, "GMT{sign}{hours:02}:{minutes:02}:{seconds:02}")
        }
        ('O', 1) if minutes == 0 => write!(out, "GMT{sign}{hours}"),
        ('O', 1) => write!(out, "GMT{sign}{hours}:{minutes:02}"),
        ('O', _) | ('Z', 4) => write!(out, "GMT{sign}{hours:02}:{minutes:02}"),
        ('X' | 'x', 1) if minutes == 0 => write!(out, "{sign}{hours:02}"),
        (_, 5) if seconds != 0 => write!(out, "{sign}{hours:02}:{minutes:02}:{seconds:02}"),
        (_, 4) if seconds != 0 => write!(out, "{sign}{hours:02}{minutes:02}{seconds:02}"),
        ('X' | 'x', 3) | (_, 5) => write!(out, "{sign}{hours:02}:{minutes:02}"),
        _ => write!(out, "{sign}{hours:02}{minutes:02}"),
    }
}
