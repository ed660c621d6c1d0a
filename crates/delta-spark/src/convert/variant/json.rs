//! Converts between JSON text and variants. As in Spark, a number without an exponent is parsed as
//! an exact integer or decimal if it fits one.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, StringArray, StringBuilder, StringViewArray};
use arrow::datatypes::{Decimal128Type, DecimalType};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{NaiveDateTime, TimeDelta, Timelike};
use delta_error::{Error, ErrorClass};
use parquet_variant::{ObjectFieldBuilder, Variant, VariantBuilderExt};
use parquet_variant_compute::VariantArrayBuilder;

use super::{Result, decode, encode, from_values, to_values};
use crate::convert::json::{Escapes, Malformed, Reader, Syntax, Token, write_string};
use crate::convert::text::scalars::float;
use crate::zones::{MICROS_PER_SECOND, Zone};

const MAX_DEPTH: usize = 100;

/// Formats variants as JSON, with their timestamps in `zone`.
pub(crate) fn to_json(values: &ArrayRef, zone: Zone) -> Result<StringArray> {
    let mut texts = StringBuilder::new();
    let mut text = String::new();
    for value in decode(values)? {
        text.clear();
        texts.append_option(value.map(|value| write_json(&value, zone, &mut text)).map(|()| &text));
    }
    Ok(texts.finish())
}

#[recursive::recursive]
pub(super) fn write_json(value: &Variant, zone: Zone, out: &mut String) {
    let mut quoted = |text: &str| write_string(text, Escapes::None, out);
    match value {
        Variant::Object(object) => {
            out.push('{');
            for (index, (key, value)) in object.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_string(key, Escapes::None, out);
                out.push(':');
                write_json(&value, zone, out);
            }
            out.push('}');
        }
        Variant::List(list) => {
            out.push('[');
            for (index, value) in list.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_json(&value, zone, out);
            }
            out.push(']');
        }
        Variant::Null => out.push_str("null"),
        Variant::BooleanTrue => out.push_str("true"),
        Variant::BooleanFalse => out.push_str("false"),
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
            let _ = write!(out, "{}", value.as_int64().unwrap_or_default());
        }
        Variant::Decimal4(_) | Variant::Decimal8(_) | Variant::Decimal16(_) => {
            let (digits, scale) = to_values::decimal(value).unwrap_or_default();
            out.push_str(&Decimal128Type::format_decimal(digits, 38, scale.cast_signed()));
        }
        Variant::Float(number) if number.is_finite() => out.push_str(&float(*number)),
        Variant::Double(number) if number.is_finite() => out.push_str(&float(*number)),
        Variant::Float(number) => quoted(&float(*number)),
        Variant::Double(number) => quoted(&float(*number)),
        Variant::String(text) => quoted(text),
        Variant::ShortString(text) => quoted(text.as_str()),
        Variant::Binary(bytes) => quoted(&BASE64_STANDARD.encode(bytes)),
        Variant::Uuid(id) => quoted(&id.to_string()),
        Variant::Date(day) => quoted(&day.to_string()),
        Variant::Time(time) => quoted(&time.to_string()),
        Variant::TimestampNtzMicros(time) | Variant::TimestampNtzNanos(time) => {
            quoted(&wall_clock(*time));
        }
        Variant::TimestampMicros(time) | Variant::TimestampNanos(time) => {
            let offset = zone.offset(time.timestamp_micros());
            let local = time.naive_utc().checked_add_signed(TimeDelta::microseconds(offset));
            let (local, offset) = local.map_or((time.naive_utc(), 0), |local| (local, offset));
            let minutes = offset.abs() / MICROS_PER_SECOND / 60;
            let sign = if offset < 0 { '-' } else { '+' };
            quoted(&format!("{}{sign}{:02}:{:02}", wall_clock(local), minutes / 60, minutes % 60));
        }
    }
}

fn wall_clock(time: NaiveDateTime) -> String {
    let text = time.to_string();
    if time.nanosecond() == 0 { text } else { text.trim_end_matches('0').to_owned() }
}

/// Parses JSON strings into variants. Invalid JSON is an error, or becomes NULL with `or_null`.
pub(crate) fn parse(texts: &StringViewArray, or_null: bool) -> Result<ArrayRef> {
    let mut all = VariantArrayBuilder::new(texts.len());
    let mut reader = Reader::new(Syntax::default());
    for text in texts {
        let Some(text) = text else {
            all.append_null();
            continue;
        };
        let outcome = match reader.start(text) {
            Ok(first) => read_json(&mut reader, first, &mut all)?,
            Err(problem) => Err(problem),
        };
        match outcome {
            Ok(()) => {}
            Err(_) if or_null => all.append_null(),
            Err(Malformed(problem)) => {
                let message = format!(
                    "'{text:.100}' cannot be parsed as JSON: {problem}. \
                     Use try_parse_json to get NULL instead"
                );
                return Err(Error::new(ErrorClass::MalformedRecordInParsing, message).into());
            }
        }
    }
    encode(all.build())
}

/// Appends the value that starts with `first`, or nothing if it is malformed. The outer error is
/// for valid JSON that is nested too deeply, which must not be mistaken for bad data.
pub(crate) fn read_json(
    reader: &mut Reader,
    first: Token,
    builder: &mut impl VariantBuilderExt,
) -> Result<std::result::Result<(), Malformed>> {
    let outcome = append(reader, first, builder);
    if outcome.is_err() && reader.depth() > MAX_DEPTH && reader.close_to(0).is_ok() {
        return Err(Error::unsupported("a variant that is more than 100 levels deep").into());
    }
    Ok(outcome)
}

fn append(
    reader: &mut Reader,
    first: Token,
    builder: &mut impl VariantBuilderExt,
) -> std::result::Result<(), Malformed> {
    let too_large = |_| Malformed("it is too large");
    match first {
        _ if reader.depth() > MAX_DEPTH => {
            return Err(Malformed("it is nested more than 100 levels deep"));
        }
        Token::StartObject => {
            let mut object = builder.try_new_object().map_err(too_large)?;
            let mut keys = Vec::new();
            while let Some((key, first)) = reader.member()? {
                let key = key.text();
                append(reader, first, &mut ObjectFieldBuilder::new(&key, &mut object))?;
                keys.push(key);
            }
            keys.sort_unstable();
            if keys.windows(2).any(|pair| pair[0] == pair[1]) {
                return Err(Malformed("a key is there twice"));
            }
            object.finish();
        }
        Token::StartArray => {
            let mut list = builder.try_new_list().map_err(too_large)?;
            while let Some(first) = reader.element()? {
                append(reader, first, &mut list)?;
            }
            list.finish();
        }
        Token::String(text) => builder.append_value(&*text.text()),
        Token::Integer(text) | Token::Float(text) => builder.append_value(number(text)),
        Token::Boolean(value) => builder.append_value(value),
        Token::Null => builder.append_value(Variant::Null),
        Token::Key(_) | Token::EndObject | Token::EndArray | Token::End => {
            return Err(Malformed("it has no value"));
        }
    }
    Ok(())
}

/// Parses a JSON number as the narrowest integer that holds it, or else as a decimal or a double.
fn number(text: &str) -> Variant<'static, 'static> {
    let decimal = || {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = [whole, fraction].concat().parse().ok()?;
        from_values::decimal(digits, fraction.len().try_into().ok()?).ok()
    };
    let exact = text.parse().ok().map(from_values::integer).or_else(decimal);
    exact.unwrap_or_else(|| text.parse().unwrap_or(f64::NAN).into())
}
