//! Converts dates and timestamps to and from numbers that count from 1970.

use arrow::array::ArrayRef;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use delta_error::{Error, ErrorClass, Result};

use super::TITLE;
use super::rows::{Values, by_row, in_range, map};
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;
use crate::zones::MICROS_PER_SECOND;

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["unix_date"],
            signatures: &["unix_date(date DATE) -> INT"],
            doc: "Returns the days from 1970-01-01 to `date`.",
            examples: &[("unix_date(DATE '1969-12-30')", "-2")],
            body: Body::Kernel(|batch| map::<Date32Type, Int32Type>(batch, |days| days)),
        },
        Function {
            names: &["date_from_unix_date"],
            signatures: &["date_from_unix_date(days INT) -> DATE"],
            doc: "Returns the date that is `days` after 1970-01-01.",
            examples: &[("date_from_unix_date(365)", "1971-01-01")],
            body: Body::Kernel(|batch| map::<Int32Type, Date32Type>(batch, |days| days)),
        },
        Function {
            names: &["unix_seconds"],
            signatures: &["unix_seconds(time TIMESTAMP) -> BIGINT"],
            doc: "Returns the seconds from the start of 1970 in UTC to `time`, rounded down.",
            examples: &[("unix_seconds(TIMESTAMP '1969-12-31 23:59:58.5Z')", "-2")],
            body: Body::Kernel(count::<MICROS_PER_SECOND>),
        },
        Function {
            names: &["unix_millis"],
            signatures: &["unix_millis(time TIMESTAMP) -> BIGINT"],
            doc: "Returns the milliseconds from the start of 1970 in UTC to `time`, rounded down.",
            examples: &[("unix_millis(TIMESTAMP '1970-01-01 00:00:02.5Z')", "2500")],
            body: Body::Kernel(count::<1_000>),
        },
        Function {
            names: &["unix_micros"],
            signatures: &["unix_micros(time TIMESTAMP) -> BIGINT"],
            doc: "Returns the microseconds from the start of 1970 in UTC to `time`.",
            examples: &[("unix_micros(TIMESTAMP '1970-01-01 00:00:02.5Z')", "2500000")],
            body: Body::Kernel(count::<1>),
        },
        Function {
            names: &["timestamp_seconds"],
            signatures: &["timestamp_seconds(seconds NUMERIC) -> TIMESTAMP"],
            doc: "Returns the instant that is `seconds` after the start of 1970 in UTC. NaN and \
                  the infinities give NULL.",
            examples: &[("timestamp_seconds(90.25)", "1970-01-01 00:01:30.25")],
            body: Body::Prepared(widen, timestamp_seconds),
        },
        Function {
            names: &["timestamp_millis"],
            signatures: &["timestamp_millis(millis INTEGRAL) -> TIMESTAMP"],
            doc: "Returns the instant that is `millis` milliseconds after the start of 1970 in \
                  UTC.",
            examples: &[("timestamp_millis(-1)", "1969-12-31 23:59:59.999")],
            body: Body::Prepared(widen, after::<1_000>),
        },
        Function {
            names: &["timestamp_micros"],
            signatures: &["timestamp_micros(micros INTEGRAL) -> TIMESTAMP"],
            doc: "Returns the instant that is `micros` microseconds after the start of 1970 in \
                  UTC.",
            examples: &[("timestamp_micros(42)", "1970-01-01 00:00:00.000042")],
            body: Body::Prepared(widen, after::<1>),
        },
    ],
};

fn count<const UNIT: i64>(batch: &Batch) -> Result<ArrayRef> {
    map::<TimestampMicrosecondType, Int64Type>(batch, |micros| micros.div_euclid(UNIT))
}

fn widen(call: &mut Call) -> Result<Type> {
    match call.args[0].ty {
        Type::Decimal(..) => {}
        Type::Float | Type::Double => call.cast(0, &Type::Double)?,
        _ => call.cast(0, &Type::BigInt)?,
    }
    Ok(Type::Timestamp)
}

fn after<const UNIT: i64>(batch: &Batch) -> Result<ArrayRef> {
    let counts = Values::<Int64Type>::of(batch, 0)?;
    by_row::<TimestampMicrosecondType>(batch, |row| in_range(counts.at(row).checked_mul(UNIT)))
}

fn timestamp_seconds(batch: &Batch) -> Result<ArrayRef> {
    match *batch.ty(0) {
        Type::Double => {
            let seconds = Values::<Float64Type>::of(batch, 0)?;
            by_row::<TimestampMicrosecondType>(batch, |row| {
                Ok(seconds.at(row).is_finite().then(|| (seconds.at(row) * 1e6) as i64))
            })
        }
        Type::Decimal(_, scale) => {
            let seconds = Values::<Decimal128Type>::of(batch, 0)?;
            let divisor = 10_i128.pow(scale.saturating_sub(6).into());
            let factor = 10_i128.pow(6_u8.saturating_sub(scale).into());
            by_row::<TimestampMicrosecondType>(batch, |row| {
                if seconds.at(row) % divisor != 0 {
                    let message = "a timestamp has six digits after the seconds. Round them first";
                    return Err(Error::new(ErrorClass::ArithmeticOverflow, message));
                }
                let micros = (seconds.at(row) / divisor).checked_mul(factor);
                in_range(micros.and_then(|micros| micros.try_into().ok()))
            })
        }
        _ => after::<MICROS_PER_SECOND>(batch),
    }
}
