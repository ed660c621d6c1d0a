//! Evaluates Spark's ANSI casts on arrays. Most cases prepare the values and then call Arrow's cast
//! kernel.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, MapArray, StringArray,
    StructArray, make_array, new_null_array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{can_cast_types, cast as arrow_cast, is_not_null};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, DurationMicrosecondType, Field, FieldRef,
    Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType, i256,
};
use arrow::error::ArrowError;
use delta_error::{Error, ErrorClass};

use crate::convert::text::{Style, format};
use crate::convert::variant::{self, is_variant};
use crate::types::{digits_of, name_of};
use crate::zones::{MICROS_PER_SECOND, Zone, instant_of, parse_zone};

type Result<T> = std::result::Result<T, ArrowError>;

/// The error for a value that cannot be cast. It is a separate type so that [`store`] can recognize
/// it and drop the advice to use TRY_CAST.
#[derive(Debug, thiserror::Error)]
#[error("{problem}. Use TRY_CAST to get NULL instead")]
struct CastFailure {
    problem: String,
    #[source]
    class: ErrorClass,
}

/// The settings of a cast, which also apply to the children of nested values.
#[derive(Clone, Copy)]
pub(crate) struct Mode<'a> {
    /// Whether a value that cannot be cast becomes NULL. Otherwise it is an error.
    pub or_null: bool,
    /// The zone in which a variant's timestamp is cast. Other timestamps have theirs in their type.
    pub zone: &'a str,
}

impl Mode<'_> {
    /// Returns the mode for a cast outside of a session, or of values that hold no variant.
    pub(crate) fn in_utc(or_null: bool) -> Self {
        Self { or_null, zone: "UTC" }
    }
}

const BOOLEANS: [&str; 10] = ["t", "true", "y", "yes", "1", "f", "false", "n", "no", "0"];
const NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// Applies Spark's ANSI cast to an array. With `or_null`, values that cannot be cast become NULL.
///
/// # Errors
///
/// Fails if the cast between the two types is not allowed or, without `or_null`, if a value cannot
/// be cast.
pub fn try_cast(values: &ArrayRef, to: &DataType, or_null: bool) -> delta_error::Result<ArrayRef> {
    let from = values.data_type();
    if from != to && !is_allowed(from, to) {
        return Err(Error::new(
            ErrorClass::DatatypeMismatch,
            format!("{} cannot be cast to {}", name_of(from), name_of(to)),
        ));
    }
    Ok(cast(values, &Field::new("", from.clone(), true), to, Mode::in_utc(or_null))?)
}

/// Returns whether a cast between two types is allowed, whatever the values.
pub(crate) fn is_allowed(from: &DataType, to: &DataType) -> bool {
    use DataType::{Boolean, Date32, FixedSizeList, LargeList, List, Map, Null, Struct, Timestamp};
    match (from, to) {
        (Null, _) => true,
        (_, to) if to.is_string() => true,
        _ if is_variant(from) => true,
        // As in Spark, structs and maps need `to_variant_object`, since a variant object's keys
        // have no order.
        (Struct(_) | Map(..), _) if is_variant(to) => false,
        _ if is_variant(to) => true,
        (Struct(from), Struct(to)) => {
            from.len() == to.len()
                && from
                    .iter()
                    .zip(to)
                    .all(|(from, to)| is_allowed(from.data_type(), to.data_type()))
        }
        (List(from) | LargeList(from) | FixedSizeList(from, _), List(to))
        | (Map(from, _), Map(to, _)) => is_allowed(from.data_type(), to.data_type()),
        _ if from.is_nested() != to.is_nested() => false,
        (Date32, other) | (other, Date32) if other.is_numeric() => false,
        (Timestamp(_, zone), other) | (other, Timestamp(_, zone)) if other.is_numeric() => {
            zone.is_some()
        }
        (DataType::Duration(_), other) if other.is_floating() => false,
        (Boolean, other) | (other, Boolean) if other.is_numeric() => true,
        (number, bytes) if number.is_numeric() && bytes.is_binary() => false,
        _ => can_cast_types(from, to),
    }
}

