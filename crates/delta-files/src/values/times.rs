//! Parses dates and times in common formats: `2024-03-31`, `31.03.2024`, `3/31/2024 9:05 PM`,
//! `31 Mar 2024`.

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{Month, NaiveDate, NaiveDateTime, NaiveTime};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::to_strftime;

/// Whether the day or the month comes first in a date such as `03/04/2024`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum DateOrder {
    #[default]
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Time {
    pub date: NaiveDate,
    pub clock: Option<NaiveTime>,
    /// The UTC offset, in seconds east of UTC.
    pub offset: Option<i32>,
    pub notation: DateNotation,
}

/// The notation in which a date was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DateNotation {
    Iso,
    /// A date such as `31.03.2024`, which suggests that the file uses decimal commas.
    Dotted,
    /// A date such as `03/04/2024`, whose meaning depends on the [`DateOrder`].
    Ordered,
    Other,
}

impl Time {
    #[inline]
    pub(crate) fn parse(text: &str, order: DateOrder) -> Option<Self> {
        let mut rest = Cursor(text.as_bytes());
        let (date, notation) = match text.get(..10).and_then(iso_day) {
            Some(day) => {
                rest.0 = &rest.0[10..];
                (NaiveDate::from_epoch_days(day)?, DateNotation::Iso)
            }
            None => rest.date(order)?,
        };
        Self::with_rest(Self { date, clock: None, offset: None, notation }, rest)
    }

    /// Parses `rest`, the text after a date, as an optional time of day and offset, and adds them
    /// to `time`.
    #[inline]
    fn with_rest(mut time: Self, mut rest: Cursor) -> Option<Self> {
        if !rest.0.is_empty() {
            (rest.take("T") || rest.take(" ") || rest.take(", ")).then_some(())?;
            time.clock = Some(rest.clock()?);
            time.offset = if rest.0.is_empty() { None } else { Some(rest.offset()?) };
        }
        rest.0.is_empty().then_some(time)
    }

    pub(crate) fn wall_clock(&self) -> NaiveDateTime {
        self.date.and_time(self.clock.unwrap_or(NaiveTime::MIN))
    }

    /// Whether the time fits microsecond precision without loss.
    pub(crate) fn is_storable(&self) -> bool {
        self.clock.is_none_or(|clock| chrono::Timelike::nanosecond(&clock) % 1_000 == 0)
    }
}

/// Parses a date such as `2024-03-31` into days since 1970. Most dates have this form, and chrono
/// takes twice as long.
#[inline(always)]
pub(crate) fn iso_day(text: &str) -> Option<i32> {
    const DAYS_BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text.as_bytes() else { return None };
    let digits = u64::from_le_bytes([a, b, c, d, e, f, g, h]) ^ 0x3030_3030_3030_3030;
    if (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xf0f0_f0f0_f0f0_f0f0 != 0 {
        return None;
    }
    let pair = |at: u32| {
        ((digits >> (16 * at)) as u32 & 0xff) * 10 + ((digits >> (16 * at + 8)) as u32 & 0xff)
    };
    let year = pair(0) * 100 + pair(1);
    let month = pair(2) as usize;
    let day = pair(3);
    let is_leap = u32::from((year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0)));
    let before = |month: usize| Some(DAYS_BEFORE.get(month)? + is_leap * u32::from(month >= 2));
    let start = before(month.checked_sub(1)?)?;
    let end = before(month)?;
    let years = year * 365 + year.div_ceil(4) - year.div_ceil(100) + year.div_ceil(400);
    (day >= 1 && start + day <= end).then(|| (years + start + day).cast_signed() - 719_529)
}

struct Cursor<'a>(&'a [u8]);

#[derive(Clone, Copy)]
enum Part {
    /// A number and its count of digits.
    Number(u32, usize),
    Month(u32),
}

impl<'a> Cursor<'a> {
    fn take(&mut self, text: &str) -> bool {
        let is_next =
            self.0.get(..text.len()).is_some_and(|next| next.eq_ignore_ascii_case(text.as_bytes()));
        self.0 = &self.0[if is_next { text.len() } else { 0 }..];
        is_next
    }

