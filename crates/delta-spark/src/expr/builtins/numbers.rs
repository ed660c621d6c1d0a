//! Functions on numbers, and comparisons that depend on the equality of floats.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and, is_null, not, nullif, or_kleene};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr_common::datum::apply_cmp;
use delta_exec::functions::normalize_floats;

use super::{Builtin, Call, Parameter, Types, fixed};
use crate::convert::cast_kernel::{self, Mode};
use crate::expr::arithmetic;
use crate::expr::coercion::any_common_type;

pub(super) const ALL: &[Builtin] = &[
    NORMAL_FLOATS,
    NULL_IF,
    GREATEST,
    LEAST,
    Builtin { name: "pmod", types: pmod_types, compute: pmod },
    Builtin {
        name: "__not_negative",
        types: |given| fixed(given, &[Parameter::Int], 0, DataType::Int32),
        compute: |call| {
            Ok(Arc::new(
                call.primitives::<Int32Type>(0)?.unary::<_, Int32Type>(|number| number.max(0)),
            ))
        },
    },
];

/// Normalizes the floats in a value, so that Arrow's bitwise comparison agrees with SQL's equality.
pub(crate) const NORMAL_FLOATS: Builtin = Builtin {
    name: "__normal_floats",
    types: as_first,
    compute: |call| normalize_floats(&call.array(0)?),
};

/// `nullif` for arguments of different types. It compares in the type of the second argument, and
/// returns the type of the first.
pub(crate) const NULL_IF: Builtin = Builtin {
    name: "__nullif",
    types: |given| as_first(given).filter(|_| given.len() == 2),
    compute: |call| {
        let values = call.array(0)?;
        let others = call.array(1)?;
        let comparable = cast_kernel::cast(
            &values,
            &call.0.arg_fields[0],
            others.data_type(),
            Mode::in_utc(false),
        )?;
        Ok(nullif(&values, &compare(&comparable, Operator::Eq, &others)?)?)
    },
};

/// `greatest` for floats and nested values. Among equal values, such as 0.0 and -0.0, it returns
/// the first.
pub(crate) const GREATEST: Builtin = Builtin {
    name: "__greatest",
    types: common_types,
    compute: |call| extreme(call, Operator::Gt),
};

/// `least` for floats and nested values, which breaks ties as [`GREATEST`] does.
pub(crate) const LEAST: Builtin =
    Builtin { name: "__least", types: common_types, compute: |call| extreme(call, Operator::Lt) };

fn as_first(given: &[DataType]) -> Option<Types> {
    Some((given.to_vec(), given.first()?.clone()))
}

fn common_types(given: &[DataType]) -> Option<Types> {
    let common = any_common_type(given)?;
    Some((vec![common.clone(); given.len()], common))
}

fn compare(left: &ArrayRef, operator: Operator, right: &ArrayRef) -> Result<BooleanArray> {
    let result =
        apply_cmp(operator, &normalize_floats(left)?.into(), &normalize_floats(right)?.into())?;
    Ok(result.into_array(left.len())?.as_boolean().clone())
}

fn extreme(call: &Call, beats: Operator) -> Result<ArrayRef> {
    (1..call.arity()).try_fold(call.array(0)?, |best, index| {
        let next = call.array(index)?;
        let is_better = or_kleene(&compare(&next, beats, &best)?, &is_null(&best)?)?;
        Ok(zip(&is_better, &next, &best)?)
    })
}

fn pmod_types(given: &[DataType]) -> Option<Types> {
    let [left, right] = given else { return None };
    if !given.iter().all(|kind| kind.is_numeric() || kind.is_null()) {
        return None;
    }
    if !arithmetic::is_decimal_operation(given) {
        let common = arithmetic::operand_type(left, right);
        return Some((vec![common.clone(); 2], common));
    }
    let (p1, s1) = crate::types::digits_of(left)?;
    let (p2, s2) = crate::types::digits_of(right)?;
    let scale = s1.max(s2);
    let whole_digits = p1.saturating_add_signed(-s1).min(p2.saturating_add_signed(-s2));
    Some((
        vec![DataType::Decimal128(p1, s1), DataType::Decimal128(p2, s2)],
        DataType::Decimal128(whole_digits.saturating_add_signed(scale), scale),
    ))
}

fn pmod(call: &Call) -> Result<ArrayRef> {
    let apply = |left: &ArrayRef, operator, right: &ArrayRef| match *call.result_type() {
        DataType::Decimal128(precision, scale) => {
            arithmetic::decimal(operator, left, right, precision, scale)
        }
        _ => {
            let [left, right] = [left, right].map(|side| ColumnarValue::Array(Arc::clone(side)));
            arithmetic::checked(operator, &left, &right)?.into_array(call.rows())
        }
    };
    let against_zero = |values: &ArrayRef, operator| {
        let zeros = ScalarValue::new_zero(values.data_type())?.to_array_of_size(values.len())?;
        compare(values, operator, &zeros)
    };
    let divisors = call.array(1)?;
    let remainders = apply(&call.array(0)?, Operator::Modulo, &divisors)?;
    let needs_shift =
        and(&against_zero(&remainders, Operator::Lt)?, &against_zero(&divisors, Operator::Gt)?)?;
    if needs_shift.true_count() == 0 {
        return Ok(remainders);
    }
    // Add the divisor only in the rows that need it, since the sum could overflow in the others.
    let raised = apply(&nullif(&remainders, &not(&needs_shift)?)?, Operator::Plus, &divisors)?;
    Ok(zip(&needs_shift, &apply(&raised, Operator::Modulo, &divisors)?, &remainders)?)
}