/// Casts an array that `field` describes, without checking [`is_allowed`].
pub(crate) fn cast(
    values: &ArrayRef,
    field: &Field,
    to: &DataType,
    mode: Mode,
) -> Result<ArrayRef> {
    if variant::is_variant(values.data_type()) {
        return variant::to_values(values, to, mode.or_null, mode.zone);
    }
    let converted = convert(values, field, to, mode)?;
    if mode.or_null || converted.logical_null_count() == values.logical_null_count() {
        return Ok(converted);
    }
    let texts = format(values, field, Style::Display)?;
    let invalid =
        texts.iter().enumerate().find_map(|(row, text)| text.filter(|_| converted.is_null(row)));
    let invalid: String = invalid.unwrap_or_default().chars().take(100).collect();
    let from = values.data_type();
    let class = match to {
        _ if from.is_string() => ErrorClass::CastInvalidInput,
        DataType::Decimal128(..) => ErrorClass::NumericValueOutOfRange,
        _ => ErrorClass::CastOverflow,
    };
    let problem = format!("the {} '{invalid}' cannot be cast to {}", name_of(from), name_of(to));
    Err(ArrowError::ExternalError(Box::new(CastFailure { problem, class })))
}

/// Casts values for writing to the table column `column`, which any error names.
pub(crate) fn store(
    values: &ArrayRef,
    field: &Field,
    to: &DataType,
    column: &str,
    zone: &str,
) -> Result<ArrayRef> {
    cast(values, field, to, Mode { or_null: false, zone }).map_err(|error| {
        let error = match &error {
            ArrowError::ExternalError(inner)
                if let Some(CastFailure { problem, class }) = inner.downcast_ref() =>
            {
                Error::new(*class, problem)
            }
            _ => Error::from(error),
        };
        let relation = if to.is_nested() { "in" } else { "the type of" };
        let message = format!("{error}, {relation} the column `{column}`. Nothing was written");
        error.with_message(message).into()
    })
}

/// Converts an array to the type `to`, with NULL for top-level values that cannot be converted. A
/// nested value's child that cannot be converted is handled as `mode` says.
fn convert(values: &ArrayRef, field: &Field, to: &DataType, mode: Mode) -> Result<ArrayRef> {
    use DataType::{Boolean, Decimal128, Float32, Float64, Int8, Timestamp};
    match (values.data_type(), to) {
        (from, _) if from == to => Ok(Arc::clone(values)),
        (DataType::Null, _) => Ok(new_null_array(to, values.len())),
        _ if variant::is_variant(to) => variant::from_values(values),
        (from, _) if from.is_string() && to.is_string() => arrow_cast(values, to),
        (DataType::Duration(TimeUnit::Microsecond), _) if to.is_string() => {
            let spans = values.as_primitive::<DurationMicrosecondType>().iter();
            arrow_cast(&spans.map(|span| span.map(day_to_second)).collect::<StringArray>(), to)
        }
        (_, _) if to.is_string() => arrow_cast(&format(values, field, Style::Cast)?, to),
        (from, _) if from.is_nested() => nested(values, to, mode),
        (from, _) if from.is_string() && !to.is_binary() => {
            from_text(arrow_cast(values, &DataType::Utf8)?.as_string(), to)
        }
        (Float32, Decimal128(..)) => convert(&arrow_cast(values, &Float64)?, field, to, mode),
        // Round the double's shortest decimal text instead of its binary value. So 1.005, which is
        // stored as 1.00499..., becomes 1.01 at scale 2.
        (Float64, Decimal128(..)) => from_text(
            &values
                .as_primitive::<Float64Type>()
                .iter()
                .map(|x| x.map(|x| x.to_string()))
                .collect(),
            to,
        ),
        (Decimal128(_, scale), Float64) if !is_exact_in_a_double(values, *scale) => {
            arrow_cast(&arrow_cast(values, &DataType::Utf8)?, to)
        }
        (Decimal128(precision, scale), _) if *to == DataType::Decimal256(*precision, *scale) => {
            Ok(Arc::new(
                values
                    .as_primitive::<Decimal128Type>()
                    .unary::<_, Decimal256Type>(i256::from_i128)
                    .with_data_type(to.clone()),
            ))
        }
        (DataType::Date32 | Timestamp(_, None), Timestamp(TimeUnit::Microsecond, Some(zone))) => {
            in_zone(&arrow_cast(values, &NTZ)?, zone)
        }
        (Boolean, Decimal128(..)) => arrow_cast(&arrow_cast(values, &Int8)?, to),
        (Decimal128(..), Boolean) => {
            Ok(Arc::new(BooleanArray::from_unary(values.as_primitive::<Decimal128Type>(), |x| {
                x != 0
            })))
        }
        (from @ Timestamp(_, Some(name)), Timestamp(_, None)) => {
            let instants =
                arrow_cast(values, &Timestamp(TimeUnit::Microsecond, Some(Arc::clone(name))))?;
            let instants = instants.as_primitive::<TimestampMicrosecondType>();
            let zone = Zone::of(from)?;
            arrow_cast(
                &instants
                    .unary_opt::<_, TimestampMicrosecondType>(|instant| zone.wall_clock(instant)),
                to,
            )
        }
        // A duration, which is the difference of two timestamps, is cast to a number of seconds.
        (DataType::Duration(TimeUnit::Microsecond), _) if to.is_numeric() => {
            let micros = values.as_primitive::<DurationMicrosecondType>();
            convert(&seconds(&micros.reinterpret_cast())?, field, to, mode)
        }
        // A timestamp is cast to its number of seconds since 1970.
        (Timestamp(TimeUnit::Microsecond, _), _) if to.is_numeric() => {
            let micros = values.as_primitive::<TimestampMicrosecondType>();
            if to.is_integer() {
                return arrow_cast(
                    &micros.unary::<_, Int64Type>(|micros| micros.div_euclid(MICROS_PER_SECOND)),
                    to,
                );
            }
            convert(&seconds(&micros.reinterpret_cast())?, field, to, mode)
        }
        (from, Timestamp(TimeUnit::Microsecond, _)) if from.is_numeric() => {
            arrow_cast(&micros_of_seconds(values)?, to)
        }
        _ => arrow_cast(values, to),
    }
}

