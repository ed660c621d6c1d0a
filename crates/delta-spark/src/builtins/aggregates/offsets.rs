//! Window functions that return a value of another row.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::functions_window::nth_value::nth_value_udwf;
use datafusion::logical_expr::WindowUDF;
use delta_error::{Error, ErrorClass, Result};

use super::ranking::frame_refused;
use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Window functions",
    kind: Kind::Window,
    kernels: &[],
    functions: &[
        Function {
            names: &["lag"],
            signatures: &["lag(input ANY, offset INT = 1, default ANY = NULL)"],
            doc: "Returns `input` of the row that is `offset` rows earlier in the partition, or \
                  `default` if there is no such row. With IGNORE NULLS, rows count only if their \
                  `input` is not NULL.",
            examples: &[(
                "SELECT lag(x, 1, -x) OVER (ORDER BY x) FROM VALUES (6), (8) t(x) ORDER BY x",
                "-6; 6",
            )],
            body: Body::Build(|call| shift(call, lag_udwf())),
        },
        Function {
            names: &["lead"],
            signatures: &["lead(input ANY, offset INT = 1, default ANY = NULL)"],
            doc: "Like `lag`, but looks at later rows.",
            examples: &[(
                "SELECT lead(x) OVER (ORDER BY x) FROM VALUES (6), (8) t(x) ORDER BY x",
                "8; NULL",
            )],
            body: Body::Build(|call| shift(call, lead_udwf())),
        },
        Function {
            names: &["nth_value"],
            signatures: &["nth_value(input ANY, offset INT)"],
            doc: "Returns `input` of the frame's row number `offset`, from 1, or NULL if the frame \
                  is shorter. With IGNORE NULLS, rows count only if their `input` is not NULL.",
            examples: &[(
                "SELECT nth_value(x, 2) OVER (ORDER BY x) FROM VALUES (6), (8) t(x) ORDER BY x",
                "NULL; 8",
            )],
            body: Body::Build(nth_value),
        },
    ],
};

fn offset_of(call: &mut Call) -> Result<i64> {
    let ScalarValue::Int32(Some(offset)) = call.constant(1)? else {
        let message = format!("the offset of `{}` must not be NULL", call.name);
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    };
    Ok(offset.into())
}

fn shift(mut call: Call, function: Arc<WindowUDF>) -> Result<Typed> {
    if call.clauses.window.as_ref().is_some_and(|window| window.has_frame) {
        return Err(frame_refused(&call));
    }
    let offset = offset_of(&mut call)?;
    let ignores_nulls = call.clauses.ignores_nulls == Some(true) && offset != 0;
    let cx = call.cx;
    let [input, _, default] = call.take()?;
    let ty = input.ty.clone();
    let shifted = |value: Typed, default: Option<Typed>| {
        let ty = value.ty.clone();
        let arguments = [value, offset.into()].into_iter().chain(default).collect();
        call.window(Arc::clone(&function), arguments, Some(ignores_nulls), Some(ty))
    };
    if default.ty == Type::Null {
        return shifted(input, None);
    }
    let default = cx.cast(default, &ty)?;
    // DataFusion takes only a literal. One that fails must do so only if a row needs it.
    if let Ok(Some(constant)) = cx.constant(&default) {
        return shifted(input, Some(Typed::literal(constant, ty)));
    }
    let value = shifted(input, None)?;
    if ignores_nulls {
        return cx.call("coalesce", [value, default]);
    }
    cx.case(None, vec![(shifted(true.into(), None)?, value)], Some(default))
}

fn nth_value(mut call: Call) -> Result<Typed> {
    let offset = offset_of(&mut call)?;
    if offset < 1 {
        let message = format!("`nth_value` counts rows from 1, and was given {offset}");
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    }
    let [input, _] = call.take()?;
    let ty = input.ty.clone();
    call.window(nth_value_udwf(), vec![input, offset.into()], call.clauses.ignores_nulls, Some(ty))
}
