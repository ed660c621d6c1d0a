//! Evaluates arithmetic on integers and floats.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{
    ArrowNativeType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use delta_error::{Error, ErrorClass, Result};

use crate::convert::text::format_as;
use crate::types::Type;

/// An operator on two numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Division that drops the fraction.
    Quotient,
    Remainder,
    /// The remainder that is not negative if the divisor is positive.
    PositiveRemainder,
}

impl Operator {
    pub(super) const ALL: [Self; 7] = [
        Self::Add,
        Self::Subtract,
        Self::Multiply,
        Self::Divide,
        Self::Quotient,
        Self::Remainder,
        Self::PositiveRemainder,
    ];

    pub(super) fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Quotient => "div",
            Self::Remainder => "%",
            Self::PositiveRemainder => "pmod",
        }
    }
}

/// An operator with its operands, of which each has a value for each row or one for all rows.
pub(super) struct Operation<'a> {
    pub operator: Operator,
    pub operands: [&'a ArrayRef; 2],
    pub types: [&'a Type; 2],
    pub result: &'a Type,
    /// Whether overflow and division by zero give NULL. Otherwise they fail.
    pub or_null: bool,
}

impl Operation<'_> {
    /// Evaluates an operation on two integers or floats of one type.
    pub(super) fn on_primitives(&self) -> Result<ArrayRef> {
        match self.result {
            Type::TinyInt => self.on_integers::<Int8Type>(),
            Type::SmallInt => self.on_integers::<Int16Type>(),
            Type::Int => self.on_integers::<Int32Type>(),
            Type::BigInt => self.on_integers::<Int64Type>(),
            Type::Float => self.on_floats::<Float32Type>(),
            _ => self.on_floats::<Float64Type>(),
        }
    }

    fn on_integers<T: ArrowPrimitiveType>(&self) -> Result<ArrayRef> {
        let remainder = |a: T::Native, b: T::Native| (!b.is_zero()).then(|| a.mod_wrapping(b));
        Ok(Arc::new(match self.operator {
            Operator::Add => self.apply::<T, T>(|a, b| a.add_checked(b).ok()),
            Operator::Subtract => self.apply::<T, T>(|a, b| a.sub_checked(b).ok()),
            Operator::Multiply => self.apply::<T, T>(|a, b| a.mul_checked(b).ok()),
            Operator::Divide | Operator::Quotient => {
                self.apply::<T, T>(|a, b| a.div_checked(b).ok())
            }
            Operator::Remainder => self.apply::<T, T>(remainder),
            Operator::PositiveRemainder => self.apply::<T, T>(|a, b| {
                let rest = remainder(a, b)?;
                // Java adds the narrow types as INTs, where a negative divisor changes nothing.
                let is_narrow = T::Native::get_byte_width() < 4;
                let stays = rest >= T::Native::ZERO || (is_narrow && b < T::Native::ZERO);
                if stays { Some(rest) } else { remainder(rest.add_wrapping(b), b) }
            }),
        }?))
    }

    fn on_floats<T: ArrowPrimitiveType>(&self) -> Result<ArrayRef> {
        let remainder = |a: T::Native, b: T::Native| (!b.is_zero()).then(|| a.mod_wrapping(b));
        Ok(Arc::new(match self.operator {
            Operator::Add => self.apply::<T, T>(|a, b| Some(a.add_wrapping(b))),
            Operator::Subtract => self.apply::<T, T>(|a, b| Some(a.sub_wrapping(b))),
            Operator::Multiply => self.apply::<T, T>(|a, b| Some(a.mul_wrapping(b))),
            Operator::Divide | Operator::Quotient => {
                self.apply::<T, T>(|a, b| (!b.is_zero()).then(|| a.div_wrapping(b)))
            }
            Operator::Remainder => self.apply::<T, T>(remainder),
            Operator::PositiveRemainder => self.apply::<T, T>(|a, b| {
                let rest = remainder(a, b)?;
                if rest < T::Native::ZERO { remainder(rest.add_wrapping(b), b) } else { Some(rest) }
            }),
        }?))
    }

    /// Applies `compute`, which gives `None` for overflow and division by zero, to each row.
    pub(super) fn apply<T: ArrowPrimitiveType, R: ArrowPrimitiveType>(
        &self,
        compute: impl Fn(T::Native, T::Native) -> Option<R::Native>,
    ) -> Result<PrimitiveArray<R>> {
        let [left, right] = self.operands.map(|operand| operand.as_primitive::<T>());
        let rows = left.len().max(right.len());
        if [left, right].iter().any(|operand| operand.null_count() == operand.len()) {
            return Ok(PrimitiveArray::new_null(rows));
        }
        let nulls = NullBuffer::union(
            left.nulls().filter(|_| left.len() == rows),
            right.nulls().filter(|_| right.len() == rows),
        );
        // The first pass ignores NULLs and has no early exit, so that it can be vectorized.
        let mut has_failed = false;
        let mut step = |a, b| {
            let result = compute(a, b);
            has_failed |= result.is_none();
            result.unwrap_or_default()
        };
        let values: Vec<_> = match (&left.values()[..], &right.values()[..]) {
            (left, [b]) => left.iter().map(|a| step(*a, *b)).collect(),
            ([a], right) => right.iter().map(|b| step(*a, *b)).collect(),
            (left, right) => left.iter().zip(right).map(|(a, b)| step(*a, *b)).collect(),
        };
        if !has_failed {
            return Ok(PrimitiveArray::new(values.into(), nulls));
        }
        let at = |operand: &PrimitiveArray<T>, row: usize| operand.value(row % operand.len());
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let has_result = |row| is_valid(row) && compute(at(left, row), at(right, row)).is_some();
        let valid = NullBuffer::new(BooleanBuffer::collect_bool(rows, has_result));
        match (0..rows).find(|row| !self.or_null && is_valid(*row) && valid.is_null(*row)) {
            Some(row) => Err(self.failure(row, at(right, row).is_zero())?),
            None => Ok(PrimitiveArray::new(values.into(), Some(valid))),
        }
    }

    fn failure(&self, row: usize, has_zero: bool) -> Result<Error> {
        let by_zero = |class, function| {
            Error::new(class, format!("division by zero. Use {function} to get NULL instead"))
        };
        let class = match (self.operator, self.result) {
            (Operator::Divide | Operator::Quotient, _) if has_zero => {
                return Ok(by_zero(ErrorClass::DivideByZero, "try_divide"));
            }
            (Operator::Remainder | Operator::PositiveRemainder, _) if has_zero => {
                return Ok(by_zero(ErrorClass::RemainderByZero, "try_mod"));
            }
            (_, Type::Decimal(..)) => ErrorClass::NumericValueOutOfRange,
            (_, Type::TinyInt | Type::SmallInt) => ErrorClass::BinaryArithmeticOverflow,
            _ => ErrorClass::ArithmeticOverflow,
        };
        let text = |side: usize| {
            let operand = self.operands[side];
            format_as(&operand.slice(row % operand.len(), 1), self.types[side])
        };
        let message = format!(
            "arithmetic overflow in {} {} {}, whose result is {}. Cast to a wider type first",
            text(0)?.value(0),
            self.operator.symbol(),
            text(1)?.value(0),
            self.result
        );
        Ok(Error::new(class, message))
    }
}
