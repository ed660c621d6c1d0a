//! Units of time, and moving dates and timestamps by them.

use arrow::datatypes::IntervalMonthDayNano;
use delta_error::{Error, ErrorClass, Result};

use crate::calendar::{civil_from_days, days_from_civil, days_in_month};
use crate::zones::{
    MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, Zone, wall_clock_at,
};

/// A unit of time, as a multiple of one that has no fixed relation to the others.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Micros(i64),
    Days(i64),
    Months(i64),
}

impl Unit {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "microsecond" => Self::Micros(1),
            "millisecond" => Self::Micros(1_000),
            "second" => Self::Micros(MICROS_PER_SECOND),
            "minute" => Self::Micros(MICROS_PER_MINUTE),
            "hour" => Self::Micros(MICROS_PER_HOUR),
            "day" => Self::Days(1),
            "week" => Self::Days(7),
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => return None,
        })
    }

    /// Parses the unit of `timestampadd` or `timestampdiff`.
    pub(super) fn of_timestamps(name: &str) -> Result<Self> {
        let day = name.eq_ignore_ascii_case("dayofyear").then_some(Self::Days(1));
        Self::named(name).or(day).ok_or_else(|| no_unit(name, "YEAR, QUARTER, MONTH, WEEK, DAY, "))
    }
}

/// Returns the nanoseconds in a unit of TIME values.
pub(super) fn time_unit(name: &str) -> Result<i64> {
    match Unit::named(name) {
        Some(Unit::Micros(length)) => Ok(length * 1_000),
        _ => Err(no_unit(name, "")),
    }
}

fn no_unit(name: &str, larger_units: &str) -> Error {
    let message = format!(
        "'{name}' is not a unit here. Use {larger_units}HOUR, MINUTE, SECOND, MILLISECOND or \
         MICROSECOND"
    );
    Error::new(ErrorClass::InvalidParameterValue, message)
}

/// Moves a date by months, to the same day of the month or else to its last day.
pub(super) fn add_months(days: i32, months: i64) -> Option<i32> {
    let (year, month, day) = civil_from_days(days);
    let total = months.checked_add(i64::from(year) * 12 + i64::from(month) - 1)?;
    let year = total.div_euclid(12);
    let month = total.rem_euclid(12) as u32 + 1;
    days_from_civil(year, month, day.min(days_in_month(year, month)))
}

/// An interval of any kind.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub months: i64,
    pub days: i64,
    pub micros: i64,
}

impl Span {
    pub(super) fn of_units(unit: Unit, count: i64) -> Option<Self> {
        let zero = Self::default();
        Some(match unit {
            Unit::Micros(length) => Self { micros: count.checked_mul(length)?, ..zero },
            Unit::Days(length) => Self { days: count.checked_mul(length)?, ..zero },
            Unit::Months(length) => Self { months: count.checked_mul(length)?, ..zero },
        })
    }

    pub(super) fn of_months(months: i32) -> Self {
        Self { months: months.into(), ..Self::default() }
    }

    pub(super) fn of_days(days: i32) -> Self {
        Self { days: days.into(), ..Self::default() }
    }

    /// Converts a day-time interval, in which every 24 hours count as a day.
    pub(super) fn of_day_time(micros: i64) -> Self {
        Self { months: 0, days: micros / MICROS_PER_DAY, micros: micros % MICROS_PER_DAY }
    }

    pub(super) fn of_calendar(interval: IntervalMonthDayNano) -> Self {
        let micros = interval.nanoseconds / 1_000;
        Self { months: interval.months.into(), days: interval.days.into(), micros }
    }

    /// Returns `None` if a part is too large for Arrow's calendar interval.
    pub(super) fn to_calendar(self) -> Option<IntervalMonthDayNano> {
        Some(IntervalMonthDayNano::new(
            self.months.try_into().ok()?,
            self.days.try_into().ok()?,
            self.micros.checked_mul(1_000)?,
        ))
    }

    /// Multiplies a span that was converted from an interval by 1 or -1, which cannot overflow.
    pub(super) fn signed(self, sign: i64) -> Self {
        Self { months: sign * self.months, days: sign * self.days, micros: sign * self.micros }
    }

    /// Adds the months and then the days to a date.
    #[inline]
    pub(super) fn after_date(self, day: i32) -> Option<i32> {
        let day = if self.months == 0 { day } else { add_months(day, self.months)? };
        self.days.checked_add(day.into())?.try_into().ok()
    }

    /// Adds the months and then the days to an instant's wall-clock time. The microseconds are
    /// time that passes.
    #[inline]
    pub(super) fn after_instant(self, mut instant: i64, zone: Zone) -> Option<i64> {
        if self.months != 0 {
            instant = zone.change_wall_clock(instant, |wall_clock| {
                let (day, time) = Zone::UTC.day_and_time(wall_clock);
                wall_clock_at(add_months(day, self.months)?, time)
            })?;
        }
        if self.days != 0 {
            let days = self.days.try_into().ok()?;
            instant = zone.change_wall_clock(instant, |time| wall_clock_at(days, time))?;
        }
        instant.checked_add(self.micros)
    }
}
