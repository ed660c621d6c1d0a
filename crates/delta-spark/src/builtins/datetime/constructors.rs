//! Makes dates, times and timestamps from their parts.

use arrow::array::ArrayRef;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Int32Type, Time64NanosecondType, TimestampMicrosecondType,
};
use delta_error::{Error, ErrorClass, Result};

use super::TITLE;
use super::rows::{Values, by_row, in_range, is_try, zone_for};
use crate::calendar::days_from_civil;
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};
use crate::zones::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, Zone, wall_clock_at};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["make_date"],
            signatures: &["make_date(year INT, month INT, day INT) -> DATE"],
            doc: "Returns the date with these parts, and fails if there is none.",
            examples: &[("make_date(2024, 2, 29)", "2024-02-29")],
            body: Body::Kernel(make_date),
        },
        Function {
            names: &["make_time"],
            signatures: &["make_time(hour INT, min INT, sec DECIMAL(16,6)) -> TIME"],
            doc: "Returns the time of day with these parts, and fails if there is none.",
            examples: &[("make_time(17, 45, 30.25)", "17:45:30.25")],
            body: Body::Kernel(make_time),
        },
        Function {
            names: &["make_timestamp", "make_timestamp_ltz"],
            signatures: &[
                "make_timestamp(year INT, month INT, day INT, hour INT, min INT, \
                 sec DECIMAL(16,6)) -> TIMESTAMP",
                "make_timestamp(year INT, month INT, day INT, hour INT, min INT, \
                 sec DECIMAL(16,6), timezone STRING) -> TIMESTAMP",
                "make_timestamp(date DATE) -> TIMESTAMP",
                "make_timestamp(date DATE, time TIME) -> TIMESTAMP",
                "make_timestamp(date DATE, time TIME, timezone STRING) -> TIMESTAMP",
            ],
            doc: "Returns the instant with this date and time in `timezone`, or else in the \
                  session's time zone. 60 seconds are the start of the next minute.",
            examples: &[
                ("make_timestamp(2024, 7, 1, 9, 30, 60, 'Europe/Vienna')", "2024-07-01 07:31:00"),
                ("make_timestamp(DATE '2024-07-01', TIME '09:30:00')", "2024-07-01 09:30:00"),
            ],
            body: Body::Kernel(make_timestamp),
        },
        Function {
            names: &["try_make_timestamp", "try_make_timestamp_ltz"],
            signatures: &[
                "try_make_timestamp(year INT, month INT, day INT, hour INT, min INT, \
                 sec DECIMAL(16,6)) -> TIMESTAMP",
                "try_make_timestamp(year INT, month INT, day INT, hour INT, min INT, \
                 sec DECIMAL(16,6), timezone STRING) -> TIMESTAMP",
                "try_make_timestamp(date DATE) -> TIMESTAMP",
                "try_make_timestamp(date DATE, time TIME) -> TIMESTAMP",
                "try_make_timestamp(date DATE, time TIME, timezone STRING) -> TIMESTAMP",
            ],
            doc: "Like `make_timestamp`, but returns NULL if there is no such date or time.",
            examples: &[("try_make_timestamp(2023, 2, 29, 0, 0, 0) IS NULL", "true")],
            body: Body::Kernel(make_timestamp),
        },
        Function {
            names: &["make_timestamp_ntz"],
            signatures: &[
                "make_timestamp_ntz(year INT, month INT, day INT, hour INT, min INT, \
                 sec DECIMAL(16,6)) -> TIMESTAMP_NTZ",
                "make_timestamp_ntz(date DATE, time TIME) -> TIMESTAMP_NTZ",
            ],
            doc: "Returns the timestamp without a zone that has this date and time.",
            examples: &[("make_timestamp_ntz(2024, 7, 1, 9, 30, 0.5)", "2024-07-01 09:30:00.5")],
            body: Body::Kernel(make_timestamp),
        },
        Function {
            names: &["try_make_timestamp_ntz"],
            signatures: &[
                "try_make_timestamp_ntz(year INT, month INT, day INT, hour INT, min INT, \
                 sec DECIMAL(16,6)) -> TIMESTAMP_NTZ",
                "try_make_timestamp_ntz(date DATE, time TIME) -> TIMESTAMP_NTZ",
            ],
            doc: "Like `make_timestamp_ntz`, but returns NULL if there is no such date or time.",
            examples: &[("try_make_timestamp_ntz(2024, 7, 1, 24, 0, 0) IS NULL", "true")],
            body: Body::Kernel(make_timestamp),
        },
    ],
};

