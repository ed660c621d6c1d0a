//! Aggregates that return the value of one row: the least, the greatest, the first or the last.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::row::Rows;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};
use delta_error::{Error, ErrorClass, Result};

use super::doubles::plain_nan;
use super::fold::{Aggregator, Fold, Setup};
use super::rows::{Codec, ORDER_KEY, order, pairs, push_part, require_orderable};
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
pub(super) const FIRST: Aggregator = Aggregator::of::<Pick>("__first");
pub(super) const LAST: Aggregator = Aggregator::of::<Pick>("__last");
/// For these two, the value is its own key.
const MIN: Aggregator = Aggregator::of::<Pick>("__min");
const MAX: Aggregator = Aggregator::of::<Pick>("__max");
/// These two skip NULL keys.
const MIN_BY: Aggregator = Aggregator::of::<Pick>("__min_by");
const MAX_BY: Aggregator = Aggregator::of::<Pick>("__max_by");

/// Returns integers that sort as the doubles do.
const TO_ORDERED_BITS: Kernel = Kernel::new("to_ordered_bits", |batch| {
    let bits = |value| flip(plain_nan(value).to_bits().cast_signed());
    Ok(Arc::new(batch.primitives::<Float64Type>(0)?.unary::<_, Int64Type>(bits)))
});

const FROM_ORDERED_BITS: Kernel = Kernel::new("from_ordered_bits", |batch| {
    let value = |bits| f64::from_bits(flip(bits).cast_unsigned());
    Ok(Arc::new(batch.primitives::<Int64Type>(0)?.unary::<_, Float64Type>(value)))
});

/// Flips all bits but the sign of a negative double. The function is its own inverse.
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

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

struct Pick {
    values: Codec,
    keys: Codec,
    /// The input that has the keys.
    key_input: usize,
    /// The input whose NULLs are skipped.
    required_input: Option<usize>,
    /// Says whether a row wins, given how its key compares to the best earlier one.
    wins: fn(Ordering) -> bool,
}

impl Pick {
    fn offer(&self, best: &mut Vec<u8>, key: &[u8], value: &[u8]) {
        if pairs(best).next().is_none_or(|(best, _)| (self.wins)(key.cmp(best))) {
            best.clear();
            best.reserve(2 * size_of::<u32>() + key.len() + value.len());
            push_part(best, key);
            push_part(best, value);
        }
    }
}

impl Fold for Pick {
    const INPUTS: usize = 2;
    type Input = (Rows, Rows);
    /// The key and the value of the best row, or nothing.
    type State = Vec<u8>;

    fn result(arguments: &[DataType]) -> DataType {
        arguments[0].clone()
    }

    fn new(setup: &Setup) -> Result<Self> {
        let is = |aggregator: Aggregator| aggregator.name == setup.name;
        let key_input = usize::from(!is(MIN) && !is(MAX));
        let skips_values = setup.constant::<bool>(0)?.then_some(0);
        Ok(Self {
            values: Codec::new(&setup.inputs[0])?,
            keys: Codec::new(&setup.inputs[key_input])?,
            key_input,
            required_input: if is(MIN_BY) || is(MAX_BY) { Some(1) } else { skips_values },
            // Among equal keys the last row wins, as in Spark, unless the first is asked for.
            wins: if is(FIRST) {
                Ordering::is_lt
            } else if is(MIN) || is(MIN_BY) {
                Ordering::is_le
            } else {
                Ordering::is_ge
            },
        })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Self::Input> {
        Ok((self.keys.encode_keys(&inputs[self.key_input])?, self.values.encode(&inputs[0])?))
    }

    fn present(&self, inputs: &[ArrayRef]) -> Option<NullBuffer> {
        inputs[self.required_input?].logical_nulls()
    }

    fn add(&self, best: &mut Vec<u8>, (keys, values): &Self::Input, row: usize) -> Result<()> {
        self.offer(best, keys.row(row).data(), values.row(row).data());
        Ok(())
    }

    fn write(&self, best: &mut Vec<u8>, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend_from_slice(best);
        Ok(())
    }

    fn merge(&self, best: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
        pairs(bytes).for_each(|(key, value)| self.offer(best, key, value));
        Ok(())
    }

    fn finish(&self, states: &mut [Vec<u8>]) -> Result<ArrayRef> {
        self.values.decode(states.iter().map(|best| pairs(best).next().map(|(_, value)| value)))
    }

    fn heap_size(best: &Vec<u8>) -> usize {
        best.capacity()
    }
}
