//! The parts of dates, times and intervals, chosen by name.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float64Type, Int8Type,
    Int32Type, IntervalMonthDayNanoType, IntervalYearMonthType, TimestampMicrosecondType,
};
use delta_error::{Error, ErrorClass, Result, suggestion};

use super::TITLE;
use super::parts::{of_date, of_time, thursday_of};
use super::rows::map;
use super::units::Span;
use crate::calendar::{civil_from_days, weekday};
use crate::expression::{Batch, Context, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{IntervalField, Type};
use crate::zones::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[
        YEAR_OF_WEEK,
        ISO_WEEKDAY,
        EPOCH,
        MILLISECONDS,
        MICROSECONDS,
        YEARS,
        MONTHS,
        DAYS,
        HOURS,
        MINUTES,
        SECONDS,
    ],
    functions: &[Function {
        names: &["extract", "date_part", "datepart"],
        signatures: &["extract(field STRING, source ANY)"],
        doc: "Returns a part of a date, time, timestamp or interval. It is also written \
              `extract(field FROM source)`. The fields are YEAR, MONTH, DAY, HOUR, MINUTE and \
              SECOND, which includes the fraction. A date or timestamp also has QUARTER, WEEK, \
              YEAROFWEEK, DOY, DAYOFWEEK (from 1 for Sunday), DAYOFWEEK_ISO (from 1 for Monday) \
              and, unlike in Spark, EPOCH (the seconds since 1970) and MILLISECOND and \
              MICROSECOND (of the minute).",
        examples: &[
            ("extract(YEAROFWEEK FROM DATE '2024-12-30')", "2025"),
            ("extract(SECOND FROM TIMESTAMP '2024-03-09 17:45:30.25')", "30.250000"),
            ("date_part('hour', INTERVAL '-3 14:20' DAY TO MINUTE)", "-14"),
        ],
        body: Body::Build(extract),
    }],
};

const SECONDS_TYPE: Type = Type::Decimal(8, 6);

const YEAR_OF_WEEK: Kernel = Kernel::new("extract_year_of_week", |batch| {
    map::<Date32Type, Int32Type>(batch, |days| civil_from_days(thursday_of(days)).0)
});
const ISO_WEEKDAY: Kernel =
    Kernel::new("extract_iso_weekday", |batch| of_date(batch, |days| weekday(days) + 1));
const EPOCH: Kernel = Kernel::new("extract_epoch", |batch| {
    map::<TimestampMicrosecondType, Float64Type>(batch, |micros| micros as f64 / 1e6)
});
const MILLISECONDS: Kernel = Kernel::new("extract_milliseconds", |batch| {
    of_time::<Int32Type>(batch, |micros| (micros % MICROS_PER_MINUTE / 1000) as i32)
});
const MICROSECONDS: Kernel = Kernel::new("extract_microseconds", |batch| {
    of_time::<Int32Type>(batch, |micros| (micros % MICROS_PER_MINUTE) as i32)
});
const YEARS: Kernel = Kernel::new("extract_years", |batch| {
    of_interval::<Int32Type>(batch, |span| (span.months / 12) as i32)
});
const MONTHS: Kernel = Kernel::new("extract_months", |batch| {
    of_interval::<Int8Type>(batch, |span| (span.months % 12) as i8)
});
const DAYS: Kernel = Kernel::new("extract_days", |batch| {
    of_interval::<Int32Type>(batch, |span| (span.days + span.micros / MICROS_PER_DAY) as i32)
});
const HOURS: Kernel = Kernel::new("extract_hours", |batch| {
    of_interval::<Int8Type>(batch, |span| (span.micros / MICROS_PER_HOUR % 24) as i8)
});
const MINUTES: Kernel = Kernel::new("extract_minutes", |batch| {
    of_interval::<Int8Type>(batch, |span| (span.micros / MICROS_PER_MINUTE % 60) as i8)
});
const SECONDS: Kernel = Kernel::new("extract_seconds", |batch| {
    let of_minute = |micros: i64| i128::from(micros % MICROS_PER_MINUTE);
    let seconds = match batch.ty(0) {
        Type::DayTime(..) | Type::CalendarInterval => {
            of_interval::<Decimal128Type>(batch, |span| of_minute(span.micros))?
        }
        _ => of_time::<Decimal128Type>(batch, of_minute)?,
    };
    let seconds = seconds.as_primitive::<Decimal128Type>().clone();
    Ok(Arc::new(seconds.with_data_type(DataType::Decimal128(8, 6))))
});

fn of_interval<T: ArrowPrimitiveType>(
    batch: &Batch,
    part: impl Fn(Span) -> T::Native,
) -> Result<ArrayRef> {
    match batch.ty(0) {
        Type::YearMonth(..) => {
            map::<IntervalYearMonthType, T>(batch, |months| part(Span::of_months(months)))
        }
        Type::DayTime(..) => {
            map::<DurationMicrosecondType, T>(batch, |micros| part(Span::of_day_time(micros)))
        }
        _ => map::<IntervalMonthDayNanoType, T>(batch, |own| part(Span::of_calendar(own))),
    }
}

