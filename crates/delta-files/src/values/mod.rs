//! Parses text values into Arrow arrays of a given type.

mod numbers;
mod times;

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, StringArray, StringViewBuilder,
    new_null_array,
};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::NaiveTime;
use delta_error::Result;
use delta_spark::instant_of;

pub(crate) use numbers::{DecimalMark, Digits, Number, PHONE_DIGITS, SIGNATURES};
pub(crate) use times::{DateNotation, DateOrder, Pattern, Time, iso_day};

/// How bytes are written as text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum BinaryFormat {
    #[default]
    Hex,
    Base64,
}

impl BinaryFormat {
    pub(crate) fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Hex => hex::decode(trimmed(text)).ok(),
            Self::Base64 => BASE64_STANDARD.decode(trimmed(text)).ok(),
        }
    }
}

/// The settings for parsing the values of one column of one file.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Style<'a> {
    pub mark: DecimalMark,
    /// The order of day and month. If `None`, an ambiguous date such as `03/04/2024` is rejected.
    pub order: Option<DateOrder>,
    pub patterns: &'a [Pattern],
    /// Whether nanoseconds may be truncated to microseconds.
    pub may_truncate: bool,
    /// Whether to reject a value that the type would round or strip of its leading zeros.
    pub is_exact: bool,
    pub binary: BinaryFormat,
}

impl Style<'_> {
    #[inline]
    fn time(&self, text: &str) -> Option<Time> {
        let given = self.patterns.iter().find_map(|pattern| pattern.parse(text));
        let time = given.or_else(|| match self.order {
            Some(order) => Time::parse(text, order),
            None => {
                match [DateOrder::DayFirst, DateOrder::MonthFirst]
                    .map(|order| Time::parse(text, order))
                {
                    [Some(one), Some(other)] if one != other => None,
                    [one, other] => one.or(other),
                }
            }
        });
        time.filter(|time| self.may_truncate || time.is_storable())
    }
}

/// Trims whitespace, including the no-break spaces that spreadsheets write.
#[inline(always)]
pub(crate) fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)).map(|at| at == 1)
}

