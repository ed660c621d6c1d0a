//! Converts between days since 1970 and dates of the proleptic Gregorian calendar.
//!
//! Spark's dates reach the year 5,881,580, while chrono's stop at 262,142.

/// The days in 400 years, after which the calendar repeats.
pub(crate) const DAYS_PER_ERA: i64 = 146_097;
/// The days from 0000-03-01 to 1970-01-01. Years that start in March end with their leap day.
const EPOCH: i64 = 719_468;
/// The days from March 1 to January 1.
const MARCH_TO_JANUARY: u32 = 306;

/// Returns the number of days in a month from 1 to 12.
#[inline]
pub(crate) fn days_in_month(year: i64, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Returns the days since 1970 of a date, or `None` if there is no such date or DATE cannot hold it.
#[inline]
pub(crate) fn days_from_civil(year: i64, month: u32, day: u32) -> Option<i32> {
    let exists = (1..=12).contains(&month) && (1..=days_in_month(year, month)).contains(&day);
    if !exists || i32::try_from(year).is_err() {
        return None;
    }
    let year = year - i64::from(month <= 2);
    let year_of_era = year.rem_euclid(400);
    let day_of_year = i64::from((153 * ((month + 9) % 12) + 2) / 5 + day - 1);
    let day_of_era = year_of_era * 365 + year_of_era / 4 - year_of_era / 100 + day_of_year;
    (year.div_euclid(400) * DAYS_PER_ERA + day_of_era - EPOCH).try_into().ok()
}

/// Returns the year that starts in March and has the day `days`, and the days since that start.
///
/// This and [`civil_from_days`] follow Neri and Schneider's *Euclidean affine functions and their
/// application to calendar algorithms*. They need only 32 bits and no branch, so loops vectorize.
#[inline]
fn since_march(days: i32) -> (i32, u32) {
    const ERA: u32 = DAYS_PER_ERA as u32;
    /// The days from 0000-03-01 to the first day of DATE.
    const FIRST: i64 = EPOCH + i32::MIN as i64;
    let since_first = days.abs_diff(i32::MIN);
    let era = (since_first / ERA).cast_signed() + FIRST.div_euclid(DAYS_PER_ERA) as i32;
    let quarter_days = 4 * (since_first % ERA + FIRST.rem_euclid(DAYS_PER_ERA) as u32) + 3;
    let of_century = (quarter_days % ERA) | 3;
    let year = 100 * (quarter_days / ERA) + of_century / 1461;
    (400 * era + year.cast_signed(), of_century % 1461 / 4)
}

/// Returns the year, month and day that lie `days` after 1970-01-01.
#[inline]
pub(crate) fn civil_from_days(days: i32) -> (i32, u32, u32) {
    let (year, day) = since_march(days);
    let is_next_year = day >= MARCH_TO_JANUARY;
    let month_and_day = 2141 * day + 197_913;
    let month = (month_and_day >> 16) - 12 * u32::from(is_next_year);
    (year + i32::from(is_next_year), month, (month_and_day & 0xffff) / 2141 + 1)
}

/// Returns the day of the week, from 0 for Monday to 6 for Sunday.
#[inline]
pub(crate) fn weekday(days: i32) -> u32 {
    // The first day of DATE is a Tuesday.
    (days.abs_diff(i32::MIN) % 7 + 1) % 7
}

/// Returns the day of the year, from 1.
#[inline]
pub(crate) fn day_of_year(days: i32) -> u32 {
    let (year, day) = since_march(days);
    let is_leap = year & if year % 100 == 0 { 15 } else { 3 } == 0;
    if day >= MARCH_TO_JANUARY { day - MARCH_TO_JANUARY + 1 } else { day + 60 + u32::from(is_leap) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converts_the_whole_range_of_dates() {
        assert_eq!(civil_from_days(0), (1970, 1, 1));
        assert_eq!(civil_from_days(i32::MAX), (5_881_580, 7, 11));
        assert_eq!(days_from_civil(5_881_580, 7, 12), None);
        assert_eq!(days_from_civil(1900, 2, 29), None);
        for days in (i32::MIN..=i32::MAX).step_by(99_991).chain(-80_000..80_000) {
            let (year, month, day) = civil_from_days(days);
            assert_eq!(days_from_civil(year.into(), month, day), Some(days));
            let earlier = (1..month).map(|month| days_in_month(year.into(), month));
            assert_eq!(day_of_year(days), earlier.sum::<u32>() + day);
        }
    }
}
