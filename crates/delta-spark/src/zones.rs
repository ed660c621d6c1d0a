//! Parses time zone names and converts between instants and wall-clock times, as Java does.
//!
//! Instants and wall-clock times are both represented as microseconds since 1970.

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use chrono::{DateTime, Days, Offset, TimeZone};

pub(crate) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(crate) const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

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

/// Parses a time zone: a region, a short name such as `PST`, or an offset such as `+1`, `-0530` or
/// `GMT+8`.
pub(crate) fn parse_zone(name: &str) -> Option<Tz> {
    let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix));
    let offset = offset.unwrap_or(name);
    if matches!(name, "Z" | "UT") {
        return "UTC".parse().ok();
    }
    let Some(digits) = offset.strip_prefix(['+', '-']) else {
        let short = SHORT_NAMES.iter().find(|(short, _)| *short == name);
        return short.map_or(name, |(_, region)| region).parse().ok();
    };
    let (hours, minutes) = match digits.split_once(':') {
        Some((hours, rest)) => (hours, rest.strip_suffix(":00").unwrap_or(rest)),
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let hours = hours.parse::<u8>().ok()?;
    let minutes = minutes.parse::<u8>().ok()?;
    let is_valid = minutes < 60 && (hours, minutes) <= (18, 0);
    format!("{}{hours:02}:{minutes:02}", &offset[..1]).parse().ok().filter(|_| is_valid)
}

/// Converts a wall-clock time in `zone` to an instant, both in microseconds since 1970. Returns
/// `None` if the time is out of range.
///
/// A time that a clock change skips or repeats uses the UTC offset from before the change.
pub fn instant_of(wall_clock: i64, zone: &Tz) -> Option<i64> {
    let local = DateTime::from_timestamp_micros(wall_clock)?.naive_utc();
    let day_before = || Some(zone.offset_from_utc_datetime(&local.checked_sub_days(Days::new(1))?));
    let offset = zone.offset_from_local_datetime(&local).earliest().or_else(day_before)?;
    wall_clock.checked_sub(i64::from(offset.fix().local_minus_utc()) * MICROS_PER_SECOND)
}

/// The time zone of a timestamp type. It holds `None` for UTC and for types without a zone, where
/// instants and wall-clock times need no conversion.
#[derive(Clone, Copy)]
pub(crate) struct Zone(pub(crate) Option<Tz>);

impl Zone {
    pub(crate) fn of(data_type: &DataType) -> Result<Self, ArrowError> {
        Ok(Self(match data_type {
            DataType::Timestamp(_, Some(name)) if **name != *"UTC" => Some(name.parse()?),
            _ => None,
        }))
    }

    /// Converts an instant to the wall-clock time in this zone, or `None` if it is out of range.
    pub(crate) fn wall_clock(self, instant: i64) -> Option<i64> {
        let Some(zone) = self.0 else { return Some(instant) };
        let utc = DateTime::from_timestamp_micros(instant)?.naive_utc();
        let seconds = zone.offset_from_utc_datetime(&utc).fix().local_minus_utc();
        instant.checked_add(i64::from(seconds) * MICROS_PER_SECOND)
    }

    /// Converts a wall-clock time in this zone to an instant, or `None` if it is out of range.
    pub(crate) fn instant(self, wall_clock: i64) -> Option<i64> {
        self.0.map_or(Some(wall_clock), |zone| instant_of(wall_clock, &zone))
    }

    /// Applies `change` to an instant's wall-clock time, and returns the resulting instant. If the
    /// new time falls in a repeated hour, the original UTC offset is kept where it is valid.
    pub(crate) fn change_wall_clock(
        self,
        instant: i64,
        change: impl FnOnce(i64) -> Option<i64>,
    ) -> Option<i64> {
        let before = self.wall_clock(instant)?;
        let after = change(before)?;
        let same_offset = after.checked_sub(before - instant)?;
        if self.wall_clock(same_offset)? == after { Some(same_offset) } else { self.instant(after) }
    }
}
