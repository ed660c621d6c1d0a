//! Plans casts.
//!
//! DataFusion's optimizer strips a cast from a comparison even where the cast changes values, as in
//! `CAST(1.75 AS INT) = 1`. So `Expr::Cast` is used only where stripping it is harmless and Arrow's
//! result matches Spark's. Other casts become calls of [`Kernel::Cast`], which file skipping cannot
//! see through.

use arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use delta_error::{Error, ErrorClass};

use crate::convert::cast_kernel::{self, Mode, is_allowed};
use crate::convert::variant::{holds_variant, is_variant};
use crate::expr::kernel::Kernel;
use crate::types::{digits_of, name_of};

/// Returns an expression that casts `value` to the type `to`, by Spark's ANSI rules.
///
/// # Errors
///
/// Fails if `value` does not resolve against `schema`, or its type cannot be cast to `to`.
pub fn cast_to(value: Expr, to: &DataType, schema: &DFSchema) -> Result<Expr> {
    plan(value, to, false, schema)
}

/// Like [`cast_to`], for a value that is written to the table column `column`, which any error
/// names.
///
/// # Errors
///
/// Fails where [`cast_to`] does, or if a string would be stored in a VARIANT column.
pub fn store_as(value: Expr, to: &DataType, schema: &DFSchema, column: &str) -> Result<Expr> {
    let from = value.get_type(schema)?;
    if is_variant(to) && from.is_string() {
        let message = format!(
            "the column `{column}` is VARIANT, and the value is text. \
             Write parse_json(..) for JSON, or CAST(.. AS VARIANT) for a string"
        );
        return Err(Error::new(ErrorClass::DatatypeMismatch, message).about(column).into());
    }
    if from != *to && !is_allowed(&from, to) {
        return Err(Error::new(
            ErrorClass::DatatypeMismatch,
            format!(
                "{} cannot be cast to {}, the type of the column `{column}`",
                name_of(&from),
                name_of(to)
            ),
        )
        .about(column)
        .into());
    }
    Ok(match cast_to(value.clone(), to, schema)? {
        Expr::ScalarFunction(_) if from != *to => {
            Kernel::Store { to: to.clone(), column: column.to_owned() }.call([value])
        }
        cannot_fail => cannot_fail,
    })
}

/// Plans a CAST, or a TRY_CAST with `or_null`.
pub(crate) fn plan(value: Expr, to: &DataType, or_null: bool, schema: &DFSchema) -> Result<Expr> {
    let from = value.get_type(schema)?;
    if from == *to {
        return Ok(value);
    }
    if !is_allowed(&from, to) {
        return Err(Error::new(
            ErrorClass::DatatypeMismatch,
            format!("{} cannot be cast to {}", name_of(&from), name_of(to)),
        )
        .into());
    }
    // Cast a literal while planning. Two cases are left for run time: a cast that fails, since no
    // row may reach it, and a cast of a variant, which needs the session's time zone.
    if let Expr::Literal(literal, _) = &value
        && !holds_variant(&from)
        && let Ok(converted) = cast_scalar(literal, to)
    {
        return Ok(Expr::Literal(converted, None));
    }
    Ok(if is_native(&from, to) {
        cast(value, to.clone())
    } else {
        Kernel::Cast { to: to.clone(), or_null }.call([value])
    })
}

/// Casts a single value by Spark's ANSI rules.
///
/// # Errors
///
/// Fails if the value is invalid or out of range for the type `to`.
pub fn cast_scalar(value: &ScalarValue, to: &DataType) -> Result<ScalarValue> {
    let field = Field::new("", value.data_type(), true);
    ScalarValue::try_from_array(
        &cast_kernel::cast(&value.to_array()?, &field, to, Mode::in_utc(false))?,
        0,
    )
}

/// Returns whether a cast can be planned as DataFusion's `Expr::Cast`: Arrow's result matches
/// Spark's, and the optimizer does no harm by stripping the cast from a comparison.
fn is_native(from: &DataType, to: &DataType) -> bool {
    use DataType::{Date32, Decimal128, Float32, Float64, Null, Timestamp};
    let digits = |number: &DataType| {
        digits_of(number).map(|(precision, scale)| (i16::from(precision) - i16::from(scale), scale))
    };
    match (from, to) {
        (Null, _) | (Float32, Float64) | (Timestamp(..), Date32) => true,
        // In zones other than UTC, a clock change may skip midnight, which Arrow cannot convert.
        (Date32, Timestamp(_, zone)) => zone.as_deref().is_none_or(|zone| zone == "UTC"),
        (Timestamp(_, from), Timestamp(_, to)) => from.is_some() == to.is_some(),
        // Arrow divides by a power of ten, which is accurate only for up to 15 digits.
        (Decimal128(precision, _), Float64) => *precision <= 15,
        (_, Float64) => from.is_integer(),
        (_, Decimal128(..)) => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
        _ if from.is_integer() && to.is_signed_integer() => {
            from.primitive_width() < to.primitive_width()
        }
        _ => from.is_string() && to.is_string(),
    }
}