/// The fields that are suggested for a misspelt one.
const FIELDS: [&str; 11] = [
    "year",
    "yearofweek",
    "quarter",
    "month",
    "week",
    "day",
    "dayofweek",
    "doy",
    "hour",
    "minute",
    "second",
];

/// Returns the usual one of a field's lower-case names.
fn usual_name(field: &str) -> &str {
    match field {
        "y" | "years" | "yr" | "yrs" => "year",
        "qtr" => "quarter",
        "mon" | "mons" | "months" => "month",
        "w" | "week" | "weeks" => "weekofyear",
        "d" | "days" => "day",
        "dow" => "dayofweek",
        "dow_iso" | "isodow" => "dayofweek_iso",
        "isoyear" => "yearofweek",
        "doy" => "dayofyear",
        "h" | "hours" | "hr" | "hrs" => "hour",
        "m" | "min" | "mins" | "minutes" => "minute",
        "s" | "sec" | "secs" | "seconds" => "second",
        "ms" | "msec" | "msecs" | "milliseconds" => "millisecond",
        "us" | "usec" | "usecs" | "microseconds" => "microsecond",
        other => other,
    }
}

fn extract(mut call: Call) -> Result<Typed> {
    let cx = call.cx;
    let Some(written) = call.constant_text(0)? else { return cx.null(Type::Double) };
    let lower = written.to_lowercase();
    let field = usual_name(&lower);
    let [_, source] = call.take()?;
    let ty = source.ty.clone();
    let part = match ty {
        Type::YearMonth(..) | Type::DayTime(..) | Type::CalendarInterval => {
            interval_part(cx, field, source)
        }
        Type::Time(_) if !matches!(field, "hour" | "minute" | "second") => None,
        Type::Time(_) | Type::Null | Type::String => datetime_part(cx, field, source)?,
        _ if ty.is_datetime() => datetime_part(cx, field, source)?,
        _ => {
            let message = format!("`{}` needs a date, time or interval, not {ty}", call.name);
            return Err(Error::new(ErrorClass::DatatypeMismatch, message));
        }
    };
    part.ok_or_else(|| {
        let is_known = FIELDS.iter().any(|own| usual_name(own) == field);
        let advice = if is_known { String::new() } else { suggestion(&written, FIELDS) };
        let message = format!("a value of the type {ty} has no field `{written}`{advice}");
        Error::new(ErrorClass::InvalidExtractField, message)
    })
}

fn datetime_part(cx: &Context, field: &str, source: Typed) -> Result<Option<Typed>> {
    let with_time = |source: Typed| match source.ty {
        // A time that was read from a string may have more digits than its type.
        Type::Time(precision) => cx.cast(cx.cast(source, &Type::Time(6))?, &Type::Time(precision)),
        Type::TimestampNtz => Ok(source),
        _ => cx.cast(source, &Type::Timestamp),
    };
    Ok(Some(match field {
        "year" | "quarter" | "month" | "weekofyear" | "day" | "dayofweek" | "dayofyear"
        | "hour" | "minute" => cx.call(field, [source])?,
        "yearofweek" => cx.kernel(YEAR_OF_WEEK, [cx.cast(source, &Type::Date)?], Type::Int),
        "dayofweek_iso" => cx.kernel(ISO_WEEKDAY, [cx.cast(source, &Type::Date)?], Type::Int),
        "second" => cx.kernel(SECONDS, [with_time(source)?], SECONDS_TYPE),
        "millisecond" => cx.kernel(MILLISECONDS, [with_time(source)?], Type::Int),
        "microsecond" => cx.kernel(MICROSECONDS, [with_time(source)?], Type::Int),
        "epoch" => cx.kernel(EPOCH, [with_time(source)?], Type::Double),
        _ => return Ok(None),
    }))
}

fn interval_part(cx: &Context, field: &str, source: Typed) -> Option<Typed> {
    let (field, kernel, result) = match field {
        "year" => (IntervalField::Year, YEARS, Type::Int),
        "month" => (IntervalField::Month, MONTHS, Type::TinyInt),
        "day" => (IntervalField::Day, DAYS, Type::Int),
        "hour" => (IntervalField::Hour, HOURS, Type::TinyInt),
        "minute" => (IntervalField::Minute, MINUTES, Type::TinyInt),
        "second" => (IntervalField::Second, SECONDS, SECONDS_TYPE),
        _ => return None,
    };
    let has_field = match source.ty {
        Type::YearMonth(first, last) | Type::DayTime(first, last) => {
            (first..=last).contains(&field)
        }
        _ => true,
    };
    has_field.then(|| cx.kernel(kernel, [source], result))
}
