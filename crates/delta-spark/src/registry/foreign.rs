//! Plans calls of the session's functions that Spark lacks: DataFusion's, and those of a program
//! that embeds it.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::execution::SessionState;
use delta_error::{Error, Result};

use super::Kind;
use super::aggregation::{Clauses, Treatment};
use super::call::{Argument, ArgumentValue, Call};
use crate::expression::{Context, Typed};
use crate::types::Type;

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

pub(crate) fn plan_foreign(
    cx: &Context,
    name: &str,
    arguments: Vec<Argument>,
    clauses: &Clauses,
) -> Result<Typed> {
    let values = arguments.into_iter().map(|argument| match argument {
        Argument { name: None, label: _, value: ArgumentValue::Value(value) } => Ok(value),
        _ => Err(Error::unsupported(format!("a lambda or a named argument of `{name}`"))),
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    let state = cx.state();
    let call = Call::new(cx, name, clauses);
    if let Some(function) = state.scalar_functions().get(name) {
        let takes_ntz = values.iter().any(|value| value.ty == Type::TimestampNtz);
        let (expr, actual) = cx.foreign(Arc::clone(function), values)?;
        let result = match actual {
            // DataFusion counts and measures in unsigned integers.
            DataType::UInt64 => Type::BigInt,
            DataType::Timestamp(_, None) if !takes_ntz => Type::Timestamp,
            _ => Type::from_arrow(&actual)?,
        };
        return Ok(cx.with_null_fields(cx.with_plain_nan(cx.adopt(expr, &actual, result))));
    }
    if let Some(function) = state.aggregate_functions().get(name) {
        let order_by = [&clauses.order_by[..], &clauses.within_group].concat();
        let treatment = Treatment { order_by, ignores_nulls: clauses.ignores_nulls };
        return call.aggregate_with(Arc::clone(function), values, treatment, None);
    }
    let function = state.window_functions().get(name);
    let function = function.ok_or_else(|| Error::internal(format!("`{name}` is missing")))?;
    call.window(Arc::clone(function), values, clauses.ignores_nulls, None)
}
