//! Plans calls of the session's functions that Spark lacks: DataFusion's, and those of a program
//! that embeds it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ScalarUDF, cast, try_cast};
use delta_error::{Error, ErrorClass, Result};

use super::Kind;
use super::aggregation::{Clauses, Treatment};
use super::call::{Argument, ArgumentValue, Call};
use crate::expression::{Context, Typed};
use crate::types::Type;
use crate::zones::MICROS_PER_DAY;

/// Returns the names of the session's functions. Those that start with `__` are for plans alone.
pub(crate) fn foreign_names(state: &SessionState) -> impl Iterator<Item = &str> {
    let names = state.scalar_functions().keys();
    let names = names.chain(state.aggregate_functions().keys());
    let names = names.chain(state.window_functions().keys());
    names.map(String::as_str).filter(|name| !name.starts_with("__"))
}

pub(crate) fn foreign_kind(state: &SessionState, name: &str) -> Option<Kind> {
    let kinds = [
        (state.scalar_functions().contains_key(name), Kind::Scalar),
        (state.aggregate_functions().contains_key(name), Kind::Aggregate),
        (state.window_functions().contains_key(name), Kind::Window),
    ];
    kinds.into_iter().find(|(is_known, _)| *is_known && !name.starts_with("__")).map(|own| own.1)
}

/// Returns whether a call of a built-in function has a form that Spark lacks, and that DataFusion's
/// function of the same name takes.
pub(crate) fn is_foreign_form(name: &str, arguments: &[Argument]) -> bool {
    let value = |index: usize| match &arguments.get(index)?.value {
        ArgumentValue::Value(value) => Some(value),
        ArgumentValue::Lambda(_) => None,
    };
    match (name, arguments.len()) {
        ("array_position", 3) | ("to_date" | "to_timestamp", 3..) => true,
        ("array_sort", 2 | 3) => value(1).is_some_and(|order| order.ty == Type::String),
        ("encode" | "decode", 2) => {
            let format = value(1).and_then(|own| own.as_literal()?.try_as_str()?);
            matches!(format, Some("hex" | "base64" | "base64pad"))
        }
        ("to_time", 1) => {
            value(0).is_some_and(|own| matches!(own.ty, Type::Timestamp | Type::TimestampNtz))
        }
        _ => false,
    }
}

impl Context<'_> {
    /// Converts a constant interval to the one kind that DataFusion's functions take. Any other
    /// value stays as it is.
    ///
    /// # Errors
    /// If the constant cannot be computed.
    pub fn as_calendar_interval(&self, value: Typed) -> Result<Typed> {
        if !value.ty.is_ansi_interval() {
            return Ok(value);
        }
        let interval = match self.constant(&value)? {
            Some(ScalarValue::IntervalYearMonth(Some(months))) => {
                ScalarValue::new_interval_mdn(months, 0, 0)
            }
            Some(ScalarValue::DurationMicrosecond(Some(micros))) => {
                let days = (micros / MICROS_PER_DAY) as i32;
                ScalarValue::new_interval_mdn(0, days, micros % MICROS_PER_DAY * 1000)
            }
            _ => return Ok(value),
        };
        Ok(Typed::literal(interval, Type::CalendarInterval))
    }
}

/// Plans a call of a scalar function, and returns it with its Arrow type.
fn scalar_call(
    cx: &Context,
    function: &Arc<ScalarUDF>,
    values: Vec<Typed>,
) -> Result<(Expr, DataType)> {
    let values = match function.name() {
        "date_bin" | "generate_series" | "range" => {
            values.into_iter().map(|own| cx.as_calendar_interval(own)).collect::<Result<_>>()?
        }
        _ => values,
    };
    let (expr, actual) = cx.foreign(Arc::clone(function), values)?;
    let expr = match (function.name(), expr) {
        // These two only stand for casts, and cannot be evaluated.
        ("arrow_cast", Expr::ScalarFunction(mut call)) => {
            cast(call.args.swap_remove(0), actual.clone())
        }
        ("arrow_try_cast", Expr::ScalarFunction(mut call)) => {
            try_cast(call.args.swap_remove(0), actual.clone())
        }
        // It takes its key in only one encoding.
        ("arrow_metadata", Expr::ScalarFunction(mut call)) => {
            if let [_, Expr::Literal(key, _)] = &mut call.args[..] {
                *key = key.cast_to(&DataType::Utf8)?;
            }
            Expr::ScalarFunction(call)
        }
        (_, expr) => expr,
    };
    Ok((expr, actual))
}

pub(crate) fn plan_foreign(
    cx: &Context,
    name: &str,
    arguments: Vec<Argument>,
    clauses: &Clauses,
) -> Result<Typed> {
    let values = arguments.into_iter().map(|argument| match argument {
        Argument { name: None, label: _, value: ArgumentValue::Value(value) } => Ok(value),
        Argument { name: Some(parameter), .. } => {
            let message = format!("`{name}` takes its arguments by position, without `=>`");
            Err(Error::new(ErrorClass::NamedParametersNotSupported, message).about(parameter))
        }
        _ => {
            let message = format!("`{name}` does not take a lambda");
            Err(Error::new(ErrorClass::InvalidLambdaFunctionCall, message))
        }
    });
    let mut values = values.collect::<Result<Vec<_>>>()?;
    if name == "get_field" && matches!(&values[..], [map, _] if matches!(map.ty, Type::Map(..))) {
        return cx.call("element_at", values);
    }
    let state = cx.state();
    let call = Call::new(cx, name, clauses);
    if let Some(function) = state.scalar_functions().get(name) {
        let takes_ntz = values.iter().any(|value| value.ty == Type::TimestampNtz);
        let (expr, actual) = scalar_call(cx, function, values)?;
        let result = match actual {
            // DataFusion counts and measures in unsigned integers.
            DataType::UInt64 => Type::BigInt,
            DataType::Timestamp(_, None) if !takes_ntz && name != "to_local_time" => {
                Type::Timestamp
            }
            _ => Type::from_arrow(&actual)?,
        };
        return Ok(cx.with_null_fields(cx.with_plain_nan(cx.adopt(expr, &actual, result))));
    }
    let is_window = clauses.window.is_some() && state.window_functions().contains_key(name);
    if let Some(function) = state.aggregate_functions().get(name).filter(|_| !is_window) {
        if !function.supports_within_group_clause() {
            call.refuse_within_group()?;
        }
        // DataFusion takes the values of WITHIN GROUP as the first arguments too.
        values.splice(..0, clauses.within_group.iter().map(|key| key.value.clone()));
        let order_by = [&clauses.order_by[..], &clauses.within_group].concat();
        let treatment = Treatment { order_by, ignores_nulls: clauses.ignores_nulls };
        let result = (function.name() == "approx_distinct").then_some(Type::BigInt);
        return call.aggregate_with(Arc::clone(function), values, treatment, result);
    }
    let function = state.window_functions().get(name);
    let function = function.ok_or_else(|| Error::internal(format!("`{name}` is missing")))?;
    call.window(Arc::clone(function), values, clauses.ignores_nulls, None)
}
