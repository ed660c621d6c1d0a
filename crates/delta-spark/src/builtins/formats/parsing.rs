//! Parses the numbers, dates and intervals in JSON, CSV and XML. Numbers follow Java's rules, which
//! differ from those of a cast.

use std::cell::Cell;

use chrono::Utc;
use delta_error::{Error, Result};

use super::options::Options;
use crate::convert::column::Scalar;
use crate::convert::parse::{self, Digits, Fields};
use crate::date_patterns::DatePattern;
use crate::types::{MAX_PRECISION, Type};
use crate::zones::Zone;

/// Removes what Java's `trim` does from the start of a text.
pub(super) fn trim_start(text: &str) -> &str {
    text.trim_start_matches(|next| next <= ' ')
}

/// Removes what Java's `trim` does from the end of a text.
pub(super) fn trim_end(text: &str) -> &str {
    text.trim_end_matches(|last| last <= ' ')
}

/// Parses an integer of the type `ty`.
pub(super) fn integer(text: &str, ty: &Type) -> Option<i64> {
    match ty {
        Type::TinyInt => text.parse::<i8>().ok().map(i64::from),
        Type::SmallInt => text.parse::<i16>().ok().map(i64::from),
        Type::Int => text.parse::<i32>().ok().map(i64::from),
        _ => text.parse().ok(),
    }
}

/// Parses a number in Rust's syntax, with only one rounding if `ty` is FLOAT.
pub(super) fn plain_float(text: &str, ty: &Type) -> Option<f64> {
    if *ty == Type::Float { text.parse::<f32>().ok().map(f64::from) } else { text.parse().ok() }
}

/// Parses a FLOAT or DOUBLE as Java does, which knows fewer words for infinity than a cast.
pub(super) fn float(text: &str, ty: &Type) -> Option<f64> {
    let size = parse::trim(text).trim_start_matches(['+', '-']);
    if size.starts_with(char::is_alphabetic) && !matches!(size, "NaN" | "Infinity") {
        return None;
    }
    if *ty == Type::Float { parse::float::<f32>(text).map(f64::from) } else { parse::float(text) }
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case("true");
    (is_true || text.eq_ignore_ascii_case("false")).then_some(is_true)
}

/// Applies `read` to a decimal number. Commas in it are ignored, but white space is not.
fn with_digits<T>(text: &str, read: impl Fn(Digits) -> Option<T>) -> Option<T> {
    let parse =
        |text: &str| Digits::parse(text).filter(|_| parse::trim(text) == text).and_then(&read);
    if text.contains(',') { parse(&text.replace(',', "")) } else { parse(text) }
}

pub(super) fn decimal(text: &str, precision: u8, scale: u8) -> Option<Scalar<'static>> {
    with_digits(text, |digits| digits.unscaled(precision, scale)).map(Scalar::Decimal)
}

/// Returns the narrowest decimal type that holds a number as it was written.
pub(super) fn decimal_type(text: &str) -> Option<Type> {
    let (precision, scale) = with_digits(text, |digits| Some(digits.precision_and_scale()))?;
    let precision = u8::try_from(precision).ok().filter(|own| *own <= MAX_PRECISION)?;
    // Spark has no type for a number such as `1e3`, whose scale is negative.
    let scale = u8::try_from(scale).ok().filter(|own| *own > 0 || !text.contains(['e', 'E']))?;
    Some(Type::Decimal(precision, scale))
}

/// Parses an interval of the type `ty`. As in Spark, a bad calendar interval is NULL, not a fault.
pub(super) fn interval(text: &str, ty: &Type) -> Option<Scalar<'static>> {
    match ty {
        Type::YearMonth(first, last) | Type::DayTime(first, last) => {
            parse::ansi_interval(text, *first, *last).map(Scalar::Integer)
        }
        Type::CalendarInterval => parse::calendar_interval(text)
            .map_or(Some(Scalar::Null), |own| own.map(Scalar::Interval)),
        _ => None,
    }
}

