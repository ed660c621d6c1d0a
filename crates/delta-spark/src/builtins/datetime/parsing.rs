//! Reads dates, times and timestamps from strings.

use arrow::array::ArrayRef;
use arrow::datatypes::{Int64Type, Time64NanosecondType, TimestampMicrosecondType};
use delta_error::{Error, ErrorClass, Result};

use super::TITLE;
use super::formatting::check_pattern;
use super::rows::{by_row, checked, in_range, is_try, map};
use crate::convert::parse;
use crate::date_patterns::DatePattern;
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;
use crate::zones::{MICROS_PER_SECOND, Zone};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[PARSE, TRY_PARSE, RELABEL, WHOLE_SECONDS],
    functions: &[
        Function {
            names: &["to_date"],
            signatures: &[
                "to_date(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ) -> DATE",
                "to_date(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ, format STRING) -> DATE",
            ],
            doc: "Reads a date by the pattern `format`, as `date_format` describes it. Without a \
                  pattern, it is a cast.",
            examples: &[
                ("to_date('9.3.2024', 'd.M.yyyy')", "2024-03-09"),
                ("to_date('44 BC', 'y G')", "-0043-01-01"),
            ],
            body: Body::Build(|call| convert(call, &Type::Date)),
        },
        Function {
            names: &["try_to_date"],
            signatures: &[
                "try_to_date(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ) -> DATE",
                "try_to_date(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ, format STRING) -> DATE",
            ],
            doc: "Like `to_date`, but returns NULL for a text that is not a date.",
            examples: &[("try_to_date('30.2.2024', 'd.M.yyyy') IS NULL", "true")],
            body: Body::Build(|call| convert(call, &Type::Date)),
        },
        Function {
            names: &["to_timestamp", "to_timestamp_ltz"],
            signatures: &[
                "to_timestamp(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ|NUMERIC) -> TIMESTAMP",
                "to_timestamp(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ, format STRING) -> TIMESTAMP",
            ],
            doc: "Reads a timestamp by the pattern `format`, in the session's time zone unless the \
                  text has one. Missing parts are those of 1970-01-01 00:00:00. Without a pattern, \
                  it is a cast.",
            examples: &[
                ("to_timestamp('20240309 5PM', 'yyyyMMdd ha')", "2024-03-09 17:00:00"),
                (
                    "to_timestamp('2024-07-01 08:00 PDT', 'yyyy-MM-dd HH:mm z')",
                    "2024-07-01 15:00:00",
                ),
            ],
            body: Body::Build(|call| convert(call, &Type::Timestamp)),
        },
        Function {
            names: &["try_to_timestamp"],
            signatures: &[
                "try_to_timestamp(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ|NUMERIC) -> TIMESTAMP",
                "try_to_timestamp(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ, format STRING) -> TIMESTAMP",
            ],
            doc: "Like `to_timestamp`, but returns NULL for a text that is not a timestamp.",
            examples: &[("try_to_timestamp('24:00', 'HH:mm') IS NULL", "true")],
            body: Body::Build(|call| convert(call, &Type::Timestamp)),
        },
        Function {
            names: &["to_timestamp_ntz"],
            signatures: &[
                "to_timestamp_ntz(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ) -> TIMESTAMP_NTZ",
                "to_timestamp_ntz(expr STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ, format STRING) -> TIMESTAMP_NTZ",
            ],
            doc: "Like `to_timestamp`, for a timestamp without a zone. A zone in the text is \
                  ignored.",
            examples: &[(
                "to_timestamp_ntz('2024 08:00 +02', 'yyyy HH:mm X')",
                "2024-01-01 08:00:00",
            )],
            body: Body::Build(|call| convert(call, &Type::TimestampNtz)),
        },
        Function {
            names: &["to_time"],
            signatures: &[
                "to_time(str STRING) -> TIME",
                "to_time(str STRING, format STRING) -> TIME",
            ],
            doc: "Reads a time of day by the pattern `format`, or else as a cast does.",
            examples: &[("to_time('5:45 pm', 'h:mm a')", "17:45:00")],
            body: Body::Kernel(to_time),
        },
        Function {
            names: &["try_to_time"],
            signatures: &[
                "try_to_time(str STRING) -> TIME",
                "try_to_time(str STRING, format STRING) -> TIME",
            ],
            doc: "Like `to_time`, but returns NULL for a text that is not a time.",
            examples: &[("try_to_time('25:00:00') IS NULL", "true")],
            body: Body::Kernel(to_time),
        },
        Function {
            names: &["unix_timestamp", "to_unix_timestamp"],
            signatures: &[
                "unix_timestamp() -> BIGINT",
                "unix_timestamp(timeExp STRING|DATE|TIMESTAMP|TIMESTAMP_NTZ, \
                 format STRING = 'yyyy-MM-dd HH:mm:ss') -> BIGINT",
            ],
            doc: "Returns the seconds from 1970 to `timeExp`, or to the start of the statement. A \
                  string is read by the pattern `format`.",
            examples: &[("unix_timestamp('1970-01-02 00:01:00')", "86460")],
            body: Body::Build(unix_timestamp),
        },
    ],
};