/// Converts microseconds to decimal seconds.
fn seconds(micros: &Int64Array) -> Result<ArrayRef> {
    Ok(Arc::new(micros.unary::<_, Decimal128Type>(i128::from).with_precision_and_scale(19, 6)?))
}

/// Converts numbers of seconds to microseconds, truncating any smaller fraction as Spark does.
fn micros_of_seconds(seconds: &ArrayRef) -> Result<Int64Array> {
    if seconds.data_type().is_floating() {
        let seconds = arrow_cast(seconds, &DataType::Float64)?;
        let micros =
            seconds.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| value * 1e6);
        return Ok(arrow_cast(&micros, &DataType::Int64)?.as_primitive().clone());
    }
    let scale = digits_of(seconds.data_type()).map_or(0, |(_, scale)| scale.max(0));
    let seconds = arrow_cast(seconds, &DataType::Decimal128(38, scale))?;
    let factor = 10_i128.pow(scale.abs_diff(6).into());
    Ok(seconds.as_primitive::<Decimal128Type>().unary_opt(|digits| {
        let micros = if scale > 6 { digits / factor } else { digits.checked_mul(factor)? };
        micros.try_into().ok()
    }))
}

/// Formats a duration as Spark does, such as `INTERVAL '1 02:03:04' DAY TO SECOND`.
fn day_to_second(micros: i64) -> String {
    let sign = if micros < 0 { "-" } else { "" };
    let size = micros.unsigned_abs();
    let seconds = size / 1_000_000;
    let fraction = format!(".{:06}", size % 1_000_000);
    format!(
        "INTERVAL '{sign}{} {:02}:{:02}:{:02}{}' DAY TO SECOND",
        seconds / 86_400,
        seconds / 3_600 % 24,
        seconds / 60 % 60,
        seconds % 60,
        fraction.trim_end_matches('0').trim_end_matches('.')
    )
}

fn is_exact_in_a_double(decimals: &ArrayRef, scale: i8) -> bool {
    scale <= 22
        && decimals
            .as_primitive::<Decimal128Type>()
            .values()
            .iter()
            .all(|value| value.unsigned_abs() < 1 << 53)
}

