//! Reads and writes numbers by a format.

mod java;
mod template;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type};
use delta_error::{Error, ErrorClass, Result};
use java::{Number, Pattern};
use template::Template;

use super::floats::doubles;
use super::rounding::cast_to_decimal;
use crate::builtins::strings::rows::{Ints, Row, check_size, read};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{MAX_PRECISION, Type};

pub(super) const FAMILY: Family = Family {
    title: "Number formats",
    kind: Kind::Scalar,
    kernels: &[DECIMAL_TO_CHAR],
    functions: &[
        Function {
            names: &["to_number"],
            signatures: &["to_number(expr STRING, format STRING)"],
            doc: "Reads a DECIMAL by a constant format. In it, `9` is a digit, `0` starts digits \
                  that must all be there, `,` or `G` separates thousands, `.` or `D` is the \
                  point, and `$` is itself. At either end, `S` is a sign and `MI` a minus. `PR` at \
                  the end takes a number in `<` and `>` as negative.",
            examples: &[
                ("to_number('$2,048.5', '$9,999.99')", "2048.50"),
                ("to_number('<17>', '999PR')", "-17"),
            ],
            body: Body::Prepared(number_type, |batch| to_number(batch, false)),
        },
        Function {
            names: &["try_to_number"],
            signatures: &["try_to_number(expr STRING, format STRING)"],
            doc: "Is like `to_number`, but returns NULL if `expr` does not fit the format.",
            examples: &[("try_to_number('17', '000')", "NULL")],
            body: Body::Prepared(number_type, |batch| to_number(batch, true)),
        },
        Function {
            names: &["to_char", "to_varchar"],
            signatures: &[
                "to_char(expr DECIMAL|NUMERIC, format STRING) -> STRING",
                "to_char(expr DATE|TIME|TIMESTAMP|TIMESTAMP_NTZ, format STRING) -> STRING",
                "to_char(expr BINARY, format STRING) -> STRING",
            ],
            doc: "Writes a number by a format of `to_number`, with `#` for each digit if it does \
                  not fit. Writes a date or time as `date_format` does, and bytes in the format \
                  `base64`, `hex` or `utf-8`.",
            examples: &[
                ("to_char(-2048.5, '9,999.00MI')", "2,048.50-"),
                ("to_char(7, '000')", "007"),
                ("to_char(1.25, '9.9')", "#.#"),
                ("to_char(DATE '2024-03-09', 'd MMM')", "9 Mar"),
                ("to_varchar(X'0AFF', 'hex')", "0AFF"),
            ],
            body: Body::Build(to_char),
        },
        Function {
            names: &["format_number"],
            signatures: &["format_number(expr NUMERIC, format INT|STRING) -> STRING"],
            doc: "Writes `expr` with commas between thousands and `format` places after the \
                  point, or by a pattern of Java's `DecimalFormat`. A half is rounded to the even \
                  neighbour.",
            examples: &[
                ("format_number(9876543.125, 2)", "9,876,543.12"),
                ("format_number(0.256D, '0.0%')", "25.6%"),
                ("format_number(-1500, '$#,##0.00;($#)')", "($1,500.00)"),
                ("format_number(98765, '0.00E0')", "9.88E4"),
            ],
            body: Body::Kernel(format_number),
        },
    ],
};

const DECIMAL_TO_CHAR: Kernel = Kernel::new("decimal_to_char", |batch| {
    let Some(template) = template_of(batch)? else { return Ok(nulls(batch)) };
    let (_, scale) = batch.ty(0).digits().unwrap_or_default();
    let digits = batch.primitives::<Decimal128Type>(0)?;
    read::<Row>(batch)?
        .map(|row| digits.is_valid(row).then(|| template.write(digits.value(row), scale)))
});

fn nulls(batch: &Batch) -> ArrayRef {
    new_null_array(&DataType::Null, batch.rows())
}

fn template_of(batch: &Batch) -> Result<Option<Template>> {
    batch.constant(1).and_then(|format| format.try_as_str()?).map(Template::parse).transpose()
}

fn number_type(call: &mut Call) -> Result<Type> {
    let Some(format) = call.constant_text(1)? else { return Ok(Type::Decimal(10, 0)) };
    let (precision, scale) = Template::parse(&format)?.digits();
    if precision > MAX_PRECISION.into() {
        return Err(Error::new(
            ErrorClass::DecimalPrecisionExceedsMaxPrecision,
            format!("the format has {precision} digits, and a DECIMAL at most {MAX_PRECISION}"),
        ));
    }
    Ok(Type::Decimal(precision as u8, scale as u8))
}

fn to_number(batch: &Batch, or_null: bool) -> Result<ArrayRef> {
    let Some(template) = template_of(batch)? else { return Ok(nulls(batch)) };
    let read = |text: Option<&str>| match text.map(|text| (text, template.read(text))) {
        Some((text, None)) if !or_null => {
            let format = &template.text;
            let message = format!(
                "`{text}` does not fit the format `{format}`. Use try_to_number to get NULL instead"
            );
            Err(Error::new(ErrorClass::InvalidFormat, message))
        }
        other => Ok(other.and_then(|(_, digits)| digits)),
    };
    let numbers = batch.texts(0)?.iter().map(read).collect::<Result<Decimal128Array>>()?;
    Ok(Arc::new(numbers.with_data_type(batch.result_type().to_arrow(batch.time_zone()))))
}

fn to_char(mut call: Call) -> Result<Typed> {
    if call.args[0].ty.is_numeric() {
        call.constant_text(1)?.as_deref().map(Template::parse).transpose()?;
        cast_to_decimal(&mut call, 0)?;
        return Ok(call.cx.kernel(DECIMAL_TO_CHAR, call.args, Type::String));
    }
    if call.args[0].ty != Type::Binary {
        return call.cx.call("date_format", call.args);
    }
    let format = call.constant_text(1)?.unwrap_or_default().to_lowercase();
    let [bytes, _] = call.take()?;
    match format.trim() {
        name @ ("base64" | "hex") => call.cx.call(name, [bytes]),
        "utf-8" => call.cx.call("decode", [bytes, "utf-8".into()]),
        _ => Err(Error::new(
            ErrorClass::InvalidParameterValue,
            format!("`{}` writes bytes as 'base64', 'hex' or 'utf-8'", call.name),
        )),
    }
}

fn format_number(batch: &Batch) -> Result<ArrayRef> {
    let number: Box<dyn Fn(usize) -> Option<Number>> = match batch.ty(0).digits() {
        Some((precision, scale)) => {
            let digits =
                cast(&batch.array(0)?, &DataType::Decimal128(precision, scale.cast_signed()))?;
            let digits = digits.as_primitive::<Decimal128Type>().clone();
            Box::new(move |row| {
                digits.is_valid(row).then(|| Number::Exact(digits.value(row), scale))
            })
        }
        None => {
            let values = doubles(batch, 0)?;
            Box::new(move |row| values.is_valid(row).then(|| Number::Float(values.value(row))))
        }
    };
    if batch.ty(1).is_string() {
        let mut patterns = batch.parsed(1, Pattern::parse)?;
        return read::<Row>(batch)?.try_map(|row| {
            let Some(number) = number(row) else { return Ok(None) };
            Ok(patterns.get(row)?.map(|pattern| pattern.write(number)))
        });
    }
    read::<(Row, Ints)>(batch)?.try_map(|(row, places)| {
        let (Some(number), Ok(places)) = (number(row), usize::try_from(places)) else {
            return Ok(None);
        };
        check_size(places)?;
        Ok(Some(Pattern::with_places(places).write(number)))
    })
}