const PARSE: Kernel = Kernel::new("parse_timestamp", parse_timestamp);
const TRY_PARSE: Kernel = Kernel::new("try_parse_timestamp", parse_timestamp);

/// Gives a timestamp's microseconds the other timestamp type.
const RELABEL: Kernel = Kernel::new("relabel_timestamp", |batch| batch.array(0));

/// Unlike `unix_seconds`, this rounds toward 1970.
const WHOLE_SECONDS: Kernel = Kernel::new("unix_timestamp", |batch| {
    map::<TimestampMicrosecondType, Int64Type>(batch, |micros| micros / MICROS_PER_SECOND)
});

fn convert(mut call: Call, to: &Type) -> Result<Typed> {
    let cx = call.cx;
    if call.args.len() == 2 {
        let timestamp = if *to == Type::Date { &Type::Timestamp } else { to };
        return cx.cast(by_pattern(call, timestamp)?, to);
    }
    let [value] = call.take()?;
    if is_try(call.name) { cx.try_cast(value, to) } else { cx.cast(value, to) }
}

/// Plans reading a timestamp of the type `to`. As in Spark, a value other than a string needs no
/// pattern, and a timestamp of the other type is not moved by the session's offset.
fn by_pattern(mut call: Call, to: &Type) -> Result<Typed> {
    let cx = call.cx;
    if call.args[0].ty.is_string() {
        check_pattern(&call, DatePattern::for_parsing)?;
        let kernel = if is_try(call.name) { TRY_PARSE } else { PARSE };
        return Ok(cx.kernel(kernel, call.args, to.clone()));
    }
    let [value, _] = call.take()?;
    let value = if value.ty == Type::Date { cx.cast(value, &Type::Timestamp)? } else { value };
    Ok(if value.ty == *to { value } else { cx.kernel(RELABEL, [value], to.clone()) })
}

fn unix_timestamp(call: Call) -> Result<Typed> {
    let cx = call.cx;
    if call.args.is_empty() {
        return Ok(cx.now().timestamp().into());
    }
    Ok(cx.kernel(WHOLE_SECONDS, [by_pattern(call, &Type::Timestamp)?], Type::BigInt))
}

fn parse_timestamp(batch: &Batch) -> Result<ArrayRef> {
    let texts = batch.texts(0)?;
    let mut patterns = batch.parsed(1, DatePattern::for_parsing)?;
    let zone = Zone::named(batch.time_zone())?;
    let is_instant = *batch.result_type() == Type::Timestamp;
    let or_null = is_try(batch.name());
    by_row::<TimestampMicrosecondType>(batch, |row| {
        let Some(pattern) = patterns.get(row)? else { return Ok(None) };
        let text = texts.value(row);
        match pattern.parse_or_refuse(text)? {
            Some(time) => in_range(if is_instant { time.instant(zone) } else { time.wall_clock() }),
            None if or_null => Ok(None),
            None => Err(Error::new(ErrorClass::CannotParseTimestamp, pattern.mismatch(text))
                .with_advice("Use try_to_timestamp or try_to_date to get NULL instead")),
        }
    })
}

fn to_time(batch: &Batch) -> Result<ArrayRef> {
    let texts = batch.texts(0)?;
    let failure = |message: String| {
        Error::new(ErrorClass::CannotParseTime, message)
            .with_advice("Use try_to_time to get NULL instead")
    };
    if batch.arity() == 1 {
        let error = |row| failure(format!("'{:.100}' is not a time", texts.value(row)));
        return checked::<Time64NanosecondType>(batch, |row| parse::time(texts.value(row)), error);
    }
    let mut patterns = batch.parsed(1, DatePattern::for_parsing)?;
    let or_null = is_try(batch.name());
    by_row::<Time64NanosecondType>(batch, |row| {
        let Some(pattern) = patterns.get(row)? else { return Ok(None) };
        match pattern.parse_or_refuse(texts.value(row))? {
            None if !or_null => Err(failure(pattern.mismatch(texts.value(row)))),
            time => Ok(time.map(|time| time.micros * 1_000)),
        }
    })
}
