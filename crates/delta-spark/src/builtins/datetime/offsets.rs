//! Moves dates and timestamps forward and back.

use arrow::array::ArrayRef;
use arrow::datatypes::{Date32Type, Int32Type, Int64Type, TimestampMicrosecondType};
use delta_error::{Error, ErrorClass, Result};

use super::TITLE;
use super::arithmetic::{self, plan_arithmetic};
use super::rows::{Values, by_row, in_range, zone_for};
use super::units::{Span, Unit, add_months};
use crate::calendar::{civil_from_days, days_in_month, weekday};
use crate::date_patterns::WEEKDAYS;
use crate::expression::{Batch, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: arithmetic::KERNELS,
    functions: &[
        Function {
            names: &["date_add", "dateadd"],
            signatures: &["date_add(date DATE, days ANY) -> DATE"],
            doc: "Returns the date `days` days after `date`. With a unit first, it is \
                  `timestampadd`.",
            examples: &[("date_add('2024-02-27', 3)", "2024-03-01")],
            body: Body::Build(|call| move_by_days(call, "+")),
        },
        Function {
            names: &["date_sub"],
            signatures: &["date_sub(date DATE, days ANY) -> DATE"],
            doc: "Returns the date `days` days before `date`.",
            examples: &[("date_sub('2024-03-01', 1)", "2024-02-29")],
            body: Body::Build(|call| move_by_days(call, "-")),
        },
        Function {
            names: &["add_months"],
            signatures: &["add_months(date DATE, months INT) -> DATE"],
            doc: "Returns the date `months` months after `date`. If that month is too short, it \
                  is the month's last day.",
            examples: &[
                ("add_months('2024-01-31', 1)", "2024-02-29"),
                ("add_months('2024-02-29', -11)", "2023-03-29"),
            ],
            body: Body::Kernel(|batch| {
                let days = Values::<Date32Type>::of(batch, 0)?;
                let months = Values::<Int32Type>::of(batch, 1)?;
                by_row::<Date32Type>(batch, |row| {
                    in_range(add_months(days.at(row), months.at(row).into()))
                })
            }),
        },
        Function {
            names: &["timestampadd"],
            signatures: &["timestampadd(unit STRING, count BIGINT, time TIMESTAMP|TIMESTAMP_NTZ)"],
            doc: "Returns `time` plus `count` units. The unit is one of the keywords YEAR, \
                  QUARTER, MONTH, WEEK, DAY, DAYOFYEAR, HOUR, MINUTE, SECOND, MILLISECOND and \
                  MICROSECOND. Days and longer units keep the time of day across a clock change.",
            examples: &[(
                "timestampadd(QUARTER, -1, '2024-05-31 08:00:00')",
                "2024-02-29 08:00:00",
            )],
            body: Body::Prepared(|call| Ok(call.args[2].ty.clone()), timestampadd),
        },
        Function {
            names: &["last_day"],
            signatures: &["last_day(date DATE) -> DATE"],
            doc: "Returns the last day of the month that `date` is in.",
            examples: &[("last_day('2100-02-03')", "2100-02-28")],
            body: Body::Kernel(|batch| {
                let days = Values::<Date32Type>::of(batch, 0)?;
                by_row::<Date32Type>(batch, |row| {
                    let (year, month, day) = civil_from_days(days.at(row));
                    let rest = days_in_month(year.into(), month) - day;
                    in_range(days.at(row).checked_add_unsigned(rest))
                })
            }),
        },
        Function {
            names: &["next_day"],
            signatures: &["next_day(date DATE, weekday STRING) -> DATE"],
            doc: "Returns the first date after `date` that is a `weekday`, which is an English \
                  name or its first two or three letters.",
            examples: &[("next_day('2024-03-09', 'sat')", "2024-03-16")],
            body: Body::Kernel(next_day),
        },
    ],
};

fn move_by_days(mut call: Call, operator: &str) -> Result<Typed> {
    // A parameter of the type INT would also take a fraction, and truncate it.
    let days = &call.args[1].ty;
    if !days.is_integral() && !matches!(days, Type::Null | Type::String) {
        return Err(call.mismatch("a date and a whole number of days"));
    }
    call.cast(1, &Type::Int)?;
    plan_arithmetic(call.cx, operator, call.take()?, false)
}

fn timestampadd(batch: &Batch) -> Result<ArrayRef> {
    let mut units = batch.parsed(0, Unit::of_timestamps)?;
    let counts = Values::<Int64Type>::of(batch, 1)?;
    let times = Values::<TimestampMicrosecondType>::of(batch, 2)?;
    let zone = zone_for(batch, batch.ty(2))?;
    by_row::<TimestampMicrosecondType>(batch, |row| {
        let span = units.get(row)?.and_then(|unit| Span::of_units(*unit, counts.at(row)));
        in_range(span.and_then(|span| span.after_instant(times.at(row), zone)))
    })
}

fn parse_weekday(text: &str) -> Result<u32> {
    let is_named = |name: &&str| {
        [&name[..2], &name[..3], name].iter().any(|own| own.eq_ignore_ascii_case(text))
    };
    WEEKDAYS.iter().position(is_named).map(|index| index as u32).ok_or_else(|| {
        let message = format!("'{text}' is not a day of the week. Write it like 'Mon' or 'Monday'");
        Error::new(ErrorClass::IllegalDayOfWeek, message)
    })
}

fn next_day(batch: &Batch) -> Result<ArrayRef> {
    let days = Values::<Date32Type>::of(batch, 0)?;
    let mut weekdays = batch.parsed(1, parse_weekday)?;
    by_row::<Date32Type>(batch, |row| {
        let Some(wanted) = weekdays.get(row)? else { return Ok(None) };
        let day = days.at(row);
        in_range(day.checked_add_unsigned((wanted + 6 - weekday(day)) % 7 + 1))
    })
}
