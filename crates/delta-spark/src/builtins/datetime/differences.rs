//! Counts the units between two dates or times.

use arrow::array::ArrayRef;
use arrow::datatypes::{
    Date32Type, Float64Type, Int32Type, Int64Type, Time64NanosecondType, TimestampMicrosecondType,
};
use delta_error::Result;

use super::TITLE;
use super::rows::{Values, by_row, in_range};
use super::units::{Unit, time_unit};
use crate::calendar::{civil_from_days, days_in_month};
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};
use crate::zones::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["datediff", "date_diff"],
            signatures: &["datediff(end DATE, start DATE) -> INT"],
            doc: "Returns the number of days from `start` to `end`. With a unit first, it is \
                  `timestampdiff`, where `start` comes first.",
            examples: &[("datediff('2024-03-01', '2024-02-01')", "29")],
            body: Body::Kernel(datediff),
        },
        Function {
            names: &["timestampdiff", "timediff"],
            signatures: &["timestampdiff(unit STRING, start TIMESTAMP, end TIMESTAMP) -> BIGINT"],
            doc: "Returns the number of whole units from `start` to `end`, by the clock of the \
                  session's time zone. The unit is a keyword, as for `timestampadd`.",
            examples: &[
                ("timestampdiff(MONTH, '2024-01-15 12:00:00', '2024-03-15 11:00:00')", "1"),
                ("timestampdiff(HOUR, '2024-01-15 12:00:00', '2024-01-15 09:30:00')", "-2"),
            ],
            body: Body::Kernel(timestampdiff),
        },
        Function {
            names: &["time_diff"],
            signatures: &["time_diff(unit STRING, start TIME, end TIME) -> BIGINT"],
            doc: "Returns the number of whole units from `start` to `end`. The unit is HOUR, \
                  MINUTE, SECOND, MILLISECOND or MICROSECOND.",
            examples: &[("time_diff('minute', TIME '08:15:30', TIME '09:00:00')", "44")],
            body: Body::Kernel(|batch| {
                let mut units = batch.parsed(0, time_unit)?;
                let starts = Values::<Time64NanosecondType>::of(batch, 1)?;
                let ends = Values::<Time64NanosecondType>::of(batch, 2)?;
                by_row::<Int64Type>(batch, |row| {
                    Ok(units.get(row)?.map(|length| (ends.at(row) - starts.at(row)) / length))
                })
            }),
        },
        Function {
            names: &["months_between"],
            signatures: &[
                "months_between(end TIMESTAMP, start TIMESTAMP, roundOff BOOLEAN = true) -> DOUBLE",
            ],
            doc: "Returns the months from `start` to `end`. The number is whole if both are on \
                  the same day of the month, or on the last. Otherwise the rest counts in months \
                  of 31 days, rounded to 8 digits if `roundOff`.",
            examples: &[
                ("months_between('2024-04-30', '2024-01-31')", "3.0"),
                ("months_between('2024-03-11 12:00:00', '2024-01-10')", "2.0483871"),
            ],
            body: Body::Kernel(months_between),
        },
    ],
};

fn datediff(batch: &Batch) -> Result<ArrayRef> {
    let ends = Values::<Date32Type>::of(batch, 0)?;
    let starts = Values::<Date32Type>::of(batch, 1)?;
    by_row::<Int32Type>(batch, |row| in_range(ends.at(row).checked_sub(starts.at(row))))
}

/// Returns the months since the year 0, and the day of the month.
fn month_and_day(days: i32) -> (i64, i64) {
    let (year, month, day) = civil_from_days(days);
    (i64::from(year) * 12 + i64::from(month), day.into())
}

fn units_between(unit: Unit, start: i64, end: i64, zone: Zone) -> Option<i64> {
    let (start_day, start_time) = zone.day_and_time(start);
    let (end_day, end_time) = zone.day_and_time(end);
    let micros = i128::from(end_day - start_day) * i128::from(MICROS_PER_DAY)
        + i128::from(end_time - start_time);
    let whole_days = || (micros / i128::from(MICROS_PER_DAY)) as i32;
    Some(match unit {
        Unit::Micros(length) => (micros / i128::from(length)).try_into().ok()?,
        Unit::Days(length) => i64::from(whole_days()) / length,
        Unit::Months(length) => {
            // No month has 32 days, so the division drops a month that is not complete.
            let position = |(month, day)| month * 32 + day;
            let start: i64 = position(month_and_day(start_day));
            (position(month_and_day(start_day + whole_days())) - start) / 32 / length
        }
    })
}

fn timestampdiff(batch: &Batch) -> Result<ArrayRef> {
    let mut units = batch.parsed(0, Unit::of_timestamps)?;
    let starts = Values::<TimestampMicrosecondType>::of(batch, 1)?;
    let ends = Values::<TimestampMicrosecondType>::of(batch, 2)?;
    let zone = Zone::named(batch.time_zone())?;
    by_row::<Int64Type>(batch, |row| {
        let Some(unit) = units.get(row)? else { return Ok(None) };
        in_range(units_between(*unit, starts.at(row), ends.at(row), zone))
    })
}

fn fractional_months(start: i64, end: i64, zone: Zone) -> Option<f64> {
    let is_last = |days| {
        let (year, month, day) = civil_from_days(days);
        day == days_in_month(year.into(), month)
    };
    let seconds =
        |instant| Some((instant - zone.start_of_day(zone.day(instant))?) / MICROS_PER_SECOND);
    let (start_month, start_day) = month_and_day(zone.day(start));
    let (end_month, end_day) = month_and_day(zone.day(end));
    let months = (end_month - start_month) as f64;
    if start_day == end_day || (is_last(zone.day(start)) && is_last(zone.day(end))) {
        return Some(months);
    }
    let rest = (end_day - start_day) * 86_400 + seconds(end)? - seconds(start)?;
    Some(months + rest as f64 / (31.0 * 86_400.0))
}

fn months_between(batch: &Batch) -> Result<ArrayRef> {
    let ends = Values::<TimestampMicrosecondType>::of(batch, 0)?;
    let starts = Values::<TimestampMicrosecondType>::of(batch, 1)?;
    let rounds = batch.booleans(2)?;
    let zone = Zone::named(batch.time_zone())?;
    by_row::<Float64Type>(batch, |row| {
        let round = |months: f64| (months * 1e8 + 0.5).floor() / 1e8;
        let months = fractional_months(starts.at(row), ends.at(row), zone);
        in_range(if rounds.value(row) { months.map(round) } else { months })
    })
}
