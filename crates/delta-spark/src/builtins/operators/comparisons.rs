//! Comparisons. They are planned as DataFusion's own operators, which file skipping and the
//! planning of joins understand.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use delta_error::{Error, ErrorClass, Result};
use delta_exec::functions::normalize_floats;

use super::decimals::type_beside;
use crate::expression::{Context, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{Type, common_type_by_position};

pub(super) const FAMILY: Family = Family {
    title: "Predicates",
    kind: Kind::Scalar,
    kernels: &[NORMAL_FLOATS],
    functions: &[
        Function {
            names: &["=", "=="],
            signatures: &["=(left ANY, right ANY)"],
            doc: "Returns whether two values are equal, or NULL if either is NULL. NaN equals NaN, \
                  and so does a NULL inside of an array or struct equal another. Maps and variants \
                  cannot be compared.",
            examples: &[
                ("2 = 2.0", "true"),
                ("2 = '02'", "true"),
                ("array(0.0D, NULL) = array(-0.0D, NULL)", "true"),
                ("NULL = NULL", "NULL"),
            ],
            body: Body::Build(|call| plan(call, Operator::Eq)),
        },
        Function {
            names: &["!=", "<>"],
            signatures: &["!=(left ANY, right ANY)"],
            doc: "Returns whether two values differ, or NULL if either is NULL.",
            examples: &[("'a' != 'A'", "true")],
            body: Body::Build(|call| plan(call, Operator::NotEq)),
        },
        Function {
            names: &["<=>", "equal_null"],
            signatures: &["equal_null(left ANY, right ANY)"],
            doc: "Returns whether two values are equal or both are NULL. The result is never NULL.",
            examples: &[("NULL <=> NULL", "true"), ("equal_null(4, NULL)", "false")],
            body: Body::Build(|call| plan(call, Operator::IsNotDistinctFrom)),
        },
        Function {
            names: &["<"],
            signatures: &["<(left ANY, right ANY)"],
            doc: "Returns whether `left` is less than `right`. NaN is the greatest number. Arrays \
                  and structs compare part by part, and a NULL inside of them is the least value.",
            examples: &[("2 < 2.5", "true"), ("array(1, NULL) < array(1, 0)", "true")],
            body: Body::Build(|call| plan(call, Operator::Lt)),
        },
        Function {
            names: &["<="],
            signatures: &["<=(left ANY, right ANY)"],
            doc: "Returns whether `left` is less than or equal to `right`.",
            examples: &[("DATE '2024-03-01' <= '2024-3-1'", "true"), ("-2 <= -2.5", "false")],
            body: Body::Build(|call| plan(call, Operator::LtEq)),
        },
        Function {
            names: &[">"],
            signatures: &[">(left ANY, right ANY)"],
            doc: "Returns whether `left` is greater than `right`.",
            examples: &[("'b' > 'ab'", "true"), ("double('inf') * 0 > double('inf')", "true")],
            body: Body::Build(|call| plan(call, Operator::Gt)),
        },
        Function {
            names: &[">="],
            signatures: &[">=(left ANY, right ANY)"],
            doc: "Returns whether `left` is greater than or equal to `right`.",
            examples: &[("INTERVAL 1 DAY >= INTERVAL 24 HOURS", "true")],
            body: Body::Build(|call| plan(call, Operator::GtEq)),
        },
        Function {
            names: &["between"],
            signatures: &["between(input ANY, lower ANY, upper ANY)"],
            doc: "`input BETWEEN lower AND upper` is `input >= lower AND input <= upper`.",
            examples: &[("5 BETWEEN 1 AND 5", "true"), ("0 BETWEEN 1 AND NULL", "false")],
            body: Body::Build(between),
        },
        Function {
            names: &["in"],
            signatures: &["in(value ANY, item ANY, items ANY...)"],
            doc: "`value IN (item, ..)` returns whether `value` equals an item. If it equals none \
                  and an item is NULL, the result is NULL.",
            examples: &[
                ("3 IN (1, 3.0)", "true"),
                ("3 IN (1, NULL)", "NULL"),
                ("-0.0D IN (0, 1, 2, 3, 4)", "true"),
            ],
            body: Body::Build(in_list),
        },
    ],
};

/// Gives the same bits to floats that are equal in SQL, for where DataFusion compares their bits.
const NORMAL_FLOATS: Kernel =
    Kernel::new("normal_floats", |batch| Ok(normalize_floats(&batch.array(0)?)?));

fn plan(mut call: Call, operator: Operator) -> Result<Typed> {
    let [left, right] = call.take()?;
    compare(call.cx, left, operator, right)
}

/// Returns the type in which two values are compared.
pub(super) fn comparison_type(left: &Typed, right: &Typed) -> Result<Type> {
    orderable_type(&[type_beside(left, &right.ty), type_beside(right, &left.ty)])
}

/// Returns the type in which values of `types` are compared with each other.
fn orderable_type(types: &[Type]) -> Result<Type> {
    let mismatch = |message| Error::new(ErrorClass::DatatypeMismatch, message);
    let common = types.iter().try_fold(Type::Null, |common, next| {
        common_type_by_position(&common, next).ok_or_else(|| {
            let has_date = common.is_datetime() || next.is_datetime();
            let advice = if has_date && (common.is_numeric() || next.is_numeric()) {
                "Write a date in quotes, as '2024-01-15'"
            } else {
                "Cast them to one type"
            };
            mismatch(format!("{common} cannot be compared with {next}. {advice}"))
        })
    })?;
    check_orderable(&common)?;
    Ok(if common == Type::Null { Type::Boolean } else { common })
}

pub(super) fn check_orderable(ty: &Type) -> Result<()> {
    if ty.is_orderable() {
        return Ok(());
    }
    let advice = if *ty == Type::Variant { ". Cast them first, as in `v:id::int`" } else { "" };
    let message = format!("values of the type {ty} cannot be compared{advice}");
    Err(Error::new(ErrorClass::DatatypeMismatch, message))
}

/// Plans `left operator right`.
pub(super) fn compare(
    cx: &Context,
    mut left: Typed,
    operator: Operator,
    mut right: Typed,
) -> Result<Typed> {
    cx.use_collation_keys(&mut [&mut left, &mut right])?;
    let right = whole_bound(&left.ty, Some(operator), &right).unwrap_or(right);
    let left = whole_bound(&right.ty, operator.swap(), &left).unwrap_or(left);
    let common = comparison_type(&left, &right)?;
    let operand = |value| comparable(cx, value, &common, common.is_nested());
    Ok(Typed::new(binary_expr(operand(left)?, operator, operand(right)?), Type::Boolean))
}

/// Rounds a decimal literal that bounds an integer of the type `ty`: `n > 1.5` is `n > 1`.
fn whole_bound(ty: &Type, operator: Option<Operator>, bound: &Typed) -> Option<Typed> {
    let ScalarValue::Decimal128(Some(digits), _, scale) = bound.as_literal()? else { return None };
    let one = 10_i128.pow(scale.unsigned_abs().into());
    let whole = match operator.filter(|_| ty.is_integral())? {
        Operator::Gt | Operator::LtEq => digits.div_euclid(one),
        Operator::GtEq | Operator::Lt => -(-digits).div_euclid(one),
        _ => return None,
    };
    i64::try_from(whole).ok().map(Typed::from)
}

/// Casts an operand to `common`. `by_bits` says that DataFusion compares its floats by their bits.
fn comparable(cx: &Context, value: Typed, common: &Type, by_bits: bool) -> Result<Expr> {
    let value = cx.cast(value, common)?;
    Ok(if by_bits && common.contains(&Type::is_floating) {
        cx.kernel(NORMAL_FLOATS, [value], common.clone()).expr
    } else {
        value.expr
    })
}

fn between(mut call: Call) -> Result<Typed> {
    let cx = call.cx;
    let [value, lower, upper] = call.take()?;
    cx.share([value], |[value]| {
        let is_above = compare(cx, value.clone(), Operator::GtEq, lower)?;
        let is_below = compare(cx, value, Operator::LtEq, upper)?;
        Ok(Typed::new(is_above.expr.and(is_below.expr), Type::Boolean))
    })
}

fn in_list(call: Call) -> Result<Typed> {
    let Call { cx, args: mut items, .. } = call;
    let common = orderable_type(&items.iter().map(|item| item.ty.clone()).collect::<Vec<_>>())?;
    let value = items.remove(0);
    // A long list is a set of bit patterns. Where it has only literals, it gets both zeros rather
    // than normalized floats, so that file skipping can still use it.
    let are_literals = items.iter().all(|item| item.as_literal().is_some());
    let operand = |value| comparable(cx, value, &common, common.is_nested() || !are_literals);
    let mut list = items.into_iter().map(operand).collect::<Result<Vec<_>>>()?;
    let other_zero = list.iter().find_map(|item| match item.as_literal()? {
        ScalarValue::Float32(Some(zero)) if *zero == 0.0 => Some(lit(-zero)),
        ScalarValue::Float64(Some(zero)) if *zero == 0.0 => Some(lit(-zero)),
        _ => None,
    });
    list.extend(other_zero);
    // DataFusion repeats the value for each item that is not a literal.
    let test =
        |[value]: [Typed; 1]| Ok(Typed::new(operand(value)?.in_list(list, false), Type::Boolean));
    if are_literals { test([value]) } else { cx.share([value], test) }
}
