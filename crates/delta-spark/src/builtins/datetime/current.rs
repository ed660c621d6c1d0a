//! The date and time at which the statement started.

use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::TITLE;
use super::rows::out_of_range;
use crate::expression::{Context, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;
use crate::zones::Zone;

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["current_timestamp", "now", "getdate"],
            signatures: &["current_timestamp() -> TIMESTAMP"],
            doc: "Returns the instant at which the statement started.",
            examples: &[("now() > TIMESTAMP '2020-01-01 00:00:00'", "true")],
            body: Body::Build(|call| {
                let now = ScalarValue::TimestampMicrosecond(Some(now(call.cx)), None);
                call.cx.literal(&now, Type::Timestamp)
            }),
        },
        Function {
            names: &["current_date", "curdate", "today"],
            signatures: &["current_date() -> DATE"],
            doc: "Returns the date on which the statement started, in the session's time zone.",
            examples: &[("current_date() = CAST(now() AS DATE)", "true")],
            body: Body::Build(|call| {
                let today = Zone::named(call.cx.time_zone())?.day(now(call.cx));
                Ok(Typed::literal(ScalarValue::Date32(Some(today)), Type::Date))
            }),
        },
        Function {
            names: &["localtimestamp"],
            signatures: &["localtimestamp() -> TIMESTAMP_NTZ"],
            doc: "Returns the date and time at which the statement started, in the session's time \
                  zone.",
            examples: &[("localtimestamp() = CAST(now() AS TIMESTAMP_NTZ)", "true")],
            body: Body::Build(|call| {
                let time = Zone::named(call.cx.time_zone())?.wall_clock(now(call.cx));
                let time = Some(time.ok_or_else(out_of_range)?);
                Ok(Typed::literal(
                    ScalarValue::TimestampMicrosecond(time, None),
                    Type::TimestampNtz,
                ))
            }),
        },
        Function {
            names: &["current_time"],
            signatures: &["current_time(precision INT = 6) -> TIME"],
            doc: "Returns the time of day at which the statement started, in the session's time \
                  zone, with `precision` digits after the seconds.",
            examples: &[("typeof(current_time(2))", "time(2)")],
            body: Body::Build(current_time),
        },
        Function {
            names: &["current_timezone"],
            signatures: &["current_timezone() -> STRING"],
            doc: "Returns the session's time zone.",
            examples: &[("current_timezone()", "UTC")],
            body: Body::Build(|call| Ok(call.cx.time_zone().into())),
        },
    ],
};

fn now(cx: &Context) -> i64 {
    cx.now().timestamp_micros()
}

fn current_time(mut call: Call) -> Result<Typed> {
    let ScalarValue::Int32(Some(precision @ 0..=6)) = call.constant(0)? else {
        let message = "the precision of `current_time` must be from 0 to 6";
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    };
    let (_, micros) = Zone::named(call.cx.time_zone())?.day_and_time(now(call.cx));
    let micros = micros - micros % 10_i64.pow(6 - precision as u32);
    let time = ScalarValue::Time64Nanosecond(Some(micros * 1_000));
    Ok(Typed::literal(time, Type::Time(precision as u8)))
}
