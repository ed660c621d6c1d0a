//! Computes `+` and `-` on dates, times and intervals.

use arrow::array::{ArrayRef, ArrowPrimitiveType};
use arrow::datatypes::{
    Date32Type, DurationMicrosecondType, Int32Type, IntervalMonthDayNanoType,
    IntervalYearMonthType, Time64NanosecondType, TimestampMicrosecondType,
};
use delta_error::{Error, ErrorClass, Result};

use super::rows::{Values, checked, out_of_range, unexpected_types, zone_for};
use super::units::Span;
use crate::expression::Batch;
use crate::types::Type;
use crate::zones::MICROS_PER_DAY;

pub(super) fn add(batch: &Batch) -> Result<ArrayRef> {
    add_signed(batch, 1)
}

pub(super) fn subtract(batch: &Batch) -> Result<ArrayRef> {
    match batch.ty(1) {
        Type::Date => between::<Date32Type>(batch, |end, start| {
            (i64::from(end) - i64::from(start)).checked_mul(MICROS_PER_DAY)
        }),
        Type::Time(_) => between::<Time64NanosecondType>(batch, |end, start| {
            Some(end.checked_sub(start)? / 1_000)
        }),
        // Wall-clock times are subtracted, so that `b + (a - b)` is `a` across a clock change.
        Type::Timestamp | Type::TimestampNtz => {
            let zone = zone_for(batch, batch.ty(1))?;
            between::<TimestampMicrosecondType>(batch, |end, start| {
                end.checked_sub(start)?.checked_add(zone.offset(end) - zone.offset(start))
            })
        }
        _ => add_signed(batch, -1),
    }
}

pub(super) fn interval_overflow() -> Error {
    Error::new(ErrorClass::IntervalArithmeticOverflow, "overflow: the interval is out of range")
}

fn between<T: ArrowPrimitiveType>(
    batch: &Batch,
    micros: impl Fn(T::Native, T::Native) -> Option<i64>,
) -> Result<ArrayRef> {
    to_interval::<T, DurationMicrosecondType>(batch, micros)
}

/// Combines two operands of one type to an interval.
fn to_interval<I: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    batch: &Batch,
    combine: impl Fn(I::Native, I::Native) -> Option<O::Native>,
) -> Result<ArrayRef> {
    let left = Values::<I>::of(batch, 0)?;
    let right = Values::<I>::of(batch, 1)?;
    checked::<O>(batch, |row| combine(left.at(row), right.at(row)), |_| interval_overflow())
}

fn add_signed(batch: &Batch, sign: i64) -> Result<ArrayRef> {
    type Months = IntervalYearMonthType;
    type Micros = DurationMicrosecondType;
    type Calendar = IntervalMonthDayNanoType;
    match (batch.ty(0), batch.ty(1)) {
        (Type::YearMonth(..), _) => to_interval::<Months, Months>(batch, |left, right| {
            if sign > 0 { left.checked_add(right) } else { left.checked_sub(right) }
        }),
        (Type::DayTime(..), _) => to_interval::<Micros, Micros>(batch, |left, right| {
            if sign > 0 { left.checked_add(right) } else { left.checked_sub(right) }
        }),
        (Type::CalendarInterval, _) => to_interval::<Calendar, Calendar>(batch, |left, right| {
            if sign > 0 { left.checked_add(right) } else { left.checked_sub(right) }
        }),
        (Type::Time(_), _) => move_times(batch, sign),
        (_, Type::Int) => move_by::<Int32Type>(batch, sign, Span::of_days),
        (_, Type::YearMonth(..)) => move_by::<Months>(batch, sign, Span::of_months),
        (_, Type::DayTime(..)) => move_by::<Micros>(batch, sign, Span::of_day_time),
        (_, Type::CalendarInterval) => move_by::<Calendar>(batch, sign, Span::of_calendar),
        _ => Err(unexpected_types(batch)),
    }
}

/// Moves dates or timestamps by the second operand.
fn move_by<T: ArrowPrimitiveType>(
    batch: &Batch,
    sign: i64,
    to_span: impl Fn(T::Native) -> Span,
) -> Result<ArrayRef> {
    let amounts = Values::<T>::of(batch, 1)?;
    let span = |row| to_span(amounts.at(row)).signed(sign);
    if *batch.ty(0) != Type::Date {
        let times = Values::<TimestampMicrosecondType>::of(batch, 0)?;
        let zone = zone_for(batch, batch.ty(0))?;
        let moved = |row| span(row).after_instant(times.at(row), zone);
        return checked::<TimestampMicrosecondType>(batch, moved, |_| out_of_range());
    }
    let days = Values::<Date32Type>::of(batch, 0)?;
    let moved = |row| Some(span(row)).filter(|span| span.micros == 0)?.after_date(days.at(row));
    checked::<Date32Type>(batch, moved, |row| {
        if span(row).micros == 0 {
            return out_of_range();
        }
        Error::new(
            ErrorClass::InvalidIntervalWithMicrosecondsAddition,
            "a date cannot move by a part of a day. Cast it to TIMESTAMP first",
        )
    })
}

fn move_times(batch: &Batch, sign: i64) -> Result<ArrayRef> {
    let times = Values::<Time64NanosecondType>::of(batch, 0)?;
    let amounts = Values::<DurationMicrosecondType>::of(batch, 1)?;
    let precision = if let Type::Time(precision) = *batch.result_type() { precision } else { 6 };
    let step = 10_i64.pow(9_u32.saturating_sub(precision.into()));
    let moved = |row| {
        let nanos = amounts.at(row).checked_mul(sign * 1_000)?.checked_add(times.at(row))?;
        (0..MICROS_PER_DAY * 1_000).contains(&nanos).then_some(nanos - nanos % step)
    };
    checked::<Time64NanosecondType>(batch, moved, |_| {
        Error::new(ErrorClass::DatetimeOverflow, "the time is not from 00:00 to 23:59:59.999999")
    })
}
