//! The parts of dates and times, each by its own function.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, StringViewArray};
use arrow::datatypes::{Date32Type, Int32Type, Time64NanosecondType, TimestampMicrosecondType};
use delta_error::Result;

use super::TITLE;
use super::rows::{map, zone_for};
use crate::calendar::{civil_from_days, day_of_year, weekday};
use crate::date_patterns::{MONTHS, WEEKDAYS};
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};
use crate::types::Type;
use crate::zones::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        // By this name, `delta-exec` turns a comparison of a year into a range of dates.
        Function {
            names: &["year"],
            signatures: &["year(date DATE) -> INT"],
            doc: "Returns the year of `date`.",
            examples: &[
                ("year('2024-03-09')", "2024"),
                ("year(make_date(300000, 1, 1))", "300000"),
            ],
            body: Body::Kernel(|batch| {
                map::<Date32Type, Int32Type>(batch, |days| civil_from_days(days).0)
            }),
        },
        Function {
            names: &["quarter"],
            signatures: &["quarter(date DATE) -> INT"],
            doc: "Returns the quarter of `date`, from 1 to 4.",
            examples: &[("quarter('2024-10-01')", "4")],
            body: Body::Kernel(|batch| of_date(batch, |days| civil_from_days(days).1.div_ceil(3))),
        },
        Function {
            names: &["month"],
            signatures: &["month(date DATE) -> INT"],
            doc: "Returns the month of `date`, from 1 to 12.",
            examples: &[("month('2024-03-09')", "3")],
            body: Body::Kernel(|batch| of_date(batch, |days| civil_from_days(days).1)),
        },
        Function {
            names: &["day", "dayofmonth"],
            signatures: &["day(date DATE) -> INT"],
            doc: "Returns the day of the month of `date`.",
            examples: &[("day('2024-03-09')", "9")],
            body: Body::Kernel(|batch| of_date(batch, |days| civil_from_days(days).2)),
        },
        Function {
            names: &["dayofyear"],
            signatures: &["dayofyear(date DATE) -> INT"],
            doc: "Returns the day of the year of `date`, from 1 to 366.",
            examples: &[("dayofyear('2024-03-09')", "69")],
            body: Body::Kernel(|batch| of_date(batch, day_of_year)),
        },
        Function {
            names: &["dayofweek"],
            signatures: &["dayofweek(date DATE) -> INT"],
            doc: "Returns the day of the week, from 1 for Sunday to 7 for Saturday.",
            examples: &[("dayofweek('2024-03-10')", "1")],
            body: Body::Kernel(|batch| of_date(batch, |days| (weekday(days) + 1) % 7 + 1)),
        },
        Function {
            names: &["weekday"],
            signatures: &["weekday(date DATE) -> INT"],
            doc: "Returns the day of the week, from 0 for Monday to 6 for Sunday.",
            examples: &[("weekday('2024-03-10')", "6")],
            body: Body::Kernel(|batch| of_date(batch, weekday)),
        },
        Function {
            names: &["weekofyear"],
            signatures: &["weekofyear(date DATE) -> INT"],
            doc: "Returns the ISO week of `date`. Weeks start on Monday, and week 1 has the \
                  year's first Thursday.",
            examples: &[("weekofyear('2024-12-30')", "1"), ("weekofyear('2021-01-03')", "53")],
            body: Body::Kernel(|batch| {
                of_date(batch, |days| day_of_year(thursday_of(days)).div_ceil(7))
            }),
        },
        Function {
            names: &["dayname"],
            signatures: &["dayname(date DATE) -> STRING"],
            doc: "Returns the first three letters of the English name of the weekday.",
            examples: &[("dayname('2024-03-09')", "Sat")],
            body: Body::Kernel(|batch| short_names(batch, |days| WEEKDAYS[weekday(days) as usize])),
        },
        Function {
            names: &["monthname"],
            signatures: &["monthname(date DATE) -> STRING"],
            doc: "Returns the first three letters of the English name of the month.",
            examples: &[("monthname('2024-03-09')", "Mar")],
            body: Body::Kernel(|batch| {
                short_names(batch, |days| MONTHS[civil_from_days(days).1 as usize - 1])
            }),
        },
        Function {
            names: &["hour"],
            signatures: &["hour(time TIMESTAMP|TIMESTAMP_NTZ|TIME) -> INT"],
            doc: "Returns the hour of `time`, from 0 to 23.",
            examples: &[("hour('2024-03-09 17:45:30')", "17")],
            body: Body::Kernel(|batch| {
                of_time::<Int32Type>(batch, |micros| (micros / MICROS_PER_HOUR) as i32)
            }),
        },
        Function {
            names: &["minute"],
            signatures: &["minute(time TIMESTAMP|TIMESTAMP_NTZ|TIME) -> INT"],
            doc: "Returns the minute of `time`, from 0 to 59.",
            examples: &[("minute(TIME '17:45:30')", "45")],
            body: Body::Kernel(|batch| {
                of_time::<Int32Type>(batch, |micros| (micros / MICROS_PER_MINUTE % 60) as i32)
            }),
        },
        Function {
            names: &["second"],
            signatures: &["second(time TIMESTAMP|TIMESTAMP_NTZ|TIME) -> INT"],
            doc: "Returns the whole seconds of `time`, from 0 to 59.",
            examples: &[("second('1950-03-09 17:45:30.9')", "30")],
            body: Body::Kernel(|batch| {
                of_time::<Int32Type>(batch, |micros| (micros / MICROS_PER_SECOND % 60) as i32)
            }),
        },
    ],
};

/// Returns the Thursday of a date's week, which decides the week's year and number.
pub(super) fn thursday_of(days: i32) -> i32 {
    days.saturating_add(3 - weekday(days).cast_signed())
}

pub(super) fn of_date(batch: &Batch, part: impl Fn(i32) -> u32) -> Result<ArrayRef> {
    map::<Date32Type, Int32Type>(batch, |days| part(days).cast_signed())
}

/// Applies `part` to the microseconds since midnight of a time or timestamp.
pub(super) fn of_time<T: ArrowPrimitiveType>(
    batch: &Batch,
    part: impl Fn(i64) -> T::Native,
) -> Result<ArrayRef> {
    if matches!(batch.ty(0), Type::Time(_)) {
        return map::<Time64NanosecondType, T>(batch, |nanos| part(nanos / 1_000));
    }
    let zone = zone_for(batch, batch.ty(0))?;
    map::<TimestampMicrosecondType, T>(batch, |instant| part(zone.day_and_time(instant).1))
}

fn short_names(batch: &Batch, name: fn(i32) -> &'static str) -> Result<ArrayRef> {
    let dates = batch.primitives::<Date32Type>(0)?;
    Ok(Arc::new(dates.iter().map(|days| name(days?).get(..3)).collect::<StringViewArray>()))
}
