//! Windows of time, by which rows are grouped.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, TimestampMicrosecondArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{Field, Int64Type, TimestampMicrosecondType};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::TITLE;
use super::operations;
use super::rows::{Values, out_of_range, unexpected_types};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;
use crate::zones::MICROS_PER_DAY;

/// The most sliding windows that one row may be in.
const MAX_OVERLAP: i64 = 10_000;

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[WINDOW],
    functions: &[
        Function {
            names: &["window"],
            signatures: &[
                "window(time TIMESTAMP|TIMESTAMP_NTZ|STRUCT, duration STRING|DAY_TIME|INTEGRAL)",
                "window(time TIMESTAMP|TIMESTAMP_NTZ|STRUCT, duration STRING|DAY_TIME|INTEGRAL, \
                 slide STRING|DAY_TIME|INTEGRAL, start STRING|DAY_TIME|INTEGRAL = 0)",
            ],
            doc: "Returns the window that `time` is in, as a struct of its `start` and its `end`, \
                  which is not part of it. Windows last for `duration`, such as `'15 minutes'`, \
                  and begin at `start` after 1970 in UTC and then every `slide`. Where they \
                  overlap, a row is repeated for each, up to 10,000 times.",
            examples: &[(
                "SELECT window.start, count(*) FROM VALUES ('2024-03-09 17:44:00'), \
                 ('2024-03-09 17:31:00') AS v(t) GROUP BY window(t, '15 minutes')",
                "2024-03-09 17:30:00, 2",
            )],
            body: Body::Build(window),
        },
        Function {
            names: &["window_time"],
            signatures: &["window_time(window STRUCT)"],
            doc: "Returns the last microsecond of a window.",
            examples: &[(
                "SELECT window_time(window) FROM VALUES ('2024-03-09 17:44:00') AS v(t) \
                 GROUP BY window(t, '1 hour')",
                "2024-03-09 17:59:59.999999",
            )],
            body: Body::Prepared(bound_type, window_time),
        },
        Function {
            names: &["session_window"],
            signatures: &[
                "session_window(time TIMESTAMP|TIMESTAMP_NTZ, gap INTERVAL|DAY_TIME|STRING)",
            ],
            doc: "Groups rows into sessions, each a struct of its `start` and its `end`. A \
                  session ends when `gap` has passed since its last row.",
            examples: &[(
                "SELECT session_window.end FROM VALUES ('2024-03-09 17:44:00'), \
                 ('2024-03-09 17:50:00') AS v(t) GROUP BY session_window(t, '10 minutes')",
                "2024-03-09 18:00:00",
            )],
            body: Body::Prepared(prepare_session, session_window),
        },
    ],
};

/// Takes the time, and the duration, slide and start in microseconds.
const WINDOW: Kernel = Kernel::new("window", windows);

fn window_type(bound: &Type) -> Type {
    Type::structure([("start", bound.clone()), ("end", bound.clone())])
}

/// Returns the type of the bounds of the window that is the first argument.
fn bound_type(call: &mut Call) -> Result<Type> {
    let mut bounds = [Type::Timestamp, Type::TimestampNtz].into_iter();
    bounds
        .find(|bound| window_type(bound) == call.args[0].ty)
        .ok_or_else(|| call.mismatch("a window"))
}

/// Evaluates the argument at `index`, which is a length of time, to microseconds.
fn length(call: &mut Call, index: usize) -> Result<i64> {
    let written = call.constant(index)?;
    let given = call.args[index].clone();
    let converted = match given.ty {
        Type::String => call.cx.try_cast(given, &Type::CalendarInterval)?,
        Type::DayTime(..) => given,
        _ => call.cx.cast(given, &Type::BigInt)?,
    };
    let micros = match call.cx.constant(&converted)? {
        Some(ScalarValue::Int64(micros) | ScalarValue::DurationMicrosecond(micros)) => micros,
        Some(ScalarValue::IntervalMonthDayNano(Some(interval))) if interval.months == 0 => {
            let days = i64::from(interval.days).checked_mul(MICROS_PER_DAY);
            days.and_then(|days| days.checked_add(interval.nanoseconds / 1_000))
        }
        _ => None,
    };
    micros.ok_or_else(|| {
        let message = format!(
            "'{written}' is not a length of time. Write it like '15 minutes', in weeks or \
             shorter units"
        );
        Error::new(ErrorClass::CannotParseInterval, message)
    })
}

