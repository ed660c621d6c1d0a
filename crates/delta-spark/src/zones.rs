//! Parses time zone names and converts between instants and wall-clock times, as Java does.
//!
//! Instants and wall-clock times are both represented as microseconds since 1970.

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use chrono::{DateTime, Days, NaiveDateTime, Offset, TimeZone};
use delta_error::{Error, ErrorClass, Result};

use crate::calendar::{civil_from_days, days_from_civil};

pub(crate) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(crate) const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub(crate) const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub(crate) const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

/// The days from 1970 to 2099, the last year for which chrono-tz lists clock changes.
const END_OF_TABLES: i64 = 47_117;
/// A day in the first century, long before any zone's first clock change.
const START_OF_TABLES: i64 = -700_000;

/// Java's `ZoneId.SHORT_IDS`.
const SHORT_NAMES: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "-05:00"),
    ("HST", "-10:00"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "-07:00"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// The greatest offset that Java allows, in seconds.
const MAX_OFFSET: i64 = 18 * 3_600;

/// Parses a time zone: a region, a short name such as `PST`, or an offset such as `+1`, `-0530` or
/// `GMT+8`.
pub(crate) fn parse_zone(name: &str) -> Option<Zone> {
    if matches!(name, "Z" | "UT" | "UTC" | "Etc/UTC" | "GMT") {
        return Some(Zone::UTC);
    }
    let name = SHORT_NAMES.iter().find(|(short, _)| *short == name).map_or(name, |own| own.1);
    let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix));
    let offset = offset.unwrap_or(name);
    let Some(digits) = offset.strip_prefix(['+', '-']) else {
        return name.parse().ok().map(Zone::Region);
    };
    let (hours, minutes, seconds) = match digits.split_once(':') {
        None if digits.len() == 4 => (digits.get(..2)?, digits.get(2..)?, "0"),
        None if digits.len() == 6 => (digits.get(..2)?, digits.get(2..4)?, digits.get(4..)?),
        None => (digits, "0", "0"),
        Some((hours, rest)) => match rest.split_once(':') {
            None => (hours, rest, "0"),
            Some((minutes, seconds)) if minutes.len() == 2 && seconds.len() == 2 => {
                (hours, minutes, seconds)
            }
            Some(_) => return None,
        },
    };
    let number = |text: &str| {
        let is_plain = text.len() <= 2 && !text.starts_with('+');
        text.parse::<u8>().ok().filter(|own| is_plain && *own < 60).map(i64::from)
    };
    let total = (number(hours)? * 60 + number(minutes)?) * 60 + number(seconds)?;
    let sign = if offset.starts_with('-') { -1 } else { 1 };
    (total <= MAX_OFFSET).then_some(Zone::Fixed(sign * total * MICROS_PER_SECOND))
}

/// Returns a time that chrono-tz's tables cover and at which every zone has the same offset as at
/// `micros`.
///
/// Java applies a zone's last rule for ever. Such rules name a weekday from March to November, so
/// any year in which March starts on the same weekday can stand in for a later one. Until 2087,
/// some zones have changes that follow no rule.
pub(crate) fn within_tables(micros: i64) -> Option<NaiveDateTime> {
    let mut day = micros.div_euclid(MICROS_PER_DAY).max(START_OF_TABLES);
    if day >= END_OF_TABLES {
        let (year, month, _) = civil_from_days(day as i32);
        let march = days_from_civil(i64::from(year) - i64::from(month <= 2), 3, 1)?;
        let shifts = (2088..2099).filter_map(|year| Some(march - days_from_civil(year, 3, 1)?));
        day -= shifts.map(i64::from).find(|shift| shift % 7 == 0)?;
    }
    let seconds = day * 86_400 + micros.rem_euclid(MICROS_PER_DAY) / MICROS_PER_SECOND;
    DateTime::from_timestamp(seconds, 0).map(|time| time.naive_utc())
}

/// Converts a wall-clock time in `zone` to an instant, both in microseconds since 1970. Returns
/// `None` if the time is out of range.
///
/// A time that a clock change skips or repeats uses the UTC offset from before the change.
pub fn instant_of(wall_clock: i64, zone: &Tz) -> Option<i64> {
    let local = within_tables(wall_clock)?;
    let day_before = || Some(zone.offset_from_utc_datetime(&local.checked_sub_days(Days::new(1))?));
    let offset = zone.offset_from_local_datetime(&local).earliest().or_else(day_before)?;
    wall_clock.checked_sub(i64::from(offset.fix().local_minus_utc()) * MICROS_PER_SECOND)
}