/// Returns a reader of the dates whose year, month and day are the first three arguments.
fn dates(batch: &Batch) -> Result<impl Fn(usize) -> Result<i32> + use<>> {
    let years = Values::<Int32Type>::of(batch, 0)?;
    let months = Values::<Int32Type>::of(batch, 1)?;
    let days = Values::<Int32Type>::of(batch, 2)?;
    Ok(move |row| {
        let [year, month, day] = [years.at(row), months.at(row), days.at(row)];
        days_from_civil(year.into(), month.cast_unsigned(), day.cast_unsigned()).ok_or_else(|| {
            let message = format!("the year {year}, month {month} and day {day} are not a date");
            Error::new(ErrorClass::DatetimeFieldOutOfBounds, message)
        })
    })
}

/// Returns a reader of the microseconds since midnight, whose hour, minute and second are the
/// arguments from `first` on. The seconds may be up to `max_micros`.
fn times(
    batch: &Batch,
    first: usize,
    max_micros: i64,
) -> Result<impl Fn(usize) -> Result<i64> + use<>> {
    let hours = Values::<Int32Type>::of(batch, first)?;
    let minutes = Values::<Int32Type>::of(batch, first + 1)?;
    let seconds = Values::<Decimal128Type>::of(batch, first + 2)?;
    Ok(move |row| {
        let hour = i64::from(hours.at(row));
        let minute = i64::from(minutes.at(row));
        let micros = seconds.at(row) as i64;
        if (0..24).contains(&hour)
            && (0..60).contains(&minute)
            && (0..=max_micros).contains(&micros)
        {
            return Ok(hour * MICROS_PER_HOUR + minute * MICROS_PER_MINUTE + micros);
        }
        let is_fraction = micros > max_micros && micros < max_micros + MICROS_PER_SECOND;
        let class = if is_fraction && max_micros == MICROS_PER_MINUTE {
            ErrorClass::InvalidFractionOfSecond
        } else {
            ErrorClass::DatetimeFieldOutOfBounds
        };
        let second = micros as f64 / 1e6;
        let message =
            format!("the hour {hour}, minute {minute} and second {second} are not a time");
        Err(Error::new(class, message))
    })
}

fn make_date(batch: &Batch) -> Result<ArrayRef> {
    let date = dates(batch)?;
    by_row::<Date32Type>(batch, |row| date(row).map(Some))
}

fn make_time(batch: &Batch) -> Result<ArrayRef> {
    let time = times(batch, 0, MICROS_PER_MINUTE - 1)?;
    by_row::<Time64NanosecondType>(batch, |row| Ok(Some(time(row)? * 1_000)))
}

fn make_timestamp(batch: &Batch) -> Result<ArrayRef> {
    if batch.arity() >= 6 {
        return combine(batch, dates(batch)?, times(batch, 3, MICROS_PER_MINUTE)?);
    }
    let days = Values::<Date32Type>::of(batch, 0)?;
    let times = (batch.arity() > 1).then(|| Values::<Time64NanosecondType>::of(batch, 1));
    let times = times.transpose()?;
    let time = |row| Ok(times.as_ref().map_or(0, |nanos| nanos.at(row) / 1_000));
    combine(batch, |row| Ok(days.at(row)), time)
}

/// Combines each row's date and time in the zone that the last argument may name.
fn combine(
    batch: &Batch,
    date: impl Fn(usize) -> Result<i32>,
    time: impl Fn(usize) -> Result<i64>,
) -> Result<ArrayRef> {
    let last = batch.arity() - 1;
    let zones = batch.ty(last).is_string().then(|| batch.parsed(last, Zone::named));
    let mut zones = zones.transpose()?;
    let default = zone_for(batch, batch.result_type())?;
    let or_null = is_try(batch.name());
    by_row::<TimestampMicrosecondType>(batch, |row| {
        let named = zones.as_mut().map(|zones| zones.get(row)).transpose()?.flatten();
        let zone = named.copied().unwrap_or(default);
        match date(row).and_then(|day| Ok(wall_clock_at(day, time(row)?))) {
            Ok(wall_clock) => in_range(wall_clock.and_then(|own| zone.instant(own))),
            Err(_) if or_null => Ok(None),
            Err(error) => Err(error),
        }
    })
}
