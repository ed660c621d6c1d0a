//! Converts between days since 1970 and dates of the proleptic Gregorian calendar.
//!
//! Spark's dates reach the year 5,881,580, while chrono's stop at 262,142.

/// The days in 400 years, after which the calendar repeats.
pub(crate) const DAYS_PER_ERA: i64 = 146_097;
/// The days from 0000-03-01 to 1970-01-01. Years that start in March end with their leap day.
const EPOCH: i64 = 719_468;

/// Returns the number of days in a month from 1 to 12.
pub(crate) fn days_in_month(year: i64, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Returns the days since 1970 of a date, or `None` if there is no such date or DATE cannot hold it.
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

/// Returns the year, month and day that lie `days` after 1970-01-01.
pub(crate) fn civil_from_days(days: i32) -> (i32, u32, u32) {
    let days = i64::from(days) + EPOCH;
    let day_of_era = days.rem_euclid(DAYS_PER_ERA) as u32;
    let year_of_era =
        (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let since_march = (5 * day_of_year + 2) / 153;
    let month = (since_march + 2) % 12 + 1;
    let year = days.div_euclid(DAYS_PER_ERA) * 400 + i64::from(year_of_era) + i64::from(month <= 2);
    (year as i32, month, day_of_year - (153 * since_march + 2) / 5 + 1)
}

/// Returns the day of the week, from 0 for Monday to 6 for Sunday.
pub(crate) fn weekday(days: i32) -> u32 {
    // 1970 began on a Thursday.
    (i64::from(days) + 3).rem_euclid(7) as u32
}

/// Returns the day of the year, from 1.
pub(crate) fn day_of_year(days: i32) -> u32 {
    let (year, month, day) = civil_from_days(days);
    (1..month).map(|month| days_in_month(year.into(), month)).sum::<u32>() + day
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
        for days in (i32::MIN..=i32::MAX).step_by(99_991) {
            let (year, month, day) = civil_from_days(days);
            assert_eq!(days_from_civil(year.into(), month, day), Some(days));
        }
    }
}
