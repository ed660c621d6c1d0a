//! `sequence`, for integers, dates and timestamps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, DurationMicrosecondType, Int64Type, IntervalMonthDayNanoType, IntervalYearMonthType,
};
use delta_error::{Error, ErrorClass, Result};

use super::lists::{Shape, check_size, gather};
use crate::calendar::{civil_from_days, days_from_civil, days_in_month};
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{Type, common_type};
use crate::zones::{MICROS_PER_DAY, Zone};

pub(super) const FAMILY: Family = Family {
    title: "Arrays",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[Function {
        names: &["sequence"],
        signatures: &["sequence(start ANY, stop ANY)", "sequence(start ANY, stop ANY, step ANY)"],
        doc: "Returns the integers, dates or timestamps from `start` up to and including `stop`. \
              The step is 1 or one day, forward or back, unless it is given. For dates and \
              timestamps it is an interval.",
        examples: &[
            ("sequence(6, 4)", "[6, 5, 4]"),
            ("sequence(0, 10, 4)", "[0, 4, 8]"),
            (
                "sequence(DATE'2024-01-31', DATE'2024-03-31', INTERVAL 1 MONTH)",
                "[2024-01-31, 2024-02-29, 2024-03-31]",
            ),
        ],
        body: Body::Prepared(prepare, sequence),
    }],
};

fn prepare(call: &mut Call) -> Result<Type> {
    let has_interval = call.args.get(2).is_some_and(|step| step.ty.is_interval());
    let values = if has_interval { 2 } else { call.args.len() };
    let element = common_type(call.args[..values].iter().map(|own| &own.ty));
    let element = element.filter(|ty| {
        if ty.is_datetime() { values == 2 } else { ty.is_integral() && !has_interval }
    });
    let element = element
        .ok_or_else(|| call.mismatch("integers, or two dates or timestamps and an interval"))?;
    for index in 0..values {
        call.cast(index, &element)?;
    }
    Ok(Type::array(element))
}

fn sequence(batch: &Batch) -> Result<ArrayRef> {
    let (shape, values) = if batch.ty(0).is_integral() { integers(batch)? } else { times(batch)? };
    let values: ArrayRef = Arc::new(Int64Array::from(values));
    shape.list(cast(&values, &batch.ty(0).to_arrow(batch.time_zone()))?)
}

