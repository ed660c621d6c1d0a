//! Window functions that give a row's place in its partition.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::functions_window::cume_dist::cume_dist_udwf;
use datafusion::functions_window::ntile::ntile_udwf;
use datafusion::functions_window::rank::{dense_rank_udwf, percent_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits, WindowUDF};
use delta_error::{Error, ErrorClass, Result};

use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Window functions",
    kind: Kind::Window,
    kernels: &[],
    functions: &[
        Function {
            names: &["row_number"],
            signatures: &["row_number() -> INT"],
            doc: "Numbers the rows of each partition from 1. Without ORDER BY, their order is \
                  arbitrary.",
            examples: &[(
                "SELECT x, row_number() OVER (ORDER BY x) FROM VALUES (8), (6) t(x) ORDER BY x",
                "6, 1; 8, 2",
            )],
            body: Body::Build(|call| place(call, row_number_udwf(), Type::Int)),
        },
        Function {
            names: &["rank"],
            signatures: &["rank(ignored ANY...) -> INT"],
            doc: "Returns 1 plus the number of rows that sort before this one, so ties leave gaps.",
            examples: &[(
                "SELECT rank() OVER (ORDER BY x) FROM VALUES (6), (6), (8) t(x) ORDER BY x",
                "1; 1; 3",
            )],
            body: Body::Build(|call| place(call, rank_udwf(), Type::Int)),
        },
        Function {
            names: &["dense_rank"],
            signatures: &["dense_rank(ignored ANY...) -> INT"],
            doc: "Like `rank`, but ties leave no gaps.",
            examples: &[(
                "SELECT dense_rank() OVER (ORDER BY x) FROM VALUES (6), (6), (8) t(x) ORDER BY x",
                "1; 1; 2",
            )],
            body: Body::Build(|call| place(call, dense_rank_udwf(), Type::Int)),
        },
        Function {
            names: &["percent_rank"],
            signatures: &["percent_rank(ignored ANY...) -> DOUBLE"],
            doc: "Returns the share of the partition's other rows that sort before this one.",
            examples: &[(
                "SELECT percent_rank() OVER (ORDER BY x) FROM VALUES (6), (7), (8) t(x) ORDER BY x",
                "0.0; 0.5; 1.0",
            )],
            body: Body::Build(|call| place(call, percent_rank_udwf(), Type::Double)),
        },
        Function {
            names: &["cume_dist"],
            signatures: &["cume_dist() -> DOUBLE"],
            doc: "Returns the share of the partition's rows that do not sort after this one.",
            examples: &[(
                "SELECT cume_dist() OVER (ORDER BY x) FROM VALUES (6), (8) t(x) ORDER BY x",
                "0.5; 1.0",
            )],
            body: Body::Build(|call| place(call, cume_dist_udwf(), Type::Double)),
        },
        Function {
            names: &["ntile"],
            signatures: &["ntile(buckets INTEGRAL = 1) -> INT"],
            doc: "Divides the partition into `buckets` runs of rows, and returns the number of \
                  this row's run, from 1. If their lengths must differ, the longer ones come \
                  first.",
            examples: &[(
                "SELECT ntile(2) OVER (ORDER BY x) FROM VALUES (6), (7), (8) t(x) ORDER BY x",
                "1; 1; 2",
            )],
            body: Body::Build(ntile),
        },
    ],
};

fn ntile(mut call: Call) -> Result<Typed> {
    call.cast(0, &Type::Int)?;
    if !matches!(call.constant(0)?, ScalarValue::Int32(Some(1..))) {
        let message = "`ntile` needs a positive number of buckets";
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    }
    let buckets = std::mem::take(&mut call.args);
    check_window(&call)?;
    call.window(ntile_udwf(), buckets, None, Some(Type::Int))
}

/// Plans a function that goes by the window's order alone, whatever arguments it was given.
fn place(call: Call, function: Arc<WindowUDF>, result: Type) -> Result<Typed> {
    check_window(&call)?;
    call.window(function, Vec::new(), None, Some(result))
}

fn check_window(call: &Call) -> Result<()> {
    call.refuse_null_treatment()?;
    let units =
        if call.name == "cume_dist" { WindowFrameUnits::Range } else { WindowFrameUnits::Rows };
    if let Some(window) = call.clauses.window.as_ref().filter(|window| window.has_frame)
        && (window.frame.units != units
            || !window.frame.start_bound.is_unbounded()
            || window.frame.end_bound != WindowFrameBound::CurrentRow)
    {
        return Err(frame_refused(call));
    }
    Ok(())
}

pub(super) fn frame_refused(call: &Call) -> Error {
    Error::new(
        ErrorClass::WindowFunctionAndFrameMismatch,
        format!("`{}` does not take this window frame. Leave out ROWS or RANGE", call.name),
    )
}
