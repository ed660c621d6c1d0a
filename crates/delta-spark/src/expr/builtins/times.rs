//! Functions and operators on dates, timestamps and intervals.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Date32Array, IntervalMonthDayNanoArray, StringArray, StringBuilder,
    TimestampMicrosecondArray,
};
use arrow::compute::{binary, cast};
use arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, Int32Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, IntervalUnit, TimeUnit, TimestampMicrosecondType,
};
use chrono::{DateTime, Datelike, Months, NaiveDate};
use datafusion::common::internal_err;
use datafusion::error::{DataFusionError, Result};
use delta_error::{Error, ErrorClass};

use super::Parameter::{Date, Text, Timestamp};
use super::{Builtin, Call, Parsed, Types, fixed};
use crate::date_patterns::DatePattern;
use crate::zones::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone, parse_zone};

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const NANOS_PER_DAY: i64 = 1_000 * MICROS_PER_DAY;

pub(super) const ALL: &[Builtin] = &[
    ADD_INTERVAL,
    ADD_CALENDAR_INTERVAL,
    NORMAL_INTERVAL,
    DAYS_BETWEEN,
    WALL_CLOCK,
    FORMAT_TIME,
    PARSE_TIME,
    Builtin {
        name: "date_trunc",
        types: |given| with_type_of(1, fixed(given, &[Text, Timestamp], 0, DataType::Null)),
        compute: date_trunc,
    },
    Builtin {
        name: "__trunc",
        types: |given| fixed(given, &[Date, Text], 0, DataType::Date32),
        compute: trunc,
    },
    Builtin {
        name: "from_utc_timestamp",
        types: shift_types,
        compute: |call| shift(call, Zone::wall_clock),
    },
    Builtin {
        name: "to_utc_timestamp",
        types: shift_types,
        compute: |call| shift(call, Zone::instant),
    },
    Builtin { name: "unix_seconds", types: unix_types, compute: unix::<MICROS_PER_SECOND> },
    Builtin { name: "unix_millis", types: unix_types, compute: unix::<1_000> },
    Builtin { name: "unix_micros", types: unix_types, compute: unix::<1> },
];

/// `time + sign * interval`, for a timestamp in a zone with clock changes. Months and whole days
/// are added to the wall-clock time, where every 24 hours count as a day. The remainder is added as
/// elapsed time.
pub(crate) const ADD_INTERVAL: Builtin =
    Builtin { name: "__add_interval", types: add_types, compute: |call| add(call, true) };

/// Like [`ADD_INTERVAL`], for a result of `make_interval`, whose hours never count as days.
pub(crate) const ADD_CALENDAR_INTERVAL: Builtin =
    Builtin { name: "__add_calendar_interval", types: add_types, compute: |call| add(call, false) };

/// Normalizes an interval by carrying every 24 hours into its days, because Arrow compares
/// intervals field by field.
pub(crate) const NORMAL_INTERVAL: Builtin = Builtin {
    name: "__normal_interval",
    types: |given| (given.len() == 1).then(|| (given.to_vec(), INTERVAL)),
    compute: |call| Ok(Arc::new(normal_intervals(&call.array(0)?)?)),
};

/// `date - date`, in days. DataFusion's operator for this fails when it is used in a filter.
pub(crate) const DAYS_BETWEEN: Builtin = Builtin {
    name: "__days_between",
    types: |given| fixed(given, &[Date, Date], 0, DataType::Int64),
    compute: |call| {
        let ends = call.primitives::<Date32Type>(0)?;
        let starts = call.primitives::<Date32Type>(1)?;
        let difference = |end: i32, start: i32| i64::from(end) - i64::from(start);
        Ok(Arc::new(binary::<_, _, _, Int64Type>(&ends, &starts, difference)?))
    },
};

/// Converts a timestamp, date or string to the wall-clock time in the session's zone. It is never
/// evaluated, because the analysis replaces it with casts.
pub(crate) const WALL_CLOCK: Builtin = Builtin {
    name: "__wall_clock",
    types: |given| {
        let result = DataType::Timestamp(TimeUnit::Microsecond, None);
        (given.len() == 1).then(|| (given.to_vec(), result))
    },
    compute: |_| internal_err!("the analysis should have replaced `__wall_clock`"),
};

/// Formats a timestamp with a Spark date pattern.
pub(crate) const FORMAT_TIME: Builtin = Builtin {
    name: "__date_format",
    types: |given| fixed(given, &[Timestamp, Text], 0, DataType::Utf8),
    compute: |call| Ok(Arc::new(format_times(&call.primitives(0)?, call.parsed(1, pattern)?)?)),
};

/// Parses a string with a Spark date pattern. The result is an ISO 8601 string, which an enclosing
/// cast converts to a timestamp in the session's zone.
pub(crate) const PARSE_TIME: Builtin = Builtin {
    name: "__to_timestamp",
    types: |given| fixed(given, &[Text, Text], 0, DataType::Utf8),
    compute: parse_time,
};

