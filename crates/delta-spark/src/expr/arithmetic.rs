//! Arithmetic as in Spark's ANSI mode: `7 / 2` is 3.5, and overflow and division by zero fail.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Decimal128Array};
use arrow::compute::kernels::numeric;
use arrow::compute::{CastOptions, cast_with_options, try_binary};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type, i256};
use arrow::error::ArrowError;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, binary_expr, lit,
};
use datafusion::physical_expr_common::datum::apply;
use delta_error::{Error, ErrorClass};

use crate::expr::casts::cast_to;
use crate::expr::kernel::Kernel;
use crate::types::{digits_of, name_of};

const MAX_DIGITS: i16 = 38;
/// When a decimal result needs more than [`MAX_DIGITS`], its scale is reduced, but not below this.
const MIN_SCALE: i16 = 6;

/// The maximum depth of nested decimal operations that are planned as function calls. DataFusion's
/// planning time is cubic in the depth of nested calls.
const MAX_DECIMAL_CHAIN: usize = 64;
/// A decimal `+`, `-` or `*` that needs no rounding is planned as a kernel call only if each
/// operand has at most this many nodes. Larger operands would make planning slow.
const SMALL_EXPRESSION: usize = 16;

/// Plans `left op right` by Spark's rules if both operands are numbers, and otherwise leaves the
/// expression to DataFusion.
pub(crate) fn plan(BinaryExpr { left, op, right }: BinaryExpr, schema: &DFSchema) -> Result<Expr> {
    let types = [left.get_type(schema)?, right.get_type(schema)?];
    let is_number = |data_type: &DataType| data_type.is_numeric() || data_type.is_null();
    if !op.is_numerical_operators() || !types.iter().all(is_number) {
        return Ok(binary_expr(*left, op, *right));
    }
    if is_decimal_operation(&types) {
        if call_depth(&left) > MAX_DECIMAL_CHAIN {
            let message = format!(
                "more than {MAX_DECIMAL_CHAIN} decimal operations round one after another. \
                 Compute a part in a subquery"
            );
            return Err(Error::new(ErrorClass::ExceedStatementLimit, message).into());
        }
        return Ok(plan_decimal(as_decimal(*left, schema)?, op, as_decimal(*right, schema)?));
    }
    let common =
        if op == Operator::Divide { DataType::Float64 } else { operand_type(&types[0], &types[1]) };
    let left = cast_to(*left, &common, schema)?;
    let right = cast_to(*right, &common, schema)?;
    let left = match Kernel::of(&left) {
        Some((Kernel::PlainNan, [inner])) => inner,
        _ => &left,
    };
    let chain = match Kernel::of(left) {
        Some((Kernel::Checked(operators), operands)) => {
            Kernel::Checked([operators, &[op][..]].concat()).call([operands, &[right]].concat())
        }
        _ => Kernel::Checked(vec![op]).call([left.clone(), right]),
    };
    Ok(if common.is_floating() { plain_nan(chain) } else { chain })
}

pub(crate) fn is_decimal_operation(types: &[DataType]) -> bool {
    types.iter().any(DataType::is_decimal) && !types.iter().any(DataType::is_floating)
}

/// Returns the type in which to compute an operation on two numbers. It does not cover the cases
/// for which [`is_decimal_operation`] is true.
pub(crate) fn operand_type(left: &DataType, right: &DataType) -> DataType {
    match (left, right) {
        (DataType::Null, DataType::Null) => DataType::Float64,
        (only, DataType::Null) | (DataType::Null, only) => only.clone(),
        _ if left == right => left.clone(),
        _ if left.is_floating() || right.is_floating() => DataType::Float64,
        _ if left.is_signed_integer() && right.is_signed_integer() => {
            std::cmp::max_by_key(left, right, |width| width.primitive_width()).clone()
        }
        _ => DataType::Int64,
    }
}

fn call_depth(expr: &Expr) -> usize {
    match expr {
        Expr::BinaryExpr(binary) => call_depth(&binary.left),
        Expr::ScalarFunction(call) => 1 + call.args.first().map_or(0, call_depth),
        _ => 0,
    }
}

fn is_small(expr: &Expr) -> bool {
    let mut size = 0;
    let too_large = expr.exists(|_| {
        size += 1;
        Ok(size > SMALL_EXPRESSION)
    });
    too_large.is_ok_and(|too_large| !too_large)
}