/// Parses strings as the type `to` by Spark's rules, with NULL for invalid strings.
fn from_text(texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
    let prepared = texts.iter().map(|text| {
        let text = text?.trim_matches(|character: char| character <= ' ');
        match to {
            // Arrow would parse the empty string as 0, and does not support exponents.
            DataType::Decimal128(..) if !text.bytes().any(|byte| byte.is_ascii_digit()) => None,
            DataType::Decimal128(_, scale) if text.contains(['e', 'E']) => {
                Some(with_digits_to_round(&without_exponent(text)?, *scale).to_owned().into())
            }
            DataType::Decimal128(_, scale) => Some(with_digits_to_round(text, *scale).into()),
            // Arrow would also accept `on`, `off` and prefixes such as `tru`.
            DataType::Boolean => {
                BOOLEANS.iter().any(|word| word.eq_ignore_ascii_case(text)).then_some(text.into())
            }
            DataType::Float32 | DataType::Float64 => Some(without_type_suffix(text).into()),
            DataType::Date32 | DataType::Timestamp(..) => expand_datetime(text, to),
            _ => Some(std::borrow::Cow::Borrowed(text)),
        }
    });
    let prepared: StringArray = prepared.collect();
    let parsed = arrow_cast(&prepared, to)?;
    match to {
        // Arrow returns NULL for a local time that a clock change skips or repeats, so convert such
        // rows separately.
        DataType::Timestamp(TimeUnit::Microsecond, Some(zone))
            if parsed.null_count() > prepared.null_count() =>
        {
            zip(&is_not_null(&parsed)?, &parsed, &in_zone(&arrow_cast(&prepared, &NTZ)?, zone)?)
        }
        _ => Ok(parsed),
    }
}

/// Converts wall-clock times to instants in the time zone `name`.
fn in_zone(wall_clock: &ArrayRef, name: &Arc<str>) -> Result<ArrayRef> {
    let zone: Tz = name.parse()?;
    let instants = wall_clock
        .as_primitive::<TimestampMicrosecondType>()
        .unary_opt::<_, TimestampMicrosecondType>(|micros| instant_of(micros, &zone));
    Ok(Arc::new(instants.with_timezone(Arc::clone(name))))
}

/// Strips the type suffix that Java accepts on a float, as in `1.5d` and `1.5f`.
fn without_type_suffix(number: &str) -> &str {
    let digits = number.strip_suffix(['d', 'D', 'f', 'F']);
    digits
        .filter(|number| number.ends_with(|last: char| last.is_ascii_digit() || last == '.'))
        .unwrap_or(number)
}

/// Drops the fraction digits that cannot affect rounding half up to `scale`, because Arrow fails on
/// a very long fraction.
fn with_digits_to_round(number: &str, scale: i8) -> &str {
    let end = number.find('.').map(|point| point + 2 + usize::from(scale.unsigned_abs()));
    match end.and_then(|end| number.split_at_checked(end)) {
        Some((kept, rest)) if rest.bytes().all(|byte| byte.is_ascii_digit()) => kept,
        _ => number,
    }
}

/// Rewrites a number in scientific notation as a plain decimal.
fn without_exponent(number: &str) -> Option<String> {
    let (mantissa, exponent) = number.split_once(['e', 'E'])?;
    let (sign, digits) = mantissa.split_at(usize::from(mantissa.starts_with(['-', '+'])));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let exponent = exponent.parse::<i16>().ok().filter(|power| power.unsigned_abs() <= 400)?;
    let zeros = "0".repeat(exponent.unsigned_abs().into());
    let padded = format!("{zeros}{whole}{fraction}{zeros}");
    let (whole, fraction) = padded
        .split_at_checked((zeros.len() + whole.len()).checked_add_signed(exponent.into())?)?;
    Some(format!("{sign}0{}.{fraction}", whole.trim_start_matches('0')))
}

