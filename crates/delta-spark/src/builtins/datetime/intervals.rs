//! Makes intervals from their parts.

use arrow::array::ArrayRef;
use arrow::datatypes::{
    Decimal128Type, DurationMicrosecondType, Int32Type, IntervalMonthDayNanoType,
    IntervalYearMonthType,
};
use delta_error::{Error, ErrorClass, Result};

use super::TITLE;
use super::operations::interval_overflow;
use super::rows::{Values, by_row, checked, is_try};
use super::units::Span;
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};
use crate::zones::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["make_interval"],
            signatures: &[
                "make_interval(years INT = 0, months INT = 0, weeks INT = 0, days INT = 0, \
                 hours INT = 0, mins INT = 0, secs DECIMAL(18,6) = 0) -> INTERVAL",
            ],
            doc: "Returns a calendar interval, which keeps months, days and time apart. Its hours, \
                  minutes and seconds may add up to 292 years.",
            examples: &[("make_interval(1, 14, 1, 2, 25)", "2 years 2 months 9 days 25 hours")],
            body: Body::Kernel(make_interval),
        },
        Function {
            names: &["try_make_interval"],
            signatures: &[
                "try_make_interval(years INT = 0, months INT = 0, weeks INT = 0, days INT = 0, \
                 hours INT = 0, mins INT = 0, secs DECIMAL(18,6) = 0) -> INTERVAL",
            ],
            doc: "Like `make_interval`, but returns NULL if the months or days overflow.",
            examples: &[("try_make_interval(200000000) IS NULL", "true")],
            body: Body::Kernel(make_interval),
        },
        Function {
            names: &["make_ym_interval"],
            signatures: &["make_ym_interval(years INT = 0, months INT = 0) -> YEAR_MONTH"],
            doc: "Returns an interval of years and months.",
            examples: &[("make_ym_interval(2, -3)", "INTERVAL '1-9' YEAR TO MONTH")],
            body: Body::Kernel(make_ym_interval),
        },
        Function {
            names: &["make_dt_interval"],
            signatures: &["make_dt_interval(days INT = 0, hours INT = 0, mins INT = 0, \
                 secs DECIMAL(18,6) = 0) -> DAY_TIME"],
            doc: "Returns an interval of days and time.",
            examples: &[(
                "make_dt_interval(1, 25, 0, 0.5)",
                "INTERVAL '2 01:00:00.5' DAY TO SECOND",
            )],
            body: Body::Kernel(make_dt_interval),
        },
    ],
};

/// Returns a reader of `large * factor + small`, for the arguments from `first` on.
fn totals(
    batch: &Batch,
    first: usize,
    factor: i64,
) -> Result<impl Fn(usize) -> Option<i32> + use<>> {
    let large = Values::<Int32Type>::of(batch, first)?;
    let small = Values::<Int32Type>::of(batch, first + 1)?;
    Ok(move |row| (i64::from(large.at(row)) * factor + i64::from(small.at(row))).try_into().ok())
}

/// Returns a reader of the microseconds in the hours, minutes and seconds from `first` on.
fn times(batch: &Batch, first: usize) -> Result<impl Fn(usize) -> i128 + use<>> {
    let hours = Values::<Int32Type>::of(batch, first)?;
    let minutes = Values::<Int32Type>::of(batch, first + 1)?;
    let seconds = Values::<Decimal128Type>::of(batch, first + 2)?;
    Ok(move |row| {
        let whole = i64::from(hours.at(row)) * MICROS_PER_HOUR
            + i64::from(minutes.at(row)) * MICROS_PER_MINUTE;
        i128::from(whole) + seconds.at(row)
    })
}

fn make_interval(batch: &Batch) -> Result<ArrayRef> {
    let months = totals(batch, 0, 12)?;
    let days = totals(batch, 2, 7)?;
    let time = times(batch, 4)?;
    let or_null = is_try(batch.name());
    by_row::<IntervalMonthDayNanoType>(batch, |row| match (months(row), days(row)) {
        (Some(months), Some(days)) => {
            let span = Span { months: months.into(), days: days.into(), micros: time(row) as i64 };
            span.to_calendar().map(Some).ok_or_else(|| {
                Error::unsupported("a calendar interval with over 292 years in hours to seconds")
                    .with_advice("Give them as days, or use make_dt_interval")
            })
        }
        _ if or_null => Ok(None),
        _ => Err(Error::new(
            ErrorClass::ArithmeticOverflow,
            "overflow in the months or days of an interval. Use try_make_interval to get NULL \
             instead",
        )),
    })
}

fn make_ym_interval(batch: &Batch) -> Result<ArrayRef> {
    checked::<IntervalYearMonthType>(batch, totals(batch, 0, 12)?, |_| interval_overflow())
}

fn make_dt_interval(batch: &Batch) -> Result<ArrayRef> {
    let days = Values::<Int32Type>::of(batch, 0)?;
    let time = times(batch, 1)?;
    let micros =
        |row| (i128::from(days.at(row)) * i128::from(MICROS_PER_DAY) + time(row)).try_into().ok();
    checked::<DurationMicrosecondType>(batch, micros, |_| interval_overflow())
}
