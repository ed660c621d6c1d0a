//! `format_string`, which hands SQL values to Java's formats.

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type};
use delta_error::{Error, Result};

use super::formatter::{Format, Value};
use super::rows::{Row, Texts, read};
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Strings",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[Function {
        names: &["format_string", "printf"],
        signatures: &["format_string(strfmt STRING, obj ANY...) -> STRING"],
        doc: "Writes values by a format of Java's `Formatter`, with the conversions `s`, `b`, `c`, \
              `h`, `d`, `o`, `x`, `f`, `e`, `g`, `a`, `n` and `%`. As in Spark, a date is its \
              number of days and a timestamp its number of microseconds, so cast them to strings \
              first.",
        examples: &[
            ("format_string('%-4s|%03d|%,.2f', 'ab', 7, 1234.565D)", "ab  |007|1,234.57"),
            ("format_string('%2$s %1$x %<S', -1Y, NULL)", "null ff -1"),
            (
                "format_string('%.2e %g %(d %s', 1250D, 0.5D, -3, 1e7)",
                "1.25e+03 0.500000 (3) 1.0E7",
            ),
        ],
        body: Body::Kernel(format_string),
    }],
};

/// Returns an argument with all kinds of integers widened to 64 bits.
fn argument(batch: &Batch, index: usize) -> Result<ArrayRef> {
    let values = batch.array(index)?;
    Ok(match batch.ty(index) {
        Type::String => cast(&values, &DataType::Utf8View)?,
        Type::Date | Type::YearMonth(..) => {
            let days = values.to_data().into_builder().data_type(DataType::Int32).build()?;
            cast(&make_array(days), &DataType::Int64)?
        }
        ty if bits(ty).is_some() => cast(&values, &DataType::Int64)?,
        Type::Null | Type::Boolean | Type::Float | Type::Double | Type::Decimal(..) => values,
        other => return Err(Error::unsupported(format!("`format_string` of {other}"))),
    })
}

/// Returns the width of the integer that Spark holds a value in.
fn bits(ty: &Type) -> Option<u32> {
    match ty {
        Type::TinyInt => Some(8),
        Type::SmallInt => Some(16),
        Type::Int | Type::Date | Type::YearMonth(..) => Some(32),
        Type::BigInt | Type::Timestamp | Type::TimestampNtz => Some(64),
        Type::DayTime(..) | Type::Time(_) => Some(64),
        _ => None,
    }
}

fn value<'a>(values: &'a ArrayRef, ty: &Type, row: usize) -> Value<'a> {
    match ty {
        _ if values.is_null(row) => Value::Null,
        _ if let Some(bits) = bits(ty) => {
            Value::Integer(values.as_primitive::<Int64Type>().value(row), bits)
        }
        Type::String => Value::Text(values.as_string_view().value(row)),
        Type::Boolean => Value::Boolean(values.as_boolean().value(row)),
        Type::Float => Value::Float(values.as_primitive::<Float32Type>().value(row)),
        Type::Double => Value::Double(values.as_primitive::<Float64Type>().value(row)),
        Type::Decimal(_, scale) => {
            Value::Decimal(values.as_primitive::<Decimal128Type>().value(row), *scale)
        }
        _ => Value::Null,
    }
}

fn format_string(batch: &Batch) -> Result<ArrayRef> {
    let mut formats = batch.parsed(0, Format::parse)?;
    let arguments = (1..batch.arity()).map(|index| Ok((argument(batch, index)?, batch.ty(index))));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    read::<(Texts, Row)>(batch)?.write(|(_, row), out| {
        let value_at =
            |index: usize| arguments.get(index).map(|(values, ty)| value(values, ty, row));
        formats.get(row)?.map_or(Ok(()), |format| format.write(value_at, out))
    })
}
