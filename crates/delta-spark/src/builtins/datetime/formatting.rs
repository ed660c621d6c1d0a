//! Writes dates, times and timestamps as strings.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, StringViewBuilder};
use arrow::datatypes::{Date32Type, Int64Type, Time64NanosecondType, TimestampMicrosecondType};
use datafusion::common::ScalarValue;
use delta_error::Result;

use super::TITLE;
use super::day_texts::DayTexts;
use super::rows::{Values, nulls, out_of_range};
use crate::date_patterns::DatePattern;
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;
use crate::zones::{MICROS_PER_SECOND, NamedZone};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["date_format"],
            signatures: &["date_format(time TIMESTAMP|DATE|TIME, format STRING) -> STRING"],
            doc: "Writes `time` by a pattern, in the session's time zone. Its letters are `G` \
                  (era), `y` (year), `Q` (quarter), `M` (month), `d` (day), `D` (day of the \
                  year), `E` (weekday), `a` (AM or PM), `H` (hour from 0 to 23), `h` (hour from \
                  1 to 12), `m` (minute), `s` (second), `S` (fraction), `VV` (zone), `z` (zone's \
                  name), and `X`, `x`, `Z` and `O` (offset). Repeating a letter pads a number or \
                  lengthens a name. Text goes in single quotes, and an optional part in square \
                  brackets.",
            examples: &[
                (
                    "date_format('2024-03-09 17:05:30.25', 'EEE d MMM yy h:mm a')",
                    "Sat 9 Mar 24 5:05 PM",
                ),
                ("date_format(DATE '2024-03-09', 'yyyy-DDD QQQ HH XXX')", "2024-069 Q1 00 Z"),
            ],
            body: Body::Prepared(prepare, format),
        },
        Function {
            names: &["from_unixtime"],
            signatures: &[
                "from_unixtime(seconds BIGINT, format STRING = 'yyyy-MM-dd HH:mm:ss') -> STRING",
            ],
            doc: "Writes the instant that is `seconds` after 1970, as `date_format` does.",
            examples: &[("from_unixtime(86460)", "1970-01-02 00:01:00")],
            body: Body::Prepared(prepare, format),
        },
    ],
};

/// Fails early if the second argument is a literal but not a pattern, unless the first is NULL.
pub(super) fn check_pattern(call: &Call, parse: fn(&str) -> Result<DatePattern>) -> Result<()> {
    let is_null = call.args[0].as_literal().is_some_and(ScalarValue::is_null);
    match call.args[1].as_literal().and_then(|pattern| pattern.try_as_str()?) {
        Some(pattern) if !is_null => parse(pattern).map(drop),
        _ => Ok(()),
    }
}

fn prepare(call: &mut Call) -> Result<Type> {
    check_pattern(call, DatePattern::for_formatting).map(|()| Type::String)
}

struct Format {
    pattern: DatePattern,
    days: DayTexts,
}

impl Format {
    fn new(pattern: &str) -> Result<Self> {
        Ok(Self { pattern: DatePattern::for_formatting(pattern)?, days: DayTexts::default() })
    }

    /// Returns the texts of the first argument, if they can be looked up by their days.
    fn by_day(&self, batch: &Batch, zone: &NamedZone) -> Result<Option<ArrayRef>> {
        Ok(match batch.ty(0) {
            Type::Date => self.days.texts(&batch.primitives(0)?, |day, out| {
                let start = zone.zone.start_of_day(day).ok_or_else(out_of_range)?;
                self.pattern.format(start, Some(zone), out)
            }),
            Type::Timestamp if self.pattern.has_only_date() => {
                let instants = batch.primitives::<TimestampMicrosecondType>(0)?;
                let days = instants.unary(|instant| zone.zone.day(instant));
                self.days.texts(&days, |day, out| self.pattern.format_date(day, out))
            }
            _ => None,
        })
    }
}

fn format(batch: &Batch) -> Result<ArrayRef> {
    let zone = NamedZone::new(batch.time_zone())?;
    let write = |pattern: &DatePattern, instant: Option<i64>, out: &mut String| {
        pattern.format(instant.ok_or_else(out_of_range)?, Some(&zone), out)
    };
    if batch.constant(1).is_some()
        && let Ok(Some(format)) = batch.parsed(1, Format::new)?.get(0)
        && let Some(texts) = format.by_day(batch, &zone)?
    {
        return Ok(texts);
    }
    match batch.ty(0) {
        Type::Date => write_each::<Date32Type>(batch, |pattern, day, out| {
            write(pattern, zone.zone.start_of_day(day), out)
        }),
        Type::BigInt => write_each::<Int64Type>(batch, |pattern, seconds, out| {
            write(pattern, seconds.checked_mul(MICROS_PER_SECOND), out)
        }),
        Type::Time(_) => write_each::<Time64NanosecondType>(batch, |pattern, nanos, out| {
            pattern.format_time(nanos / 1_000, out)
        }),
        _ => write_each::<TimestampMicrosecondType>(batch, |pattern, instant, out| {
            write(pattern, Some(instant), out)
        }),
    }
}

fn write_each<T: ArrowPrimitiveType>(
    batch: &Batch,
    write: impl Fn(&DatePattern, T::Native, &mut String) -> Result<()>,
) -> Result<ArrayRef> {
    let values = Values::<T>::of(batch, 0)?;
    let mut patterns = batch.parsed(1, Format::new)?;
    let nulls = nulls(batch);
    let mut texts = StringViewBuilder::with_capacity(batch.rows());
    let mut text = String::new();
    for row in 0..batch.rows() {
        let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        if is_valid && let Some(Format { pattern, .. }) = patterns.get(row)? {
            text.clear();
            write(pattern, values.at(row), &mut text)?;
            texts.append_value(&text);
        } else {
            texts.append_null();
        }
    }
    Ok(Arc::new(texts.finish()))
}