/// Returns the wall-clock time that is `micros` after the start of `day`, or `None` if it is out of
/// range.
pub(crate) fn wall_clock_at(day: i32, micros: i64) -> Option<i64> {
    (i128::from(day) * i128::from(MICROS_PER_DAY) + i128::from(micros)).try_into().ok()
}

/// A time zone. Types without one count as UTC.
#[derive(Clone, Copy)]
pub(crate) enum Zone {
    /// The microseconds ahead of UTC.
    Fixed(i64),
    Region(Tz),
}

impl Zone {
    pub(crate) const UTC: Self = Self::Fixed(0);

    pub(crate) fn of(data_type: &DataType) -> Result<Self, ArrowError> {
        match data_type {
            DataType::Timestamp(_, Some(name)) => {
                parse_zone(name).map_or_else(|| name.parse().map(Self::Region), Ok)
            }
            _ => Ok(Self::UTC),
        }
    }

    /// Returns the zone with any name that [`parse_zone`] takes.
    pub(crate) fn named(name: &str) -> Result<Self> {
        parse_zone(name).ok_or_else(|| {
            let message = format!(
                "'{name}' is not a time zone. Use a name such as 'Europe/Vienna' or an offset \
                 such as '+02:00'"
            );
            Error::new(ErrorClass::InvalidTimezone, message)
        })
    }

    /// Returns how many microseconds this zone is ahead of UTC at an instant.
    #[inline]
    pub(crate) fn offset(self, instant: i64) -> i64 {
        let zone = match self {
            Self::Fixed(offset) => return offset,
            Self::Region(zone) => zone,
        };
        within_tables(instant).map_or(0, |utc| {
            let seconds = zone.offset_from_utc_datetime(&utc).fix().local_minus_utc();
            i64::from(seconds) * MICROS_PER_SECOND
        })
    }

    /// Returns an instant's date in this zone, and its wall-clock time since midnight.
    #[inline]
    pub(crate) fn day_and_time(self, instant: i64) -> (i32, i64) {
        let offset = self.offset(instant);
        if let Some(time) = instant.checked_add(offset) {
            return (time.div_euclid(MICROS_PER_DAY) as i32, time.rem_euclid(MICROS_PER_DAY));
        }
        let time = instant.rem_euclid(MICROS_PER_DAY) + offset;
        let day = instant.div_euclid(MICROS_PER_DAY) + time.div_euclid(MICROS_PER_DAY);
        (day as i32, time.rem_euclid(MICROS_PER_DAY))
    }

    /// Returns an instant's date in this zone.
    #[inline]
    pub(crate) fn day(self, instant: i64) -> i32 {
        self.day_and_time(instant).0
    }

    /// Converts an instant to the wall-clock time in this zone, or `None` if it is out of range.
    #[inline]
    pub(crate) fn wall_clock(self, instant: i64) -> Option<i64> {
        instant.checked_add(self.offset(instant))
    }

    /// Converts a wall-clock time in this zone to an instant, or `None` if it is out of range.
    #[inline]
    pub(crate) fn instant(self, wall_clock: i64) -> Option<i64> {
        match self {
            Self::Fixed(offset) => wall_clock.checked_sub(offset),
            Self::Region(zone) => instant_of(wall_clock, &zone),
        }
    }

    /// Returns the first instant of a date in this zone, or `None` if it is out of range.
    #[inline]
    pub(crate) fn start_of_day(self, day: i32) -> Option<i64> {
        self.instant(i64::from(day).checked_mul(MICROS_PER_DAY)?)
    }

    /// Applies `change` to an instant's wall-clock time, and returns the resulting instant. If the
    /// new time falls in a repeated hour, the original UTC offset is kept where it is valid.
    #[inline]
    pub(crate) fn change_wall_clock(
        self,
        instant: i64,
        change: impl FnOnce(i64) -> Option<i64>,
    ) -> Option<i64> {
        let offset = self.offset(instant);
        let after = change(instant.checked_add(offset)?)?;
        let same_offset = after.checked_sub(offset)?;
        if self.offset(same_offset) == offset { Some(same_offset) } else { self.instant(after) }
    }
}

/// A time zone with its name, which a date pattern can write.
pub(crate) struct NamedZone<'a> {
    pub name: &'a str,
    pub zone: Zone,
}

impl<'a> NamedZone<'a> {
    pub(crate) fn new(name: &'a str) -> Result<Self> {
        Ok(Self { name, zone: Zone::named(name)? })
    }
}
