//! Aggregates that return the value of one row: the least, the greatest, the first or the last.

mod best;
mod slots;

use std::sync::Arc;

use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};
use delta_error::{Error, ErrorClass, Result};

use self::best::Best;
use super::doubles::{from_ordered_bits, ordered_bits};
use super::fold::Aggregator;
use super::rows::{ORDER_KEY, order, require_orderable};
use crate::expression::{Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Aggregates",
    kind: Kind::Aggregate,
    kernels: &[ORDER_KEY, TO_ORDERED_BITS, FROM_ORDERED_BITS],
    functions: &[
        Function {
            names: &["min"],
            signatures: &["min(expr ANY)"],
            doc: "Returns the least value.",
            examples: &[
                ("SELECT min(x) FROM VALUES (4), (NULL), (-2) t(x)", "-2"),
                ("SELECT min(x) FROM VALUES (array(3, 1)), (array(3, NULL)) t(x)", "[3, null]"),
            ],
            body: Body::Build(extreme),
        },
        Function {
            names: &["max"],
            signatures: &["max(expr ANY)"],
            doc: "Returns the greatest value. NaN is greater than all other numbers.",
            examples: &[
                ("SELECT max(x) FROM VALUES (4), (NULL), (-2) t(x)", "4"),
                ("SELECT max(x) FROM VALUES (double('nan')), (double('inf')) t(x)", "NaN"),
            ],
            body: Body::Build(extreme),
        },
        Function {
            names: &["min_by"],
            signatures: &["min_by(expr ANY, key ANY)"],
            doc: "Returns `expr` of a row with the least `key` that is not NULL.",
            examples: &[("SELECT min_by(x, y) FROM VALUES ('p', 7), ('q', 3) t(x, y)", "q")],
            body: Body::Build(|call| extreme_by(call, MIN_BY)),
        },
        Function {
            names: &["max_by"],
            signatures: &["max_by(expr ANY, key ANY)"],
            doc: "Returns `expr` of a row with the greatest `key` that is not NULL.",
            examples: &[("SELECT max_by(x, y) FROM VALUES ('p', 7), ('q', 3) t(x, y)", "p")],
            body: Body::Build(|call| extreme_by(call, MAX_BY)),
        },
        Function {
            names: &["first", "first_value"],
            signatures: &["first(expr ANY, ignoreNulls BOOLEAN = false)"],
            doc: "Returns the first value. With `ignoreNulls` or IGNORE NULLS, that is the first \
                  which is not NULL. The rows have an order only from OVER, from \
                  `first(x ORDER BY y)`, or from the ORDER BY of the subquery that they come from.",
            examples: &[(
                "SELECT first(x ORDER BY y), first(x, true) FROM VALUES (6, 2), (NULL, 1) t(x, y)",
                "NULL, 6",
            )],
            body: Body::Build(|call| end(call, FIRST)),
        },
        Function {
            names: &["last", "last_value"],
            signatures: &["last(expr ANY, ignoreNulls BOOLEAN = false)"],
            doc: "Like `first`, but returns the last value.",
            examples: &[("SELECT last(x ORDER BY y) FROM VALUES (6, 2), (9, 1) t(x, y)", "6")],
            body: Body::Build(|call| end(call, LAST)),
        },
        Function {
            names: &["any_value"],
            signatures: &["any_value(expr ANY, ignoreNulls BOOLEAN = false)"],
            doc: "Returns the value of some row. With `ignoreNulls` or IGNORE NULLS, that is NULL \
                  only if all values are.",
            examples: &[("SELECT any_value(x, true) FROM VALUES (NULL), (6) t(x)", "6")],
            body: Body::Build(|call| end(call, FIRST)),
        },
    ],
};

pub(super) const AGGREGATORS: &[Aggregator] = &[FIRST, LAST, MIN, MAX, MIN_BY, MAX_BY];

/// Each takes the value, the key that orders the rows, and whether to skip NULL values.
pub(super) const FIRST: Aggregator = Aggregator::columnar::<Best<false>>("__first");
pub(super) const LAST: Aggregator = Aggregator::columnar::<Best<true>>("__last");
/// For these two, the value is its own key.
const MIN: Aggregator = Aggregator::columnar::<Best<false, 0>>("__min");
const MAX: Aggregator = Aggregator::columnar::<Best<true, 0>>("__max");
/// These two skip NULL keys.
const MIN_BY: Aggregator = Aggregator::columnar::<Best<false>>("__min_by");
const MAX_BY: Aggregator = Aggregator::columnar::<Best<true>>("__max_by");

/// Returns integers that sort as the doubles do.
const TO_ORDERED_BITS: Kernel = Kernel::new("to_ordered_bits", |batch| {
    Ok(Arc::new(batch.primitives::<Float64Type>(0)?.unary::<_, Int64Type>(ordered_bits)))
});

const FROM_ORDERED_BITS: Kernel = Kernel::new("from_ordered_bits", |batch| {
    Ok(Arc::new(batch.primitives::<Int64Type>(0)?.unary::<_, Float64Type>(from_ordered_bits)))
});

fn extreme(mut call: Call) -> Result<Typed> {
    let [value] = call.take()?;
    require_orderable(&call, &value)?;
    let (cx, ty) = (call.cx, value.ty.clone());
    let (function, own) = if call.name == "min" { (min_udaf(), MIN) } else { (max_udaf(), MAX) };
    if ty.is_floating() {
        // With GROUP BY, DataFusion's `min` and `max` of floats miss NaN and infinity.
        let bits = cx.kernel(TO_ORDERED_BITS, [cx.cast(value, &Type::Double)?], Type::BigInt);
        let bits = call.aggregate(function, vec![bits], Type::BigInt)?;
        Ok(cx.kernel(FROM_ORDERED_BITS, [bits], ty))
    } else if ty.is_nested() || ty == Type::Null {
        own.plan(&call, vec![value, Typed::null(), true.into()], ty)
    } else {
        call.aggregate(function, vec![value], ty)
    }
}

fn extreme_by(mut call: Call, aggregator: Aggregator) -> Result<Typed> {
    let [value, key] = call.take()?;
    require_orderable(&call, &key)?;
    let ty = value.ty.clone();
    aggregator.plan(&call, vec![value, key, false.into()], ty)
}

/// Returns the argument at `index`, which must be a constant that is true or false.
pub(super) fn flag(call: &mut Call, index: usize) -> Result<bool> {
    let ScalarValue::Boolean(Some(flag)) = call.constant(index)? else {
        let message = format!("argument {} of `{}` must be true or false", index + 1, call.name);
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    };
    Ok(flag)
}

fn end(mut call: Call, aggregator: Aggregator) -> Result<Typed> {
    call.refuse_within_group()?;
    let clauses = call.clauses;
    let is_asked = flag(&mut call, 1)?;
    let ignores_nulls = clauses.ignores_nulls.unwrap_or(is_asked);
    let [value, _] = call.take()?;
    let ty = value.ty.clone();
    let is_plain = clauses.filter.is_none() && clauses.order_by.is_empty() && !clauses.is_distinct;
    if clauses.window.is_some() && is_plain {
        // These look at one end of the frame, where an aggregate reads all of it.
        let function = if aggregator == FIRST { first_value_udwf() } else { last_value_udwf() };
        return call.window(function, vec![value], Some(ignores_nulls), Some(ty));
    }
    let key = order(&call, &clauses.order_by)?;
    aggregator.plan_with_clauses(&call, vec![value, key, ignores_nulls.into()], ty)
}
