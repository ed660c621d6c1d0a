//! The types and values of arithmetic on decimals.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, i256};
use delta_error::Result;

use super::numbers::{Operation, Operator};
use crate::digits::quotient;
use crate::expression::Typed;
use crate::types::{MAX_PRECISION, Type};

/// Where a result needs too many digits, its scale is reduced, but not below this.
const MIN_SCALE: u8 = 6;

/// Returns the type that `value` has beside one of the type `other` in arithmetic or a comparison.
/// An integer beside a decimal is a decimal, and as a literal has only the digits that it needs.
pub(super) fn type_beside(value: &Typed, other: &Type) -> Type {
    match (value.ty.digits(), other) {
        (Some((precision, scale)), Type::Decimal(..)) => {
            let needed = |value: i64| value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
            Type::Decimal(value.as_written_integer().map_or(precision, needed), scale)
        }
        _ => value.ty.clone(),
    }
}

/// Returns the type of an operation on two decimals, given the precision and scale of each.
pub(super) fn result_type(operator: Operator, (p1, s1): (u8, u8), (p2, s2): (u8, u8)) -> Type {
    let (whole, scale) = match operator {
        Operator::Add | Operator::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        Operator::Multiply => ((p1 - s1) + (p2 - s2) + 1, s1 + s2),
        Operator::Divide => (p1 - s1 + s2, MIN_SCALE.max(s1 + p2 + 1)),
        Operator::Remainder | Operator::PositiveRemainder => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        Operator::Quotient => return Type::BigInt,
    };
    let scale = scale.min(MAX_PRECISION.saturating_sub(whole).max(MIN_SCALE));
    Type::Decimal(MAX_PRECISION.min(whole + scale), scale)
}

/// Evaluates an operation on two decimals.
pub(super) fn evaluate(operation: &Operation) -> Result<ArrayRef> {
    let operator = operation.operator;
    let [s1, s2] = operation.types.map(|ty| i32::from(ty.digits().unwrap_or_default().1));
    let (precision, scale) = operation.result.digits().unwrap_or_default();
    let exact = Exact::new(operator, [s1, s2], precision, scale.into());
    if operator == Operator::Quotient {
        let quotient = |a, b| exact.compute(a, b)?.try_into().ok();
        return Ok(Arc::new(operation.apply::<Decimal128Type, Int64Type>(quotient)?));
    }
    // Nearly all unscaled values fit in 64 bits. Their sums and products cannot overflow.
    let short = |a: i128, b: i128| i64::try_from(a).ok().zip(i64::try_from(b).ok());
    let product = |a: i64, b: i64| i128::from(a) * i128::from(b);
    let shift = |from: i32| 10_i64.checked_pow((i32::from(scale) - from).try_into().ok()?);
    let digits = match (operator, shift(s1), shift(s2)) {
        (Operator::Multiply, ..) if s1 + s2 == i32::from(scale) => operation
            .apply::<Decimal128Type, Decimal128Type>(|a, b| match short(a, b) {
                Some((a, b)) => Some(product(a, b)),
                None => exact.compute(a, b),
            }),
        (Operator::Add | Operator::Subtract, Some(x), Some(y)) => {
            let y = if operator == Operator::Add { y } else { -y };
            operation.apply::<Decimal128Type, Decimal128Type>(|a, b| match short(a, b) {
                Some((a, b)) => Some(product(a, x) + product(b, y)),
                None => exact.compute(a, b),
            })
        }
        _ => operation.apply::<Decimal128Type, Decimal128Type>(|a, b| exact.compute(a, b)),
    };
    Ok(Arc::new(digits?.with_data_type(DataType::Decimal128(precision, scale.cast_signed()))))
}

/// Computes in up to 256 bits, so that only the result is rounded.
struct Exact {
    operator: Operator,
    /// The powers of ten that the operands are multiplied by.
    factors: [i256; 2],
    /// The power of ten that a sum or product is divided by.
    divisor: i256,
    /// The least value that is too large.
    limit: i256,
    /// The factors and the divisor, if they fit in 128 bits.
    short_powers: Option<[i128; 3]>,
}

