//! Truncates dates and times to the start of a unit.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Date32Type, Time64NanosecondType, TimestampMicrosecondType};
use delta_error::Result;

use super::TITLE;
use super::rows::{Values, by_row, in_range, out_of_range};
use super::units::{Unit, time_unit};
use crate::calendar::{civil_from_days, day_of_year, days_from_civil, weekday};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;
use crate::zones::{MICROS_PER_DAY, Zone};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[TRUNC_DATE],
    functions: &[
        Function {
            names: &["date_trunc", "datetrunc"],
            signatures: &["date_trunc(unit STRING, time TIMESTAMP|DATE) -> TIMESTAMP"],
            doc: "Returns the start of the YEAR (YYYY, YY), QUARTER, MONTH (MON, MM), WEEK, DAY \
                  (DD), HOUR, MINUTE, SECOND, MILLISECOND or MICROSECOND that `time` is in. A \
                  week starts on Monday. Any other unit gives NULL.",
            examples: &[
                ("date_trunc('week', '2024-03-09 17:45:30')", "2024-03-04 00:00:00"),
                ("date_trunc('minute', '1950-03-09 17:45:30')", "1950-03-09 17:45:00"),
            ],
            body: Body::Kernel(date_trunc),
        },
        Function {
            names: &["trunc"],
            signatures: &[
                "trunc(date DATE, unit STRING) -> DATE",
                "trunc(number NUMERIC)",
                "trunc(number NUMERIC, digits INTEGRAL)",
            ],
            doc: "Returns the first day of the YEAR (YYYY, YY), QUARTER, MONTH (MON, MM) or WEEK \
                  that `date` is in. Any other unit gives NULL. Of a number, it drops the digits \
                  after the point, or all but `digits` of them.",
            examples: &[("trunc('2024-05-09', 'quarter')", "2024-04-01"), ("trunc(-2.7D)", "-2.0")],
            body: Body::Build(trunc),
        },
        Function {
            names: &["time_trunc"],
            signatures: &["time_trunc(unit STRING, time TIME) -> TIME"],
            doc: "Returns the start of the HOUR, MINUTE, SECOND, MILLISECOND or MICROSECOND that \
                  `time` is in.",
            examples: &[("time_trunc('minute', TIME '17:45:30')", "17:45:00")],
            body: Body::Prepared(|call| Ok(call.args[1].ty.clone()), time_trunc),
        },
    ],
};

const TRUNC_DATE: Kernel = Kernel::new("trunc_date", |batch| {
    let mut units = batch.parsed(1, parse_unit)?;
    if batch.constant(1).is_some()
        && let Some(&Some(unit @ (Unit::Months(_) | Unit::Days(2..)))) = units.get(0)?
    {
        let days = batch.primitives::<Date32Type>(0)?;
        let first = |day| first_day(unit, day).ok_or_else(out_of_range);
        return Ok(Arc::new(days.try_unary::<_, Date32Type, _>(first)?));
    }
    let days = Values::<Date32Type>::of(batch, 0)?;
    by_row::<Date32Type>(batch, |row| match units.get(row)?.copied().flatten() {
        None | Some(Unit::Micros(_) | Unit::Days(1)) => Ok(None),
        Some(unit) => in_range(first_day(unit, days.at(row))),
    })
});

fn trunc(call: Call) -> Result<Typed> {
    if call.signature == 0 {
        return Ok(call.cx.kernel(TRUNC_DATE, call.args, Type::Date));
    }
    let (expr, actual) = call.cx.foreign(datafusion::functions::math::trunc(), call.args)?;
    Ok(call.cx.adopt(expr, &actual, Type::from_arrow(&actual)?))
}

/// An unknown name gives `None`, so that the function returns NULL.
fn parse_unit(name: &str) -> Result<Option<Unit>> {
    Ok(Unit::named(match name.to_lowercase().as_str() {
        "dd" => "day",
        "mon" | "mm" => "month",
        "yyyy" | "yy" => "year",
        _ => name,
    }))
}

/// Returns the first day of the week or the months that `day` is in.
#[inline]
fn first_day(unit: Unit, day: i32) -> Option<i32> {
    match unit {
        Unit::Months(1) => day.checked_sub_unsigned(civil_from_days(day).2 - 1),
        Unit::Months(12) => day.checked_sub_unsigned(day_of_year(day) - 1),
        Unit::Months(months) => {
            let (year, month, _) = civil_from_days(day);
            days_from_civil(year.into(), month - (month - 1) % months as u32, 1)
        }
        _ => day.checked_sub_unsigned(weekday(day)),
    }
}

/// Truncates an instant by its wall-clock time in `zone`.
#[inline]
fn first_instant(unit: Unit, instant: i64, zone: Zone) -> Option<i64> {
    let length = match unit {
        Unit::Micros(length) => length,
        Unit::Days(1) => MICROS_PER_DAY,
        _ => return zone.start_of_day(first_day(unit, zone.day(instant))?),
    };
    zone.change_wall_clock(instant, |time| time.checked_sub(time.rem_euclid(length)))
}

fn date_trunc(batch: &Batch) -> Result<ArrayRef> {
    let mut units = batch.parsed(0, parse_unit)?;
    let zone = Zone::named(batch.time_zone())?;
    // Arrow's cast of a date to a timestamp would take longer than the truncation.
    let times = if *batch.ty(1) == Type::Date {
        let days = batch.primitives::<Date32Type>(1)?;
        days.try_unary(|day| zone.start_of_day(day).ok_or_else(out_of_range))?
    } else {
        batch.primitives::<TimestampMicrosecondType>(1)?
    };
    if batch.constant(0).is_some()
        && let Some(&Some(unit)) = units.get(0)?
    {
        let starts = times.try_unary::<_, TimestampMicrosecondType, _>(|time| {
            first_instant(unit, time, zone).ok_or_else(out_of_range)
        });
        return Ok(Arc::new(starts?));
    }
    by_row::<TimestampMicrosecondType>(batch, |row| match units.get(row)?.copied().flatten() {
        Some(unit) => in_range(first_instant(unit, times.value(row), zone)),
        None => Ok(None),
    })
}

fn time_trunc(batch: &Batch) -> Result<ArrayRef> {
    let mut units = batch.parsed(0, time_unit)?;
    let times = Values::<Time64NanosecondType>::of(batch, 1)?;
    by_row::<Time64NanosecondType>(batch, |row| {
        Ok(units.get(row)?.map(|length| times.at(row) / length * length))
    })
}
