//! Plans literals.

use arrow::compute::kernels::cast_utils::{
    IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config,
};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};
use delta_syntax::ast::{Literal, NumberKind};

use crate::convert::cast_kernel::{Mode, cast_as};
use crate::convert::parse::{self, Amounts, Digits};
use crate::expression::{Context, Typed};
use crate::types::{IntervalField, MAX_PRECISION, Type};
use crate::zones::MICROS_PER_DAY;

impl Context<'_> {
    /// Plans a literal.
    ///
    /// # Errors
    /// If it is out of range or malformed.
    pub fn parse_literal(&self, literal: &Literal) -> Result<Typed> {
        match literal {
            Literal::Null => Ok(Typed::null()),
            Literal::Boolean(value) => Ok((*value).into()),
            Literal::Number(text, kind) => number(text, *kind),
            Literal::Text(text) => Ok(text.as_str().into()),
            Literal::Binary(bytes) => {
                Ok(Typed::literal(ScalarValue::Binary(Some(bytes.clone())), Type::Binary))
            }
            Literal::Typed(data_type, text) => self.typed(Type::from_syntax(data_type)?, text),
            Literal::IntervalText(text) => {
                let amounts = Amounts::parse(text).ok_or_else(|| {
                    let message =
                        format!("'{text}' is not an interval. Write one as '1 day 2 hours'");
                    Error::new(ErrorClass::InvalidTypedLiteral, message)
                });
                amounts.and_then(interval).or_else(|error| datafusion_interval(text).ok_or(error))
            }
            Literal::IntervalUnits(amounts) => {
                let mut sum = Amounts::default();
                for (amount, unit) in amounts {
                    sum.add(amount, *unit).ok_or_else(|| {
                        invalid_interval(format!(
                            "'{amount}' is not an interval's amount, or is too large for its unit. \
                             Only seconds can have a fraction"
                        ))
                    })?;
                }
                interval(sum)
            }
            Literal::IntervalRange { is_negated, text, fields } => {
                interval_range(*is_negated, text, *fields)
            }
        }
    }

    fn typed(&self, ty: Type, text: &str) -> Result<Typed> {
        if ty.is_datetime()
            && let Some(relative) = self.relative_to_now(text, &ty)
        {
            return Ok(relative);
        }
        let mode = Mode { or_null: true, zone: self.time_zone() };
        let value = cast_as(&ScalarValue::from(text).to_array()?, &Type::String, &ty, mode)?;
        let value = ScalarValue::try_from_array(&value, 0)?;
        if value.is_null() {
            let example = match ty {
                Type::Date => "2024-01-15",
                Type::Time(_) => "09:30:00",
                _ => "2024-01-15 09:30:00",
            };
            let message = format!("'{text}' is not a valid {ty}. Write one as '{example}'");
            return Err(Error::new(ErrorClass::InvalidTypedLiteral, message));
        }
        Ok(Typed::literal(value, ty))
    }
}

fn number(text: &str, kind: NumberKind) -> Result<Typed> {
    let (value, ty) = match kind {
        NumberKind::Whole => {
            let integer = text.parse::<i32>().map(Typed::from);
            return integer.or(text.parse::<i64>().map(Typed::from)).or_else(|_| decimal(text));
        }
        NumberKind::Decimal => return decimal(text),
        NumberKind::TinyInt => (ScalarValue::Int8(text.parse().ok()), Type::TinyInt),
        NumberKind::SmallInt => (ScalarValue::Int16(text.parse().ok()), Type::SmallInt),
        NumberKind::BigInt => (ScalarValue::Int64(text.parse().ok()), Type::BigInt),
        NumberKind::Float => {
            (text.parse::<f32>().ok().filter(|value| value.is_finite()).into(), Type::Float)
        }
        NumberKind::Double => {
            (text.parse::<f64>().ok().filter(|value| value.is_finite()).into(), Type::Double)
        }
    };
    if value.is_null() {
        let message = format!("{text} is outside of the range of {ty}");
        return Err(Error::new(ErrorClass::InvalidNumericLiteralRange, message));
    }
    Ok(Typed::literal(value, ty))
}