impl Exact {
    fn new(operator: Operator, [s1, s2]: [i32; 2], precision: u8, scale: i32) -> Self {
        // No exponent exceeds 76, which 256 bits hold. A negative one counts as 0.
        let power =
            |exponent: i32| i256::from_i128(10).wrapping_pow(exponent.max(0).unsigned_abs());
        let (shift, excess) = match operator {
            Operator::Multiply => (0, s1 + s2 - scale),
            Operator::Divide => (scale + s2 - s1, 0),
            _ => (s2 - s1, s1.max(s2) - scale),
        };
        let factors = [shift, -shift].map(power);
        let divisor = power(excess);
        let short_powers =
            || Some([factors[0].to_i128()?, factors[1].to_i128()?, divisor.to_i128()?]);
        let limit = power(precision.into());
        Self { operator, factors, divisor, limit, short_powers: short_powers() }
    }

    #[inline(never)]
    fn compute(&self, a: i128, b: i128) -> Option<i128> {
        match self.in_128_bits(a, b) {
            Some(result) => (result.checked_abs()? < self.limit.as_i128()).then_some(result),
            None => self.in_256_bits(a, b),
        }
    }

    /// Returns `None` if a step needs more bits, and for a divisor of zero.
    #[inline]
    fn in_128_bits(&self, a: i128, b: i128) -> Option<i128> {
        let [left_factor, right_factor, divisor] = self.short_powers?;
        let a = product(a, left_factor)?;
        let b = product(b, right_factor)?;
        let (dividend, divisor) = match self.operator {
            Operator::Add => (a.checked_add(b)?, divisor),
            Operator::Subtract => (a.checked_sub(b)?, divisor),
            Operator::Multiply => (product(a, b)?, divisor),
            Operator::Divide if b > 0 => (a, b),
            Operator::Divide if b < 0 => (a.checked_neg()?, b.checked_neg()?),
            Operator::Quotient => return a.checked_div(b),
            Operator::Remainder => return a.checked_rem(b),
            Operator::Divide | Operator::PositiveRemainder => return None,
        };
        if divisor == 1 {
            return Some(dividend);
        }
        let half = if dividend < 0 { -(divisor / 2) } else { divisor / 2 };
        Some(quotient(dividend.checked_add(half)?, divisor))
    }

    #[cold]
    fn in_256_bits(&self, a: i128, b: i128) -> Option<i128> {
        let a = i256::from_i128(a).checked_mul(self.factors[0])?;
        let b = i256::from_i128(b).checked_mul(self.factors[1])?;
        let result = match self.operator {
            Operator::Add => divide_half_up(a.checked_add(b)?, self.divisor),
            Operator::Subtract => divide_half_up(a.checked_sub(b)?, self.divisor),
            Operator::Multiply => divide_half_up(a.checked_mul(b)?, self.divisor),
            Operator::Divide => divide_half_up(a, b),
            Operator::Quotient => a.checked_div(b),
            Operator::Remainder => a.checked_rem(b),
            Operator::PositiveRemainder => {
                let rest = a.checked_rem(b)?;
                if rest.is_negative() { rest.checked_add(b)?.checked_rem(b) } else { Some(rest) }
            }
        }?;
        (result.checked_abs()? < self.limit).then(|| result.as_i128())
    }
}

#[inline]
fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

fn divide_half_up(dividend: i256, divisor: i256) -> Option<i256> {
    if divisor == i256::ONE {
        return Some(dividend);
    }
    let quotient = dividend.checked_div(divisor)?;
    let rest = dividend.wrapping_sub(quotient.wrapping_mul(divisor)).checked_abs()?;
    if rest < divisor.checked_abs()?.checked_sub(rest)? {
        return Some(quotient);
    }
    quotient.checked_add(dividend.signum().wrapping_mul(divisor.signum()))
}
