//! The English names of common time zones, which the pattern letter `z` writes and reads.

use arrow::array::timezone::Tz;

use crate::zones::{MICROS_PER_HOUR, NamedZone};

/// The names that several regions share.
struct Names {
    /// The hours ahead of UTC in standard time.
    offset: i64,
    /// The abbreviations for standard time and for any daylight saving time.
    short: &'static [&'static str],
    long: &'static [&'static str],
    /// A name that is read stands for the first region.
    regions: &'static [&'static str],
}

const NAMES: &[Names] = &[
    Names {
        offset: 0,
        short: &["UTC"],
        long: &["Coordinated Universal Time"],
        regions: &["UTC", "Etc/UTC"],
    },
    Names {
        offset: 0,
        short: &["GMT"],
        long: &["Greenwich Mean Time"],
        regions: &["GMT", "Etc/GMT"],
    },
    Names {
        offset: -10,
        short: &["HST"],
        long: &["Hawaii-Aleutian Standard Time"],
        regions: &["Pacific/Honolulu"],
    },
    Names {
        offset: -9,
        short: &["AKST", "AKDT"],
        long: &["Alaska Standard Time", "Alaska Daylight Time"],
        regions: &["America/Juneau", "America/Anchorage"],
    },
    Names {
        offset: -8,
        short: &["PST", "PDT"],
        long: &["Pacific Standard Time", "Pacific Daylight Time"],
        regions: &["America/Los_Angeles", "America/Vancouver", "US/Pacific"],
    },
    Names {
        offset: -7,
        short: &["MST", "MDT"],
        long: &["Mountain Standard Time", "Mountain Daylight Time"],
        regions: &["America/Denver", "America/Edmonton", "America/Phoenix", "US/Mountain"],
    },
    Names {
        offset: -6,
        short: &["CST", "CDT"],
        long: &["Central Standard Time", "Central Daylight Time"],
        regions: &["America/Chicago", "America/Winnipeg", "US/Central"],
    },
    Names {
        offset: -5,
        short: &["EST", "EDT"],
        long: &["Eastern Standard Time", "Eastern Daylight Time"],
        regions: &["America/New_York", "America/Toronto", "US/Eastern"],
    },
    Names {
        offset: 1,
        short: &["CET", "CEST"],
        long: &["Central European Standard Time", "Central European Summer Time"],
        regions: &[
            "Europe/Paris",
            "Europe/Amsterdam",
            "Europe/Berlin",
            "Europe/Brussels",
            "Europe/Copenhagen",
            "Europe/Madrid",
            "Europe/Oslo",
            "Europe/Prague",
            "Europe/Rome",
            "Europe/Stockholm",
            "Europe/Vienna",
            "Europe/Warsaw",
            "Europe/Zurich",
        ],
    },
    Names {
        offset: 2,
        short: &["EET", "EEST"],
        long: &["Eastern European Standard Time", "Eastern European Summer Time"],
        regions: &["Europe/Bucharest", "Europe/Athens", "Europe/Helsinki"],
    },
    Names { offset: 9, short: &["JST"], long: &["Japan Standard Time"], regions: &["Asia/Tokyo"] },
    Names {
        offset: 10,
        short: &["AEST", "AEDT"],
        long: &["Australian Eastern Standard Time", "Australian Eastern Daylight Time"],
        regions: &["Australia/Sydney", "Australia/Brisbane", "Australia/Melbourne"],
    },
    Names {
        offset: 12,
        short: &["NZST", "NZDT"],
        long: &["New Zealand Standard Time", "New Zealand Daylight Time"],
        regions: &["Pacific/Auckland"],
    },
];

impl Names {
    fn of_length(&self, is_long: bool) -> &'static [&'static str] {
        if is_long { self.long } else { self.short }
    }
}

/// Returns the name of a zone at an instant, if it is known.
pub(super) fn name_at<'a>(zone: &NamedZone<'a>, instant: i64, is_long: bool) -> Option<&'a str> {
    if zone.name.starts_with(['+', '-']) {
        return Some(if zone.zone.offset(instant) == 0 { "Z" } else { zone.name });
    }
    let names = NAMES.iter().find(|names| names.regions.contains(&zone.name))?;
    let index = match zone.zone.offset(instant) - names.offset * MICROS_PER_HOUR {
        0 => 0,
        MICROS_PER_HOUR => 1,
        _ => return None,
    };
    names.of_length(is_long).get(index).copied()
}

/// Returns the length and the zone of a name with which `text` starts.
pub(super) fn at_start_of(text: &str, is_long: bool) -> Option<(usize, Tz)> {
    let is_start =
        |name: &&&str| text.get(..name.len()).is_some_and(|own| own.eq_ignore_ascii_case(name));
    NAMES.iter().find_map(|names| {
        let name = names.of_length(is_long).iter().find(is_start)?;
        Some((name.len(), names.regions.first()?.parse().ok()?))
    })
}

/// Returns whether `text` starts with something that looks like the name of a zone.
pub(super) fn may_be_name(text: &str, is_long: bool) -> bool {
    if is_long {
        return text.contains(" Time");
    }
    (3..=5).contains(&text.bytes().take_while(u8::is_ascii_uppercase).count())
}
