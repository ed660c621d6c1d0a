//! Computes `*`, `/` and `div` on intervals.

use arrow::array::ArrayRef;
use arrow::datatypes::{
    Decimal128Type, DurationMicrosecondType, Float64Type, Int64Type, IntervalMonthDayNanoType,
    IntervalYearMonthType, i256,
};
use delta_error::{Error, ErrorClass, Result};

use super::operations::interval_overflow;
use super::rows::{Values, checked};
use super::units::Span;
use crate::expression::Batch;
use crate::types::Type;
use crate::zones::MICROS_PER_DAY;

/// Intervals as their months or their microseconds.
enum Lengths {
    Months(Values<IntervalYearMonthType>),
    Micros(Values<DurationMicrosecondType>),
}

impl Lengths {
    fn of(batch: &Batch, index: usize) -> Result<Self> {
        Ok(match batch.ty(index) {
            Type::YearMonth(..) => Self::Months(Values::of(batch, index)?),
            _ => Self::Micros(Values::of(batch, index)?),
        })
    }

    fn at(&self, row: usize) -> i64 {
        match self {
            Self::Months(months) => months.at(row).into(),
            Self::Micros(micros) => micros.at(row),
        }
    }
}

pub(super) fn multiply(batch: &Batch) -> Result<ArrayRef> {
    scale(batch, false)
}

pub(super) fn divide(batch: &Batch) -> Result<ArrayRef> {
    scale(batch, true)
}

/// Computes how often one interval fits into another.
pub(super) fn quotient(batch: &Batch) -> Result<ArrayRef> {
    let left = Lengths::of(batch, 0)?;
    let right = Lengths::of(batch, 1)?;
    let quotient = |row| left.at(row).checked_div(right.at(row));
    checked::<Int64Type>(batch, quotient, |row| {
        if right.at(row) != 0 {
            return interval_overflow();
        }
        let message = "division by zero. Use nullif on the divisor to get NULL instead";
        Error::new(ErrorClass::DivideByZero, message)
    })
}

fn failure(is_division_by_zero: bool) -> Error {
    if !is_division_by_zero {
        return interval_overflow();
    }
    let message = "an interval is divided by zero. Use try_divide to get NULL instead";
    Error::new(ErrorClass::IntervalDividedByZero, message)
}

fn scale(batch: &Batch, divides: bool) -> Result<ArrayRef> {
    match *batch.ty(1) {
        Type::BigInt => {
            let numbers = Values::<Int64Type>::of(batch, 1)?;
            scale_exactly(batch, divides, |row| numbers.at(row).into(), 0)
        }
        Type::Decimal(_, scale) => {
            let numbers = Values::<Decimal128Type>::of(batch, 1)?;
            scale_exactly(batch, divides, |row| numbers.at(row), scale)
        }
        _ => scale_by_double(batch, divides),
    }
}

/// Scales by a decimal, whose digits are `unscaled`.
fn scale_exactly(
    batch: &Batch,
    divides: bool,
    unscaled: impl Fn(usize) -> i128,
    scale: u8,
) -> Result<ArrayRef> {
    let one = 10_i128.pow(scale.into());
    let scaled = |row, length| {
        if divides { times(length, one, unscaled(row)) } else { times(length, unscaled(row), one) }
    };
    map_lengths(batch, scaled, |row| divides && unscaled(row) == 0)
}

/// Returns `length * numerator / denominator`, with halves rounded away from zero.
fn times(length: i64, numerator: i128, denominator: i128) -> Option<i64> {
    let product = i256::from(length).checked_mul(i256::from_i128(numerator))?;
    let half = i256::from_i128(denominator.checked_abs()? / 2);
    let rounded = if product.is_negative() { product - half } else { product + half };
    let quotient = match rounded.to_i128() {
        Some(rounded) => rounded.checked_div(denominator),
        None => rounded.checked_div(i256::from_i128(denominator))?.to_i128(),
    };
    quotient?.try_into().ok()
}

fn scale_by_double(batch: &Batch, divides: bool) -> Result<ArrayRef> {
    let numbers = Values::<Float64Type>::of(batch, 1)?;
    let is_by_zero = |row| divides && numbers.at(row) == 0.0;
    let scaled = |row, length: i64| {
        if divides { length as f64 / numbers.at(row) } else { length as f64 * numbers.at(row) }
    };
    if *batch.ty(0) != Type::CalendarInterval {
        let range = i64::MIN as f64..i64::MAX as f64;
        let rounded = |row, length| {
            let result = scaled(row, length).round();
            range.contains(&result).then_some(result as i64)
        };
        return map_lengths(batch, rounded, is_by_zero);
    }
    let intervals = Values::<IntervalMonthDayNanoType>::of(batch, 0)?;
    // A fraction of a month is dropped, and one of a day becomes microseconds.
    let scaled_parts = |row| {
        let span = Some(Span::of_calendar(intervals.at(row))).filter(|_| !is_by_zero(row))?;
        let days = scaled(row, span.days);
        let micros = scaled(row, span.micros) + MICROS_PER_DAY as f64 * days.fract();
        let months = scaled(row, span.months) as i64;
        Span { months, days: days as i64, micros: (micros + 0.5).floor() as i64 }.to_calendar()
    };
    checked::<IntervalMonthDayNanoType>(batch, scaled_parts, |row| failure(is_by_zero(row)))
}

/// Applies `change` to each row and the months or microseconds of its first operand.
fn map_lengths(
    batch: &Batch,
    change: impl Fn(usize, i64) -> Option<i64>,
    is_by_zero: impl Fn(usize) -> bool,
) -> Result<ArrayRef> {
    let lengths = Lengths::of(batch, 0)?;
    let changed = |row| change(row, lengths.at(row));
    let error = |row| failure(is_by_zero(row));
    match lengths {
        Lengths::Months(_) => {
            checked::<IntervalYearMonthType>(batch, |row| changed(row)?.try_into().ok(), error)
        }
        Lengths::Micros(_) => checked::<DurationMicrosecondType>(batch, changed, error),
    }
}