/// Replaces the result type in `types` with the type of the argument at `index`.
fn with_type_of(index: usize, types: Option<Types>) -> Option<Types> {
    let (arguments, _) = types?;
    let result = arguments.get(index)?.clone();
    Some((arguments, result))
}

fn in_range<T>(time: Option<T>) -> Result<T> {
    time.ok_or_else(|| {
        DataFusionError::from(Error::new(
            ErrorClass::DatetimeOverflow,
            "the date or timestamp is out of range",
        ))
    })
}

/// Applies `change` to the row index and value of each non-NULL timestamp in the argument at
/// `index`.
fn map_timestamps(
    call: &Call,
    index: usize,
    mut change: impl FnMut(usize, i64) -> Result<Option<i64>>,
) -> Result<ArrayRef> {
    let times = call.primitives::<TimestampMicrosecondType>(index)?;
    let changed =
        times.iter().enumerate().map(|(row, time)| time.map_or(Ok(None), |time| change(row, time)));
    let changed = changed.collect::<Result<TimestampMicrosecondArray>>()?;
    Ok(Arc::new(changed.with_data_type(times.data_type().clone())))
}

/// A unit that `date_trunc` and `trunc` truncate to.
#[derive(Clone, Copy)]
enum Unit {
    /// A unit of at most one day, with its length in microseconds.
    Fixed(i64),
    Week,
    Months(u32),
}

impl Unit {
    /// Parses a unit's name. An unknown name gives `None`, so that the function returns NULL as in
    /// Spark.
    fn parse(name: &str) -> Result<Option<Self>> {
        Ok(Some(match name.to_lowercase().as_str() {
            "microsecond" => Self::Fixed(1),
            "millisecond" => Self::Fixed(1_000),
            "second" => Self::Fixed(MICROS_PER_SECOND),
            "minute" => Self::Fixed(60 * MICROS_PER_SECOND),
            "hour" => Self::Fixed(3_600 * MICROS_PER_SECOND),
            "day" | "dd" => Self::Fixed(MICROS_PER_DAY),
            "week" => Self::Week,
            "month" | "mon" | "mm" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" | "yyyy" | "yy" => Self::Months(12),
            _ => return Ok(None),
        }))
    }

    /// Returns the first day of the period of this unit that contains `day`. Both count days since
    /// 1970.
    fn first_day(self, day: i32) -> Option<i32> {
        match self {
            Self::Fixed(_) => Some(day),
            // 1970 began on a Thursday.
            Self::Week => day.checked_sub(day.checked_add(3)?.rem_euclid(7)),
            Self::Months(months) => {
                let date = Date32Type::to_naive_date_opt(day)?;
                let month = date.month0() / months * months + 1;
                NaiveDate::from_ymd_opt(date.year(), month, 1).map(Date32Type::from_naive_date)
            }
        }
    }

    /// Truncates an instant to this unit, by the wall-clock time in `zone`.
    fn start(self, instant: i64, zone: Zone) -> Option<i64> {
        if let Self::Fixed(length) = self {
            return zone
                .change_wall_clock(instant, |time| time.checked_sub(time.rem_euclid(length)));
        }
        let day = zone.wall_clock(instant)?.div_euclid(MICROS_PER_DAY).try_into().ok()?;
        zone.instant(i64::from(self.first_day(day)?).checked_mul(MICROS_PER_DAY)?)
    }
}

fn date_trunc(call: &Call) -> Result<ArrayRef> {
    let mut units = call.parsed(0, Unit::parse)?;
    let zone = Zone::of(call.result_type())?;
    map_timestamps(call, 1, |row, time| {
        let unit = units.get(row)?.copied().flatten();
        unit.map(|unit| in_range(unit.start(time, zone))).transpose()
    })
}

fn trunc(call: &Call) -> Result<ArrayRef> {
    let days = call.primitives::<Date32Type>(0)?;
    let mut units = call.parsed(1, Unit::parse)?;
    let starts = days.iter().enumerate().map(|(row, day)| {
        let unit =
            units.get(row)?.copied().flatten().filter(|unit| !matches!(unit, Unit::Fixed(_)));
        unit.zip(day).map(|(unit, day)| in_range(unit.first_day(day))).transpose()
    });
    Ok(Arc::new(starts.collect::<Result<Date32Array>>()?))
}

fn shift_types(given: &[DataType]) -> Option<Types> {
    with_type_of(0, fixed(given, &[Timestamp, Text], 0, DataType::Null))
}

fn shift(call: &Call, change: fn(Zone, i64) -> Option<i64>) -> Result<ArrayRef> {
    let mut zones = call.parsed(1, |name| {
        parse_zone(name).map(|zone| Zone(Some(zone))).ok_or_else(|| {
            let message = format!(
                "'{name}' is not a time zone. Use a name such as 'Europe/Vienna' or an offset \
                 such as '+02:00'"
            );
            DataFusionError::from(Error::new(ErrorClass::InvalidTimezone, message))
        })
    })?;
    map_timestamps(call, 0, |row, time| {
        zones.get(row)?.map(|zone| in_range(change(*zone, time))).transpose()
    })
}