/// Returns an argument as numbers. For a date those are days, and for a timestamp microseconds.
fn numbers(batch: &Batch, index: usize) -> Result<Int64Array> {
    Ok(cast(&batch.array(index)?, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

fn integers(batch: &Batch) -> Result<(Shape, Vec<i64>)> {
    let starts = numbers(batch, 0)?;
    let stops = numbers(batch, 1)?;
    let steps = (batch.arity() > 2).then(|| numbers(batch, 2)).transpose()?;
    let bounds = |row| {
        let value = |values: &Int64Array| values.is_valid(row).then(|| values.value(row));
        let (start, stop) = value(&starts).zip(value(&stops))?;
        Some((start, stop, steps.as_ref().map_or(Some(direction(start, stop)), value)?))
    };
    let lengths = (0..batch.rows()).map(|row| {
        bounds(row).map(|(start, stop, step)| length(start, stop, step.into())).transpose()
    });
    let shape = Shape::of_lengths(lengths.collect::<Result<Vec<_>>>()?.into_iter())?;
    let mut values = Vec::with_capacity(shape.total());
    for row in 0..batch.rows() {
        if let Some(((start, _, step), range)) = bounds(row).zip(shape.range(row)) {
            // The product may wrap around, but the sum is between the bounds.
            let nth = |count| start.wrapping_add(step.wrapping_mul(count));
            values.extend((0..range.len() as i64).map(nth));
        }
    }
    Ok((shape, values))
}

fn direction(start: i64, stop: i64) -> i64 {
    if start <= stop { 1 } else { -1 }
}

/// Returns the number of values from `start` to `stop`, or fails if `step` never gets there.
fn length(start: i64, stop: i64, step: i128) -> Result<usize> {
    let distance = i128::from(stop) - i128::from(start);
    if distance == 0 {
        return Ok(1);
    }
    if distance.signum() != step.signum() {
        let message = "the step of a sequence must lead from its start to its stop";
        return Err(Error::new(ErrorClass::InvalidParameterValue, message));
    }
    Ok(usize::try_from(distance / step + 1).unwrap_or(usize::MAX))
}

/// An interval. Its months and days move the wall clock, and its microseconds the instant.
#[derive(Clone, Copy, Default)]
struct Step {
    months: i64,
    days: i64,
    micros: i64,
}

impl Step {
    fn at(steps: &ArrayRef, row: usize) -> Option<Self> {
        if steps.is_null(row) {
            return None;
        }
        if let Some(months) = steps.as_primitive_opt::<IntervalYearMonthType>() {
            return Some(Self { months: months.value(row).into(), ..Self::default() });
        }
        if let Some(durations) = steps.as_primitive_opt::<DurationMicrosecondType>() {
            let micros = durations.value(row);
            return Some(Self {
                months: 0,
                days: micros / MICROS_PER_DAY,
                micros: micros % MICROS_PER_DAY,
            });
        }
        let step = steps.as_primitive_opt::<IntervalMonthDayNanoType>()?.value(row);
        let micros = step.nanoseconds / 1000;
        Some(Self { months: step.months.into(), days: step.days.into(), micros })
    }

    /// Returns the length in microseconds if each month has `days_per_month`.
    fn estimate(self, days_per_month: i64) -> i128 {
        i128::from(self.months * days_per_month + self.days) * i128::from(MICROS_PER_DAY)
            + i128::from(self.micros)
    }

    /// Adds `count` steps at once, so that the end of a month is not lost in a shorter one.
    fn add(self, start: i64, count: i64, zone: Zone) -> Option<i64> {
        let mut instant = start;
        if self.months != 0 {
            let months = self.months.checked_mul(count)?;
            instant = zone.change_wall_clock(instant, |time| add_months(time, months))?;
        }
        if self.days != 0 {
            let shift = self.days.checked_mul(count)?.checked_mul(MICROS_PER_DAY)?;
            instant = zone.change_wall_clock(instant, |time| time.checked_add(shift))?;
        }
        instant.checked_add(self.micros.checked_mul(count)?)
    }
}

fn add_months(time: i64, months: i64) -> Option<i64> {
    let (year, month, day) = civil_from_days(time.div_euclid(MICROS_PER_DAY).try_into().ok()?);
    let months = (i64::from(year) * 12 + i64::from(month) - 1).checked_add(months)?;
    let year = months.div_euclid(12);
    let month = months.rem_euclid(12) as u32 + 1;
    let days = days_from_civil(year, month, day.min(days_in_month(year, month)))?;
    i64::from(days).checked_mul(MICROS_PER_DAY)?.checked_add(time.rem_euclid(MICROS_PER_DAY))
}

fn times(batch: &Batch) -> Result<(Shape, Vec<i64>)> {
    let starts = numbers(batch, 0)?;
    let stops = numbers(batch, 1)?;
    let steps = (batch.arity() > 2).then(|| batch.array(2)).transpose()?;
    let is_date = *batch.ty(0) == Type::Date;
    let zoned = if is_date { &Type::Timestamp } else { batch.ty(0) };
    let zone = Zone::of(&zoned.to_arrow(batch.time_zone()))?;
    gather(batch.rows(), |row, values| {
        if starts.is_null(row) || stops.is_null(row) {
            return Ok(false);
        }
        let bounds = [starts.value(row), stops.value(row)];
        let one_day = Step { days: direction(bounds[0], bounds[1]), ..Step::default() };
        let Some(step) = steps.as_ref().map_or(Some(one_day), |steps| Step::at(steps, row)) else {
            return Ok(false);
        };
        if is_date {
            add_dates(values, bounds, step, zone)?;
        } else {
            add_timestamps(values, bounds, step, zone)?;
        }
        Ok(true)
    })
}

fn add_dates(values: &mut Vec<i64>, [start, stop]: [i64; 2], step: Step, zone: Zone) -> Result<()> {
    if step.months == 0 && step.days == 0 {
        let message = "the step of a sequence of dates must be at least a day";
        return Err(Error::new(ErrorClass::InvalidParameterValue, message));
    }
    if step.months == 0 && step.micros == 0 {
        let count = length(start, stop, step.days.into())?;
        check_size(values.len().saturating_add(count))?;
        values.extend((0..count as i64).map(|count| start + count * step.days));
        return Ok(());
    }
    let midnight = |days: i64| {
        let instant = days.checked_mul(MICROS_PER_DAY).and_then(|time| zone.instant(time));
        instant.ok_or_else(out_of_range)
    };
    let first = values.len();
    add_timestamps(values, [midnight(start)?, midnight(stop)?], step, zone)?;
    for value in &mut values[first..] {
        *value = zone.wall_clock(*value).ok_or_else(out_of_range)?.div_euclid(MICROS_PER_DAY);
    }
    Ok(())
}

fn add_timestamps(
    values: &mut Vec<i64>,
    [start, stop]: [i64; 2],
    step: Step,
    zone: Zone,
) -> Result<()> {
    // Spark takes the direction from the step's length with the shortest months.
    let estimate = step.estimate(28);
    check_size(values.len().saturating_add(length(start, stop, estimate)?))?;
    if start == stop {
        values.push(start);
        return Ok(());
    }
    // Months and days of opposite signs can lead away from the stop after all.
    length(start, stop, step.estimate(31))?;
    for count in 0.. {
        let next = step.add(start, count, zone).ok_or_else(out_of_range)?;
        if next != stop && (next > stop) == (estimate > 0) {
            break;
        }
        values.push(next);
        check_size(values.len())?;
    }
    Ok(())
}

fn out_of_range() -> Error {
    Error::new(ErrorClass::DatetimeOverflow, "a sequence leaves the range of timestamps")
}
