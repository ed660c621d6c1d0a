//! Parses dates, times and timestamps.

use super::{Cursor, micros_of_fraction, signed, trim};
use crate::calendar::days_from_civil;
use crate::zones::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone, parse_zone};

fn fixed_number<const N: usize>(digits: [&u8; N]) -> Option<u32> {
    digits.iter().try_fold(0, |number, byte| Some(number * 10 + char::from(**byte).to_digit(10)?))
}

/// Reads `[+-]yyyy[-m[-d]]` as days since 1970. Only a complete date may have more text after it.
fn read_date(text: &str, max_year_digits: usize) -> Option<(i32, &str)> {
    if let Some(([a, b, c, d, b'-', e, f, b'-', g, h], [] | [b' ' | b'T', ..])) =
        text.as_bytes().split_first_chunk()
        && let Some(year) = fixed_number([a, b, c, d])
        && let Some((month, day)) = fixed_number([e, f]).zip(fixed_number([g, h]))
    {
        return days_from_civil(year.into(), month, day).zip(text.get(10..));
    }
    let (is_negative, rest) = signed(text);
    let mut rest = Cursor(rest);
    let year: i64 = rest.number(4..=max_year_digits)?;
    let mut part =
        || if rest.0.is_empty() { Some(1) } else { rest.skip('-').then(|| rest.number(1..=2))? };
    let days = days_from_civil(if is_negative { -year } else { year }, part()?, part()?)?;
    (rest.0.is_empty() || rest.0.starts_with([' ', 'T'])).then_some((days, rest.0))
}

/// Parses a date as days since 1970. Whatever follows a space or a `T` after the day is ignored.
pub(crate) fn date(text: &str) -> Option<i32> {
    read_date(trim(text), 7).map(|(days, _)| days)
}

/// The parts of a timestamp's text.
pub(crate) struct Fields {
    /// The days since 1970, unless the text has only a time.
    pub days: Option<i32>,
    /// The microseconds since midnight.
    micros: i64,
    pub zone: Option<Zone>,
}

impl Fields {
    /// Parses a date, a time `h[:m[:s[.fraction][zone]]]`, or both.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let trimmed = trim(text);
        let (days, mut rest) = if text.starts_with('T') {
            (None, Cursor(trimmed.strip_prefix('T')?))
        } else if trimmed.trim_start_matches(|next: char| next.is_ascii_digit()).starts_with(':') {
            (None, Cursor(trimmed))
        } else {
            let (days, rest) = read_date(trimmed, 6)?;
            (Some(days), Cursor(rest.strip_prefix([' ', 'T']).unwrap_or("0")))
        };
        let hour: i64 = rest.number(1..=2)?;
        let mut part = || {
            if rest.0.is_empty() { Some(0) } else { rest.skip(':').then(|| rest.number(1..=2))? }
        };
        let minute: i64 = part()?;
        let second: i64 = part()?;
        let fraction = if rest.skip('.') { micros_of_fraction(rest.digits()) } else { 0 };
        let zone = match rest.0 {
            "" => None,
            name => Some(parse_zone(name.trim())?),
        };
        let micros = ((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + fraction;
        (hour < 24 && minute < 60 && second < 60).then_some(Self { days, micros, zone })
    }

    /// Returns the microseconds since 1970 on a wall clock, given the date. They may exceed 64 bits
    /// where the instant does not.
    fn wall_clock(&self, days: i64) -> i128 {
        i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(self.micros)
    }
}

/// Parses an instant, in `zone` unless the text names one. A time without a date is on the day that
/// the instant `now` lies in.
pub(crate) fn timestamp(text: &str, zone: Zone, now: impl FnOnce() -> i64) -> Option<i64> {
    let fields = Fields::parse(text)?;
    let zone = fields.zone.unwrap_or(zone);
    let today = || Some(zone.wall_clock(now())?.div_euclid(MICROS_PER_DAY));
    let wall_clock = fields.wall_clock(fields.days.map(i64::from).or_else(today)?);
    // At the ends of the range, the offset is that of a time just inside of it.
    let limit = i128::from(i64::MAX - MICROS_PER_DAY);
    let inside = wall_clock.clamp(-limit, limit);
    (i128::from(zone.instant(inside as i64)?) + wall_clock - inside).try_into().ok()
}

/// Parses a wall-clock time, and ignores any zone.
pub(crate) fn timestamp_ntz(text: &str) -> Option<i64> {
    let fields = Fields::parse(text)?;
    fields.wall_clock(fields.days?.into()).try_into().ok()
}

/// Parses a time of day, with an optional AM or PM, as nanoseconds since midnight.
pub(crate) fn time(text: &str) -> Option<i64> {
    const HOUR: i64 = 3600 * MICROS_PER_SECOND;
    let clock = text.trim_end_matches(' ').strip_suffix(['m', 'M']);
    let morning = clock.and_then(|clock| clock.strip_suffix(['a', 'A']));
    let afternoon = clock.and_then(|clock| clock.strip_suffix(['p', 'P']));
    let Fields { days: None, micros, zone: None } =
        Fields::parse(morning.or(afternoon).unwrap_or(text))?
    else {
        return None;
    };
    if morning.or(afternoon).is_none() {
        return Some(micros * 1000);
    }
    let noon = if afternoon.is_some() { 12 * HOUR } else { 0 };
    (HOUR..13 * HOUR).contains(&micros).then(|| (micros % (12 * HOUR) + noon) * 1000)
}

/// Returns the word if `text` is one that stands for a date, such as `today`. A zone after it is
/// allowed, but has no effect.
pub(crate) fn special_value(text: &str) -> Option<&'static str> {
    let text = text.trim_matches(|next| next <= ' ');
    let (word, zone) = text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count());
    let words = ["epoch", "now", "today", "tomorrow", "yesterday"];
    let word = words.into_iter().find(|own| own.eq_ignore_ascii_case(word))?;
    (zone.is_empty() || (word != "now" && parse_zone(zone.trim_start()).is_some())).then_some(word)
}
