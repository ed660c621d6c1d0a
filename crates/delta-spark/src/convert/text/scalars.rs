//! Writes single values as Spark's cast to STRING does.

use std::fmt::{Debug, LowerExp, Result, Write};

use arrow::datatypes::IntervalMonthDayNano;

use crate::calendar::civil_from_days;
use crate::digits::write_padded;
use crate::float_digits::{has_shortest_digits, scientific};
use crate::types::IntervalField;
use crate::types::IntervalField::{Day, Hour, Minute, Month, Second, Year};

/// Formats a float as Java does: `1.0`, `1.0E10`, `Infinity`.
pub(crate) fn float<T: Into<f64> + Copy + Debug + LowerExp>(value: T) -> String {
    let size = value.into().abs();
    if size.is_infinite() {
        return if value.into() < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    }
    if size.is_nan() || (size < 1e7 && size.fract() == 0.0) {
        return format!("{value:?}");
    }
    let text = scientific(value);
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    if !(1e-3..1e7).contains(&size) {
        // Java writes at least two digits, and the second is not 0 for the very smallest floats.
        if digits.contains('.') {
            return format!("{digits}E{exponent}");
        }
        return format!("{value:.1e}").replace('e', "E");
    }
    let mut plain = digits.replace('.', "");
    let start = usize::from(value.into() < 0.0);
    let exponent: isize = exponent.parse().unwrap_or(0);
    if exponent < 0 {
        plain.insert_str(start, &"0.00"[..=exponent.unsigned_abs()]);
    } else {
        plain.insert(start + 1 + exponent.unsigned_abs(), '.');
    }
    plain
}

/// Writes a float as [`float`] formats it.
pub(crate) fn write_float<T>(out: &mut impl Write, value: T) -> Result
where
    T: Into<f64> + Copy + Debug + LowerExp,
{
    // In this range, neither Java nor Rust writes an exponent.
    if (1e-3..1e7).contains(&value.into().abs()) && has_shortest_digits(value) {
        return write!(out, "{value:?}");
    }
    out.write_str(&float(value))
}

#[inline]
pub(crate) fn integer(out: &mut impl Write, value: impl Into<i64>) -> Result {
    let value = value.into();
    if value < 0 {
        out.write_str("-")?;
    }
    write_padded(out, value.unsigned_abs(), 1)
}

/// Writes a decimal with `scale` digits after its point, and at least one before it.
pub(crate) fn decimal(out: &mut impl Write, unscaled: i128, scale: u8) -> Result {
    if unscaled < 0 {
        out.write_str("-")?;
    }
    let size = unscaled.unsigned_abs();
    match (u64::try_from(size), 10_u64.checked_pow(scale.into())) {
        (Ok(size), Some(1)) => write_padded(out, size, 1),
        (Ok(size), Some(one)) => {
            write_padded(out, size / one, 1)?;
            out.write_str(".")?;
            write_padded(out, size % one, scale.into())
        }
        (_, Some(1)) => write!(out, "{size}"),
        _ => {
            let one = 10_u128.pow(scale.into());
            write!(out, "{}.{:0width$}", size / one, size % one, width = scale.into())
        }
    }
}

/// Writes the date that lies `days` after 1970-01-01. A year beyond 9999 has a plus sign.
pub(crate) fn date(out: &mut impl Write, days: i32) -> Result {
    let (year, month, day) = civil_from_days(days);
    if (0..=9999).contains(&year) {
        write_padded(out, year.unsigned_abs().into(), 4)?;
    } else {
        write!(out, "{year:+05}")?;
    }
    out.write_str("-")?;
    write_padded(out, month.into(), 2)?;
    out.write_str("-")?;
    write_padded(out, day.into(), 2)
}

/// Writes a time of day, given in nanoseconds.
pub(crate) fn time(out: &mut impl Write, nanos: i64) -> Result {
    let seconds = nanos.unsigned_abs() / 1_000_000_000;
    write_padded(out, seconds / 3600, 2)?;
    out.write_str(":")?;
    write_padded(out, seconds / 60 % 60, 2)?;
    out.write_str(":")?;
    write_padded(out, seconds % 60, 2)?;
    fraction(out, nanos.unsigned_abs() % 1_000_000_000)
}

/// Writes a point and the digits of a second's fraction, unless that is zero.
fn fraction(out: &mut impl Write, mut nanos: u64) -> Result {
    if nanos == 0 {
        return Ok(());
    }
    let mut width = 9;
    while nanos.is_multiple_of(10) {
        nanos /= 10;
        width -= 1;
    }
    out.write_str(".")?;
    write_padded(out, nanos, width)
}

/// Writes months or microseconds as a literal, such as `INTERVAL '1 02:03' DAY TO MINUTE`.
pub(crate) fn ansi_interval(
    out: &mut impl Write,
    value: i64,
    first: IntervalField,
    last: IntervalField,
) -> Result {
    out.write_str(if value < 0 { "INTERVAL '-" } else { "INTERVAL '" })?;
    let mut rest = value.unsigned_abs();
    let fields = [(Year, ""), (Month, "-"), (Day, ""), (Hour, " "), (Minute, ":"), (Second, ":")];
    for (field, separator) in fields.into_iter().filter(|own| (first..=last).contains(&own.0)) {
        let separator = if field == first { "" } else { separator };
        let width = if field > Day { 2 } else { 1 };
        write!(out, "{separator}{:0width$}", rest / field.size().unsigned_abs())?;
        rest %= field.size().unsigned_abs();
    }
    if last == Second {
        fraction(out, rest * 1000)?;
    }
    write!(out, "' {}", first.name().to_ascii_uppercase())?;
    if first != last {
        write!(out, " TO {}", last.name().to_ascii_uppercase())?;
    }
    Ok(())
}

/// Writes the parts that are not zero, as in `1 years 2 days 0.5 seconds`.
pub(crate) fn calendar_interval(out: &mut impl Write, value: IntervalMonthDayNano) -> Result {
    const SECOND: i64 = 1_000_000_000;
    let IntervalMonthDayNano { months, days, nanoseconds } = value;
    let minutes = nanoseconds / (60 * SECOND);
    let parts = [
        (i64::from(months / 12), "years"),
        (i64::from(months % 12), "months"),
        (i64::from(days), "days"),
        (minutes / 60, "hours"),
        (minutes % 60, "minutes"),
    ];
    let mut separator = "";
    for (amount, unit) in parts.into_iter().filter(|(amount, _)| *amount != 0) {
        write!(out, "{separator}{amount} {unit}")?;
        separator = " ";
    }
    let rest = nanoseconds % (60 * SECOND);
    if rest != 0 || separator.is_empty() {
        write!(out, "{separator}{}{}", if rest < 0 { "-" } else { "" }, rest.abs() / SECOND)?;
        fraction(out, (rest % SECOND).unsigned_abs())?;
        out.write_str(" seconds")?;
    }
    Ok(())
}
