//! Formats a timestamp with a date pattern.

use std::fmt::{self, Write};

use chrono::{Datelike, NaiveDateTime, Timelike};
use delta_error::{Error, Result};

use super::{DatePattern, Token, abbreviate, names};

/// A time zone's name and UTC offset in seconds, or `None` for a timestamp without a zone.
type Zone<'a> = Option<(&'a str, i64)>;

impl DatePattern {
    pub(crate) fn format(
        &self,
        time: NaiveDateTime,
        zone: Zone,
        out: &mut impl Write,
    ) -> Result<()> {
        write_tokens(&self.tokens, time, zone, out).map_err(|_| {
            Error::unsupported(format!("writing the zone of the date pattern '{}'", self.source))
                .with_advice("Use XXX for the offset of a TIMESTAMP, or VV for its zone")
        })
    }
}

/// Writes `time` as the tokens describe. Fails on the unsupported field `z`, and on any other zone
/// or offset field if `zone` is `None`.
fn write_tokens(
    tokens: &[Token],
    time: NaiveDateTime,
    zone: Zone,
    out: &mut impl Write,
) -> fmt::Result {
    let has_era = tokens.iter().any(|token| matches!(token, Token::Field('G', _)));
    tokens.iter().try_for_each(|token| match *token {
        Token::Character(character) => out.write_char(character),
        Token::Optional(ref inner) => write_tokens(inner, time, zone, out),
        Token::Field('y', count) if has_era => {
            write_year(time.year_ce().1.cast_signed(), count, out)
        }
        Token::Field('y', count) => write_year(time.year(), count, out),
        Token::Field('z', _) => Err(fmt::Error),
        Token::Field('V', _) => out.write_str(zone.ok_or(fmt::Error)?.0),
        Token::Field(letter @ ('O' | 'X' | 'x' | 'Z'), count) => {
            write_offset(zone.ok_or(fmt::Error)?.1, letter, count, out)
        }
        Token::Field(letter, count) => write_field(time, letter, count, out),
    })
}

fn write_year(year: i32, count: usize, out: &mut impl Write) -> fmt::Result {
    let digits = year.unsigned_abs();
    if count == 2 {
        return write_number(digits % 100, count, out);
    }
    if year < 0 {
        out.write_char('-')?;
    } else if count >= 4 && digits >= 10_u32.pow(count as u32) {
        out.write_char('+')?;
    }
    write_number(digits, count, out)
}

fn write_number(number: u32, width: usize, out: &mut impl Write) -> fmt::Result {
    write!(out, "{number:0width$}")
}

fn write_field(
    time: NaiveDateTime,
    letter: char,
    count: usize,
    out: &mut impl Write,
) -> fmt::Result {
    let name = |index: u32| abbreviate(names(letter)[index as usize], count);
    let quarter = time.month0() / 3;
    let number = match (letter, count) {
        ('a', _) => return out.write_str(name(time.hour() / 12)),
        ('E', _) => return out.write_str(name(time.weekday().num_days_from_monday())),
        ('M' | 'L', 3..) => return out.write_str(name(time.month0())),
        ('G', 4) => {
            return out.write_str(if time.year() > 0 { "Anno Domini" } else { "Before Christ" });
        }
        ('G', _) => return out.write_str(if time.year() > 0 { "AD" } else { "BC" }),
        ('Q' | 'q', 4) => {
            return write!(out, "{} quarter", ["1st", "2nd", "3rd", "4th"][quarter as usize]);
        }
        ('Q' | 'q', 3) => return write!(out, "Q{}", quarter + 1),
        ('Q' | 'q', _) => quarter + 1,
        ('M' | 'L', _) => time.month(),
        ('D', _) => time.ordinal(),
        ('d', _) => time.day(),
        ('F', _) => time.day0() % 7 + 1,
        ('H', _) => time.hour(),
        ('h', _) => time.hour12().1,
        ('K', _) => time.hour() % 12,
        ('k', _) => (time.hour() + 23) % 24 + 1,
        ('m', _) => time.minute(),
        ('s', _) => time.second(),
        _ => time.nanosecond() / 10_u32.pow(9 - count as u32),
    };
    write_number(number, count, out)
}

fn write_offset(offset: i64, letter: char, count: usize, out: &mut impl Write) -> fmt::Result {
    let sign = if offset < 0 { '-' } else { '+' };
    let size = offset.abs();
    let hours = size / 3_600;
    let minutes = size / 60 % 60;
    let seconds = size % 60;
    match (letter, count) {
        ('X', _) | ('Z', 5) if offset == 0 => out.write_char('Z'),
        ('O', _) | ('Z', 4) if offset == 0 => out.write_str("GMT"),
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