    fn run(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let run;
        (run, self.0) = self.0.split_at(self.0.iter().take_while(|byte| belongs(byte)).count());
        run
    }

    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = self.run(u8::is_ascii_digit);
        (1..=9).contains(&digits.len()).then(|| {
            (
                digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')),
                digits.len(),
            )
        })
    }

    fn two_digits(&mut self) -> Option<u32> {
        self.number().filter(|(_, length)| *length == 2).map(|(number, _)| number)
    }

    fn part(&mut self) -> Option<Part> {
        match self.run(u8::is_ascii_alphabetic) {
            [] => self.number().map(|(number, length)| Part::Number(number, length)),
            name => Some(Part::Month(
                str::from_utf8(name).ok()?.parse::<Month>().ok()?.number_from_month(),
            )),
        }
    }

    fn date(&mut self, order: DateOrder) -> Option<(NaiveDate, DateNotation)> {
        use Part::{Month, Number};
        let sign = if self.take("-") { -1 } else { i32::from(self.take("+")) };
        let is_gap = |byte: &u8| b"-/., ".contains(byte);
        let first = self.part()?;
        let gap = self.run(is_gap);
        let second = self.part()?;
        let is_even = self.run(is_gap) == gap;
        let third = self.part()?;
        let (year, month, day, notation) = match (first, second, third, gap) {
            (Number(year, 4..=6), Number(month, 2), Number(day, 2), b"-")
                if sign != 0 && is_even =>
            {
                (year, month, day, DateNotation::Iso)
            }
            _ if sign != 0 => return None,
            (Number(day, ..=2), Month(month), Number(year, 4), _)
            | (Month(month), Number(day, ..=2), Number(year, 4), _) => {
                (year, month, day, DateNotation::Other)
            }
            _ if !is_even => return None,
            // With dots, require a two-digit month and day: `2024.1.5` is more likely a version
            // number than a date.
            (Number(year, 4), Number(month, ..=2), Number(day, ..=2), b"-" | b"/")
            | (Number(year, 4), Number(month, 2), Number(day, 2), b".") => {
                (year, month, day, DateNotation::Other)
            }
            (Number(day, ..=2), Number(month, ..=2), Number(year, 4), b"." | b". ") => {
                (year, month, day, DateNotation::Dotted)
            }
            (Number(first, ..=2), Number(second, ..=2), Number(year, 4), b"-" | b"/") => {
                match order {
                    DateOrder::DayFirst => (year, second, first, DateNotation::Ordered),
                    DateOrder::MonthFirst => (year, first, second, DateNotation::Ordered),
                }
            }
            _ => return None,
        };
        let year = if sign < 0 { -year.cast_signed() } else { year.cast_signed() };
        Some((NaiveDate::from_ymd_opt(year, month, day)?, notation))
    }

    fn clock(&mut self) -> Option<NaiveTime> {
        let (mut hour, _) = self.number().filter(|(_, length)| *length <= 2 && self.take(":"))?;
        let minute = self.two_digits()?;
        let second = if self.take(":") { Some(self.two_digits()?) } else { None };
        let (fraction, length) = if second.is_some() && (self.take(".") || self.take(",")) {
            self.number()?
        } else {
            (0, 9)
        };
        let _ = self.take(" ") || self.take("\u{202f}");
        if let Some(half) = ["AM", "PM"].iter().position(|half| self.take(half)) {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * half as u32;
            self.take(" ");
        }
        let nanos = fraction * 10_u32.pow(9 - length as u32);
        NaiveTime::from_hms_nano_opt(hour, minute, second.unwrap_or(0), nanos)
    }

    fn offset(&mut self) -> Option<i32> {
        if (self.take("Z") || self.take("UTC") || self.take("GMT")) && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.take("-") { -1 } else { self.take("+").then_some(1)? };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, ..=2) => (hours, if self.take(":") { self.two_digits()? } else { 0 }),
            _ => return None,
        };
        (hours <= 18 && minutes < 60).then(|| sign * (hours * 3_600 + minutes * 60).cast_signed())
    }
}

/// A `dateFormat` or `timestampFormat`.
#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    items: Vec<Item<'static>>,
    /// The order of day and month that the pattern implies, used for dates that do not match the
    /// pattern.
    pub order: Option<DateOrder>,
}

impl Pattern {
    pub(crate) fn new(pattern: &str) -> Result<Self> {
        let format = to_strftime(pattern)?;
        let items = StrftimeItems::new(&format).parse_to_owned();
        let items = items.map_err(|_| {
            Error::new(
                ErrorClass::InvalidDatetimePattern,
                format!("'{pattern}' is not a date pattern"),
            )
        })?;
        let order = match pattern.as_bytes().first() {
            Some(b'd') => Some(DateOrder::DayFirst),
            Some(b'M') => Some(DateOrder::MonthFirst),
            _ => None,
        };
        Ok(Self { items, order })
    }

    pub(crate) fn parse(&self, text: &str) -> Option<Time> {
        let mut parts = Parsed::new();
        let rest = chrono::format::parse_and_remainder(&mut parts, text, self.items.iter()).ok()?;
        match parts.year() {
            // Reject a two-digit year, which `yyyy` would place in the first century.
            Some(0..100) => return None,
            Some(_) => {}
            None => parts.set_year_div_100(20).ok()?,
        }
        if parts.day().is_none() && parts.ordinal().is_none() {
            parts.set_day(1).ok()?;
        }
        if parts.minute().is_none() {
            parts.set_minute(0).ok()?;
        }
        let clock = parts.hour_mod_12().map(|_| parts.to_naive_time()).transpose().ok()?;
        let time = Time {
            date: parts.to_naive_date().ok()?,
            clock,
            offset: parts.offset(),
            notation: DateNotation::Other,
        };
        (rest.is_empty() || clock.is_none())
            .then(|| Time::with_rest(time, Cursor(rest.as_bytes())))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iso_days_agree_with_chrono() {
        for year in [0, 1, 4, 100, 1582, 1900, 1969, 1970, 2000, 2023, 2024, 2100, 9999] {
            for (month, day) in (0..14).flat_map(|month| (0..33).map(move |day| (month, day))) {
                let expected =
                    NaiveDate::from_ymd_opt(year, month, day).map(|date| date.to_epoch_days());
                assert_eq!(iso_day(&format!("{year:04}-{month:02}-{day:02}")), expected);
            }
        }
        assert_eq!(iso_day("2024-0:-01").or(iso_day("202/-01-01")).or(iso_day("20é-01-01")), None);
    }
}