pub(crate) fn negate(value: Expr, schema: &DFSchema) -> Result<Expr> {
    let data_type = value.get_type(schema)?;
    Ok(match &data_type {
        integer if integer.is_integer() => Kernel::Checked(vec![Operator::Minus])
            .call([lit(ScalarValue::new_zero(integer)?), value]),
        float if float.is_floating() => plain_nan(Expr::Negative(Box::new(value))),
        _ => Expr::Negative(Box::new(value)),
    })
}

/// Wraps a float expression so that any NaN it returns has its sign bit cleared.
pub(crate) fn plain_nan(value: Expr) -> Expr {
    Kernel::PlainNan.call([value])
}

/// A decimal expression with its precision and scale.
type Decimal = (Expr, i16, i16);

/// Casts an integer or decimal operand to the decimal type that Spark uses for it in arithmetic.
pub(crate) fn as_decimal(value: Expr, schema: &DFSchema) -> Result<Decimal> {
    let from = value.get_type(schema)?;
    let (precision, scale) = match (&value, digits_of(&from)) {
        // An integer literal has only the digits that it needs.
        (Expr::Literal(number, _), _) if from.is_integer() && !number.is_null() => {
            (number.to_string().trim_start_matches('-').len() as u8, 0)
        }
        (_, Some(digits)) => digits,
        (_, None) => {
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!("arithmetic on {} is not supported", name_of(&from)),
            )
            .into());
        }
    };
    let value = cast_to(value, &DataType::Decimal128(precision, scale), schema)?;
    Ok((value, precision.into(), scale.into()))
}

fn plan_decimal((left, p1, s1): Decimal, op: Operator, (right, p2, s2): Decimal) -> Expr {
    let (whole_digits, scale) = match op {
        Operator::Plus | Operator::Minus => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        Operator::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        Operator::Divide => (p1 - s1 + s2, MIN_SCALE.max(s1 + p2 + 1)),
        _ => return binary_expr(left, op, right),
    };
    let kept_scale = scale.min((MAX_DIGITS - whole_digits).max(scale.min(MIN_SCALE)));
    // A kernel call runs faster, but DataFusion's operator plans faster, so use the operator for
    // large expressions that need no rounding.
    if op != Operator::Divide && kept_scale == scale && !(is_small(&left) && is_small(&right)) {
        return binary_expr(left, op, right);
    }
    Kernel::Decimal(op, MAX_DIGITS.min(whole_digits + kept_scale) as u8, kept_scale as i8)
        .call([left, right])
}

pub(crate) fn checked(
    operator: Operator,
    left: &ColumnarValue,
    right: &ColumnarValue,
) -> Result<ColumnarValue> {
    apply(left, right, |left, right| match operator {
        Operator::Plus => numeric::add(left, right),
        Operator::Minus => numeric::sub(left, right),
        Operator::Multiply => numeric::mul(left, right),
        _ if divides_by_float_zero(left, right)? => Err(ArrowError::DivideByZero),
        Operator::Divide => numeric::div(left, right),
        _ => numeric::rem(left, right),
    })
}

/// Returns whether any row divides by a float zero, for which Arrow would return infinity or NaN
/// instead of failing. NULL divided by zero does not count, since its result is NULL.
fn divides_by_float_zero(left: &dyn Datum, right: &dyn Datum) -> Result<bool, ArrowError> {
    let (left, left_is_scalar) = left.get();
    let (right, right_is_scalar) = right.get();
    if !right.data_type().is_floating() {
        return Ok(false);
    }
    let has_dividend = |row| {
        if right_is_scalar || left_is_scalar {
            left.null_count() < left.len()
        } else {
            left.is_valid(row)
        }
    };
    let divisors = arrow::compute::cast(right, &DataType::Float64)?;
    Ok(divisors
        .as_primitive::<Float64Type>()
        .iter()
        .enumerate()
        .any(|(row, divisor)| divisor == Some(0.0) && has_dividend(row)))
}

pub(crate) fn with_plain_nan(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float32 => Arc::new(
            values
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x }),
        ),
        DataType::Float64 => Arc::new(
            values
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x }),
        ),
        _ => Arc::clone(values),
    }
}

fn decimals(values: &ArrayRef) -> Result<(Decimal128Array, i32)> {
    let values = match values.data_type() {
        DataType::Decimal128(..) => Arc::clone(values),
        other if other.is_integer() || other.is_null() => {
            arrow::compute::cast(values, &DataType::Decimal128(20, 0))?
        }
        other => {
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!("this operator takes integers and decimals, not {}", name_of(other)),
            )
            .into());
        }
    };
    let values = values.as_primitive::<Decimal128Type>();
    Ok((values.clone(), values.scale().into()))
}

