//! A fast path for adding, subtracting and multiplying decimals whose unscaled values fit in 64
//! bits, as nearly all do.
//!
//! The results cannot overflow 38 digits, so they need no overflow check.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Operator};

enum Operand<'a> {
    Array(&'a Decimal128Array),
    Scalar(i128),
}

impl<'a> Operand<'a> {
    /// Returns the operand and its scale, or `None` if `value` is not a decimal or is a NULL
    /// scalar.
    fn of(value: &'a ColumnarValue) -> Option<(Self, i8)> {
        match value {
            ColumnarValue::Array(values) => {
                let values = values.as_primitive_opt::<Decimal128Type>()?;
                Some((Self::Array(values), values.scale()))
            }
            ColumnarValue::Scalar(ScalarValue::Decimal128(value, _, scale)) => {
                Some((Self::Scalar((*value)?), *scale))
            }
            ColumnarValue::Scalar(_) => None,
        }
    }
}

/// Applies `operator` to two decimals. Returns `None` if the fast path does not apply, for example
/// because a value exceeds 64 bits or the result needs rounding.
pub(crate) fn compute(
    operator: Operator,
    [left, right]: [&ColumnarValue; 2],
    precision: u8,
    scale: i8,
) -> Option<ArrayRef> {
    let (left, s1) = Operand::of(left)?;
    let (right, s2) = Operand::of(right)?;
    let shift = |from: i8| 10_i64.checked_pow(u32::try_from(scale.checked_sub(from)?).ok()?);
    let product = |a: i64, b: i64| i128::from(a) * i128::from(b);
    let values = match operator {
        Operator::Multiply if s1.checked_add(s2) == Some(scale) => combine(&left, &right, product),
        Operator::Plus | Operator::Minus => {
            let x = shift(s1)?;
            let y = shift(s2)? * if operator == Operator::Plus { 1 } else { -1 };
            combine(&left, &right, |a, b| product(a, x) + product(b, y))
        }
        _ => None,
    };
    Some(Arc::new(values?.with_data_type(DataType::Decimal128(precision, scale))))
}

fn combine(
    left: &Operand,
    right: &Operand,
    operation: impl Fn(i64, i64) -> i128,
) -> Option<Decimal128Array> {
    let mut are_short = true;
    let mut apply = |a: i128, b: i128| {
        are_short &= (i128::from(a as i64) == a) & (i128::from(b as i64) == b);
        operation(a as i64, b as i64)
    };
    let (values, nulls): (Vec<_>, _) = match (left, right) {
        (Operand::Array(a), Operand::Array(b)) if a.len() == b.len() => (
            a.values().iter().zip(b.values().iter()).map(|(a, b)| apply(*a, *b)).collect(),
            NullBuffer::union(a.nulls(), b.nulls()),
        ),
        (Operand::Array(a), Operand::Scalar(b)) => {
            (a.values().iter().map(|a| apply(*a, *b)).collect(), a.nulls().cloned())
        }
        (Operand::Scalar(a), Operand::Array(b)) => {
            (b.values().iter().map(|b| apply(*a, *b)).collect(), b.nulls().cloned())
        }
        _ => return None,
    };
    are_short.then(|| Decimal128Array::new(values.into(), nulls))
}