/// Expands a short date or timestamp that Spark accepts, such as `2024-1` or `2024-1-5 9:30`, to
/// the complete, zero-padded form that Arrow needs. Returns `None` for text that Arrow must not
/// accept.
///
/// A cast to DATE ignores whatever follows the day, and a cast to TIMESTAMP_NTZ ignores the zone.
fn expand_datetime<'a>(text: &'a str, to: &DataType) -> Option<std::borrow::Cow<'a, str>> {
    let (date, rest) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let (clock, zone) = rest.split_at(
        rest.find(|character: char| !character.is_ascii_digit() && !":.".contains(character))
            .unwrap_or(rest.len()),
    );
    let (clock, fraction) = clock.split_at(clock.find('.').unwrap_or(clock.len()));
    let parts = |text: &str, separator, default| {
        let mut numbers = text.split(separator).filter(|_| !text.is_empty()).map(str::parse::<u32>);
        let parts = [(); 3].map(|()| numbers.next().unwrap_or(Ok(default)).ok());
        Some((parts[0]?, parts[1]?, parts[2]?)).filter(|_| numbers.next().is_none())
    };
    let has_year = date.split('-').next().is_some_and(|year| year.len() == 4);
    if !rest.is_empty() && date.matches('-').count() < 2 {
        return None;
    }
    Some(match (parts(date, '-', 1).filter(|_| has_year), parts(clock, ':', 0), to) {
        (Some((year, month, day)), _, DataType::Date32) => {
            format!("{year:04}-{month:02}-{day:02}").into()
        }
        (
            Some((year, month, day)),
            Some((hour, minute, second)),
            DataType::Timestamp(_, has_zone),
        ) if !clock.is_empty() || zone.is_empty() => {
            let zone = match zone.trim_start() {
                "" => None,
                name => Some(parse_zone(name)?),
            };
            // Reject second 60, which Arrow would accept as a leap second.
            if second >= 60 {
                return None;
            }
            let zone = zone.filter(|_| has_zone.is_some()).map(|zone| format!(" {zone}"));
            let zone = zone.unwrap_or_default();
            format!(
                "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}{zone}"
            )
            .into()
        }
        // Reject digits without separators, such as 20240105, which Arrow would read as a date.
        _ if date.bytes().all(|byte| byte.is_ascii_digit()) => return None,
        _ => text.into(),
    })
}

/// Casts a struct, list or map by casting its children. Struct fields are matched by position, as
/// in Spark.
fn nested(values: &ArrayRef, to: &DataType, mode: Mode) -> Result<ArrayRef> {
    let part = |values: &ArrayRef, from: &FieldRef, to: &FieldRef| {
        cast(values, from, to.data_type(), mode)
    };
    // Copy the rows to drop the child values that lie under a NULL or outside of a slice. They
    // belong to no row, so they must not make the cast fail.
    let dense = || {
        arrow::compute::take(
            values,
            &(0..values.len() as u32).collect::<arrow::array::UInt32Array>(),
            None,
        )
    };
    Ok(match (values.data_type(), to) {
        (DataType::Struct(from), DataType::Struct(targets)) => {
            let parent = values.as_struct();
            let columns =
                parent.columns().iter().zip(from).zip(targets).map(|((column, from), to)| {
                    let nulls = arrow::buffer::NullBuffer::union(parent.nulls(), column.nulls())
                        .filter(|_| !column.data_type().is_null());
                    part(
                        &make_array(column.to_data().into_builder().nulls(nulls).build()?),
                        from,
                        to,
                    )
                });
            Arc::new(StructArray::try_new_with_length(
                targets.clone(),
                columns.collect::<Result<_>>()?,
                parent.nulls().cloned(),
                values.len(),
            )?)
        }
        (DataType::List(from), DataType::List(target)) => {
            let (_, offsets, elements, nulls) = dense()?.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                Arc::clone(target),
                offsets,
                part(&elements, from, target)?,
                nulls,
            )?)
        }
        (DataType::LargeList(element) | DataType::FixedSizeList(element, _), DataType::List(_)) => {
            nested(&arrow_cast(values, &DataType::List(Arc::clone(element)))?, to, mode)?
        }
        (DataType::Map(from, _), DataType::Map(target, sorted)) => {
            let (_, offsets, entries, nulls, _) = dense()?.as_map().clone().into_parts();
            let entries = part(&(Arc::new(entries) as ArrayRef), from, target)?;
            Arc::new(MapArray::try_new(
                Arc::clone(target),
                offsets,
                entries.as_struct().clone(),
                nulls,
                *sorted,
            )?)
        }
        _ => arrow_cast(values, to)?,
    })
}