/// Parses dates and timestamps by a format's options. Without a pattern, it does as a cast does.
pub(super) struct Times {
    date: Option<DatePattern>,
    timestamp: Option<DatePattern>,
    timestamp_ntz: Option<DatePattern>,
    /// Whether a text that does not fit its pattern is cast, if the options say.
    falls_back: Option<bool>,
    zone: Zone,
    /// Why a text was not parsed, although Spark might have.
    refusal: Cell<Option<Error>>,
}

impl Times {
    /// Compiles the patterns for those types that `is_needed`.
    pub(super) fn new(options: &Options, is_needed: impl Fn(&Type) -> bool) -> Result<Self> {
        let pattern = |name, ty| {
            options.get(name).filter(|_| is_needed(&ty)).map(DatePattern::for_parsing).transpose()
        };
        let fallback = "enableDateTimeParsingFallback";
        Ok(Self {
            date: pattern("dateFormat", Type::Date)?,
            timestamp: pattern("timestampFormat", Type::Timestamp)?,
            timestamp_ntz: pattern("timestampNTZFormat", Type::TimestampNtz)?,
            falls_back: options.get(fallback).map(|_| options.flag(fallback, false)).transpose()?,
            zone: options.zone()?.zone,
            refusal: Cell::new(None),
        })
    }

    /// Compiles the patterns that values of the type `ty` need.
    pub(super) fn of(options: &Options, ty: &Type) -> Result<Self> {
        Self::new(options, |wanted| ty.contains(&|part| part == wanted))
    }

    /// Makes a date need the form `yyyy-MM-dd` unless it has a pattern, as it does in CSV and XML.
    pub(super) fn with_strict_dates(mut self, options: &Options) -> Result<Self> {
        if self.date.is_none() && options.flag("preferDate", true)? {
            self.date = Some(DatePattern::for_parsing("yyyy-MM-dd")?);
        }
        Ok(self)
    }

    /// Parses days or microseconds of the type `ty`.
    pub(super) fn parse(&self, text: &str, ty: &Type) -> Option<i64> {
        let Some(pattern) = self.pattern(ty) else { return self.cast(text, ty) };
        let time =
            pattern.parse_or_refuse(text).map_err(|error| self.refusal.set(Some(error))).ok()??;
        match ty {
            Type::Date => Some(time.days.into()),
            Type::Timestamp => time.instant(self.zone),
            _ => time.wall_clock().filter(|_| !time.has_zone()),
        }
    }

    /// Returns `result`, unless a text on the way to it was refused.
    pub(super) fn checked<T>(&self, result: Result<T>) -> Result<T> {
        self.refusal.take().map_or(result, Err)
    }

    /// Like [`Self::parse`], with the second attempt that JSON and CSV make.
    pub(super) fn parse_leniently(&self, text: &str, ty: &Type) -> Option<i64> {
        self.parse(text, ty).or_else(|| {
            self.falls_back(ty).then(|| self.cast(&text.replacen("GMT", "", 1), ty)).flatten()
        })
    }

    pub(super) fn falls_back(&self, ty: &Type) -> bool {
        *ty != Type::TimestampNtz && self.falls_back.unwrap_or(self.pattern(ty).is_none())
    }

    fn pattern(&self, ty: &Type) -> Option<&DatePattern> {
        match ty {
            Type::Date => self.date.as_ref(),
            Type::Timestamp => self.timestamp.as_ref(),
            _ => self.timestamp_ntz.as_ref(),
        }
    }

    fn cast(&self, text: &str, ty: &Type) -> Option<i64> {
        match ty {
            Type::Date => parse::date(text).map(i64::from),
            Type::Timestamp => parse::timestamp(text, self.zone, || Utc::now().timestamp_micros()),
            _ if Fields::parse(text)?.zone.is_some() => None,
            _ => parse::timestamp_ntz(text),
        }
    }
}
