//! Plans arithmetic as in Spark's ANSI mode: `7 / 2` is 3.5, and overflow and division by zero fail.

use arrow::array::ArrayRef;
use datafusion::logical_expr::Expr;
use delta_error::{Error, Result};

use super::decimals;
use super::numbers::{Operation, Operator};
use crate::builtins::datetime::plan_arithmetic;
use crate::expression::{Batch, Context, Kernel, KernelCall, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{Type, common_type};

pub(super) const FAMILY: Family = Family {
    title: "Arithmetic",
    kind: Kind::Scalar,
    kernels: &[ARITHMETIC, TRY_ARITHMETIC],
    functions: &[
        Function {
            names: &["+"],
            signatures: &["+(left ANY, right ANY)"],
            doc: "Adds two numbers or intervals, or moves a date or time forward. Overflow fails.",
            examples: &[("40 + 2", "42"), ("1.25 + 3", "4.25"), ("typeof(1 + '2')", "bigint")],
            body: Body::Build(|call| plan(call, Operator::Add, false)),
        },
        Function {
            names: &["-"],
            signatures: &["-(left ANY, right ANY)"],
            doc: "Subtracts a number or an interval, or gives the interval between two dates or \
                  times. Overflow fails.",
            examples: &[("5 - 8", "-3"), ("0.3 - 0.1", "0.2")],
            body: Body::Build(|call| plan(call, Operator::Subtract, false)),
        },
        Function {
            names: &["*"],
            signatures: &["*(left ANY, right ANY)"],
            doc: "Multiplies a number or an interval by a number. Overflow fails. A decimal that \
                  would need more than 38 digits is rounded, to no fewer than 6 after the point.",
            examples: &[
                ("6 * 7", "42"),
                ("typeof(1.5 * 20)", "decimal(5,1)"),
                ("typeof(1.5 * CAST(20 AS INT))", "decimal(13,1)"),
            ],
            body: Body::Build(|call| plan(call, Operator::Multiply, false)),
        },
        Function {
            names: &["/"],
            signatures: &["/(dividend ANY, divisor ANY)"],
            doc: "Divides a number or an interval by a number. Integers give a DOUBLE. Division by \
                  zero fails.",
            examples: &[("7 / 2", "3.5"), ("2.0 / 3", "0.666667"), ("NULL / 0", "NULL")],
            body: Body::Build(|call| plan(call, Operator::Divide, false)),
        },
        Function {
            names: &["div"],
            signatures: &["div(dividend ANY, divisor ANY)"],
            doc: "Divides integers, decimals or intervals, and drops the fraction. The result is a \
                  BIGINT. It can also be written `dividend DIV divisor`.",
            examples: &[("-7 DIV 2", "-3"), ("div(7.5, 0.4)", "18")],
            body: Body::Build(|call| plan(call, Operator::Quotient, false)),
        },
        Function {
            names: &["%", "mod"],
            signatures: &["mod(dividend ANY, divisor ANY)"],
            doc: "Returns the remainder of a division, which has the sign of `dividend`.",
            examples: &[("-7 % 4", "-3"), ("mod(7.5, 2)", "1.5"), ("-2147483648 % -1", "0")],
            body: Body::Build(|call| plan(call, Operator::Remainder, false)),
        },
        Function {
            names: &["pmod"],
            signatures: &["pmod(dividend ANY, divisor ANY)"],
            doc: "Returns the remainder of a division. If `divisor` is positive, it is never \
                  negative.",
            examples: &[("pmod(-7, 4)", "1"), ("pmod(-7, -4)", "-3"), ("pmod(-7.5, 2)", "0.5")],
            body: Body::Build(|call| plan(call, Operator::PositiveRemainder, false)),
        },
        Function {
            names: &["try_add"],
            signatures: &["try_add(left ANY, right ANY)"],
            doc: "Returns `left + right`, or NULL if that overflows.",
            examples: &[("try_add(40, 2)", "42"), ("try_add(100Y, 100Y)", "NULL")],
            body: Body::Build(|call| plan(call, Operator::Add, true)),
        },
        Function {
            names: &["try_subtract"],
            signatures: &["try_subtract(left ANY, right ANY)"],
            doc: "Returns `left - right`, or NULL if that overflows.",
            examples: &[("try_subtract(5, 8)", "-3"), ("try_subtract(-100Y, 100Y)", "NULL")],
            body: Body::Build(|call| plan(call, Operator::Subtract, true)),
        },
        Function {
            names: &["try_multiply"],
            signatures: &["try_multiply(left ANY, right ANY)"],
            doc: "Returns `left * right`, or NULL if that overflows.",
            examples: &[("try_multiply(6, 7)", "42"), ("try_multiply(70000, 70000)", "NULL")],
            body: Body::Build(|call| plan(call, Operator::Multiply, true)),
        },
        Function {
            names: &["try_divide"],
            signatures: &["try_divide(dividend ANY, divisor ANY)"],
            doc: "Returns `dividend / divisor`, or NULL if `divisor` is zero or the result \
                  overflows.",
            examples: &[("try_divide(7, 2)", "3.5"), ("try_divide(7, 0)", "NULL")],
            body: Body::Build(|call| plan(call, Operator::Divide, true)),
        },
        Function {
            names: &["try_mod"],
            signatures: &["try_mod(dividend ANY, divisor ANY)"],
            doc: "Returns `dividend % divisor`, or NULL if `divisor` is zero.",
            examples: &[("try_mod(7, 4)", "3"), ("try_mod(7, 0)", "NULL")],
            body: Body::Build(|call| plan(call, Operator::Remainder, true)),
        },
    ],
};

/// Its arguments are a number, and then pairs of an operator's symbol and a number, which it
/// applies from left to right.
pub(super) const ARITHMETIC: Kernel =
    Kernel::new("arithmetic", |batch| evaluate(batch, false)).strict();
const TRY_ARITHMETIC: Kernel =
    Kernel::new("try_arithmetic", |batch| evaluate(batch, true)).strict();

/// Beyond this depth, an operator joins the call of its left operand, since DataFusion's planning
/// time is cubic in the depth of calls. Up to it, operands stay visible to GROUP BY and to the
/// elimination of common subexpressions.
const MAX_NESTED_CALLS: usize = 16;
/// Bounds the time that joining a call takes.
const MAX_ARGUMENTS: usize = 512;

fn plan(mut call: Call, operator: Operator, or_null: bool) -> Result<Typed> {
    let cx = call.cx;
    let is_temporal = |value: &Typed| {
        let ty = &value.ty;
        ty.is_datetime()
            || ty.is_ansi_interval()
            || matches!(ty, Type::Time(_) | Type::CalendarInterval)
    };
    let is_remainder = matches!(operator, Operator::Remainder | Operator::PositiveRemainder);
    if !is_remainder && call.args.iter().any(is_temporal) {
        return plan_arithmetic(cx, operator.symbol(), call.take()?, or_null);
    }
    let Some(types) = operand_types(operator, &call.args[0], &call.args[1]) else {
        let wanted =
            if operator == Operator::Quotient { "integers or decimals" } else { "numbers" };
        return Err(call.mismatch(wanted));
    };
    let [left, right] = call.take()?;
    let convert = |value, to| if or_null { cx.try_cast(value, to) } else { cx.cast(value, to) };
    // A string is read as the other operand's kind of number, even if both then become doubles.
    let written = common_type([&left.ty, &right.ty]).unwrap_or(Type::Double);
    let convert = |value: Typed, to| {
        convert(if value.ty.is_string() { convert(value, &written)? } else { value }, to)
    };
    let operands = [convert(left, &types[0])?, convert(right, &types[1])?];
    Ok(apply(cx, if or_null { TRY_ARITHMETIC } else { ARITHMETIC }, operator, operands))
}

/// Returns the types that the operands are cast to, or `None` if the operator does not take them.
fn operand_types(operator: Operator, left: &Typed, right: &Typed) -> Option<[Type; 2]> {
    let common = common_type([&left.ty, &right.ty])?;
    let both = match (operator, common) {
        (Operator::Divide, Type::Decimal(..)) if left.ty == Type::Null => Type::Double,
        (_, Type::Decimal(..)) if left.ty != Type::Null && right.ty != Type::Null => {
            let left_type = decimals::type_beside(left, &right.ty);
            return Some([left_type, decimals::type_beside(right, &left.ty)]);
        }
        (_, decimal @ Type::Decimal(..)) => decimal,
        (_, other) if !other.is_numeric() && other != Type::Null => return None,
        (Operator::Quotient, Type::Float | Type::Double) => return None,
        (Operator::Quotient, _) => Type::BigInt,
        (Operator::Divide, _) | (_, Type::Null) => Type::Double,
        (_, number) => number,
    };
    Some([both.clone(), both])
}

fn result_type(operator: Operator, left: &Type, right: &Type) -> Type {
    match (left, right) {
        (Type::Decimal(p1, s1), Type::Decimal(p2, s2)) => {
            decimals::result_type(operator, (*p1, *s1), (*p2, *s2))
        }
        _ => left.clone(),
    }
}

fn apply(cx: &Context, kernel: Kernel, operator: Operator, [left, right]: [Typed; 2]) -> Typed {
    let result = result_type(operator, &left.ty, &right.ty);
    let mut calls =
        std::iter::successors(KernelCall::matching(&left.expr, &kernel), |(_, args)| {
            KernelCall::matching(args.first()?, &kernel)
        })
        .peekable();
    let last = calls.peek().map(|(call, _)| call.arguments.clone());
    let is_deep = calls.nth(MAX_NESTED_CALLS - 1).is_some();
    let mut arguments: Vec<_> = match (last, left.expr) {
        (Some(types), Expr::ScalarFunction(call)) if is_deep && types.len() < MAX_ARGUMENTS => {
            call.args.into_iter().zip(types).map(|(expr, ty)| Typed::new(expr, ty)).collect()
        }
        (_, expr) => vec![Typed::new(expr, left.ty)],
    };
    arguments.extend([operator.symbol().into(), right]);
    cx.kernel(kernel, arguments, result)
}

fn evaluate(batch: &Batch, or_null: bool) -> Result<ArrayRef> {
    let operand = |index| match batch.constant(index) {
        Some(value) => Ok(value.to_array()?),
        None => batch.array(index),
    };
    let mut values = operand(0)?;
    let mut ty = batch.ty(0).clone();
    for index in (2..batch.arity()).step_by(2) {
        let symbol = batch.constant(index - 1).and_then(|symbol| symbol.try_as_str()?);
        let operator = Operator::ALL.into_iter().find(|own| Some(own.symbol()) == symbol);
        let operator = operator.ok_or_else(|| Error::internal("an operator is missing"))?;
        let result = result_type(operator, &ty, batch.ty(index));
        let operation = Operation {
            operator,
            operands: [&values, &operand(index)?],
            types: [&ty, batch.ty(index)],
            result: &result,
            or_null,
        };
        values = match ty {
            Type::Decimal(..) => decimals::evaluate(&operation)?,
            _ => operation.on_primitives()?,
        };
        ty = result;
    }
    Ok(values)
}