fn power_of_ten(exponent: i32) -> Option<i256> {
    i256::from_i128(10).checked_pow(exponent.max(0).unsigned_abs())
}

/// Applies an arithmetic operator to two arrays of decimals or integers. Computes in 256 bits, so
/// that only the final result is rounded.
pub(crate) fn decimal(
    operator: Operator,
    left: &ArrayRef,
    right: &ArrayRef,
    precision: u8,
    scale: i8,
) -> Result<ArrayRef> {
    let (left, s1) = decimals(left)?;
    let (right, s2) = decimals(right)?;
    let target = i32::from(scale);
    // These are exponents of ten. The result is `(a * 10^shift_a OP b * 10^shift_b) / 10^divisor`,
    // where a negative exponent counts as 0.
    let (shift_a, shift_b, divisor) = match operator {
        Operator::Plus | Operator::Minus => (s2 - s1, s1 - s2, s1.max(s2) - target),
        Operator::Multiply => (0, 0, s1 + s2 - target),
        Operator::Modulo => (s2 - s1, s1 - s2, 0),
        _ => (target + s2 - s1, s1 - s2 - target, 0),
    };
    let factors = [shift_a, shift_b, divisor, precision.into()].map(power_of_ten);
    let compute = |a: i128, b: i128| {
        let [shift_a, shift_b, divisor, limit] = factors;
        let a = i256::from_i128(a).checked_mul(shift_a?)?;
        let b = i256::from_i128(b).checked_mul(shift_b?)?;
        let result = match operator {
            Operator::Plus => divide_half_up(a.checked_add(b)?, divisor?),
            Operator::Minus => divide_half_up(a.checked_sub(b)?, divisor?),
            Operator::Multiply => divide_half_up(a.checked_mul(b)?, divisor?),
            Operator::Modulo => a.checked_rem(b),
            _ => divide_half_up(a, b),
        }?;
        (result.checked_abs()? < limit?).then(|| result.as_i128())
    };
    let result: Decimal128Array = try_binary(&left, &right, |a, b| match compute(a, b) {
        Some(result) => Ok(result),
        None if matches!(operator, Operator::Divide | Operator::Modulo) && b == 0 => {
            Err(ArrowError::DivideByZero)
        }
        None => Err(ArrowError::ArithmeticOverflow(format!(
            "`{operator}`, whose result is decimal({precision},{scale})"
        ))),
    })?;
    Ok(Arc::new(result.with_precision_and_scale(precision, scale)?))
}

fn divide_half_up(dividend: i256, divisor: i256) -> Option<i256> {
    let quotient = dividend.checked_div(divisor)?;
    let rest = dividend.checked_rem(divisor)?.checked_abs()?;
    let rounds_away = rest >= divisor.checked_abs()?.checked_sub(rest)?;
    quotient.checked_add(if rounds_away {
        dividend.signum().checked_mul(divisor.signum())?
    } else {
        i256::ZERO
    })
}

/// Evaluates `left DIV right`: the quotient truncated to a BIGINT.
pub(crate) fn integer_division(left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
    if left.data_type().is_integer() && right.data_type().is_integer() {
        let long = |values| {
            cast_with_options(
                values,
                &DataType::Int64,
                &CastOptions { safe: false, ..CastOptions::default() },
            )
        };
        return Ok(numeric::div(&long(left)?, &long(right)?)?);
    }
    let (left, s1) = decimals(left)?;
    let (right, s2) = decimals(right)?;
    let shift_a = power_of_ten(s2 - s1);
    let shift_b = power_of_ten(s1 - s2);
    let divide = |a, b| {
        let quotient = i256::from_i128(a)
            .checked_mul(shift_a?)?
            .checked_div(i256::from_i128(b).checked_mul(shift_b?)?)?;
        i64::try_from(quotient.to_i128()?).ok()
    };
    let failure = |b| {
        if b == 0 {
            ArrowError::DivideByZero
        } else {
            ArrowError::ArithmeticOverflow("DIV".to_owned())
        }
    };
    Ok(Arc::new(try_binary::<_, _, _, Int64Type>(&left, &right, |a, b| {
        divide(a, b).ok_or_else(|| failure(b))
    })?))
}
