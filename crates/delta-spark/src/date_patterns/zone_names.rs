//! The English names of time zones, which the pattern letter `z` writes and reads.

use std::collections::HashMap;
use std::sync::LazyLock;

use arrow::array::timezone::Tz;
use chrono::{Datelike, TimeZone};
use chrono_tz::OffsetComponents;

use crate::zones::{NamedZone, within_tables};

#[derive(Default)]
struct Table {
    /// The short and the long name of a region in standard time, and then in daylight saving time.
    /// An unknown name is empty.
    names: HashMap<&'static str, [&'static str; 4]>,
    /// The region that a name stands for.
    regions: HashMap<&'static str, &'static str>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for line in include_str!("zone_names.txt").lines().filter(|line| !line.starts_with('#')) {
        match line.split(';').collect::<Vec<_>>()[..] {
            [name, region] => table.regions.extend([(name, region)]),
            [short, long, summer_short, summer_long, regions] => {
                let names = [short, long, summer_short, summer_long];
                for region in regions.split(' ') {
                    table.names.insert(region, names);
                    for name in names.into_iter().filter(|name| !name.is_empty()) {
                        table.regions.entry(name).or_insert(region);
                    }
                }
            }
            _ => {}
        }
    }
    table
});

/// Returns the name of a zone at an instant, if it is known.
pub(super) fn name_at<'a>(zone: &NamedZone<'a>, instant: i64, is_long: bool) -> Option<&'a str> {
    if zone.name.starts_with(['+', '-']) {
        return Some(if zone.zone.offset(instant) == 0 { "Z" } else { zone.name });
    }
    let names = TABLE.names.get(zone.name)?;
    let time = within_tables(instant)?;
    let offset = zone.name.parse::<chrono_tz::Tz>().ok()?.offset_from_utc_datetime(&time);
    // Since 1971, Ireland's law makes winter the exception. Java still counts summer as that.
    let is_irish =
        matches!(zone.name, "Europe/Dublin" | "Eire") && (time.year(), time.month()) >= (1971, 11);
    let is_summer = offset.dst_offset().is_zero() == is_irish;
    Some(names[2 * usize::from(is_summer) + usize::from(is_long)]).filter(|name| !name.is_empty())
}

/// Returns the length and the zone of the longest name with which `text` starts.
pub(super) fn at_start_of(text: &str, is_long: bool) -> Option<(usize, Tz)> {
    let found = TABLE.regions.iter().filter(|(name, _)| {
        text.get(..name.len()).is_some_and(|own| own.eq_ignore_ascii_case(name))
            && name.contains(' ') == is_long
    });
    let (name, region) = found.max_by_key(|(name, _)| (name.len(), text.starts_with(**name)))?;
    Some((name.len(), region.parse().ok()?))
}

/// Returns whether `text` starts with something that looks like the name of a zone.
pub(super) fn may_be_name(text: &str, is_long: bool) -> bool {
    if is_long {
        return text.contains(" Time");
    }
    (2..=6).contains(&text.bytes().take_while(u8::is_ascii_uppercase).count())
}