fn decimal(text: &str) -> Result<Typed> {
    let literal = Digits::parse(text).and_then(|digits| {
        let (precision, scale) = digits.precision_and_scale();
        let precision = u8::try_from(precision).ok().filter(|own| *own <= MAX_PRECISION)?;
        let scale = u8::try_from(scale).ok()?;
        let unscaled = digits.unscaled(precision, scale)?;
        let value = ScalarValue::Decimal128(Some(unscaled), precision, scale.cast_signed());
        Some(Typed::literal(value, Type::Decimal(precision, scale)))
    });
    literal.ok_or_else(|| {
        Error::new(
            ErrorClass::DecimalPrecisionExceedsMaxPrecision,
            "the number does not fit the 38 digits of a decimal. Write it as a DOUBLE, as in 1e40",
        )
    })
}

fn invalid_interval(message: impl ToString) -> Error {
    Error::new(ErrorClass::InvalidIntervalFormat, message)
}

/// Returns the literal for `count` months or microseconds, or `None` if that is out of range.
fn ansi_interval(count: i64, first: IntervalField, last: IntervalField) -> Option<Typed> {
    Some(if first < IntervalField::Day {
        let months = ScalarValue::IntervalYearMonth(Some(count.try_into().ok()?));
        Typed::literal(months, Type::YearMonth(first, last))
    } else {
        Typed::literal(ScalarValue::DurationMicrosecond(Some(count)), Type::DayTime(first, last))
    })
}

fn check_fields(first: IntervalField, last: IntervalField) -> Result<()> {
    if first > last || (first < IntervalField::Day && last >= IntervalField::Day) {
        return Err(invalid_interval(format!(
            "an interval cannot reach from {} to {}. \
             It has either years and months, or days and smaller units",
            first.name(),
            last.name()
        )));
    }
    Ok(())
}

fn interval(Amounts { months, days, micros, fields }: Amounts) -> Result<Typed> {
    let (first, last) = fields.ok_or_else(|| invalid_interval("an interval needs an amount"))?;
    check_fields(first, last)?;
    let count = if first < IntervalField::Day {
        Some(months.into())
    } else {
        i64::from(days).checked_mul(MICROS_PER_DAY).and_then(|days| days.checked_add(micros))
    };
    count.and_then(|count| ansi_interval(count, first, last)).ok_or_else(|| {
        let message = "an interval has at most 106751991 days";
        Error::new(ErrorClass::IntervalArithmeticOverflow, message)
    })
}

/// Reads the texts that DataFusion takes and Spark does not, such as `1.5 hours`, `2 mons` and
/// `1 month 2 days`. The last is a calendar interval.
fn datafusion_interval(text: &str) -> Option<Typed> {
    let config = IntervalParseConfig::new(IntervalUnit::Second);
    let parsed = parse_interval_month_day_nano_config(text, config).ok()?;
    if parsed.nanoseconds % 1000 != 0 || text.trim().is_empty() {
        return None;
    }
    let micros = i64::from(parsed.days)
        .checked_mul(MICROS_PER_DAY)?
        .checked_add(parsed.nanoseconds / 1000)?;
    match (parsed.months, micros) {
        (0, _) if parsed.nanoseconds == 0 => {
            ansi_interval(micros, IntervalField::Day, IntervalField::Day)
        }
        (0, _) => ansi_interval(micros, IntervalField::Day, IntervalField::Second),
        (months, 0) => ansi_interval(months.into(), IntervalField::Year, IntervalField::Month),
        _ => Some(Typed::literal(
            ScalarValue::IntervalMonthDayNano(Some(parsed)),
            Type::CalendarInterval,
        )),
    }
}

fn interval_range(
    is_negated: bool,
    text: &str,
    [first, last]: [IntervalField; 2],
) -> Result<Typed> {
    check_fields(first, last)?;
    // The sign goes into the text, since the least interval has no positive counterpart.
    let signed = match text.strip_prefix('-') {
        _ if !is_negated => text.to_owned(),
        Some(size) => size.to_owned(),
        None => format!("-{}", text.strip_prefix('+').unwrap_or(text)),
    };
    let count = parse::ansi_interval(&signed, first, last);
    count.and_then(|count| ansi_interval(count, first, last)).ok_or_else(|| {
        invalid_interval(format!(
            "'{text}' is not an interval from {} to {}, or is out of range. \
             Write its fields as in '1-6' or '1 02:30:00.5'",
            first.name(),
            last.name()
        ))
    })
}
