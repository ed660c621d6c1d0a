//! Rebases dates and timestamps that old Spark versions wrote in the Julian calendar.
//!
//! Spark 2, and later versions in legacy mode, use the Julian calendar for days before 1582-10-15.
//! Without rebasing, `1000-01-01` would be read as `1000-01-06`. The file's footer says when this
//! applies.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono::{DateTime, NaiveDate};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::FileMetaData;

/// 1582-10-15 and 1900-01-01, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const FIRST_DAY_OF_1900: i64 = -25_567;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The calendar in which a file stores dates and timestamps. See [`crate::ParquetFile::calendar`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Calendar {
    has_julian_dates: bool,
    has_julian_times: bool,
    /// Whether the writer's time zone was not UTC. Legacy timestamps before 1900 then also depend
    /// on Java's historical offsets for that zone.
    has_local_times: bool,
}

impl Calendar {
    pub(crate) fn of(footer: &FileMetaData) -> Self {
        let entry = |name| {
            footer
                .key_value_metadata()?
                .iter()
                .find(|entry| entry.key.strip_prefix("org.apache.spark.") == Some(name))
        };
        let text = |name| entry(name)?.value.as_deref();
        let is_legacy = |flag, fixed_in| {
            entry(flag).is_some()
                || text("version").is_some_and(|version| {
                    major_minor(version).is_some_and(|version| version < fixed_in)
                })
        };
        let has_julian_dates = is_legacy("legacyDateTime", (3, 0));
        let has_int96 = footer
            .schema_descr()
            .columns()
            .iter()
            .any(|column| column.physical_type() == PhysicalType::INT96);
        Self {
            has_julian_dates,
            has_julian_times: if has_int96 {
                is_legacy("legacyINT96", (3, 1))
            } else {
                has_julian_dates
            },
            has_local_times: text("timeZone")
                .is_some_and(|zone| !["UTC", "Etc/UTC", "GMT", "Z", "+00:00"].contains(&zone)),
        }
    }

    /// Returns whether the file uses the proleptic Gregorian calendar, so that no value needs
    /// rebasing.
    pub(crate) fn is_modern(self) -> bool {
        !self.has_julian_dates && !self.has_julian_times
    }

    /// Rebases Julian dates and timestamps to the proleptic Gregorian calendar, keeping their year,
    /// month and day. A February 29 that only the Julian calendar has becomes March 1. Other arrays
    /// are returned unchanged.
    ///
    /// # Errors
    ///
    /// Fails for a legacy timestamp before 1900 from a writer outside UTC, or a value that is out
    /// of range.
    pub fn rebase(self, values: ArrayRef) -> Result<ArrayRef, ArrowError> {
        let too_early = || {
            ArrowError::ComputeError("it holds a time before 1900 in Spark's legacy calendar, which only Spark can convert".to_owned())
        };
        Ok(match values.data_type() {
            DataType::Date32 if self.has_julian_dates => {
                let convert = |day: i32| {
                    gregorian(day.into()).and_then(|day| day.try_into().ok()).ok_or_else(too_early)
                };
                Arc::new(
                    values.as_primitive::<Date32Type>().try_unary::<_, Date32Type, _>(convert)?,
                )
            }
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) if self.has_julian_times => {
                let convert = |micros: i64| {
                    let day = Some(micros.div_euclid(MICROS_PER_DAY))
                        .filter(|day| !self.has_local_times || *day >= FIRST_DAY_OF_1900);
                    let shift = day.and_then(|day| Some(gregorian(day)? - day));
                    shift
                        .and_then(|shift| micros.checked_add(shift * MICROS_PER_DAY))
                        .ok_or_else(too_early)
                };
                let times = values
                    .as_primitive::<TimestampMicrosecondType>()
                    .try_unary::<_, TimestampMicrosecondType, _>(convert)?;
                Arc::new(times.with_data_type(values.data_type().clone()))
            }
            _ => values,
        })
    }
}

fn major_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// Converts a day number from Spark's legacy calendar to the proleptic Gregorian calendar. Both
/// count days since 1970.
fn gregorian(day: i64) -> Option<i64> {
    if day >= FIRST_GREGORIAN_DAY {
        return Some(day);
    }
    // Counted from the Julian March 1 of the year 0, every fourth year ends in a leap day.
    let since_year_0 = day + 719_470;
    let year = (4 * since_year_0 + 3).div_euclid(1_461);
    let day_of_year = since_year_0 - (1_461 * year).div_euclid(4);
    let march = NaiveDate::from_ymd_opt(year.try_into().ok()?, 3, 1)?;
    Some((march - DateTime::UNIX_EPOCH.date_naive()).num_days() + day_of_year)
}