fn window(mut call: Call) -> Result<Typed> {
    let duration = length(&mut call, 1)?;
    let is_given = call.args.len() > 2;
    let slide = if is_given { length(&mut call, 2)? } else { duration };
    let start = if is_given { length(&mut call, 3)? } else { 0 };
    if slide <= 0 || slide > duration || start.unsigned_abs() >= slide.unsigned_abs() {
        let message = "a window's duration and slide must be positive, its slide at most its \
                       duration, and its start less than its slide";
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    }
    if (duration - 1) / slide >= MAX_OVERLAP {
        return Err(Error::unsupported(format!("a row in more than {MAX_OVERLAP} windows"))
            .with_advice("Use a longer slide"));
    }
    let mut time = call.args.swap_remove(0);
    if time.ty.is_nested() {
        time = call.cx.call("window_time", [time])?;
    }
    let window = window_type(&time.ty);
    let result = if slide == duration { window } else { Type::array(window) };
    Ok(call.cx.kernel(WINDOW, [time, duration.into(), slide.into(), start.into()], result))
}

fn pairs(starts: ArrayRef, ends: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let field = |name, values: &ArrayRef| Field::new(name, values.data_type().clone(), true);
    let fields = vec![field("start", &starts), field("end", &ends)];
    Ok(Arc::new(StructArray::try_new(fields.into(), vec![starts, ends], nulls)?))
}

fn windows(batch: &Batch) -> Result<ArrayRef> {
    let times = batch.primitives::<TimestampMicrosecondType>(0)?;
    let constant = |index| Values::<Int64Type>::of(batch, index).map(|values| values.at(0));
    let [duration, slide, origin] = [constant(1)?, constant(2)?, constant(3)?];
    // How long before `time` the last window began.
    let age = |time: i64| (time.rem_euclid(slide) - origin.rem_euclid(slide)).rem_euclid(slide);
    let ends_of = |starts: &TimestampMicrosecondArray| {
        starts.try_unary::<_, TimestampMicrosecondType, _>(|start| {
            start.checked_add(duration).ok_or_else(out_of_range)
        })
    };
    if slide == duration {
        let starts =
            times.try_unary(|time| time.checked_sub(age(time)).ok_or_else(out_of_range))?;
        let ends = ends_of(&starts)?;
        return pairs(Arc::new(starts), Arc::new(ends), times.nulls().cloned());
    }
    let mut starts = Vec::new();
    let mut counts = Vec::with_capacity(times.len());
    for time in &times {
        let before = starts.len();
        if let Some(time) = time {
            for age in (age(time)..duration).step_by(slide as usize) {
                starts.push(time.checked_sub(age).ok_or_else(out_of_range)?);
            }
        }
        counts.push(starts.len() - before);
        if i32::try_from(starts.len()).is_err() {
            return Err(Error::unsupported("over 2 billion windows for one batch of rows"));
        }
    }
    let starts = TimestampMicrosecondArray::from(starts);
    let ends = ends_of(&starts)?;
    let windows = pairs(Arc::new(starts), Arc::new(ends), None)?;
    let field = Arc::new(Field::new_list_field(windows.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(counts);
    Ok(Arc::new(ListArray::try_new(field, offsets, windows, times.nulls().cloned())?))
}

fn window_time(batch: &Batch) -> Result<ArrayRef> {
    let windows = batch.array(0)?;
    let ends = windows.as_struct_opt().and_then(|own| own.columns().last()?.as_primitive_opt());
    let ends: &TimestampMicrosecondArray = ends.ok_or_else(|| unexpected_types(batch))?;
    let times = ends.values().iter().map(|end| end.saturating_sub(1)).collect();
    let nulls = NullBuffer::union(windows.nulls(), ends.nulls());
    Ok(Arc::new(TimestampMicrosecondArray::new(times, nulls)))
}

fn prepare_session(call: &mut Call) -> Result<Type> {
    if call.args[1].ty.is_string() {
        call.cast(1, &Type::CalendarInterval)?;
    }
    Ok(window_type(&call.args[0].ty))
}

/// Returns the session that each row would have if it were alone.
fn session_window(batch: &Batch) -> Result<ArrayRef> {
    let ends = operations::add(batch)?;
    let nulls = ends.nulls().cloned();
    pairs(batch.array(0)?, ends, nulls)
}
