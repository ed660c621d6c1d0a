//! Checks the fields that were read from a text, and combines them to a date and a time.

use std::ops::RangeInclusive;

use arrow::array::timezone::Tz;

use crate::calendar::{civil_from_days, days_from_civil};
use crate::zones::{MICROS_PER_SECOND, Zone, instant_of, wall_clock_at};

const MAX_OFFSET_SECONDS: i64 = 18 * 3_600;

#[derive(Clone, Copy)]
pub(super) enum ParsedZone {
    /// The seconds ahead of UTC.
    Offset(i64),
    Region(Tz),
}

/// What a text says that fits a date pattern.
pub(crate) struct ParsedTime {
    /// The date, in days since 1970.
    pub days: i32,
    /// The microseconds since midnight.
    pub micros: i64,
    zone: Option<ParsedZone>,
}

impl ParsedTime {
    pub(crate) fn has_zone(&self) -> bool {
        self.zone.is_some()
    }

    /// Returns the date and time without regard to a zone, or `None` if they are out of range.
    pub(crate) fn wall_clock(&self) -> Option<i64> {
        wall_clock_at(self.days, self.micros)
    }

    /// Returns the instant in the text's zone or else in `default`, or `None` if it is out of range.
    pub(crate) fn instant(&self, default: Zone) -> Option<i64> {
        match self.zone {
            None => default.instant(self.wall_clock()?),
            Some(ParsedZone::Region(zone)) => instant_of(self.wall_clock()?, &zone),
            Some(ParsedZone::Offset(seconds)) => {
                wall_clock_at(self.days, self.micros - seconds * MICROS_PER_SECOND)
            }
        }
    }
}

/// The values of the fields that have been read.
#[derive(Clone, Default)]
pub(super) struct Fields {
    era: Option<i64>,
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    half_of_day: Option<i64>,
    hour_0_to_23: Option<i64>,
    hour_1_to_24: Option<i64>,
    hour_0_to_11: Option<i64>,
    hour_1_to_12: Option<i64>,
    minute: Option<i64>,
    second: Option<i64>,
    nanos: Option<i64>,
    offset: Option<i64>,
    pub zone: Option<ParsedZone>,
}

/// Returns whether a field is absent or has the value `actual`.
fn agrees(field: Option<i64>, actual: i64) -> bool {
    field.is_none_or(|value| value == actual)
}

impl Fields {
    /// Records the field with a pattern letter. Returns `None` if it already has another value.
    pub(super) fn set(&mut self, letter: char, value: i64) -> Option<()> {
        let field = match letter {
            'G' => &mut self.era,
            'y' => &mut self.year,
            'M' | 'L' => &mut self.month,
            'd' => &mut self.day,
            'D' => &mut self.day_of_year,
            'a' => &mut self.half_of_day,
            'H' => &mut self.hour_0_to_23,
            'k' => &mut self.hour_1_to_24,
            'K' => &mut self.hour_0_to_11,
            'h' => &mut self.hour_1_to_12,
            'm' => &mut self.minute,
            's' => &mut self.second,
            'S' => &mut self.nanos,
            'X' => &mut self.offset,
            _ => return None,
        };
        (*field.get_or_insert(value) == value).then_some(())
    }

    /// Returns `None` if a field is out of range or contradicts another.
    pub(super) fn resolve(&self, has_era: bool) -> Option<ParsedTime> {
        let zone = self.zone.or(self.offset.map(ParsedZone::Offset));
        if matches!(zone, Some(ParsedZone::Offset(seconds)) if seconds.abs() > MAX_OFFSET_SECONDS) {
            return None;
        }
        Some(ParsedTime { days: self.date(has_era)?, micros: self.time()?, zone })
    }

    fn date(&self, has_era: bool) -> Option<i32> {
        let year = match (self.year, self.era) {
            (Some(year), _) if !has_era => year,
            (Some(..=0), _) => return None,
            (Some(year), Some(0)) => 1 - year,
            (Some(year), Some(_)) => year,
            // A year means nothing to Java if an optional era is missing.
            _ => 1970,
        };
        let Some(day_of_year) = self.day_of_year else {
            let part = |field: Option<i64>| u32::try_from(field.unwrap_or(1)).ok();
            return days_from_civil(year, part(self.month)?, part(self.day)?);
        };
        let days = days_from_civil(year, 1, 1)?.checked_add((day_of_year - 1).try_into().ok()?)?;
        let (actual_year, month, day) = civil_from_days(days);
        let is_valid = i64::from(actual_year) == year
            && agrees(self.month, month.into())
            && agrees(self.day, day.into());
        is_valid.then_some(days)
    }

    fn time(&self) -> Option<i64> {
        let is_within = |field: Option<i64>, range: RangeInclusive<i64>| {
            field.is_none_or(|value| range.contains(&value))
        };
        let of_day = self.hour_0_to_23.or(self.hour_1_to_24).map(|hour| hour.rem_euclid(24));
        let of_half = self.hour_0_to_11.or(self.hour_1_to_12).map(|hour| hour.rem_euclid(12));
        let hour = of_day.unwrap_or(12 * self.half_of_day.unwrap_or(0) + of_half.unwrap_or(0));
        let is_valid = agrees(self.hour_0_to_23, hour)
            && agrees(self.hour_1_to_24, (hour + 23) % 24 + 1)
            && agrees(self.hour_0_to_11, hour % 12)
            && agrees(self.hour_1_to_12, (hour + 11) % 12 + 1)
            && agrees(self.half_of_day, hour / 12)
            && is_within(self.minute, 0..=59)
            && is_within(self.second, 0..=59);
        is_valid.then(|| {
            let seconds = (hour * 60 + self.minute.unwrap_or(0)) * 60 + self.second.unwrap_or(0);
            seconds * MICROS_PER_SECOND + self.nanos.unwrap_or(0) / 1_000
        })
    }
}