/// Parses `texts` into an array of type `to`. A value that does not fit the type becomes NULL, and
/// `reject` is called with its index.
pub(crate) fn parse_column<'a>(
    texts: impl ExactSizeIterator<Item = Option<&'a str>>,
    to: &DataType,
    style: Style,
    reject: &mut dyn FnMut(usize),
) -> Result<ArrayRef> {
    let number = |text| Number::parse(text, style.mark);
    let whole = |text: &'a str| {
        let exact = || number(text)?.scaled(0).filter(|(_, is_exact)| *is_exact)?.0.try_into().ok();
        text.parse::<i64>().ok().or_else(exact)
    };
    let column = Column { texts, to, reject };
    // Fast path: most numbers are short and have no leading zero or plus, and so lose nothing.
    let is_lossless = |text: &'a str| {
        (text.len() <= 15
            && matches!(text.as_bytes(), [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.', ..]))
            || number(text).is_some_and(|number| {
                !number.is_code && (*to != DataType::Float64 || number.round_trips_as_double())
            })
    };
    Ok(match to {
        DataType::Int64 if style.is_exact => {
            column.primitive::<Int64Type>(|text| whole(text).filter(|_| is_lossless(text)))
        }
        DataType::Boolean if style.is_exact => {
            Arc::new(column.values(boolean).collect::<BooleanArray>())
        }
        DataType::Utf8View => {
            let mut strings = StringViewBuilder::with_capacity(column.texts.len());
            column.texts.for_each(|text| strings.append_option(text));
            Arc::new(strings.finish())
        }
        DataType::Utf8 => Arc::new(column.texts.collect::<StringArray>()),
        DataType::Int8 => column.primitive::<Int8Type>(|text| whole(text)?.try_into().ok()),
        DataType::Int16 => column.primitive::<Int16Type>(|text| whole(text)?.try_into().ok()),
        DataType::Int32 => column.primitive::<Int32Type>(|text| whole(text)?.try_into().ok()),
        DataType::Int64 => column.primitive::<Int64Type>(whole),
        DataType::Float64 => column.primitive::<Float64Type>(|text| {
            let value = Number::plain_double(text, style.mark).or_else(|| number(text)?.double());
            value.filter(|_| !style.is_exact || is_lossless(text))
        }),
        DataType::Float32 => column.primitive::<Float32Type>(|text| {
            let number = number(text)?;
            number.float().filter(|size: &f32| {
                size.is_finite() == number.double().is_some_and(f64::is_finite)
            })
        }),
        DataType::Decimal128(precision, scale) => {
            let limit = 10_u128.pow((*precision).into());
            column.primitive::<Decimal128Type>(|text| {
                let (value, is_exact) = number(text)?.scaled(scale.cast_unsigned())?;
                let fits = !style.is_exact || (is_exact && is_lossless(text));
                (fits && value.unsigned_abs() < limit).then_some(value)
            })
        }
        DataType::Date32 => column.primitive::<Date32Type>(|text| {
            if let Some(day) = iso_day(text).filter(|_| style.patterns.is_empty()) {
                return Some(day);
            }
            let day = style
                .time(text)
                .filter(|time| time.clock.is_none_or(|clock| clock == NaiveTime::MIN));
            Some(day?.date.to_epoch_days())
        }),
        DataType::Timestamp(_, name) => {
            let zone =
                name.as_deref().filter(|name| *name != "UTC").map(str::parse::<Tz>).transpose()?;
            column.primitive::<TimestampMicrosecondType>(|text| {
                let time = style.time(text)?;
                let micros = time.wall_clock().and_utc().timestamp_micros();
                match (time.offset.filter(|_| name.is_some()), &zone) {
                    (Some(offset), _) => Some(micros - i64::from(offset) * 1_000_000),
                    (None, Some(zone)) => instant_of(micros, zone),
                    (None, None) => Some(micros),
                }
            })
        }
        DataType::Boolean => Arc::new(column.values(lenient_boolean).collect::<BooleanArray>()),
        DataType::Binary => {
            let Column { texts, reject, .. } = column;
            let bytes = texts.enumerate().map(|(row, text)| {
                let bytes = style.binary.decode(text?);
                if bytes.is_none() {
                    reject(row);
                }
                bytes
            });
            Arc::new(bytes.collect::<BinaryArray>())
        }
        _ => new_null_array(to, column.values(|_| None::<()>).count()),
    })
}

/// Parses a boolean from any of the words that CAST accepts.
fn lenient_boolean(text: &str) -> Option<bool> {
    let words = ["0", "1", "f", "t", "n", "y", "no", "yes"];
    boolean(text).or_else(|| {
        words.iter().position(|word| text.eq_ignore_ascii_case(word)).map(|at| at % 2 == 1)
    })
}

struct Column<'a, Texts> {
    texts: Texts,
    to: &'a DataType,
    reject: &'a mut dyn FnMut(usize),
}

impl<'a, Texts: ExactSizeIterator<Item = Option<&'a str>>> Column<'_, Texts> {
    /// Parses each trimmed text with `parse`, and rejects those that fail. Blank text becomes NULL.
    fn values<T>(
        self,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> impl ExactSizeIterator<Item = Option<T>> {
        self.texts.enumerate().map(move |(row, text)| {
            let value = parse(text.map(trimmed).filter(|text| !text.is_empty())?);
            if value.is_none() {
                (self.reject)(row);
            }
            value
        })
    }

    fn primitive<T: ArrowPrimitiveType>(
        self,
        parse: impl Fn(&'a str) -> Option<T::Native>,
    ) -> ArrayRef {
        let Self { texts, to, reject } = self;
        let mut values = vec![T::Native::default(); texts.len()];
        let mut nulls = None;
        let rows = values.len();
        for (row, (text, slot)) in texts.zip(&mut values).enumerate() {
            match text.map(trimmed).filter(|text| !text.is_empty()).map(&parse) {
                Some(Some(value)) => *slot = value,
                missing => {
                    if missing.is_some() {
                        reject(row);
                    }
                    nulls.get_or_insert_with(|| vec![true; rows])[row] = false;
                }
            }
        }
        Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls.map(Into::into))
                .with_data_type(to.clone()),
        )
    }
}