fn unix_types(given: &[DataType]) -> Option<Types> {
    fixed(given, &[Timestamp], 0, DataType::Int64).filter(|_| given != [DataType::Date32])
}

fn unix<const UNIT: i64>(call: &Call) -> Result<ArrayRef> {
    let times = call.primitives::<TimestampMicrosecondType>(0)?;
    Ok(Arc::new(times.unary::<_, Int64Type>(|micros| micros.div_euclid(UNIT))))
}

fn normal_intervals(values: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    if let Some(spans) = values.as_primitive_opt::<DurationMicrosecondType>() {
        return Ok(spans.unary(|micros| {
            let days = micros.div_euclid(MICROS_PER_DAY) as i32;
            IntervalMonthDayNano::new(0, days, 1_000 * micros.rem_euclid(MICROS_PER_DAY))
        }));
    }
    cast(values, &INTERVAL)?.as_primitive::<IntervalMonthDayNanoType>().try_unary(|span| {
        let days = span.days.checked_add(span.nanoseconds.div_euclid(NANOS_PER_DAY) as i32);
        let nanos = span.nanoseconds.rem_euclid(NANOS_PER_DAY);
        Ok(IntervalMonthDayNano::new(span.months, in_range(days)?, nanos))
    })
}

fn add_types(given: &[DataType]) -> Option<Types> {
    let [time, span, _] = given else { return None };
    let (mut types, _) = fixed(std::slice::from_ref(time), &[Timestamp], 0, DataType::Null)?;
    types.extend([span.clone(), DataType::Int32]);
    with_type_of(0, Some((types, DataType::Null)))
}

fn add(call: &Call, counts_hours_as_days: bool) -> Result<ArrayRef> {
    let spans = call.array(1)?;
    let spans = match spans.as_primitive_opt::<IntervalMonthDayNanoType>() {
        Some(spans) => spans.clone(),
        None => normal_intervals(&spans)?,
    };
    let signs = call.primitives::<Int32Type>(2)?;
    let zone = Zone::of(call.result_type())?;
    let later = |time: i64, span: IntervalMonthDayNano, sign: i32| {
        let micros = i64::from(sign) * (span.nanoseconds / 1_000);
        let total = (i64::from(sign) * i64::from(span.days)).checked_mul(MICROS_PER_DAY)?;
        let months = span.months.checked_mul(sign)?;
        let total = total.checked_add(micros)?;
        let elapsed = if counts_hours_as_days { total % MICROS_PER_DAY } else { micros };
        let on_the_clock = |time| add_months(time, months)?.checked_add(total - elapsed);
        zone.change_wall_clock(time, on_the_clock)?.checked_add(elapsed)
    };
    map_timestamps(call, 0, |row, time| {
        let moved = || in_range(later(time, spans.value(row), signs.value(row)));
        spans.is_valid(row).then(moved).transpose()
    })
}

fn add_months(wall_clock: i64, months: i32) -> Option<i64> {
    let time = DateTime::from_timestamp_micros(wall_clock)?;
    let span = Months::new(months.unsigned_abs());
    let moved =
        if months < 0 { time.checked_sub_months(span) } else { time.checked_add_months(span) };
    Some(moved?.timestamp_micros())
}

pub(super) fn pattern(text: &str) -> Result<DatePattern> {
    Ok(DatePattern::new(text)?)
}

pub(super) fn format_times(
    times: &TimestampMicrosecondArray,
    mut patterns: Parsed<DatePattern>,
) -> Result<StringArray> {
    let zone = Zone::of(times.data_type())?;
    let mut texts = StringBuilder::new();
    for (row, time) in times.iter().enumerate() {
        let Some((time, pattern)) = time.zip(patterns.get(row)?) else {
            texts.append_null();
            continue;
        };
        let wall_clock = in_range(zone.wall_clock(time))?;
        let local = in_range(DateTime::from_timestamp_micros(wall_clock))?.naive_utc();
        let offset = (wall_clock - time) / MICROS_PER_SECOND;
        pattern.format(local, times.timezone().map(|name| (name, offset)), &mut texts)?;
        texts.append_value("");
    }
    Ok(texts.finish())
}

fn parse_time(call: &Call) -> Result<ArrayRef> {
    let mut patterns = call.parsed(1, pattern)?;
    let mut times = StringBuilder::new();
    for (row, text) in call.texts(0)?.iter().enumerate() {
        let time = text.zip(patterns.get(row)?).map(|(text, pattern)| pattern.parse(text));
        times.append_option(time.transpose()?);
    }
    Ok(Arc::new(times.finish()))
}
